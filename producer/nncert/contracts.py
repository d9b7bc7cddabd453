"""Contracts in Python. They print as the text that a constraint file holds."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from typing import Any, NoReturn, TypeVar, Union, cast

from nncert.inputs import exact_number
from nncheck.errors import BadInput, quoted
from nncheck.specs.contract_syntax import KEYWORDS, NAME, Line, Node, level_of, show, show_line

Number = int | float | str | Fraction | Decimal
"""A float counts as the decimal that it prints as."""
Operand = Union["Term", Number, Iterable[Union["Term", Number]]]
F = TypeVar("F", bound=Callable[..., Any])


class _Expression:
    def __init__(self, node: Node) -> None:
        self.node = node

    def __repr__(self) -> str:
        return show(self.node)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a formula has no truth value yet: write &, | and ~ for and, or and not, "
            "x.between(a, b) for a <= x <= b, and nncert.maximum and nncert.minimum for max and min"
        )


def _node(value: Operand | _Expression) -> Node:
    if isinstance(value, _Expression):
        return value.node
    if isinstance(value, Iterable) and not isinstance(value, str):
        return Node("list", (), tuple(map(_node, value)))
    if isinstance(value, bool) or not isinstance(value, numbers.Real | str | Decimal):
        raise TypeError(f"expected a term or a number, found {quoted(value)}")
    number = exact_number(str(value), "a number in the contract").rational()
    size = Node("number", value=abs(number))
    if "/" in show(size):
        top, bottom = (Node("number", value=Fraction(n)) for n in size.value.as_integer_ratio())
        return Node(
            "chain", ("/",), (Node("prefix", ("-",), (top,)) if number < 0 else top, bottom)
        )
    return Node("prefix", ("-",), (size,)) if number < 0 else size


def _chain(left: Operand | _Expression, word: str, right: Operand | _Expression) -> Node:
    """a + b + c is one chain, as the parser reads it."""
    first, pair = _node(left), Node("chain", (word,), (_node(left), _node(right)))
    if level_of(first) == level_of(pair) and word in ("and", "or", "+", "-", "*", "/"):
        return Node("chain", (*first.words, word), (*first.operands, pair.operands[1]))
    return pair


def _call(name: str, operands: Iterable[Operand | _Expression]) -> Node:
    return Node("call", (name,), tuple(map(_node, operands)))


class Condition(_Expression):
    """Join conditions by &, | and ~. These bind more tightly than comparisons do."""

    def __and__(self, other: Condition) -> Condition:
        return Condition(_chain(self, "and", other))

    def __or__(self, other: Condition) -> Condition:
        return Condition(_chain(self, "or", other))

    def __invert__(self) -> Condition:
        return Condition(Node("prefix", ("not",), (self.node,)))

    def implies(self, other: Condition) -> Condition:
        return Condition(_chain(self, "->", other))

    def iff(self, other: Condition) -> Condition:
        return Condition(_chain(self, "<->", other))

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("write a.iff(b) to say that two conditions agree")


def _size(value: Operand) -> int | None:
    """How many numbers it holds. That of a parameter is not known, nor that of a defined term."""
    if isinstance(value, Term):
        return value.size
    if not isinstance(value, Iterable) or isinstance(value, str):
        return 1
    sizes = list(map(_size, value))
    return None if None in sizes else sum(filter(None, sizes))


def _fixed(value: Operand) -> Operand:
    """A generator can be read only once."""
    return list(value) if isinstance(value, Iterator) else value


def _arithmetic(word: str, reflected: bool = False) -> Callable[[Term, Operand], Term]:
    def apply(self: Term, other: Operand) -> Term:
        other = _fixed(other)
        node = _chain(other, word, self) if reflected else _chain(self, word, other)
        sizes = [_size(self), _size(other)]
        known = [size for size in sizes if size is not None]
        return Term(node, max(known) if len(known) == 2 or max(known, default=1) > 1 else None)

    return apply


def _comparison(word: str) -> Callable[[Term, Operand], Condition]:
    return lambda self, other: Condition(_chain(self, word, other))


class Term(_Expression):
    """A number or a vector that depends on the inputs and outputs."""

    __array_ufunc__ = None  # so that an array on the left leaves the operation to us

    def __init__(self, node: Node, size: int | None = None) -> None:
        super().__init__(node)
        self.size = size

    __add__, __radd__ = _arithmetic("+"), _arithmetic("+", True)
    __sub__, __rsub__ = _arithmetic("-"), _arithmetic("-", True)
    __mul__, __rmul__ = _arithmetic("*"), _arithmetic("*", True)
    __truediv__, __rtruediv__ = _arithmetic("/"), _arithmetic("/", True)
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))

    def __eq__(self, other: Operand) -> Condition:  # type: ignore[override]
        return _comparison("==")(self, other)

    def __ne__(self, other: Operand) -> Condition:  # type: ignore[override]
        return _comparison("!=")(self, other)

    def __neg__(self) -> Term:
        return Term(Node("prefix", ("-",), (self.node,)), self.size)

    def __abs__(self) -> Term:
        return Term(_call("abs", [self]), self.size)

    def __getitem__(self, index: int | Term) -> Term:
        return Term(Node("index", (), (self.node, _node(index))), 1)

    def __iter__(self) -> Iterator[Term]:
        if self.size is None:
            raise TypeError(
                f"the length of {self} is not known here; use an index, or nncert.total"
            )
        return map(self.__getitem__, range(self.size))

    def between(self, lower: Operand, upper: Operand) -> Condition:
        return Condition(Node("chain", ("<=", "<="), (_node(lower), self.node, _node(upper))))


class _Parameter(Term, Condition):  # type: ignore[misc]
    """A predicate may be given a term or a condition."""


def maximum(*values: Operand) -> Term:
    return Term(_call("max", values), 1)


def minimum(*values: Operand) -> Term:
    return Term(_call("min", values), 1)


def total(*values: Operand) -> Term:
    return Term(_call("sum", values), 1)


def argmax(*values: Operand) -> Term:
    """Compare it by == or != with an index or another argmax. A tie is no index."""
    return Term(_call("argmax", values))


def _joined(
    join: Callable[[Condition, Condition], Condition], parts: Iterable[Condition]
) -> Condition:
    if not (conditions := list(parts)):
        raise BadInput("there is no condition to join")
    return reduce(join, conditions)


def all_of(conditions: Iterable[Condition]) -> Condition:
    return _joined(Condition.__and__, conditions)


def any_of(conditions: Iterable[Condition]) -> Condition:
    return _joined(Condition.__or__, conditions)


def _name(name: str) -> Node:
    if not NAME.fullmatch(name) or name in KEYWORDS:
        raise BadInput(f"{quoted(name)} is not a name of ASCII letters, digits and '_'")
    return Node("name", (name,))


class Contract:
    """Declare inputs and outputs in the network's order, and then state constraints."""

    def __init__(self) -> None:
        self._lines: list[Line] = []

    def __str__(self) -> str:
        return "".join(f"{show_line(line)}\n" for line in self._lines)

    def _declare(self, heading: str, name: str, size: int | None) -> Term:
        term = Term(_name(name), 1 if size is None else size)
        node = term.node if size is None else term[size].node
        self._lines.append(Line(heading, Node("list", (), (node,))))
        return term

    def input(self, name: str, size: int | None = None) -> Term:
        """The next input, or a vector of the next `size`."""
        return self._declare("inputs", name, size)

    def output(self, name: str, size: int | None = None) -> Term:
        return self._declare("outputs", name, size)

    def constant(self, name: str, value: Operand) -> Term:
        value = _fixed(value)
        self._lines.append(Line("let", _node(value), _name(name)))
        return Term(_name(name), _size(value))

    def define(self, function: F) -> F:
        """A decorator for a predicate or a term that keeps its name in the certificate."""
        name = _name(function.__name__)
        parameters = tuple(map(_name, inspect.signature(function).parameters))
        body = function(*map(_Parameter, parameters))
        if captured := _free_names(_node(body), parameters):
            raise BadInput(f"a parameter of {function.__name__} hides the name {captured[0]}")
        head = name._replace(kind="call", operands=parameters) if parameters else name
        self._lines.append(Line("let", _node(body), head))
        kind = Condition if isinstance(body, Condition) else Term
        return cast(F, lambda *values: kind(_call(name.words[0], values) if values else name))

    def assume(self, condition: Condition) -> None:
        """Every constraint is about the inputs that meet this."""
        self._state("assume", None, condition)

    def require(self, name: str, condition: Condition) -> None:
        """It must hold for all inputs."""
        self._state("", _name(name), condition)

    def exists(self, name: str, condition: Condition) -> None:
        """It must hold for some input."""
        self._state("exists", _name(name), condition)

    def _state(self, heading: str, name: Node | None, condition: Condition) -> None:
        if not isinstance(condition, Condition):
            raise TypeError(f"expected a condition on inputs or outputs, found {quoted(condition)}")
        self._lines.append(Line(heading, condition.node, name))


def _free_names(node: Node, parameters: tuple[Node, ...]) -> list[str]:
    """Names from outside that are spelt like a parameter. In text they would become it."""
    same = [p for p in parameters if node.kind in ("name", "call") and p.words == node.words]
    if same and same[0] is not node:
        return [node.words[0]]
    return [name for operand in node.operands for name in _free_names(operand, parameters)]
