"""Guesses at an invariant, as lines of text: whatever of a few shapes holds on sampled states."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product

import flint

from nncheck.claims.equal_programs import SIDES, EqualPrograms
from nncheck.specs.expressions import OPPOSITE, Term
from nncheck.specs.program import Values, compiled
from nncheck.specs.straight_lines import Straight, given

_CONDITIONS = ("compare", "in")
_LONGEST = 200
_MOST = 600
_FEW_VALUES = 4


def _text(term: Term, names: Mapping[str, str]) -> str | None:
    """None if it reads anything but those names, or is too long to be of use."""
    kind, operands, detail, _ = term
    if kind in ("number", "register"):
        return str(detail) if kind == "number" else names.get(detail)
    texts = [_text(operand, names) for operand in operands]
    bare = [text for text in texts if text is not None]
    if len(bare) < len(texts) or sum(map(len, bare)) > _LONGEST:
        return None
    parts = [f"({text})" if " " in text else text for text in bare]
    if kind in ("min", "max", "abs"):
        return f"{kind}({', '.join(bare)})"
    if kind == "compare":
        return parts[0] + "".join(f" {w} {x}" for w, x in zip(detail, parts[1:], strict=True))
    if kind in ("*", "//", "%"):
        return f"{parts[0]} {kind} {detail}"
    shapes = {
        "not": lambda: f"not {parts[0]}",
        "in": lambda: f"{parts[0]} in ({', '.join(bare[1:])})",
        "if": lambda: f"{parts[1]} if {parts[0]} else {parts[2]}",
    }
    return shapes[kind]() if kind in shapes else f" {kind} ".join(parts)


def _subterms(term: Term) -> Iterator[Term]:
    yield term
    for operand in term.operands:
        yield from _subterms(operand)


def _pieces(side: str, registers: Sequence[str], part: Straight) -> Iterator[tuple[Term, str]]:
    """A program's terms over its registers, read both at any value of a register and expanded."""
    loose = {given(name): f"{side}.{name}" for name in registers}
    exact = dict(loose)
    for name, term in part.assignments:
        for piece in _subterms(term):
            yield from ((piece, text) for names in (loose, exact) if (text := _text(piece, names)))
        stem = name.rpartition("'")[0]
        if text := _text(term, exact):
            exact[name] = text
        if stem in registers or text:
            loose[name] = f"{side}.{stem}" if stem in registers else text or ""


class Candidates:
    def __init__(self, claim: EqualPrograms, states: Sequence[Values]) -> None:
        self._claim, self._count = claim, len(states)
        pieces = [
            pair
            for side, program, parts in zip(SIDES, claim.programs, claim.parts, strict=True)
            for name in ("finish", "step")
            for pair in _pieces(side, program.syntax.registers, parts[name])
        ]
        self._tests = list(dict.fromkeys(text for term, text in pieces if term.kind in _CONDITIONS))
        bent = (text for term, text in pieces if term.kind in ("//", "%", "min", "max", "abs"))
        moduli = sorted({term.detail for term, _ in pieces if term.kind in ("%", "//")} | {2})
        self._features = list(dict.fromkeys([*claim.registers, *bent]))[:24]
        self._remainders = [f"{name} % {m}" for m in moduli[:3] for name in claim.registers]
        # Unreachable states tell apart the guesses that say the same about reachable ones.
        draw, columns = random.Random(0), [sorted(set(c)) for c in zip(*states, strict=True)]
        numbers = sorted({term.detail for term, _ in pieces if term.kind == "number"} | {0})
        others = [
            [
                draw.choice(draw.choice([c, c, numbers])) + draw.choice([-1, 0, 0, 1])
                if draw.random() < 0.6
                else v
                for c, v in zip(columns, draw.choice(states), strict=True)
            ]
            for _ in range(400)
        ]
        self._states = [dict(zip(claim.registers, s, strict=True)) for s in [*states, *others]]
        self._reached, self._all = (1 << len(states)) - 1, (1 << len(self._states)) - 1

    def _values(self, text: str) -> list[int]:
        term = self._claim.condition(f"({text}) == 0", "a guess").operands[0]
        return list(map(compiled(term), self._states[: self._count]))

    def _mask(self, text: str) -> int:
        """A bit for each state where it holds."""
        holds = compiled(self._claim.condition(text, "a guess"))
        return int("".join("01"[holds(state)] for state in reversed(self._states)), 2)

    def _equations(self, columns: Mapping[str, Sequence[int]], mask: int) -> Iterator[str]:
        """A short basis of the linear equations that hold on these states."""
        rows = {row for k, row in enumerate(zip(*columns.values(), strict=True)) if mask >> k & 1}
        if not rows:
            return
        matrix = flint.fmpz_mat([[*row, 1] for row in rows])
        reduced, transform = (matrix.transpose() * matrix).hnf(transform=True)
        pairs = zip(reduced.tolist(), transform.tolist(), strict=True)
        kernel = [row for image, row in pairs if not any(image)]
        for row in flint.fmpz_mat(kernel).lll().tolist() if kernel else []:
            *factors, offset = map(int, row)
            sign = int(math.copysign(1, next(filter(None, factors))))
            terms = [(sign * c, name) for c, name in zip(factors, columns, strict=True) if c]
            left, right = (
                [
                    name if c * side == 1 else f"{c * side} * ({name})"
                    for c, name in terms
                    if c * side > 0
                ]
                for side in (1, -1)
            )
            right += [str(-sign * offset)] * bool(offset or not right)
            if max(map(abs, [*factors, offset])) < 2**64:
                yield f"{' + '.join(left)} == {' + '.join(right)}".replace("+ -", "- ")

    def _literals(self, columns: Mapping[str, Sequence[int]]) -> Iterator[str]:
        """The programs' own tests come first."""
        for test in self._tests:
            words = test.split()
            if len(words) == 3 and words[1] in OPPOSITE:
                yield from (test, f"{words[0]} {OPPOSITE[words[1]]} {words[2]}")
            else:
                yield from (test, f"not ({test})")
        for name, values in columns.items():
            seen = sorted(set(values))
            yield from (f"{name} >= {seen[0]}", f"{name} <= {seen[-1]}")
            for value in seen if len(seen) <= _FEW_VALUES else [0]:
                yield from (f"{name} {word} {value}" for word in OPPOSITE)
        for a, b in combinations(self._claim.registers, 2):
            yield from (f"{a} {word} {b}" for word in OPPOSITE)

    def lines(self) -> list[str]:
        """The simpler first: equations, single tests, then one test or another."""
        columns = {text: self._values(text) for text in self._features}
        wider = columns | {text: self._values(text) for text in self._remainders}
        pairs = product(self._claim.registers, wider)
        found = [f"{a} == {b}" for a, b in pairs if wider.get(a) == wider[b]]
        found += [
            line for table in (columns, wider) for line in self._equations(table, self._reached)
        ]
        literals: dict[int, str] = {}
        for text in dict.fromkeys(self._literals(columns)):
            literals.setdefault(self._mask(text), text)
        open_ = {m: text for m, text in literals.items() if 0 < m & self._reached < self._reached}
        found += [text for m, text in literals.items() if m & self._reached == self._reached]
        masks: dict[int, str] = {}
        for text in found:
            masks.setdefault(self._mask(text), text)
        masks.pop(self._all, None)
        premises: set[int] = set()
        for mask, text in open_.items():
            if (failing := ~mask & self._reached) not in premises and len(premises) < 64:
                premises.add(failing)
                for equation in self._equations(columns, failing):
                    if (own := self._mask(equation)) & self._reached != self._reached:
                        masks.setdefault(mask | own, f"{text} or {equation}")
        for (a, first), (b, second) in combinations(open_.items(), 2):
            if (a | b) & self._reached == self._reached and a | b != self._all:
                masks.setdefault(a | b, f"{first} or {second}")
        return sorted(masks.values(), key=lambda text: " or " in text)[:_MOST]
