import json
import math
from pathlib import Path

import pytest

import nncert
from nncert.claims import equal_programs
from nncert.cli import main
from nncert.programs.candidates import Candidates
from nncert.search.integers import IntegerSolver
from nncheck.proofs.tree import check_infeasible
from nncheck.specs.constraints import Conjunction, Constraint, System, Variable
from programs import PAIRS, program
from random_programs import program as random_program
from support import ROOT, field

pytestmark = pytest.mark.usefixtures("in_scratch")
DYCK, PROGRAMS = ROOT / "examples" / "dyck", ROOT / "examples" / "programs"
SPEC, CIRCUIT = str(DYCK / "spec.prog"), str(DYCK / "circuit.prog")
COMMITTED = {
    "dyck_programs": (SPEC, CIRCUIT),
    **{
        f"{name}_programs": (PROGRAMS / f"{name}_spec.prog", PROGRAMS / f"{name}_automaton.prog")
        for name in ("nesting", "parity", "quote")
    },
}


def equate(left, right, **options):
    Path("a.prog").write_text(left)
    Path("b.prog").write_text(right)
    return nncert.equate("a.prog", "b.prog", "c.json", **options).report


def named(name, **options):
    alphabet, *pair = PAIRS[name]
    return equate(*(program(alphabet, parts) for parts in pair), **options)


@pytest.mark.parametrize("name", COMMITTED)
def test_the_examples_need_no_invariant(name):
    report = nncert.equate(*COMMITTED[name], "c.json").report
    assert report.verdict == "proved"
    assert report.statement_sha256 == nncert.check(ROOT / "certs" / f"{name}.json").statement_sha256


def test_counting_is_refuted_by_the_shortest_input(capsys):
    assert main(["equate", SPEC, str(DYCK / "count_only.prog"), "-o", "c.json"]) == 3
    assert "on ')('" in capsys.readouterr().out
    assert nncert.check("c.json").claims[0].figures["counterexample"] == [1, 0]


@pytest.mark.parametrize("name", ["binary number mod 3", "halved count", "majority", "clock"])
def test_harder_pairs(name):
    assert named(name).verdict == "proved"


@pytest.fixture
def spacer_only(monkeypatch):
    monkeypatch.setattr(Candidates, "lines", lambda _: [])
    monkeypatch.setattr(equal_programs, "_FIRST_STEPS", 0)
    monkeypatch.setattr(equal_programs, "_MORE_STEPS", 0)
    monkeypatch.setattr(equal_programs, "_SAMPLES", 1)


@pytest.mark.usefixtures("spacer_only")
def test_spacer_finds_invariants_and_runs():
    assert nncert.equate(SPEC, CIRCUIT, "c.json").report.verdict == "proved"
    report = equate(program("01", "n = 0|n = 2 * n + t|1 if n == 22 else 0"), "return 0")
    assert report.claims[0].figures["counterexample"] == [1, 0, 1, 1, 0]


def test_few_states_are_an_invariant(monkeypatch):
    def no_answer(*_):
        raise equal_programs.Exhausted

    monkeypatch.setattr(Candidates, "lines", lambda _: [])
    monkeypatch.setattr(equal_programs, "spacer", no_answer)
    left, right = "r = 1|r = (3 * r + t) % 7|r", "r = 6|r = (3 * r - t) % 7|(7 - r) % 7"
    assert equate(program("01", left), program("01", right)).verdict == "proved"


@pytest.mark.parametrize("seed", range(6))
def test_a_random_program_equals_itself_and_not_its_mutant(seed):
    text = "\n".join(random_program(seed))
    assert equate(text, text, alphabet=[0, 1, 5]).verdict == "proved"
    assert equate(text, text + " + 1", alphabet=[0, 1, 5]).verdict != "undecided"


def test_a_time_out_is_undecided():
    assert named("majority", timeout=1e-9).verdict == nncert.check("c.json").verdict == "undecided"


@pytest.mark.parametrize(
    ("more", "status", "words"),
    [
        ("right.violations >= 0  # it only grows", 0, "right.violations >= 0"),
        ("", 1, "but not after the token"),
        ("right.violations >= 1", 1, "the invariant is false at the start"),
        ("violations >= 0", 2, "i.txt, line 4, column 1"),
    ],
)
def test_an_invariant_from_the_user(more, status, words, capsys):
    same = "(1 if left.least < 0 else 0) == (1 if right.violations != 0 else 0)"
    Path("i.txt").write_text(f"left.depth == right.depth\n\n{same}\n{more}")
    assert main(["equate", SPEC, CIRCUIT, "--invariant", "i.txt", "-o", "c.json"]) == status
    assert words in "".join(capsys.readouterr())
    assert Path("c.json").exists() == (status == 0)


@pytest.mark.parametrize(
    ("option", "tokens"),
    [("ab", [0, 1]), ("9, 5", [5, 9]), ("range(2, 4)", [2, 3]), ("[]", [0, 1])],
)
def test_alphabets(option, tokens):
    assert main(["equate", SPEC, CIRCUIT, "--alphabet", option, "-o", "c.json"]) == 0
    assert json.loads(Path("c.json").read_text())["statement"]["claims"][0]["alphabet"] == tokens


@pytest.mark.parametrize(
    ("left", "right", "cause"),
    [
        ("return 0", "return 0", "give --alphabet"),
        ('alphabet = "()"\nreturn 0', 'alphabet = ")("\nreturn 0', "different alphabets"),
        ("alphabet = ()\nreturn 0", "return 0", "a.prog, line 1: expected an alphabet"),
        ('# x\nalphabet = "ab"\nreturn y', "return 0", "a.prog, line 3, column 8"),
    ],
)
def test_bad_files(left, right, cause):
    with pytest.raises(nncert.BadInput, match=cause):
        equate(left, right)


def test_a_chain_of_two_links_to_a_model(capsys):
    assert nncert.equate("dyck:10", SPEC, "middle.json").report.verdict == "proved"
    Path("top.prog").write_text(Path(SPEC).read_text().replace("least >= 0", "least == 0"))
    assert nncert.equate("top.prog", SPEC, "top.json").report.verdict == "proved"
    model = str(ROOT / "certs" / "dyck10.json")
    assert main(["chain", "top.json", "middle.json", model, "-o", "out/chain.json"]) == 0
    assert "Spec is the left program of claim 1" in capsys.readouterr().out
    assert nncert.check("out/chain.json").verdict == "proved"
    assert main(["chain", "top.json", model, "-o", "broken.json"]) == 1
    assert not Path("broken.json").exists()


@pytest.mark.parametrize(
    "rows",
    [
        [({"x": 2, "y": -2}, "==", 1)],
        [({"x": 3, "y": -3, "z": 3}, "<=", 2), ({"x": -3, "y": 3, "z": -3}, "<=", -1)],
        [({"x": 1, "y": -4}, "==", 1), ({"x": 1, "z": -6}, "==", 2), ({"x": -1}, "<=", 0)],
        [
            ({"x": 11, "y": 13}, "<=", 45),
            ({"x": -11, "y": -13}, "<=", -27),
            ({"x": 7, "y": -9}, "<=", 4),
            ({"x": -7, "y": 9}, "<=", 10),
        ],
    ],
)
def test_integer_splits_end_on_unbounded_systems(rows):
    constraints = {str(k): Constraint(*row) for k, row in enumerate(rows)}
    system = System(dict.fromkeys("xyz", Variable(integer=True)), Conjunction(constraints))
    assert check_infeasible(system, field(IntegerSolver(math.inf).tree(system))) >= 2


def test_a_difference_that_the_checker_cannot_run_is_undecided():
    text = program("01", "n = 1; c = 0|n = 2 * n; c += 1|1 if c >= 300 else 0")
    assert equate(text, "return 0", timeout=3).verdict == "undecided"


def test_a_number_is_no_alphabet():
    assert main(["equate", SPEC, CIRCUIT, "--alphabet", "10", "-o", "c.json"]) == 2
