"""Radii, distances and regions: each bound is on its safe side, however coarse the precision."""

from fractions import Fraction

import numpy as np
import pytest

from nncheck.arithmetic.vectors import EXACT, Precision, Vector
from nncheck.claims.regions import Regions
from nncheck.proofs.read_out import ReadOut
from nncheck.specs.task import Task
from support import BAND, RMSNORM, Forgery, field, model_of, table_model

EYE = [[1, 0], [0, 1]]
ONE_INPUT = {"domain": {"inputs": [[0]]}, "candidates": [0, 1]}
THIRD = 2**-4 + 2**-55
"""The margin is BandNorm's third output, and this residual has more bits than a first enclosure."""
BANDED = table_model([[1, -1, THIRD], [0, 0, 0]], [[0, 0, 1], [0, 0, 0]], norm=BAND)
LEAF = {"cases": "rival", "then": {"1": {"core": ["margin", "Y_0"], "multipliers": [1, -1]}}}


def about(folder, model, epsilon, evidence=None):
    claim = {"kind": "robustness", "epsilon": str(epsilon)}
    return Forgery.about(folder, model, claim, evidence, task=ONE_INPUT)


def attack(distance):
    residual = ["1", "-1", str(Fraction(THIRD) - distance)]
    return {"counterexample": {"input": [0], "residual": residual}}


def set_ladder(monkeypatch, *precisions):
    monkeypatch.setattr("nncheck.claims.subject.LADDER", precisions)


def test_figures_are_rounded_to_the_safe_side(tmp_path):
    (finding,) = about(tmp_path, table_model([[4 / 3, 0], [0, 0]], EYE), 1).check().claims
    assert finding.figures["min_radius"] == "0.666666666666"
    assert finding.figures["residual_size"] == "1.33333333334"
    assert finding.details == [
        "input (0): a change of 0.666667 undoes 0",
        "every change below 0.666666666666 keeps every decision; "
        "the residual's coordinates reach 1.334",
    ]


def test_the_size_of_the_residual_is_refined_only_as_far_as_needed(tmp_path, monkeypatch):
    def size(x):
        denominators.append(x.denominator)
        return plain(x)

    denominators, plain = [], Vector.size
    monkeypatch.setattr(Vector, "size", size)
    about(tmp_path, table_model([[4 / 3, 0], [0, 0]], EYE), 0).expect("proved")
    assert denominators == [2**48]


def test_a_tie_has_the_radius_zero(tmp_path):
    evidence = {"counterexample": {"input": [0], "residual": ["5", "0"]}}
    figures = about(tmp_path, table_model([[1, 1], [0, 0]], EYE), 0, evidence).expect("refuted")
    assert (figures["min_radius"], figures["counterexample_distance"]) == ("0", "0")


@pytest.mark.parametrize(
    ("distance", "epsilon", "verdict", "shown", "figure"),
    [
        (Fraction(1, 3), Fraction(1, 3), "refuted", "0.333334", "0.333333333334"),
        (Fraction(1, 8), Fraction(1, 9), "undecided", "0.125000", "0.125000000000"),
    ],
)
def test_a_distance_is_refined_until_it_is_known(
    tmp_path, distance, epsilon, verdict, shown, figure
):
    forgery = about(tmp_path, BANDED, epsilon, attack(distance))
    figures = forgery.expect(verdict, f"a change of {shown} undoes")
    assert figures["counterexample_distance"] == figure


def test_a_distance_that_may_exceed_epsilon_refutes_nothing(tmp_path, monkeypatch):
    set_ladder(monkeypatch, Precision(16))
    distance = Fraction(1, 3)
    (finding,) = about(tmp_path, BANDED, distance - Fraction(1, 10**9), attack(distance)).check()[
        -1
    ]
    assert finding.verdict == "undecided"
    assert Fraction(finding.figures["counterexample_distance"]) >= distance
    assert finding.details[1].startswith("every change below 0 ")
    assert Fraction(finding.details[2].split()[5]) >= distance


def test_a_formula_that_falls_short_proves_nothing(tmp_path):
    model = table_model([[3, 1], [0, 0]], EYE, final_norm=RMSNORM)
    about(tmp_path, model, "0.99").expect("proved")
    about(tmp_path, model, "1.01").expect("undecided", "falls short of epsilon")


@pytest.mark.parametrize(("lead", "shown"), [(-0.3, "-0.2"), (-(2.0**-30), "-0.0000000009313")])
def test_a_losing_margin_is_bounded_from_above(tmp_path, monkeypatch, lead, shown):
    set_ladder(monkeypatch, Precision(8), EXACT)
    model = table_model([[0.1 + lead, 0.1], [0, 0]], EYE)
    forgery = Forgery.about(
        tmp_path, model, "equivalence", task=ONE_INPUT | {"reference": ["return 0"]}
    )
    assert forgery.expect("refuted", f"(margin <= {shown}")["counterexamples"] == [[0]]


def hinge(x=1):
    """The margin is relu(x) + 1/2. Its slope allows a change of x + 1/2, but none can undo it."""
    given = {
        "token_embedding.weight": [[x], [2]],
        "hidden.weight": [[1]],
        "unembedding.weight": [[1], [0]],
        "unembedding.bias": [0.5, 0],
    }
    read_out = {"hidden": 1, "activation": {"kind": "leaky_relu", "slope": "0"}}
    return model_of(
        {"vocabulary": 2, "width": 1, "layers": 1, "heads": 1, "read_out": read_out},
        lambda role, shape: np.array(given.get(role, np.zeros(shape)), float),
    )


def region(lower, upper, proof=LEAF):
    return {"decision": 0, "lower": lower, "upper": upper, "proof": proof}


@pytest.mark.parametrize(
    ("epsilon", "radius", "boxes", "verdict", "reason"),
    [
        ("1", "0", [], "proved", "below 1.50000000000"),
        ("1", "5/4", [], "proved", "below 1.50000000000"),
        ("3/2", "0", [], "undecided", "falls short"),
        ("1", "3/2", [], "rejected", "neither a region nor the formula gives 1.5"),
        ("2", "2", [("-1", "3"), ("0", "0")], "proved", "proved regions: 2, with 2 leaves"),
        ("2.1", "2", [("-1", "3")], "undecided", "below 2.00000000000"),
        ("2", "2", [("-0.9", "3")], "rejected", "neither a region nor the formula gives 2"),
    ],
)
def test_regions_go_beyond_the_formula(tmp_path, epsilon, radius, boxes, verdict, reason):
    evidence = {"radius": radius, "regions": [region([a], [b]) for a, b in boxes]}
    about(tmp_path, hinge(), epsilon, evidence).expect(verdict, reason)


def test_a_region_and_the_formula_both_fall_short(tmp_path):
    forgery = about(tmp_path, hinge(), 3, {"radius": "2", "regions": [region([-1], [3])]})
    forgery.statement["task"]["domain"]["inputs"].append([1])
    forgery.expect("undecided", "falls short of epsilon")


def test_the_formula_gets_a_second_precision(tmp_path):
    radius = str(Fraction(3, 2) - Fraction(1, 2**80))
    about(tmp_path, hinge(), 1, {"radius": radius}).expect("proved", "below 1.50000000000")


def test_a_region_needs_to_hold_only_the_tightest_enclosure(tmp_path):
    ends = [[str(Fraction(THIRD) + change)] for change in (-2, 2)]
    about(tmp_path, hinge(THIRD), 2, {"radius": "2", "regions": [region(*ends)]}).expect("proved")


def test_one_reversed_bound_is_refused(tmp_path):
    evidence = {"regions": [region(["0", "0", "1"], ["1", "1", "0"])]}
    about(tmp_path, BANDED, 0, evidence).expect("rejected", "its bounds are reversed")


@pytest.mark.parametrize(
    ("lower", "upper", "covers"), [("2", "8", True), ("2.1", "8", False), ("2", "7.9", False)]
)
def test_a_region_holds_the_ball_around_each_end_of_an_enclosure(lower, upper, covers):
    task, read_out = Task(field(ONE_INPUT)), ReadOut(hinge(), [0, 1])
    regions = Regions(field([region([lower], [upper])]), task, read_out)
    assert regions.cover(Vector([5], 1, 1), Fraction(2), 0) == covers
    assert not regions.cover(Vector([5], 1, 1), Fraction(2), 1)
