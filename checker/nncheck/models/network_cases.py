"""A whole network as linear constraints and disjunctions, for leaves that must be exact."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cache, partial
from typing import Protocol

from nncheck.arithmetic.curves import Curve
from nncheck.arithmetic.vectors import Interval
from nncheck.errors import Imprecise, Rejected
from nncheck.models.network import Affine, Network, Rectifier, Smooth
from nncheck.specs.constraints import Conjunction, Constraint, Disjunction, Number, System, Variable


class Known(Protocol):
    def intervals(self, index: int) -> Sequence[Interval]: ...

    def float32_error(self, index: int, neuron: int) -> Fraction: ...


def neuron_name(layer: int, neuron: int) -> str:
    return f"v{layer}[{neuron}]" if layer else f"X_{neuron}"


def _pieces(y: str, z: str, slope: Fraction) -> dict[str, Conjunction]:
    def piece(side: int, factor: Number) -> Conjunction:
        value, sign = Constraint({y: 1, z: -factor}, "=="), Constraint({z: -side}, "<=")
        return Conjunction({f"piece {y}": value, f"side {y}": sign})

    return {"+": piece(1, 1), "-": piece(-1, slope)}


def _rectifier(y: str, z: str, slope: Fraction, known: Variable) -> Conjunction:
    """With a slope below 1 it is convex: above both pieces, and below any line above its ends.

    With a slope above 1 all of that is mirrored.
    """
    lower, upper, _ = known
    if lower is not None and lower >= 0:
        return _pieces(y, z, slope)["+"]
    if upper is not None and upper <= 0:
        return _pieces(y, z, slope)["-"]
    sign = 1 if slope < 1 else -1
    facts = {
        f"right {y}": Constraint({z: sign, y: -sign}, "<="),
        f"left {y}": Constraint({z: sign * slope, y: -sign}, "<="),
    }
    if lower is not None and upper is not None:
        chord = slope + (1 - slope) * Fraction(256 * upper // (upper - lower), 256)
        height = max(sign * (slope - chord) * lower, sign * (1 - chord) * upper)
        facts[f"chord {y}"] = Constraint({y: sign, z: -sign * chord}, "<=", height)
    return Conjunction(facts, {f"sign {y}": partial(_pieces, y, z, slope)})


def _cut(lower: int | None, upper: int | None, bits: int) -> int | None:
    """Any point would be sound. Cells grow away from zero, where the curves are nearly straight.

    There is none where lines are as close to the curve as rounding lets them be.
    """
    if lower is not None and upper is not None and upper - lower < 1 << bits // 2:
        return 0 if lower < 0 < upper else None
    if upper is not None and upper <= 0:
        mirrored = _cut(-upper, None if lower is None else -lower, bits)
        return None if mirrored is None else -mirrored
    if lower is None or lower < 0:
        return 0
    if lower > bits << bits:
        return None
    farthest = 2 * lower + (2 << bits)
    return farthest if upper is None else min(farthest, (lower + upper) // 2)


def _cell(
    y: str, z: str, curve: Curve, lower: int | None, upper: int | None, bits: int
) -> Conjunction:
    """What holds while z is in a range, and the split of that range in two."""
    unit, facts = 1 << bits, {}
    for name, (side, slope, offset, strict) in curve.lines(lower, upper, bits).items():
        terms = {y: Fraction(-side), z: Fraction(side * slope, unit)}
        bound = Fraction(-side * offset, unit)
        facts[f"{name} {y}"] = Constraint(terms, "<" if strict else "<=", bound)
    for name, sign, end in (("from", -1, lower), ("to", 1, upper)):
        if end is not None:
            facts[f"{name} {y}"] = Constraint({z: sign}, "<=", Fraction(sign * end, unit))
    if (cut := _cut(lower, upper, bits)) is None:
        return Conjunction(facts)
    ends = {"lower": (lower, cut), "upper": (cut, upper)}
    halves = cache(lambda: {label: _cell(y, z, curve, *e, bits) for label, e in ends.items()})
    return Conjunction(facts, {f"cell {y}": halves})


def _smooth(y: str, z: str, curve: Curve, known: Variable, bits: int) -> Conjunction:
    lower = None if known.lower is None else math.floor(known.lower * (1 << bits))
    upper = None if known.upper is None else math.ceil(known.upper * (1 << bits))
    return _cell(y, z, curve, lower, upper, bits)


def _affine(layer: Affine, index: int, j: int, bounds: Known | None) -> dict[str, Constraint]:
    y, bias = neuron_name(index, j), Fraction(layer.bias.values[j], layer.bias.denominator)
    terms: dict[str, Number] = {y: 1}
    terms |= {neuron_name(*neuron): -weight for neuron, weight in layer.row(j).items()}
    if layer.rounding is None:
        return {y: Constraint(terms, "==", bias)}
    if bounds is None:
        raise Imprecise("without a range for every input, a float32 value may overflow")
    error, opposite = bounds.float32_error(index, j), {name: -c for name, c in terms.items()}
    return {
        f"over {y}": Constraint(terms, "<=", bias + error),
        f"under {y}": Constraint(opposite, "<=", error - bias),
    }


def network_system(network: Network, bounds: Known | None, bits: int) -> System:
    """Every run whose neurons keep to the bounds satisfies it, with its last layer as Y_j."""
    if not network.has_rational_weights():
        raise Rejected("an exact leaf needs a network with rational weights")
    variables: dict[str, Variable] = {}
    facts: dict[str, Constraint] = {}
    signs: dict[str, Disjunction] = {}
    for index, layer in enumerate(network.layers):
        known = [Variable()] * layer.size
        if bounds:
            known = [Variable(*ends) for ends in bounds.intervals(index)]
        for j, variable in enumerate(known):
            y = neuron_name(index, j)
            variables[y], (lower, upper, _) = variable, variable
            if lower is not None and upper is not None and lower > upper:
                variables[y], facts["reversed"] = Variable(), Constraint({}, "<=", upper - lower)
            if isinstance(layer, Rectifier | Smooth):
                z = neuron_name(layer.source, j)
                if isinstance(layer, Rectifier):
                    unit = _rectifier(y, z, layer.slope, variables[z])
                else:
                    unit = _smooth(y, z, layer.curve, variables[z], bits)
                facts |= unit.constraints
                signs |= unit.disjunctions
            elif isinstance(layer, Affine):
                facts |= _affine(layer, index, j, bounds)
    for j in range(network.layers[-1].size):
        variables[f"Y_{j}"] = Variable()
        facts[f"Y_{j}"] = Constraint(
            {f"Y_{j}": 1, neuron_name(len(network.layers) - 1, j): -1}, "=="
        )
    return System(variables, Conjunction(facts, signs))
