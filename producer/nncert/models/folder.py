"""The model folder: `model.json` and `model.safetensors`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nncert.inputs import PathLike
from nncert.outputs import json_bytes, require_not_input, staged
from nncheck import limits
from nncheck.errors import BadInput
from nncheck.formats.files import File, read_file
from nncheck.models.model import FORMAT, VERSION, Model

DESCRIPTION = "model.json"
WEIGHTS = "model.safetensors"


def load_model(folder: PathLike) -> Model:
    if not Path(folder, DESCRIPTION).exists():
        raise BadInput(
            f"{folder}: not a model folder, since it has no {DESCRIPTION}; "
            "`nncert train` and `nncert import` make one"
        )
    description = read_file(Path(folder, DESCRIPTION), limits.JSON_BYTES)
    return Model(description, read_file(Path(folder, WEIGHTS), limits.WEIGHT_BYTES))


def make_model(
    architecture: Any,
    tensors: Mapping[str, Any],
    weights: File,
    unused: Sequence[str] = (),
    edited: bool = False,
) -> Model:
    """A model in memory, accepted by the checker's reader."""
    description = {"format": FORMAT, "version": VERSION, "architecture": architecture}
    description |= {"edited": True} if edited else {}
    data = json_bytes(
        {**description, "tensors": dict(tensors), **({"unused": unused} if unused else {})}
    )
    return Model(File.of(DESCRIPTION, data), weights)


def require_model_path(folder: PathLike, *inputs: PathLike) -> None:
    """An older model may be replaced. Weights that are not part of one are someone's own."""
    if Path(folder).exists() and not Path(folder).is_dir():
        raise BadInput(f"cannot write the model folder {folder}: it is a file")
    for name in (DESCRIPTION, WEIGHTS):
        require_not_input(Path(folder, name), inputs)
    if Path(folder, WEIGHTS).exists() and not Path(folder, DESCRIPTION).exists():
        raise BadInput(f"cannot write to {folder}: it would replace another tool's {WEIGHTS}")


def save_model(model: Model, folder: PathLike) -> None:
    with staged(folder) as scratch:
        (scratch / WEIGHTS).write_bytes(model.weights.data)
        (scratch / DESCRIPTION).write_bytes(model.description.data)
