"""The exact search on a whole network: a float LP leads, and Z3 decides what it cannot."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from nncert.search.cases import Exhausted, Point, Solution, Strategy, TreeSearch
from nncheck.arithmetic.curves import SIGMOID
from nncheck.models.network import Activation, Network, Smooth
from nncheck.models.network_cases import neuron_name
from nncheck.specs.constraints import Conjunction, Constraint, Disjunction, System
from nncheck.specs.formulas import reads_output

if TYPE_CHECKING:
    from nncert.search.solver import Solver

Tree = dict[str, Any]
Offer = Callable[[Sequence[Fraction]], None]
"""Raises Found if the input, or one near it, is a solution."""
_EFFORT = 10**6
"""About a second."""
_FIRST_CASES = 30
_DECIDED_VARIABLES = 300
TAIL_ACTIVATIONS = 24


def _gaps(network: Network, point: Point) -> dict[str, float]:
    """For the cell of each smooth neuron, how far the point is from the curve."""
    gaps = {}
    for index, layer in enumerate(network.layers):
        if not isinstance(layer, Smooth):
            continue
        for j in range(layer.size):
            y, z = (float(point[neuron_name(k, j)]) for k in (index, layer.source))
            if layer.curve is SIGMOID:
                true = (1 + math.tanh(z / 2)) / 2
            else:
                true = max(z, 0) + math.log1p(math.exp(-abs(z)))
            gaps[f"cell {neuron_name(index, j)}"] = abs(y - true)
    return gaps


def _goals(formula: Conjunction) -> set[str]:
    """The comparisons that read the output, which a solution of a relaxation should beat widely."""
    names = {n for n, c in formula.constraints.items() if n[0] == "c" and reads_output(c)}
    cases = (case for labelled in formula.disjunctions.values() for case in labelled().values())
    return names.union(*map(_goals, cases))


def _decided(system: System, solver: Solver) -> System:
    """Without the disjunctions that Z3 does not need. Raises Solution if it finds one."""
    bounds = {
        f"{name} {sign}": Constraint({name: sign}, "<=", sign * end)
        for name, (lower, upper, _) in system.variables.items()
        for sign, end in ((-1, lower), (1, upper))
        if end is not None
    }
    constraints, disjunctions = system.formula
    answer = solver.decide(Conjunction({**bounds, **constraints}, disjunctions), _EFFORT)
    if isinstance(answer, dict):
        raise Solution(dict.fromkeys(system.variables, Fraction(0)) | answer)
    if answer is None:
        return system
    needed = {name: cases for name, cases in disjunctions.items() if name in answer}
    return System(system.variables, Conjunction(constraints, needed))


def _own(disjunctions: Mapping[str, Disjunction]) -> dict[str, Disjunction]:
    return {name: cases for name, cases in disjunctions.items() if not name.startswith("cell")}


def tail(network: Network, system: System) -> System:
    """Without the facts about all but the last few activations. A tree for it serves the whole."""
    dropped, count = set[str](), 0
    for index, layer in reversed(list(enumerate(network.layers))):
        count += layer.size * isinstance(layer, Activation)
        if count > TAIL_ACTIVATIONS:
            dropped.update(neuron_name(index, j) for j in range(layer.size))
    constraints, disjunctions = system.formula
    kept = Conjunction(
        {name: row for name, row in constraints.items() if name.split()[-1] not in dropped},
        {name: cases for name, cases in disjunctions.items() if name.split()[-1] not in dropped},
    )
    return System(system.variables, kept)


def exact_tree(
    network: Network, system: System, offer: Offer, deadline: float, cases: float = math.inf
) -> Tree:
    """For the system of a network and a formula. Raises Found or Exhausted if there is none."""
    from nncert.search.solver import Solver

    def inputs(point: Point) -> list[Fraction]:
        return [Fraction(point[f"X_{i}"]) for i in range(network.layers[0].size)]

    def solves(point: Point) -> bool:
        offer(inputs(point))
        return False

    solver, strategy = Solver(), Strategy(solves=solves, dense_terms=0)
    try:
        if any(isinstance(layer, Smooth) for layer in network.layers):
            formula = system.formula._replace(disjunctions=_own(system.formula.disjunctions))
            strategy = strategy._replace(goals=_goals(formula), gaps=lambda p: _gaps(network, p))
        elif len(system.variables) <= _DECIDED_VARIABLES:
            with suppress(Exhausted):  # most are settled in a few cases, sooner than by Z3
                search = TreeSearch(solver, system, strategy, deadline, min(cases, _FIRST_CASES))
                return search.certify(search.draft(), deadline)
            system = _decided(system, solver)
        search = TreeSearch(solver, system, strategy, deadline, cases)
        return search.certify(search.draft(), deadline)
    except Solution as solution:
        offer(inputs(solution.point))
        raise Exhausted from None  # it solves only a relaxation
