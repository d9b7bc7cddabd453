"""What claims about programs print, and how a chain follows its links."""

import pytest

from nncheck.claims.chain import Chain
from nncheck.claims.equal_programs import EqualPrograms
from nncheck.claims.subject import Subject
from nncheck.errors import BadInput
from nncheck.specs.task import Task
from nncheck.verdicts import Finding
from support import ECHO, field, table_model

COUNT = ["n = 0", "for t in tokens: n += 1", "return n"]
A, B, C = (["return 0"], ["return 2"], ["return 1"])
LEAF = {"core": ["c1"], "multipliers": ["1"]}
TREES = {"start": LEAF, "step": {"0": LEAF, "1": LEAF}, "finish": LEAF}


def link(left, right):
    claim = {"kind": "equal_programs", "alphabet": [0, 1], "left": left, "right": right}
    return EqualPrograms(field(claim))


def chain_of(pairs):
    """To a task whose reference is C."""
    model, task = table_model([[1], [0]], [[1], [0]]), Task(field(ECHO | {"reference": C}))
    return Chain(Subject(model, task, None), {k: link(*pair) for k, pair in enumerate(pairs)})


@pytest.mark.parametrize(
    ("links", "spec"),
    [
        ([(A, B), (B, C)], "left"),
        ([(B, A), (B, C)], "right"),
        ([(A, B), (C, B)], "left"),
        ([(B, A), (C, B)], "right"),
    ],
)
def test_either_side_of_a_link_may_join(links, spec):
    chain = chain_of(links)
    assert chain.written_out()[0].startswith(f"Spec is the {spec} program of claim 1,")


@pytest.mark.parametrize(
    ("links", "verdict"),
    [
        (["proved", "proved"], "proved"),
        (["refuted"], "refuted"),
        (["proved", "refuted"], "undecided"),
        (["proved", "rejected"], "rejected"),
    ],
)
def test_only_a_single_link_can_refute_a_chain(links, verdict):
    equivalence = Finding("equivalence", "proved", "", figures={"min_margin": "1"})
    findings = [Finding("equal_programs", own, "") for own in links]
    finding = chain_of([(B, C)]).conclude(findings, equivalence)
    assert finding.verdict == verdict
    assert ("not all of its links are proved" in finding.details) == (verdict != "proved")


def test_both_programs_are_printed_beside_a_counterexample():
    assert link(COUNT, A).check(field({"counterexample": [1, 0]})).details == [
        "on (1, 0) the left returns 2 and the right 0",
        "left:  n = 0",
        "       for t in tokens: n += 1",
        "       return n",
        "right: return 0",
    ]


def test_a_long_counterexample_is_cut_short():
    words = link(COUNT, A).check(field({"counterexample": [1] * 201})).details[0]
    assert words == f"on ({'1, ' * 200}...) the left returns 201 and the right 0"


@pytest.mark.parametrize(
    ("invariant", "details"),
    [
        ([], ["with 4 leaves, no invariant"]),
        (["0 <= 1"], ["by induction, with 4 leaves, from this invariant:", "  0 <= 1"]),
    ],
)
def test_a_proof_reports_its_invariant_and_its_leaves(invariant, details):
    finding = link(A, A).check(field({"invariant": invariant, **TREES}))
    assert (finding.verdict, finding.details[:-2]) == ("proved", details)


def test_nothing_may_follow_a_condition():
    with pytest.raises(BadInput, match="expected the end"):
        link(A, A).check(field({"invariant": ["0 <= 1 )"], **TREES}))


@pytest.mark.parametrize(("limit", "size"), [("ALPHABET", 2), ("RUN_CHARACTERS", 3 * 16)])
def test_a_limit_may_be_reached_but_not_passed(monkeypatch, limit, size):
    evidence = field({"counterexample": [0, 0, 0]})
    monkeypatch.setattr(f"nncheck.limits.{limit}", size)
    assert link(A, B).check(evidence).verdict == "refuted"
    monkeypatch.setattr(f"nncheck.limits.{limit}", size - 1)
    with pytest.raises(BadInput, match=f"over the limit of {size - 1}"):
        link(A, B).check(evidence)
