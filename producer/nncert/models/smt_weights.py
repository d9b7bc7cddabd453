"""Import of `smt_weights.json`, the format of github.com/neelsomani/verifiable-transformers."""

from __future__ import annotations

from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from nncert.inputs import PathLike, read_json
from nncert.models.folder import WEIGHTS, make_model
from nncheck import limits
from nncheck.arithmetic.decimals import exactly
from nncheck.formats.fields import Field
from nncheck.formats.files import File
from nncheck.models.architecture import Architecture
from nncheck.models.model import Model

_SIZES = {
    "vocab_size": "vocabulary",
    "d_model": "width",
    "n_layers": "layers",
    "n_heads": "heads",
    "d_ff": "mlp_width",
    "head_dim": "head_width",
}
_VARIANTS = ("norm_variant", "attn_variant", "activation_variant")
_SETTINGS = (*_SIZES, *_VARIANTS, "half_low", "half_high", "program_heads")
_NORMS = {"signed_l1_band_norm": "bandnorm", "none": "none"}


def _names(layers: int) -> dict[str, str]:
    """The file's name for the tensor in each role."""
    names = {"token_embedding.weight": "wte", "position_embedding.weight": "wpe"}

    def pair(role: str, weight: str, bias: str) -> None:
        names.update({f"{role}.weight": weight, f"{role}.bias": bias})

    for i in range(layers):
        for part in ("query", "key", "value", "output"):
            pair(f"layers.{i}.{part}", f"attn_{i}_W_{part[0]}", f"attn_{i}_b_{part[0]}")
        for part in ("up", "down"):
            pair(f"layers.{i}.{part}", f"mlp_{i}_W_{part}", f"mlp_{i}_b_{part}")
        pair(f"layers.{i}.attention_norm", f"attn_{i}_norm_gamma", f"attn_{i}_norm_beta")
        pair(f"layers.{i}.mlp_norm", f"mlp_{i}_norm_gamma", f"mlp_{i}_norm_beta")
    pair("final_norm", "final_norm_gamma", "final_norm_beta")
    pair("unembedding", "lm_head", "lm_head_bias")
    return names


def _architecture(root: Field) -> Architecture:
    record = root.record(*_SIZES, *_VARIANTS, "wpe", optional=root.entries())
    sizes = {ours: record[theirs].integer(0, limits.VOCABULARY) for theirs, ours in _SIZES.items()}
    norm = {"kind": _NORMS[record["norm_variant"].choice(_NORMS)]}
    if norm["kind"] == "bandnorm":
        root.record("half_low", "half_high", optional=record)
        norm |= {end: exactly(record[f"half_{end}"].rational()) for end in ("low", "high")}
    activation = {"kind": record["activation_variant"].choice(["leaky_relu", "relu"])}
    if activation["kind"] == "leaky_relu":
        activation["slope"] = "0.01"
    # Their verifier divides the scores by the shortest decimal of the float64 square root.
    root_of_width = Field(repr(sizes["head_width"] ** 0.5), record["head_dim"].place).positive()
    attention = record["attn_variant"].choice(["sparsemax", "softmax"])
    architecture: dict[str, Any] = {
        **sizes,
        "context": len(record["wpe"].items()),
        "norm": norm,
        "attention": {"kind": attention, "scale": exactly(1 / root_of_width)},
        "activation": activation,
    }
    if "program_heads" in record and (heads := record["program_heads"].entries()):
        architecture["programs"] = {head: _program(field) for head, field in heads.items()}
    return Architecture(Field(architecture, root.place))


def _program(field: Field) -> dict[str, Any]:
    record = field.record("default_weight", "rules", optional=["dsl_version", "name"])
    if "dsl_version" in record:
        record["dsl_version"].integer(1, 1)
    return {key: record[key].value for key in ("default_weight", "rules")}


def _tensor(field: Field, shape: tuple[int, ...]) -> NDArray[np.float32]:
    rows = [field] if len(shape) == 1 else field.items(length=shape[0])
    numbers = [entry for row in rows for entry in row.items(length=shape[-1])]
    for entry in numbers:
        if abs(entry.rational()) > int(np.finfo(np.float32).max):
            entry.fail("too large for float32")
    return np.array([float(entry.value) for entry in numbers], np.float32).reshape(shape)


def read_smt_weights(path: PathLike) -> Model:
    """Each number in the file denotes the float32 value nearest to it."""
    root = read_json(path)
    architecture = _architecture(root)
    shapes, names = architecture.shapes(), _names(architecture.layers)
    record = root.record(*(names[role] for role in shapes), optional=[*_SETTINGS, *names.values()])
    tensors = {role: _tensor(record[names[role]], shape) for role, shape in shapes.items()}
    weights = File.of(WEIGHTS, safetensors.numpy.save(tensors))
    return make_model(architecture.json, {role: role for role in tensors}, weights)
