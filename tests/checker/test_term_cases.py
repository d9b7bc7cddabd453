"""A program's system has just one solution for each state: what the interpreter computes."""

import math
import random

import pytest

from nncert.search.integers import IntegerSolver
from nncheck.specs.term_cases import TermCases, constant
from random_programs import pair, program


@pytest.mark.parametrize("seed", range(60))
def test_the_system_agrees_with_the_interpreter(seed):
    claim, draw = pair(program(seed), program(-1 - seed)), random.Random(seed)
    solver, left = IntegerSolver(math.inf), claim.programs[0]
    for part, token in [("step", 0), ("step", 5), ("finish", 0)] * 2:
        values = [draw.randint(-9, 9) for _ in claim.registers]
        own = tuple(values[: len(left.start)])
        expected = left.step(own, token) if part == "step" else left.finish(own)
        cases = TermCases()
        state = claim.state(cases)
        fixed = [
            cases.compared(x, "==", constant(v))
            for x, v in zip(state.values(), values, strict=True)
        ]
        pairs = list(zip(claim.run(cases, part, state, token)[0], expected, strict=True))
        right = [cases.compared(x, "==", constant(v)) for x, v in pairs]
        wrong = cases.some(cases.compared(x, "!=", constant(v)) for x, v in pairs)
        assert isinstance(solver.decide(cases.system(fixed + right).formula), dict)
        assert isinstance(solver.decide(cases.system([*fixed, wrong]).formula), list)


@pytest.mark.parametrize("seed", range(30))
def test_constants_fold_as_the_interpreter_computes(seed):
    claim = pair(program(seed), program(seed))
    left, state = claim.programs[0], claim.run(TermCases(), "start", {})[0]
    assert state == list(map(constant, left.start))
    for token in (1, 0, 5, 1):
        state = claim.run(
            TermCases(), "step", dict(zip(claim.registers, state * 2, strict=True)), token
        )[0]
    results = claim.run(TermCases(), "finish", dict(zip(claim.registers, state * 2, strict=True)))[
        0
    ]
    assert results == list(map(constant, left([1, 0, 5, 1])))
