"""What a claim gathers while inputs are visited. Tallies of consecutive parts can be merged."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from nncheck import limits
from nncheck.arithmetic.decimals import round_down
from nncheck.arithmetic.vectors import Interval
from nncheck.specs.domain import Tokens
from nncheck.specs.program import Values


class Cases:
    """A count of inputs, and the first few with what happened on them."""

    def __init__(self) -> None:
        self.count = 0
        self.first: list[tuple[Tokens, str]] = []

    def add(self, tokens: Tokens, words: str) -> None:
        self.count += 1
        if len(self.first) < limits.LISTED_FAILURES:
            self.first.append((tokens, words))

    def merge(self, later: Cases) -> None:
        self.count += later.count
        self.first = [*self.first, *later.first][: limits.LISTED_FAILURES]


class Least(NamedTuple):
    bound: Fraction
    at: Tokens


class Tally:
    def __init__(self) -> None:
        self.visited = 0
        self.failures = Cases()
        self.doubts = Cases()
        self.rejections = Cases()
        self.shortfalls = 0
        """Inputs with a proved figure that is too weak for the claim."""
        self.counts: Counter[object] = Counter()
        self.least: dict[str, Least] = {}
        self.groups: dict[Values, dict[int, Tokens]] = {}
        """For each key of a relation, the first input with each decision."""

    def lower(self, name: str, tokens: Tokens, enclosures: Iterable[Interval]) -> None:
        """Keep a lower bound on a figure, refining only while this input could lower it.

        The bound is the true minimum rounded down, however the domain is split into parts.
        """
        best, bound = self.least.get(name), None
        for lower, upper in enclosures:
            if best and lower >= best.bound:
                return
            bound = round_down(lower)
            if bound == round_down(upper):
                break
        if bound is None:
            raise ValueError("a figure needs an enclosure")
        self.least[name] = Least(bound, tokens)

    def merge(self, later: Tally) -> None:
        self.visited += later.visited
        self.shortfalls += later.shortfalls
        self.counts += later.counts
        self.failures.merge(later.failures)
        self.doubts.merge(later.doubts)
        self.rejections.merge(later.rejections)
        for name, least in later.least.items():
            self.least[name] = min(least, self.least.get(name, least))
        for key, firsts in later.groups.items():
            self.groups[key] = firsts | self.groups.get(key, {})
