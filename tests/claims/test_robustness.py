from fractions import Fraction

import pytest

from support import BAND, Forgery, table_model

LINEAR = table_model([[3, 1], [0, 0.5]], [[1, 0], [0, 1]])  # the least radius is 0.5 / 2


def at(epsilon):
    return {"kind": "robustness", "epsilon": epsilon}


@pytest.mark.parametrize(
    ("epsilon", "verdict"),
    [("0", "proved"), ("0.24" + "9" * 400, "proved"), ("1/4", "refuted"), ("9", "refuted")],
)
def test_the_ball_is_closed(tmp_path, epsilon, verdict):
    figures = Forgery.about(tmp_path, LINEAR, at(epsilon)).expect(verdict)
    assert (figures["min_radius"], figures["residual_size"]) == ("0.250000000000", "3.00000000000")


def test_the_radius_is_of_the_nearest_rival_not_the_best(tmp_path):
    model = table_model([[1, 0], [0, 0], [0, 0]], [[1, 0], [0.5, 0], [0, 99]])
    task = {"domain": {"inputs": [[0]]}, "candidates": [0, 1, 2]}
    figures = Forgery.about(tmp_path, model, at("0"), task=task).expect("proved")
    assert figures["min_radius"] == "0.0100000000000"


def test_a_linear_read_out_takes_no_radius_on_trust(tmp_path):
    Forgery.about(tmp_path, LINEAR, at("1"), {"radius": "2"}).expect("error", "field 'radius'")


@pytest.mark.parametrize(
    ("epsilon", "residual", "verdict", "reason"),
    [
        ("1/8", ["1", "-1", "0"], "refuted", "a change of 0.125000 undoes"),
        ("0.1249999999999999999999", ["1", "-1", "0"], "undecided", "beyond epsilon"),
        ("1/8", ["1", "-1", "1e-400"], "rejected", "0 still wins"),
        ("1/8", ["1", "-1"], "error", "expected 3 entries"),
    ],
)
def test_counterexamples_through_band_norm(tmp_path, epsilon, residual, verdict, reason):
    """The margin is the third output. It is positive at the residual, and 0 at (1, -1, 0)."""
    model = table_model([[1, -1, 0.125], [0, 0, 0]], [[0, 0, 1], [0, 0, 0]], norm=BAND)
    evidence = {"counterexample": {"input": [0], "residual": residual}}
    task = {"domain": {"inputs": [[0]]}, "candidates": [0, 1]}
    Forgery.about(tmp_path, model, at(epsilon), evidence, task=task).expect(verdict, reason)


@pytest.fixture
def real(tmp_path):
    return Forgery.copy(tmp_path, "branching.json", "robustness")


def nodes(tree):
    yield tree
    for child in tree.get("then", {}).values():
        yield from nodes(child)


def all_nodes(forgery):
    return [node for region in forgery.evidence[0]["regions"] for node in nodes(region["proof"])]


def test_the_committed_tree_branches_on_signs(real):
    assert any(node.get("cases", "").startswith("sign") for node in all_nodes(real))
    figures = real.expect("proved")
    assert float(figures["min_radius"]) >= 0.99 * float(figures["counterexample_distance"])


def test_an_overstated_radius(real):
    real.evidence[0]["radius"] = str(Fraction(real.evidence[0]["radius"]) * Fraction(1002, 1000))
    real.expect("rejected", "no region holds the ball")


def test_a_proof_for_a_smaller_epsilon(real):
    real.statement["claims"][0]["epsilon"] = real.evidence[0]["radius"]
    real.expect("proved")
    real.statement["claims"][0]["epsilon"] += "0000000000000001"
    real.expect("undecided", "falls short of epsilon")


def test_no_evidence_proves_nothing(real):
    real.evidence[0] = {}
    assert real.expect("undecided")["min_radius"] == "0"
    real.evidence[0] = {"radius": "1"}
    real.expect("rejected", "no region holds the ball")


def test_a_missing_region(real):
    regions = real.evidence[0]["regions"]
    regions[0] = regions[1]
    real.expect("rejected", "no region holds the ball")


@pytest.mark.parametrize(
    ("change", "verdict", "reason"),
    [
        (lambda r: r.update(upper=["9"] * 16), "rejected", "region 1, leaf"),
        (lambda r: r.update(lower=r["upper"], upper=r["lower"]), "rejected", "are reversed"),
        (lambda r: r.update(decision=19 - r["decision"]), "rejected", "has no case"),
        (lambda r: r.update(decision=0), "rejected", "not a candidate"),
        (lambda r: r["lower"].pop(), "error", "expected 16 entries"),
        (lambda r: r.update(proof={"cases": "rival", "then": {}}), "rejected", "omits the case"),
        (lambda r: r.update(proof={"z3": "unsat"}), "error", "unknown field 'z3'"),
    ],
)
def test_forged_regions(real, change, verdict, reason):
    change(real.evidence[0]["regions"][0])
    real.expect(verdict, reason)


@pytest.mark.parametrize("label", ["0", "+", "zero", "lift", "projection", "identity", "upper"])
def test_a_dropped_case(real, label):
    next(node for node in all_nodes(real) if label in node.get("then", {}))["then"].pop(label)
    real.expect("rejected", f"omits the case '{label}'")


def test_a_leaf_from_another_branch(real):
    cases = next(node for node in all_nodes(real) if node.get("cases") == "regime")["then"]
    cases["lift"] = cases["zero"]
    real.expect("rejected", "is not in scope")


def test_a_multiplier_of_the_wrong_sign(real):
    leaf = next(node for node in all_nodes(real) if "margin" in node.get("core", []))
    leaf["multipliers"][leaf["core"].index("margin")] = "-1/8"
    real.expect("rejected", "the multiplier of 'margin' is negative")


def test_a_rejected_claim_leaves_the_others_their_verdicts(tmp_path):
    forgery = Forgery.copy(tmp_path, "quote_close.json")
    forgery.evidence[3]["radius"] = "99"
    verdicts = [claim.verdict for claim in forgery.check().claims]
    assert verdicts == ["proved"] * 3 + ["rejected"] + ["proved"] * 2


def test_a_common_denominator_cannot_grow_without_bound(real):
    real.evidence[0]["counterexample"]["residual"] = [f"1/{10**3000 + i}" for i in range(16)]
    real.expect("error", "the common denominator is over the limit")
