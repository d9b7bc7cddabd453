"""Adam, written out, since importing torch.optim costs more than most searches do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Parameter(NamedTuple):
    """Values that stay between 0 and `most`."""

    values: Tensor
    rate: float = 0.25
    most: float = 1


class Adam:
    def __init__(self, parameters: Sequence[Parameter], decay: float = 0.97) -> None:
        self._parameters, self._decay, self._count = parameters, decay, 0
        self._moments = [
            (torch.zeros_like(p.values), torch.zeros_like(p.values)) for p in parameters
        ]
        for parameter in parameters:
            parameter.values.requires_grad_()

    def descend(self, loss: Tensor) -> None:
        tensors = [parameter.values for parameter in self._parameters]
        if not tensors:
            return
        gradients = torch.autograd.grad(loss, tensors, allow_unused=True, materialize_grads=True)
        self._count = n = self._count + 1
        scale = self._decay**n * (1 - 0.99**n) ** 0.5 / (1 - 0.7**n)
        with torch.no_grad():
            for (values, rate, most), gradient, (mean, square) in zip(
                self._parameters, gradients, self._moments, strict=True
            ):
                gradient = gradient.nan_to_num(0)
                mean.lerp_(gradient, 0.3)
                square.mul_(0.99).addcmul_(gradient, gradient, value=0.01)
                values.addcdiv_(mean, square.sqrt().add_(1e-12), value=-rate * scale).clamp_(
                    0, most
                )
