"""Split trees about a network, read from bulk evidence in preorder.

A node is some steps that tighten bounds, and then a split or a leaf. A branch that passes holds no
input that satisfies the query. Children start from a copy of their parent's bounds, so what is
assumed or proved in one branch is never seen in another.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from typing import BinaryIO, NamedTuple

from nncheck import limits
from nncheck.arithmetic.decimals import below
from nncheck.arithmetic.vectors import Interval
from nncheck.errors import Rejected, quoted
from nncheck.formats.fields import Field, parse_json
from nncheck.formats.msgpack import read_records
from nncheck.models.network import Network
from nncheck.models.network_cases import network_system
from nncheck.proofs.bound_steps import Steps, read_hints
from nncheck.proofs.bounds import Bounds
from nncheck.proofs.tree import check_infeasible
from nncheck.specs.constraints import Conjunction, System
from nncheck.specs.formulas import input_box, on_one_input

MULTIPLIER_UNIT = 2**20
_SHARES_EACH = 16


class Branch:
    """What is known at a node. Bounds are made when they are first needed."""

    def __init__(
        self, network: Network, bits: int, scope: Conjunction, bounds: Bounds | None = None
    ) -> None:
        self._network, self._bits, self.scope, self._bounds = network, bits, scope, bounds

    def _box(self) -> list[Interval] | None:
        pairs = list(
            zip(*input_box(self.scope.constraints, self._network.layers[0].size), strict=True)
        )
        box = [Interval(a, b) for a, b in pairs if a is not None and b is not None]
        return box if len(box) == len(pairs) else None

    def bounds(self) -> Bounds:
        if self._bounds is None:
            box = self._box()
            if box is None:
                raise Rejected("bounds need a range for every input")
            self._bounds = Bounds(self._network, box, self._bits)
        return self._bounds

    def cases(self, name: str) -> list[Later]:
        """Some case holds. One that narrows the box gets new bounds, and so forgets splits."""
        if name not in self.scope.disjunctions:
            raise Rejected(f"the disjunction {quoted(name)} is not in scope")
        return [partial(self._case, case) for case in self.scope.disjunctions[name]().values()]

    def _case(self, case: Conjunction) -> Branch:
        kept = self._bounds.copy() if self._bounds and not narrows_box(case) else None
        return Branch(self._network, self._bits, self.scope.extended(case), kept)

    def halves(self, record: dict[str, Field]) -> list[Later]:
        """A neuron is at most some number, or at least that number."""
        layer, neuron = record["split"].items(2)
        index = layer.integer(0, len(self._network.layers) - 1)
        place, at = neuron.integer(0, self._network.layers[index].size - 1), record["at"].rational()
        halves = [self.bounds().assuming(index, place, at, above) for above in (False, True)]
        return [partial(Branch, self._network, self._bits, self.scope, half) for half in halves]

    def system(self) -> System:
        bounds = self.bounds() if self._bounds or self._box() else None
        variables, formula = network_system(self._network, bounds, self._bits)
        return System(variables, formula.extended(self.scope))

    def require_empty(self, field: Field) -> None:
        size = self._network.layers[0].size
        lower, upper = (
            ends[field.integer(0, size - 1)] for ends in input_box(self.scope.constraints, size)
        )
        if lower is None or upper is None or lower <= upper:
            raise Rejected(f"the range of X_{field.value} is not empty")

    def require_contradiction(self, record: dict[str, Field]) -> None:
        """Constraints times non-negative numbers add up to `form <= bound`, yet the form is larger.

        A multiple of a neuron may join the form, if the bound gains the most that it can be.
        """
        bounds, layers = self.bounds(), self._network.layers
        form: dict[tuple[int, int], Fraction] = {}
        bound = Fraction(0)
        for name, field in record["constraints"].entries().items():
            multiplier = Fraction(field.integer(-(2**62), 2**62), MULTIPLIER_UNIT)
            if name not in self.scope.constraints:
                raise Rejected(f"the constraint {quoted(name)} is not in scope")
            if multiplier < 0:
                raise Rejected(f"the multiplier of {quoted(name)} is negative ({multiplier})")
            terms, _, limit = self.scope.constraints[name]
            bound = bounded(bound + multiplier * limit)
            for variable, coefficient in terms.items():
                key = (len(layers) - 1 if variable[0] == "Y" else 0, int(variable[2:]))
                form[key] = bounded(form.get(key, 0) + multiplier * coefficient)
        for entry in record["neurons"].items():
            layer, neuron, field = entry.items(3)
            index = layer.integer(0, len(layers) - 1)
            key = (index, neuron.integer(0, layers[index].size - 1))
            multiplier = Fraction(field.integer(-(2**62), 2**62), MULTIPLIER_UNIT)
            form[key] = form.get(key, 0) + multiplier
            bound += multiplier * bounds.interval(*key)[multiplier > 0]
        least = bounds.least(form, read_hints(record["hints"], self._network, len(layers) - 1, 1))
        if least <= bound:
            raise Rejected(f"the margin {below(least - bound, 6)} is no contradiction")


Later = Callable[[], Branch]
"""A branch that is made when its turn comes, so that waiting ones take no memory."""


def bounded(number: Fraction, bits: int = limits.PROOF_BITS) -> Fraction:
    if number.denominator.bit_length() > bits:
        raise Rejected(f"a sum is over the limit of {bits} bits")
    return number


def narrows_box(case: Conjunction) -> bool:
    return any(map(on_one_input, case.constraints.values()))


class Share(NamedTuple):
    """Each worker replays the top of the tree, and the small subtrees go round in turn."""

    number: int = 0
    workers: int = 1


class Checked(NamedTuple):
    leaves: int
    top: str
    """A hash of the records that every worker reads. Their shares make one tree if they agree."""


class _Pending(NamedTuple):
    branch: Later
    start: int
    stop: int
    mine: bool


def _children(
    last: Field, branch: Branch, start: int, stop: int
) -> Iterator[tuple[Later, int, int]]:
    """The checker derives the children itself, and their bytes must tile what is left."""
    if "cases" in last.entries():
        record = last.record("cases", "sizes")
        branches = branch.cases(record["cases"].text())
    else:
        record = last.record("split", "at", "sizes")
        branches = branch.halves(record)
    sizes = [size.integer(1, stop) for size in record["sizes"].items()]
    if len(sizes) != len(branches) or start + sum(sizes) != stop:
        raise Rejected(f"{len(branches)} cases have {len(sizes)} subtrees, or those leave a gap")
    for child, size in zip(branches, sizes, strict=True):
        yield child, start, (start := start + size)


def _close(last: Field, branch: Branch) -> int:
    if "exact" in last.entries():
        text = last.record("exact")["exact"].text()
        return check_infeasible(
            branch.system(), parse_json(text.encode("ascii", "replace"), last.place)
        )
    if "empty" in last.entries():
        branch.require_empty(last.record("empty")["empty"])
    else:
        branch.require_contradiction(last.record("constraints", "neurons", "hints"))
    return 1


def check_branches(
    network: Network,
    root: Branch,
    bulk: BinaryIO,
    name: str,
    span: tuple[int, int],
    share: Share,
    tick: Callable[[int], None],
) -> Checked:
    """Raise Rejected unless this share of the tree passes."""
    top, size = hashlib.sha256(), span[1] - span[0]
    stack, leaves, small = [_Pending(lambda: root, *span, share.workers == 1)], 0, 0
    while stack:
        later, start, stop, mine = stack.pop()
        if not mine and stop - start <= size // (_SHARES_EACH * share.workers):
            small += 1
            if not (mine := small % share.workers == share.number):
                continue
        try:
            branch, steps = later(), Steps(network)
            for record in read_records(bulk, start, stop, name):
                tick(bulk.tell())
                if not mine:
                    top.update(ascii((start, bulk.tell(), record.value)).encode())
                if "layer" not in record.entries():
                    break
                steps.replay(branch.bounds(), record)
            else:
                raise Rejected("the branch ends without a leaf")
            if "sizes" in record.entries():
                children = list(_children(record, branch, bulk.tell(), stop))
                stack += [_Pending(*child, mine) for child in reversed(children)]
            elif bulk.tell() != stop:
                raise Rejected("records follow a leaf")
            elif mine or share.number == 0:
                leaves += _close(record, branch)
        except Rejected as problem:
            raise Rejected(f"the branch at byte {start}: {problem}") from None
        if len(stack) > limits.OPEN_BRANCHES:
            record.fail(f"the open branches are over the limit of {limits.OPEN_BRANCHES}")
    return Checked(leaves, top.hexdigest())
