"""A whole network as linear constraints and disjunctions, for leaves that must be exact."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial

from nncheck.arithmetic.vectors import Interval
from nncheck.errors import Rejected
from nncheck.models.network import Affine, Network, Rectifier
from nncheck.specs.constraints import Conjunction, Constraint, Disjunction, Number, System, Variable


def _name(layer: int, neuron: int) -> str:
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


def network_system(network: Network, ranges: Callable[[int], Sequence[Interval]] | None) -> System:
    """Every input whose neurons keep to the ranges satisfies it, with its outputs as Y_j."""
    if not network.is_rational():
        raise Rejected("an exact leaf needs a network of rational operations")
    variables: dict[str, Variable] = {}
    facts: dict[str, Constraint] = {}
    signs: dict[str, Disjunction] = {}
    for index, layer in enumerate(network.layers):
        known = [Variable(*ends) for ends in ranges(index)] if ranges else [Variable()] * layer.size
        for j, variable in enumerate(known):
            y = _name(index, j)
            variables[y] = variable
            if isinstance(layer, Rectifier):
                z = _name(layer.source, j)
                unit = _rectifier(y, z, layer.slope, variables[z])
                facts |= unit.constraints
                signs |= unit.disjunctions
            elif isinstance(layer, Affine):
                terms: dict[str, Number] = {y: 1}
                for source, linear in layer.terms:
                    scale = Fraction(
                        linear.factors[j].ratio if linear.factors else 1, linear.denominator
                    )
                    for i, weight in zip(*linear.rows[j], strict=True):
                        terms[_name(source, i)] = terms.get(_name(source, i), 0) - scale * weight
                facts[y] = Constraint(
                    terms, "==", Fraction(layer.bias.values[j], layer.bias.denominator)
                )
    for j in range(network.layers[-1].size):
        variables[f"Y_{j}"] = Variable()
        facts[f"Y_{j}"] = Constraint({f"Y_{j}": 1, _name(len(network.layers) - 1, j): -1}, "==")
    return System(variables, Conjunction(facts, signs))
