"""The steps before a proof: train or import a model, and extract a circuit from it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from nncert.circuits.files import dot_bytes, extraction_bytes
from nncert.inputs import PathLike
from nncert.models.folder import load_model, require_model_path, save_model
from nncert.outputs import prepare_file_path, staged
from nncert.task_files import load_task
from nncert.training.recipe import load_recipe
from nncheck.claims.passes import Progress
from nncheck.errors import BadInput
from nncheck.models.model import Model

if TYPE_CHECKING:
    from nncert.circuits.extraction import Extraction
    from nncert.training.loop import Training


def train(
    recipe: PathLike,
    output: PathLike,
    *,
    seed: int = 0,
    steps: int | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Training:
    """Train by a recipe file or a built-in recipe, and write the model folder."""
    if not 0 <= seed < 2**63 or (steps or 0) < 0:
        raise BadInput("the seed and the steps must be whole numbers from 0 to 2^63 - 1")
    loaded = load_recipe(recipe, steps)
    require_model_path(output)

    from nncert.training.loop import fit

    training = fit(loaded, seed, device, progress)
    save_model(training.model, output)
    return training


def import_model(source: PathLike, output: PathLike) -> Model:
    """Convert another tool's weights, keeping every bit, and write the model folder."""
    from nncert.models.smt_weights import read_smt_weights

    require_model_path(output)
    model = read_smt_weights(source)
    save_model(model, output)
    return model


def extract(
    model: PathLike,
    task: PathLike,
    output: PathLike,
    *,
    thresholds: Sequence[float] | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Extraction:
    """Find a small circuit with the model's decisions. Write it as JSON, and as DOT beside that."""
    loaded, loaded_task = load_model(model), load_task(task)
    path = Path(output)
    prepare_file_path(path, task, loaded.description.name, loaded.weights.name)
    if path.suffix == ".dot":
        raise BadInput(f"{path}: name the JSON file; the DOT file is written beside it")

    from nncert.circuits.extraction import extract_circuit

    extraction = extract_circuit(loaded, loaded_task, thresholds, device, progress)
    with staged(path.parent) as scratch:
        (scratch / path.name).write_bytes(extraction_bytes(extraction))
        (scratch / path.with_suffix(".dot").name).write_bytes(dot_bytes(extraction.best.circuit))
    return extraction
