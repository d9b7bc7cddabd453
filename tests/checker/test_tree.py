"""The proof rule, with a bad proof beside each good one."""

import re

import pytest

from nncheck.errors import BadInput, Rejected
from nncheck.proofs.tree import check_infeasible
from nncheck.specs.constraints import Conjunction, Constraint, System, Variable
from support import field

VARIABLES = {"x": Variable(), "b": Variable(0, 1), "n": Variable(integer=True)}
FACTS = {
    "x<=0": Constraint({"x": 1}, "<="),
    "x>=0": Constraint({"x": -1}, "<="),
    "x>0": Constraint({"x": -1}, "<"),
    "x>=1": Constraint({"x": -1}, "<=", -1),
    "x<=5": Constraint({"x": 1}, "<=", 5),
    "x=2": Constraint({"x": 1}, "==", 2),
    "b>=2": Constraint({"b": -1}, "<=", -2),
    "b>=1": Constraint({"b": -1}, "<=", -1),
    "2n=1": Constraint({"n": 2}, "==", 1),
    "2x=1": Constraint({"x": 2}, "==", 1),
}
SIGN = {
    "-": Conjunction({"case": Constraint({"x": 1}, "<")}),
    "0": Conjunction({"zero": Constraint({"x": 1}, "==")}),
    "+": Conjunction({"case": Constraint({"x": -1}, "<=", -3)}),
}
SYSTEM = System(VARIABLES, Conjunction(FACTS, {"sign": lambda: SIGN}))


def leaf(*pairs):
    return {"core": list(pairs[::2]), "multipliers": list(map(str, pairs[1::2]))}


def split(name, holds, fails, **inequality):
    states = {"terms": {name: "1"}, "at_most": "0", **inequality}
    return {"split": states, "name": "s", "holds": holds, "fails": fails}


def lemma(proof, then):
    states = {"terms": {"x": "1"}, "at_most": "0"}
    return {"lemmas": [{"name": "L", "states": states, "proof": proof}], "then": then}


GOOD = leaf("x<=0", 1, "x>=1", 1)
CASES = {"-": leaf("case", 1, "x>=0", 1), "0": leaf("zero", 1, "x>0", 1), "+": GOOD}


@pytest.mark.parametrize(
    ("tree", "leaves"),
    [
        (GOOD, 1),
        (leaf("x<=0", "1/3", "x>0", "1/3"), 1),
        (leaf("x=2", -1, "x<=0", 1), 1),
        (leaf("b>=2", 1), 1),
        ({"cases": "sign", "then": CASES}, 3),
        (split("x", leaf("s", 1, "x>0", 1), leaf("s", 1, "x<=0", 1)), 2),
        (split("n", leaf("s", 2, "2n=1", -1), leaf("s", 2, "2n=1", 1), integer=True), 2),
        (lemma(leaf("L", 1, "x<=0", 1), leaf("L", 1, "x>=1", 1)), 2),
    ],
)
def test_good_proofs(tree, leaves):
    assert check_infeasible(SYSTEM, field(tree)) == leaves


@pytest.mark.parametrize(
    ("tree", "reason"),
    [
        (leaf(), "add up to 0 <= 0"),
        (leaf("x<=0", 1, "x>=0", 1), "add up to 0 <= 0"),
        (leaf("x<=0", 1, "x>=0", 1, "x>0", 0), "add up to 0 <= 0"),
        (leaf("b>=1", 1), "add up to 0 <= 0"),
        (leaf("x<=5", "-1/8", "x<=0", "1/8"), "multiplier of 'x<=5' is negative (-0.125)"),
        (leaf("x<=0", 1, "x>=1", "1.0000000000000000000001"), "'x' does not cancel"),
        ({"core": ["x<=0", "x>=1", "x>0"], "multipliers": ["1", "1"]}, "3 constraints have 2"),
        (leaf("zero", 1, "x>0", 1), "'zero' is not in scope"),
        ({"cases": "sign", "then": CASES | {"+": CASES["0"]}}, "leaf 3: the constraint 'zero'"),
        ({"cases": "sign", "then": {"-": GOOD, "+": GOOD}}, "omits the case '0'"),
        ({"cases": "sign", "then": {}}, "omits the case '-'"),
        ({"cases": "sign", "then": CASES | {"?": GOOD}}, "has no case '?'"),
        ({"cases": "other", "then": {}}, "'other' is not in scope"),
        (split("x", leaf("s", 1, "x>=0", 1), GOOD), "add up to 0 <= 0"),
        (split("x", GOOD, leaf("s", 1, "x<=0", 1), strict=True), "add up to 0 <= 0"),
        (split("n", GOOD, leaf("s", 2, "2n=1", 1)), "leaf 2: the constraints add up"),
        (split("x", GOOD, leaf("s", 2, "2x=1", 1), integer=True), "integer split of the real"),
        (split("n", GOOD, GOOD, integer=True, at_most="1/2"), "a whole bound"),
        (split("y", GOOD, GOOD), "unknown variable 'y'"),
        (lemma(leaf("L", 1, "x>=1", 1), GOOD), "does not cancel"),
        (split("x", lemma(GOOD, GOOD), leaf("L", 1, "x>=1", 1)), "'L' is not in scope"),
    ],
)
def test_bad_proofs(tree, reason):
    with pytest.raises(Rejected, match=re.escape(reason)):
        check_infeasible(SYSTEM, field(tree))


@pytest.mark.parametrize(
    ("tree", "reason"),
    [
        ({"solver": "z3", "answer": "unsat"}, "unknown field 'solver'"),
        ({"core": ["x<=0", "x>=1"]}, "'multipliers' is missing"),
        ({k: v for k, v in split("x", GOOD, GOOD).items() if k != "fails"}, "'fails' is missing"),
        (None, "expected a table"),
    ],
)
def test_incomplete_proofs(tree, reason):
    with pytest.raises(BadInput, match=reason):
        check_infeasible(SYSTEM, field(tree))


def test_depth_is_limited():
    tree = GOOD
    for _ in range(250):
        tree = split("x", tree, GOOD)
    with pytest.raises(BadInput, match="depth limit"):
        check_infeasible(SYSTEM, field(tree))
