"""Program heads: attention that follows rules on token ids and positions, with no Q or K."""

from __future__ import annotations

from collections.abc import Callable, Sequence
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


class Condition(NamedTuple):
    feature: str
    operator: str
    values: tuple[int, ...]
    """One constant, or the members for `in`."""

    @staticmethod
    def parse(field: Field) -> Condition:
        record = field.record("feature", "operator", "value")
        operator = record["operator"].choice([*COMPARISONS, "in"])
        constants = record["value"].items() if operator == "in" else [record["value"]]
        values = tuple(constant.integer(-(2**31), 2**31) for constant in constants)
        return Condition(record["feature"].choice(FEATURES), operator, values)

    def holds(self, query: int, key: int, i: int, j: int) -> bool:
        value = FEATURES[self.feature](query, key, i, j)
        if self.operator == "in":
            return value in self.values
        return COMPARISONS[self.operator](value, self.values[0])

    def __str__(self) -> str:
        constant = list(self.values) if self.operator == "in" else self.values[0]
        return f"{self.feature} {self.operator} {constant}"


class Rule(NamedTuple):
    weight: Fraction
    conditions: tuple[Condition, ...]


class HeadProgram:
    def __init__(self, field: Field) -> None:
        """Weights are never negative, so a row sums to zero only if it is all zero."""
        record = field.record("default_weight", "rules")
        self.rules = [Rule(record["default_weight"].non_negative(), ())]
        for entry in record["rules"].items(most=limits.HEAD_RULES):
            rule = entry.record("weight", "conditions")
            conditions = map(Condition.parse, rule["conditions"].items(most=limits.HEAD_RULES))
            self.rules.append(Rule(rule["weight"].non_negative(), tuple(conditions)))
        common = field.require_short(rule.weight for rule in self.rules)
        self._whole = [(int(rule.weight * common), rule.conditions) for rule in self.rules]

    def scores(self, tokens: Sequence[int]) -> list[int]:
        """The last token's attention to each token, up to a positive factor."""
        i, query = len(tokens) - 1, tokens[-1]
        row = [
            sum(w for w, tests in self._whole if all(t.holds(query, key, i, j) for t in tests))
            for j, key in enumerate(tokens)
        ]
        return row if any(row) else [0] * i + [1]

    def __str__(self) -> str:
        parts = [
            f"{exactly(rule.weight)} if {' and '.join(map(str, rule.conditions))}"
            if rule.conditions
            else exactly(rule.weight)
            for rule in self.rules
            if rule.weight
        ]
        return ", plus ".join(parts) or "0"
