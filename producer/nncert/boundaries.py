"""Where a circuit stops being right, outside the domain that it was proved on."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from nncert.inputs import PathLike
from nncert.outputs import prepare_file_path
from nncert.proving import load_subject, prove
from nncert.task_files import load_task
from nncert.text_tasks import TextTask
from nncheck.claims.subject import Subject
from nncheck.errors import BadInput
from nncheck.formats.fields import Field
from nncheck.specs.domain import Tokens
from nncheck.specs.task import Task
from nncheck.verdicts import Report


class Variation(NamedTuple):
    """One way to leave the domain. The counts are measured in floats."""

    tried: int
    failing: int
    example: Tokens | None


class Boundary(NamedTuple):
    report: Report | None
    """On the certificate that refutes equivalence on the examples. None if there is no example."""
    variations: Mapping[str, Variation]


def boundary(
    model: PathLike,
    task: PathLike,
    output: PathLike,
    *,
    circuit: PathLike | None = None,
    wider: PathLike | None = None,
    samples: int = 4096,
    seed: int = 0,
    device: str = "auto",
) -> Boundary:
    """Look for inputs outside the domain on which the reference's answer does not win.

    They are inputs of the domain with another token, position or length and the same answer, or
    else those of the task `wider`, whose reference counts if it has one.
    """
    Field(samples, "samples").integer(1, 2**24)
    subject = load_subject(model, task, circuit)
    subject.task.reference()
    files = subject.model.description.name, subject.model.weights.name
    prepare_file_path(output, task, circuit or task, wider or task, *files)

    from nncert.circuits.variations import failures, neighbours, outside

    other = load_task(wider) if wider else subject.task
    judge = other if "reference" in other.programs else subject.task
    groups = outside(subject, other, judge) if wider else neighbours(subject, samples, seed)
    if judge is not subject.task:
        subject = Subject(subject.model, judge, subject.circuit, vocabulary=subject.vocabulary)
    if not any(groups.values()):
        raise BadInput("there is no input to try outside the domain")
    found = {
        name: Variation(len(xs), *failures(subject, xs, device)) for name, xs in groups.items()
    }
    examples = sorted({variation.example for variation in found.values() if variation.example})
    if not examples:
        return Boundary(None, found)
    stated = {key: subject.task.field.value[key] for key in ("candidates", "reference")}
    field = Field({"domain": {"inputs": list(map(list, examples))}, **stated}, "the examples")
    beyond = TextTask(field, subject.vocabulary, {}, None) if subject.vocabulary else Task(field)
    proof = prove(model, beyond, output, circuit=circuit, claims=["equivalence"], device=device)
    return Boundary(proof.report, found)
