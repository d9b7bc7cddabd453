"""Fade each norm's divisor into a constant while fine-tuning, and then fold what is left away."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from nncert.models.bridge import rebuilt
from nncert.models.operators import Norm
from nncert.models.transformer import Transformer
from nncert.training.loop import Examples, descend, least_margin, task_loss
from nncert.training.recipe import Recipe
from nncheck.claims.passes import Progress
from nncheck.errors import BadInput


class _Fading(nn.Module):
    """LayerNorm or RMSNorm that divides by (1 - blend) * deviation + blend * constant."""

    def __init__(self, norm: Norm) -> None:
        super().__init__()
        self.weight, self.bias = norm.weight, norm.bias
        self._centres, self._epsilon = norm.kind == "layernorm", norm.constants["epsilon"]
        self.blend, self.constant = 0.0, 1.0
        self.deviations = torch.ones(())
        """Of the last call."""

    def forward(self, x: Tensor) -> Tensor:
        x = x - x.mean(-1, keepdim=True) if self._centres else x
        deviation = (x.square().mean(-1, keepdim=True) + self._epsilon).sqrt()
        self.deviations = deviation.detach()[..., 0]
        return (
            x / torch.lerp(deviation, x.new_tensor(self.constant), self.blend) * self.weight
            + self.bias
        )

    def folded(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """A linear map that follows this norm, once that is affine, as one map."""
        scaled = weight * self.weight / self.constant
        return scaled - self._centres * scaled.mean(1, keepdim=True), bias + weight @ self.bias


def _readers(module: Transformer) -> dict[str, list[str]]:
    """For each norm, in order, the linear maps that read it."""
    readers = {"attention_norm": ["query", "key", "value"], "mlp_norm": ["up"]}
    readers["final_norm"] = ["hidden" if module.architecture.hidden else "unembedding"]
    found = {}
    for name, part in module.named_modules():
        if isinstance(part, Norm) and part.kind != "none":
            prefix, dot, own = name.rpartition(".")
            found[name] = [prefix + dot + reader for reader in readers[own]]
    return found


@torch.no_grad()
def _usual_deviation(module: Transformer, norm: _Fading, tasks: Sequence[Examples]) -> float:
    seen = []
    for task in tasks:
        tokens, lengths, _ = task.sample()
        module(tokens, lengths)
        real = torch.arange(tokens.shape[1], device=tokens.device) < lengths[:, None]
        seen.append(norm.deviations[real] if norm.deviations.dim() == 2 else norm.deviations)
    return float(torch.cat(seen).mean())


@torch.no_grad()
def _folded(
    module: Transformer, readers: dict[str, list[str]], tasks: Sequence[Examples], tolerance: float
) -> Transformer:
    """In float64. What is compared is the result as it is stored, in float32."""
    wide = copy.deepcopy(module).double()
    state = dict(wide.state_dict())
    for name, maps in readers.items():
        norm = wide.get_submodule(name)
        for reader in maps if isinstance(norm, _Fading) else ():
            roles = f"{reader}.weight", f"{reader}.bias"
            state |= zip(roles, norm.folded(*map(state.__getitem__, roles)), strict=True)  # type: ignore[operator]
    result = rebuilt(state, module.architecture, norm="none", final_norm="none").float()
    stored = copy.deepcopy(result).double()
    change = max(float((task.logits(stored) - task.logits(wide)).abs().max()) for task in tasks)
    if not change <= tolerance:
        raise BadInput(
            f"folding the norms away changes a logit by {change:.3g}, "
            f"which is over the `fold_tolerance` of {tolerance:g}"
        )
    return result


def without_norms(
    module: Transformer, tasks: Sequence[Examples], recipe: Recipe, progress: Progress | None
) -> Transformer:
    """The module is used up. Its norms must be LayerNorm or RMSNorm."""
    readers, each, norms = _readers(module), recipe.distillation.norm_steps, []
    for name in readers:
        parent, _, own = name.rpartition(".")
        holder = module.get_submodule(parent)
        norms.append(_Fading(getattr(holder, own)))
        setattr(holder, own, norms[-1])

    def loss(step: int) -> Tensor:
        turn, done = divmod(step, each)
        if turn < len(norms):
            if not done:
                norms[turn].constant = _usual_deviation(module, norms[turn], tasks)
            norms[turn].blend = (done + 1) / each
        return task_loss(module, tasks)

    editing, steps = recipe.for_editing(), each * (len(norms) + 1)
    editing = replace(editing, steps=steps, max_steps=steps + editing.max_steps)
    descend(
        module.parameters(),
        editing,
        loss,
        lambda: least_margin(module, tasks) > recipe.margin,
        progress,
    )
    return _folded(module, readers, tasks, recipe.distillation.fold_tolerance)
