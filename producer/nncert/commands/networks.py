"""Commands about feed-forward networks."""

import json
import math
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import nncert
from nncert.commands import options
from nncert.commands.options import (
    CrossCheck,
    Device,
    Float32,
    Jobs,
    Json,
    Output,
    app,
    listed,
)
from nncert.deadlines import time_limit
from nncert.report import terminal
from nncheck.errors import BadInput


@app.command()
def robust(
    network: Annotated[Path, typer.Argument(metavar="NET.onnx")],
    output: Output,
    spec: options.Specs = None,
    image: options.Images = None,
    label: options.Labels = None,
    epsilon: options.Epsilon = None,
    mean: options.Channels = None,
    std: options.Channels = None,
    max_radius: options.MaxRadius = False,
    float32: Float32 = False,
    timeout: Annotated[float, typer.Option(help="Seconds for each image.")] = 60,
    device: Device = "auto",
    as_json: Json = False,
) -> int:
    """Prove or refute that a classifier's prediction holds on an L-infinity ball."""
    with terminal.stages() as stage:
        result = nncert.robust(
            network,
            output,
            specs=spec or [],
            images=image or [],
            labels=label or [],
            epsilon=epsilon,
            mean=options.numbers(mean),
            std=options.numbers(std),
            max_radius=max_radius,
            float32=float32,
            timeout=timeout,
            device=device,
            progress=stage("searching"),
        )
    if as_json:
        print(
            json.dumps(
                result.report.as_json() | {"searches": [s._asdict() for s in result.searches]}
            )
        )
    else:
        terminal.show_robustness(result)
    return result.report.exit_status


@app.command()
def verify(
    query: Annotated[Path, typer.Argument(metavar="SPEC", help="A contract or a VNN-LIB file.")],
    network: Annotated[
        list[str], typer.Option(metavar="[NAME=]NET", help="ONNX, or layers in a .toml file.")
    ],
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Keep the certificate.")
    ] = None,
    timeout: Annotated[
        float, typer.Option(help="Seconds for the search and the check.")
    ] = math.inf,
    expect: Annotated[
        str | None,
        typer.Option(
            metavar="proved|refuted", help="Exit 1 on any other verdict, or on a disagreement."
        ),
    ] = None,
    float32: Float32 = False,
    cross_check: CrossCheck = None,
    result: Annotated[
        Path | None, typer.Option(help="Write the competition's result file.")
    ] = None,
    jobs: Jobs = 1,
    device: Device = "auto",
    as_json: Json = False,
) -> int:
    """Decide a contract or a VNN-LIB query. Each answer is checked before it is printed."""
    from nncert.outputs import prepare_file_path
    from nncert.report import solver_output
    from nncheck.formats.fields import Field

    if len(network) != 1:
        raise BadInput("only queries about one network are supported")
    if expect is not None:
        Field(expect, "--expect").choice(["proved", "refuted"])
    name, named, path = network[0].partition("=")
    if not named or Path(network[0]).exists():
        name, path = "", network[0]
    solvers = listed(cross_check)
    show = partial(solver_output.show, result=result, as_json=as_json)
    if result:
        prepare_file_path(result, query, path)
    late = partial(show, nncert.Answer("timed-out"))
    with time_limit(math.inf if solvers else timeout, late, int(bool(expect))):
        answer = nncert.verify(
            query,
            path,
            output,
            name=name,
            timeout=timeout,
            jobs=jobs,
            device=device,
            float32=float32,
            cross_check=solvers,
        )
    show(answer)
    failed = answer.verdict != expect or any(opinion.disagrees for opinion in answer.opinions)
    return int(bool(expect) and failed)


@app.command()
def export(
    source: Annotated[
        Path, typer.Argument(metavar="SPEC|MODEL", help="A contract, a query or a model folder.")
    ],
    output: Annotated[
        Path, typer.Option("-o", "--output", help="An .smt2 file, or a .vnnlib with its .onnx.")
    ],
    network: Annotated[Path | None, typer.Option(help="What SPEC is about.")] = None,
    constraint: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Only these constraints.")
    ] = None,
    task: Annotated[str | None, typer.Option(help="For the residual robustness of MODEL.")] = None,
    circuit: Annotated[Path | None, typer.Option(help="Of this circuit of MODEL.")] = None,
    epsilon: Annotated[str, typer.Option(help="The size of a change, for MODEL.")] = "0.01",
) -> None:
    """Write a query for other solvers: SMT-LIB, or VNN-LIB and ONNX."""
    notes = nncert.export(
        source,
        output,
        network=network,
        constraints=listed(constraint),
        task=task,
        circuit=circuit,
        epsilon=epsilon,
    )
    beside = f" and {output.with_suffix('.onnx')}" * (output.suffix == ".vnnlib")
    terminal.say("; ".join([f"wrote {output}{beside}", *notes]))


@app.command(context_settings={"ignore_unknown_options": True})
def supports(capability: Annotated[str, typer.Argument(help="Such as --onnx-operators.")]) -> None:
    """Print what `verify` supports, as the VNN-LIB standard asks."""
    from nncert.report import solver_output

    solver_output.show_capability(capability)
