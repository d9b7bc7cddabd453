"""The command that runs many jobs."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import nncert
from nncert.commands import options
from nncert.commands.options import Device, Float32, Output, app, numbers
from nncert.report import terminal
from nncheck.errors import BadInput, quoted


def _seeds(text: str) -> Iterator[int]:
    for part in options.listed([text]):
        if not (span := re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", part)):
            raise BadInput(f"--seeds takes numbers and ranges, as in 0-9,20; found {quoted(part)}")
        yield from range(int(span[1]), int(span[2] or span[1]) + 1)


@app.command()
def batch(
    source: Annotated[
        str,
        typer.Argument(help="An instance list; NET.onnx with images; or a recipe with --seeds."),
    ],
    output: Output,
    workers: Annotated[int | None, typer.Option(help="Processes; by default one a core.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler's address.")] = None,
    timeout: Annotated[float | None, typer.Option(help="The most seconds for one job.")] = None,
    float32: Float32 = False,
    seeds: Annotated[str | None, typer.Option(help="Such as 0-9,20.")] = None,
    spec: options.Specs = None,
    image: options.Images = None,
    label: options.Labels = None,
    epsilon: options.Epsilon = None,
    mean: options.Channels = None,
    std: options.Channels = None,
    max_radius: options.MaxRadius = False,
    device: Device = "auto",
) -> int:
    """Run an instance list, a set of images or a sweep of seeds. Run it again to resume."""
    about_images = any([spec, image, label, epsilon, mean, std, max_radius])
    limit: dict[str, Any] = {} if timeout is None else {"timeout": timeout}
    if seeds is not None:
        if about_images or limit or float32:
            raise BadInput("--seeds takes no option about images, --timeout or --float32")
        jobs = nncert.seed_jobs(source, _seeds(seeds))
    elif about_images or ".onnx" in Path(source).suffixes:
        jobs = nncert.image_jobs(
            source,
            specs=spec or [],
            images=image or [],
            labels=label or [],
            epsilon=epsilon,
            mean=numbers(mean),
            std=numbers(std),
            max_radius=max_radius,
            float32=float32,
            **limit,
        )
    else:
        jobs = nncert.instance_jobs(source, float32=float32, **limit)
    done = nncert.batch(
        jobs,
        output,
        workers=workers,
        scheduler=scheduler,
        device=device,
        progress=terminal.show_job,
    )
    terminal.show_batch(done, output)
    return done.exit_status
