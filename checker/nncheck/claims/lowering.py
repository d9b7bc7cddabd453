"""From a formula of a contract to a problem that holds at exactly the same inputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from nncheck.claims.problems import Problem
from nncheck.models.network import Network
from nncheck.models.readings import Readings
from nncheck.specs.constraints import Conjunction
from nncheck.specs.contract_syntax import Place
from nncheck.specs.contract_values import Atom, Connective, Formula, Meanings
from nncheck.specs.formulas import Naming, Sum, added, all_of, minus

_EXPANSIONS = 3
"""Maxima that are nested deeper become neurons, so that the formula cannot keep doubling."""


def lowered(
    formula: Formula, holds: bool, meanings: Meanings, network: Network, place: Place
) -> Problem:
    """The formula, or else its negation."""
    readings = Readings(network, meanings.maxima, f"{place.source}, {place}")
    meanings.lowered.pop((id(formula), holds), None)
    readings.spend(before := sum(meanings.lowered.values()))
    result = _Lowering(meanings.maxima, readings).joined(formula, holds, True, 0)
    meanings.lowered[id(formula), holds] = readings.work - before
    return Problem(readings.network(), result)


class _Lowering:
    def __init__(self, maxima: Mapping[str, Sequence[Sum]], readings: Readings) -> None:
        self._maxima, self._readings, self._naming = maxima, readings, Naming()

    def joined(
        self, formula: Formula, holds: bool, every: bool, depth: int, budget: int = _EXPANSIONS
    ) -> Conjunction:
        parts = list(self._parts(formula, holds, every, depth, budget))
        return all_of(parts) if every else self._naming.any_of(parts)

    def _parts(
        self, formula: Formula, holds: bool, every: bool, depth: int, budget: int
    ) -> Iterator[Conjunction]:
        """Parts of which all, or else one, hold just if the formula, or else its negation, does."""
        self._readings.spend(len(formula.total) + 2 if isinstance(formula, Atom) else 1, depth // 2)
        if isinstance(formula, Atom):
            expanded = self._expanded(formula) if budget else None
            if expanded is None:
                total = formula.total if holds else minus({}, formula.total)
                constraint = self._readings.constraint(total, formula.strict == holds)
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
        names = [name for name in atom.total if name in self._maxima]
        if len(names) != 1:
            return None
        rest: Sum = dict(atom.total)
        factor, operands = rest.pop(names[0]), self._maxima[names[0]]
        self._readings.spend(len(operands) * len(rest))
        totals = [minus(added(dict(rest), operand, factor), {}) for operand in operands]
        return Connective("and" if factor > 0 else "or", [Atom(t, atom.strict) for t in totals])
