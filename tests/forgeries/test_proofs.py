"""Lines 12 to 18: evidence that does not establish the statement."""

from fractions import Fraction

import numpy as np
import pytest

from campaigns.forging.cases import copied
from forgeries.forged import nodes as branch_nodes
from forgeries.kinds import (
    ALL,
    BRANCHING,
    EVALUATED,
    FLOAT32,
    IMAGES,
    LISTING,
    MODELS,
    NETWORKS,
    PROGRAMS,
    QUERIES,
    STRUCTURAL,
    TREES,
    line,
)
from support import BAND

UNIT = 2**20
FALSEHOOD = {"terms": {}, "at_most": "-1"}
BY_ASSUMPTION = {"core": ["assumed"], "multipliers": ["1"]}
NO_CONTRADICTION = "which is no contradiction"


def variable(forged):
    """One that has no bounds if the claim is about programs."""
    return "left.n" if forged.kind in PROGRAMS else "X_0"


def replace_tree(forged, make):
    """The last tree is a program's `finish`, where its registers are variables."""
    with forged.proof() as nodes:
        root = forged.body["evidence"][0]["finish"] if forged.kind in PROGRAMS else nodes[0]
        new = make(copied(root))
        root.clear()
        root.update(new)


def split(inequality, holds, fails):
    return {"split": inequality, "name": "assumed", "holds": holds, "fails": fails}


def lemma(inequality, proof, then):
    return {"lemmas": [{"name": "assumed", "states": inequality, "proof": proof}], "then": then}


def branch(*records, children=()):
    return {"records": list(records), "children": list(children)}


@line(12, TREES)
def test_a_split_with_one_child(forged):
    replace_tree(forged, lambda tree: {"split": FALSEHOOD, "name": "assumed", "holds": tree})
    forged.expect("error", "the field 'fails' is missing")


@line(12, ["robustness", "vnnlib", "constraint", "equal_programs"])
def test_a_disjunction_without_one_case(forged):
    with forged.proof() as nodes:
        label, _ = next(node for node in nodes if "cases" in node)["then"].popitem()
    forged.expect("rejected", f"omits the case '{label}'")


@line(12, ["robustness"])
@pytest.mark.parametrize(("name", "label"), [("regime", "zero"), ("sign[1]", "0")])
def test_band_norm_without_its_zero(forged, name, label):
    regime = forged.evidence["regions"][0]["proof"]["then"]["0"]
    node = regime if name == "regime" else regime["then"]["projection"]
    del node["then"][label]
    forged.expect("rejected", f"the split on '{name}' omits the case '{label}'")


@line(12, TREES)
def test_a_split_that_skips_what_lies_between_integers(forged):
    weight = "1/2" if forged.kind in PROGRAMS else "1"
    inequality = {"terms": {variable(forged): weight}, "at_most": "0", "integer": True}
    replace_tree(forged, lambda tree: split(inequality, tree, tree))
    forged.expect("rejected", "an integer split of the real term")


@line(12, PROGRAMS)
def test_an_induction_without_one_token(forged):
    del forged.body["evidence"][0]["step"]["1"]
    forged.expect("rejected", "there is no case for the token 1")


@line(12, BRANCHING)
@pytest.mark.parametrize("gap", [False, True])
def test_branches_that_leave_something_out(forged, gap):
    with forged.trees() as trees:
        record = {"split": [0, 0], "at": "0"} | ({"sizes": [1, 1]} if gap else {})
        trees[-1] = branch(record, children=[trees[-1]] * (1 + gap))
    forged.expect("rejected", f"2 cases have {1 + gap} subtrees, or those leave a gap")


@line(13, MODELS)
def test_an_input_listed_twice(forged):
    forged.task["domain"] = {"inputs": [[0, 0], [0, 1], [1, 0], [0, 1]]}
    forged.expect("error", "the input (0, 1) is listed twice")


@line(13, ["accuracy"])
def test_overlapping_templates_count_once(forged):
    forged.task["domain"]["templates"] += [["any", 0], ["any", 1]]
    forged.expect("proved", "proved right on 3 and not right on 1")


@line(13, LISTING)
def test_a_counterexample_listed_twice(forged):
    forged.load("refuted").evidence["counterexamples"] *= 2
    forged.expect("rejected", "repeats an input")


@line(13, ["edge_necessity", "minimality"])
def test_one_witness_for_another(forged):
    witnesses = forged.evidence["witnesses"]
    witnesses[-1] = witnesses[0]
    forged.expect("rejected", "is repeated" if forged.kind == "minimality" else "two witnesses")
    witnesses.pop()
    forged.expect("rejected", "it has no witness")


LAST_RIVAL = {
    **dict.fromkeys(["equivalence", "decisions", "chain"], ("refuted", "does not win")),
    "accuracy": ("refuted", "proved right on 0"),
    "load_bearing": ("refuted", "uncut: right on 0"),
    "edge_necessity": ("rejected", "cutting it changes no decision"),
    "robustness": ("rejected", "omits the case '2'"),
}


@line(13, LAST_RIVAL)
def test_the_last_candidate_is_a_rival(forged):
    with forged.tensors() as tensors:
        tensors["unembedding.bias"][2] = 999
    forged.expect("proved")
    forged.task["candidates"].append(2)
    forged.expect(*LAST_RIVAL[forged.kind])


@line(13, ["invariance", "faithfulness", "minimality"])
def test_a_tie_with_the_last_candidate(forged):
    resting_on_wins(forged).tie(rival=2)
    forged.expect("refuted" if forged.kind == "minimality" else "proved")
    forged.task["candidates"].append(2)
    forged.expect(*TIED[forged.kind])


@line(13, IMAGES)
@pytest.mark.parametrize("rival", [0, 2])
def test_every_class_is_a_rival(forged, rival):
    with forged.load("proved/windows").initializers() as arrays:
        arrays[-1][rival] += 99
    forged.expect("rejected", f"class {rival}: the margin's bound")


@line(13, QUERIES)
def test_one_disjunct_for_another(forged):
    with forged.trees() as (tree,):
        node = next(node for node in branch_nodes(tree) if "cases" in node["records"][-1])
        node["children"][1] = node["children"][0]
    forged.expect("rejected", "the constraint 'c5' is not in scope")


@line(13, ["constraint"])
def test_one_claims_branches_for_another(forged):
    forged.evidence = forged.body["evidence"][0]
    forged.claim["states"] = "y[0] < 0"
    forged.expect("rejected", "is no contradiction")


@line(13, PROGRAMS)
def test_one_token_for_another(forged):
    forged.link["alphabet"] = [0, 0]
    forged.expect("error", "the token 0 is listed twice")
    steps = forged.load("proved").body["evidence"][0]["step"]
    steps["00"] = steps.pop("1")
    forged.expect("error", "unknown field '00'")


@line(13, ["chain"])
def test_an_alphabet_that_misses_the_domain(forged):
    forged.link["alphabet"] = [0]
    forged.expect("rejected", "the domain has the token 1, which is outside the alphabet")


@line(14, TREES)
def test_an_assumption_in_the_other_branch(forged):
    replace_tree(forged, lambda tree: split(FALSEHOOD, BY_ASSUMPTION, tree))
    forged.expect("proved")
    replace_tree(forged, lambda tree: split(FALSEHOOD, BY_ASSUMPTION, BY_ASSUMPTION))
    forged.expect("rejected", NO_CONTRADICTION)


@line(14, TREES)
def test_an_assumption_after_its_branch(forged):
    def leaking(tree):
        inner = split(FALSEHOOD, BY_ASSUMPTION, tree)
        return split({"terms": {}, "at_most": "0"}, inner, BY_ASSUMPTION) | {"name": "outer"}

    replace_tree(forged, leaking)
    forged.expect("rejected", "the constraint 'assumed' is not in scope")


@line(14, TREES)
def test_a_lemma_that_proves_itself(forged):
    replace_tree(forged, lambda _: lemma(FALSEHOOD, BY_ASSUMPTION, BY_ASSUMPTION))
    forged.expect("rejected", NO_CONTRADICTION)


@line(14, BRANCHING)
def test_a_bound_from_the_other_branch(forged):
    """No input is below -99, so the first branch is empty. The second is not."""
    empty = branch({"constraints": {}, "neurons": [[0, 0, UNIT]], "hints": []})
    with forged.trees() as trees:
        trees[-1] = branch({"split": [0, 0], "at": "-99"}, children=[empty, empty])
    forged.expect("rejected", "is no contradiction")


@line(14, IMAGES)
def test_a_bound_before_the_step_that_proves_it(forged):
    with forged.load("proved/windows").trees() as (tree,):
        tree["records"].reverse()
    forged.expect("rejected", "is not positive")


@line(14, IMAGES)
def test_a_bound_from_another_claim(forged):
    forged.statement["claims"].append(forged.claim)
    forged.body["evidence"].append({"steps": [0, 0]})
    report = forged.expect("rejected", "is not positive")
    assert report.claims[0].verdict == "proved"


TIED = {
    **dict.fromkeys(["equivalence", "chain"], ("refuted", "does not win (margin <= 0)")),
    **dict.fromkeys(["invariance", "faithfulness", "robustness"], ("refuted", "a tie")),
    "decisions": ("refuted", "does not win"),
    "accuracy": ("refuted", "proved right on 0"),
    "load_bearing": ("refuted", "uncut: right on 0"),
    "edge_necessity": ("rejected", "cutting it changes no decision"),
    "minimality": ("rejected", "is said to solve the task, but is wrong here"),
}


def resting_on_wins(forged):
    """A seed whose verdict needs some candidate to win, and that has no regions."""
    forms = {"minimality": "refuted", "robustness": "proved/plain"}
    return forged.load(forms.get(forged.kind, "proved"))


@line(15, EVALUATED)
def test_a_tie_is_not_a_win(forged):
    resting_on_wins(forged).tie()
    forged.expect(*TIED[forged.kind])


@line(15, IMAGES)
def test_a_tie_of_classes_is_not_a_win(forged):
    with forged.initializers() as arrays:
        arrays[-1][...] = arrays[-2][...] = 0
    forged.evidence["bits"] = 1024
    forged.expect("rejected", "is not positive")


@line(15, TREES)
def test_a_multiplier_of_the_wrong_sign(forged):
    """0 <= 1 is true, and its negative is not."""
    wrong = {"core": ["assumed"], "multipliers": ["-1"]}
    replace_tree(forged, lambda _: split({"terms": {}, "at_most": "1"}, wrong, BY_ASSUMPTION))
    forged.expect("rejected", "the multiplier of 'assumed' is negative")


@line(15, TREES)
def test_zero_is_at_most_zero(forged):
    true = {"terms": {}, "at_most": "0"}
    replace_tree(forged, lambda _: split(true, BY_ASSUMPTION, BY_ASSUMPTION))
    forged.expect("rejected", "add up to 0 <= 0")
    unused = {"core": ["assumed"], "multipliers": ["0"]}
    replace_tree(forged, lambda tree: split(true | {"strict": True}, unused, tree))
    forged.expect("rejected", "add up to 0 <= 0")


@line(15, TREES)
def test_a_remainder_that_is_nearly_zero(forged):
    """It would be a contradiction without its term."""
    inequality = {"terms": {variable(forged): "-1e-300"}, "at_most": "-1e-400"}
    replace_tree(forged, lambda tree: split(inequality, BY_ASSUMPTION, tree))
    forged.expect("rejected", "does not cancel" if forged.kind in PROGRAMS else NO_CONTRADICTION)


@line(15, BRANCHING)
@pytest.mark.parametrize(
    ("constraints", "reason"),
    [({"c1": -1}, "the multiplier of 'c1' is negative"), ({}, "the margin 0 is no contradiction")],
)
def test_a_branch_without_a_contradiction(forged, constraints, reason):
    with forged.trees() as trees:
        trees[-1] = branch({"constraints": constraints, "neurons": [], "hints": []})
    forged.expect("rejected", reason)


@line(16, EVALUATED)
def test_an_enclosure_across_a_jump(forged):
    """Both coordinates of the residual are one irrational number, so BandNorm is at its zero."""
    with resting_on_wins(forged).tensors() as tensors, forged.architecture() as architecture:
        architecture.update(final_norm=BAND, activation="sigmoid")
        architecture["attention"]["kind"] = "softmax"
        for role, array in tensors.items():
            if "_embedding" in role:
                array[:, 1] = array[:, 0]
            elif "output" in role or "down" in role:
                array[1] = array[0]
        tensors["layers.0.key.weight"].fill(1)
    if forged.kind == "robustness":
        forged.evidence = {}
    for witness in forged.evidence.get("witnesses", []):
        witness["input"] = [0, 1]
    reason = "right on 0 to 4" if forged.kind == "load_bearing" else "at the precision limit"
    forged.expect("undecided", reason)


@line(16, EVALUATED)
@pytest.mark.parametrize("scale", [2.0**120, 2.0**-120], ids=["huge", "tiny"])
def test_a_tie_survives_rounding_and_wide_lanes(forged, scale):
    with resting_on_wins(forged).tensors() as tensors:
        tensors["unembedding.weight"] *= np.float32(scale)
        tensors["token_embedding.weight"] *= np.float32(scale)
    forged.tie()
    forged.expect(*TIED[forged.kind])


@line(16, ["equivalence", "accuracy", "decisions", "chain"])
def test_a_loss_by_a_hair_is_not_rounded_away(forged):
    with forged.tensors() as tensors:
        tensors["unembedding.weight"][:] = 2.0**100
        tensors["unembedding.bias"][:] = 2.0**-149, 0, 0
    report = forged.expect("refuted", "input (0, 1): ")
    assert [0, 0] not in report.claims[-1 - (forged.kind == "chain")].figures["counterexamples"]


@line(16, EVALUATED)
def test_a_norm_that_may_divide_by_zero(forged):
    with forged.architecture() as architecture:
        architecture["final_norm"] = {"kind": "rmsnorm", "epsilon": "0"}
    forged.expect("error", "the constants of a norm must be positive")


@line(16, NETWORKS)
def test_a_network_that_may_divide_by_zero(forged):
    with forged.initializers() as arrays:
        arrays[3][0] = 0
    with forged.onnx() as model:
        model.graph.node[3].op_type = "Div"
    forged.expect("error", "it divides by zero")
    with forged.onnx() as model:
        model.graph.node[3].input.reverse()
    forged.expect("error", "it divides by a value that depends on the input")


@line(16, PROGRAMS)
@pytest.mark.parametrize("divisor", ["0", "n"])
def test_a_program_that_may_divide_by_zero(forged, divisor):
    forged.link["left"][-1] += f" // {divisor}"
    forged.expect("error", "positive constant")


@line(16, PROGRAMS)
@pytest.mark.parametrize(("invariant", "part"), [(["0 == 1"], "start"), ([], "")])
def test_an_invariant_is_not_taken_on_trust(forged, invariant, part):
    forged.body["evidence"][0]["invariant"] = invariant
    forged.expect("rejected", f"{part}, leaf 1")


@line(16, ["robustness", "vnnlib", "constraint"])
def test_a_neuron_that_is_not_stable(forged):
    with forged.proof() as nodes:
        node = next(node for node in nodes if node.get("cases", "").startswith("sign"))
        name, positive = node.pop("cases"), node.pop("then")["+"]
        node.update(positive)
    forged.expect("rejected", f"{name.replace('sign', 'piece')}' is not in scope")


@line(16, NETWORKS)
def test_a_step_cannot_state_a_bound(forged):
    with forged.records() as records:
        records[0]["stable"] = [0]
    forged.expect("error", "unknown field 'stable'")


@line(16, NETWORKS)
def test_a_slope_out_of_range(forged):
    with forged.records() as records:
        hint = next(hint for record in records for hint in record.get("hints", []))
        hint["slopes"] = b"\x81" + hint["slopes"][1:]
    forged.expect("rejected", "a slope is out of range (129/128)")


@line(16, NETWORKS)
def test_a_tiny_weight_is_not_rounded_away(forged):
    """The first layer shrinks by 2^-60, the second undoes that, and the statement is made false."""
    with forged.initializers() as arrays:
        for array, power in zip(arrays, (-60, -60, 60), strict=False):
            array *= np.float32(2.0**power)
    if forged.kind in IMAGES:
        forged.claim["epsilon"] = "1"
    else:
        forged.rewrite(*(("<= 1", "<= 9") if forged.kind == "constraint" else ("1.0)", "9.0)")))
    assert forged.is_false()
    forged.expect("rejected", "is not positive" if forged.kind in IMAGES else "no contradiction")


@line(16, FLOAT32)
def test_an_overflow_is_not_overlooked(forged):
    with forged.load("proved/cancelling").initializers() as arrays:
        arrays[0][...] = 3e38
    forged.expect("undecided", "a float32 value may overflow")


@line(17, ALL)
def test_less_evidence_than_claims(forged):
    count = len(forged.body["evidence"])
    forged.body["evidence"].pop()
    forged.expect("error", f"expected {count} entries, found {count - 1}")


@line(17, ALL)
def test_evidence_that_only_vouches(forged):
    forged.evidence = {"verdict": "proved"}
    forged.expect("error", "unknown field 'verdict'")


@line(17, ["edge_necessity", "minimality", "robustness", *NETWORKS, *PROGRAMS])
def test_no_evidence_proves_nothing(forged):
    forged.body["evidence"] = [{} for _ in forged.body["evidence"]]
    reasons = {"robustness": "falls short of epsilon", "constraint": "there is no proof"}
    forged.expect("undecided", reasons.get(forged.kind, "neither"))


@line(17, TREES)
def test_a_leaf_that_only_names_a_solver(forged):
    replace_tree(forged, lambda _: {"z3": "unsat"})
    forged.expect("error", "unknown field 'z3'")
    replace_tree(forged, lambda _: {"core": [], "multipliers": []})
    forged.expect("rejected", NO_CONTRADICTION)


@line(17, NETWORKS)
def test_a_record_that_only_names_a_solver(forged):
    with forged.trees() as trees:
        trees[-1] = branch({"solver": "unsat"})
    forged.expect("error", "unknown field 'solver'")


@line(17, NETWORKS)
def test_a_bulk_file_that_is_cut_short(forged):
    with forged.trees() as trees:
        trees[-1] = branch(trees[-1]["records"][0])
    forged.expect("rejected", "is not positive" if forged.kind in IMAGES else "without a leaf")
    forged.files["bulk"] = forged.files["bulk"][:-1]
    forged.expect("error", "cut short" if forged.kind in QUERIES else "is outside the limits")
    del forged.files["bulk"], forged.body["bulk"]
    forged.expect("error" if forged.kind in IMAGES else "rejected", "pins no `bulk` file")


def witness_inputs(forged):
    """The list of tokens that the first witness names."""
    if forged.kind in LISTING:
        return forged.load("refuted").evidence["counterexamples"][0]
    if forged.kind == "robustness":
        return forged.load("refuted").evidence["counterexample"]["input"]
    return forged.evidence["witnesses"][0]["input"]


@line(18, [*LISTING, "robustness", "edge_necessity", "minimality"])
def test_a_witness_outside_the_domain(forged):
    witness_inputs(forged)[:] = [2, 2]
    forged.expect("rejected", "input (2, 2): it is not in the domain")


@line(18, LISTING)
def test_a_counterexample_that_does_not_fail(forged):
    forged.evidence = {"counterexamples": [[0, 0], [0, 1], [1, 0], [1, 1]]}
    forged.expect("rejected", "no counterexample")


@line(18, ["robustness"])
def test_a_residual_just_beyond_epsilon(forged):
    distance = Fraction(forged.check().claims[0].figures["counterexample_distance"])
    forged.claim["epsilon"] = str(distance)
    forged.expect("refuted", "undoes the decision")
    forged.claim["epsilon"] = str(distance - Fraction(1, 10**11))
    forged.expect("undecided", "beyond epsilon")


@line(18, IMAGES)
def test_an_image_just_outside_the_box(forged):
    pairs = zip(
        forged.load("refuted").evidence["counterexample"], forged.claim["image"], strict=True
    )
    distance = max(abs(Fraction(a) - Fraction(b)) for a, b in pairs)
    forged.claim["epsilon"] = str(distance)
    forged.expect("refuted", "reaches class")
    forged.claim["epsilon"] = str(distance - Fraction(1, 10**400))
    forged.expect("rejected", "is outside the region")


@line(18, BRANCHING)
def test_a_point_just_outside_the_region(forged):
    point = forged.load("refuted").evidence["counterexample"]
    if forged.kind == "constraint":
        point["input"][0] += "0" * 400 + "1"
        forged.expect("rejected", "its input is not one")
    else:
        x = Fraction(point[0])
        forged.add_assertion(f"(<= (+ X0 1e-400) (/ {x.numerator} {x.denominator}))")
        forged.expect("rejected", "it does not satisfy the query")


@line(18, FLOAT32)
def test_a_witness_that_is_no_float32(forged):
    point = forged.load("refuted/cancelling").evidence["counterexample"]
    point[0] = str(Fraction(point[0]) * (1 - Fraction(1, 2**40)) + Fraction(1, 2**42))
    forged.expect("rejected", "is not a float32 number")


@line(18, PROGRAMS)
def test_tokens_that_are_no_counterexample(forged):
    evidence = forged.load("refuted").body["evidence"][0]
    evidence["counterexample"].append(2)
    forged.expect("rejected", "a token from outside the alphabet")
    forged.load("proved").body["evidence"][0] = {"counterexample": [1]}
    forged.expect("rejected", "both programs return")


@line(18, ALL)
def test_a_witness_cannot_bring_its_outputs(forged):
    evidence = forged.load("refuted" if "witnesses" not in forged.evidence else "proved").evidence
    inner = evidence.get("witnesses", [evidence.get("counterexample")])[0]
    (inner if isinstance(inner, dict) else evidence)["outputs"] = ["0", "9"]
    forged.expect("error", "unknown field 'outputs'")


@line(18, [*STRUCTURAL, "load_bearing", "chain"])
def test_a_witness_where_none_can_count(forged):
    forged.evidence = {"counterexamples": [[0, 0]]}
    forged.expect("error", "unknown field 'counterexamples'")


@line(18, MODELS)
def test_another_ablation(forged):
    edges = [{"source": "emb", "target": "logits"}]
    forged.statement["circuit"] = {"ablation": "mean", "edges": edges}
    forged.expect("error", "unknown value 'mean'")
