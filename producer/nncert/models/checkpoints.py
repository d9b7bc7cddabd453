"""State dicts as other tools save them, with the configuration that came along."""

from __future__ import annotations

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from nncert.inputs import PathLike, read_json
from nncert.models.hub import is_on_hub, locate
from nncheck import limits
from nncheck.errors import BadInput, quoted
from nncheck.formats.files import File, read_file

_IN_FOLDER = ("model.safetensors", "pytorch_model.bin")
_STATE_KEYS = ("state_dict", "model_state_dict", "model")
_CONFIG_KEYS = ("config", "cfg")


class Checkpoint(NamedTuple):
    weights: File
    """In safetensors. If the source already was, these are its own bytes."""
    config: dict[str, Any]


def read_checkpoint(
    source: PathLike, config: PathLike | None, settings: Mapping[str, object]
) -> Checkpoint:
    path = Path(source)
    if is_on_hub(source):
        path, config = locate(source, _IN_FOLDER[0]), config or locate(source, "config.json")
    if path.is_dir():
        found = [path / name for name in _IN_FOLDER if (path / name).exists()]
        if not found:
            raise BadInput(f"{path}: the folder holds neither {' nor '.join(_IN_FOLDER)}")
        path = found[0]
    file = read_file(path, limits.WEIGHT_BYTES)
    checkpoint = Checkpoint(file, {}) if path.suffix == ".safetensors" else _from_torch(file)
    if config is None and not checkpoint.config and path.with_name("config.json").exists():
        config = path.with_name("config.json")
    stored = {} if config is None else {k: f.value for k, f in read_json(config).entries().items()}
    return checkpoint._replace(config={**checkpoint.config, **stored, **settings})


def _from_torch(file: File) -> Checkpoint:
    import safetensors.torch
    import torch

    try:
        saved = torch.load(io.BytesIO(file.data), map_location="cpu", weights_only=True)
    except Exception:  # torch raises many kinds, with advice to load the file unsafely
        raise BadInput(
            f"{file.name}: torch cannot load it with `weights_only`; "
            "save the tensors alone, with torch.save(model.state_dict(), path)"
        ) from None
    if not isinstance(saved, dict):
        raise BadInput(f"{file.name}: not a state dict, but a {type(saved).__name__}")
    state = next((saved[key] for key in _STATE_KEYS if isinstance(saved.get(key), dict)), saved)
    config: dict[str, Any] = next(
        (saved[key] for key in _CONFIG_KEYS if isinstance(saved.get(key), dict)), {}
    )
    for name, tensor in state.items():
        if not isinstance(name, str) or not isinstance(tensor, torch.Tensor):
            raise BadInput(f"{file.name}: the entry {quoted(name)} is not a named tensor")
    # Tied weights share their storage, which safetensors does not allow.
    tensors = {n: t.detach().clone(memory_format=torch.contiguous_format) for n, t in state.items()}
    return Checkpoint(File.of(file.name, safetensors.torch.save(tensors)), config)
