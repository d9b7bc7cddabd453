"""Statements of the program language, and the parser that splits a program into its three parts."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Sequence
from typing import NamedTuple

from nncheck import limits
from nncheck.errors import BadInput
from nncheck.specs.expressions import Line, Term

_ASSIGNMENTS = ("=", "+=", "-=")


class Assign(NamedTuple):
    register: str
    value: Term


class Return(NamedTuple):
    values: tuple[Term, ...]


class If(NamedTuple):
    branches: tuple[tuple[Term, Block], ...]
    otherwise: Block


Block = tuple[Assign | Return | If, ...]


class Syntax(NamedTuple):
    start: Block
    registers: tuple[str, ...]
    """What `start` sets, and what each step hands to the next."""
    token: str
    step: Block
    finish: Block
    results: int
    lines: list[str]
    """The text without comments and blank lines."""


def parse_program(texts: Sequence[str], place: str) -> Syntax:
    if len(texts) > limits.PROGRAM_LINES:
        raise BadInput(f"{place}: over the limit of {limits.PROGRAM_LINES} lines")
    lines = [Line(text, f"{place}, line {number}") for number, text in enumerate(texts, 1)]
    lines = [line for line in lines if line.words]
    if not lines:
        raise BadInput(f"{place}: the program is empty")
    return _Parser(lines).program()


def _returns(block: Block) -> bool:
    """Whether every path through the block ends in a `return`."""
    last = block[-1] if block else None
    if isinstance(last, If):
        return _returns(last.otherwise) and all(_returns(body) for _, body in last.branches)
    return isinstance(last, Return)


class _Parser:
    """Tracks the names that surely have a value, so that a parsed program cannot fail on one."""

    def __init__(self, lines: list[Line]) -> None:
        self._all = lines
        self._lines = deque(lines)
        self._margin = lines[0].indent
        self._constants: dict[str, int] = {}
        self._results = 0
        self._finishing = not any(line.words[0] == "for" for line in lines)
        self._writes = Counter(
            word
            for line in lines
            for word, following in zip(line.words, line.words[1:], strict=False)
            if following in _ASSIGNMENTS
        )

    def program(self) -> Syntax:
        known: set[str] = set()
        start: Block = ()
        step: Block = ()
        token = "token"
        if not self._finishing:
            start = self._block(self._margin, known, 0)
            line = self._take(known)
            line.expect("for")
            token = line.name()
            if token in known:
                line.fail(f"the loop variable '{token}' already names a register")
            line.expect("in")
            line.expect("tokens")
            step = self._body(line, known | {token}, 1)
            self._finishing = True
        registers = tuple(sorted(known))
        finish = self._block(self._margin, known, 0)
        if self._lines:
            self._lines[0].fail("a program has only one loop")
        if not _returns(finish):
            raise BadInput(f"{self._all[-1].place}: every path must end in `return`")
        lines = [line.text.removeprefix(self._margin).expandtabs(4) for line in self._all]
        return Syntax(start, registers, token, step, finish, self._results, lines)

    def _take(self, known: set[str]) -> Line:
        line = self._lines.popleft()
        line.registers, line.constants = known, self._constants
        return line

    def _next_is(self, indent: str, word: str) -> bool:
        return bool(self._lines) and (self._lines[0].indent, self._lines[0].peek()) == (
            indent,
            word,
        )

    def _block(self, indent: str, known: set[str], depth: int) -> Block:
        statements: Block = ()
        while self._lines and not (depth == 0 and self._next_is(indent, "for")):
            line = self._lines[0]
            if line.indent != indent:
                if depth and indent.startswith(line.indent):
                    break
                line.fail("the indentation matches no enclosing block")
            if _returns(statements):
                line.fail("this line comes after a `return`, so it can never run")
            line = self._take(known)
            if line.accept("if"):
                statements += (self._if(line, known, depth),)
            else:
                statements += (self._simple(line, known, depth),)
        return statements

    def _body(self, header: Line, known: set[str], depth: int) -> Block:
        header.expect(":")
        if depth > limits.PROGRAM_DEPTH:
            header.fail(f"blocks are over the nesting limit of {limits.PROGRAM_DEPTH}")
        if header.peek():
            header.registers = known
            return (self._simple(header, known, depth),)
        indent = self._lines[0].indent if self._lines else header.indent
        if indent == header.indent or not indent.startswith(header.indent):
            header.fail("expected an indented block on the next line")
        return self._block(indent, known, depth)

    def _if(self, line: Line, known: set[str], depth: int) -> If:
        branches, scopes = [], []
        while True:
            scopes.append(set(known))
            branches.append((line.condition(), self._body(line, scopes[-1], depth + 1)))
            if not self._next_is(line.indent, "elif"):
                break
            line = self._take(known)
            line.expect("elif")
        otherwise: Block = ()
        scopes.append(set(known))
        if self._next_is(line.indent, "else"):
            line = self._take(known)
            line.expect("else")
            otherwise = self._body(line, scopes[-1], depth + 1)
        known |= set.intersection(*scopes)
        return If(tuple(branches), otherwise)

    def _simple(self, line: Line, known: set[str], depth: int) -> Assign | Return:
        if line.peek() == "for":
            line.fail("a program has only one loop, outside every block")
        if line.accept("return"):
            if not self._finishing:
                line.fail("`return` belongs after the loop")
            values = tuple(line.integers())
            line.end()
            if self._results not in (0, len(values)):
                line.fail("every `return` must give the same number of values")
            self._results = len(values)
            return Return(values)
        name = line.name()
        kind = line.accept(*_ASSIGNMENTS) or line.unexpected("'=', '+=' or '-='")
        value = line.integer()
        line.end()
        if kind != "=":
            if name not in known:
                line.fail(f"'{name}' may have no value here; give it one before the loop")
            change = line.scaled(value, -1 if kind == "-=" else 1)
            value = line.node("+", Term("register", detail=name), change)
        elif value.kind == "number" and depth == 0 and self._writes[name] == 1:
            self._constants[name] = value.detail
        known.add(name)
        return Assign(name, value)
