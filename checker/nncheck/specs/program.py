"""The interpreter for programs: start, one step for each token, finish. It always terminates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from operator import itemgetter

from nncheck import limits
from nncheck.errors import BadInput
from nncheck.formats.fields import Field
from nncheck.specs.expressions import COMPARISONS, Term
from nncheck.specs.statements import Assign, Block, Return, parse_program

Registers = dict[str, int]
Values = tuple[int, ...]
_Getter = Callable[[Registers], int]
_Action = Callable[[Registers], Values | None]


class Program:
    def __init__(self, field: Field) -> None:
        """Read a program from a list of lines."""
        self.place = field.place
        self.syntax = syntax = parse_program([line.text() for line in field.items()], self.place)
        self._step_action = self._block(syntax.step)
        self._finish_action = self._block(syntax.finish)
        registers: Registers = {}
        self._block(syntax.start)(registers)
        self.start = tuple(registers[name] for name in syntax.registers)
        # Both are pure functions, and the inputs of a domain meet the same states again and again.
        self.step = lru_cache(maxsize=2**14)(self._run_step)
        self.finish = lru_cache(maxsize=2**14)(self._run_finish)

    def state(self, tokens: Sequence[int]) -> Values:
        """The registers after these tokens, in the order of `syntax.registers`."""
        return reduce(self.step, tokens, self.start)

    def __call__(self, tokens: Sequence[int]) -> Values:
        return self.finish(self.state(tokens))

    def _run_step(self, state: Values, token: int) -> Values:
        registers = dict(zip(self.syntax.registers, state, strict=True))
        registers[self.syntax.token] = token
        self._step_action(registers)
        return tuple(registers[name] for name in self.syntax.registers)

    def _run_finish(self, state: Values) -> Values:
        result = self._finish_action(dict(zip(self.syntax.registers, state, strict=True)))
        if result is None:
            raise BadInput(f"{self.place}: the program ended without `return`")
        return result

    def _block(self, block: Block) -> _Action:
        actions: list[_Action] = []
        for statement in block:
            if isinstance(statement, Assign):
                actions.append(self._assignment(statement.register, compiled(statement.value)))
            elif isinstance(statement, Return):
                actions.append(_return([compiled(term) for term in statement.values]))
            else:
                cases = [(compiled(test), self._block(body)) for test, body in statement.branches]
                actions.append(_branch(cases, self._block(statement.otherwise)))

        def run(registers: Registers) -> Values | None:
            for action in actions:
                if (result := action(registers)) is not None:
                    return result
            return None

        return run

    def _assignment(self, name: str, value: _Getter) -> _Action:
        def run(registers: Registers) -> None:
            registers[name] = value(registers)
            if registers[name].bit_length() > limits.REGISTER_BITS:
                bits = limits.REGISTER_BITS
                raise BadInput(f"{self.place}: '{name}' grows over the limit of {bits} bits")

        return run


def _return(values: list[_Getter]) -> _Action:
    return lambda registers: tuple(value(registers) for value in values)


def _branch(cases: list[tuple[_Getter, _Action]], otherwise: _Action) -> _Action:
    def run(registers: Registers) -> Values | None:
        return next((body for test, body in cases if test(registers)), otherwise)(registers)

    return run


def compiled(term: Term) -> _Getter:
    """`//` rounds down and `%` is never negative, as in Python."""
    parts, detail = [compiled(operand) for operand in term.operands], term.detail

    def compare(registers: Registers) -> bool:
        values = [part(registers) for part in parts]
        return all(COMPARISONS[word](*values[i : i + 2]) for i, word in enumerate(detail))

    meanings: dict[str, _Getter] = {
        "number": lambda _: int(detail),
        "register": itemgetter(detail),
        "+": lambda r: sum([part(r) for part in parts]),
        "*": lambda r: parts[0](r) * int(detail),
        "//": lambda r: parts[0](r) // int(detail),
        "%": lambda r: parts[0](r) % int(detail),
        "min": lambda r: min([part(r) for part in parts]),
        "max": lambda r: max([part(r) for part in parts]),
        "abs": lambda r: abs(parts[0](r)),
        "if": lambda r: parts[1](r) if parts[0](r) else parts[2](r),
        "compare": compare,
        "in": lambda r: parts[0](r) in [part(r) for part in parts[1:]],
        "and": lambda r: all(part(r) for part in parts),
        "or": lambda r: any(part(r) for part in parts),
        "not": lambda r: not parts[0](r),
    }
    return meanings[term.kind]
