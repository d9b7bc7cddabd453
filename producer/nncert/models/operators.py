"""Norms, attention weights and activations in torch."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from nncheck.models.architecture import Operator
from nncheck.models.head_programs import FEATURES, HeadProgram, Rule
from nncheck.specs.expressions import COMPARISONS


def _threshold(x: Tensor, total: float) -> Tensor:
    """The t with sum(max(x - t, 0)) == total: the largest of (sum of the top k - total) / k."""
    ranks = torch.arange(1, x.shape[-1] + 1, device=x.device)
    means = (x.sort(dim=-1, descending=True).values.cumsum(-1) - total) / ranks
    return means.max(-1, keepdim=True).values


def sparsemax(scores: Tensor) -> Tensor:
    scores = scores.to(torch.promote_types(scores.dtype, torch.float32))  # too coarse in bf16
    scores = scores - scores.amax(-1, keepdim=True).detach()
    return (scores - _threshold(scores.clamp(min=-2), 1)).relu()


def band_norm(x: Tensor, low: float, high: float) -> Tensor:
    """Signed L1 BandNorm, without its gain and bias."""
    x = x - x[..., :1].detach()  # so that a constant vector centres to exactly zero
    centred = x - x.mean(-1, keepdim=True)
    parts = torch.stack([centred, -centred]).relu()
    alternate = torch.arange(x.shape[-1], device=x.device) % 2
    fallback = torch.stack([alternate == 0, alternate == 1]).view(2, *[1] * (x.dim() - 1), -1)
    mass = parts.sum(-1, keepdim=True)
    support = torch.where(mass > 0, parts > 0, fallback)
    lift = (low - mass).relu() / support.sum(-1, keepdim=True)
    parts = (parts - _threshold(parts, high).relu()).relu() + lift * support
    result = parts[0] - parts[1]
    return result - result.mean(-1, keepdim=True)


class Norm(nn.Module):
    def __init__(self, operator: Operator, width: int) -> None:
        super().__init__()
        self.kind = operator.kind
        self.constants = {name: float(value) for name, value in operator.constants.items()}
        if self.kind != "none":
            self.weight = nn.Parameter(torch.ones(width))
            self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        if self.kind == "none":
            return x
        if self.kind == "bandnorm":
            x = band_norm(x, **self.constants)
        elif self.kind == "rmsnorm":
            x = functional.rms_norm(x, x.shape[-1:], eps=self.constants["epsilon"])
        else:
            x = functional.layer_norm(x, x.shape[-1:], eps=self.constants["epsilon"])
        return x * self.weight + self.bias


def activation(operator: Operator) -> Callable[[Tensor], Tensor]:
    if operator.kind == "leaky_relu":
        return partial(functional.leaky_relu, negative_slope=float(operator.constants["slope"]))
    functions: dict[str, Callable[[Tensor], Tensor]] = {
        "relu": torch.relu,
        "gelu": functional.gelu,
        "gelu_tanh": partial(functional.gelu, approximate="tanh"),
        "sigmoid": torch.sigmoid,
        "tanh": torch.tanh,
    }
    return functions[operator.kind]


def rule_keys(rule: Rule, tokens: Tensor) -> Tensor:
    """Where it applies, as [batch, query, key]."""
    positions = torch.arange(tokens.shape[1], device=tokens.device)
    arguments = (tokens[:, :, None], tokens[:, None, :], positions[:, None], positions[None, :])
    applies = (positions[:, None] >= positions).expand(len(tokens), -1, -1)
    for feature, operator, values, _ in rule.conditions:
        value = FEATURES[feature](*arguments)
        if operator == "in":
            applies = applies & torch.isin(value, tokens.new_tensor(values))
        else:
            applies = applies & COMPARISONS[operator](value, values[0])
    if rule.select:
        counts = applies.cumsum(-1)
        return applies & (counts == (counts[..., -1:] if rule.select == "latest" else 1))
    return applies


def normalised(scores: Tensor, own: Tensor) -> Tensor:
    """Each row over its sum. A row of zeros attends to `own`, which marks the query's position."""
    scores = scores + ((scores.sum(-1, keepdim=True) == 0) & own)
    return scores / scores.sum(-1, keepdim=True)


def program_attention(program: HeadProgram, tokens: Tensor, dtype: torch.dtype) -> Tensor:
    """The weights [batch, query, key] of a program head."""
    own = torch.eye(tokens.shape[1], dtype=torch.bool, device=tokens.device)
    parts = (rule_keys(r, tokens).to(dtype) * float(r.weight) for r in program.rules if r.weight)
    return normalised(sum(parts, own.new_zeros(len(tokens), *own.shape, dtype=dtype)), own)
