"""What claims about a transformer say and print, and which statements they refuse."""

import json
from itertools import product

import numpy as np
import pytest

from nncheck.claims import CLAIMS
from nncheck.claims.subject import Subject
from nncheck.claims.tally import Tally
from nncheck.errors import BadInput
from nncheck.formats.files import File
from nncheck.formats.vocabulary import Vocabulary
from nncheck.specs.task import Task
from support import ECHO, RMSNORM, edge, field, model_of, table_model

EYE, DIRECT = [[1, 0], [0, 1]], "emb -> logits"
PROGRAM = {"default_weight": 1, "rules": []}
RIGHT = table_model([[3, 1], [0, 2 / 3]], EYE)
WRONG = table_model([[3, 1], [2 / 3, 0]], EYE)
EDITED = table_model(EYE, EYE, heads=2, programs={"0.0": PROGRAM})
TWO_PROGRAMS = table_model(EYE, EYE, heads=2, programs={"0.0": PROGRAM, "0.1": PROGRAM})
WORDS = Vocabulary(File.of("vocab.json", json.dumps({"a": 0, "b": 1}).encode()))


def subject_of(model=RIGHT, task=ECHO, edges=None, **others):
    circuit = edges and model.graph.parse_edges(field(list(map(edge, edges))))
    return Subject(model, Task(field(task)), circuit, **others)


def claim_of(subject, kind, evidence=None, **fields):
    return CLAIMS[kind](subject, field({"kind": kind, **fields}), field(evidence or {}))


def settled(claim):
    tally = Tally()
    for tokens in claim.subject.task.domain:
        claim.check_input(tokens, tally)
    return claim.check_tally(tally)


def first_inputs(count):
    return ECHO | {"domain": {"inputs": [[*x, 1] for x in product([0, 1], repeat=4)][:count]}}


@pytest.mark.parametrize(
    ("model", "edges", "name"),
    [
        (RIGHT, None, "the model"),
        (RIGHT, [DIRECT], "the circuit"),
        (EDITED, None, "the edited model"),
        (EDITED, [DIRECT], "the circuit of the edited model"),
    ],
)
def test_a_statement_names_its_subject(monkeypatch, model, edges, name):
    monkeypatch.setattr(model, "edited", model is EDITED)
    claim = claim_of(subject_of(model, edges=edges), "equivalence")
    assert f"the decision of {name} is" in claim.statement
    assert ("distinct_residuals" in settled(claim).figures) == ("of the edited" in name)


@pytest.mark.parametrize(
    ("bounds", "words"),
    [
        ({"at_least": 1}, "at least 1"),
        ({"at_most": 3}, "at most 3"),
        ({"at_most": 0}, "exactly 0"),
        ({"at_least": 1, "at_most": 3}, "at least 1 and at most 3"),
        ({"at_least": 2, "at_most": 2}, "exactly 2"),
    ],
)
def test_accuracy_states_its_bounds(bounds, words):
    assert claim_of(subject_of(), "accuracy", **bounds).statement.startswith(f"On {words} of the 4")


@pytest.mark.parametrize(("pooling", "vector"), [("last", "final"), ("mean", "pooled")])
def test_robustness_names_its_residual(pooling, vector):
    subject = subject_of(table_model(EYE, EYE, read_out={"pooling": pooling}))
    assert f"the {vector} residual" in claim_of(subject, "robustness", epsilon="0").statement


@pytest.mark.parametrize(
    ("kind", "fields", "evidence", "cause"),
    [
        ("accuracy", {"at_least": -1, "at_most": 2}, {}, "limits 0 to 4"),
        ("load_bearing", {"at_most": -1}, {}, "limits 0 to 3"),
        ("load_bearing", {"at_most": 1}, {"right": 0}, "unknown field"),
        ("programs_only", {}, {"heads": 1}, "unknown field"),
        ("local_edit", {}, {"heads": 1}, "unknown field"),
        ("minimality", {}, {"witnesses": [], "solving": []}, "not both"),
        ("decisions", {"decisions": [0, 1, 0, 2]}, {}, "not a candidate"),
    ],
)
def test_refused_fields(kind, fields, evidence, cause):
    with pytest.raises(BadInput, match=cause):
        claim_of(subject_of(EDITED, edges=[DIRECT], base=EDITED), kind, evidence, **fields)


@pytest.mark.parametrize("kind", CLAIMS)
def test_no_claim_takes_a_field_that_it_would_ignore(kind):
    with pytest.raises(BadInput, match="unknown field 'title'"):
        claim_of(subject_of(EDITED, edges=[DIRECT], base=EDITED), kind, title="robust")


def test_a_task_must_fit_the_model():
    with pytest.raises(BadInput, match="context"):
        subject_of(task=first_inputs(1))


@pytest.mark.parametrize("kind", ["accuracy", "load_bearing", "equivalence", "minimality"])
def test_a_missing_reference_is_found_before_any_input_is_run(kind):
    task = {key: value for key, value in ECHO.items() if key != "reference"}
    fields = {"at_most": 1} if kind in ("accuracy", "load_bearing") else {}
    with pytest.raises(BadInput, match="no `reference`"):
        claim_of(subject_of(EDITED, task, [DIRECT]), kind, **fields)


@pytest.mark.parametrize(
    ("limit", "size", "kind", "fields"),
    [
        ("LISTED_DECISIONS", 4, "decisions", {"decisions": [0] * 4}),
        ("MINIMALITY_EDGES", 1, "minimality", {}),
        ("ATTENTION", 2 * (1 + 2) * 2**2, "equivalence", {}),
    ],
)
def test_a_limit_may_be_reached_but_not_passed(monkeypatch, limit, size, kind, fields):
    monkeypatch.setattr(f"nncheck.limits.{limit}", size)
    assert claim_of(subject_of(EDITED, edges=[DIRECT]), kind, **fields).kind == kind
    monkeypatch.setattr(f"nncheck.limits.{limit}", size - 1)
    with pytest.raises(BadInput, match=f"over the limit of {size - 1}"):
        claim_of(subject_of(EDITED, edges=[DIRECT]), kind, **fields)


def test_each_listed_decision_gets_its_margin():
    claim = claim_of(subject_of(vocabulary=WORDS), "decisions", decisions=[0, 1, 0, 1])
    finding = settled(claim)
    assert finding.verdict == "proved"
    assert finding.details[1] == "(0, 1) -> 1, margin at least 0.666666666666: 'ab' -> 'b'"
    assert finding.figures == {
        "margins": ["2.00000000000", "0.666666666666"] * 2,
        "min_margin": "0.666666666666",
    }


def test_one_wrong_decision_refutes_the_list():
    finding = settled(claim_of(subject_of(), "decisions", decisions=[0, 1, 1, 1]))
    assert finding.verdict == "refuted"
    assert finding.details == ["input (1, 0): 1 does not win"]


def test_margins_are_rounded_to_the_safe_side():
    assert settled(claim_of(subject_of(WRONG), "equivalence")).details[1:] == [
        "input (1, 1): the answer 1 does not win (margin <= -0.6666)",
        "least margin -0.666666666667, at (0, 1)",
    ]


@pytest.mark.parametrize(
    ("count", "more"), [(10, []), (11, ["and 1 more; --json lists 11 in all"])]
)
def test_ten_counterexamples_are_shown(count, more):
    model = table_model([[3, 1], [1, 0]], EYE, context=5)
    details = settled(claim_of(subject_of(model, first_inputs(count)), "equivalence")).details
    assert details[10:-1] == more
    assert all(line.startswith("input") for line in details[:10])


def test_the_first_input_in_doubt_is_shown_with_its_cause():
    model = table_model([[3, 1], [1, 1]], EYE, final_norm=RMSNORM)
    assert settled(claim_of(subject_of(model), "equivalence")).details == [
        "input (0, 1): an enclosure holds a tie at the precision limit",
        "inputs in doubt: 2",
    ]


def test_the_first_rejection_is_shown():
    claim = claim_of(subject_of(edges=[DIRECT]), "edge_necessity", {"redundant": edge(DIRECT)})
    assert [line[:12] for line in settled(claim).details] == ["input (0, 0)"]


def test_invariance_is_refuted_by_one_pair():
    rows = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
    task = {"domain": {"inputs": [[0], [1], [2]]}, "candidates": [0, 1, 2]}
    subject = subject_of(table_model(rows, rows), task | {"invariance": ["return 0"]})
    assert settled(claim_of(subject, "invariance")).figures == {"counterexamples": [[0], [1]]}


def test_load_bearing_is_settled_only_if_no_input_in_doubt_could_change_it():
    ranges = [(a, b) for a in range(5) for b in range(a, 5)]
    for most in range(4):
        claim = claim_of(subject_of(EDITED), "load_bearing", at_most=most)
        for (a, b), (c, d) in product(ranges, ranges):
            tally = Tally()
            for name, right, wrong in (("all", a, 4 - b), ("none", c, 4 - d)):
                tally.counts.update({(name, True): right, (name, False): wrong})
            truths = {x <= most < y for x in range(a, b + 1) for y in range(c, d + 1)}
            verdict = "proved" if all(truths) else "undecided" if any(truths) else "refuted"
            finding = claim.conclude(tally)
            assert (finding.verdict, finding.figures["right_when_cut"]) == (verdict, b)
            assert finding.details[1] == f"uncut: right on {c}" + (f" to {d}" if c < d else "")


@pytest.mark.parametrize(
    ("model", "limit", "alone"),
    [(EDITED, 2, []), (TWO_PROGRAMS, 2, ["attn_0_h_0", "attn_0_h_1"]), (TWO_PROGRAMS, 1, [])],
)
def test_several_program_heads_are_also_cut_singly(monkeypatch, model, limit, alone):
    monkeypatch.setattr("nncheck.limits.SINGLE_CUTS", limit)
    finding = settled(claim_of(subject_of(model), "load_bearing", at_most=1))
    assert finding.figures["right_without"] == dict.fromkeys(alone, 4)


def test_the_entries_that_an_edit_changed_are_counted_without_a_pass():
    def model(value):
        def tensor(role, shape):
            return np.full(shape, float(value if role.endswith("value.bias") else 0))

        return model_of({"layers": 1, "heads": 1, "programs": {"0.0": PROGRAM}}, tensor)

    claim = claim_of(subject_of(model(1), base=model(2)), "local_edit")
    assert claim.check_evidence().figures == {"changed": 4}
    with pytest.raises(RuntimeError, match="without a pass"):
        claim.visit((0, 0), Tally())


def test_only_program_heads_read_raw_tokens():
    edges = [DIRECT, *(f"{node} -> logits" for node in ("attn_0_h_0", "attn_0_h_1", "mlp_0"))]
    lines = subject_of(EDITED, edges=edges).describe()["circuit"][2:]
    assert [line.split(" by ")[0] for line in lines] == ["attn_0_h_0 reads raw token ids"]


@pytest.mark.parametrize("count", [8, 9])
def test_eight_prompts_and_candidates_are_shown_as_text(count):
    model = table_model([[1]] * 9, [[1]] * 9, context=5)
    task = first_inputs(count) | {"candidates": list(range(count))}
    setting = subject_of(model, task, vocabulary=WORDS).describe()
    assert setting["as text"][8:] == ["'abbbb'"] + ["--prompts shows them all"] * (count == 9)
    assert setting["decision"][1:3] == ["0 is 'a'", "1 is 'b'"] * (count == 8)
