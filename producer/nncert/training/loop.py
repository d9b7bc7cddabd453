"""AdamW on the candidate logits, until the whole domain has the recipe's margin."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from nncert.models.bridge import Batch, batches, choose_device, from_module, leads, threads_for
from nncert.models.transformer import Transformer
from nncert.training.recipe import Recipe
from nncheck.errors import BadInput
from nncheck.models.model import Model
from nncheck.specs.task import Task

_CHECK_EVERY = 50


class Training(NamedTuple):
    model: Model
    steps: int
    margin: float
    """The least margin over all tasks, measured in float32."""


class _Examples:
    """A task's domain with its answers. If it exceeds a batch, it is sampled."""

    def __init__(self, task: Task, recipe: Recipe, device: torch.device) -> None:
        self._task, self._recipe = task, recipe
        self._all = Batch.of(list(task.domain), device)
        answers = torch.tensor([task.index[task.answer(tokens)] for tokens in self._all.inputs])
        self._labels = answers.to(device)
        self._candidates = torch.tensor(task.candidates, device=device)
        self._balanced = (1 / answers.bincount().double())[answers]
        self._cumulative = self._balanced.cumsum(0)

    def loss(self, module: Transformer) -> Tensor:
        tokens, lengths, labels = self._all.tokens, self._all.lengths, self._labels
        if len(labels) > self._recipe.batch_size:
            draws = torch.rand(self._recipe.batch_size, dtype=torch.float64) * self._cumulative[-1]
            rows = torch.searchsorted(self._cumulative, draws).to(labels.device)
            tokens, lengths, labels = tokens[rows], lengths[rows], labels[rows]
        return functional.cross_entropy(module(tokens, lengths)[:, self._candidates], labels)

    @torch.no_grad()
    def least_margin(self, module: Transformer) -> float:
        """Over the whole domain. From now on a third of the samples are inputs that fell short."""
        parts = batches(self._all.inputs, self._task.domain.longest, module)
        logits = torch.cat([module(p.tokens, p.lengths)[:, self._candidates] for p in parts])
        margins = leads(logits, self._labels).cpu()
        short = (margins <= self._recipe.margin + 1).double()
        extra = short * self._balanced.sum() / (2 * short.sum().clamp(min=1))
        self._cumulative = (self._balanced + extra).cumsum(0)
        return float(margins.min())


def fit(
    recipe: Recipe, seed: int, device: str, progress: Callable[[int, int], None] | None = None
) -> Training:
    target = choose_device(device)
    with torch.random.fork_rng(devices=[]), threads_for(recipe.architecture):
        torch.default_generator.manual_seed(seed)
        module = Transformer(recipe.architecture).to(target)
        tasks = [_Examples(task, recipe, target) for task in recipe.tasks.values()]
        optimizer = torch.optim.AdamW(
            module.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay
        )
        # A look at the whole domain should cost less than the steps between two looks.
        largest = max(task.size for task in recipe.tasks.values())
        step, between = 0, max(_CHECK_EVERY, largest // recipe.batch_size // 2)
        while True:
            if step == recipe.max_steps or (
                step >= recipe.steps and (step - recipe.steps) % between == 0
            ):
                margin = min(task.least_margin(module) for task in tasks)
                if step == recipe.max_steps or margin > recipe.margin:
                    return Training(from_module(module), step, margin)
            loss = torch.stack([task.loss(module) for task in tasks]).mean()
            if not loss.isfinite():
                raise BadInput(f"training diverged at step {step}; lower `learning_rate`")
            optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            step += 1
            if progress:
                progress(step, recipe.steps if step <= recipe.steps else recipe.max_steps)
