"""Greedy edge pruning (ACDC) under zero ablation, guarded so that no decision changes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from nncert.models.bridge import batches, choose_device, leads, threads_for, to_module
from nncheck.errors import BadInput
from nncheck.models.circuit import Circuit
from nncheck.models.model import Model
from nncheck.specs.domain import show
from nncheck.specs.task import Task

THRESHOLDS = (0.0001, 0.001, 0.01, 0.1)
_TIE = 1e-9
"""A lead this small, relative to the logits, may be rounding error, and counts as a tie."""


class Score(NamedTuple):
    divergence: float
    """The mean KL divergence from the whole model, on the candidates."""
    margin: float


class Trial(NamedTuple):
    threshold: float
    circuit: Circuit
    score: Score


class Extraction(NamedTuple):
    best: Trial
    sweep: list[Trial]


def _leads(logits: Tensor, decisions: Tensor) -> tuple[Tensor, Tensor]:
    """How far each decision is ahead of its best rival, and whether that is clear of a tie."""
    lead = leads(logits, decisions)
    return lead, lead > _TIE * logits.abs().amax(1)


class _Pruner:
    def __init__(self, model: Model, task: Task, device: str) -> None:
        self._graph = model.graph
        self._module = to_module(model, torch.float64, choose_device(device))
        self._candidates = list(task.candidates)
        self._batches = []
        for batch in batches(task.domain, task.domain.longest, self._module):
            logits = self._module(batch.tokens, batch.lengths)[:, self._candidates]
            decisions = logits.argmax(1)
            for index in (~_leads(logits, decisions)[1]).nonzero()[:1]:
                tokens = show(batch.inputs[int(index)])
                raise BadInput(f"the model has no decision to keep on {tokens}: it is a tie")
            self._batches.append((batch, logits.log_softmax(1), decisions))
        self._size = task.size
        self._scores: dict[Circuit, Score | None] = {}

    def score(self, circuit: Circuit) -> Score | None:
        """None if the guard fails: some decision is no longer the whole model's."""
        circuit = self._graph.live(circuit)
        if circuit not in self._scores:
            self._scores[circuit] = self._measure(circuit)
        return self._scores[circuit]

    def _measure(self, circuit: Circuit) -> Score | None:
        divergence, margin = 0.0, math.inf
        for index, (batch, whole, decisions) in enumerate(self._batches):
            logits = self._module(batch.tokens, batch.lengths, circuit)[:, self._candidates]
            lead, clear = _leads(logits, decisions)
            if not clear.all():
                self._batches.insert(0, self._batches.pop(index))  # likely to fail again
                return None
            divergence += float((whole.exp() * (whole - logits.log_softmax(1))).sum())
            margin = min(margin, float(lead.min()))
        return Score(max(divergence, 0) / self._size, margin)

    def trial(self, threshold: float, within: Circuit | None) -> Trial:
        circuit = within if within and self.score(within) else self._graph.all_edges()
        score = self.score(circuit) or Score(0, 0)
        for edge in sorted(circuit, key=lambda edge: (edge.target, edge.source), reverse=True):
            after = self.score(circuit - {edge})
            if after and after.divergence - score.divergence < threshold:
                circuit, score = circuit - {edge}, after
        # Whatever the divergence, an edge that no decision needs goes too, least harmful first.
        while True:
            circuit = self._graph.live(circuit)
            options = [(s, edge) for edge in sorted(circuit) if (s := self.score(circuit - {edge}))]
            if not options:
                return Trial(threshold, circuit, score)
            score, edge = min(options, key=lambda option: option[0].divergence)
            circuit -= {edge}


def extract_circuit(
    model: Model,
    task: Task,
    thresholds: Sequence[float] | None,
    device: str,
    progress: Callable[[int, int], None] | None = None,
    within: Circuit | None = None,
) -> Extraction:
    """Prune at each threshold, and prefer the fewest edges, then the widest margin.

    Pruning starts from `within`, if that keeps every decision.
    """
    architecture = model.architecture
    task.require_fit(architecture.vocabulary, architecture.context, architecture.outputs)
    thresholds = thresholds or THRESHOLDS
    if not all(threshold >= 0 for threshold in thresholds):
        raise BadInput("a threshold must be a number that is not negative")
    sweep = []
    with threads_for(model.architecture):
        pruner = _Pruner(model, task, device)
        for threshold in thresholds:
            sweep.append(pruner.trial(threshold, within))
            if progress:
                progress(len(sweep), len(thresholds))
    best = min(sweep, key=lambda trial: (len(trial.circuit), -trial.score.margin))
    if not best.circuit:
        raise BadInput(
            "there is no circuit: the model gives one decision on the whole domain, "
            "and keeps it with every edge cut"
        )
    return Extraction(best, sweep)
