"""Evidence about two programs: an invariant with its trees, or an input where they differ."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from nncert.programs.candidates import Candidates
from nncert.programs.horn import spacer
from nncert.programs.pruning import Induction
from nncert.programs.runs import Differ, Runs
from nncert.search.cases import Exhausted, Solution
from nncert.search.integers import IntegerSolver
from nncheck import limits
from nncheck.claims.equal_programs import EqualPrograms
from nncheck.errors import BadInput

_FIRST_STEPS = 10**4
_MORE_STEPS = 4 * 10**5
_SAMPLES = 300
_LISTED_STATES = 400
_ACROSS = re.compile(r"(left|right)\.\w+ == (?!.*(\1\.| or )).*")
"""A register that the other program's registers give. These few guesses are often enough."""


class Attempt(NamedTuple):
    evidence: dict[str, Any]
    remark: str = ""
    """Why the checker will reject it."""


def _proof(claim: EqualPrograms, lines: Sequence[str], solver: IntegerSolver) -> Attempt:
    invariant, remarks = [claim.condition(line, "the invariant") for line in lines], []

    def tree(part: str, token: int = 0) -> dict[str, Any]:
        try:
            return solver.tree(claim.failures(invariant, part, token))
        except Solution as solution:
            state = ", ".join(f"{name} = {solution.point.get(name, 0)}" for name in claim.registers)
            words = {
                "start": "the invariant is false at the start",
                "step": f"the invariant holds at {state}, but not after the token {token}",
                "finish": f"the invariant holds at {state}, but the results differ there",
            }
            remarks.append(words[part])
            return {"core": [], "multipliers": []}

    evidence = {
        "invariant": list(lines),
        "start": tree("start"),
        "step": {str(token): tree("step", token) for token in claim.alphabet},
        "finish": tree("finish"),
    }
    return Attempt(evidence, remarks[0] if remarks else "")


def _listed(claim: EqualPrograms, runs: Runs) -> list[str] | None:
    """If the reachable states are few, they are an invariant: a line for each value of a prefix."""
    states, names = runs.all_states(), claim.registers
    if states is None or len(states) > _LISTED_STATES:
        return None
    following: dict[tuple[int, ...], dict[int, None]] = {}
    for state in sorted(states):
        for k, value in enumerate(state):
            following.setdefault(state[:k], {})[value] = None
    lines = [
        "".join(f"{name} != {value} or " for name, value in zip(names, prefix, strict=False))
        + f"{names[len(prefix)]} in ({', '.join(map(str, values))})"
        for prefix, values in following.items()
    ]
    fits = max(map(len, lines), default=0) <= limits.LINE_CHARACTERS
    return lines if fits and len(lines) <= limits.PROGRAM_LINES else None


def _invariant(
    claim: EqualPrograms, runs: Runs, solver: IntegerSolver, deadline: float
) -> list[str]:
    """Pruned guesses are quick and read well. What survives of them also helps Spacer."""
    lines: list[str] = []
    guesses: list[str] = []
    with suppress(BadInput):  # a constant of the programs is too long for a guess
        guesses = Candidates(claim, runs.sample(_SAMPLES)).lines()
    for tried in ([line for line in guesses if _ACROSS.fullmatch(line)], guesses):
        with suppress(Exhausted, BadInput):
            induction = Induction(
                claim, tried, IntegerSolver((time.monotonic() * 3 + deadline) / 4)
            )
            lines = induction.inductive_part(runs)
            if (needed := induction.needed(lines)) is not None:
                return needed
    runs.explore(_MORE_STEPS, (time.monotonic() * 3 + deadline) / 4)
    listed = _listed(claim, runs)
    try:
        lines += spacer(claim, lines, min(deadline, time.monotonic() + 2) if listed else deadline)
    except Exhausted:
        if listed is None:
            raise
        return listed
    try:
        needed = Induction(claim, lines, solver).needed(lines)
    except BadInput:  # its lines are over the limits of the language
        raise Exhausted from None
    return lines if needed is None else needed


def find(claim: EqualPrograms, given: Sequence[str] | None, deadline: float) -> Attempt:
    runs, solver = Runs(claim), IntegerSolver(deadline)
    try:
        runs.explore(_FIRST_STEPS, deadline)
        if given is not None:
            return _proof(claim, given, solver)
        attempt = _proof(claim, _invariant(claim, runs, solver, deadline), solver)
        return Attempt({}) if attempt.remark else attempt
    except Differ as difference:
        tokens = runs.shortened(difference.tokens)
        with suppress(BadInput):  # on it a register is too large for the checker to run
            if claim.programs[0](tokens) != claim.programs[1](tokens):
                return Attempt({"counterexample": tokens})
        return Attempt({})
    except Exhausted:
        return Attempt({})
