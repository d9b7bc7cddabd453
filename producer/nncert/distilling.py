"""From a recipe to models whose circuits are programs, with a certificate for each step."""

from __future__ import annotations

import hashlib
import json
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from nncert.circuits.files import circuit_json, load_circuit
from nncert.inputs import PathLike, read_json
from nncert.models.folder import DESCRIPTION, PATCH, WEIGHTS, load_model
from nncert.outputs import json_bytes, require_empty_folder, write_file, write_files
from nncert.proving import circuit_claims, prove
from nncert.training.recipe import Recipe, load_recipe, task_stems
from nncheck.checking import check_certificate
from nncheck.claims.passes import Progress
from nncheck.errors import BadInput
from nncheck.formats.fields import Field
from nncheck.formats.files import File
from nncheck.models.model import Model
from nncheck.verdicts import Report, Verdict, prevailing

if TYPE_CHECKING:
    from nncert.training.editing import Edited

METHODS = {"healing": "programs", "calibration": "calibrated"}
"""The model that each gives."""
_STATE = "distillation.json"
_RADIUS_SECONDS = 8


class Row(NamedTuple):
    """One model on one task."""

    model: str
    task: str
    report: Report
    parameters: int
    edges: int
    certificate_bytes: int
    seconds: float
    """CPU time to make the model and its circuits from the one before."""
    proof_seconds: float


class Distilled(NamedTuple):
    verdict: Verdict
    """Over the certificates of the models with programs."""
    rows: Sequence[Row]
    remarks: Sequence[str]
    """The programs, and any drift."""


def _parameters(model: Model) -> int:
    """A program head has no Q or K."""
    architecture = model.architecture
    unused = 2 * len(architecture.programs) * architecture.head_width * (architecture.width + 1)
    return sum(map(math.prod, model.shapes.values())) - unused


class _Run:
    """A folder in which each finished step is recorded, so that a later call goes on from there."""

    def __init__(self, folder: Path, recipe: Recipe, job: Any) -> None:
        self._folder, self._recipe = folder, recipe
        self._stems = task_stems(recipe.tasks)
        self._paths: dict[str, list[Path]] = {}
        self._seconds: dict[str, float] = {}
        digest = hashlib.sha256(json.dumps(job, sort_keys=True).encode()).hexdigest()
        self._state: dict[str, Any] = {"job": digest, "done": {}}
        if (folder / _STATE).exists():
            record = read_json(folder / _STATE).record("job", "done")
            if record["job"].value != digest:
                raise BadInput(f"{folder}: it holds a run of another recipe, seed or model")
            self._state["done"] = {
                key: step.value for key, step in record["done"].entries().items()
            }
        else:
            require_empty_folder(folder)
        write_file(folder / _STATE, json_bytes(self._state))

    def _digests(self, paths: Sequence[Path]) -> list[str]:
        return [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths if path.is_file()]

    def _step(self, name: str, paths: Sequence[Path], work: Callable[[], Sequence[str]]) -> Field:
        """Do it, unless these files, which it reads or writes, are as it left them."""
        done = self._state["done"]
        if not isinstance(done.get(name), dict) or done[name].get("files") != self._digests(paths):
            started, remarks = time.process_time(), list(work())
            seconds = f"{time.process_time() - started:.2f}"
            done[name] = {"seconds": seconds, "remarks": remarks, "files": self._digests(paths)}
            write_file(self._folder / _STATE, json_bytes(self._state))
        return Field(done[name], f"{self._folder / _STATE}: {name}")

    def _circuit(self, name: str, task: str) -> Path:
        return self._folder / name / f"{self._stems[task]}.circuit.json"

    def model(self, name: str, make: Callable[[], Edited]) -> Edited:
        """It is read back in any case, so that a resumed run gives the same bytes."""
        from nncert.training.editing import Edited

        def work() -> Sequence[str]:
            model, circuits, remarks = make()
            files = [
                File.of(DESCRIPTION, model.description.data),
                File.of(WEIGHTS, model.weights.data),
            ]
            files += [model.patch._replace(name=PATCH)] if model.patch else []
            for task, circuit in circuits.items():
                files.append(
                    File.of(self._circuit(name, task).name, json_bytes(circuit_json(circuit)))
                )
            write_files(self._folder / name, files)
            return remarks

        paths = [self._folder / name / file for file in (DESCRIPTION, WEIGHTS)]
        self._paths[name] = paths + [self._circuit(name, task) for task in self._stems]
        record = self._step(name, self._paths[name], work).record("seconds", "remarks", "files")
        self._seconds[name] = float(record["seconds"].rational())
        model = load_model(self._folder / name)
        circuits = {task: load_circuit(self._circuit(name, task), model) for task in self._stems}
        return Edited(model, circuits, [line.text() for line in record["remarks"].items()])

    def row(self, name: str, edited: Edited, task: str, **options: Any) -> Row:
        path, reports = self._folder / name / f"{self._stems[task]}.json", []

        def work() -> Sequence[str]:
            circuit = self._circuit(name, task)
            reports.append(
                prove(
                    path.parent, self._recipe.tasks[task], path, circuit=circuit, **options
                ).report
            )
            return []

        step = self._step(f"{name}/{path.name}", [path, *self._paths[name]], work)
        seconds = float(step.record("seconds", "remarks", "files")["seconds"].rational())
        sizes = _parameters(edited.model), len(edited.circuits[task]), path.stat().st_size
        report = reports[0] if reports else check_certificate(path)
        return Row(name, self._stems[task], report, *sizes, self._seconds[name], seconds)


def distill(
    recipe: PathLike,
    output: PathLike,
    *,
    seed: int = 0,
    model: PathLike | None = None,
    methods: Sequence[str] = tuple(METHODS),
    device: str = "auto",
    stage: Callable[[str], Progress | None] = lambda _: None,
) -> Distilled:
    """Train by the recipe, or start from `model`, remove the norms, and install programs.

    Called again with the same folder, it goes on from the last step that was finished.
    """
    Field(seed, "seed").integer(0, 2**63 - 1)
    names = [METHODS[Field(method, "methods").choice(METHODS)] for method in dict.fromkeys(methods)]
    loaded, given = load_recipe(recipe), None if model is None else load_model(model)
    loaded = replace(loaded, architecture=given.architecture) if given else loaded
    architecture = loaded.architecture
    for task in loaded.tasks.values():
        task.require_fit(architecture.vocabulary, architecture.context, architecture.outputs)
    if not (names and architecture.causal) or (
        architecture.norm_first and architecture.pooling == "sum"
    ):
        raise BadInput(
            "distillation needs a method, causal attention, and no norm before a pooled sum"
        )
    job = asdict(replace(loaded, tasks={}, architecture=architecture.json))
    job |= {"tasks": [task.field.value for task in loaded.tasks.values()], "seed": seed}
    job |= {"model": [given.description.sha256, given.weights.sha256]} if given else {}
    run = _Run(Path(output), loaded, job)

    from nncert.training.editing import Editor
    from nncert.training.loop import fit

    editor, first = Editor(loaded, seed, device), architecture.norm.kind.replace("none", "trained")
    made = {
        first: run.model(
            first,
            lambda: editor.extracted(given or fit(loaded, seed, device, stage("training")).model),
        )
    }
    base = made["norm_free"] = run.model(
        "norm_free", lambda: editor.norm_free(made[first].model, stage("removing norms"))
    )
    if "programs" in names:
        made["programs"] = run.model("programs", lambda: editor.healed(base, stage("healing")))
    if "calibrated" in names:
        made["calibrated"] = run.model(
            "calibrated", lambda: editor.calibrated(base, stage("calibrating"))
        )
    rows, share = [], Fraction(str(loaded.distillation.cut_accuracy))
    for name, edited in made.items():
        for key, task in loaded.tasks.items():
            claims = circuit_claims(task)
            claims += ["faithfulness", "programs_only"] * (name in names)
            options: dict[str, Any] = {
                "claims": claims,
                "timeout": _RADIUS_SECONDS,
                "device": device,
            }
            if name in names and edited.model.architecture.programs:
                healed, folder = name == "programs", Path(output, "norm_free")
                options |= {"cut_at_most": int(share * task.size)} if healed else {"base": folder}
            rows.append(run.row(name, edited, key, progress=stage(f"proving {name}"), **options))
    verdict = prevailing(row.report.verdict for row in rows if row.model in names)
    return Distilled(verdict, rows, [f"{n}: {line}" for n in names for line in made[n].remarks])
