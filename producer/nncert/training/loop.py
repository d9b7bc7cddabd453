"""AdamW on the candidate logits, until the whole domain has the recipe's margin."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from nncert.models.bridge import Batch, batch_size, choose_device, from_module, leads, threads_for
from nncert.models.transformer import Transformer
from nncert.training.recipe import Recipe
from nncheck.claims.passes import Progress
from nncheck.errors import BadInput
from nncheck.models.circuit import Circuit, Node
from nncheck.models.model import Model
from nncheck.specs.task import Task

_CHECK_EVERY = 50


class Training(NamedTuple):
    model: Model
    steps: int
    margin: float
    """The least margin over all tasks, measured in float32."""


class Examples:
    """A task's domain with its answers. If it exceeds a batch, it is sampled."""

    def __init__(self, task: Task, recipe: Recipe, device: torch.device) -> None:
        self.task, self._recipe = task, recipe
        self.all = Batch.of(list(task.domain), device)
        answers = torch.tensor([task.index[task.answer(tokens)] for tokens in self.all.inputs])
        self.labels = answers.to(device)
        self._balanced = (1 / answers.bincount().double())[answers]
        self._cumulative = self._balanced.cumsum(0)

    def sample(self) -> tuple[Tensor, Tensor, Tensor]:
        """Tokens, lengths and labels."""
        tokens, lengths, labels = self.all.tokens, self.all.lengths, self.labels
        if len(labels) <= self._recipe.batch_size:
            return tokens, lengths, labels
        draws = torch.rand(self._recipe.batch_size, dtype=torch.float64) * self._cumulative[-1]
        rows = torch.searchsorted(self._cumulative, draws).to(labels.device)
        return tokens[rows], lengths[rows], labels[rows]

    def loss(
        self,
        module: Transformer,
        circuit: Circuit | None = None,
        silenced: Collection[Node] = (),
        toward: int | None = None,
    ) -> Tensor:
        """For the right answers, or `toward` one candidate on every input."""
        tokens, lengths, labels = self.sample()
        logits = module(tokens, lengths, circuit, silenced, self.task.candidates)
        return functional.cross_entropy(logits, labels if toward is None else labels * 0 + toward)

    @torch.no_grad()
    def logits(
        self, module: Transformer, circuit: Circuit | None = None, silenced: Collection[Node] = ()
    ) -> Tensor:
        """Of the candidates, over the whole domain."""
        size = batch_size(self.task.domain.longest, module)
        parts = zip(self.all.tokens.split(size), self.all.lengths.split(size), strict=True)  # type: ignore[no-untyped-call]
        return torch.cat([module(*part, circuit, silenced, self.task.candidates) for part in parts])

    def least_margin(self, module: Transformer, *circuits: Circuit) -> float:
        """Of the model and these circuits. From now on a third of the samples fell short of it."""
        each = [leads(self.logits(module, circuit), self.labels) for circuit in (None, *circuits)]
        margins = torch.stack(each).amin(0).cpu()
        short = (margins <= self._recipe.margin + 1).double()
        extra = short * self._balanced.sum() / (2 * short.sum().clamp(min=1))
        self._cumulative = (self._balanced + extra).cumsum(0)
        return float(margins.min())


@contextmanager
def seeded(recipe: Recipe, seed: int) -> Iterator[None]:
    """All draws are made on the CPU, and the caller's generator is left as it was."""
    with torch.random.fork_rng(devices=[]), threads_for(recipe.architecture):
        torch.default_generator.manual_seed(seed)
        yield


def descend(
    parameters: Iterable[Tensor],
    recipe: Recipe,
    loss: Callable[[int], Tensor],
    is_done: Callable[[], bool],
    progress: Progress | None = None,
) -> int:
    """AdamW for the recipe's steps, and then until it is done or at `max_steps`. Counts them."""
    optimizer = torch.optim.AdamW(
        parameters, recipe.learning_rate, weight_decay=recipe.weight_decay
    )
    # A look at the whole domain should cost less than the steps between two looks.
    largest = max(task.size for task in recipe.tasks.values())
    between = max(_CHECK_EVERY, largest // recipe.batch_size // 2)
    for step in range(recipe.max_steps):
        if step >= recipe.steps and (step - recipe.steps) % between == 0 and is_done():
            return step
        if not (value := loss(step)).isfinite():
            raise BadInput(f"training diverged at step {step}; lower `learning_rate`")
        optimizer.zero_grad()
        value.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        if progress:
            progress(step + 1, recipe.steps if step < recipe.steps else recipe.max_steps)
    return recipe.max_steps


def task_loss(module: Transformer, tasks: Sequence[Examples]) -> Tensor:
    return torch.stack([task.loss(module) for task in tasks]).mean()


def least_margin(module: Transformer, tasks: Sequence[Examples]) -> float:
    return min(task.least_margin(module) for task in tasks)


def train_module(
    module: Transformer, tasks: Sequence[Examples], recipe: Recipe, progress: Progress | None = None
) -> int:
    return descend(
        module.parameters(),
        recipe,
        lambda _: task_loss(module, tasks),
        lambda: least_margin(module, tasks) > recipe.margin,
        progress,
    )


def fit(recipe: Recipe, seed: int, device: str, progress: Progress | None = None) -> Training:
    target = choose_device(device)
    with seeded(recipe, seed):
        module = Transformer(recipe.architecture).to(target)
        tasks = [Examples(task, recipe, target) for task in recipe.tasks.values()]
        steps = train_module(module, tasks, recipe, progress)
        return Training(from_module(module), steps, least_margin(module, tasks))
