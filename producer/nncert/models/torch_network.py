"""A feed-forward network in torch, on batches of flat vectors. Sparse maps stay sparse."""

from __future__ import annotations

import math
import warnings
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nncert.models.torch_curves import curve_values
from nncheck.arithmetic.linear_maps import LinearMap
from nncheck.models.network import Activation, Affine, Network, Rectifier, Smooth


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
        known, self._maps = self._maps, {}
        for index, layer in enumerate(self.layers):
            if isinstance(layer, Affine):
                for _, linear in layer.terms:
                    self._maps[linear] = known.get(linear) or TorchMap(
                        linear, self.dtype, self.device
                    )
                self.terms[index] = [(source, self._maps[linear]) for source, linear in layer.terms]
                values, denominator, _ = layer.bias
                self.biases[index] = self.tensor([value / denominator for value in values])
        return self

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
