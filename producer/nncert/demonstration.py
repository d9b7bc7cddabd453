"""The whole job on the `small` recipe: train, extract, prove and check."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from nncert.inputs import PathLike
from nncert.modelling import extract, train
from nncert.outputs import staged
from nncert.proving import Proof, prove
from nncert.training.recipe import load_recipe
from nncheck.claims.passes import Progress

_RECIPE = "small"


def demo(
    output: PathLike = "demo",
    *,
    seed: int = 0,
    device: str = "auto",
    stage: Callable[[str], Progress | None] = lambda _: None,
) -> list[Proof]:
    """Write `model/`, and a circuit and a certificate for each task, all at once at the end.

    `stage` is told what begins, and may return a function that follows its progress.
    """
    proofs = []
    with staged(output) as scratch:
        model = scratch / "model"
        train(_RECIPE, model, seed=seed, device=device, progress=stage("training"))
        for task in load_recipe(_RECIPE).tasks:
            circuit, name = scratch / "circuits" / f"{task}.json", f"{task}.json"
            extract(model, task, circuit, device=device, progress=stage(f"extracting {task}"))
            progress = stage(f"proving {task}")
            proof = prove(
                model, task, scratch / name, circuit=circuit, device=device, progress=progress
            )
            report = proof.report._replace(certificate=str(Path(output, name)))
            proofs.append(proof._replace(report=report))
    return proofs
