"""The model folder: `model.json` and `model.safetensors`."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nncert.inputs import PathLike
from nncert.models.hub import locate
from nncert.outputs import json_bytes, require_not_input, write_files
from nncheck import limits
from nncheck.errors import BadInput
from nncheck.formats.fields import parse_json
from nncheck.formats.files import File, read_file
from nncheck.models.model import FORMAT, VERSION, Model

DESCRIPTION = "model.json"
WEIGHTS = "model.safetensors"
PATCH = "patch.safetensors"


def load_model(folder: PathLike) -> Model:
    if not Path(folder, DESCRIPTION).exists():
        raise BadInput(
            f"{folder}: not a model folder, since it has no {DESCRIPTION}; "
            "`nncert train` and `nncert import` make one"
        )
    description = read_file(Path(folder, DESCRIPTION), limits.JSON_BYTES)
    record, path = parse_json(description.data, description.name).entries(), Path(folder, WEIGHTS)
    patch = read_file(Path(folder, PATCH), limits.WEIGHT_BYTES) if "patch" in record else None
    if "checkpoint" in record:  # a certificate gives no path to it, which would be this machine's
        source = record["checkpoint"].record("source", "sha256")["source"].text()
        weights = read_file(locate(source, WEIGHTS, folder), limits.WEIGHT_BYTES)
        return Model(description, weights._replace(name=str(path)), patch)
    return Model(description, read_file(path, limits.WEIGHT_BYTES), patch)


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


def by_reference(
    model: Model, source: str, programs: Mapping[str, Any] | None = None, patch: File | None = None
) -> Model:
    """The same weights, which stay at `source`: a hub name, or a path from the model folder."""
    description = json.loads(model.description.data)
    description["checkpoint"] = {"source": source, "sha256": model.weights.sha256}
    description["architecture"] |= {"programs": programs} if programs else {}
    description |= {"patch": {"sha256": patch.sha256}} if patch else {}
    return Model(File.of(DESCRIPTION, json_bytes(description)), model.weights, patch)


def model_files(model: Model) -> list[File]:
    """What its folder holds."""
    referred = "checkpoint" in json.loads(model.description.data)
    files = {
        DESCRIPTION: model.description,
        WEIGHTS: None if referred else model.weights,
        PATCH: model.patch,
    }
    return [file._replace(name=name) for name, file in files.items() if file]


def save_model(model: Model, folder: PathLike) -> None:
    write_files(folder, model_files(model))
