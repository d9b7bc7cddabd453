"""Program heads: attention that follows rules on token ids and positions, with no Q or K."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from nncheck import limits
from nncheck.arithmetic.decimals import exactly
from nncheck.formats.fields import Field
from nncheck.specs.expressions import COMPARISONS

FEATURES: dict[str, Callable[[Any, Any, Any, Any], Any]] = {
    "query_token": lambda query, key, i, j: query,
    "key_token": lambda query, key, i, j: key,
    "query_position": lambda query, key, i, j: i,
    "key_position": lambda query, key, i, j: j,
    "relative_distance": lambda query, key, i, j: i - j,
    "absolute_distance": lambda query, key, i, j: abs(i - j),
    "token_match": lambda query, key, i, j: (query == key) * 1,
}
"""Functions of the two tokens and their positions. They work on integers and on tensors."""
SELECTIONS = {"latest": slice(-1, None), "first": slice(1)}
_CLASS = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,39}")


def _constants(fields: Sequence[Field]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(field.integer(-(2**31), 2**31) for field in fields))


class Condition(NamedTuple):
    feature: str
    operator: str
    values: tuple[int, ...]
    """One constant, or the members for `in`."""
    name: str = ""
    """Of the class that those members are."""

    @staticmethod
    def parse(field: Field, classes: Mapping[str, tuple[int, ...]]) -> Condition:
        record = field.record("feature", "operator", "value")
        feature, value = record["feature"].choice(FEATURES), record["value"]
        operator = record["operator"].choice([*COMPARISONS, "in"])
        if operator == "in" and isinstance(value.value, str):
            return Condition(feature, operator, classes[value.choice(classes)], value.text())
        return Condition(
            feature, operator, _constants(value.items() if operator == "in" else [value])
        )

    def holds(self, query: int, key: int, i: int, j: int) -> bool:
        value = FEATURES[self.feature](query, key, i, j)
        if self.operator == "in":
            return value in self.values
        return COMPARISONS[self.operator](value, self.values[0])

    def __str__(self) -> str:
        constant = list(self.values) if self.operator == "in" else self.values[0]
        return f"{self.feature} {self.operator} {constant}" + f" (named {self.name!r})" * bool(
            self.name
        )


class Rule(NamedTuple):
    weight: Fraction
    conditions: tuple[Condition, ...]
    select: str = ""
    """If it is one of SELECTIONS, only that one of the keys that match gets the weight."""

    def keys(self, tokens: Sequence[int]) -> Sequence[int]:
        i, query = len(tokens) - 1, tokens[-1]
        keys: Sequence[int] = range(len(tokens))
        for condition in self.conditions:
            keys = [j for j in keys if condition.holds(query, tokens[j], i, j)]
        return keys[SELECTIONS[self.select]] if self.select else keys

    def __str__(self) -> str:
        where = f" at the {self.select} key" * bool(self.select)
        tests = " and ".join(map(str, self.conditions))
        return exactly(self.weight) + where + f" {'with' if where else 'if'} {tests}" * bool(tests)


class HeadProgram:
    def __init__(self, field: Field) -> None:
        """Weights are never negative, so a row sums to zero only if it is all zero."""
        record = field.record("default_weight", "rules", optional=["classes"])
        named = record["classes"].entries() if "classes" in record else {}
        if not all(map(_CLASS.fullmatch, named)):
            record["classes"].fail("a name is not made of letters, digits and _")
        classes = {name: _constants(members.items()) for name, members in named.items()}
        self.rules = [Rule(record["default_weight"].non_negative(), ())]
        for entry in record["rules"].items(most=limits.HEAD_RULES):
            rule = entry.record("weight", "conditions", optional=["select"])
            tests = rule["conditions"].items(most=limits.HEAD_RULES)
            conditions = tuple(Condition.parse(test, classes) for test in tests)
            select = rule["select"].choice(SELECTIONS) if "select" in rule else ""
            self.rules.append(Rule(rule["weight"].non_negative(), conditions, select))
        self.constants = sum(len(c.values) for rule in self.rules for c in rule.conditions)
        common = field.require_short(rule.weight for rule in self.rules)
        self._whole = [(int(rule.weight * common), rule) for rule in self.rules if rule.weight]

    def scores(self, tokens: Sequence[int]) -> list[int]:
        """The last token's attention to each token, up to a positive factor."""
        row = [0] * len(tokens)
        for weight, rule in self._whole:
            for j in rule.keys(tokens):
                row[j] += weight
        return row if any(row) else [*row[1:], 1]

    def __str__(self) -> str:
        text = ", plus ".join(str(rule) for rule in self.rules if rule.weight) or "0"
        return text + "; failing that, to itself" * (not self.rules[0].weight)
