"""From a public checkpoint to a certificate about a circuit with one program head."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nncert.boundaries import Boundary, boundary
from nncert.circuits.files import circuit_json
from nncert.inputs import PathLike, read_text, read_toml
from nncert.models.folder import PATCH, by_reference, load_model, model_files, require_model_path
from nncert.models.hub import is_on_hub
from nncert.outputs import json_bytes, prepare_file_path, write_file, write_files
from nncert.proving import prove
from nncert.task_files import load_task
from nncert.text_tasks import TextTask
from nncert.training.recipe import CheckpointRecipe, load_checkpoint_recipe
from nncheck.claims.passes import Progress
from nncheck.errors import BadInput
from nncheck.formats.files import File
from nncheck.models.model import Model
from nncheck.verdicts import Report

if TYPE_CHECKING:
    from nncert.circuits.scanning import Scan
    from nncert.training.grafting import Gates

_CHUNK = 256
_CHUNKS = 24
"""For calibration, and as many again for the perplexity."""


class Grafted(NamedTuple):
    scan: Scan
    gates: Sequence[Gates]
    """For each head that was tried. Only the last can have passed."""
    report: Report | None = None
    """None if no head passed the gates."""
    boundary: Boundary | None = None


def scan(model: PathLike, task: PathLike, *, device: str = "auto") -> Scan:
    """Measure how a whole model does on a task, and which heads carry its answer."""
    loaded, read = load_model(model), load_task(task)
    read.reference()
    read.require_fit(
        loaded.architecture.vocabulary, loaded.architecture.context, loaded.architecture.outputs
    )

    import torch

    from nncert.circuits.scanning import Prompts, scan_prompts
    from nncert.models.bridge import choose_device, to_module

    return scan_prompts(Prompts(to_module(loaded, torch.float32, choose_device(device)), read))


def _chunks(task: TextTask, text: PathLike, context: int) -> list[list[tuple[int, ...]]]:
    """Evenly spread pieces of the text's first half, and of its second."""
    tokens, size = task.tokenizer(read_text(text), verbose=False)["input_ids"], min(_CHUNK, context)
    pieces = [tuple(tokens[at : at + size]) for at in range(0, len(tokens) - size + 1, size)]
    if len(pieces) < 2:
        raise BadInput(f"{text}: it has {len(tokens)} tokens, and needs at least {2 * size}")
    halves = pieces[: len(pieces) // 2], pieces[len(pieces) // 2 :]
    return [half[:: max(len(half) // _CHUNKS, 1)][:_CHUNKS] for half in halves]


def _checkpoint(recipe: CheckpointRecipe) -> Model:
    from nncert.models.checkpoints import read_checkpoint
    from nncert.models.layouts import apply_layout

    model = apply_layout(
        read_toml(recipe.layout, "layout"), read_checkpoint(recipe.checkpoint, None, {})
    )
    if os.path.basename(model.weights.name) != "model.safetensors":
        raise BadInput(f"{recipe.checkpoint}: expected a folder with model.safetensors")
    return model


def distill_checkpoint(
    recipe: PathLike,
    text: PathLike,
    output: PathLike,
    *,
    device: str = "auto",
    stage: Callable[[str], Progress | None] = lambda _: None,
) -> Grafted:
    """Try the heads that the model uses most, until one passes the recipe's gates, and prove it.

    The first half of `text` keeps the head's output in place, and the second gives the perplexity.
    """
    settings, folder = load_checkpoint_recipe(recipe), Path(output)
    task = load_task(settings.task)
    if not isinstance(task, TextTask) or not task.classes:
        raise BadInput(f"{settings.task}: expected a text task with closers")
    if settings.wider:
        load_task(settings.wider)  # so that a mistake in it shows at once
    base = _checkpoint(settings)
    architecture = base.architecture
    task.require_fit(architecture.vocabulary, architecture.context, architecture.outputs)
    halves = _chunks(task, text, architecture.context)
    require_model_path(folder / "model")
    for name in ("cert.json", "boundary.json", "circuit.json", "gates.json"):
        prepare_file_path(folder / name, text, recipe, settings.task)

    import torch

    from nncert.circuits.activations import Cached
    from nncert.circuits.scanning import Prompts, scan_prompts
    from nncert.models.bridge import choose_device, to_module
    from nncert.training.grafting import Graft, perplexity

    stage("scanning")
    target = choose_device(device)
    prompts = Prompts(to_module(base, torch.float32, target), task)
    found, tried = scan_prompts(prompts), []
    training, held_out = ([Cached([piece], target) for piece in half] for half in halves)
    before = perplexity(prompts, held_out)
    on_opener = [use for use in found.heads if "classes" in use.program.as_json()]
    for use in on_opener[: settings.heads]:
        graft = Graft(prompts, use, settings)
        gates, circuit, patch = graft.run(
            training, held_out, before, stage(f"calibrating {use.head}")
        )
        tried.append(gates)
        if gates.passed:
            break
    else:
        return Grafted(found, tried)
    del prompts, graft, training, held_out

    source = settings.checkpoint
    source = (
        source if is_on_hub(source) else Path(os.path.relpath(source, folder / "model")).as_posix()
    )
    programs = {f"{use.head.layer}.{use.head.head}": use.program.as_json()}
    model = by_reference(base, source, programs, File.of(PATCH, patch))
    write_files(folder / "model", model_files(model))
    write_file(folder / "circuit.json", json_bytes(circuit_json(circuit)))
    write_file(
        folder / "gates.json", json_bytes({"measured": [gates._asdict() for gates in tried]})
    )
    del base, model
    job, kept = (folder / "model", settings.task), folder / "circuit.json"
    proof = prove(
        *job, folder / "cert.json", circuit=kept, device=device, progress=stage("proving")
    )
    edge = boundary(
        *job,
        folder / "boundary.json",
        circuit=kept,
        wider=settings.wider,
        samples=512,
        device=device,
    )
    return Grafted(found, tried, proof.report, edge)
