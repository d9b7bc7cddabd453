"""More neurons behind a network, so that maxima and probabilities become linear terms."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from nncheck import limits
from nncheck.arithmetic.curves import SIGMOID, SOFTPLUS, Curve
from nncheck.arithmetic.linear_maps import LinearMap
from nncheck.arithmetic.vectors import Vector
from nncheck.errors import BadInput
from nncheck.models.network import Affine, Layer, Network, Rectifier, Smooth, leading_to
from nncheck.specs.constraints import Constraint
from nncheck.specs.formulas import CONSTANT, Sum, added, at_most_zero, minus

_KINDS = [None, SOFTPLUS, SIGMOID]
"""None is a ReLU."""


class _Unit(NamedTuple):
    depth: int
    kind: int
    name: str
    source: Sum


class Readings:
    """It is given sums of inputs X_i, outputs Y_j and maxima. It returns equal sums in which Y_j is
    a neuron of the network's last layer or, from that layer's size on, a new unit."""

    def __init__(self, network: Network, maxima: Mapping[str, Sequence[Sum]], place: str) -> None:
        self._network, self._maxima, self._place = network, maxima, place
        self._size = network.layers[-1].size
        self._units: dict[str, _Unit] = {}
        self._made: dict[str, Sum] = {}
        self.work = 0
        self.reads_network = False

    def spend(self, work: int, depth: int = 0) -> None:
        self.work += work
        limit = f"{limits.QUERY_DEPTH} levels" if depth > limits.QUERY_DEPTH else ""
        if limit or self.work > limits.QUERY_TERMS:
            limit = limit or f"{limits.QUERY_TERMS} operations on terms"
            raise BadInput(
                f"{self._place}: written out, the formulas are over the limit of {limit}"
            )

    def constraint(self, total: Sum, strict: bool) -> Constraint:
        """For total < 0 or total <= 0. Two probabilities compare as their logits do."""
        total = minus(total, {})
        if len(total) == 2 and not sum(total.values()) and all(n[:1] == "Y" for n in total):
            self.reads_network = True
            return at_most_zero(total, strict)
        constraint = at_most_zero(self._linear(total, 0), strict)
        if constraint.terms or constraint.bound:
            return constraint
        return Constraint({}, "<=", -1 if strict else 1)  # the same truth, with a margin

    def _linear(self, total: Sum, depth: int) -> Sum:
        result: Sum = {}
        for name, coefficient in self._without_total(total).items():
            term = self._term(name, depth)
            self.spend(len(term), depth)
            added(result, term, coefficient)
        return minus(result, {})

    def _without_total(self, total: Sum) -> Sum:
        """Probabilities add up to 1, so any multiple of their sum less 1 can be taken off."""
        common = Counter(c for name, c in total.items() if name[:1] == "Y")
        if not (self._network.softmax and common):
            return total
        ((factor, count),) = common.most_common(1)
        if count <= self._size - common.total():
            return total
        return minus(total, {CONSTANT: -factor} | {f"Y_{j}": factor for j in range(self._size)})

    def _term(self, name: str, depth: int) -> Sum:
        self.reads_network |= name[:1] == "Y"
        if name in self._made:
            return self._made[name]
        if name in self._maxima:
            operands = [self._linear(operand, depth + 1) for operand in self._maxima[name]]
            self._made[name] = self._folded(None, operands)
        elif name[:1] == "Y" and self._network.softmax:
            logits = {f"Y_{j}": {f"Y_{j}": Fraction(1)} for j in range(self._size)}
            own = logits.pop(name)  # exp(z) / (exp(z) + exp(r)) is sigmoid(z - r)
            rest = self._folded(SOFTPLUS, list(logits.values()))
            self._made[name] = self._unit(SIGMOID, minus(own, rest))
        return self._made.get(name, {name: Fraction(1)})

    def _folded(self, curve: Curve | None, terms: list[Sum]) -> Sum:
        """max(a, b) is b + relu(a - b), and log(exp(a) + exp(b)) is b + softplus(a - b)."""
        while terms[1:]:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            left_over = terms[len(terms) // 2 * 2 :]
            terms = [b | self._unit(curve, minus(a, b)) for a, b in pairs] + left_over
        return terms[0]

    def _unit(self, curve: Curve | None, source: Sum) -> Sum:
        name = f"Y_{self._size + len(self._units)}"
        depth = 1 + max((self._units[n].depth for n in source if n in self._units), default=0)
        self.spend(len(source) + limits.ELEMENT_COST, depth)
        self._units[name] = _Unit(depth, _KINDS.index(curve), name, source)
        return {name: Fraction(1)}

    def network(self) -> Network:
        """Units of one depth and kind share a layer. A network that nothing reads is left out."""
        if self.reads_network and not self._units:
            return self._network._replace(softmax=False)
        layers, outputs = list(self._network.layers), [f"Y_{j}" for j in range(self._size)]
        places = {f"X_{i}": (0, i) for i in range(layers[0].size)}
        places |= {name: (len(layers) - 1, j) for j, name in enumerate(outputs)}
        groups: dict[tuple[int, int], list[_Unit]] = {}
        for unit in self._units.values():
            groups.setdefault(unit[:2], []).append(unit)
        for (_, kind), units in sorted(groups.items()):
            layers.append(affine_layer([unit.source for unit in units], places, layers))
            curve, at = _KINDS[kind], (len(units), len(layers) - 1)
            layers.append(Smooth(*at, curve) if curve else Rectifier(*at, Fraction(0)))
            places |= {unit.name: (len(layers) - 1, k) for k, unit in enumerate(units)}
        rows = [{name: Fraction(1)} if self.reads_network else {} for name in outputs]
        layers.append(
            affine_layer(rows + [{name: Fraction(1)} for name in self._units], places, layers)
        )
        return Network(self._network.input_shape, leading_to(layers, len(layers) - 1))


def affine_layer(
    sums: Sequence[Sum], places: Mapping[str, tuple[int, int]], layers: Sequence[Layer]
) -> Affine:
    """`places` gives the layer and the neuron for each name."""
    terms = []
    for source in sorted({places[n][0] for total in sums for n in total if n != CONSTANT}) or [0]:
        rows = [
            sorted((places[n][1], c) for n, c in total.items() if n and places[n][0] == source)
            for total in sums
        ]
        weights, denominator, _ = Vector.of([c for row in rows for _, c in row])
        stream = iter(weights)
        sparse = [([i for i, _ in row], [next(stream) for _ in row]) for row in rows]
        terms.append((source, LinearMap(sparse, layers[source].size, denominator)))
    return Affine(len(sums), terms, Vector.of([s.get(CONSTANT, Fraction(0)) for s in sums]))
