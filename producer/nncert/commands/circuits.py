"""Commands that find circuits in a transformer, and prove claims about them."""

import json
from pathlib import Path
from typing import Annotated

import typer

import nncert
from nncert.commands.options import (
    CrossCheck,
    Device,
    Jobs,
    Json,
    ModelFolder,
    Output,
    Seed,
    Task,
    app,
    listed,
)
from nncert.report import terminal
from nncheck.errors import BadInput
from nncheck.verdicts import EXIT_STATUS, prevailing


@app.command()
def demo(output: Output = Path("demo"), seed: Seed = 0, device: Device = "auto") -> int:
    """Train a small model, extract two circuits, prove four claims about each, and check them."""
    with terminal.stages() as stage:
        proofs = nncert.demo(output, seed=seed, device=device, stage=stage)
    for proof in proofs:
        terminal.show_proof(proof)
    return EXIT_STATUS[prevailing(proof.report.verdict for proof in proofs)]


@app.command()
def extract(
    model: ModelFolder,
    task: Task,
    output: Output,
    threshold: Annotated[
        list[float] | None, typer.Option(help="A KL threshold to try; repeat it for a sweep.")
    ] = None,
    device: Device = "auto",
) -> None:
    """Prune a model to a circuit that keeps every decision. Writes JSON, and DOT beside it."""
    with terminal.stages() as stage:
        extraction = nncert.extract(
            model, task, output, thresholds=threshold, device=device, progress=stage("extracting")
        )
    terminal.show_extraction(extraction, output)


@app.command()
def prove(
    model: ModelFolder,
    task: Task,
    output: Output,
    circuit: Annotated[Path | None, typer.Option(help="Prove claims about this circuit.")] = None,
    claims: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B",
            help="Any of equivalence, invariance, edge_necessity, robustness, faithfulness, "
            "minimality, accuracy, load_bearing and programs_only. "
            "By default the first four with a circuit, else the first.",
        ),
    ] = None,
    epsilon: Annotated[str, typer.Option(help="The size of a change, for robustness.")] = "0.01",
    at_least: Annotated[int | None, typer.Option(help="Claim this many right, or more.")] = None,
    at_most: Annotated[int | None, typer.Option(help="Claim this many right, or fewer.")] = None,
    cut_at_most: Annotated[
        int | None, typer.Option(help="Claim this many right, or fewer, without the programs.")
    ] = None,
    base: Annotated[
        Path | None, typer.Option(help="Claim that only the program heads differ from this model.")
    ] = None,
    timeout: Annotated[float, typer.Option(help="Seconds for the search for a radius.")] = 120,
    jobs: Jobs = 1,
    device: Device = "auto",
    cross_check: CrossCheck = None,
    as_json: Json = False,
) -> int:
    """Prove or refute claims, check the result, and write the certificate."""
    kinds = None if claims is None else listed(claims)
    with terminal.stages() as stage:
        proof = nncert.prove(
            model,
            task,
            output,
            circuit=circuit,
            claims=kinds,
            epsilon=epsilon,
            at_least=at_least,
            at_most=at_most,
            cut_at_most=cut_at_most,
            base=base,
            timeout=timeout,
            jobs=jobs,
            device=device,
            cross_check=listed(cross_check),
            progress=stage("proving"),
        )
    if as_json:
        differences = {"float32_differences": proof.float32_differences}
        print(json.dumps(proof.report.as_json() | differences | terminal.as_json(proof.opinions)))
    else:
        terminal.show_proof(proof)
    return proof.report.exit_status


@app.command()
def distill(
    recipe: Annotated[str, typer.Argument(help="A recipe file, or a built-in such as small.")],
    output: Output,
    seed: Seed = 0,
    model: Annotated[Path | None, typer.Option(help="Start from this trained model.")] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="healing, calibration, or by default both."),
    ] = None,
    text: Annotated[
        Path | None, typer.Option(help="For a recipe with a checkpoint: text for its perplexity.")
    ] = None,
    device: Device = "auto",
) -> int:
    """Edit a model until its circuits are programs, and prove it. Run it again to resume."""
    from nncert.distilling import METHODS
    from nncert.inputs import read_toml

    if ("checkpoint" in read_toml(recipe, "recipe").entries()) != bool(text) or (
        text and (model or method)
    ):
        raise BadInput(
            "a recipe with a `checkpoint` takes --text alone, and no other recipe takes it"
        )
    if text:
        with terminal.stages() as stage:
            grafted = nncert.distill_checkpoint(recipe, text, output, device=device, stage=stage)
        terminal.show_graft(grafted)
        return grafted.report.exit_status if grafted.report else EXIT_STATUS["undecided"]
    methods = listed(method) or list(METHODS)
    with terminal.stages() as stage:
        result = nncert.distill(
            recipe, output, seed=seed, model=model, methods=methods, device=device, stage=stage
        )
    terminal.show_distillation(result)
    return EXIT_STATUS[result.verdict]


@app.command()
def boundary(
    model: ModelFolder,
    task: Task,
    output: Output,
    circuit: Annotated[Path | None, typer.Option(help="Look at this circuit.")] = None,
    wider: Annotated[str | None, typer.Option(help="A task whose domain to search.")] = None,
    samples: Annotated[int, typer.Option(help="Tries for each kind of change.")] = 4096,
    seed: Annotated[int, typer.Option(help="The seed of those tries.")] = 0,
    device: Device = "auto",
) -> int:
    """Find an input outside the domain where the circuit fails, and write it as a certificate."""
    result = nncert.boundary(
        model, task, output, circuit=circuit, wider=wider, samples=samples, seed=seed, device=device
    )
    terminal.show_boundary(result)
    return result.report.exit_status if result.report else EXIT_STATUS["undecided"]
