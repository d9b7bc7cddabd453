"""Equivalence, invariance and faithfulness, on models whose logits can be read off."""

import pytest

from support import ECHO, RMSNORM, Forgery, table_model

EYE = [[1, 0], [0, 1]]
RIGHT = table_model([[3, 1], [0, 0.5]], EYE)
WRONG = table_model([[3, 1], [2, 0.5]], EYE)
TIED = table_model([[3, 1], [0.1, 0.1]], EYE)
DIRECT = ["emb -> logits"]
FIRST_TOKEN = ["first = -1", "for t in tokens:", " if first < 0: first = t", "return first"]


def test_the_least_margin_and_its_place(tmp_path):
    figures = Forgery.about(tmp_path, RIGHT, "equivalence").expect("proved")
    assert figures == {"min_margin": "0.500000000000", "min_margin_at": [0, 1]}


def test_a_wrong_model_is_refuted_without_evidence(tmp_path):
    figures = Forgery.about(tmp_path, WRONG, "equivalence").expect("refuted")
    assert figures["counterexamples"] == [[0, 1], [1, 1]]
    assert figures["min_margin"] == "-1.50000000000"


def test_witnesses_alone_bound_no_margin(tmp_path):
    forgery = Forgery.about(tmp_path, WRONG, "equivalence", {"counterexamples": [[1, 1]]})
    assert forgery.expect("refuted") == {"counterexamples": [[1, 1]]}


@pytest.mark.parametrize(
    "claim", ["equivalence", "invariance", "faithfulness", {"kind": "robustness", "epsilon": "0"}]
)
def test_a_tie_is_not_a_win(tmp_path, claim):
    Forgery.about(tmp_path, TIED, claim, edges=DIRECT).expect("refuted", "input (0, 1)")


@pytest.mark.parametrize(("lead", "verdict"), [(2.0**-1070, "proved"), (-(2.0**-1070), "refuted")])
def test_a_lead_below_every_enclosure_is_decided_exactly(tmp_path, lead, verdict):
    model = table_model([[3, 1], [0.1, 0.1]], EYE, bias=[0, lead])
    Forgery.about(tmp_path, model, "equivalence").expect(verdict)


def test_no_rival_is_skipped(tmp_path):
    model = table_model([[3, 1], [0, 1], [0, 0]], [*EYE, [0, 2]])
    forgery = Forgery.about(tmp_path, model, "equivalence", task=ECHO | {"candidates": [0, 1, 2]})
    forgery.expect("refuted", "the answer 1 does not win")


@pytest.mark.parametrize("kind", ["equivalence", "invariance", "faithfulness"])
@pytest.mark.parametrize(
    ("inputs", "reason"),
    [
        ([[0, 0], [1, 0]], "no counterexample"),
        ([[1]], "not in the domain"),
        ([[0, 1], [0, 1]], "repeats an input"),
        ([], "is empty"),
    ],
)
def test_false_counterexamples(tmp_path, kind, inputs, reason):
    forgery = Forgery.about(tmp_path, TIED, kind, {"counterexamples": inputs}, DIRECT)
    forgery.expect("rejected", reason)


def test_invariance_needs_no_reference(tmp_path):
    task = {key: value for key, value in ECHO.items() if key != "reference"}
    Forgery.about(tmp_path, WRONG, "invariance", task=task).expect("proved")
    Forgery.about(tmp_path, WRONG, "equivalence", task=task).expect("error", "no `reference`")


@pytest.mark.parametrize(
    ("evidence", "verdict"),
    [
        ({}, "refuted"),
        ({"counterexamples": [[1, 0], [1, 1]]}, "refuted"),
        ({"counterexamples": [[0, 0], [1, 1]]}, "rejected"),
    ],
)
def test_only_paired_inputs_refute_invariance(tmp_path, evidence, verdict):
    task = ECHO | {"invariance": FIRST_TOKEN}
    Forgery.about(tmp_path, RIGHT, "invariance", evidence, task=task).expect(verdict)


def test_a_relation_that_pairs_nothing(tmp_path):
    task = ECHO | {"domain": {"inputs": [[0], [1]]}}
    Forgery.about(tmp_path, RIGHT, "invariance", task=task).expect("error", "pairs no two inputs")


def test_faithfulness(tmp_path):
    model = table_model([[3, 1], [0, 1]], EYE, bias=[0.5, 0])
    Forgery.about(tmp_path, model, "faithfulness", edges=DIRECT).expect("proved")
    forgery = Forgery.about(tmp_path, model, "faithfulness", edges=["mlp_0 -> logits"])
    forgery.expect("refuted", "the circuit decides 0, and the model does not")


@pytest.mark.parametrize("kind", ["faithfulness", "edge_necessity", "minimality"])
def test_claims_that_need_a_circuit(tmp_path, kind):
    Forgery.about(tmp_path, RIGHT, kind).expect("error", "is a claim about a circuit")


@pytest.mark.parametrize(
    ("bounds", "evidence", "verdict", "reason"),
    [
        ({"at_least": 2}, {}, "proved", "right on 2 and not right on 2"),
        ({"at_most": 2}, {}, "proved", ""),
        ({"at_least": 2, "at_most": 2}, {}, "proved", ""),
        ({"at_least": 3}, {}, "refuted", ""),
        ({"at_most": 1}, {}, "refuted", ""),
        ({"at_most": 3}, {"counterexamples": [[0, 1]]}, "proved", ""),
        ({"at_least": 4}, {"counterexamples": [[0, 1]]}, "refuted", ""),
        ({"at_most": 2}, {"counterexamples": [[0, 1]]}, "rejected", "do not settle"),
        ({"at_least": 3}, {"counterexamples": [[0, 1]]}, "rejected", "do not settle"),
        ({"at_most": 2}, {"counterexamples": [[0, 1], [0, 1]]}, "rejected", "repeats"),
        ({"at_most": 3}, {"counterexamples": [[0, 0]]}, "rejected", "no counterexample"),
        ({}, {}, "error", "every model is right"),
        ({"at_least": 0, "at_most": 4}, {}, "error", "every model is right"),
        ({"at_least": 5}, {}, "error", "outside the limits"),
        ({"at_least": 3, "at_most": 2}, {}, "error", "outside the limits"),
        ({"at_least": True}, {}, "error", "expected an integer"),
    ],
)
def test_accuracy_counts_a_tie_as_not_right(tmp_path, bounds, evidence, verdict, reason):
    claim = {"kind": "accuracy", **bounds}
    Forgery.about(tmp_path, TIED, claim, evidence).expect(verdict, reason)


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ("equivalence", "undecided"),
        ("invariance", "undecided"),
        ({"kind": "robustness", "epsilon": "0"}, "undecided"),
        ({"kind": "accuracy", "at_least": 2}, "proved"),
        ({"kind": "accuracy", "at_least": 3}, "undecided"),
        ({"kind": "accuracy", "at_most": 2}, "undecided"),
    ],
)
def test_an_irrational_tie_is_in_doubt(tmp_path, claim, verdict):
    model = table_model([[3, 1], [1, 1]], EYE, final_norm=RMSNORM)
    figures = Forgery.about(tmp_path, model, claim).expect(verdict)
    assert not figures.keys() & {"min_margin", "min_radius"}


def test_precision_rises_for_the_input_that_needs_it(tmp_path):
    model = table_model([[3, 1], [1, 1]], EYE, bias=[0, 2.0**-700], final_norm=RMSNORM)
    figures = Forgery.about(tmp_path, model, "equivalence").expect("proved")
    assert float(figures["min_margin"]) == pytest.approx(2.0**-700, rel=1e-10, abs=0)


def test_counterexamples_are_not_reported_as_a_count(tmp_path):
    claim, evidence = {"kind": "accuracy", "at_most": 3}, {"counterexamples": [[0, 1]]}
    figures = Forgery.about(tmp_path, TIED, claim, evidence).expect("proved", "not examined")
    assert "right" not in figures


def test_attention_memory_is_limited(tmp_path):
    model = table_model([[1], [0]], [[1], [0]], layers=2, heads=64, head_width=1, context=1024)
    task = ECHO | {"domain": {"inputs": [[0] * 1024]}}
    Forgery.about(tmp_path, model, "equivalence", task=task).expect("error", "attention on its")
