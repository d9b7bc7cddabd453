"""The constraint language means what Python's arithmetic says, and mistakes are located."""

import random
from fractions import Fraction

import mpmath
import pytest

import oracle
from nncheck.claims.constraint import ConstraintClaim
from nncheck.errors import BadInput
from nncheck.models.written import read_layers, written_network
from nncheck.specs.contract_syntax import parse_lines, show_line
from nncheck.specs.contracts import Contract
from support import field

HEAD = "inputs a, b\noutputs y[3]\n"
LINEAR = {"weights": [[1, 1], [1, -1], [0, 2]], "activation": "linear"}


def contract(text):
    return Contract(parse_lines(HEAD + text, "c.spec"), "c.spec")


def network(*layers):
    return written_network(read_layers(field(list(layers))))


def holds(text, point, layer=LINEAR):
    read = contract(text)
    claim = ConstraintClaim(network(layer), read, read.clauses[0])
    return claim.problem.met_at(list(map(Fraction, point))) is None


def random_term(draw, depth):
    """Its text, and a function of the variables' values."""
    kind = draw.randrange(7) if depth else draw.randrange(5, 7)
    if kind == 6:
        number = Fraction(draw.randint(-4, 4), 2)
        return str(float(number)), lambda _: number
    if kind == 5:
        name = draw.choice(["a", "b", "y[0]", "y[1]", "y[2]"])
        return name, lambda v: v[name]
    (s, f), (t, g), (u, h) = (random_term(draw, depth - 1) for _ in range(3))
    return [
        (f"({s} - {t} + {u})", lambda v: f(v) - g(v) + h(v)),
        (f"-3 * {s} / 2", lambda v: -3 * f(v) / 2),
        (f"abs({s})", lambda v: abs(f(v))),
        (f"max({s}, {t}, {u})", lambda v: max(f(v), g(v), h(v))),
        (f"min({s}, {t})", lambda v: min(f(v), g(v))),
    ][kind]


def random_formula(draw, depth):
    kind = draw.randrange(12) if depth else draw.randrange(5, 12)
    if kind < 5:
        (s, f), (t, g) = (random_formula(draw, depth - 1) for _ in range(2))
        return [
            (f"({s} and {t})", lambda v: f(v) and g(v)),
            (f"({s} or {t})", lambda v: f(v) or g(v)),
            (f"({s} -> {t})", lambda v: not f(v) or g(v)),
            (f"({s} <-> {t})", lambda v: f(v) == g(v)),
            (f"not {s}", lambda v: not f(v)),
        ][kind]
    (s, f), (t, g), (u, h) = (random_term(draw, draw.randrange(5)) for _ in range(3))
    return [
        (f"{s} < {t}", lambda v: f(v) < g(v)),
        (f"{s} <= {t} < {u}", lambda v: f(v) <= g(v) < h(v)),
        (f"{s} > {t}", lambda v: f(v) > g(v)),
        (f"{s} >= {t}", lambda v: f(v) >= g(v)),
        (f"{s} == {t}", lambda v: f(v) == g(v)),
        (f"{s} != {t}", lambda v: f(v) != g(v)),
        (f"argmax({s}, {t}, {u}) == 1", lambda v: g(v) > max(f(v), h(v))),
    ][kind - 5]


@pytest.mark.parametrize("seed", range(60))
def test_the_lowered_formula_holds_where_the_text_does(seed):
    draw = random.Random(seed)
    text, truth = random_formula(draw, 2)
    printed = show_line(parse_lines(text, "")[0])
    assert show_line(parse_lines(printed, "")[0]) == printed
    for _ in range(4):
        a, b = (Fraction(draw.randint(-3, 3), 2) for _ in "ab")
        values = {"a": a, "b": b, "y[0]": a + b, "y[1]": a - b, "y[2]": 2 * b}
        assert holds(text, [a, b]) == holds(printed, [a, b]) == truth(values), (text, a, b)


@pytest.mark.parametrize("seed", range(30))
def test_probabilities_are_those_of_the_true_softmax(seed):
    draw = random.Random(seed)
    text, term = random_term(draw, 3)
    a, b = (Fraction(draw.randint(-300, 300), 77) for _ in "ab")
    powers = [oracle.real(mpmath.exp, z, 300) for z in (a + b, a - b, 2 * b)]
    value = term({"a": a, "b": b} | {f"y[{k}]": p / sum(powers) for k, p in enumerate(powers)})
    near = Fraction(round(value * 10**30), 10**30)
    layer = LINEAR | {"activation": "softmax"}
    assert holds(f"abs({text} + sum(y) - 1 - {near}) < 1e-29", [a, b], layer)
    assert not holds(f"{text} > {near} + 1e-29", [a, b], layer)


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("a < 0 -> b < 0 -> a > 5", True),
        ("(a < 0 -> b < 0) -> a > 5", False),
        ("a > 0 or b < 0 and a < 0", True),
        ("not a < 0 and b < 0", False),
        ("a - b - 1 == -2 and 12 / 2 / 3 * a == 2 and -a * -2 == 2", True),
        ("y == [3, -1, 4] and sum(abs(y)) == 8 and max(y, 5) == 5", True),
        ("0 <= y", False),
        ("y * [1, 2, 3] / 2 - 1 == [0.5, -2, 5]", True),
        ("argmax(y) == 2 and 0 != argmax(y)", True),
        ("argmax(y[0], 3) == 0 or argmax(y[0], 3) == 1", False),
        ("argmax(a, b) == argmax(y[1], y[2])", True),
        ("argmax(a, a) == argmax(b, b)", False),
        ("let k = 1 + 1\nlet f(a, c) = a * c\nf(y[k], k) == 8", True),
        ("let p(c) = not c\nlet on = a > 0\np(p(on))", True),
        ("a > 0 and\n  b > 0\n  -> (y[0]\n == 3) # comment", True),
        ("assume a > 5\nb > 5", True),
    ],
)
def test_meanings(text, truth):
    assert holds(text, [1, 2]) == truth


@pytest.mark.parametrize(
    ("text", "line", "column", "cause"),
    [
        ("a <= c", 3, 6, "'c' is not an input"),
        ("a = 1", 3, 3, "write '=='"),
        ("a > 0 && b > 0", 3, 7, "write 'and'"),
        ("a > 0 => b > 0", 3, 7, "write '->'"),
        ("a ≤ 1", 3, 3, "write '<='"),
        ("\n\tok: a * b <= 1", 4, 10, "must be a constant"),
        ("1 / a <= 1", 3, 5, "a divisor must be a constant"),
        ("a / (b - b) <= 1", 3, 6, "divides by zero"),
        ("2a <= 1", 3, 1, "'2a' is not a number"),
        ("a <= 0,5", 3, 7, "expected an operator"),
        ("abs(a <= 1\nb <= 1", 4, 1, "to close the '(' at line 3, column 4"),
        ("a <= ", 3, 5, "found the end of the line"),
        ("a + 1", 3, 1, "expected a condition, found a number"),
        ("(a > 0) + 1 > 0", 3, 2, "found a condition"),
        ("(a > 0) == (b > 0)", 3, 13, "a condition is not a number"),
        ("y[3] > 0", 3, 3, "from 0 to 2"),
        ("y[-1] > 0", 3, 3, "from 0 to 2"),
        ("y[a] > 0", 3, 3, "a whole constant"),
        ("y <= [1, 2]", 3, 6, "vectors of 2 and of 3"),
        ("y != 0", 3, 6, "ambiguous for vectors"),
        ("argmax(y) == 3", 3, 14, "from 0 to 2"),
        ("argmax(y) < 2", 3, 13, "only be compared by"),
        ("max(a) > 0", 3, 1, "two or more"),
        ("let f(x) = f(x)\nf(a) > 0", 3, 12, "'f' is not an input"),
        ("let f(x) = x > 0\nf(a, b)", 4, 1, "takes 1 values, but is given 2"),
        ("let f(x, x) = x\na > 0", 3, 10, "already taken"),
        ("let a = 1\na > 0", 3, 5, "already taken"),
        ("n: a > 0\nn: b > 0", 4, 1, "two constraints have the name"),
        ("a <= 1\n  - b <= 2", 4, 3, "name this constraint"),
        ("a > 0\nassume b > 0", 4, 8, "put it first"),
        ("exists a > 0 -> b > 0", 3, 8, "write `and`"),
        ("a > 0 <-> b > 0 -> a > 1", 3, 17, "needs parentheses"),
        ("(" * 50 + "a > 0" + ")" * 50, 3, 41, "nesting limit"),
        ("inputs c\na > 0", 3, 1, "it declares 3 inputs, but the network has 2"),
    ],
)
def test_mistakes_are_located(text, line, column, cause):
    with pytest.raises(BadInput) as caught:
        holds(text, [0, 0])
    assert str(caught.value).startswith(f"c.spec, line {line}, column {column}: ")
    assert cause in str(caught.value)


def test_a_comment_cannot_hide_a_line():
    with pytest.raises(BadInput, match="line 3: its comment holds an unusual line separator"):
        contract("# note\u2028assume a < 0\na < 1")


def test_all_constraints_share_one_limit(monkeypatch):
    monkeypatch.setattr("nncheck.limits.QUERY_TERMS", 5000)
    read = contract("let d(p) = p and p\n" + f"not {'d(' * 8}a > 0{')' * 8}\n" * 8)
    claims = [ConstraintClaim(network(LINEAR), read, clause) for clause in read.clauses]
    assert claims[0].problem.formula.constraints
    with pytest.raises(BadInput, match="over the limit of 5000"):
        [claim.problem for claim in claims]


@pytest.mark.parametrize("first", ["not x", "x and x", "x <-> x"])
def test_definitions_cannot_blow_up(first, monkeypatch):
    monkeypatch.setattr("nncheck.limits.QUERY_TERMS", 20000)
    lines = [f"let f0(x) = {first}", *(f"let f{k + 1}(x) = f{k}(f{k}(x))" for k in range(40))]
    for used in (8, 40):
        with pytest.raises(BadInput, match=r"over the limit|deep"):
            holds("\n".join([*lines, f"f{used}(a > 0)"]), [0, 0])


@pytest.mark.parametrize(
    ("z", "value"), [(-5, 7), (-1, -1), (0, Fraction(1, 2)), (1, 2), (2, 2), (4, 2), (7, 3)]
)
def test_the_piecewise_linear_activation(z, value):
    shape = {"points": [[-1, -1], [1, 2], [4, 2]], "end_slopes": [-2, "1/3"]}
    layer = {"weights": [[1, 0]] * 3, "activation": "piecewise_linear", **shape}
    assert holds(f"y == {value}", [z, 0], layer)


@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        ([], "there is no layer"),
        ([LINEAR | {"weights": [[1, 2], [3]]}], r"weights\[1\]: expected 2 entries"),
        ([LINEAR | {"weights": [1, 2]}], "a row of weights for each neuron"),
        ([LINEAR | {"bias": [1]}], "expected 3 entries"),
        ([LINEAR, LINEAR], "expected 3 entries"),
        ([LINEAR | {"activation": "softmax"}, LINEAR], "only the last layer"),
        ([LINEAR | {"activation": "leaky_relu"}], "'slope' is missing"),
        ([LINEAR | {"activation": "relu", "slope": 1}], "unknown field"),
        ([LINEAR | {"activation": "piecewise_linear", "points": [[0, 0], [0, 1]]}], "z rising"),
        ([LINEAR | {"weights": [["nan"]]}], "is not a number"),
    ],
)
def test_bad_layers(layers, cause):
    with pytest.raises(BadInput, match=cause):
        network(*layers)
