"""A recipe: the tasks, the architecture and the training settings, as one TOML file."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from nncert.inputs import PathLike, read_toml
from nncert.task_files import load_task
from nncheck.models.architecture import Architecture
from nncheck.specs.task import Task

_MOST_STEPS = 10**9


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


def load_recipe(recipe: PathLike, steps: int | None = None) -> Recipe:
    """Read a recipe file or a built-in. `steps` fixes the length of training."""
    record = read_toml(recipe, "recipe").record("tasks", "model", "training")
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
        if name in settings and settings[name].non_negative() > 10**6:
            settings[name].fail("over the limit of 1000000")
        return float(settings[name].rational()) if name in settings else default

    return Recipe(
        tasks,
        architecture,
        steps=least if steps is None else steps,
        max_steps=most if steps is None else steps,
        margin=number("margin", 0),
        learning_rate=number("learning_rate", 0),
        weight_decay=number("weight_decay", 0.01),
        batch_size=settings["batch_size"].integer(1, 2**20) if "batch_size" in settings else 1024,
    )
