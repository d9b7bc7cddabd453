"""Inputs near a domain, and those of them on which a circuit fails."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence

import torch

from nncert.models.bridge import batches, choose_device, leads, threads_for, to_module
from nncert.search.survey import confirmed
from nncheck.claims.subject import Subject
from nncheck.specs.domain import Tokens
from nncheck.specs.task import Task

_EDITS = 3


def neighbours(subject: Subject, samples: int, seed: int) -> dict[str, list[Tokens]]:
    """By the kind of change, with those that took the fewest edits first."""
    task, architecture, draw = subject.task, subject.model.architecture, random.Random(seed)
    inputs, known = list(task.domain), sorted(task.domain.tokens())

    def other_filler(tokens: list[int]) -> None:
        pool = draw.choice([known, range(architecture.vocabulary)])
        tokens[draw.randrange(len(tokens))] = draw.choice(pool)

    def other_position(tokens: list[int]) -> None:
        tokens.insert(draw.randrange(len(tokens)), tokens.pop(draw.randrange(len(tokens))))

    def other_length(tokens: list[int]) -> None:
        if len(tokens) < architecture.context and draw.random() < 0.7:
            at, room = draw.randint(0, len(tokens)), architecture.context - len(tokens)
            tokens[at:at] = [draw.choice(tokens)] * int(room ** (draw.random() ** 3))
        elif tokens[1:]:
            del tokens[draw.randrange(len(tokens))]

    def varied(edit: Callable[[list[int]], None]) -> list[Tokens]:
        found: dict[Tokens, None] = {}
        for k in range(samples):
            tokens = list(start := draw.choice(inputs))
            for _ in range(1 + k * _EDITS // samples):
                edit(tokens)
            if task.answer(new := tuple(tokens)) == task.answer(start) and new not in task.domain:
                found[new] = None
        return list(found)

    edits = {
        "other fillers": other_filler,
        "other positions": other_position,
        "other lengths": other_length,
    }
    return {name: varied(edit) for name, edit in edits.items()}


def outside(subject: Subject, wider: Task, judge: Task) -> dict[str, list[Tokens]]:
    """Inputs for which the judge's answer is no candidate are left out."""
    task, architecture = subject.task, subject.model.architecture
    wider.require_fit(architecture.vocabulary, architecture.context, architecture.outputs)
    inputs = [x for x in wider.domain if x not in task.domain and judge.answer(x) in judge.index]
    return {"the wider domain": sorted(inputs, key=len)}


def failures(subject: Subject, inputs: Sequence[Tokens], device: str) -> tuple[int, Tokens | None]:
    """How many fail in float64, and the first that the exact evaluator confirms."""
    task, failing = subject.task, []
    with threads_for(subject.model.architecture):
        module = to_module(subject.model, torch.float64, choose_device(device))
        for batch in batches(inputs, max(map(len, inputs), default=1), module):
            logits = module(batch.tokens, batch.lengths, subject.circuit, among=task.candidates)
            answers = batch.tokens.new_tensor([task.index[task.answer(x)] for x in batch.inputs])
            wrong = (leads(logits, answers) <= 0).tolist()
            failing += [x for x, fails in zip(batch.inputs, wrong, strict=True) if fails]
    return len(failing), next(
        confirmed(failing, lambda x: not subject.is_right(x, subject.circuit)), None
    )
