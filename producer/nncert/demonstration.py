"""The whole job on one recipe: train, extract, prove and check."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from nncert.inputs import PathLike
from nncert.modelling import extract, train
from nncert.outputs import staged
from nncert.proving import Proof, circuit_claims, prove
from nncert.training.recipe import load_recipe, task_stems
from nncheck.claims.passes import Progress


def demo(
    output: PathLike = "demo",
    *,
    recipe: PathLike = "small",
    seed: int = 0,
    device: str = "auto",
    stage: Callable[[str], Progress | None] = lambda _: None,
) -> list[Proof]:
    """Write `model/`, and a circuit and a certificate for each task, all at once at the end.

    `stage` is told what begins, and may return a function that follows its progress.
    """
    proofs, tasks = [], load_recipe(recipe).tasks
    stems = task_stems(tasks)
    with staged(output) as scratch:
        model = scratch / "model"
        train(recipe, model, seed=seed, device=device, progress=stage("training"))
        for key, task in tasks.items():
            circuit = scratch / "circuits" / (name := f"{stems[key]}.json")
            extract(model, task, circuit, device=device, progress=stage(f"extracting {key}"))
            claims, progress = circuit_claims(task), stage(f"proving {key}")
            proof = prove(
                model,
                task,
                scratch / name,
                circuit=circuit,
                claims=claims,
                device=device,
                progress=progress,
            )
            report = proof.report._replace(certificate=str(Path(output, name)))
            proofs.append(proof._replace(report=report))
    return proofs
