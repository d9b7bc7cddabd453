import math
import re
from itertools import product

import pytest

from nncert.task_files import load_task
from nncheck.errors import BadInput
from nncheck.specs.domain import Domain
from nncheck.specs.program import Program
from support import field

TEXTS = [
    """
depth = 0
low = 0
for token in tokens:
    depth += 1 if token == 0 else -1
    low = min(low, depth)  # the least prefix depth
return 1 if depth == 0 and not low < 0 else 0
""",
    """
P = 3
total = -7
for t in tokens:
    if t in (0, 2) or total // 2 == -3:
        total -= 2 * t + 5
    elif 0 < t <= 1: total = total % P
    else:
        total = abs(total) * P
return total // P, max(total, -4, 0 - 9) % 5
""",
]


@pytest.mark.parametrize("text", TEXTS)
def test_programs_mean_what_python_means(text):
    scope = {}
    exec("def run(tokens):" + text.replace("\n", "\n "), scope)
    program = Program(field(text.splitlines()))
    for tokens in product(range(4), repeat=4):
        expected = scope["run"](tokens)
        assert program(tokens) == (expected if isinstance(expected, tuple) else (expected,))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "the program is empty"),
        ("return __import__('os')", "may have no value"),
        ("x = 1", "every path must end in `return`"),
        ("x = 0\nfor t in tokens:\n x = x * t\nreturn x", "line 3, column 11: one side of *"),
        ("x = 0\nfor t in tokens:\n x = 1 // t\nreturn x", "must be a positive constant"),
        ("return 1 % 0", "must be a positive constant"),
        ("return 2 ** 99", "expected the end of the line"),
        ("return 1_0", "expected a whole number"),
        ("return ٣", "expected a whole number"),
        ("for t in tokens:\n x = t\nreturn x", "'x' may have no value"),
        ("x = 0\nfor t in tokens:\n return t\nreturn x", "`return` belongs after the loop"),
        ("x = 0\nfor t in tokens:\n for u in tokens:\n  x = u\nreturn x", "only one loop"),
        ("return " + "(" * 99 + "1" + ")" * 99, "nesting limit"),
        ("return 1 == 1", "a condition is not an integer"),
    ],
)
def test_bad_programs(text, reason):
    with pytest.raises(BadInput, match=re.escape(reason)):
        Program(field(text.splitlines()))


def test_registers_cannot_grow_without_bound():
    program = Program(field(["x = 1", "for t in tokens:", " x = x * 1000000", "return x"]))
    with pytest.raises(BadInput, match="grows over the limit"):
        program([0] * 100)


def test_overlapping_templates_count_each_input_once():
    slots = {"a": [1, 0], "b": {"start": 1, "stop": 3}}
    domain = Domain(
        field({"templates": [["a", 1], ["b", 1], ["a"]], "slots": slots, "inputs": [[1, 1]]})
    )
    assert list(domain) == [(0,), (0, 1), (1,), (1, 1), (2, 1)]
    assert (2, 1) in domain
    assert (2,) not in domain


def test_mixed_lengths_and_a_filter():
    no_ones_last = ["last = 0", "for t in tokens:", " last = t", "return 1 - last"]
    template = [7, {"slot": "bit", "times": {"start": 0, "stop": 3}}]
    domain = Domain(
        field({"templates": [template], "slots": {"bit": [0, 1]}, "filter": no_ones_last})
    )
    assert list(domain) == [(7,), (7, 0), (7, 0, 0), (7, 1, 0)]
    assert (7, 1) not in domain
    assert "return 1 - last" in domain.describe()


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        ([{"slot": "one", "times": 0}], "at least one token"),
        ([{"slot": "one", "times": 2000}], "over the limit of 1024 tokens"),
        ([{"slot": "one", "times": [1, 2]}] * 500, "over the limit of 4096 templates"),
        ([{"slot": "two", "times": 1}], "unknown value 'two'"),
    ],
)
def test_bad_repetitions(template, reason):
    with pytest.raises(BadInput, match=reason):
        Domain(field({"templates": [template], "slots": {"one": [1]}}))


@pytest.mark.parametrize("length", range(1, 15))
def test_dyck_has_the_catalan_number_of_balanced_strings(length):
    task, pairs = load_task(f"dyck:{length}"), length // 2
    catalan = 0 if length % 2 else math.comb(length, pairs) // (pairs + 1)
    assert (task.size, sum(map(task.answer, task.domain))) == (2**length, catalan)


def test_modadd():
    task = load_task("modadd:7")
    expected = {(a, b, 7): (a + b) % 7 for a in range(7) for b in range(7)}
    assert {tokens: task.answer(tokens) for tokens in task.domain} == expected
