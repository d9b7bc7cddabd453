"""Expressions of the program language: their syntax tree, and the parser for one line."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple, NoReturn

from nncheck import limits
from nncheck.errors import BadInput, quoted

COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
OPPOSITE = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
KEYWORDS = {"if", "elif", "else", "for", "in", "and", "or", "not", "return"}
KEYWORDS |= {"min", "max", "abs", "tokens"}
_CONDITIONS = {"compare", "in", "and", "or", "not"}
_WORD = re.compile(r"[A-Za-z0-9_.]+|//|\*\*|[-+=!<>]=|[^ \t]")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_NUMBER = re.compile(r"0|[1-9][0-9]{0,29}")


class Term(NamedTuple):
    """A node of the syntax tree.

    `detail` is the value of a `number`, the name of a `register`, the constant of `*`, `//` and
    `%`, or the operators of a `compare` chain. The other kinds are `+`, `min`, `max`, `abs`,
    `if` (condition, then, otherwise), `in` (value, members...), `and`, `or` and `not`.
    """

    kind: str
    operands: tuple[Term, ...] = ()
    detail: Any = None
    depth: int = 0


class Line:
    """A cursor over the words of one line, with a recursive-descent parser."""

    def __init__(self, text: str, place: str) -> None:
        self.place = place
        if len(text) > limits.LINE_CHARACTERS:
            raise BadInput(f"{place}: over the limit of {limits.LINE_CHARACTERS} characters")
        self.text = text.partition("#")[0].rstrip(" \t")
        self.indent = self.text[: len(self.text) - len(self.text.lstrip(" \t"))]
        matches = list(_WORD.finditer(self.text))
        self.words = [match[0] for match in matches]
        self._columns = [match.start() for match in matches] + [len(self.text)]
        self._at = self._nesting = 0
        self.registers: Collection[str] = ()
        self.constants: Mapping[str, int] = {}

    def fail(self, cause: str) -> NoReturn:
        raise BadInput(f"{self.place}, column {self._columns[self._at] + 1}: {cause}")

    def unexpected(self, wanted: str) -> NoReturn:
        found = quoted(self.peek()) if self.peek() else "the end of the line"
        self.fail(f"expected {wanted}, found {found}")

    def peek(self) -> str:
        return self.words[self._at] if self._at < len(self.words) else ""

    def accept(self, *words: str) -> str:
        word = self.peek()
        if word not in words:
            return ""
        self._at += 1
        return word

    def expect(self, word: str) -> None:
        if not self.accept(word):
            self.unexpected(f"'{word}'")

    def end(self) -> None:
        if self.peek():
            self.unexpected("the end of the line")

    def name(self) -> str:
        if not _NAME.fullmatch(self.peek()) or self.peek() in KEYWORDS:
            self.unexpected("a name")
        return self.accept(self.peek())

    def node(self, kind: str, *operands: Term, detail: Any = None) -> Term:
        """Build a node, after checking that conditions and integers are not mixed."""
        for index, operand in enumerate(operands):
            self._require(operand, kind in ("and", "or", "not") or (kind, index) == ("if", 0))
        depth = 1 + max(operand.depth for operand in operands)
        self._limit_depth(depth)
        return Term(kind, operands, detail, depth)

    def _limit_depth(self, depth: int) -> None:
        if depth > limits.PROGRAM_DEPTH:
            self.fail(f"the expression is over the nesting limit of {limits.PROGRAM_DEPTH}")

    def _require(self, term: Term, condition: bool) -> Term:
        if condition and term.kind not in _CONDITIONS:
            self.fail("an integer is not a condition; compare it, as in `x != 0`")
        if not condition and term.kind in _CONDITIONS:
            self.fail("a condition is not an integer; write `1 if ... else 0`")
        return term

    def integer(self) -> Term:
        return self._require(self._expression(), condition=False)

    def condition(self) -> Term:
        return self._require(self._expression(), condition=True)

    def integers(self) -> list[Term]:
        terms = [self.integer()]
        while self.accept(",") and self.peek() not in (")", "]"):
            terms.append(self.integer())
        return terms

    def _expression(self) -> Term:
        self._nesting += 1
        self._limit_depth(self._nesting)
        term = self._disjunction()
        if self.accept("if"):
            condition = self._disjunction()
            self.expect("else")
            term = self.node("if", condition, term, self._expression())
        self._nesting -= 1
        return term

    def _disjunction(self) -> Term:
        return self._joined("or", lambda: self._joined("and", self._negation))

    def _joined(self, word: str, part: Callable[[], Term]) -> Term:
        terms = [part()]
        while self.accept(word):
            terms.append(part())
        return self.node(word, *terms) if len(terms) > 1 else terms[0]

    def _negation(self) -> Term:
        negations = 0
        while self.accept("not"):
            negations += 1
        term = self._comparison()
        for _ in range(negations):
            term = self.node("not", term)
        return term

    def _comparison(self) -> Term:
        terms, operators = [self._sum()], []
        if self.peek() in ("in", "not"):
            negated = self.accept("not")
            self.expect("in")
            opener = self.accept("(", "[") or self.unexpected("a list such as (1, 2)")
            member = self.node("in", terms[0], *self.integers())
            self.expect(")" if opener == "(" else "]")
            return self.node("not", member) if negated else member
        while comparison := self.accept(*COMPARISONS):
            operators.append(comparison)
            terms.append(self._sum())
        return self.node("compare", *terms, detail=tuple(operators)) if operators else terms[0]

    def _sum(self) -> Term:
        terms = [self._product()]
        while sign := self.accept("+", "-"):
            terms.append(self.scaled(self._product(), -1 if sign == "-" else 1))
        if all(term.kind == "number" for term in terms):
            return self._number(sum(term.detail for term in terms))
        return self.node("+", *terms) if len(terms) > 1 else terms[0]

    def _product(self) -> Term:
        left = self._signed()
        while kind := self.accept("*", "//", "%"):
            right = self._signed()
            if kind == "*":
                if left.kind == "number":
                    left, right = right, left
                if right.kind != "number":
                    self.fail("one side of * must be a constant, since expressions are linear")
                left = self.scaled(left, right.detail)
            elif right.kind != "number" or right.detail <= 0:
                self.fail(f"the right side of {kind} must be a positive constant")
            elif left.kind == "number":
                left = self._number(divmod(left.detail, right.detail)[kind == "%"])
            else:
                left = self.node(kind, left, detail=right.detail)
        return left

    def scaled(self, term: Term, factor: int) -> Term:
        if term.kind == "number":
            return self._number(term.detail * factor)
        return term if factor == 1 else self.node("*", term, detail=factor)

    def _number(self, value: int) -> Term:
        if value.bit_length() > limits.REGISTER_BITS:
            self.fail(f"a constant is over the limit of {limits.REGISTER_BITS} bits")
        return Term("number", detail=value)

    def _signed(self) -> Term:
        sign = self.accept("-", "+")
        return self.scaled(self._atom(), -1 if sign == "-" else 1)

    def _atom(self) -> Term:
        word = self.peek()
        if _NUMBER.fullmatch(word):
            return self._number(int(self.accept(word)))
        if word in self.constants:
            return self._number(self.constants[self.accept(word)])
        if word in self.registers:
            return Term("register", detail=self.accept(word))
        if self.accept("min", "max", "abs"):
            self.expect("(")
            operands = self.integers()
            if (len(operands) == 1) != (word == "abs"):
                self.fail("abs takes one value; min and max take two or more")
            term = self.node(word, *operands)
        elif self.accept("("):
            term = self._expression()
        elif _NAME.fullmatch(word) and word not in KEYWORDS:
            self.fail(f"{quoted(word)} may have no value here; give it one before the loop")
        else:
            self.unexpected("a whole number, a name or '('")
        self.expect(")")
        return term
