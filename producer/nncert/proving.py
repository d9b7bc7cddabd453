"""From a model, a task and claims to a certificate that the checker has judged."""

from __future__ import annotations

import gc
import os
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

from nncert.certificates import certificate, judged, pin
from nncert.circuits.files import circuit_json, load_circuit
from nncert.inputs import PathLike, exact_number, require_timeout
from nncert.models.folder import load_model
from nncert.outputs import prepare_file_path, write_file
from nncert.solvers.opinions import Opinion, opinions, require_known
from nncert.solvers.residual_scripts import robustness_script
from nncert.task_files import load_task
from nncert.text_tasks import TextTask
from nncheck.arithmetic.decimals import exactly
from nncheck.claims import CLAIMS
from nncheck.claims.passes import Progress
from nncheck.claims.subject import Subject
from nncheck.errors import BadInput
from nncheck.formats.fields import Field
from nncheck.formats.files import File
from nncheck.specs.domain import Tokens
from nncheck.specs.task import Task
from nncheck.verdicts import Report

CIRCUIT_CLAIMS = ("equivalence", "invariance", "edge_necessity", "robustness")


class Proof(NamedTuple):
    report: Report
    """The checker's report on the certificate."""
    float32_differences: Sequence[Tokens]
    """Inputs on which a float32 run decided otherwise. This is a measurement, not a proof."""
    opinions: Sequence[Opinion] = ()


def circuit_claims(task: Task) -> list[str]:
    """Those of the usual claims that the task has programs for."""
    return [kind for kind in CIRCUIT_CLAIMS if kind != "invariance" or kind in task.programs]


def load_subject(
    model: PathLike, task: PathLike | Task, circuit: PathLike | None, base: PathLike | None = None
) -> Subject:
    loaded = load_model(model)
    kept = None if circuit is None else load_circuit(circuit, loaded)
    read = load_task(task)
    vocabulary = read.vocabulary if isinstance(read, TextTask) else None
    return Subject(loaded, read, kept, None if base is None else load_model(base), vocabulary)


def prove(
    model: PathLike,
    task: PathLike | Task,
    output: PathLike,
    *,
    circuit: PathLike | None = None,
    claims: Sequence[str] | None = None,
    epsilon: str | float | Fraction = "0.01",
    at_least: int | None = None,
    at_most: int | None = None,
    cut_at_most: int | None = None,
    base: PathLike | None = None,
    timeout: float = 120,
    jobs: int = 1,
    device: str = "auto",
    cross_check: Sequence[str] = (),
    progress: Progress | None = None,
) -> Proof:
    """Search for evidence, run the checker on it, and write the certificate unless it is rejected.

    `at_least` and `at_most` state an accuracy claim; without them it states the exact count.
    `cut_at_most` states `load_bearing`, by default with 60% of the domain, and `base` `local_edit`.
    `timeout` bounds, in seconds, the search for a radius through BandNorm, and each of the
    solvers in `cross_check`, which are asked about robustness.
    """
    require_known(cross_check)
    subject = load_subject(model, task, circuit, base)
    loaded = subject.model
    size = exact_number(epsilon, "epsilon").non_negative()
    require_timeout(timeout)
    bounds = {"at_least": at_least, "at_most": at_most}
    bounds = {key: bound for key, bound in bounds.items() if bound is not None}
    if claims is None:
        whole = ["equivalence" if "reference" in subject.task.programs else "decisions"]
        claims = [] if bounds else whole if circuit is None else CIRCUIT_CLAIMS
    parameters: dict[str, Mapping[str, Any]] = {
        "robustness": {"epsilon": exactly(size)},
        "accuracy": bounds,
        "load_bearing": {
            "at_most": subject.task.size * 3 // 5 if cut_at_most is None else cut_at_most
        },
    }
    implied = {"accuracy": bounds or None, "load_bearing": cut_at_most, "local_edit": base}
    kinds = [*claims, *(kind for kind, option in implied.items() if option is not None)]
    stated = _state_claims(subject, kinds, parameters)
    if cross_check and "robustness" not in stated:
        raise BadInput("other solvers can only be asked about robustness, which is not claimed")
    inputs = [path for path in (task, circuit) if isinstance(path, str | os.PathLike)]
    prepare_file_path(output, *inputs, *(file.name for file in _files(subject).values()))

    from nncert.claims.job import Job
    from nncert.claims.searches import SEARCHES
    from nncert.models.bridge import threads_for
    from nncert.search.survey import Survey

    with threads_for(loaded.architecture):
        survey = Survey(subject, device)
        evidence = {
            kind: SEARCHES[kind](Job(subject, survey, claim, timeout))
            for kind, claim in stated.items()
        }
        differences = survey.float32_differences()
        if "decisions" in stated:
            best = survey.decisions(subject.circuit).best.tolist()
            stated["decisions"]["decisions"] = [subject.task.candidates[index] for index in best]
    counting = "accuracy" in stated and not bounds
    check = partial(judged, held=[*_files(subject).values()], jobs=jobs, progress=progress)
    if counting:
        right = survey.count_right()
        stated["accuracy"] |= {"at_least": right, "at_most": right}
    del survey  # its modules are as large as what the checker needs
    gc.collect()
    file = _certificate(subject, stated, evidence, output)
    report = check(file)
    if counting and report.claims:
        counted = report.claims[list(stated).index("accuracy")]
        if counted.verdict != "proved":  # floats miscounted, so state what the checker found
            most = subject.task.size - counted.figures["not_right"]
            stated["accuracy"] |= {"at_least": counted.figures["right"], "at_most": most}
            file = _certificate(subject, stated, evidence, output)
            report = check(file)
    if report.verdict != "rejected":
        write_file(output, file.data)
    if not (cross_check and report.claims):
        return Proof(report, differences)
    at, script = list(stated).index("robustness"), partial(robustness_script, subject, size)
    asked = opinions(cross_check, at + 1, report.claims[at].verdict, script, (), timeout)
    return Proof(report, differences, list(asked))


def _state_claims(
    subject: Subject, kinds: Sequence[str], parameters: Mapping[str, Mapping[str, Any]]
) -> dict[str, dict[str, Any]]:
    """The claims as the statement holds them. The checker's reader refuses bad ones early."""
    if not kinds:
        raise BadInput("claims: there is no claim")
    stated = {}
    for kind in kinds:
        claim = stated[kind] = {
            "kind": Field(kind, "claims").choice(CLAIMS),
            **parameters.get(kind, {}),
        }
        if claim not in ({"kind": "accuracy"}, {"kind": "decisions"}):  # they are still to be run
            CLAIMS[kind](subject, Field(claim, "claims"), Field({}, "evidence"))
    return stated


def _files(subject: Subject) -> dict[str, File]:
    """Files from a hub get a name in the model's folder. The checker finds them by their hash."""
    model, vocabulary = subject.model, subject.vocabulary
    name = os.path.join(os.path.dirname(model.description.name), "vocab.json")
    more = {"patch": model.patch, "vocabulary": vocabulary and vocabulary.file._replace(name=name)}
    return {
        prefix + role: file
        for prefix, model in (("", subject.model), ("base ", subject.base))
        if model
        for role, file in (("description", model.description), ("weights", model.weights))
    } | {role: file for role, file in more.items() if file}


def _certificate(
    subject: Subject, claims: Mapping[str, Any], evidence: Mapping[str, Any], path: PathLike
) -> File:
    statement = {
        "model": {role: pin(file, path) for role, file in _files(subject).items()},
        "task": subject.task.field.value,
        **({} if subject.circuit is None else {"circuit": circuit_json(subject.circuit)}),
        "claims": list(claims.values()),
    }
    return certificate(statement, list(evidence.values()), path)
