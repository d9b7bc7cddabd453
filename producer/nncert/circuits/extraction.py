"""Greedy edge pruning (ACDC) under zero ablation, guarded so that no decision changes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from nncert.circuits.activations import Cached, in_batches
from nncert.circuits.attribution import edge_scores, strongest
from nncert.models.bridge import batch_size, choose_device, leads, threads_for, to_module
from nncheck.errors import BadInput
from nncheck.models.circuit import Circuit, Edge
from nncheck.models.model import Model
from nncheck.specs.domain import show
from nncheck.specs.task import Task

THRESHOLDS = (0.0001, 0.001, 0.01, 0.1)
_MANY_EDGES = 400
_FEW_EDGES = (4, 8, 16, 32, 64)
_SAMPLE = 16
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


class _Part(NamedTuple):
    """A batch, with the whole model's log-probabilities and decisions."""

    cached: Cached
    whole: Tensor
    decisions: Tensor


class _Pruner:
    """A large model is pruned on a sample, which doubles if the result gets other inputs wrong."""

    def __init__(self, model: Model, task: Task, device: str) -> None:
        self._graph, self._candidates, target = model.graph, task.candidates, choose_device(device)
        self.large = len(self._graph.all_edges()) > _MANY_EDGES
        self._module = to_module(model, torch.float32 if self.large else torch.float64, target)
        self._tie = _TIE * (10**4 if self.large else 1)
        inputs, size = list(task.domain), batch_size(task.domain.longest, self._module)
        groups = [Cached(inputs[at : at + size], target) for at in range(0, len(inputs), size)]
        parts = []
        for cached in in_batches(inputs, _SAMPLE, target) if self.large else groups:
            logits = self._logits(cached, None, False)
            decisions = logits.argmax(1)
            for index in (~self._leads(logits, decisions)[1]).nonzero()[:1]:
                tokens = show(cached.batch.inputs[int(index)])
                raise BadInput(f"the model has no decision to keep on {tokens}: it is a tie")
            parts.append(_Part(cached, logits.log_softmax(1), decisions))
        self._active, self._rest = (parts[:1], parts[1:]) if self.large else (parts, [])
        self._scores: dict[Circuit, Score | None] = {}

    def _logits(self, cached: Cached, circuit: Circuit | None, keep: bool) -> Tensor:
        run = cached.run(self._module, circuit, changed=None if keep else self._graph.nodes[0])
        return self._module.read_out(run.residual(), self._candidates)

    def _leads(self, logits: Tensor, decisions: Tensor) -> tuple[Tensor, Tensor]:
        """How far each decision is ahead of its best rival, and whether that is clear of a tie."""
        lead = leads(logits, decisions)
        return lead, lead > self._tie * logits.abs().amax(1)

    def score(self, circuit: Circuit) -> Score | None:
        """None if the guard fails: some decision is no longer the whole model's."""
        circuit = self._graph.live(circuit)
        if circuit not in self._scores:
            self._scores[circuit] = self._measure(circuit, self._active)
        return self._scores[circuit]

    def _measure(self, circuit: Circuit, parts: list[_Part]) -> Score | None:
        """A part that fails moves to the front, since it is likely to fail again."""
        divergence, margin = 0.0, math.inf
        for index, (cached, whole, decisions) in enumerate(parts):
            logits = self._logits(cached, circuit, self.large and parts is self._active)
            lead, clear = self._leads(logits, decisions)
            if not clear.all():
                parts.insert(0, parts.pop(index))
                return None
            divergence += float((whole.exp() * (whole - logits.log_softmax(1))).sum())
            margin = min(margin, float(lead.min()))
        return Score(max(divergence, 0) / sum(len(part.decisions) for part in parts), margin)

    @cached_property
    def _ranked(self) -> list[Edge]:
        cached, _, decisions = self._active[0]
        return strongest(edge_scores(self._module, cached.batch, decisions, self._candidates))

    def _survivors(self) -> Circuit:
        """A few of the strongest edges, if they keep every decision. Else whole nodes go first,
        which is cheap to try, since the nodes that are left still read the same sums."""
        if not self.large:
            return self._graph.all_edges()
        for count in _FEW_EDGES:
            if self.score(circuit := frozenset(self._ranked[:count])):
                return self._graph.live(circuit)
        nodes = list(dict.fromkeys(edge.source for edge in self._ranked))
        units = [frozenset(edge for edge in self._ranked if edge.source == node) for node in nodes]
        return self._without_blocks(self._graph.all_edges(), units)

    def _without_blocks(self, circuit: Circuit, units: Sequence[Circuit]) -> Circuit:
        """The last units go first, in blocks that halve, until no single one can go."""
        size = len(units)
        while True:
            left = [unit for unit in reversed(units) if not unit.isdisjoint(circuit)]
            size, before = max(min(size, len(left)) // 2, 1), circuit
            for at in range(0, len(left), size):
                fewer = self._graph.live(circuit.difference(*left[at : at + size]))
                circuit = fewer if self.score(fewer) else circuit
            if size == 1 and circuit == before:
                return circuit

    def trial(self, threshold: float, within: Circuit | None) -> Trial:
        """Each round starts afresh, since an edge that has gone may be needed after all."""
        while True:
            found = self._pruned(
                threshold, within if within and self.score(within) else self._survivors()
            )
            if rest := (self._measure(found.circuit, self._rest) if self._rest else found.score):
                margin = min(found.score.margin, rest.margin)
                return found._replace(score=found.score._replace(margin=margin))
            count = len(self._active)
            self._active, self._rest = self._active + self._rest[:count], self._rest[count:]
            self._scores.clear()

    def _pruned(self, threshold: float, circuit: Circuit) -> Trial:
        if self.large:
            circuit = self._without_blocks(circuit, [frozenset([edge]) for edge in self._ranked])
            return Trial(threshold, circuit, self.score(circuit) or Score(0, 0))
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

    Pruning starts from `within`, if that keeps every decision. A large model takes no threshold.
    """
    architecture = model.architecture
    task.require_fit(architecture.vocabulary, architecture.context, architecture.outputs)
    thresholds = thresholds or THRESHOLDS
    if not all(threshold >= 0 for threshold in thresholds):
        raise BadInput("a threshold must be a number that is not negative")
    sweep = []
    with threads_for(model.architecture):
        pruner = _Pruner(model, task, device)
        for threshold in thresholds[: 1 if pruner.large else None]:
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
