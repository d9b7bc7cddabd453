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


@dataclass(frozen=True)
class CheckpointRecipe:
    """docs/gpt2.md says what each key means."""

    checkpoint: str
    layout: str
    task: str
    wider: str | None = None
    heads: int = 3
    steps: int = 80
    max_steps: int = 240
    learning_rate: float = 0.002
    margin: float = 2
    text_weight: float = 1
    perplexity_rise: float = 0.018
    cut_accuracy: float = 0.6


def load_checkpoint_recipe(recipe: PathLike) -> CheckpointRecipe:
    tables = {
        "calibration": ["heads", "steps", "max_steps", "learning_rate", "margin", "text_weight"]
    }
    tables["gates"] = ["perplexity_rise", "cut_accuracy"]
    record = read_toml(recipe, "recipe").record(
        "checkpoint", "layout", "task", optional=["wider", *tables]
    )
    values: dict[str, Any] = {}
    for key, field in record.items():
        if key not in tables:
            beside = Path(recipe).parent / field.text()
            values[key] = str(beside.absolute()) if beside.exists() else field.text()
        for name, entry in field.record(optional=tables[key]).items() if key in tables else ():
            whole = name in ("heads", "steps", "max_steps")
            values[name] = entry.integer(1, _MOST_STEPS) if whole else _number(entry)
    return CheckpointRecipe(**values)


@dataclass(frozen=True)
class LanguageRecipe:
    """docs/language-models.md says what each key means."""

    architecture: Architecture
    tokenizer: str
    steps: int
    learning_rate: float
    batch_size: int = 32
    micro_batch: int = 8
    warmup_steps: int = 0
    weight_decay: float = 0.1
    save_every: int = 500
    norm_steps: int = 0
    fold_tolerance: float = 0.01
    precision: str = "bf16"


def load_language_recipe(recipe: PathLike, steps: int | None = None) -> LanguageRecipe:
    record = read_toml(recipe, "recipe").record("tokenizer", "model", "training")
    kinds = {field.name: field.type for field in fields(LanguageRecipe)[4:]}
    values: dict[str, Any] = {}
    for key, entry in record["training"].record("steps", "learning_rate", optional=kinds).items():
        if key == "precision":
            values[key] = entry.choice(["bf16", "float32"])
        elif key == "steps" or kinds.get(key) == "int":
            values[key] = entry.integer(int(not key.endswith("steps")), _MOST_STEPS)
        else:
            values[key] = _number(entry)
    architecture, name = Architecture(record["model"]), record["tokenizer"].text()
    if architecture.pooling != "last" or not architecture.causal or architecture.programs:
        record["model"].fail("a language model is causal, with no pooling and no program heads")
    if values.get("norm_steps") and "bandnorm" in (
        architecture.norm.kind,
        architecture.final_norm.kind,
    ):
        record["training"].fail(
            "BandNorm cannot fade; go on from this model with a layernorm recipe"
        )
    beside = Path(recipe).parent / name
    values |= {} if steps is None else {"steps": steps}
    return LanguageRecipe(
        architecture, str(beside.absolute()) if beside.exists() else name, **values
    )
