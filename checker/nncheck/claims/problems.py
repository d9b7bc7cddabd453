"""Is there an input at which a formula holds? VNN-LIB queries and contracts both come to this."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from nncheck import limits
from nncheck.arithmetic.decimals import below
from nncheck.arithmetic.functions import EXP_ERROR, exp_negative
from nncheck.arithmetic.vectors import Interval
from nncheck.models.network import Network
from nncheck.proofs.branches import bounded
from nncheck.proofs.points import enclosures, in_doubt
from nncheck.specs.constraints import Conjunction, Constraint
from nncheck.specs.formulas import satisfied

Values = Mapping[str, Sequence[Interval]]
_SHOWN_DIGITS = 17
_SHOWN_BITS = 256


def holds(constraint: Constraint, values: Values, surely: bool) -> bool:
    """At the worst ends of the enclosures if `surely`, and else at the best."""
    terms, relation, bound = constraint
    total = Fraction(0)
    for name, c in terms.items():
        total = bounded(
            total + c * values[name[0]][int(name[2:])][(c > 0) == surely], limits.EXACT_BITS
        )
    return total < bound or (total == bound and relation != "<")


def shown_outputs(network: Network, last: Sequence[Interval]) -> list[str]:
    """The digits that are known. They are for the reader, and no verdict rests on them."""
    pairs = [((a + b) / 2, b - a) for a, b in last[: network.layers[-1].size]]
    if network.softmax:
        top, width = (max(column) for column in zip(*pairs, strict=True))
        powers = exp_negative([int((top - v) * 2**_SHOWN_BITS) for v, _ in pairs], _SHOWN_BITS)
        total = sum(powers)
        pairs = [(Fraction(p, total), (2 * width * p + EXP_ERROR) / total) for p in powers]
    counts = [len(str(min(abs(v) // w, 10**20))) - 1 if w else _SHOWN_DIGITS for v, w in pairs]
    return [
        below(value, min(count, _SHOWN_DIGITS)) if count else "0"
        for (value, _), count in zip(pairs, counts, strict=True)
    ]


class Problem(NamedTuple):
    """The formula reads the input as X_i, and the last layer as Y_j."""

    network: Network
    formula: Conjunction

    def met_at(self, point: Sequence[Fraction]) -> Sequence[Interval] | None:
        """Enclosures of the last layer, if the formula holds at the point."""
        inputs = list(map(Interval, point, point))
        for outputs in enclosures(self.network, inputs):
            values = {"X": inputs, "Y": outputs}
            if self._satisfied(values, surely=True):
                return outputs
            if not self._satisfied(values, surely=False):
                return None
        raise in_doubt(self.network, "a boundary of the formula")

    def _satisfied(self, values: Values, surely: bool) -> bool:
        return satisfied(self.formula, lambda constraint: holds(constraint, values, surely))
