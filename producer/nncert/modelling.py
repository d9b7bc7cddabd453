"""The steps before a proof: train or import a model, extract a circuit from it, and probe it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from nncert.circuits.files import dot_bytes, extraction_bytes
from nncert.inputs import PathLike, read_toml
from nncert.models.folder import by_reference, load_model, require_model_path, save_model
from nncert.models.hub import is_on_hub
from nncert.outputs import json_bytes, prepare_file_path, staged, write_file
from nncert.task_files import load_task
from nncert.training.recipe import load_recipe
from nncheck.claims.passes import Progress
from nncheck.errors import BadInput
from nncheck.formats.fields import Field
from nncheck.models.model import Model
from nncheck.specs.task import Task

if TYPE_CHECKING:
    from nncert.circuits.extraction import Extraction
    from nncert.circuits.probes import Probe
    from nncert.models.transformer import Transformer
    from nncert.training.classifiers import TrainedClassifier
    from nncert.training.loop import Training


def _require_counts(**counts: int) -> None:
    for name, count in counts.items():
        Field(count, name).integer(0, 2**63 - 1)


def train(
    recipe: PathLike,
    output: PathLike,
    *,
    seed: int = 0,
    steps: int | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Training | TrainedClassifier:
    """Train by a recipe file or a built-in recipe, and write the model folder."""
    _require_counts(seed=seed, steps=steps or 0)
    if "classifier" in (table := read_toml(recipe, "recipe")).entries():
        from nncert.training.classifiers import train_classifier

        return train_classifier(table, output, seed, steps, device, progress)
    loaded = load_recipe(recipe, steps)
    require_model_path(output)

    from nncert.training.loop import fit

    training = fit(loaded, seed, device, progress)
    save_model(training.model, output)
    return training


def import_model(
    source: PathLike,
    output: PathLike,
    *,
    layout: PathLike | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, object] | None = None,
) -> Model:
    """Make a model folder from another tool's weights, keeping every bit.

    A state dict needs a layout, which may look things up in the `config` file and in `settings`.
    """
    require_model_path(output, source)
    if layout is not None:
        from nncert.models.checkpoints import read_checkpoint
        from nncert.models.layouts import apply_layout

        fields = read_toml(layout, "layout")
        model = apply_layout(fields, read_checkpoint(source, config, settings or {}))
        model = by_reference(model, str(source)) if is_on_hub(source) else model
    elif Path(source).suffix.lower() == ".json":
        from nncert.models.smt_weights import read_smt_weights

        model = read_smt_weights(source)
    else:
        raise BadInput(
            f"{source}: a state dict needs --layout: gpt2, transformer_lens or a TOML file"
        )
    save_model(model, output)
    return model


def load_module(model: PathLike) -> Transformer:
    """A model folder as a float32 torch module, from tokens [batch, position] to logits."""
    import torch

    from nncert.models.bridge import to_module

    return to_module(load_model(model), torch.float32)


def extract(
    model: PathLike,
    task: PathLike | Task,
    output: PathLike,
    *,
    thresholds: Sequence[float] | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Extraction:
    """Find a small circuit with the model's decisions. Write it as JSON, and as DOT beside that."""
    loaded, loaded_task = load_model(model), load_task(task)
    path = Path(output)
    prepare_file_path(path, loaded_task.field.place, loaded.description.name, loaded.weights.name)
    if path.suffix == ".dot":
        raise BadInput(f"{path}: name the JSON file; the DOT file is written beside it")

    from nncert.circuits.extraction import extract_circuit

    extraction = extract_circuit(loaded, loaded_task, thresholds, device, progress)
    with staged(path.parent) as scratch:
        (scratch / path.name).write_bytes(extraction_bytes(extraction))
        (scratch / path.with_suffix(".dot").name).write_bytes(dot_bytes(extraction.best.circuit))
    return extraction


def probe(
    model: PathLike,
    task: PathLike,
    output: PathLike | None = None,
    *,
    seed: int = 0,
    device: str = "auto",
) -> list[Probe]:
    """How well a linear map reads each register of the reference program from each layer."""
    _require_counts(seed=seed)
    loaded, loaded_task = load_model(model), load_task(task)
    if output is not None:
        prepare_file_path(output, task, loaded.description.name, loaded.weights.name)

    from nncert.circuits.probes import fit_probes

    probes = fit_probes(loaded, loaded_task, seed, device)
    if output is not None:
        write_file(output, json_bytes([result._asdict() for result in probes]))
    return probes
