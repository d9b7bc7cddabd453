import json
import random
import re
import shutil
from itertools import product
from pathlib import Path

import pytest

import nncert
from nncert.cli import main
from nncert.lean_projects import STANDARD_AXIOMS, build_project, project_files
from nncert.programs.lean_text import HEADER, program_text
from random_programs import pair, program
from support import ROOT

pytestmark = pytest.mark.usefixtures("in_scratch")
needs_lean = pytest.mark.skipif(not shutil.which("lake"), reason="Lean 4 is not installed")
CERTS = ROOT / "certs"


@needs_lean
@pytest.mark.parametrize(
    "name",
    ["dyck10_chain", "nesting_programs", "parity_programs", "quote_programs", "refuted/count_only"],
)
def test_lean_accepts_the_committed_certificates(name):
    project = nncert.lean(CERTS / f"{name}.json", "project")
    assert project.accepted, project.log
    ((theorem, axioms),) = project.axioms.items()
    assert theorem == ("Claim1.differ" if "refuted" in name else "Claim1.equal")
    assert set(axioms) <= STANDARD_AXIOMS
    assert not re.search("sorry|native_decide|import", Path("project/Programs.lean").read_text())


@needs_lean
def test_programs_without_registers():
    Path("a.prog").write_text("return 1, 2")
    Path("b.prog").write_text(
        "_ = 0\nfor t in tokens:\n _ = abs(t - _)\nreturn 1 if _ >= 0 else 0, 2"
    )
    for other in "ab":
        nncert.equate("a.prog", f"{other}.prog", "c.json", alphabet=[3])
        assert main(["lean", "c.json", "-o", "project"]) == 0


@needs_lean
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("(min ", "(max "),
        ("unfold invariant\n  decide", "sorry"),
        ("\n  decide", "\n  native_decide"),
    ],
)
def test_a_false_theorem_or_another_axiom_is_not_accepted(old, new):
    nncert.lean(CERTS / "dyck_programs.json", "project", build=False)
    text = Path("project/Programs.lean").read_text()
    assert old in text
    assert not build_project(project_files(text.replace(old, new)), ["Claim1.equal"], 120).accepted


def evaluations(claims, inputs):
    """What Lean prints for each left program on the inputs, which are a Lean term."""
    parts = [HEADER]
    for k, claim in enumerate(claims):
        parts.append(program_text(f"P{k}", claim.programs[0].syntax, claim.parts[0]))
        parts.append(f'#eval IO.println s!"P{k} {{({inputs} : List (List Int)).map P{k}.run}}"')
    project = build_project(project_files("\n".join(parts)), [], 300)
    assert project.accepted, project.log
    return [
        list(map(tuple, json.loads(text))) for text in re.findall(r"P\d+ (\[.*\])", project.log)
    ]


@needs_lean
def test_lean_and_the_interpreter_agree_on_all_strings_up_to_length_12():
    names = ["dyck_programs", "nesting_programs", "parity_programs", "refuted/count_only"]
    stated = [
        json.loads((CERTS / f"{n}.json").read_text())["statement"]["claims"][0] for n in names
    ]
    claims = [pair(claim[side], claim[side]) for claim in stated for side in ("left", "right")]
    strings = [tokens for length in range(13) for tokens in product((0, 1), repeat=length)]
    term = (
        "((List.range 13).flatMap fun n => (List.range (2 ^ n)).map fun k => "
        "(List.range n).map fun i => Int.ofNat (k / 2 ^ (n - 1 - i) % 2))"
    )
    assert evaluations(claims, term) == [list(map(c.programs[0], strings)) for c in claims]


@needs_lean
def test_lean_and_the_interpreter_agree_on_random_programs():
    claims, draw = [pair(program(seed), program(seed)) for seed in range(25)], random.Random(0)
    inputs = [draw.choices([0, 1, 5], k=k % 7) for k in range(20)]
    assert evaluations(claims, inputs) == [list(map(c.programs[0], inputs)) for c in claims]


def test_what_cannot_become_a_project(monkeypatch):
    with pytest.raises(nncert.BadInput, match="no claim about programs"):
        nncert.lean(CERTS / "dyck10.json", "project")
    body = json.loads((CERTS / "dyck_programs.json").read_text())
    del body["evidence"][0]["step"]["1"]
    Path("c.json").write_text(json.dumps(body))
    with pytest.raises(nncert.BadInput, match="claim 1 is rejected"):
        nncert.lean("c.json", "project")
    Path("lakefile.toml").write_text("mine")
    with pytest.raises(nncert.BadInput, match="another Lean project"):
        nncert.lean(CERTS / "dyck_programs.json", ".", build=False)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(nncert.BadInput, match="not on the PATH"):
        nncert.lean(CERTS / "dyck_programs.json", "project")


@needs_lean
@pytest.mark.parametrize("tokens", [range(300), range(0, 20, 2)], ids=["at once", "one by one"])
def test_larger_alphabets(tokens):
    result = "n" if tokens.step == 1 else "n % 2"
    Path("a.prog").write_text(f"n = 0\nfor t in tokens: n += t\nreturn {result}")
    other = "n = 0\nfor t in tokens: n -= t\nreturn -n" if tokens.step == 1 else "return 0"
    Path("b.prog").write_text(other)
    nncert.equate("a.prog", "b.prog", "c.json", alphabet=tokens)
    assert nncert.lean("c.json", "project", timeout=120).accepted
