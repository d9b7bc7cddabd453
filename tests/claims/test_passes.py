"""The pass over a domain: its parts, its precisions, and what a tally keeps."""

from fractions import Fraction

import pytest

from nncheck.arithmetic.vectors import LADDER, Interval, Vector
from nncheck.claims import passes
from nncheck.claims.equivalence import Equivalence
from nncheck.claims.subject import Subject, is_positive, margin
from nncheck.claims.tally import Cases, Tally
from nncheck.errors import Imprecise
from nncheck.models.evaluator import Evaluator
from nncheck.specs.task import Task
from support import ECHO, Forgery, edge, field, random_model, table_model

MODEL, TASK = table_model([[1, 0.75], [0, 1]], [[1, 0], [0, 1]]), Task(field(ECHO))


def test_a_margin_is_in_doubt_by_both_radii():
    assert margin(Vector([3, 9, 5], 2, 1), 1) == (1, 3)


def test_a_sign_is_known_only_if_the_whole_enclosure_has_it():
    assert [is_positive(Interval(*ends)) for ends in ((-1, 0), (0, 0), (1, 2))] == [0, 0, 1]
    with pytest.raises(Imprecise, match="holds a tie"):
        is_positive(Interval(0, 1))


def test_every_precision_answers_in_turn():
    assert tuple(Subject(MODEL, TASK, None).refine(lambda precision: precision)) == LADDER


def test_a_pass_must_cover_the_domain():
    claim = Equivalence(Subject(MODEL, TASK, None), field({"kind": "equivalence"}), field({}))
    with pytest.raises(RuntimeError, match="did not cover"):
        claim.check_tally(Tally())


def test_a_figure_needs_an_enclosure():
    with pytest.raises(ValueError, match="needs an enclosure"):
        Tally().lower("margin", (0,), [])


def test_failures_beyond_the_limit_are_only_counted():
    cases = Cases()
    for token in range(101):
        cases.add((token,), "wrong")
    assert (cases.count, len(cases.first)) == (101, 100)


@pytest.mark.parametrize("bounds", [(1, 2), (2, 1)])
def test_merged_tallies_keep_the_least_figure_and_every_shortfall(bounds):
    total = Tally()
    for bound in bounds:
        part = Tally()
        part.lower("margin", (bound,), [Interval(Fraction(bound), Fraction(bound))])
        part.shortfalls = bound
        total.merge(part)
    assert (total.least, total.shortfalls) == ({"margin": (1, (1,))}, 3)


@pytest.mark.parametrize(("jobs", "started"), [(1, []), (2, [2]), (3, [2])])
def test_no_more_workers_start_than_there_are_parts(tmp_path, monkeypatch, jobs, started):
    def here(work, parts, jobs, prepare):
        pools.append(jobs)
        prepare()
        return map(work, parts)

    pools, steps = [], []
    monkeypatch.setattr(passes, "in_workers", here)
    monkeypatch.setattr(passes, "_worker", [])
    monkeypatch.setattr(passes, "_PART", 3)
    forgery = Forgery.about(tmp_path, MODEL, "equivalence")
    figures = forgery.expect("proved", jobs=jobs, progress=lambda *step: steps.append(step))
    assert (pools, steps, figures["min_margin"]) == (started, [(3, 4), (4, 4)], "0.250000000000")


@pytest.fixture
def all_are_wide(monkeypatch):
    monkeypatch.setattr("nncheck.claims.subject._WIDE", 4)


@pytest.mark.usefixtures("all_are_wide")
def test_a_wide_model_starts_with_more_bits_for_each_stage():
    model = random_model(0, layers=8)
    subject = Subject(model, TASK, model.graph.parse_edges(field([edge("emb -> logits")])))
    assert list(subject.refine(lambda precision: precision.bits)) == [96, 192, 384, None]
    for circuit, bits in ((subject.circuit, [96, 192, 384]), (None, [480, 960, 1536])):
        answers = subject.answers((0,), circuit, lambda output: output.precision.bits)
        assert list(answers) == [*bits, None]


@pytest.mark.usefixtures("all_are_wide")
@pytest.mark.parametrize(
    ("changes", "numbers", "sizes"),
    [
        ({}, 2**21, [4]),
        ({}, 40, [2, 2]),
        ({}, 1, [1, 1, 1, 1]),
        ({"attention": {"kind": "sparsemax", "scale": "1", "causal": False}}, 1, []),
        ({"width": 2}, 1, []),
    ],
)
def test_a_wide_model_prepares_groups_that_fit(monkeypatch, changes, numbers, sizes):
    def recorded(evaluator, group):
        groups.append(len(group))
        return prepare(evaluator, group)

    groups, prepare = [], Evaluator.prepare
    monkeypatch.setattr(Evaluator, "prepare", recorded)
    monkeypatch.setattr("nncheck.claims.subject._PREPARED_NUMBERS", numbers)
    subject = Subject(random_model(0, **changes), TASK, None)
    assert list(subject.prepared(TASK.domain)) == list(TASK.domain)
    assert groups == sizes
