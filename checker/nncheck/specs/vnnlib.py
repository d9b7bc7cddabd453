"""VNN-LIB queries, versions 1 and 2, about one network. A query describes the unsafe set."""

from __future__ import annotations

import math
import re
from fractions import Fraction
from typing import NamedTuple

from nncheck import limits
from nncheck.errors import BadInput, quoted
from nncheck.formats.fields import parse_rational
from nncheck.formats.files import File, decompressed
from nncheck.formats.sexpressions import Expression, parse_expressions
from nncheck.specs.constraints import Conjunction
from nncheck.specs.formulas import CONSTANT, Naming, Sum, added, all_of, at_most_zero, minus

ELEMENT_TYPES = ("real", "float32")
_FLAT = re.compile(r"([XY])_(0|[1-9][0-9]{0,8})")
_INDEXED = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)?(?:\[([0-9,\s]{0,80})\])?")


class Declared(NamedTuple):
    name: str
    shape: tuple[int, ...]


class Query:
    """The formula is over X_i and Y_j, which number the input and the output in row-major order.

    It keeps the file's nesting, so its size is that of the file. Comparisons are named c1, c2, ...
    and disjunctions d1, d2, ... in the order in which they are read.
    """

    def __init__(self, file: File) -> None:
        try:
            text = decompressed(file, limits.QUERY_BYTES).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise BadInput(f"{file.name}: not UTF-8 text") from None
        self.file, self.source, self.version, self.network_name = file, file.name, 1, ""
        self.declared: dict[str, Declared] = {}
        self.element_type = ""
        """Version 1 has none."""
        self._flat: set[str] = set()
        self.naming, self._terms = Naming(), 0
        parts = []
        for number, command in enumerate(parse_expressions(text, file.name)):
            if command.head == "assert" and len(command.items) == 2:
                parts.append(self._formula(command.items[1], True))
            elif command.head == "vnnlib-version" and number == 0:
                if [item.word for item in command.items[1:]] not in (["<2.0>"], ["<2.0.0>"]):
                    command.fail("only version 2.0 and files without a version are supported")
                self.version = 2
            elif command.head == "declare-const" and self.version == 1:
                self._declare_constant(command)
            elif command.head == "declare-network" and self.version == 2:
                self._declare_network(command)
            else:
                command.fail(
                    f"{quoted(command.head or command.word)} is malformed, or not in this version"
                )
        if not parts:
            raise BadInput(f"{file.name}: it asserts nothing")
        self.formula = all_of(parts)
        for side in "XY" if self.version == 1 else "":
            count = sum(name[0] == side for name in self._flat)
            if any(f"{side}_{index}" not in self._flat for index in range(count)):
                raise BadInput(f"{file.name}: the variables {side}_i are not numbered from 0 on")
            self.declared[side] = Declared(side, (count,))

    def require_fit(self, input_shape: tuple[int, ...], output_shape: tuple[int, ...]) -> None:
        """Axes of size 1 change no variable's place, and a single axis means row-major order."""
        if not self.declared:
            raise BadInput(f"{self.source}: it declares no network")
        for side, shape, what in (("X", input_shape, "input"), ("Y", output_shape, "output")):
            axes, size = [n for n in self.declared[side].shape if n != 1], math.prod(shape)
            if (count := math.prod(axes)) != size:
                raise BadInput(
                    f"{self.source}: it declares {count} {what}s, but the network has {size}"
                )
            if len(axes) > 1 and axes != [n for n in shape if n != 1]:
                raise BadInput(f"{self.source}: its {what} has not the shape {list(shape)}")

    def _spend(self, expression: Expression, *sums: Sum) -> None:
        self._terms += sum(map(len, sums))
        if self._terms > limits.QUERY_TERMS:
            expression.fail(
                f"the query is over the limit of {limits.QUERY_TERMS} operations on terms"
            )

    def _declare_constant(self, command: Expression) -> None:
        words = [item.word for item in command.items[1:]]
        if len(words) != 2 or not _FLAT.fullmatch(words[0]) or words[1] != "Real":
            command.fail("expected (declare-const X_i Real) or (declare-const Y_j Real)")
        if words[0] in self._flat:
            command.fail(f"{words[0]} is declared twice")
        self._flat.add(words[0])

    def _declare_network(self, command: Expression) -> None:
        heads = [item.head for item in command.items[2:]]
        if self.declared or heads != ["declare-input", "declare-output"]:
            command.fail("only one network with one input and one output is supported")
        self.network_name = command.items[1].word
        for side, entry in zip("XY", command.items[2:], strict=True):
            words = [item.word for item in entry.items[1:]]
            if len(words) != 3 or not (words[0].isidentifier() and words[2].startswith("[")):
                entry.fail("expected a name, an element type and a shape such as [1,5]")
            if words[1] not in ELEMENT_TYPES:
                known = " and ".join(ELEMENT_TYPES)
                entry.fail(f"the element type {quoted(words[1])} is not supported, only {known}")
            if self.element_type not in ("", words[1]):
                entry.fail("the input and the output have different element types")
            self.element_type = words[1]
            self.declared[side] = Declared(words[0], _indexed(entry.items[3])[1])
        if self.declared["X"].name == self.declared["Y"].name:
            command.fail("the input and the output have one name")

    def _variable(self, word: Expression) -> str:
        if word.word in self._flat:
            return word.word
        name, indices = _indexed(word)
        for side, (declared, shape) in self.declared.items():
            if name == declared:
                if len(indices) != len(shape) or any(map(int.__ge__, indices, shape)):
                    word.fail(f"{quoted(word.word)} does not fit the shape {list(shape)}")
                place = sum(i * math.prod(shape[axis + 1 :]) for axis, i in enumerate(indices))
                return f"{side}_{place}"
        return word.fail(f"{quoted(word.word)} is not declared")

    def _sum(self, term: Expression) -> Sum:
        if term.word and term.word[0] not in "+-.0123456789":
            return {self._variable(term): Fraction(1)}
        if term.word:
            try:
                return {CONSTANT: parse_rational(term.word.replace("/", " / "))}
            except ValueError as problem:
                term.fail(str(problem))
        if term.head not in ("+", "-", "*", "/") or len(term.items) < 2 + (term.head == "/"):
            term.fail(f"expected a linear term, found {quoted(term.head)}")
        total, *rest = map(self._sum, term.items[1:])
        self._spend(term, total, *rest)
        if term.head == "-" and not rest:
            return added({}, total, -1)
        for other in rest:
            if term.head in "+-":
                added(total, other, 1 if term.head == "+" else -1)
            else:
                total, other = (other, total) if term.head == "*" and any(other) else (total, other)
                factor = other.get(CONSTANT, Fraction(0))
                if any(other) or (term.head == "/" and not factor):
                    term.fail("it is not linear, or divides by zero")
                self._spend(term, total)
                total = added({}, total, factor if term.head == "*" else 1 / factor)
            sizes = (
                max(total[n].denominator, abs(total[n].numerator))
                for n in (other if term.head in "+-" else total)
            )
            if max(sizes, default=0).bit_length() > limits.CONSTANT_BITS:
                term.fail(f"a number is over the limit of {limits.CONSTANT_BITS} bits")
        return total

    def _at_most(self, left: Sum, right: Sum, strict: bool) -> Conjunction:
        return self.naming.comparison(at_most_zero(minus(left, right), strict))

    def _comparison(self, operator: str, left: Sum, right: Sum, holds: bool) -> Conjunction:
        if operator in ("=", "==", "!="):
            equal = holds == (operator != "!=")
            sides = [self._at_most(left, right, not equal), self._at_most(right, left, not equal)]
            return all_of(sides) if equal else self.naming.any_of(sides)
        if operator.startswith(">") == holds:
            left, right = right, left
        return self._at_most(left, right, operator.endswith("=") != holds)

    def _formula(self, formula: Expression, holds: bool) -> Conjunction:
        """The formula, or its negation. Negations are pushed down to the comparisons."""
        head, operands = formula.head, formula.items[1:]
        conjoined = holds == (head not in ("or", "=>"))
        if head == "not" and len(operands) == 1:
            return self._formula(operands[0], not holds)
        if head in ("and", "or") and operands:
            parts = [self._formula(operand, holds) for operand in operands]
        elif head == "=>" and len(operands) == 2:
            parts = [self._formula(operands[0], not holds), self._formula(operands[1], holds)]
        elif (head in ("<", "<=", ">", ">=", "=", "==") and operands[1:]) or (
            head == "!=" and len(operands) == 2
        ):
            sums = list(map(self._sum, operands))
            parts = [
                self._comparison(head, a, b, holds) for a, b in zip(sums, sums[1:], strict=False)
            ]
        else:
            formula.fail(
                f"expected and, or, not or a comparison, found {quoted(head or formula.word)}"
            )
        return all_of(parts) if conjoined else self.naming.any_of(parts)


def _indexed(word: Expression) -> tuple[str, tuple[int, ...]]:
    match = _INDEXED.fullmatch(word.word)
    numbers = (
        [text.strip() for text in match[2].split(",")] if match and (match[2] or "").strip() else []
    )
    if not match or not all(text.isdigit() for text in numbers):
        word.fail(f"{quoted(word.word)} is not a name with indices")
    return match[1] or "", tuple(map(int, numbers))
