"""A recipe: the tasks, the architecture and the training settings, as one TOML file."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from nncert.inputs import PathLike, read_toml
from nncert.task_files import load_task
from nncheck.errors import BadInput
from nncheck.formats.fields import Field
from nncheck.models.architecture import Architecture
from nncheck.specs.task import Task

_MOST_STEPS = 10**9
_PRECISIONS = ("bf16", "float32")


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
        settings = Distillation(**_settings(table, Distillation))
        if settings.cut_accuracy >= 1:
            table.fail("`cut_accuracy` is a share below 1")
        return replace(settings, max_steps=max(settings.steps, settings.max_steps))


def _number(field: Field) -> float:
    if field.non_negative() > 10**6:
        field.fail("over the limit of 1000000")
    return float(field.rational())


def _settings(
    table: Field,
    kind: type,
    *required: str,
    optional: Collection[str] = (),
    may_be_zero: Collection[str] = (),
) -> dict[str, Any]:
    """Each value has the type of the dataclass's field. By default any field may be given."""
    types, values = {field.name: field.type for field in fields(kind)}, dict[str, Any]()
    for key, entry in table.record(*required, optional=optional or types).items():
        if types[key] == "int":
            values[key] = entry.integer(int(key not in may_be_zero), _MOST_STEPS)
        else:
            values[key] = _number(entry) if types[key] == "float" else entry.choice(_PRECISIONS)
    return values


def _beside(recipe: PathLike, name: Field, exists: Callable[[Path], bool] = Path.exists) -> str:
    """A path from the recipe's folder, or else a name, such as that of a built-in."""
    path = Path(recipe).parent / name.text()
    return str(path.absolute()) if exists(path) else name.text()


def task_stems(tasks: Collection[str]) -> dict[str, str]:
    """What the files about each task are called."""
    stems = {name: Path(name).stem.replace(":", "") for name in tasks}
    if len({"model", *stems.values()}) <= len(stems):
        raise BadInput("two tasks of the recipe have one name, or one is called `model`")
    return stems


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
        tasks[entry.text()] = task = load_task(_beside(recipe, entry, Path.is_file))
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
        "calibration": ["heads", "steps", "max_steps", "learning_rate", "margin", "text_weight"],
        "gates": ["perplexity_rise", "cut_accuracy"],
    }
    record = read_toml(recipe, "recipe").record(
        "checkpoint", "layout", "task", optional=["wider", *tables]
    )
    values: dict[str, Any] = {}
    for key, field in record.items():
        if key in tables:
            values |= _settings(field, CheckpointRecipe, optional=tables[key])
        else:
            values[key] = _beside(recipe, field)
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
    optional = [field.name for field in fields(LanguageRecipe)[4:]]
    may_be_zero = ["steps", "warmup_steps", "norm_steps"]
    values = _settings(
        record["training"],
        LanguageRecipe,
        "steps",
        "learning_rate",
        optional=optional,
        may_be_zero=may_be_zero,
    )
    architecture = Architecture(record["model"])
    if architecture.pooling != "last" or not architecture.causal or architecture.programs:
        record["model"].fail("a language model is causal, with no pooling and no program heads")
    if values.get("norm_steps") and "bandnorm" in (
        architecture.norm.kind,
        architecture.final_norm.kind,
    ):
        record["training"].fail(
            "BandNorm cannot fade; go on from this model with a layernorm recipe"
        )
    values |= {} if steps is None else {"steps": steps}
    return LanguageRecipe(architecture, _beside(recipe, record["tokenizer"]), **values)
