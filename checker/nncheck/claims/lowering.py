"""From a formula of a contract to a problem that holds at exactly the same inputs."""

from __future__ import annotations

from collections.abc import Iterator

from nncheck import limits
from nncheck.claims.problems import Problem
from nncheck.models.network import Network
from nncheck.models.readings import Readings
from nncheck.specs.constraints import Conjunction
from nncheck.specs.contract_syntax import Place
from nncheck.specs.contract_values import Atom, Connective, Formula, Meanings
from nncheck.specs.formulas import Naming, Sum, added, all_of, minus

_EXPANSIONS = 3
"""Maxima that are nested deeper become neurons, so that the formula cannot keep doubling."""


def lowered(formula: Formula, meanings: Meanings, network: Network, place: Place) -> Problem:
    lowering = _Lowering(meanings, network, place)
    result = lowering.joined(formula, True, True, 0)
    return Problem(lowering.readings.network(), result)


class _Lowering:
    def __init__(self, meanings: Meanings, network: Network, place: Place) -> None:
        self._meanings, self._place, self._naming = meanings, place, Naming()
        self.readings = Readings(network, meanings.maxima, f"{place.source}, {place}")
        self._work = 0

    def joined(
        self, formula: Formula, holds: bool, every: bool, depth: int, budget: int = _EXPANSIONS
    ) -> Conjunction:
        parts = list(self._parts(formula, holds, every, depth, budget))
        return all_of(parts) if every else self._naming.any_of(parts)

    def _parts(
        self, formula: Formula, holds: bool, every: bool, depth: int, budget: int
    ) -> Iterator[Conjunction]:
        """Parts of which all, or else one, hold just if the formula, or else its negation, does."""
        self._work += len(formula.total) + 1 if isinstance(formula, Atom) else 1
        if self._work > limits.QUERY_TERMS or depth > 2 * limits.QUERY_DEPTH:
            self._place.fail(
                f"written out it is over the limit of {limits.QUERY_TERMS} terms, or too deep"
            )
        if isinstance(formula, Atom):
            expanded = self._expanded(formula) if budget else None
            if expanded is None:
                total = formula.total if holds else minus({}, formula.total)
                constraint = self.readings.constraint(total, formula.strict == holds)
                yield self._naming.comparison(constraint)
                return
            formula, budget = expanded, budget - 1
        conjoined = (formula.kind == "and") == holds
        if len(formula.parts) != 1 and conjoined != every:
            yield self.joined(formula, holds, conjoined, depth + 1, budget)
            return
        for number, part in enumerate(formula.parts):
            flipped = formula.kind == "not" or (formula.kind, number) == ("->", 0)
            yield from self._parts(part, holds != flipped, every, depth + 1, budget)

    def _expanded(self, atom: Atom) -> Connective | None:
        """With one maximum: rest + c * max is small if that holds for all operands, where c > 0,
        and for some operand, where c < 0."""
        names = [name for name in atom.total if name in self._meanings.maxima]
        if len(names) != 1:
            return None
        rest: Sum = dict(atom.total)
        factor, operands = rest.pop(names[0]), self._meanings.maxima[names[0]]
        if len(operands) * len(rest) > limits.QUERY_TERMS:
            return None
        totals = [minus(added(dict(rest), operand, factor), {}) for operand in operands]
        return Connective("and" if factor > 0 else "or", [Atom(t, atom.strict) for t in totals])
