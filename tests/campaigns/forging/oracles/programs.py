"""Programs, run by Python itself."""

import ast
from functools import lru_cache
from itertools import count, islice, product

from campaigns.forging.oracles.opinions import Opinion, dug

_INPUTS = 400
_RUN = 9


def token_set(value):
    return sorted(range(value["start"], value["stop"]) if isinstance(value, dict) else value)


def _source(lines):
    return "def run(tokens):\n" + "".join(f"    {line}\n" for line in lines)


@lru_cache(maxsize=256)
def _compiled(source):
    scope = {"__builtins__": {"min": min, "max": max, "abs": abs}}
    exec(source, scope)
    return scope["run"]


def program(lines):
    return _compiled(_source(lines))


def same_text(a, b):
    return ast.dump(ast.parse(_source(a))) == ast.dump(ast.parse(_source(b)))


class EqualPrograms(Opinion):
    """On the shortest inputs, and on two runs of equal tokens."""

    complete = False

    def __init__(self, claim):
        self._alphabet = token_set(claim["alphabet"])
        self._left, self._right = program(claim["left"]), program(claim["right"])

    def _differ(self, tokens):
        return self._left(tokens) != self._right(tokens)

    def search(self):
        short = (x for length in count() for x in product(self._alphabet, repeat=length))
        runs = product(self._alphabet[:3], self._alphabet[:3], range(_RUN), range(_RUN))
        inputs = [*islice(short, _INPUTS if self._alphabet[1:] else 40)]
        return not any(map(self._differ, inputs + [(a,) * i + (b,) * j for a, b, i, j in runs]))

    def witnessed(self, evidence):
        tokens = dug(evidence, "counterexample")
        known = isinstance(tokens, list) and all(token in self._alphabet for token in tokens)
        return known and self._differ(tokens)
