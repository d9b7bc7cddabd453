"""A seeded part of the forging campaign, and proof that the campaign can fail."""

import ast
from fractions import Fraction
from pathlib import Path

import pytest

from campaigns.forging import oracles
from campaigns.forging.cases import seed, seed_names
from campaigns.forging.mutations import FAMILY, OF_EVIDENCE, OF_STATEMENTS, mutant
from campaigns.forging.running import DECIDED, Campaign
from nncheck.arithmetic.float32 import Rounding
from nncheck.claims import edge_necessity, equivalence, structure
from nncheck.claims.subject import Subject
from nncheck.proofs import bounds, branches, tree
from nncheck.proofs.read_out import ReadOut


def test_the_checker_and_the_oracle_agree_on_every_seed():
    campaign = Campaign()
    for name in seed_names():
        assert campaign.examine(name, seed(name)) == [], name
        verdict = name.split("/")[1]
        assert {key[1:3] for key in campaign.claims if key[0] == name} & {
            (verdict, DECIDED[verdict]),
            (verdict, None),
        }
    assert set(campaign.verdicts) == set(DECIDED)


def test_no_mutant_is_falsely_accepted():
    campaign = Campaign()
    assert list(campaign.faults(300)) == []
    judged = [(verdict, truth) for _, verdict, truth, _ in campaign.claims.elements()]
    for outcome in (("proved", True), ("refuted", False), ("rejected", False)):
        assert judged.count(outcome) > 10


def test_every_mutation_is_drawn():
    waiting = {change.__name__ for change in OF_STATEMENTS | OF_EVIDENCE}
    for number in range(1, 10000, FAMILY):
        if not (waiting := waiting - set(mutant(number).changes)):
            break
    assert waiting == set()


def nothing(*_):
    return None


def always(*_):
    return True


def best_logit(subject, tokens, circuit, token=None):
    """Wrong, since it looks at the first two candidates alone and takes a near miss for a win."""
    logits = subject.output(tokens, circuit, subject.ladder[0]).logits
    lead = Fraction(logits.values[0] - logits.values[1], logits.denominator)
    return lead > -1 if token == subject.task.candidates[0] else lead < 1


def no_errors(rounding, sizes, *_):
    return [0] * len(sizes)


def without_constants(relax):
    def broken(*arguments):
        forms, constants = relax(*arguments)
        return forms, [0] * len(constants)

    return broken


BROKEN_RULES = [
    ("equivalence/proved", Subject, "wins", best_logit),
    ("accuracy/proved", Subject, "wins", best_logit),
    ("decisions/proved", Subject, "wins", best_logit),
    ("faithfulness/proved", Subject, "wins", best_logit),
    ("load_bearing/proved", Subject, "wins", best_logit),
    ("invariance/proved", Subject, "decide", lambda *_: 0),
    ("edge_necessity/proved", edge_necessity, "needs_edge", always),
    ("minimality/proved", Subject, "is_right", nothing),
    ("programs_only/proved", structure.ProgramsOnly, "replay", lambda c: c.finding("proved")),
    ("local_edit/proved", structure, "_in_slice", always),
    ("robustness/proved/plain", ReadOut, "is_constant", always),
    ("robustness/proved/bandnorm", tree._Replay, "_leaf", nothing),
    ("robustness/proved/hidden", tree._Replay, "_leaf", nothing),
    ("equal_programs/proved", tree._Replay, "_leaf", nothing),
    ("chain/proved", Subject, "wins", best_logit),
    ("constraint/proved/tree", tree._Replay, "_leaf", nothing),
    ("constraint/proved/smooth", tree._Replay, "_leaf", nothing),
    ("vnnlib/proved/input", branches.Branch, "require_contradiction", nothing),
    ("image_robustness/proved", bounds.Bounds, "_relax", without_constants(bounds.Bounds._relax)),
    ("float32 image_robustness/proved/cancelling", Rounding, "errors", no_errors),
    ("float32 vnnlib/proved/cancelling", Rounding, "errors", no_errors),
]
SOONER = {"chain": 2, "vnnlib": 1, "float32 vnnlib": 2, "minimality": 1, "load_bearing": 1}
"""Campaigns that come upon the false acceptance earlier than the first one does."""


@pytest.mark.parametrize(
    ("seeds", "owner", "rule", "broken"), BROKEN_RULES, ids=[row[0] for row in BROKEN_RULES]
)
def test_a_broken_rule_is_caught(seeds, owner, rule, broken, monkeypatch):
    monkeypatch.setattr(owner, rule, broken)
    campaign = Campaign(SOONER.get(seeds.split("/")[0], 0))
    assert any("a false acceptance" in fault for _, fault in campaign.faults(2000, seeds))


def test_a_false_figure_is_caught(monkeypatch):
    monkeypatch.setattr(equivalence, "below", lambda bound: str(bound + Fraction(1, 10**11)))
    name = "equivalence/proved/plain"
    assert Campaign().examine(name, seed(name)) == ["a false figure: min_margin of claim 1"]


@pytest.mark.parametrize(
    ("broken", "words"),
    [(lambda *_: 1 // 0, "a traceback"), (lambda *_: any(x for x in iter(int, 1)), "a hang")],
)
def test_a_traceback_and_a_hang_are_caught(broken, words, monkeypatch):
    monkeypatch.setattr(Subject, "wins", broken)
    name = "equivalence/proved/plain"
    (fault,) = Campaign(hang_seconds=0.1).examine(name, seed(name))
    assert fault.startswith(words)


def test_the_oracles_use_none_of_the_projects_code():
    for path in Path(oracles.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) else []
            assert not any(name.startswith(("nnc", "support", "oracle")) for name in names), path
