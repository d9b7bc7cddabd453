"""A recipe: the tasks, the architecture and the training settings, as one TOML file."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from nncert.inputs import PathLike, read_toml
from nncert.task_files import load_task
from nncheck.formats.fields import Field
from nncheck.models.architecture import Architecture
from nncheck.specs.task import Task

_MOST_STEPS = 10**9


@dataclass(frozen=True)
class Distillation:
    """The table `[distillation]`. docs/distillation.md says what each key means."""

    norm_steps: int = 40
    steps: int = 150
    max_steps: int = 1500
    learning_rate: float = 0.003
    fold_tolerance: float = 0.001
    ablation: float = 1
    penalty: float = 1
    cut_accuracy: float = 0.6

    @staticmethod
    def parse(table: Field) -> Distillation:
        kinds = {field.name: field.type for field in fields(Distillation)}
        values: dict[str, Any] = {
            key: entry.integer(1, _MOST_STEPS) if kinds[key] == "int" else _number(entry)
            for key, entry in table.record(optional=kinds).items()
        }
        settings = Distillation(**values)
        if settings.cut_accuracy >= 1:
            table.fail("`cut_accuracy` is a share below 1")
        return replace(settings, max_steps=max(settings.steps, settings.max_steps))


def _number(field: Field) -> float:
    if field.non_negative() > 10**6:
        field.fail("over the limit of 1000000")
    return float(field.rational())


@dataclass(frozen=True)
class Recipe:
    tasks: dict[str, Task]
    architecture: Architecture
    steps: int
    """Training runs at least this long, and then until the margin is reached."""
    max_steps: int
    margin: float
    learning_rate: float
    weight_decay: float
    batch_size: int
    """For each task. A smaller domain is taken whole."""
    distillation: Distillation

    def for_editing(self) -> Recipe:
        """With the steps and the rate for fine-tuning."""
        own = self.distillation
        return replace(
            self, steps=own.steps, max_steps=own.max_steps, learning_rate=own.learning_rate
        )


def load_recipe(recipe: PathLike, steps: int | None = None) -> Recipe:
    """Read a recipe file or a built-in. `steps` fixes the length of training."""
    record = read_toml(recipe, "recipe").record(
        "tasks", "model", "training", optional=["distillation"]
    )
    architecture = Architecture(record["model"])
    tasks = {}
    for entry in record["tasks"].items():
        beside = Path(recipe).parent / entry.text()
        tasks[entry.text()] = task = load_task(beside if beside.is_file() else entry.text())
        task.reference()
        task.require_fit(architecture.vocabulary, architecture.context, architecture.outputs)
    if not tasks:
        record["tasks"].fail("there is no task to train on")
    optional = ["max_steps", "margin", "weight_decay", "batch_size"]
    settings = record["training"].record("steps", "learning_rate", optional=optional)
    least = most = settings["steps"].integer(0, _MOST_STEPS)
    if "max_steps" in settings:
        most = settings["max_steps"].integer(least, _MOST_STEPS)

    def number(name: str, default: float) -> float:
        return _number(settings[name]) if name in settings else default

    return Recipe(
        tasks,
        architecture,
        steps=least if steps is None else steps,
        max_steps=most if steps is None else steps,
        margin=number("margin", 0),
        learning_rate=number("learning_rate", 0),
        weight_decay=number("weight_decay", 0.01),
        batch_size=settings["batch_size"].integer(1, 2**20) if "batch_size" in settings else 1024,
        distillation=Distillation.parse(record.get("distillation", Field({}, "distillation"))),
    )
