"""From a number to a mutant. A mutation is a function that changes a case in place.

One that does not fit the case raises, as a rule on a key that the case lacks, and another is drawn.
"""

from functools import cache
from random import Random
from typing import NamedTuple

import numpy as np
from msgpack import UnpackException

from campaigns.forging.cases import Case, seed, seed_names
from campaigns.forging.mutations import evidence, files, statements

OF_STATEMENTS = statements.MUTATIONS | files.MUTATIONS
OF_EVIDENCE = evidence.MUTATIONS
FAMILY = 4
"""So many neighbouring mutants share a statement, and try different evidence on it."""
_UNFIT = (LookupError, StopIteration, TypeError, ValueError, AttributeError, ArithmeticError)
_DRAWS = 30


class Mutant(NamedTuple):
    seed: str
    changes: list[str]
    case: Case


def _changed(draw, mutant, mutations, count):
    for _ in range(count):
        for mutation in draw.choices(list(mutations), list(mutations.values()), k=_DRAWS):
            case = mutant.case.copy()
            try:
                with np.errstate(all="ignore"):
                    mutation(draw, case)
                case.pin()
            except (*_UNFIT, UnpackException):
                continue
            if (case.files, case.body) != (mutant.case.files, mutant.case.body):
                mutant = Mutant(mutant.seed, [*mutant.changes, mutation.__name__], case)
                break
    return mutant


@cache
def _rota(prefix):
    """Each seed once, and more often if it has a proof to tamper with."""
    names = [name for name in seed_names() if name.startswith(prefix)]
    sizes = [
        len(str(seed(name).body["evidence"])) + len(seed(name).files.get("bulk", b""))
        for name in names
    ]
    return names + [name for name, size in zip(names, sizes, strict=True) if size > 200] * 2


def mutant(number, campaign=0, seeds=""):
    family, member = divmod(number, FAMILY)
    name = _rota(seeds)[family % len(_rota(seeds))]
    start, own = Mutant(name, [], seed(name)), Random(f"{campaign} {number}")
    if not any(start.case.body["evidence"]):
        changed = _changed(own, start, OF_STATEMENTS, own.choice([1, 1, 2, 3]))
        return _changed(own, changed, OF_EVIDENCE, member == 1)
    shared = Random(f"{campaign} family {family}")
    changed = _changed(shared, start, OF_STATEMENTS, shared.choice([0, 1, 1, 1, 1, 2, 2, 3]))
    count = own.choice([1, 1, 1, 2, 3]) if member or not changed.changes else 0
    return _changed(own, changed, OF_EVIDENCE, count)
