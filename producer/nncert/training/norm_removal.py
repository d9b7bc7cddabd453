"""Fade each norm's divisor into a constant while fine-tuning, and then fold what is left away."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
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
        self.blend, self.constant = (nn.Buffer(norm.weight.new_tensor(x)) for x in (0, 1))
        self.deviations = torch.ones(())
        """Of the last call."""

    def forward(self, x: Tensor) -> Tensor:
        x = x - x.mean(-1, keepdim=True) if self._centres else x
        deviation = (x.square().mean(-1, keepdim=True) + self._epsilon).sqrt()
        self.deviations = deviation.detach()[..., 0]
        return x / torch.lerp(deviation, self.constant, self.blend) * self.weight + self.bias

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


class NormRemoval:
    """It takes over the module's norms, which must be LayerNorm or RMSNorm."""

    def __init__(self, module: Transformer, steps_each: int) -> None:
        self._module, self._readers, self._each = module, _readers(module), steps_each
        self._norms = []
        for name in self._readers:
            parent, _, own = name.rpartition(".")
            holder = module.get_submodule(parent)
            self._norms.append(_Fading(getattr(holder, own)))
            setattr(holder, own, self._norms[-1])
        self.steps = steps_each * (len(self._norms) + 1)
        """With as many to settle as one norm takes."""

    @torch.no_grad()
    def advance(self, step: int, samples: Callable[[], Iterable[tuple[Tensor, Tensor]]]) -> None:
        """As its turn begins, a norm's constant is its mean deviation on tokens and lengths."""
        turn, done = divmod(step, self._each)
        if not 0 <= turn < len(self._norms):
            return
        norm, seen = self._norms[turn], []
        for tokens, lengths in samples() if not done else ():
            self._module(tokens, lengths)
            real = torch.arange(tokens.shape[1], device=tokens.device) < lengths[:, None]
            seen.append(norm.deviations[real] if norm.deviations.dim() == 2 else norm.deviations)
        if seen:
            norm.constant.copy_(torch.cat(seen).mean())
        norm.blend.fill_((done + 1) / self._each)

    @torch.no_grad()
    def folded(self, logits: Callable[[Transformer], Tensor], tolerance: float) -> Transformer:
        """In float64. What is compared is the result as it is stored, in float32."""
        wide = copy.deepcopy(self._module).double()
        state = dict(wide.state_dict())
        for name, maps in self._readers.items():
            norm = wide.get_submodule(name)
            for reader in maps if isinstance(norm, _Fading) else ():
                roles = f"{reader}.weight", f"{reader}.bias"
                state |= zip(roles, norm.folded(*map(state.__getitem__, roles)), strict=True)  # type: ignore[operator]
        result = rebuilt(state, wide.architecture, norm="none", final_norm="none").float()
        change = float((logits(copy.deepcopy(result).double()) - logits(wide)).abs().max())
        if not change <= tolerance:
            raise BadInput(
                f"folding the norms away changes a logit by {change:.3g}, "
                f"which is over the `fold_tolerance` of {tolerance:g}"
            )
        return result


def without_norms(
    module: Transformer, tasks: Sequence[Examples], recipe: Recipe, progress: Progress | None
) -> Transformer:
    """The module is used up."""
    removal, editing = NormRemoval(module, recipe.distillation.norm_steps), recipe.for_editing()

    def loss(step: int) -> Tensor:
        removal.advance(step, lambda: (task.sample()[:2] for task in tasks))
        return task_loss(module, tasks)

    def logits(model: Transformer) -> Tensor:
        return torch.cat([task.logits(model).flatten() for task in tasks])

    editing = replace(editing, steps=removal.steps, max_steps=removal.steps + editing.max_steps)
    descend(
        module.parameters(),
        editing,
        loss,
        lambda: least_margin(module, tasks) > recipe.margin,
        progress,
    )
    return removal.folded(logits, recipe.distillation.fold_tolerance)
