"""BandNorm on a box, as linear constraints and disjunctions.

Soundness needs one thing: every x in the box, with the values that BandNorm computes from it,
satisfies the system. For each side s, which is + or -, those values are

    cut{s}       what is taken off s·x: s·mean(x), plus the threshold when projecting
    part{s}[i]   max(s·x[i] - cut{s}, 0)
    level{s}     (low - mass) / k when lifting, else 0
    lift{s}[i]   level{s} on the side's k coordinates, else 0

and the output is part+ + lift+ - part- - lift-.

Sign patterns are bounded together until a proof splits on them. The lifts lie between 0 and their
level and have a known sum, so a leaf's multipliers can pick the worst pattern by sorting. The parts
lie under planes that tighten as the range of the cuts is halved.
"""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import cache, partial

from nncheck.arithmetic.vectors import Interval, Vector, simplex_threshold
from nncheck.specs.constraints import (
    Conjunction,
    Constraint,
    Disjunction,
    Number,
    System,
    Variable,
)

SIDES = {"+": 1, "-": -1}
_OTHER = {"+": "-", "-": "+"}
_HALVINGS = 12
_SLOPE_STEPS = 256


def band_norm_output(weights: Sequence[Fraction]) -> dict[str, Fraction]:
    """The terms of weights · output."""
    return {
        f"{name}{s}[{i}]": sign * weight
        for name in ("part", "lift")
        for s, sign in SIDES.items()
        for i, weight in enumerate(weights)
    }


def band_norm_system(box: Sequence[Interval], low: Fraction, high: Fraction) -> System:
    variables = {f"x[{i}]": Variable(*interval) for i, interval in enumerate(box)}
    for s in SIDES:
        variables |= {f"cut{s}": Variable(), f"level{s}": Variable(0)}
        for i in range(len(box)):
            variables |= {f"part{s}[{i}]": Variable(0), f"lift{s}[{i}]": Variable(0)}
    cases = _Cases(box, low, high)
    return System(variables, Conjunction(cases.always(), {"regime": cache(cases.regimes)}))


class _Cases:
    def __init__(self, box: Sequence[Interval], low: Fraction, high: Fraction) -> None:
        self._low, self._high = low, high
        self._indices = range(len(box))
        self._box = {"+": box, "-": [Interval(-upper, -lower) for lower, upper in box]}

    def _sum(self, *names: str, sign: int = 1) -> dict[str, Number]:
        return {f"{name}[{i}]": sign for name in names for i in self._indices}

    def always(self) -> dict[str, Constraint]:
        """What is left of x[i] without its parts is x[i] clamped between -cut- and cut+."""
        facts = {"balance": Constraint(self._sum("part+") | self._sum("part-", sign=-1), "==")}
        for s, sign in SIDES.items():
            for i in self._indices:
                rest = {f"x[{i}]": sign, f"part{s}[{i}]": -1, f"part{_OTHER[s]}[{i}]": 1}
                facts[f"clamp{s}[{i}]"] = Constraint(rest | {f"cut{s}": -1}, "<=")
        return facts

    def regimes(self) -> dict[str, Conjunction]:
        """The mass is above `high`, in the band, between 0 and `low`, or 0."""
        gap, mass = {"cut+": 1, "cut-": 1}, self._sum("part+")
        centred = {"centred": Constraint(gap, "==")}
        unlifted = {"no lift": Constraint(self._sum("lift+", "lift-"), "<=")}
        projection = unlifted | {"mass": Constraint(mass, "==", self._high)}
        identity = centred | unlifted
        identity["mass <= high"] = Constraint(mass, "<=", self._high)
        identity["mass >= low"] = Constraint(mass, "<", self._low).negated()
        lift = centred | {"mass < low": Constraint(mass, "<", self._low)}
        zero = centred | {"mass": Constraint(mass, "==")}
        for parity, s in enumerate(SIDES):
            lift[f"lifted{s}"] = Constraint(self._sum(f"part{s}", f"lift{s}"), "==", self._low)
            support = self._indices[parity::2]
            for i in self._indices:
                lift[f"level{s}[{i}]"] = Constraint({f"lift{s}[{i}]": 1, f"level{s}": -1}, "<=")
                share = self._low / len(support) if i in support else 0
                zero[f"share{s}[{i}]"] = Constraint({f"lift{s}[{i}]": 1}, "==", share)

        # The mean and the cuts rise with every coordinate, so the box's corners bound them.
        lowest, highest = zip(*self._box["+"], strict=True)
        mean = Interval(*(Fraction(sum(corner), len(corner)) for corner in (lowest, highest)))
        projected = Conjunction(projection, self._signs(lifting=False))
        for s in SIDES:
            cuts = map(self._projection_cut, zip(*self._box[s], strict=True))
            projected = projected.extended(self._cell(s, Interval(*cuts), "projection", 0))
        return {
            "projection": projected,
            "identity": Conjunction(identity, self._signs(lifting=False)).extended(
                self._cell("+", mean, "identity", 0)
            ),
            "lift": Conjunction(lift, self._signs(lifting=True)).extended(
                self._cell("+", mean, "lift", 0)
            ),
            "zero": Conjunction(zero),
        }

    def _projection_cut(self, corner: Sequence[Fraction]) -> Fraction:
        (*values, total), denominator, _ = Vector.of([*corner, self._high])
        return Fraction(*simplex_threshold(values, total)) / denominator

    def _signs(self, lifting: bool) -> dict[str, Disjunction]:
        return {f"sign[{i}]": cache(partial(self._sign, i, lifting)) for i in self._indices}

    def _sign(self, i: int, lifting: bool) -> dict[str, Conjunction]:
        """A coordinate has a positive part, a negative part, or neither."""
        none = {s: Constraint({f"part{s}[{i}]": 1, f"lift{s}[{i}]": 1}, "<=") for s in SIDES}
        cases = {"0": Conjunction({f"none{s}[{i}]": none[s] for s in SIDES})}
        for s, sign in SIDES.items():
            part = f"part{s}[{i}]"
            facts = {
                f"some{s}[{i}]": Constraint({part: -1}, "<"),
                f"excess{s}[{i}]": Constraint({part: 1, f"x[{i}]": -sign, f"cut{s}": 1}, "<="),
                f"none{_OTHER[s]}[{i}]": none[_OTHER[s]],
            }
            cases[s] = Conjunction(facts | self._lifted(s, i) if lifting else facts)
        return cases

    @staticmethod
    def _lifted(s: str, i: int) -> dict[str, Constraint]:
        return {f"full{s}[{i}]": Constraint({f"level{s}": 1, f"lift{s}[{i}]": -1}, "<=")}

    def _cell(self, s: str, cut: Interval, regime: str, halvings: int) -> Conjunction:
        """What holds while cut{s} is in a range, and the split of that range into its halves."""
        facts = {
            f"cut{s} lower": Constraint({f"cut{s}": -1}, "<=", -cut.lower),
            f"cut{s} upper": Constraint({f"cut{s}": 1}, "<=", cut.upper),
        }
        facts |= self._caps(s, cut, regime)
        if regime != "projection":  # cut- is -cut+
            facts |= self._caps("-", Interval(-cut.upper, -cut.lower), regime)

        def halves() -> dict[str, Conjunction]:
            if halvings == _HALVINGS:
                return {"whole": Conjunction({})}
            middle = (cut.lower + cut.upper) / 2
            return {
                "lower": self._cell(s, Interval(cut.lower, middle), regime, halvings + 1),
                "upper": self._cell(s, Interval(middle, cut.upper), regime, halvings + 1),
            }

        return Conjunction(facts, {f"cut{s}": cache(halves)})

    def _caps(self, s: str, cut: Interval, regime: str) -> dict[str, Constraint]:
        facts = {}
        for i, x in enumerate(self._box[s]):
            part = f"part{s}[{i}]"
            if x.upper <= cut.lower:
                facts[f"off{s}[{i}]"] = Constraint({part: 1, f"lift{s}[{i}]": 1}, "<=")
                continue
            if x.lower > cut.upper and regime == "lift":
                facts |= self._lifted(s, i)
            for name, (rise, fall, offset) in zip("ab", _planes(x, cut), strict=False):
                terms = {part: 1, f"x[{i}]": -SIDES[s] * rise, f"cut{s}": fall}
                facts[f"cap{s}[{i}]{name}"] = Constraint(terms, "<=", offset)
        return facts


def _planes(x: Interval, cut: Interval) -> list[tuple[Number, Number, Number]]:
    """Triples with max(x - cut, 0) <= rise * x - fall * cut + offset on the whole rectangle.

    The left side is convex, so it is enough that this holds at the corners. Any slopes would be
    sound; these are near the slopes along the rectangle's sides.
    """
    if x.lower >= cut.upper:
        return [(1, 1, 0)]
    (x0, x1, c0, c1), unit, _ = Vector.of([*x, *cut])
    steps, planes = _SLOPE_STEPS, []
    for side_x, side_cut in ((x0, c0), (x1, c1)):
        rise = (max(x1 - side_cut, 0) - max(x0 - side_cut, 0)) * steps // max(x1 - x0, 1)
        fall = (max(side_x - c0, 0) - max(side_x - c1, 0)) * steps // max(c1 - c0, 1)
        offset = max(
            max(a - c, 0) * steps - rise * a + fall * c for a in (x0, x1) for c in (c0, c1)
        )
        planes.append(
            (Fraction(rise, steps), Fraction(fall, steps), Fraction(offset, steps * unit))
        )
    return [*planes]
