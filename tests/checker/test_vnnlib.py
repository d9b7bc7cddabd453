import gzip
import re
from fractions import Fraction
from itertools import product

import pytest

from nncheck.errors import BadInput
from nncheck.formats.files import File
from nncheck.specs.formulas import satisfied
from nncheck.specs.vnnlib import Query

ONE = "(declare-const X_0 Real) (declare-const Y_0 Real)\n"
TWO = "(vnnlib-version <2.0>) (declare-network f"
TWO += "(declare-input A real [2, 3]) (declare-output B real []))\n"


def read(text):
    return Query(File.of("q", text.encode() if isinstance(text, str) else text))


def holds(query, **values):
    def test(constraint):
        total = sum(c * values[name] for name, c in constraint.terms.items())
        return total < constraint.bound or (
            total == constraint.bound and constraint.relation == "<="
        )

    return satisfied(query.formula, test)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("(< X_0 Y_0 1)", lambda x, y: x < y < 1),
        ("(>= (- 1 X_0 X_0) (* 2 (- Y_0) 0.5))", lambda x, y: 1 - 2 * x >= -y),
        ("(> (/ (+ X_0 1e0) -2) Y_0)", lambda x, y: (x + 1) / -2 > y),
        ("(= X_0 Y_0)", lambda x, y: x == y),
        ("(!= X_0 (- Y_0 Y_0))", lambda x, y: x != 0),
        (
            "(=> (<= X_0 0) (or (> Y_0 0) (and (< Y_0 0) (== X_0 0))))",
            lambda x, y: x > 0 or y > 0 or (y < 0 and x == 0),
        ),
    ],
)
def test_formulas_and_their_negations(text, meaning):
    query, negated = read(f"{ONE}(assert {text})"), read(f"{ONE}(assert (not {text}))")
    for x, y in product([Fraction(k, 2) for k in range(-3, 4)], repeat=2):
        assert holds(query, X_0=x, Y_0=y) == meaning(x, y) != holds(negated, X_0=x, Y_0=y)


def test_version_two_counts_in_row_major_order():
    (constraint,) = read(f"{TWO}(assert (<= A[1, 2] B))").formula.constraints.values()
    assert constraint.terms == {"X_5": 1, "Y_0": -1}
    with pytest.raises(BadInput, match="has not the shape"):
        read(f"{TWO}(assert (<= 0 B))").require_fit((3, 2), ())
    with pytest.raises(BadInput, match="its output has not the shape"):
        read(TWO.replace("[]", "[2,3]") + "(assert (<= 0 B[1,0]))").require_fit((2, 3), (3, 2))


def test_comments_end_with_their_line():
    text = f"{ONE}; a\n(assert (<= X_0 1)) ; b\r\n(assert (<= X_0 2))"
    assert read(gzip.compress(text.encode())).naming.comparisons == 2


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"{ONE}; note\r(assert (<= X_0 0))", "line 2: readers disagree"),
        (ONE, "asserts nothing"),
        (f"{ONE}(assert (<= X_0 1)", "line 2: this ( is never closed"),
        (f"{ONE}(assert (<= X_0 1)))", "closes nothing"),
        (f"{ONE}(assert (<= X_1 1))", "'X_1' is not declared"),
        (f"{ONE}(assert (<= (* X_0 Y_0) 1))", "not linear"),
        (f"{ONE}(assert (<= (/ X_0 0) 1))", "divides by zero"),
        (f"{ONE}(assert (<= X_0 1_0))", "is not a number"),
        (f"{ONE}(assert (<= X_0 1e999999))", "over the limit"),
        (f"{ONE}(assert (<= X_0 (* {'1e400 ' * 9})))", "over the limit"),
        (f"{ONE}(assert (<= X_0 nan))", "'nan' is not declared"),
        (f"{ONE}(assert (<= X_0))", "expected and, or, not or a comparison"),
        (f"{ONE}(assert (or))", "expected and, or, not or a comparison"),
        (f"{ONE}(assert (<= X_0 1) (<= X_0 0))", "malformed"),
        (f"{ONE}(check-sat)", "'check-sat' is malformed, or not in this version"),
        (f"{ONE}(declare-const X_0 Real)", "declared twice"),
        (f"{ONE}(declare-const X_1 Int)", "expected (declare-const"),
        (f"{ONE}(declare-const X_2 Real)(assert (<= X_0 1))", "not numbered from 0 on"),
        (f"{ONE}(assert {'(not ' * 200}", "nesting is over the limit"),
        (f"{TWO}(assert (<= A[0,3] 1))", "does not fit the shape"),
        (f"{TWO}(assert (<= A[-1,0] 1))", "not a name with indices"),
        (TWO.replace("real", "float64"), "'float64' is not supported"),
        (TWO + TWO.partition(")")[2], "only one network"),
        (gzip.compress(ONE.encode())[:-9], "not a whole gzip file"),
    ],
)
def test_bad_queries(text, reason):
    with pytest.raises(BadInput, match=re.escape(reason)):
        read(text)
