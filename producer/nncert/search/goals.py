"""What a search on one box must rule out: some cases, each a conjunction of comparisons."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import msgpack
import torch
from torch import Tensor

from nncert.models.torch_network import Ranges, TorchNetwork
from nncert.search.adam import Parameter
from nncert.search.back_substitution import Substitution
from nncheck.arithmetic.linear_maps import LinearMap
from nncheck.arithmetic.vectors import Vector
from nncheck.models.network import Affine, Network
from nncheck.proofs.branches import MULTIPLIER_UNIT
from nncheck.specs.constraints import Conjunction, Constraint
from nncheck.specs.formulas import on_one_input

_TRACE = 1e-8
"""The least weight of a comparison that belongs to a case."""


class Goal:
    """The network gets one more layer: by how much each comparison fails."""

    def __init__(
        self, network: Network, scope: Conjunction, name: str | None, empty: TorchNetwork
    ) -> None:
        cases = scope.disjunctions[name]().values() if name else [Conjunction({})]
        shared = {n: c for n, c in scope.constraints.items() if not on_one_input(c)}
        tables = [shared | dict(case.constraints) for case in cases]
        atoms = {n: c for table in tables for n, c in table.items()} or {
            "": Constraint({}, "<=", 1)
        }
        self.names, terms = list(atoms), []
        for source, side in ((len(network.layers) - 1, "Y"), (0, "X")):
            rows = [
                {int(v[2:]): Fraction(c) for v, c in a.terms.items() if v[0] == side}
                for a in atoms.values()
            ]
            if side == "Y" or any(rows):
                size = network.layers[source].size
                weights, denominator, _ = Vector.of(
                    [row.get(i, Fraction(0)) for row in rows for i in range(size)]
                )
                dense = [
                    (range(size), weights[k * size : (k + 1) * size]) for k in range(len(rows))
                ]
                terms.append((source, LinearMap(dense, size, denominator)))
        layer = Affine(
            len(atoms), terms, Vector.of([-Fraction(atom.bound) for atom in atoms.values()])
        )
        self.network = empty.load(Network(network.input_shape, [*network.layers, layer]))
        self.last = len(network.layers)
        self.members = empty.tensor([[n in table for n in atoms] for table in tables]) > 0
        """[case, comparison]."""

    def margins(self, failures: Tensor) -> Tensor:
        """From [..., comparison] to [..., case]. A case fails as its worst comparison does."""
        return torch.where(self.members, failures[..., None, :], -1e30).amax(-1)

    def worst(self, failures: Tensor) -> Tensor:
        """Weights [..., case, comparison] that pick each case's worst comparison."""
        masked = torch.where(self.members, failures[..., None, :], -torch.inf)
        return torch.zeros_like(masked).scatter(-1, masked.argmax(-1, keepdim=True), 1)

    def __call__(self, points: Tensor) -> Tensor:
        return self.margins(self.network(points))


class Leaves:
    """For each box of a batch and each of its cases, a try at a contradiction."""

    def __init__(
        self,
        goal: Goal,
        weights: Tensor,
        signs: dict[int, Tensor],
        learning: bool = False,
        case: int | None = None,
    ) -> None:
        """`weights` is [box, case, comparison], for every case or for the one that is named.

        `signs` is [box, neuron] for split layers.
        """
        self._goal, self.weights, self._signs = goal, weights.requires_grad_(learning), signs
        self._members = goal.members if case is None else goal.members[case, None]
        wanted = torch.zeros(
            len(weights), 2, weights.shape[2], dtype=torch.bool, device=weights.device
        )
        self.substitution = Substitution(goal.network, goal.last, wanted, learning)
        self.multipliers = {
            i: weights.new_zeros(*weights.shape[:2], s.shape[1]) for i, s in signs.items()
        }
        self.seen: dict[int, Tensor] = {}

    def parameters(self, rate: float) -> list[Parameter]:
        chosen = list(map(Parameter, self.substitution.slopes.values()))
        chosen += [Parameter(values, rate, 1e9) for values in self.multipliers.values()]
        return chosen + [Parameter(self.weights, 0.15)] * bool(self._members.sum(-1).max() > 1)

    def shares(self) -> Tensor:
        weights = (self.weights + _TRACE) * self._members
        return weights / weights.sum(-1, keepdim=True).clamp(min=_TRACE)

    def _forms(self) -> dict[int, Tensor]:
        """A split neuron's multiplier has the sign that costs nothing."""
        forms = {index: -self._signs[index][:, None] * m for index, m in self.multipliers.items()}
        return forms | {self._goal.last: self.shares()}

    def margins(self, ranges: Ranges) -> Tensor:
        return self.substitution.lowest(ranges, self._forms(), self.seen)

    def records(self, ranges: Ranges, boxes: Sequence[int]) -> list[list[bytes]]:
        """For each of these boxes, a leaf for each case."""
        hints = self.substitution.hints(ranges)
        forms = {
            i: (f.detach() * MULTIPLIER_UNIT).round().long().cpu().numpy()
            for i, f in self._forms().items()
        }
        weights = forms.pop(self._goal.last)

        def leaf(box: int, case: int) -> bytes:
            pairs = zip(self._goal.names, weights[box, case].tolist(), strict=True)
            record: dict[str, Any] = {"constraints": {name: w for name, w in pairs if w}}
            record["neurons"] = [
                [index, int(neuron), int(form[box, case, neuron])]
                for index, form in forms.items()
                for neuron in form[box, case].nonzero()[0]
            ]
            return bytes(msgpack.packb(record | {"hints": hints(box, slice(case, case + 1))}))

        return [[leaf(box, case) for case in range(weights.shape[1])] for box in boxes]
