"""The checker's evaluator against the Fraction oracle, and against torch in float64."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from nncert.models.bridge import to_module
from nncheck.arithmetic.vectors import EXACT, Precision
from nncheck.errors import Imprecise
from nncheck.models.evaluator import Evaluator
from oracle import Oracle
from support import BAND, contains, random_model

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
