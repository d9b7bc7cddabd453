"""A contract: named inputs and outputs, definitions, assumptions, and constraints."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from nncheck import limits
from nncheck.errors import BadInput, quoted
from nncheck.specs.contract_syntax import Line, Node, Place, show_line
from nncheck.specs.contract_values import FUNCTIONS, Connective, Definition, Formula, Meanings

CONSTRAINTS = ("", "exists")
"""Their headings."""


class Premise(NamedTuple):
    formula: Formula
    place: Place


class Clause(NamedTuple):
    """One constraint."""

    line: Line
    sought: Formula
    """What an example of an `exists` meets, or a counterexample of any other constraint."""
    premises: Sequence[Premise]
    """Each must be met by some input, or a part of the constraint says nothing."""

    @property
    def exists(self) -> bool:
        return self.line.heading == "exists"

    @property
    def name(self) -> str:
        return self.line.name.words[0] if self.line.name else ""


class Contract:
    def __init__(self, lines: Sequence[Line], source: str) -> None:
        self.source, self.meanings = source, Meanings()
        self.labels: dict[str, list[str]] = {"X": [], "Y": []}
        """What the contract calls X_i and Y_j."""
        self.clauses: list[Clause] = []
        self._lines = lines
        self._assumed: list[Premise] = []
        if len(lines) > limits.CONTRACT_LINES:
            raise BadInput(f"{source}: it is over the limit of {limits.CONTRACT_LINES} lines")
        for line in lines:
            if line.heading in ("inputs", "outputs"):
                for node in line.body.operands:
                    self._declare("X" if line.heading == "inputs" else "Y", node)
            elif line.heading == "let" and line.name:
                self._define(line.name, line.body)
            elif line.heading == "assume":
                if self.clauses:
                    line.body.place.fail("an assumption holds for all constraints, so put it first")
                self._assumed.append(Premise(self._formula(line.body), line.body.place))
            else:
                self._constrain(line)
        self.assumed_at = [premise.place for premise in self._assumed]
        if not self.clauses:
            raise BadInput(f"{source}: it has no constraint")

    def preamble(self) -> list[str]:
        """All but the constraints, in a fixed order."""
        lines = []
        for heading in ("inputs", "outputs"):
            names = [
                x for line in self._lines if line.heading == heading for x in line.body.operands
            ]
            lines += [Line(heading, Node("list", (), tuple(names)))] * bool(names)
        lines += [
            line for kind in ("let", "assume") for line in self._lines if line.heading == kind
        ]
        return list(map(show_line, lines))

    def require_fit(self, inputs: int, outputs: int) -> None:
        for side, size, what in (("X", inputs, "inputs"), ("Y", outputs, "outputs")):
            if (count := len(self.labels[side])) != size:
                lines = [line for line in self._lines if line.heading == what] or self._lines
                lines[-1].body.place.fail(f"it declares {count} {what}, but the network has {size}")

    def _new_name(self, node: Node, taken: Collection[str]) -> str:
        (name,) = node.words
        if name in FUNCTIONS or name in taken:
            node.place.fail(f"the name {quoted(name)} is already taken")
        return name

    def _declare(self, side: str, node: Node) -> None:
        head = node.operands[0] if node.kind == "index" else node
        if head.kind != "name" or (head is not node and node.operands[1].kind != "number"):
            node.place.fail("expected a name, or a vector such as x[3]")
        name, labels = self._new_name(head, self.meanings.names), self.labels[side]
        size = 1 if head is node else self.meanings.whole(node.operands[1], {}, 1, limits.ELEMENTS)
        self.meanings.spend(node.place, size)
        self.meanings.names[name] = [
            {f"{side}_{len(labels) + k}": Fraction(1)} for k in range(size)
        ]
        labels += [name] if head is node else [f"{name}[{k}]" for k in range(size)]

    def _define(self, head: Node, body: Node) -> None:
        """A body can use only earlier names, so no definition is recursive."""
        name, parameters = self._new_name(head, self.meanings.names), dict[str, None]()
        for parameter in head.operands:
            parameters[self._new_name(parameter, parameters)] = None
        self._require_known(body, parameters)
        self.meanings.names[name] = Definition(list(parameters), body)

    def _require_known(self, node: Node, parameters: Collection[str]) -> None:
        if node.kind in ("name", "call"):
            (name,) = node.words
            if name in FUNCTIONS and node.kind == "name":
                node.place.fail(f"{name} is a function; write {name}(...)")
            if not (name in FUNCTIONS or name in parameters or name in self.meanings.names):
                node.place.fail(f"{quoted(name)} is not an input, an output or an earlier `let`")
        for operand in node.operands:
            self._require_known(operand, parameters)

    def _formula(self, body: Node) -> Formula:
        self._require_known(body, ())
        return self.meanings.formula(body, {})

    def _constrain(self, line: Line) -> None:
        formula, place = self._formula(line.body), line.body.place
        if line.name and line.name.words[0] in (clause.name for clause in self.clauses):
            line.name.place.fail(f"two constraints have the name {quoted(line.name.words[0])}")
        assumed = Connective("and", [premise.formula for premise in self._assumed])
        premises = [Premise(assumed, self._assumed[-1].place if self._assumed else place)]
        if line.heading != "exists":
            premises = list(self._premises(formula, assumed, place, 0)) or premises
            formula = Connective("not", [formula])
        elif isinstance(formula, Connective) and formula.kind == "->":
            place.fail("any input outside its premise would be an example; write `and` for '->'")
        if len(premises) + sum(len(clause.premises) for clause in self.clauses) > limits.PREMISES:
            place.fail(
                f"the contract is over the limit of {limits.PREMISES} constraints and premises"
            )
        self.clauses.append(Clause(line, Connective("and", [assumed, formula]), premises))

    def _premises(
        self, formula: Formula, known: Formula, at: Place, depth: int
    ) -> Iterator[Premise]:
        """Of the implications that the formula asserts, the innermost with all that leads there."""
        self.meanings.spend(at, 1)
        if depth > limits.QUERY_DEPTH:
            at.fail(f"with its definitions it is nested over {limits.QUERY_DEPTH} deep")
        if isinstance(formula, Connective) and formula.kind == "and":
            for part in formula.parts:
                yield from self._premises(part, known, at, depth + 1)
        elif isinstance(formula, Connective) and formula.kind == "->":
            known = Connective("and", [known, formula.parts[0]])
            inner = list(self._premises(formula.parts[1], known, at, depth + 1))
            yield from inner or [Premise(known, formula.place)]
