"""Task files. They are TOML; a certificate holds the same task as JSON."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from nncert.inputs import PathLike, read_toml
from nncert.text_tasks import text_task
from nncheck.errors import lines_of
from nncheck.formats.fields import Field
from nncheck.specs.statements import parse_program
from nncheck.specs.task import Task


def load_task(task: PathLike | Task) -> Task:
    """Read a task file, or a built-in task by its name."""
    if isinstance(task, Task):
        return task
    field = read_toml(task, "task")
    if "text" in field.entries():
        return text_task(field.record("text", optional=["name"])["text"], Path(task).parent)
    record = field.record("domain", "candidates", optional=["name", "reference", "invariance"])
    statement: dict[str, Any] = {key: record[key].value for key in ("domain", "candidates")}
    for key in ("reference", "invariance"):
        if key in record:
            statement[key] = _lines(record[key])
    if "filter" in (domain := record["domain"].entries()):
        statement["domain"] = {**statement["domain"], "filter": _lines(domain["filter"])}
    return Task(Field(statement, field.place))


def _lines(program: Field) -> list[str]:
    """Without comments and blank lines, which would change the statement's hash."""
    return parse_program(lines_of(program.text(), program.place), program.place).lines
