"""Trees written by hand about y = |x|, good and bad."""

import json
from pathlib import Path

import msgpack
import pytest

import nncert
from networks import Sketch
from nncert.certificates import network_certificate
from nncert.outputs import write_files
from nncert.search.branch_trees import Node
from nncheck import network_checks
from nncheck.formats.files import File
from support import expect

pytestmark = pytest.mark.usefixtures("in_scratch")
UNIT = 2**20
BOX = "(assert (>= X_0 -1)) (assert (<= X_0 1))"


def check(assertions, tree, evidence=None, **options):
    g = Sketch([1, 1])
    g("LeakyRelu", "x", alpha=-1.0)
    query = f"(declare-const X_0 Real) (declare-const Y_0 Real) {assertions}"
    files = {
        "onnx": File.of("n.onnx", g.proto().SerializeToString()),
        "query": File.of("q", query.encode()),
    }
    data = tree.serialised() if isinstance(tree, Node) else tree
    evidence = {"point": ["1"]} if evidence is None else evidence
    made = network_certificate(files, [{"kind": "vnnlib"}], [evidence], data, Path("c.json"))
    write_files(".", [*files.values(), *made])
    return nncert.check("c.json", **options)


def record(**table):
    return Node(msgpack.packb(table))


def leaf(*neurons, **weights):
    return record(
        constraints={k: int(w * UNIT) for k, w in weights.items()}, neurons=neurons, hints=[]
    )


def split(at, *children):
    return Node(b"", {"split": [0, 0], "at": at}, list(children))


def cases(name, *children):
    return Node(b"", {"cases": name}, list(children))


def exact(*names):
    return record(exact=json.dumps({"core": names[::2], "multipliers": names[1::2]}))


ABOVE = f"{BOX} (assert (>= Y_0 1.1))"
REACHED = f"{BOX} (assert (>= Y_0 1))"
NEGATIVE = f"{BOX} (assert (<= Y_0 -0.1))"
EITHER = f"{BOX} (assert (or (>= Y_0 1.1) (>= Y_0 0.5)))"
BOXES = (
    "(assert (or (and (>= X_0 1) (<= X_0 2)) (and (>= X_0 4) (<= X_0 3)))) (assert (<= Y_0 0.5))"
)
RIGHT_ONLY = f"{BOX} (assert (<= (- Y_0 X_0) 1)) (assert (<= X_0 (- Y_0 0.5)))"


@pytest.mark.parametrize(
    ("assertions", "tree", "verdict", "reason"),
    [
        (ABOVE, leaf(c3=1), "proved", "tree: 1"),
        (NEGATIVE, split("0", leaf(c3=1), leaf(c3=1)), "proved", "tree: 2"),
        (NEGATIVE, split("0", leaf(c3=1)), "rejected", "2 cases have 1 subtrees"),
        (NEGATIVE, split("1/2", leaf(c3=1), leaf(c3=1)), "rejected", "is no contradiction"),
        (REACHED, leaf(c3=1), "rejected", "is no contradiction"),
        (REACHED, leaf(), "rejected", "is no contradiction"),
        (REACHED, leaf(c2=-1), "rejected", "the multiplier of 'c2' is negative"),
        (REACHED, leaf([0, 0, UNIT]), "rejected", "is no contradiction"),
        (REACHED, leaf([1, 0, -UNIT], [1, 0, UNIT], c3=1), "rejected", "is no contradiction"),
        (REACHED, leaf([2, 0, 1]), "error", "outside the limits"),
        (REACHED, record(empty=0), "rejected", "is not empty"),
        (REACHED, record(solver="unsat"), "error", "unknown field"),
        (
            REACHED,
            record(layer=1, lower=[0], upper=[], hints=[]),
            "rejected",
            "ends without a leaf",
        ),
        (ABOVE, leaf(c3=1).records * 2, "rejected", "records follow a leaf"),
        (NEGATIVE, split("0", leaf(c3=1), leaf(c3=1)).serialised()[:-1], "rejected", "leave a gap"),
        (EITHER, leaf(c3=1), "rejected", "'c3' is not in scope"),
        (EITHER, cases("d1", leaf(c3=1)), "rejected", "2 cases have 1 subtrees"),
        (EITHER, cases("d1", leaf(c3=1), leaf(c3=1)), "rejected", "'c3' is not in scope"),
        (EITHER, cases("d2", leaf(c3=1)), "rejected", "'d2' is not in scope"),
        (RIGHT_ONLY, split("0", leaf(c4=1), leaf(c4=1)), "rejected", "is no contradiction"),
        (BOXES, cases("d1", leaf(c5=1), record(empty=0)), "proved", "tree: 2"),
        (BOXES, cases("d1", record(empty=0), record(empty=0)), "rejected", "is not empty"),
        (BOXES, leaf(c5=1), "rejected", "a range for every input"),
        (f"{BOX} (assert (> Y_0 1))", exact("c3", 1, "Y_0", 1, "chord v1[0]", 1), "proved", ""),
        (REACHED, exact("c3", 1, "Y_0", 1, "chord v1[0]", 1), "rejected", "add up to 0 <= 0"),
        (ABOVE, b"", "rejected", "pins no `bulk`"),
    ],
)
def test_trees(assertions, tree, verdict, reason):
    expect(check(assertions, tree), verdict, reason)


@pytest.mark.parametrize(
    ("assertions", "evidence", "verdict", "reason"),
    [
        (REACHED, {"counterexample": ["-1"]}, "refuted", "sat"),
        (REACHED, {"counterexample": ["0." + "9" * 400]}, "rejected", "does not satisfy"),
        (REACHED, {"counterexample": ["1." + "0" * 400 + "1"]}, "rejected", "does not satisfy"),
        (f"{BOX} (assert (> Y_0 1))", {"counterexample": ["1"]}, "rejected", "does not satisfy"),
        (REACHED, {"counterexample": ["0"], "outputs": ["9"]}, "error", "unknown field"),
        (REACHED, {}, "undecided", "neither"),
        (f"{ABOVE} (assert (< X_0 -1))", {"point": ["-1"]}, "rejected", "may be empty"),
        (f"{ABOVE} (assert (>= X_0 2))", {"point": ["2"]}, "error", "the input region is empty"),
    ],
)
def test_points(assertions, evidence, verdict, reason):
    expect(check(assertions, leaf(c3=1), evidence), verdict, reason)


@pytest.mark.parametrize("bad", [None, 0, 777, 2047])
def test_workers_check_every_leaf(bad):
    nodes = [leaf(c3=int(k != bad)) for k in range(2048)]
    while nodes[1:]:
        nodes = [split("0", *nodes[k : k + 2]) for k in range(0, len(nodes), 2)]
    report = check(ABOVE, nodes[0], jobs=3)
    expect(report, *(["proved", "tree: 2048"] if bad is None else ["rejected", "no contradiction"]))
    assert report == check(ABOVE, nodes[0])


def test_workers_must_read_the_same_tree(monkeypatch):
    """Else each could be shown a tree whose bad leaf falls to the other."""

    def tree(first):
        nodes = [leaf(c3=1) for _ in range(2048)]
        while nodes[2:]:
            nodes = [split("0", *nodes[k : k + 2]) for k in range(0, len(nodes), 2)]
        return split("0" if first else "1", *nodes)

    def one_after_another(work, shares, jobs):
        for share in shares:
            Path("c.msgpack").write_bytes(tree(share.number == 0).serialised())
            yield work(share)

    monkeypatch.setattr(network_checks, "in_workers", one_after_another)
    expect(check(ABOVE, tree(True), jobs=2), "error", "it changed during the check")
