"""Radii against the oracle."""

import json
import random
from fractions import Fraction

import pytest

import nncert
from nncert.models.folder import save_model
from oracle import Oracle
from support import BAND, LAYERNORM, RMSNORM, expect, random_model, table_model


def prove(tmp_path, model, inputs, candidates, epsilon="0.01", timeout=60):
    save_model(model, tmp_path / "model")
    (tmp_path / "task.toml").write_text(f"candidates = {candidates}\ndomain.inputs = {inputs}")
    paths = (tmp_path / "model", tmp_path / "task.toml", tmp_path / "cert.json")
    return nncert.prove(*paths, claims=["robustness"], epsilon=epsilon, timeout=timeout).report


def decision(oracle, residual):
    logits = oracle.read_out(residual)[:3]
    return [logit == max(logits) for logit in logits]


def assert_corners_keep_the_decision(model, inputs, radius, count):
    oracle, draw = Oracle(model), random.Random(0)
    for centre in map(oracle.residual, inputs):
        for _ in range(count):
            moved = [
                v + radius * draw.choice([-1, -1, 0, 1, 1]) * (1 - Fraction(1, 10**30))
                for v in centre
            ]
            assert decision(oracle, moved) == decision(oracle, centre)


@pytest.mark.parametrize("size", [1e-7, 0.1, 0.6, 3], ids=["tiny", "lift", "band", "projection"])
@pytest.mark.parametrize("seed", range(3))
def test_the_radius_holds_and_is_within_one_percent(tmp_path, size, seed):
    draw = random.Random(seed)
    rows = [[draw.gauss(0, 1) for _ in range(5)] for _ in range(6)]
    model = table_model([[size * v for v in row] for row in rows[:3]], rows[3:], norm=BAND)
    report = prove(tmp_path, model, [[0], [1]], [0, 1, 2])
    figures = report.claims[0].figures
    radius, distance = Fraction(figures["min_radius"]), Fraction(figures["counterexample_distance"])
    assert distance * Fraction(99, 100) <= radius < distance
    assert report.verdict == ("proved" if distance > 0.01 else "refuted")

    assert_corners_keep_the_decision(model, [[0], [1]], radius, 100)
    oracle = Oracle(model)
    found = json.loads((tmp_path / "cert.json").read_text())["evidence"][0]["counterexample"]
    moved = list(map(Fraction, found["residual"]))
    assert decision(oracle, moved) != decision(oracle, oracle.residual(found["input"]))


@pytest.mark.parametrize(
    ("epsilon", "verdict"), [("0.0624999999", "proved"), ("1/16", "refuted"), ("0.0626", "refuted")]
)
def test_epsilon_at_the_very_boundary(tmp_path, epsilon, verdict):
    """The margin has the sign of the third coordinate less the mean, which 1/16 brings to zero."""
    model = table_model([[1, -1, 0.125], [0, 0, 0]], [[0, 0, 1], [0, 0, 0]], norm=BAND)
    expect(prove(tmp_path, model, [[0]], [0, 1], epsilon), verdict)


def test_a_residual_on_a_jump_has_no_radius(tmp_path):
    model = table_model([[0.25, -0.25, 0], [0, 0, 0]], [[0, 0, 1], [0, 0, 0]], [0.125], norm=BAND)
    assert expect(prove(tmp_path, model, [[0]], [0, 1]), "refuted")["min_radius"] == "0"


def test_a_decision_that_nothing_can_change(tmp_path):
    model = table_model([[1, -1, 0], [0, 0, 0]], [[0, 0, 1], [0, 0, 0]], [9], norm=BAND)
    expect(prove(tmp_path, model, [[0]], [0, 1], "1000"), "proved")


def test_running_out_of_time_is_undecided(tmp_path):
    report = prove(tmp_path, random_model(0, norm=BAND), [[0, 1]], [0, 1], "1e-9", timeout=1e-9)
    expect(report, "undecided", "falls short")


LEAKY = {"kind": "leaky_relu", "slope": "-2"}


@pytest.mark.parametrize("norm", ["none", LAYERNORM, RMSNORM], ids=["none", "layer", "rms"])
@pytest.mark.parametrize("activation", [None, "relu", LEAKY, "gelu"], ids=str)
@pytest.mark.parametrize("seed", range(2))
def test_radii_through_norms_and_hidden_layers(tmp_path, norm, activation, seed):
    head = {"hidden": 6, "activation": activation} if activation else {}
    model = random_model(seed, layers=0, final_norm=norm, read_out={"pooling": "mean", **head})
    inputs = [[0, 1], [2, 3, 3]]
    figures = expect(prove(tmp_path, model, inputs, [0, 1, 2], "1e-9"), "proved")
    radius = Fraction(figures["min_radius"])
    assert_corners_keep_the_decision(model, inputs, radius, 16)
    if norm == "none" or "counterexample_distance" in figures:  # behind a norm there may be none
        distance = Fraction(figures["counterexample_distance"])
        complete = norm == "none" and activation != "gelu"
        assert (
            distance * Fraction(99 if complete else 1, 100 if complete else 200)
            < radius
            <= distance
        )
        expect(prove(tmp_path, model, inputs, [0, 1, 2], distance * 2), "refuted")
