"""What claims about networks print, and how they treat ties, softmaxes and float32 points."""

from fractions import Fraction

import pytest

from networks import Sketch, read
from nncheck.arithmetic.vectors import Interval
from nncheck.claims.constraint import ConstraintClaim, read_contract
from nncheck.claims.image_robustness import ImageRobustness
from nncheck.claims.problems import shown_outputs
from nncheck.claims.query import QueryClaim
from nncheck.errors import BadInput
from nncheck.formats.files import Bulk, File
from nncheck.models.network import Input, Network
from nncheck.models.written import read_layers, written_network
from nncheck.specs.vnnlib import Query
from support import field

EYE, NO_STEPS = [[1, 0], [0, 1]], Bulk.of(File.of("bulk", b""))


def dense(weights, activation="linear"):
    return written_network(read_layers(field([{"weights": weights, "activation": activation}])))


def on_image(network, image, epsilon, evidence):
    claim = {"kind": "image_robustness", "label": 0, "clip": [0, 1], "image": image}
    claim = ImageRobustness(network, field(claim | {"epsilon": str(epsilon)}))
    return claim.check(field(evidence), NO_STEPS)


def test_the_figures_of_a_robust_image():
    finding = on_image(dense(EYE), ["5/6", 0], "1/12", {"beyond": ["5/6", "1"], "bits": 64})
    assert finding.details[0].startswith("margin at least 0.666666666666,")
    assert finding.figures["min_margin"] == "0.666666666666"
    assert finding.figures["min_radius"] == "0.0833333333333"
    beyond = on_image(dense(EYE), ["5/6", 0], 0, {"beyond": ["5/6", "5/6"]})
    assert beyond.figures["counterexample_distance"] == "0.833333333334"


@pytest.mark.parametrize("pixels", [["1/3", "2/3"], ["0", "1/3"]])
def test_the_figures_of_an_attack(pixels):
    finding = on_image(dense(EYE), ["1/3", "1/3"], 1, {"counterexample": pixels})
    assert finding.figures["counterexample_distance"] == "0.333333333334"
    assert finding.details == [
        "on an image at the distance 0.333334, class 1 reaches class 0 (margin <= -0.3333)"
    ]


def test_a_bound_of_zero_proves_nothing():
    """The bounds are multiples of 2^-32, and one of these images puts the margin's at zero."""
    findings = [on_image(dense(EYE), [f"{k}/{2**32}", 0], 0, {"steps": [0, 0]}) for k in range(12)]
    last = [finding for finding in findings if finding.verdict == "rejected"][-1]
    assert last.details == ["class 1: the margin's bound 0 is not positive"]
    assert findings[-1].verdict == "proved"


def test_a_negative_bound_is_rounded_down():
    finding = on_image(dense(EYE), [0, "1/3"], 0, {"steps": [0, 0]})
    assert finding.details == ["class 1: the margin's bound -0.333334 is not positive"]
    with pytest.raises(BadInput, match="outside the limits"):
        on_image(dense(EYE), [0, 0], 0, {"steps": [-1, 0]})


def test_an_irrational_tie_with_one_rival_is_in_doubt():
    network = dense([[1, 0], [0, 1], [-1, 0]], "sigmoid")
    finding = on_image(network, [1, 1], 0, {"counterexample": [1, 1]})
    assert finding.verdict == "undecided"
    assert finding.details == ["an enclosure holds a tie at the precision limit"]


def test_an_enclosure_that_ends_at_a_tie_is_refined(monkeypatch):
    margins = [[Interval(Fraction(0), Fraction(1))], [Interval(Fraction(0), Fraction(0))]]
    monkeypatch.setattr("nncheck.claims.image_robustness.enclosures", lambda *_: margins)
    assert on_image(dense(EYE), [1, 1], 0, {"counterexample": [1, 1]}).verdict == "refuted"


def test_a_float32_attack_needs_float32_pixels():
    g = Sketch([1, 2])
    g("Relu", "x")
    network = read(g.proto().SerializeToString(), float32=True)
    finding = on_image(network, [0, 1], 1, {"counterexample": ["0.1", 1]})
    assert finding.details == ["counterexample: its input 0 is not a float32 number"]


def on_query(assertion, point, outputs=2):
    """The outputs are the softmax of (x, 0)."""
    names = ["X_0", *(f"Y_{j}" for j in range(outputs))]
    text = "".join(f"(declare-const {name} Real)" for name in names) + f"(assert {assertion})"
    claim = QueryClaim(dense([[1], [0]], "softmax"), Query(File.of("q", text.encode())))
    return claim.check(field({"counterexample": [point]}), None)


@pytest.mark.parametrize(
    ("assertion", "point", "verdict"),
    [
        ("(<= Y_0 0.74)", 1, "refuted"),
        ("(<= Y_0 0.73)", 1, "rejected"),
        ("(<= Y_0 Y_1)", 0, "refuted"),
        ("(< Y_0 Y_1)", 0, "rejected"),
    ],
)
def test_a_query_about_probabilities(assertion, point, verdict):
    assert on_query(assertion, point).verdict == verdict


def test_probabilities_are_shown_even_if_the_query_reads_none():
    outputs = on_query("(<= X_0 1)", 1).figures["outputs"]
    assert outputs == ["0.73105857863000487", "0.26894142136999512"]


def test_a_query_must_fit_the_network():
    with pytest.raises(BadInput, match="network"):
        on_query("(<= Y_0 1)", 0, outputs=1)


@pytest.mark.parametrize(
    ("softmax", "values", "width", "shown"),
    [
        (False, ["2/3", "-2/3"], "0", ["0.66666666666666666", "-0.66666666666666667"]),
        (False, ["2/3", "-2/3"], "1e-30", ["0.66666666666666666", "-0.66666666666666667"]),
        (False, ["-2/3", "1e-6"], "1e-5", ["-0.6667", "0"]),
        (True, ["2", "1"], "0.7e-5", ["0.7310", "0.2689"]),
        (True, ["2", "1"], "0.4e-5", ["0.73105", "0.26894"]),
        (True, ["0", "-170"], "0", ["0.99999999999999999", "1.4e-74"]),
        (True, ["0", "-1000"], "0", ["1.0000000000000000", "0"]),
    ],
)
def test_only_known_digits_are_shown(softmax, values, width, shown):
    network = Network((1,), [Input(1), Input(1), Input(2)], softmax=softmax)
    half = Fraction(width) / 2
    last = [Interval(value - half, value + half) for value in map(Fraction, [*values, 9])]
    assert shown_outputs(network, last) == shown


def on_example(network, point, kind="constraint"):
    declared = [f"inputs x[{len(point)}]", f"outputs y[{network.layers[-1].size}]"]
    contract = read_contract(field(declared), field([{"kind": kind, "states": "exists x[0] < 9"}]))
    claim = ConstraintClaim(network, contract, contract.clauses[0])
    return claim.check(field({"example": {"input": point}}), None)


@pytest.mark.parametrize(
    ("activation", "value", "gives"),
    [
        ("linear", "1/3", "y[0] = 0, y[1] = 1/3"),
        ("linear", str(1 - 10**20), f"y[0] = 0, y[1] = {1 - 10**20}"),
        ("linear", "-1e20", f"y[0] ~ 0, y[1] ~ {-(10**20)}"),
        ("linear", "1e-20", f"y[0] ~ 0, y[1] ~ 0.{'0' * 19}1{'0' * 16}"),
        ("softmax", "0", f"y[0] ~ 0.5{'0' * 16}, y[1] ~ 0.5{'0' * 16}"),
    ],
)
def test_only_short_exact_outputs_are_shown_as_equal(activation, value, gives):
    (words,) = on_example(dense(EYE, activation), [0, value]).details
    assert words.partition(" gives ")[2] == gives


def test_one_inexact_output_makes_all_approximate(monkeypatch):
    last = [Interval(Fraction(1), Fraction(1)), Interval(Fraction(100), Fraction(101))]
    monkeypatch.setattr("nncheck.claims.constraint.enclosures", lambda *_: [last, last])
    assert on_example(dense(EYE), [0, 0]).details[0].endswith("y[1] ~ 100")


@pytest.mark.parametrize(("count", "end"), [(24, "x[23] = 1"), (25, "x[23] = 1, ...")])
def test_a_long_example_is_whole_only_in_the_figures(count, end):
    finding = on_example(dense([[1] * count]), [1] * count)
    assert finding.details[0].endswith(f"{end} gives y[0] = {count}")
    assert finding.figures["inputs"] == {f"x[{i}]": "1" for i in range(count)}
    assert finding.figures["outputs"] == {"y[0]": str(count)}


def test_a_contract_has_only_constraints():
    with pytest.raises(BadInput, match="unknown value 'vnnlib'"):
        on_example(dense(EYE), [0, 0], "vnnlib")
