"""Rule lists for an attention head, ranked by how much of its attention they reproduce."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor

from nncert.models.operators import normalised, rule_keys
from nncert.text_tasks import TextTask
from nncheck.formats.fields import Field
from nncheck.models.head_programs import SELECTIONS, Condition, HeadProgram, Rule
from nncheck.specs.task import Task

_BEAM = 6
_MOST_RULES = 3
_WEIGHTS = (1, 4)
_SINGLE_TOKENS = 32
_FIRST = (Condition("key_position", "==", (0,)),)
_RULE_COST = 0.02
"""The overlap that one more rule must gain."""


class Observed(NamedTuple):
    """Rows of a head's attention."""

    tokens: Tensor
    """[row, key]."""
    queries: Tensor
    weights: Tensor
    """[row, key]."""
    shares: Tensor
    """How much each row matters. They add up to 1."""


class Candidate(NamedTuple):
    rules: tuple[Rule, ...]
    overlap: float
    """The mean over rows of the attention that the program and the head have in common."""

    def __str__(self) -> str:
        return str(HeadProgram(Field(self.as_json(), "a program")))

    def as_json(self) -> dict[str, Any]:
        classes = {c.name: list(c.values) for r in self.rules for c in r.conditions if c.name}
        rules = [
            {"weight": str(weight), "conditions": list(map(_condition_json, conditions))}
            | ({"select": select} if select else {})
            for weight, conditions, select in self.rules
            if conditions
        ]
        default = sum(rule.weight for rule in self.rules if not rule.conditions)
        return {
            **({"classes": classes} if classes else {}),
            "default_weight": str(default),
            "rules": rules,
        }


def _condition_json(condition: Condition) -> dict[str, Any]:
    feature, operator, values, name = condition
    value = name or (list(values) if operator == "in" else values[0])
    return {"feature": feature, "operator": operator, "value": value}


def token_classes(tasks: Sequence[Task]) -> dict[str, tuple[int, ...]]:
    """The tasks' slots. Those of one name make one class, and each task's own is numbered."""
    classes: dict[str, tuple[int, ...]] = {}
    slots = [task.classes if isinstance(task, TextTask) else task.domain.slots for task in tasks]
    for name in dict.fromkeys(name for table in slots for name in table):
        own = [tuple(table.get(name, ())) for table in slots]
        classes[name] = tuple(sorted(set().union(*own)))
        classes |= {f"{name[:36]}_{k}": tokens for k, tokens in enumerate(own, 1) if tokens}
    return {
        name: tokens
        for tokens, name in reversed({t: n for n, t in reversed(classes.items())}.items())
    }


def _single_rules(tokens: Tensor, classes: Mapping[str, tuple[int, ...]]) -> Iterator[Rule]:
    """Of rules that do the same, the earlier is kept. So one on a class comes before a position."""
    common = tokens.flatten().bincount().topk(min(_SINGLE_TOKENS, int(tokens.max()) + 1)).indices
    tests = [Condition("key_token", "in", members, name) for name, members in classes.items()]
    tests += [Condition("key_token", "==", (token,)) for token in sorted(common.tolist())]
    one = Fraction(1)
    yield Rule(one, ())
    yield from (Rule(one, (test,), select) for test in tests for select in [*SELECTIONS, ""])
    for feature, value in product(("key_position", "relative_distance"), range(tokens.shape[1])):
        yield Rule(one, (Condition(feature, "==", (value,)),))
    yield Rule(one, (Condition("token_match", "==", (1,)),))


def ranked(
    observed: Observed, classes: Mapping[str, tuple[int, ...]], sparse: bool = False
) -> list[Candidate]:
    """A beam search that adds one rule at a time. The best come first.

    A `sparse` program attends to one key of a class, or to the first position. That keeps down
    the values that a check must work out.
    """
    tokens, queries, target, shares = observed
    rows = torch.arange(len(tokens), device=tokens.device)
    own = torch.arange(tokens.shape[1], device=tokens.device) == queries[:, None]
    distinct: dict[bytes, tuple[Rule, Tensor]] = {}
    for rule in _single_rules(tokens, classes):
        if sparse and not (rule.conditions == _FIRST or (rule.select and rule.conditions[0].name)):
            continue
        if (keys := rule_keys(rule, tokens)[rows, queries]).any():
            distinct.setdefault(keys.cpu().numpy().tobytes(), (rule, keys.to(target)))
    singles = [rule for rule, _ in distinct.values()]
    masks = torch.stack([m for _, m in distinct.values()])
    found: dict[frozenset[Rule], Candidate] = {}
    beam: list[tuple[tuple[Rule, ...], Tensor]] = [((), torch.zeros_like(target))]
    for _ in range(_MOST_RULES):
        grown = []
        for (rules, scores), (old, new) in product(beam, product(_WEIGHTS, repeat=2)):
            if (old, new) != (1, 1) and (old == new or not rules):
                continue
            tried = scores * old + masks * new
            overlaps = (normalised(tried, own).minimum(target).sum(-1) @ shares).tolist()
            kept = [rule._replace(weight=rule.weight * old) for rule in rules]
            for k, overlap in enumerate(overlaps):
                longer = (*kept, singles[k]._replace(weight=Fraction(new)))
                if (
                    singles[k][1:] not in [rule[1:] for rule in rules]
                    and frozenset(longer) not in found
                ):
                    found[frozenset(longer)] = Candidate(longer, round(overlap, 4))
                    grown.append((found[frozenset(longer)], tried[k]))
        grown.sort(key=lambda entry: -entry[0].overlap)
        beam = [(candidate.rules, scores) for candidate, scores in grown[:_BEAM]]
    return sorted(found.values(), key=lambda c: len(c.rules) * _RULE_COST - c.overlap)
