"""A feed-forward network in torch, on batches of flat vectors. Sparse maps stay sparse."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping
from functools import cached_property, reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nncert.models.torch_curves import curve_values
from nncheck.arithmetic.float32 import SIGNIFICANT_BITS
from nncheck.arithmetic.linear_maps import LinearMap
from nncheck.arithmetic.vectors import Vector
from nncheck.models.network import Activation, Affine, Network, Rectifier, Smooth

Range = tuple[Tensor, Tensor]
Ranges = Mapping[int, Range]


class _SparseProduct(torch.autograd.Function):
    """x @ matrix.T. Torch's own gradient would transpose the matrix at every step."""

    @staticmethod
    def forward(context: Any, x: Tensor, matrix: Tensor, transposed: Tensor) -> Tensor:
        context.transposed = transposed
        return (matrix @ x.T.contiguous()).T

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return (context.transposed @ gradient.T.contiguous()).T, None, None


class TorchMap:
    def __init__(self, linear: LinearMap, dtype: torch.dtype, device: torch.device) -> None:
        self.linear, self.shape = linear, (len(linear.rows), linear.width)
        shared = {id(weights): weights for _, weights in linear.rows}
        floats = {k: np.array([w / linear.denominator for w in ws]) for k, ws in shared.items()}
        lengths = np.array([len(weights) for _, weights in linear.rows])
        values = np.concatenate([floats[id(weights)] for _, weights in linear.rows])
        if linear.factors is not None:
            values *= np.repeat([float(r) / math.sqrt(root) for r, root in linear.factors], lengths)
        weights = torch.from_numpy(values).to(device, dtype)
        if linear.is_dense:
            self._matrix = weights.view(self.shape)
            self._transposed = self._matrix.T
            return
        reads = {id(indices): indices for indices, _ in linear.rows}
        arrays = {key: np.array(indices, np.int64) for key, indices in reads.items()}
        columns = np.concatenate([arrays[id(indices)] for indices, _ in linear.rows])
        rows = np.repeat(np.arange(len(lengths)), lengths)
        self._matrix = _csr(rows, columns, weights, self.shape)
        order = np.argsort(columns, kind="stable")
        self._transposed = _csr(columns[order], rows[order], weights[order], self.shape[::-1])

    def _times(self, x: Tensor, matrix: Tensor, transposed: Tensor) -> Tensor:
        if self.linear.is_dense:
            return x @ transposed
        result: Tensor = _SparseProduct.apply(x.flatten(0, -2), matrix, transposed)  # type: ignore[no-untyped-call]
        return result.reshape(*x.shape[:-1], -1)

    def forward(self, x: Tensor) -> Tensor:
        return self._times(x, self._matrix, self._transposed)

    def backward(self, forms: Tensor) -> Tensor:
        return self._times(forms, self._transposed, self._matrix)

    @cached_property
    def _absolute(self) -> tuple[Tensor, Tensor]:
        return self._matrix.abs(), self._transposed.abs()

    def spread(self, widths: Tensor) -> Tensor:
        return self._times(widths, *self._absolute)

    def reads(self, outputs: Tensor) -> Tensor:
        """From masks of outputs to masks of the inputs that they depend on."""
        return self._times(outputs.to(self._matrix.dtype), *self._absolute[::-1]) > 0

    @cached_property
    def dense(self) -> Tensor:
        return self._matrix.to_dense()


def _csr(rows: Any, columns: Any, values: Tensor, shape: tuple[int, ...]) -> Tensor:
    """From entries that are sorted by row."""
    starts = np.searchsorted(rows, np.arange(shape[0] + 1))
    indices = (torch.from_numpy(a).to(values.device, torch.int32) for a in (starts, columns))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # that sparse tensors are in beta
        return torch.sparse_csr_tensor(
            next(indices), next(indices), values, shape, check_invariants=False
        )


class TorchNetwork:
    def __init__(self, dtype: torch.dtype, device: torch.device) -> None:
        """Networks that share maps, as one does under different labels, share their tensors."""
        self.dtype, self.device = dtype, device
        self._maps: dict[LinearMap, TorchMap] = {}

    def load(self, network: Network) -> TorchNetwork:
        self.layers = network.layers
        self.terms: dict[int, list[tuple[int, TorchMap]]] = {}
        self.biases: dict[int, Tensor] = {}
        self._roundings: dict[int, tuple[float, Tensor]] = {}
        """For a float32 layer, its relative error, and the sizes of its constant terms."""
        known, self._maps = self._maps, {}
        for index, layer in enumerate(self.layers):
            if isinstance(layer, Affine):
                for _, linear in layer.terms:
                    self._maps[linear] = known.get(linear) or TorchMap(
                        linear, self.dtype, self.device
                    )
                self.terms[index] = [(source, self._maps[linear]) for source, linear in layer.terms]
                self.biases[index] = self._vector(layer.bias)
                if layer.rounding:
                    count, _, constants, _ = layer.rounding
                    share = count / (2**SIGNIFICANT_BITS - count)
                    self._roundings[index] = share, self._vector(constants)
        return self

    def _vector(self, x: Vector) -> Tensor:
        return self.tensor([value / x.denominator for value in x.values])

    def _spread(
        self, index: int, widths: Callable[[Tensor, Tensor], Tensor], ranges: Ranges
    ) -> Tensor:
        parts = (
            m.spread(widths(*ranges[s])[..., None, :])[..., 0, :] for s, m in self.terms[index]
        )
        return reduce(torch.add, parts)

    @torch.no_grad()
    def _error(self, index: int, ranges: Ranges) -> Tensor:
        share, constants = self._roundings[index]
        return share * (self._spread(index, lambda a, b: (-a).maximum(b), ranges) + constants)

    def interval(self, index: int, ranges: Ranges) -> Range:
        """From the ranges of its sources, which are [neuron] or [box, neuron]."""
        layer = self.layers[index]
        if isinstance(layer, Rectifier):
            lower, upper = ranges[layer.source]
            ends = torch.stack([lower, upper, lower.clamp(min=0).minimum(upper)])
            values = functional.leaky_relu(ends, float(layer.slope))
            return values.amin(0), values.amax(0)
        if isinstance(layer, Smooth):
            lower, upper = ranges[layer.source]
            return curve_values(layer.curve, lower), curve_values(layer.curve, upper)
        middle, half = self.biases[index], self._spread(index, lambda a, b: (b - a) / 2, ranges)
        for source, linear in self.terms[index]:
            middle = (
                middle + linear.forward(torch.add(*ranges[source])[..., None, :] / 2)[..., 0, :]
            )
        half = half + self._error(index, ranges) if index in self._roundings else half
        return middle - half, middle + half

    @torch.no_grad()
    def float32_errors(self, ranges: Ranges, last: int) -> dict[int, Tensor]:
        """For the rounded layers up to one. Intervals fill in the ranges that are not given."""
        rounded, known = [index for index in self._roundings if index <= last], dict(ranges)
        for index in range(1, max(rounded, default=0)):
            known[index] = known.get(index) or self.interval(index, known)
        return {index: self._error(index, known) for index in rounded}

    def activated_layers(self) -> list[int]:
        return sorted({layer.source for layer in self.layers if isinstance(layer, Activation)})

    def curved(self, index: int) -> bool:
        return any(isinstance(layer, Smooth) and layer.source == index for layer in self.layers)

    def unstable(self, index: int, lower: Tensor, upper: Tensor) -> Tensor:
        """The neurons of a layer on whose ranges its activation is not linear."""
        return ((lower < 0) & (upper > 0)) | self.curved(index)

    def tensor(self, values: Any) -> Tensor:
        return torch.tensor(values, dtype=self.dtype, device=self.device)

    def __call__(self, x: Tensor) -> Tensor:
        values = [x]
        for index, layer in enumerate(self.layers[1:], 1):
            if isinstance(layer, Rectifier):
                values.append(functional.leaky_relu(values[layer.source], float(layer.slope)))
            elif isinstance(layer, Smooth):
                values.append(curve_values(layer.curve, values[layer.source]))
            else:
                parts = (linear.forward(values[source]) for source, linear in self.terms[index])
                values.append(sum(parts, self.biases[index]))
        return values[-1]
