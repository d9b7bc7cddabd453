"""What the expressions of a contract mean: vectors of piecewise-linear terms, and formulas."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from nncheck import limits
from nncheck.errors import quoted
from nncheck.specs.contract_syntax import Node, Place
from nncheck.specs.formulas import CONSTANT, Sum, added, minus

FUNCTIONS = ("abs", "min", "max", "sum", "argmax")


class Atom(NamedTuple):
    """total < 0, or total <= 0. It may hold maxima, by their names."""

    total: Sum
    strict: bool


class Connective(NamedTuple):
    kind: str
    """`and`, `or`, `not` or `->`."""
    parts: Sequence[Formula]
    place: Place = Place()


class Argmax(NamedTuple):
    terms: Sequence[Sum]


Formula = Atom | Connective
Terms = list[Sum]
"""A number is a vector of one."""
Value = Formula | Terms | Argmax


class Definition(NamedTuple):
    parameters: Sequence[str]
    body: Node


def _constant(term: Sum) -> Fraction | None:
    """Terms hold no zero coefficient."""
    return term.get(CONSTANT, Fraction(0)) if term.keys() <= {CONSTANT} else None


def _words(value: Value) -> str:
    if isinstance(value, list):
        return "a number" if len(value) == 1 else "a vector"
    return "an argmax" if isinstance(value, Argmax) else "a condition"


class Meanings:
    """A definition is worked out at each use. It sees its parameters and the contract's names."""

    def __init__(self) -> None:
        self.names: dict[str, Terms | Definition] = {}
        self.maxima: dict[str, Terms] = {}
        """The operands of each, which hold only earlier maxima."""
        self._known: dict[frozenset[frozenset[tuple[str, Fraction]]], str] = {}
        self._work = self._depth = 0
        self.lowered: dict[tuple[int, bool], int] = {}
        """The work that each formula, or its negation, took to write out. All of it counts."""

    def spend(self, place: Place, work: int) -> None:
        self._work += work
        if self._work > limits.QUERY_TERMS:
            place.fail(
                f"the contract is over the limit of {limits.QUERY_TERMS} operations on terms"
            )

    def formula(self, node: Node, scope: Mapping[str, Value]) -> Formula:
        value = self._value(node, scope)
        if not isinstance(value, Atom | Connective):
            node.place.fail(
                f"expected a condition, found {_words(value)}; compare it with a number"
            )
        return value

    def _terms(self, node: Node, scope: Mapping[str, Value]) -> Terms:
        value = self._value(node, scope)
        if not isinstance(value, list):
            node.place.fail(f"expected a number or a vector, found {_words(value)}")
        return value

    def whole(self, node: Node, scope: Mapping[str, Value], least: int, most: int) -> int:
        return self._whole(node.place, self._value(node, scope), least, most)

    @staticmethod
    def _whole(place: Place, value: Value, least: int, most: int) -> int:
        number = _constant(value[0]) if isinstance(value, list) and len(value) == 1 else None
        if number is None or number.denominator != 1 or not least <= number <= most:
            place.fail(f"expected a whole constant from {least} to {most}")
        return int(number)

    def _value(self, node: Node, scope: Mapping[str, Value]) -> Value:
        self._depth += 1
        if self._depth > limits.QUERY_DEPTH:
            node.place.fail(f"with its definitions it is nested over {limits.QUERY_DEPTH} deep")
        value = self._meaning(node, scope)
        self._depth -= 1
        self.spend(node.place, 1 + (len(value) if isinstance(value, list) else 0))
        return value

    def _meaning(self, node: Node, scope: Mapping[str, Value]) -> Value:
        kind, words, operands, number, place = node
        if kind == "number":
            return [self._combined(place, [({CONSTANT: number}, Fraction(1))])]
        if kind == "list":
            return [term for operand in operands for term in self._terms(operand, scope)]
        if kind == "index":
            terms = self._terms(operands[0], scope)
            return [terms[self.whole(operands[1], scope, 0, len(terms) - 1)]]
        if kind == "call" and words[0] in FUNCTIONS:
            return self._function(node, [t for x in operands for t in self._terms(x, scope)])
        if kind in ("name", "call"):
            return self._named(node, scope)
        if words[0] in ("and", "or", "not", "->", "<->"):
            return _connected(node, [self.formula(operand, scope) for operand in operands])
        if kind == "prefix":
            return [self._negated(place, term) for term in self._terms(operands[0], scope)]
        if words[0] in "+-*/":
            return self._arithmetic(node, [self._terms(operand, scope) for operand in operands])
        values = [self._value(operand, scope) for operand in operands]
        pairs = zip(operands[1:], words, values, values[1:], strict=False)
        return Connective("and", [self._compared(x.place, *rest) for x, *rest in pairs])  # type: ignore[arg-type]

    def _named(self, node: Node, scope: Mapping[str, Value]) -> Value:
        (name,), count = node.words, len(node.operands)
        found = scope[name] if name in scope else self.names[name]
        wanted = len(found.parameters) if isinstance(found, Definition) else 0
        if count != wanted:
            node.place.fail(f"{quoted(name)} takes {wanted} values, but is given {count}")
        if not isinstance(found, Definition):
            return found
        values = [self._value(operand, scope) for operand in node.operands]
        return self._value(found.body, dict(zip(found.parameters, values, strict=True)))

    def _combined(self, place: Place, parts: Sequence[tuple[Sum, Fraction]]) -> Sum:
        total: Sum = {}
        for term, factor in parts:
            self.spend(place, 1 + len(term))
            added(total, term, factor)
            sizes = (max(total[n].denominator, abs(total[n].numerator)) for n in term)
            if max(sizes, default=0).bit_length() > limits.CONSTANT_BITS:
                place.fail(f"a number is over the limit of {limits.CONSTANT_BITS} bits")
        return minus(total, {})

    def _negated(self, place: Place, term: Sum) -> Sum:
        return self._combined(place, [(term, Fraction(-1))])

    def _aligned(self, place: Place, vectors: Sequence[Terms]) -> list[tuple[Sum, ...]]:
        """Element by element. A number goes with each element of a vector."""
        sizes = sorted({len(vector) for vector in vectors} - {1}) or [1]
        if sizes[1:]:
            place.fail(f"vectors of {sizes[0]} and of {sizes[1]} numbers do not go together")
        self.spend(place, sizes[0] * len(vectors))
        return list(zip(*(vector * (sizes[0] // len(vector)) for vector in vectors), strict=True))

    def _arithmetic(self, node: Node, vectors: Sequence[Terms]) -> Terms:
        rows = self._aligned(node.place, vectors)
        if node.words[0] in "+-":
            signs = [Fraction(-1 if word == "-" else 1) for word in ("+", *node.words)]
            return [self._combined(node.place, list(zip(row, signs, strict=True))) for row in rows]
        return [self._product(node, row) for row in rows]

    def _product(self, node: Node, factors: Sequence[Sum]) -> Sum:
        total = factors[0]
        for word, other, operand in zip(node.words, factors[1:], node.operands[1:], strict=True):
            if word == "*" and _constant(other) is None:
                total, other = other, total
            if (factor := _constant(other)) is None:
                need = "one side of '*'" if word == "*" else "a divisor"
                operand.place.fail(f"{need} must be a constant, since terms are linear")
            if word == "/" and not factor:
                operand.place.fail("it divides by zero")
            total = self._combined(operand.place, [(total, factor if word == "*" else 1 / factor)])
        return total

    def _function(self, node: Node, terms: Terms) -> Value:
        (name,), place = node.words, node.place
        if name == "abs":
            if node.operands[1:]:
                place.fail("abs takes one number or vector")
            return [self._maximum(place, [term, self._negated(place, term)]) for term in terms]
        if name == "sum":
            return [self._combined(place, [(term, Fraction(1)) for term in terms])]
        if len(terms) < 2:
            place.fail(f"{name} needs two or more numbers, or a vector")
        if name == "argmax":
            return Argmax(terms)
        if name == "max":
            return [self._maximum(place, terms)]
        return [
            self._negated(place, self._maximum(place, [self._negated(place, t) for t in terms]))
        ]

    def _maximum(self, place: Place, terms: Terms) -> Sum:
        self.spend(place, sum(map(len, terms)))
        if all(_constant(term) is not None for term in terms):
            return max(terms, key=lambda term: term.get(CONSTANT, 0))
        key = frozenset(frozenset(term.items()) for term in terms)
        name = self._known.setdefault(key, f"m{len(self._known)}")
        self.maxima.setdefault(name, terms)
        return {name: Fraction(1)}

    def _below(self, place: Place, left: Sum, right: Sum, strict: bool) -> Atom:
        return Atom(self._combined(place, [(left, Fraction(1)), (right, Fraction(-1))]), strict)

    def _compared(self, place: Place, word: str, left: Value, right: Value) -> Formula:
        if word == "!=":
            if any(isinstance(side, list) and side[1:] for side in (left, right)):
                place.fail("'!=' is ambiguous for vectors; compare elements, or write not (a == b)")
            return Connective("not", [self._compared(place, "==", left, right)])
        if word[0] == ">" or (word == "==" and isinstance(right, Argmax)):
            left, right = right, left
        if word == "==" and isinstance(left, Argmax):
            return self._same_winner(place, left, right)
        if not isinstance(left, list) or not isinstance(right, list):
            if Argmax in (type(left), type(right)):
                place.fail("an argmax can only be compared by '==' or '!='")
            place.fail("a condition is not a number; join conditions by and, or, '->' or '<->'")
        pairs = self._aligned(place, [left, right])
        pairs += [pair[::-1] for pair in pairs if word == "=="]
        return Connective("and", [self._below(place, a, b, len(word) == 1) for a, b in pairs])

    def _wins(self, place: Place, argmax: Argmax, index: int) -> Formula:
        """A tie is not a win."""
        best, rivals = argmax.terms[index], [t for k, t in enumerate(argmax.terms) if k != index]
        return Connective("and", [self._below(place, rival, best, True) for rival in rivals])

    def _same_winner(self, place: Place, left: Argmax, right: Value) -> Formula:
        if not isinstance(right, Argmax):
            return self._wins(place, left, self._whole(place, right, 0, len(left.terms) - 1))
        if len(left.terms) != len(right.terms):
            place.fail("the two argmaxes are over different numbers of values")
        both = [[self._wins(place, x, k) for x in (left, right)] for k in range(len(left.terms))]
        return Connective("or", [Connective("and", pair) for pair in both])


def _connected(node: Node, parts: list[Formula]) -> Formula:
    if node.words[0] == "<->":
        neither = [Connective("not", [part]) for part in parts]
        return Connective("or", [Connective("and", parts), Connective("and", neither)])
    if node.words[0] == "->":  # a -> b -> c is a -> (b -> c), and so (a and b) -> c
        parts = [Connective("and", parts[:-1]), parts[-1]]
    return Connective(node.words[0], parts, node.place)
