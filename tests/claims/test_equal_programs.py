"""Forged proofs about programs, and forged chains."""

import json
from pathlib import Path

import pytest

import nncert
from support import ROOT, Forgery, expect

pytestmark = pytest.mark.usefixtures("in_scratch")


class Pair:
    def __init__(self, name="dyck_programs"):
        self.body = json.loads((ROOT / "certs" / f"{name}.json").read_text())
        (self.claim,), (self.evidence,) = self.body["statement"]["claims"], self.body["evidence"]

    def expect(self, verdict, reason, evidence=None):
        Path("c.json").write_text(
            json.dumps(self.body | ({"evidence": [evidence]} if evidence else {}))
        )
        return expect(nncert.check("c.json"), verdict, reason)


def nodes(tree):
    yield tree
    for child in [
        *tree.get("then", {}).values(),
        *(tree[k] for k in ("holds", "fails") if k in tree),
    ]:
        yield from nodes(child)


def test_an_invariant_that_is_false_at_the_start():
    forged = Pair()
    forged.evidence["invariant"].append("left.depth == 1")
    forged.expect("rejected", "start, leaf 1")


def test_an_invariant_that_is_not_inductive():
    forged = Pair()
    forged.evidence["invariant"].append("left.depth <= 5")
    forged.expect("rejected", "step on the token 0")


def test_an_invariant_that_is_too_weak():
    forged = Pair()
    forged.claim |= {
        "left": ["return 0"],
        "right": ["n = 0", "for t in tokens: n += t", "return n"],
    }
    trivial = {"core": ["c1"], "multipliers": ["1"]}
    forged.evidence |= {"invariant": [], "start": trivial, "step": {"0": trivial, "1": trivial}}
    forged.evidence["finish"] = trivial
    forged.expect("rejected", "finish, leaf 1")


def test_a_dropped_token_case():
    forged = Pair("parity_programs")
    del forged.evidence["step"]["1"]
    forged.expect("rejected", "there is no case for the token 1")
    forged.evidence["step"]["1"] = forged.evidence["step"]["0"]
    forged.expect("rejected", "step on the token 1")
    forged.evidence["step"]["01"] = {}
    forged.expect("error", "unknown field '01'")


def test_a_larger_alphabet():
    forged = Pair("parity_programs")
    forged.claim |= {"alphabet": [0, 1, 3], "symbols": "013"}
    forged.expect("rejected", "there is no case for the token 3")
    forged.evidence["step"]["3"] = forged.evidence["step"]["1"]
    forged.expect("rejected", "step on the token 3")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("least >= 0", "least >= -1"),
        ("least = 0", "least = -1"),
        ("else -1", "else -2"),
        ("min", "max"),
    ],
)
def test_a_proof_about_another_program(old, new):
    forged = Pair()
    forged.claim["left"] = [line.replace(old, new) for line in forged.claim["left"]]
    forged.expect("rejected", "leaf")


def test_parity_needs_its_integer_splits():
    forged = Pair("parity_programs")
    trees = [*forged.evidence["step"].values(), forged.evidence["finish"]]
    splits = [node["split"] for tree in trees for node in nodes(tree) if "split" in node]
    assert splits
    for split in splits:
        split["integer"] = False
    forged.expect("rejected", "no contradiction")


@pytest.mark.parametrize(
    ("tokens", "verdict", "reason"),
    [
        ([1, 0], "refuted", "on ')('"),
        ([0, 1], "rejected", "both programs return (1)"),
        ([], "rejected", "both programs return (1)"),
        ([2, 0], "rejected", "outside the alphabet"),
        ([True, False], "error", "expected an integer"),
    ],
)
def test_counterexamples(tokens, verdict, reason):
    Pair("refuted/count_only").expect(verdict, reason, {"counterexample": tokens})


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"alphabet": []}, "there is no token"),
        ({"alphabet": [0, 0]}, "listed twice"),
        ({"alphabet": {"start": 0, "stop": 5000}}, "over the limit"),
        ({"symbols": "(("}, "2 different characters"),
        ({"left": ["return 1, 1"]}, "different numbers of values"),
        ({"kind": "chain"}, "unknown value 'chain'"),
    ],
)
def test_bad_statements(changes, reason):
    forged = Pair()
    forged.claim |= changes
    forged.expect("error", reason)


@pytest.mark.parametrize(
    "line", ["token == 0", "depth == 0", "left.depth", "0 == 0 # \n) or (", ""]
)
def test_an_invariant_is_a_condition_on_the_registers(line):
    forged = Pair()
    forged.evidence["invariant"][0] = line
    Path("c.json").write_text(json.dumps(forged.body))
    assert nncert.check("c.json").verdict == ("rejected" if "#" in line else "error")


@pytest.fixture
def chain(tmp_path):
    return Forgery.copy(tmp_path, "dyck10_chain.json")


def test_a_chain_reports_both_links(chain):
    link, model, whole = chain.check().claims
    assert (link.verdict, model.verdict, whole.verdict) == ("proved",) * 3
    assert whole.statement == (
        "Spec = Program for every length; Program = Model on these 1024 inputs, "
        f"margin ≥ {model.figures['min_margin']}."
    )


def test_links_whose_middle_programs_differ(chain):
    chain.statement["task"]["reference"] = [
        *chain.statement["task"]["invariance"][:-1],
        "return 1 if least >= 0 and depth == 0 else 0",
    ]
    chain.expect("rejected", "neither program of claim 1 is the task's reference")


def test_a_second_link_must_join_the_first(chain):
    other = Pair("parity_programs")
    chain.statement["claims"].insert(0, other.claim)
    chain.evidence.insert(0, other.evidence)
    chain.expect("rejected", "neither program of claim 1 is the left program of claim 2")


def test_the_alphabet_must_cover_the_domain(chain):
    chain.statement["claims"][0] |= {"alphabet": [0], "symbols": "("}
    del chain.evidence[0]["step"]["1"]
    chain.expect("rejected", "the domain has the token 1")


@pytest.mark.parametrize("missing", [0, 1])
def test_a_chain_needs_both_links(chain, missing):
    del chain.statement["claims"][missing], chain.evidence[missing]
    chain.expect("error", "a chain needs")


def test_a_chain_is_as_weak_as_its_links(chain):
    chain.evidence[0] = {}
    whole = chain.check().claims[-1]
    assert (whole.verdict, "margin" in whole.statement) == ("undecided", False)


def test_two_refuted_links_may_cancel(chain):
    there = chain.statement["claims"][0] | {"left": ["return 2"]}
    back = there | {"left": there["right"], "right": there["left"]}
    chain.statement["claims"][:1], chain.evidence[:1] = [back, there], [{"counterexample": []}] * 2
    assert [c.verdict for c in chain.check().claims] == ["refuted"] * 2 + ["proved", "undecided"]


def test_a_chain_to_a_circuit_says_so():
    nncert.equate("quote_close", "quote_close", "q.json")
    report = nncert.chain(["q.json", ROOT / "certs" / "quote_close.json"], "c.json")
    assert "Program = Circuit on these 128 inputs" in report.claims[-1].statement


def test_all_steps_share_one_limit(monkeypatch):
    monkeypatch.setattr("nncheck.limits.PROGRAM_TERMS", 400)
    Pair().expect("rejected", "over the limit of 400")
