"""An SMT-LIB script for the robustness of the final residual, from the read-out's definition."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from nncert.search import smtlib
from nncheck.arithmetic.decimals import exactly
from nncheck.arithmetic.matrices import Matrix
from nncheck.arithmetic.vectors import Interval
from nncheck.claims.subject import Subject
from nncheck.errors import BadInput, Imprecise
from nncheck.models.activations import negative_slope
from nncheck.specs.domain import Tokens, show
from nncheck.specs.formulas import CONSTANT

_GRID = 2**64


def _band_norm(width: int, low: Fraction, high: Fraction) -> Iterator[str]:
    """From x to y. A side's threshold and its level are the unknowns that give it its mass."""
    indices, least, most = range(width), smtlib.numeral(low), smtlib.numeral(high)
    yield smtlib.defined("mean", smtlib.linear({f"x{i}": Fraction(1, width) for i in indices}))
    for i in indices:
        yield smtlib.defined(f"p{i}", smtlib.rectified(f"(- x{i} mean)"))
        yield smtlib.defined(f"n{i}", smtlib.rectified(f"(- mean x{i})"))
    yield smtlib.defined("mass", smtlib.joined("+", (f"p{i}" for i in indices)))
    for parity, side in enumerate("pn"):
        yield from map(smtlib.declared, (f"{side}cut", f"{side}level"))
        support = indices[parity::2]
        for i in indices:
            share = smtlib.numeral(low / len(support) if i in support else 0)
            kept = smtlib.rectified(f"(- {side}{i} {side}cut)")
            lifted = f"(ite (> {side}{i} 0) (+ {kept} {side}level) 0)"
            yield smtlib.defined(f"{side}out{i}", f"(ite (= mass 0) {share} {lifted})")
        total = smtlib.joined("+", (f"{side}out{i}" for i in indices))
        yield (
            f"(assert (ite (> mass {most}) (and (= {total} {most}) (= {side}level 0)) "
            f"(and (= {side}cut 0) (ite (< mass {least}) (= {total} {least}) (= {side}level 0)))))"
        )
    for i in indices:
        yield smtlib.defined(f"y{i}", f"(- pout{i} nout{i})")


def _rows(matrix: Matrix, source: str) -> Iterator[str]:
    for row, bias in zip(matrix.rows, matrix.bias, strict=True):
        terms = {f"{source}{i}": weight for i, weight in enumerate(row)} | {CONSTANT: bias}
        yield smtlib.linear({name: Fraction(c, 1 << matrix.shift) for name, c in terms.items()})


def _read_out(subject: Subject) -> Iterator[str]:
    """From the residual x to a logit for each candidate."""
    model, architecture, source = subject.model, subject.model.architecture, "x"
    norm, slope = architecture.read_out_norm, negative_slope(architecture.hidden_activation)
    if norm.kind not in ("none", "bandnorm") or (architecture.hidden and slope is None):
        raise BadInput("SMT-LIB can only state a piecewise-linear read-out, and this is not one")
    yield from (smtlib.declared(f"x{i}") for i in range(architecture.width))
    if norm.kind == "bandnorm":
        yield from _band_norm(architecture.width, **norm.constants)
        gain, bias = model.exact("final_norm.weight"), model.exact("final_norm.bias")
        for i, (g, b) in enumerate(zip(gain.values, bias.values, strict=True)):
            terms = {f"y{i}": Fraction(g, 1 << gain.shift), CONSTANT: Fraction(b, 1 << bias.shift)}
            yield smtlib.defined(f"normed{i}", smtlib.linear(terms))
        source = "normed"
    if architecture.hidden:
        for k, row in enumerate(_rows(model.matrix("hidden"), source)):
            yield smtlib.defined(f"z{k}", row)
            yield smtlib.defined(f"hidden{k}", smtlib.rectified(f"z{k}", slope or 0))
        source = "hidden"
    rows = _rows(model.matrix("unembedding", rows=subject.task.candidates), source)
    for candidate, row in zip(subject.task.candidates, rows, strict=True):
        yield smtlib.defined(f"logit{candidate}", row)


def _box(subject: Subject, tokens: Tokens, epsilon: Fraction) -> tuple[Interval, ...]:
    """The ball around the residual's enclosure, rounded outward."""
    for residual in subject.answers(tokens, subject.circuit, lambda output: output.residual):
        if residual.radius * _GRID <= residual.denominator:
            break
    return tuple(
        Interval(
            Fraction(math.floor(lower * _GRID), _GRID) - epsilon,
            Fraction(math.ceil(upper * _GRID), _GRID) + epsilon,
        )
        for lower, upper in (residual.around(value, residual.radius) for value in residual.values)
    )


def _losing(
    decision: int, candidates: Sequence[int], boxes: Mapping[tuple[Interval, ...], None]
) -> str:
    def inside(box: Sequence[Interval]) -> str:
        ends = (map(smtlib.numeral, interval) for interval in box)
        return smtlib.joined("and", (f"(<= {a} x{i} {b})" for i, (a, b) in enumerate(ends)))

    rivals = (f"(>= logit{rival} logit{decision})" for rival in candidates if rival != decision)
    regions = smtlib.joined("or", (f"\n  {inside(box)}" for box in boxes))
    return f"\n (and {smtlib.joined('or', rivals)} {regions})"


def robustness_script(subject: Subject, epsilon: Fraction) -> str:
    """The read-out is stated once, and each distinct residual gives a box."""
    definitions, candidates = list(_read_out(subject)), subject.task.candidates
    boxes: dict[int, dict[tuple[Interval, ...], None]] = {}
    for tokens in subject.task.domain:
        try:
            decision = subject.decision(tokens, subject.circuit)
        except Imprecise as problem:
            raise BadInput(f"the decision on {show(tokens)} is not known: {problem}") from None
        tied = candidates[0] if decision is None else decision  # which loses at the centre
        boxes.setdefault(tied, {})[_box(subject, tokens, epsilon)] = None
    comments = [
        f"unsat: on each of {subject.task.size} inputs, no change of at most {exactly(epsilon)} in "
        "each coordinate of the final residual x alters the decision or makes it a tie.",
        "sat: one does. The balls are rounded outward by about 2^-64.",
    ]
    goals = (_losing(decision, candidates, own) for decision, own in boxes.items())
    return smtlib.script(comments, definitions, smtlib.joined("or", goals))
