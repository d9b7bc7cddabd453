"""Both programs side by side, on all short inputs."""

from __future__ import annotations

import random
import time
from collections import deque
from contextlib import suppress

from nncheck.claims.equal_programs import EqualPrograms
from nncheck.errors import BadInput
from nncheck.specs.program import Values

_WALK = 64
_LARGE = 2**40


class Differ(Exception):
    def __init__(self, tokens: list[int]) -> None:
        self.tokens = tokens


class Runs:
    """A state is the registers of both programs. Breadth first, so short inputs come first."""

    def __init__(self, claim: EqualPrograms) -> None:
        (self._left, self._right), self._alphabet = claim.programs, claim.alphabet
        self._split, self._start = len(self._left.start), self._left.start + self._right.start
        self._origins: dict[Values, tuple[Values, int] | None] = {self._start: None}
        self._waiting, self._large = deque([self._start]), False

    def step(self, state: Values, token: int) -> Values:
        left, right = state[: self._split], state[self._split :]
        return self._left.step(left, token) + self._right.step(right, token)

    def differ(self, state: Values) -> bool:
        return self._left.finish(state[: self._split]) != self._right.finish(state[self._split :])

    def _path(self, state: Values) -> list[int]:
        tokens = []
        while origin := self._origins[state]:
            state, token = origin
            tokens.append(token)
        return tokens[::-1]

    def explore(self, steps: int, deadline: float) -> None:
        """Go on for about so many steps. Raises Differ."""
        for _ in range(max(steps // len(self._alphabet), 2)):
            if not self._waiting or time.monotonic() > deadline:
                return
            state = self._waiting.popleft()
            self._large |= any(abs(value) >= _LARGE for value in state)
            try:
                if self.differ(state):
                    raise Differ(self._path(state))
                for token in self._alphabet:
                    if (after := self.step(state, token)) not in self._origins:
                        self._origins[after] = (state, token)
                        self._waiting.append(after)
            except BadInput:  # a register is too large to run, but not to reason about
                self._large = True

    def all_states(self) -> list[Values] | None:
        """If there are no others, and all are small."""
        return None if self._waiting or self._large else list(self._origins)

    def sample(self, count: int) -> list[Values]:
        """States near and far, and those on walks that each favour other tokens. Raises Differ."""
        known, draw = list(self._origins), random.Random(0)
        states = dict.fromkeys(known[:count] + draw.sample(known, min(count, len(known))))
        for _ in range(count // _WALK * 2):
            state, weights = self._start, [draw.random() ** 4 for _ in self._alphabet]
            tokens = draw.choices(self._alphabet, weights, k=_WALK)
            with suppress(BadInput):
                for length, token in enumerate(tokens, 1):
                    states[state := self.step(state, token)] = None
                    if self.differ(state):
                        raise Differ(tokens[:length])
        return [s for s in states if s == self._start or all(abs(value) < _LARGE for value in s)]

    def shortened(self, tokens: list[int]) -> list[int]:
        """Drop pieces for as long as the programs still differ."""
        size = len(tokens) // 2 if len(tokens) <= 1024 else 0
        while size:
            for at in reversed(range(0, len(tokens), size)):
                fewer = tokens[:at] + tokens[at + size :]
                with suppress(BadInput):
                    tokens = fewer if self._left(fewer) != self._right(fewer) else tokens
            size //= 2
        return tokens
