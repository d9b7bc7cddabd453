"""The checker's evaluator against the Fraction oracle, and against torch in float64."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from nncert.models.bridge import Batch, to_module
from nncheck.arithmetic.vectors import EXACT, Precision
from nncheck.errors import Imprecise
from nncheck.models.evaluator import Evaluator
from oracle import Oracle
from support import BAND, LAYERNORM, RMSNORM, contains, random_model

PROGRAMS = {
    "0.1": {
        "default_weight": "0",
        "rules": [
            {
                "weight": "1/3",
                "conditions": [{"feature": "relative_distance", "operator": "==", "value": 1}],
            },
            {
                "weight": "2",
                "conditions": [
                    {"feature": "key_token", "operator": "in", "value": [1, 3]},
                    {"feature": "token_match", "operator": "!=", "value": 1},
                ],
            },
        ],
    }
}
inputs = st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=4), min_size=1, max_size=3)


@st.composite
def circuits(draw, coarse):
    model = random_model(
        draw(st.integers(0, 10**6)),
        size=draw(st.sampled_from([0.125, 1, 4])),
        coarse=draw(coarse),
        norm=draw(st.sampled_from(["none", BAND])),
        activation=draw(st.sampled_from(["relu", {"kind": "leaky_relu", "slope": "-3/2"}])),
        programs=draw(st.sampled_from([{}, PROGRAMS])),
    )
    kept = frozenset(edge for edge in sorted(model.graph.all_edges()) if draw(st.booleans()))
    return model, draw(st.sampled_from([kept, None]))


@settings(max_examples=60)
@given(circuits(st.booleans()), inputs)
def test_every_precision_encloses_the_oracle(case, inputs):
    model, circuit = case
    oracle = Oracle(model)
    truths = [oracle.logits(tokens, circuit) for tokens in inputs]
    for precision in (Precision(16), Precision(48), Precision(200), EXACT):
        evaluator = Evaluator(model, circuit, range(4), precision)  # one, so prefixes are shared
        for tokens, truth in zip(inputs, truths, strict=True):
            try:
                logits = evaluator(tokens).logits
            except Imprecise:
                assert precision is not EXACT
                continue
            assert contains(logits, truth)
            assert logits.radius == 0 or precision is not EXACT


@settings(max_examples=60)
@given(circuits(st.just(False)), inputs)
def test_torch_computes_the_same(case, inputs):
    model, circuit = case
    module = to_module(model, torch.float64)
    for tokens in inputs:
        logits = Evaluator(model, circuit, range(4), EXACT)(tokens).logits
        floats = module(torch.tensor([tokens]), circuit=circuit)[0].tolist()
        assert floats == pytest.approx([v / logits.denominator for v in logits.values], 1e-7, 1e-9)


def test_the_radius_of_a_deep_model_stays_short():
    evaluator = Evaluator(random_model(0, size=0.5, layers=48), None, range(4), Precision(48))
    assert evaluator([0, 1, 2]).logits.radius.bit_length() < 1000


READ_OUTS = [
    {},
    {"pooling": "sum", "hidden": 3},
    {"pooling": "mean", "hidden": 3, "activation": "tanh"},
    {"pooling": "mean", "norm_first": True},
]


@st.composite
def ordinary_circuits(draw):
    model = random_model(
        draw(st.integers(0, 10**6)),
        size=draw(st.sampled_from([0.125, 0.5, 2])),
        mlp_width=draw(st.sampled_from([3, 0])),
        norm=draw(st.sampled_from(["none", LAYERNORM, RMSNORM])),
        final_norm=draw(st.sampled_from(["none", LAYERNORM, RMSNORM])),
        activation=draw(st.sampled_from(["gelu", "gelu_tanh", "sigmoid", "tanh", "relu"])),
        attention={
            "kind": draw(st.sampled_from(["softmax", "softmax", "sparsemax"])),
            "scale": draw(st.sampled_from(["1/sqrt(2)", "3"])),
            "causal": draw(st.booleans()),
        },
        read_out=draw(st.sampled_from(READ_OUTS)),
    )
    kept = frozenset(edge for edge in sorted(model.graph.all_edges()) if draw(st.integers(0, 3)))
    return model, draw(st.sampled_from([None, kept]))


@settings(max_examples=60)
@given(ordinary_circuits(), inputs)
def test_ordinary_models_against_the_oracle_and_torch(case, inputs):
    model, circuit = case
    truths = [Oracle(model).logits(tokens, circuit) for tokens in inputs]
    for precision in (Precision(32), Precision(48), Precision(200)):
        evaluator = Evaluator(model, circuit, range(4), precision)
        for tokens, truth in [*zip(inputs, truths, strict=True)] * 2:  # the second time from memory
            try:
                logits = evaluator(tokens).logits
            except Imprecise:
                assert precision.bits < 200
                continue
            assert contains(logits, truth)
            assert precision.bits < 200 or logits.radius < 2**100
    batch = Batch.of(list(map(tuple, inputs)), "cpu")
    floats = to_module(model, torch.float64)(batch.tokens, batch.lengths, circuit)
    for row, truth in zip(floats.tolist(), truths, strict=True):
        assert row == pytest.approx(list(map(float, truth)), 1e-6, 1e-8)
