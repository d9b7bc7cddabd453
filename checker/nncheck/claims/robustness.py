"""Robustness: no small change of the final residual alters a decision."""

from __future__ import annotations

from fractions import Fraction
from functools import cache
from itertools import islice

from nncheck.arithmetic.decimals import above, below, exactly, round_up
from nncheck.arithmetic.vectors import Interval, Precision, Vector, subtract
from nncheck.claims.claim import Claim, extended
from nncheck.claims.regions import Regions
from nncheck.claims.subject import Subject, is_positive, margin
from nncheck.claims.tally import Tally
from nncheck.errors import Rejected
from nncheck.formats.fields import Field
from nncheck.proofs.read_out import ReadOut
from nncheck.specs.domain import Tokens, show
from nncheck.verdicts import Finding


def wins_at(subject: Subject, residual: Vector, decision: int) -> bool:
    """Whether a candidate is strictly ahead if the final residual is this one."""

    def wins(precision: Precision) -> bool:
        logits = subject.evaluator(subject.circuit, precision).read_out(residual)
        return is_positive(margin(logits, subject.task.index[decision]))

    return next(subject.refine(wins))


class Robustness(Claim):
    """Each input gets a radius within which its decision holds.

    It comes from a formula that needs no evidence, or from proved regions. BandNorm has no formula.
    """

    kind = "robustness"

    def read(self, claim: Field) -> None:
        subject = self.subject
        self._epsilon = claim.record("kind", "epsilon")["epsilon"].non_negative()
        last = subject.model.architecture.pooling == "last"
        vector = "final residual" if last else "pooled residual"
        self.statement = (
            f"On each of the {subject.task.size} inputs, no change of at most "
            f"{exactly(self._epsilon)} in each coordinate of the {vector} of "
            f"{subject.name} alters the decision or makes it a tie."
        )
        self._read_out = ReadOut(subject.model, subject.task.candidates)
        by_regions = ["radius", "regions"] if self._read_out.has_cases else []
        record = self._record = self.evidence.record(optional=[*by_regions, "counterexample"])
        self._radius = record["radius"].non_negative() if "radius" in record else Fraction(0)
        self._regions = Regions(record.get("regions"), subject.task, self._read_out)
        self._attack: tuple[Tokens, Interval] | None = None
        self._leaves = 0

    def replay(self) -> Finding | None:
        self._leaves = self._regions.check_proofs()
        if "counterexample" in self._record:
            self._attack = self._replay_attack(self._record["counterexample"])
        return None

    def _replay_attack(self, field: Field) -> tuple[Tokens, Interval]:
        """An exact point at which an input's decision does not win, and how far away it is."""
        subject, record = self.subject, field.record("input", "residual")
        tokens = subject.member(record["input"])
        point = Vector.of(record["residual"].rationals(subject.model.architecture.width))
        decision = subject.decision(tokens, subject.circuit)
        if decision is None:
            return tokens, Interval(Fraction(0), Fraction(0))
        if wins_at(subject, point, decision):
            raise Rejected(f"counterexample {show(tokens)}: {decision} still wins at its residual")
        distances = subject.answers(
            tokens, subject.circuit, lambda output: subtract(point, output.residual).size()
        )
        for distance in distances:
            tight = round_up(distance.lower) == round_up(distance.upper)
            if tight and not distance.lower <= self._epsilon < distance.upper:
                break
        return tokens, distance

    def visit(self, tokens: Tokens, tally: Tally) -> None:
        subject = self.subject
        decision = subject.decision(tokens, subject.circuit)
        sizes = subject.answers(tokens, subject.circuit, lambda output: output.residual.size())
        tally.lower("-size", tokens, (Interval(-upper, -lower) for lower, upper in sizes))
        if decision is None:
            tally.lower("radius", tokens, [Interval(Fraction(0), Fraction(0))])
            tally.failures.add(tokens, "a tie without any change")
        elif self._read_out.jumps:
            if not self._visit_regions(tokens, decision, tally):
                radius = exactly(self._radius)
                raise Rejected(f"no region holds the ball of radius {radius} at its residual")
        elif not self._read_out.is_constant(subject.task.index[decision]):
            self._visit_formula(tokens, decision, tally)

    def _visit_regions(self, tokens: Tokens, decision: int, tally: Tally) -> bool:
        """Whether the regions give this input the radius of the evidence."""
        radius, subject = self._radius, self.subject
        residuals = subject.answers(tokens, subject.circuit, lambda output: output.residual)
        if radius and not any(self._regions.cover(r, radius, decision) for r in residuals):
            return False
        tally.lower("radius", tokens, [Interval(radius, radius)])
        if radius < self._epsilon:  # the regions cover the closed ball
            tally.shortfalls += 1
        return True

    def _visit_formula(self, tokens: Tokens, decision: int, tally: Tally) -> None:
        subject, index = self.subject, self.subject.task.index[decision]
        radius = cache(
            lambda precision: self._read_out.radius(
                subject.output(tokens, subject.circuit, precision), index
            )
        )

        if self._radius and not any(
            lower > self._radius for lower, _ in islice(subject.refine(radius), 2)
        ):
            if not self._visit_regions(tokens, decision, tally):
                raise Rejected(f"neither a region nor the formula gives {exactly(self._radius)}")
            return
        tally.lower("radius", tokens, subject.refine(radius))
        for lower, upper in subject.refine(radius):
            if self._epsilon < lower:  # the formula covers the open ball
                return
            if upper <= self._epsilon:
                if self._read_out.is_linear:
                    tally.failures.add(tokens, f"a change of {above(upper, 6)} undoes {decision}")
                    return
                break
        tally.shortfalls += 1

    def conclude(self, tally: Tally) -> Finding:
        details, figures = [], {}
        if self._attack:
            tokens, distance = self._attack
            words = f"a change of {above(distance.upper, 6)} undoes the decision"
            figures["counterexample_distance"] = above(distance.upper)
            if distance.upper > self._epsilon:
                details.append(f"beyond epsilon, {words} on {show(tokens)}")
            elif not tally.failures.count:
                tally.failures.add(tokens, words)
        if "radius" in tally.least and not tally.doubts.count:
            radius, size = tally.least["radius"].bound, -tally.least["-size"].bound
            figures |= {"min_radius": below(max(radius, Fraction(0))), "residual_size": above(size)}
            details.insert(
                0,
                f"every change below {figures['min_radius']} keeps every decision; "
                f"the residual's coordinates reach {above(size, 4)}",
            )
        if self._leaves:
            details.append(f"proved regions: {len(self._regions)}, with {self._leaves} leaves")
        if tally.shortfalls and not tally.failures.count:
            words = "the proved radius falls short of epsilon, and no counterexample is within it"
            return self.finding("undecided", [words, *details], **figures)
        return extended(super().conclude(tally), details, **figures)
