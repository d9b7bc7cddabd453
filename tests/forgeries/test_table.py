"""The table is complete, and says what the tests do."""

import importlib
import inspect
import pkgutil
from collections import Counter

import pytest

import forgeries
import nncheck
from campaigns.forging.cases import seed_names
from campaigns.forging.oracles import ORACLES
from forgeries.forged import Forged
from forgeries.kinds import ALL, NETWORKS
from forgeries.table import REASONS, TESTED, cells


def members(package, prefix=""):
    for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        name = found.name.rpartition(".")[2]
        if name.startswith(prefix) and name != "__main__":
            yield from vars(importlib.import_module(found.name)).values()


def test_every_kind_that_the_checker_knows_has_a_column():
    classes = [x for x in members(nncheck) if inspect.isclass(x) and ".claims." in x.__module__]
    known = {x.kind for x in classes if isinstance(getattr(x, "kind", None), str)}
    for kind in {kind.split()[-1] for kind in NETWORKS} | {"equivalence", "equal_programs"}:
        case = Forged(kind)
        case.statement["arithmetic"] = "float32"
        known |= {f"float32 {kind}"} if case.check().verdict != "error" else set()
    assert sorted(ALL) == sorted(known) == sorted(ORACLES)


@pytest.mark.parametrize("kind", ALL)
def test_each_kind_has_seeds_of_both_verdicts(kind):
    for verdict in ("proved", "refuted"):
        assert any(name.startswith(f"{kind}/{verdict}/") for name in seed_names())
    Forged(kind).expect("proved")


def test_each_cell_is_tested_or_has_a_reason():
    tests = [test for test in members(forgeries, "test_") if inspect.isfunction(test)]
    tests = [test for test in tests if hasattr(test, "cells")]
    assert all("forged" in inspect.signature(test).parameters for test in tests)
    assert {mark.name for test in tests for mark in test.pytestmark} <= {"parametrize", "skipif"}
    counts, table = Counter(cell for test in tests for cell in test.cells), cells()
    assert set(table) == {(number, kind) for number in range(1, 21) for kind in ALL}
    assert {cell for cell, mark in table.items() if mark == TESTED} == set(counts)
    assert set(table.values()) == {TESTED, *REASONS}
