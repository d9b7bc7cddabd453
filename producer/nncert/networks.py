"""The networks that `verify` takes: written by hand, in ONNX, or as a torch module."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Union

from nncert.inputs import PathLike, read_toml_file
from nncheck import limits
from nncheck.arithmetic.decimals import exactly
from nncheck.formats.fields import Field
from nncheck.formats.files import File, read_file
from nncheck.models.network import Network
from nncheck.models.written import read_layers, written_network

if TYPE_CHECKING:
    from torch import nn

Number = int | float | str | Fraction
"""A float counts as the decimal that it prints as."""
Activation = Literal[
    "linear", "relu", "leaky_relu", "sigmoid", "tanh", "softmax", "piecewise_linear"
]


class Layer(NamedTuple):
    """activation(weights · x + bias), with a row of weights for each neuron."""

    weights: Sequence[Sequence[Number]]
    bias: Sequence[Number] | None = None
    activation: Activation = "linear"
    slope: Number | None = None
    """Of `leaky_relu`, below zero."""
    points: Sequence[Sequence[Number]] | None = None
    """Of `piecewise_linear`: pairs (z, value), joined by straight lines."""
    end_slopes: Sequence[Number] | None = None
    """Of `piecewise_linear`, before the first point and after the last. It is level by default."""


AnyNetwork = Union[PathLike, Sequence[Layer], "nn.Module"]


class Loaded(NamedTuple):
    network: Network
    files: Mapping[str, File]
    """What a certificate must pin, by role."""
    layers: Sequence[Any] = ()
    """What it must hold instead."""
    exported: Sequence[File] = ()
    """Those of the files that are yet to be written."""


def _as_text(value: Any) -> Any:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(map(_as_text, value))
    return str(value)


def _in_lowest_terms(field: Field) -> Any:
    if isinstance(field.value, list):
        return list(map(_in_lowest_terms, field.items()))
    return exactly(field.rational())


def _written(field: Field) -> Loaded:
    """Equal numbers get one spelling, and so one statement."""
    for entry in field.items():
        entry.entries()
        entry.value.setdefault("activation", "linear")
    network = written_network(read_layers(field))
    layers = [
        {
            key: entry.value[key] if key == "activation" else _in_lowest_terms(entry.entries()[key])
            for key in Layer._fields
            if key in entry.value
        }
        for entry in field.items()
    ]
    return Loaded(network, {}, layers)


def load(
    network: AnyNetwork, shape: Sequence[int] | None, certificate: Path, float32: bool = False
) -> Loaded:
    """A module is exported beside the certificate, for an input of this shape."""
    from nncert.models.onnx_files import export_module, load_network

    if isinstance(network, str | os.PathLike):
        if Path(network).suffix.lower() == ".toml":
            return _written(read_toml_file(network).record("layer")["layer"])
        return Loaded(*load_network(read_file(network, limits.WEIGHT_BYTES), float32))
    if isinstance(network, Sequence):
        layers = [layer for layer in network if isinstance(layer, Layer)]
        if len(layers) != len(network):
            raise TypeError("a network written in Python is a list of nncert.Layer")
        tables = [{k: _as_text(v) for k, v in x._asdict().items() if v is not None} for x in layers]
        return _written(Field({"layer": tables}, "the network").entries()["layer"])
    source = File.of(str(certificate.with_suffix(".onnx")), export_module(network, shape or ()))
    return Loaded(*load_network(source, float32), exported=[source])
