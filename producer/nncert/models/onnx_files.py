"""ONNX files: read with the checker's reader, written from torch, and run in onnxruntime."""

from __future__ import annotations

import copy
import io
import warnings
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nncheck import limits
from nncheck.errors import BadInput, quoted
from nncheck.formats.certificate import EXTERNAL
from nncheck.formats.files import File, read_file
from nncheck.formats.onnx import read_onnx
from nncheck.models.network import Network
from nncheck.models.operators import build_network

if TYPE_CHECKING:
    from torch import nn


class OnnxNetwork(NamedTuple):
    network: Network
    files: dict[str, File]
    """What a certificate must pin, by role."""


def load_network(source: File, float32: bool = False) -> OnnxNetwork:
    files, folder = {"onnx": source}, Path(source.name).parent

    def external(location: str) -> File:
        if Path(location).is_absolute() or ".." in Path(location).parts:
            raise BadInput(f"{source.name}: its data {quoted(location)} is outside its folder")
        if EXTERNAL + location not in files:
            files[EXTERNAL + location] = read_file(folder / location, limits.WEIGHT_BYTES)
        return files[EXTERNAL + location]

    return OnnxNetwork(build_network(read_onnx(source, external), source.name, float32), files)


def export_module(module: nn.Module, shape: Sequence[int]) -> bytes:
    """In evaluation mode, and without folding constants, which would round the weights."""
    import torch

    module, stream = copy.deepcopy(module).cpu().eval(), io.BytesIO()
    dtype = next((parameter.dtype for parameter in module.parameters()), torch.float32)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            warnings.filterwarnings("ignore", "Constant folding")
            example = (torch.zeros(*shape, dtype=dtype),)
            torch.onnx.export(module, example, stream, dynamo=False, do_constant_folding=False)  # type: ignore[arg-type]
    except RuntimeError as problem:
        cause = str(problem).partition("\n")[0]
        raise BadInput(
            f"torch cannot export the module for the input {list(shape)}: {cause}"
        ) from None
    return stream.getvalue()


def runtime_outputs(loaded: OnnxNetwork, inputs: Sequence[Fraction]) -> list[float] | None:
    """What onnxruntime computes, or None if it cannot run this file."""
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    source = loaded.files["onnx"]
    try:
        session = onnxruntime.InferenceSession(
            source.name if len(loaded.files) > 1 else source.data, options, ["CPUExecutionProvider"]
        )
        (entry,) = session.get_inputs()
        dtype = {"tensor(double)": "float64", "tensor(float16)": "float16"}.get(
            entry.type, "float32"
        )
        x = np.array(list(map(float, inputs)), dtype).reshape(loaded.network.input_shape)
        return list(map(float, session.run(None, {entry.name: x})[0].ravel()))
    except Exception:  # its errors share no base class
        return None
