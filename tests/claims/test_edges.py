"""Edge necessity and minimality. In this model only `emb -> logits` carries anything."""

import pytest

from support import Forgery, edge, table_model

MODEL = table_model([[3, 1], [0, 1]], [[1, 0], [0, 1]], bias=[0.5, 0])
DIRECT, IDLE = "emb -> logits", "mlp_0 -> logits"


def needed(*pairs):
    return {"witnesses": [{"edge": edge(e), "input": tokens} for e, tokens in pairs]}


def wrong(*pairs):
    return {"witnesses": [{"edges": list(map(edge, es)), "input": tokens} for es, tokens in pairs]}


@pytest.mark.parametrize(
    ("edges", "evidence", "verdict", "reason"),
    [
        ([DIRECT], needed((DIRECT, [0, 1])), "proved", "is needed on (0, 1)"),
        ([DIRECT, IDLE], {"redundant": edge(IDLE)}, "refuted", "mlp_0 -> logits is redundant"),
        ([DIRECT], {}, "undecided", "neither witnesses"),
        ([DIRECT], needed(), "rejected", "it has no witness"),
        ([DIRECT], needed((DIRECT, [0, 0])), "rejected", "changes no decision on (0, 0)"),
        ([DIRECT], needed((DIRECT, [1])), "rejected", "not in the domain"),
        ([DIRECT, IDLE], needed((DIRECT, [0, 1])), "rejected", "it has no witness"),
        ([DIRECT, IDLE], needed(*[(DIRECT, [0, 1])] * 2), "rejected", "two witnesses"),
        ([IDLE], needed((DIRECT, [0, 1])), "rejected", "not in the circuit"),
        ([DIRECT], {"redundant": edge(DIRECT)}, "rejected", "called redundant, but is needed"),
        ([DIRECT], {"redundant": edge(IDLE)}, "rejected", "not in the circuit"),
        ([DIRECT], needed() | {"redundant": edge(DIRECT)}, "error", "not both"),
    ],
)
def test_edge_necessity(tmp_path, edges, evidence, verdict, reason):
    Forgery.about(tmp_path, MODEL, "edge_necessity", evidence, edges).expect(verdict, reason)


@pytest.mark.parametrize("extra", [{"logits": ["0", "9"]}, {"ablation": "mean"}])
def test_a_witness_brings_nothing_but_its_input(tmp_path, extra):
    evidence = needed((DIRECT, [0, 0]))
    evidence["witnesses"][0] |= extra
    forgery = Forgery.about(tmp_path, MODEL, "edge_necessity", evidence, [DIRECT])
    forgery.expect("error", "unknown field")


def test_a_cut_that_makes_a_tie_counts_and_one_that_ends_a_tie_does_not(tmp_path):
    evidence = needed((DIRECT, [0, 0]))
    into_tie = table_model([[3, 1], [0, 1]], [[1, 0], [0, 1]])
    Forgery.about(tmp_path, into_tie, "edge_necessity", evidence, [DIRECT]).expect("proved")
    from_tie = table_model([[0, 1], [0, 1]], [[1, 0], [0, 1]], bias=[1, 0])
    Forgery.about(tmp_path, from_tie, "edge_necessity", evidence, [DIRECT]).expect("rejected")


@pytest.mark.parametrize(
    ("edges", "evidence", "verdict", "reason"),
    [
        ([DIRECT], wrong(([], [0, 1])), "proved", "each wrong: 1"),
        ([DIRECT, IDLE], {"solving": [edge(DIRECT)]}, "refuted", "solves the task"),
        ([DIRECT], {}, "undecided", "neither witnesses"),
        ([DIRECT], wrong(), "rejected", "subset {}: it has no witness"),
        ([DIRECT], wrong(([], [0, 0])), "rejected", "right on its witness"),
        ([DIRECT], wrong(([], [1])), "rejected", "not in the domain"),
        ([DIRECT, IDLE], wrong(*[([], [0, 1])] * 3), "rejected", "it is repeated"),
        ([DIRECT, IDLE], wrong(([], [0, 1]), ([IDLE], [0, 1])), "rejected", "it has no witness"),
        ([DIRECT, "emb -> mlp_0"], wrong(([], [0, 1])), "rejected", "it has no witness"),
        ([DIRECT], {"solving": [edge(DIRECT)]}, "rejected", "not a proper subset"),
        ([DIRECT, IDLE], {"solving": [edge(IDLE)]}, "rejected", "but is wrong here"),
        ([DIRECT], {"solving": []}, "rejected", "but is wrong here"),
    ],
)
def test_minimality(tmp_path, edges, evidence, verdict, reason):
    Forgery.about(tmp_path, MODEL, "minimality", evidence, edges).expect(verdict, reason)


def test_minimality_refuses_a_large_circuit(tmp_path):
    model = table_model([[3, 1], [0, 1]], [[1, 0], [0, 1]], layers=3)
    edges = list(map(str, model.graph.all_edges()))
    Forgery.about(tmp_path, model, "minimality", edges=edges).expect("error", "limit of 16")
