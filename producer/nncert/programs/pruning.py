"""From guesses to an invariant: the largest inductive part (Houdini), then what the proof needs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import repeat

from nncert.programs.runs import Runs
from nncert.search.cases import Exhausted
from nncert.search.integers import IntegerSolver
from nncheck.claims.equal_programs import EqualPrograms
from nncheck.errors import BadInput
from nncheck.specs.constraints import Conjunction
from nncheck.specs.expressions import Term
from nncheck.specs.program import compiled
from nncheck.specs.term_cases import TermCases, Truth

_LINE = "line "
_SAME = re.compile(r"left\.\w+ == right\.\w+")


class Induction:
    """The formulas of the induction, made once, so that any choice of lines can be tried."""

    def __init__(self, claim: EqualPrograms, lines: Sequence[str], solver: IntegerSolver) -> None:
        self._claim, self._solver = claim, solver
        self._terms = {line: claim.condition(line, "a guess") for line in lines}
        self._stages: dict[int | None, _Stage] = {}

    def _stage(self, token: int | None) -> _Stage:
        if token not in self._stages:
            self._stages[token] = _Stage(self._claim, self._terms, token)
        return self._stages[token]

    def _ask(
        self, token: int | None, known: Sequence[str], goals: Sequence[str]
    ) -> dict[str, int] | list[str]:
        """A state that meets the known lines and then fails, or those of them that rule it out."""
        answer = self._solver.decide(self._stage(token).formula(known, goals))
        if isinstance(answer, list):
            return [line for line in known if _LINE + line in answer]
        return {name: int(answer.get(name, 0)) for name in self._claim.registers}

    def inductive_part(self, runs: Runs) -> list[str]:
        registers, tests = self._claim.registers, {k: compiled(v) for k, v in self._terms.items()}
        lines, settled, alphabet = list(tests), 0, self._claim.alphabet
        turn = 0
        while settled < len(alphabet) and lines:
            state = self._ask(alphabet[turn % len(alphabet)], lines, lines)
            if isinstance(state, list):
                settled, turn = settled + 1, turn + 1
                continue
            settled, before = 0, len(lines)
            with suppress(BadInput):
                after = runs.step(tuple(state.values()), alphabet[turn % len(alphabet)])
                values = dict(zip(registers, after, strict=True))
                lines = [line for line in lines if tests[line](values)]
            if len(lines) == before:
                raise Exhausted  # the state is too large to run
        return lines

    def needed(self, lines: Sequence[str]) -> list[str] | None:
        """Of inductive lines, a few that give equal results and keep each other, if any do."""
        if isinstance(self._ask(None, lines, []), dict):
            return None
        kept = [line for line in lines if _SAME.fullmatch(line)]  # they shorten the trees
        kept += self._support(None, kept, lines, [])
        for line in kept:  # it grows meanwhile
            for token in self._claim.alphabet:
                kept += self._support(token, kept, lines, [line])
        return [line for line in lines if line in kept]

    def _support(
        self, token: int | None, kept: Sequence[str], lines: Sequence[str], goals: Sequence[str]
    ) -> list[str]:
        """The fewest more lines that are seen to be enough, preferring early ones."""
        others = [line for line in lines if line not in kept]
        for count in _growing(len(others)):
            core = self._ask(token, [*kept, *others[:count]], goals)
            if isinstance(core, list):
                break
        more = [line for line in core if line not in kept]
        for line in reversed(more):
            fewer = [other for other in more if other != line]
            more = fewer if isinstance(self._ask(token, [*kept, *fewer], goals), list) else more
        return more


def _growing(most: int) -> Iterator[int]:
    yield from (count for count in (0, 8, 32, 128) if count < most)
    yield most


class _Stage:
    """A step on one token, or with None the finish."""

    def __init__(self, claim: EqualPrograms, terms: Mapping[str, Term], token: int | None) -> None:
        cases = self._cases = TermCases()
        state = claim.state(cases)
        left, right = claim.run(cases, "finish" if token is None else "step", state, token or 0)
        self._before = {line: cases.truth(term, state) for line, term in terms.items()}
        if token is None:
            self._wrong = {"": cases.some(map(cases.compared, left, repeat("!="), right))}
        else:
            after = dict(zip(claim.registers, left + right, strict=True))
            self._wrong = {line: cases.truth(term, after, False) for line, term in terms.items()}

    def formula(self, known: Sequence[str], goals: Sequence[str]) -> Conjunction:
        """Each known line is one named fact, so that a core names lines."""
        wrong = self._cases.some(self._wrong[goal] for goal in goals or [""])
        named = {_LINE + line: partial(_only, self._before[line]) for line in known}
        return self._cases.system([Conjunction({}, named), wrong]).formula


def _only(truth: Truth) -> dict[str, Conjunction]:
    return {"1": truth} if truth else {}
