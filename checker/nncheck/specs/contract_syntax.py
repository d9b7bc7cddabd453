"""The text of a contract: its syntax tree, the parser, and the printer that undoes it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import NamedTuple, NoReturn, TypeVar

from nncheck import limits
from nncheck.arithmetic.decimals import exactly
from nncheck.errors import BadInput, lines_of, quoted
from nncheck.formats.fields import parse_rational

T = TypeVar("T")
HEADINGS = ("inputs", "outputs", "let", "assume", "exists")
KEYWORDS = (*HEADINGS, "and", "or", "not")
COMPARISONS = ("<=", "<", ">=", ">", "==", "!=")
LEVELS = [("->", "<->"), ("or",), ("and",), ("not",), COMPARISONS, ("+", "-"), ("*", "/"), ()]
"""Operators from the loosest to the tightest. The last level is that of a minus sign."""
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_NOT, _SIGN = LEVELS.index(("not",)), len(LEVELS) - 1
_WORD = re.compile(r"[0-9.]+[eE][-+][\w.]+|[\w.]+|<->|->|[<>=!]=>?|=[<>]|&&|\|\||\*\*|\S")
_UNFINISHED = {word for level in LEVELS for word in level} | {",", ":", "=", *HEADINGS}
_MEANT = {
    "and": ("&", "&&", "∧"),
    "or": ("|", "||", "∨"),
    "not": ("!", "~", "¬"),
    "->": ("=>", "==>", "implies", "→", "⇒"),
    "==": ("=",),
    "<=": ("=<", "≤"),
    ">=": ("≥",),
    "!=": ("≠",),
    "-": ("−", "–"),
    "*": ("·", "×"),
}


class Place(NamedTuple):
    source: str = ""
    line: int = 0
    column: int = 0

    def __str__(self) -> str:
        return f"line {self.line}, column {self.column}"

    def fail(self, cause: str) -> NoReturn:
        raise BadInput(f"{self.source}, {self}: {cause}")


class Node(NamedTuple):
    """A `number`, a `name`, a `call`, an `index`, a `list`, a `prefix` with its one operand, or a
    `chain` of operands with the operators of one level between them."""

    kind: str
    words: tuple[str, ...] = ()
    """The name, or the operators."""
    operands: tuple[Node, ...] = ()
    value: Fraction = Fraction(0)
    place: Place = Place()


class Line(NamedTuple):
    heading: str
    """One of HEADINGS, or empty for a constraint on all inputs."""
    body: Node
    """For `inputs` and `outputs`, a list."""
    name: Node | None = None
    """Of a constraint, or what a `let` defines: a name, or a call on its parameters."""


class _Word(NamedTuple):
    text: str
    place: Place


def _words(text: str, source: str) -> Iterator[list[_Word]]:
    """Line by line. A line goes on while it is unfinished, and before `and`, `or` or an arrow."""
    words: list[_Word] = []
    depth = count = 0
    for number, line in enumerate(lines_of(text, source), 1):
        for order, match in enumerate(_WORD.finditer(line.partition("#")[0])):
            word = _Word(match[0], Place(source, number, match.start() + 1))
            if (count := count + 1) > limits.QUERY_TOKENS:
                word.place.fail(f"the contract is over the limit of {limits.QUERY_TOKENS} words")
            goes_on = order or depth > 0 or word.text in ("and", "or", *LEVELS[0])
            if words and not goes_on and words[-1].text not in _UNFINISHED:
                yield words
                words = []
            words.append(word)
            depth += (word.text in ("(", "[")) - (word.text in (")", "]"))
    if words:
        yield words


def parse_lines(text: str, source: str) -> list[Line]:
    return [_Parser(words).line() for words in _words(text, source)]


class _Parser:
    def __init__(self, words: list[_Word]) -> None:
        text, place = words[-1]
        self._words = [*words, _Word("", place._replace(column=place.column + len(text)))]
        self._at = self._depth = 0

    @property
    def _next(self) -> _Word:
        return self._words[self._at]

    def _accept(self, *texts: str) -> str:
        text = self._next.text
        self._at += text in texts
        return text if text in texts else ""

    def _unexpected(self, wanted: str) -> NoReturn:
        text, place = self._next
        hints = "".join(f"; write '{word}'" for word, others in _MEANT.items() if text in others)
        found = quoted(text) if text else "the end of the line"
        place.fail(f"expected {wanted}, found {found}{hints}")

    def _name(self) -> Node:
        text, place = self._next
        if not NAME.fullmatch(text) or text in KEYWORDS:
            self._unexpected("a name of ASCII letters, digits and '_'")
        return Node("name", (self._accept(text),), place=place)

    def _listed(self, part: Callable[[], T], closer: str) -> tuple[T, ...]:
        opener, parts = self._words[self._at - 1], [part()]
        while self._accept(",") and not (closer and self._next.text == closer):
            parts.append(part())
        if closer and not self._accept(closer):
            self._unexpected(f"'{closer}' to close the '{opener.text}' at {opener.place}")
        return tuple(parts)

    def line(self) -> Line:
        name, place = None, self._next.place
        if self._words[1].text == ":":
            name, self._at = self._name(), 2
        heading = self._accept(*(("exists",) if name else HEADINGS))
        if (
            not self._at
            and self._next.text == "-"
            and self._words[1].place.column > place.column + 1
        ):
            place.fail("end the line before with '-' to go on with it, or name this constraint")
        if heading == "let":
            name = self._name()
            if self._accept("("):
                name = name._replace(kind="call", operands=self._listed(self._name, ")"))
            if not self._accept("="):
                self._unexpected("'='")
        if heading in ("inputs", "outputs"):
            body = Node("list", (), self._listed(self._indexed, ""), place=place)
        else:
            body = self._expression()
        if self._next.text:
            self._unexpected("',' or the end of the line" if "puts" in heading else "an operator")
        return Line(heading, body, name)

    def _nested(self, level: int) -> Node:
        self._depth += 1
        if self._depth > limits.CONTRACT_DEPTH:
            self._next.place.fail(f"it is over the nesting limit of {limits.CONTRACT_DEPTH}")
        node = self._level(level)
        self._depth -= 1
        return node

    def _expression(self) -> Node:
        return self._nested(0)

    def _level(self, level: int) -> Node:
        place = self._next.place
        if level in (_NOT, _SIGN):
            if word := self._accept("not" if level == _NOT else "-"):
                return Node("prefix", (word,), (self._nested(level),), place=place)
            return self._level(level + 1) if level == _NOT else self._indexed()
        operands, words = [self._level(level + 1)], list[str]()
        while self._next.text in LEVELS[level]:
            if words and "<->" in (words[0], self._next.text):
                self._next.place.fail("'<->' beside another arrow needs parentheses")
            words.append(self._accept(self._next.text))
            operands.append(self._level(level + 1))
        return Node("chain", tuple(words), tuple(operands), place=place) if words else operands[0]

    def _indexed(self) -> Node:
        node = self._atom()
        if self._accept("["):
            node = Node("index", (), (node, *self._listed(self._expression, "]")), place=node.place)
            if node.operands[2:]:
                node.operands[2].place.fail("a vector has one index, in row-major order")
        return node

    def _atom(self) -> Node:
        text, place = self._next
        if text and text[0] in "0123456789.":
            try:
                return Node("number", value=parse_rational(self._accept(text)), place=place)
            except ValueError as problem:
                place.fail(str(problem))
        if self._accept("["):
            return Node("list", (), self._listed(self._expression, "]"), place=place)
        if self._accept("("):
            node, *others = self._listed(self._expression, ")")
            return others[0].place.fail("a vector is written in '[' and ']'") if others else node
        if text in KEYWORDS or not text.isidentifier():
            self._unexpected("a number, a name or '('")
        node = self._name()
        if self._accept("("):
            return node._replace(kind="call", operands=self._listed(self._expression, ")"))
        return node


def level_of(node: Node) -> int:
    if node.kind == "prefix":
        return _NOT if node.words == ("not",) else _SIGN
    if node.kind == "chain":
        return next(level for level, words in enumerate(LEVELS) if node.words[0] in words)
    return len(LEVELS)


def _within(node: Node, level: int) -> str:
    """In parentheses unless it binds more tightly. `and` within `or` gets them for the reader."""
    tighter = level_of(node) > level and (level, level_of(node)) != (1, 2)
    return show(node) if tighter else f"({show(node)})"


def show(node: Node) -> str:
    kind, words, operands, value, _ = node
    if kind == "number":
        return f"({value.numerator} / {value.denominator})" if "/" in (t := exactly(value)) else t
    if kind == "prefix":
        return words[0] + " " * (words[0] == "not") + _within(operands[0], level_of(node))
    if kind == "chain":
        first, *rest = (_within(operand, level_of(node)) for operand in operands)
        return first + "".join(f" {word} {text}" for word, text in zip(words, rest, strict=True))
    if kind == "index":
        vector = show(operands[0]) if operands[0].kind == "name" else f"({show(operands[0])})"
        return f"{vector}[{show(operands[1])}]"
    listed = ", ".join(map(show, operands))
    return f"[{listed}]" if kind == "list" else words[0] + f"({listed})" * (kind == "call")


def show_line(line: Line) -> str:
    heading, body, name = line
    if heading in ("inputs", "outputs"):
        return f"{heading} {', '.join(map(show, body.operands))}"
    if heading == "let" and name:
        return f"let {show(name)} = {show(body)}"
    return (f"{show(name)}: " if name else "") + f"{heading} {show(body)}".lstrip()
