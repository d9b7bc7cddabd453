"""Float runs over a whole domain. They say where to look; the exact evaluator says what is true."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from nncert.models.bridge import Batch, batches, choose_device, leads, to_module
from nncert.models.transformer import Transformer
from nncheck.claims.subject import Subject
from nncheck.errors import Imprecise
from nncheck.models.circuit import Circuit
from nncheck.specs.domain import Tokens

_CLOSE = 1e-7
"""A float64 lead below this, relative to the logits, is left to the exact evaluator."""


class Decisions(NamedTuple):
    """For each input in the domain's order."""

    best: Tensor
    """The candidate with the largest logit."""
    lead: Tensor
    """Its lead, relative to the size of the logits."""


class Survey:
    def __init__(self, subject: Subject, device: str) -> None:
        self.subject, self.device = subject, choose_device(device)
        self.inputs = list(subject.task.domain)
        self.module = cache(self._module)
        self.decisions = lru_cache(maxsize=4)(self._decisions)

    def _module(self, dtype: torch.dtype) -> Transformer:
        return to_module(self.subject.model, dtype, self.device)

    @cached_property
    def _batches(self) -> list[Batch]:
        longest = self.subject.task.domain.longest
        return list(batches(self.inputs, longest, self.module(torch.float64)))

    @cached_property
    def answers(self) -> Tensor:
        """The index of the reference's answer among the candidates."""
        task = self.subject.task
        return torch.tensor([task.index[task.answer(tokens)] for tokens in self.inputs])

    def _decisions(self, circuit: Circuit | None, dtype: torch.dtype = torch.float64) -> Decisions:
        indices, relative = [], []
        candidates = list(self.subject.task.candidates)
        for batch in self._batches:
            logits = self.module(dtype)(batch.tokens, batch.lengths, circuit, among=candidates)
            indices.append(logits.argmax(1))
            size = logits.abs().amax(1).clamp(min=1)
            relative.append((leads(logits, indices[-1]) / size).nan_to_num(0))
        return Decisions(torch.cat(indices).cpu(), torch.cat(relative).cpu())

    def residuals(self) -> Iterator[list[float]]:
        for batch in self._batches:
            module = self.module(torch.float64)
            yield from module.residual(batch.tokens, batch.lengths, self.subject.circuit).tolist()

    def suspects(self, circuit: Circuit | None, expected: Tensor) -> Iterator[Tokens]:
        """The inputs on which the expected candidate may not win, clearest losses first."""
        index, lead = self.decisions(circuit)
        score = torch.where(index == expected, lead, -lead)
        order = score.argsort(stable=True)[: int((score < _CLOSE).sum())]
        return (self.inputs[place] for place in order.tolist())

    def unclear(self, circuit: Circuit | None) -> Iterator[Tokens]:
        return self.suspects(circuit, self.decisions(circuit).best)

    def count_right(self) -> int:
        subject, (best, lead) = self.subject, self.decisions(self.subject.circuit)
        close = confirmed(
            self.unclear(subject.circuit), lambda x: subject.is_right(x, subject.circuit)
        )
        return int(((best == self.answers) & (lead >= _CLOSE)).sum()) + len(list(close))

    def float32_differences(self) -> list[Tokens]:
        """The inputs on which torch in float32 does not reach the decision of real arithmetic."""
        subject, circuit = self.subject, self.subject.circuit
        single, double = self.decisions(circuit, torch.float32), self.decisions(circuit)
        places = (single.best != double.best) | (single.lead <= 0) | (double.lead < _CLOSE)
        rounded = {
            self.inputs[i]: subject.task.candidates[int(single.best[i])]
            if single.lead[i] > 0
            else None
            for i in places.nonzero()[:, 0].tolist()
        }
        return list(confirmed(rounded, lambda x: subject.decision(x, circuit) != rounded[x]))


def confirmed(
    inputs: Iterable[Tokens], test: Callable[[Tokens], bool], most: float = math.inf
) -> Iterator[Tokens]:
    """The distinct inputs that pass an exact test. One that no precision can settle does not."""
    seen, found = set(), 0
    for tokens in inputs:
        if tokens not in seen:
            seen.add(tokens)
            try:
                passed = test(tokens)
            except Imprecise:
                continue
            if passed:
                yield tokens
                found += 1
                if found >= most:
                    return
