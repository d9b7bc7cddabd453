"""Commands about programs."""

import re
from pathlib import Path
from typing import Annotated

import typer

import nncert
from nncert.commands.options import Files, Jobs, Json, Output, app
from nncert.report import terminal
from nncheck.errors import BadInput


@app.command()
def equate(
    left: Annotated[str, typer.Argument(metavar="A", help="A program file, or a task.")],
    right: Annotated[str, typer.Argument(metavar="B", help="Another.")],
    output: Output,
    alphabet: Annotated[
        str | None, typer.Option(help="Tokens, as 5,6,9 or range(10), or characters for 0, 1, ...")
    ] = None,
    invariant: Annotated[
        Path | None, typer.Option(help="Conditions on left.NAME and right.NAME, one a line.")
    ] = None,
    timeout: Annotated[float, typer.Option(help="Seconds for the search.")] = 60,
    as_json: Json = False,
) -> int:
    """Prove that two programs agree on inputs of every length, or find one where they do not."""
    from nncert.programs.files import literal_alphabet

    numbers = alphabet and re.fullmatch(r"\[.*\d\s*\]|range\(.*|[\d\s]+,[\d\s,]*", alphabet)
    if alphabet and not numbers and alphabet.isdigit() and not "0123456789".startswith(alphabet):
        raise BadInput(
            f"--alphabet {alphabet} is ambiguous; write range({alphabet}) or [{alphabet}]"
        )
    tokens = literal_alphabet(numbers[0], "--alphabet") if numbers else alphabet
    report, remark = nncert.equate(
        left, right, output, alphabet=tokens, invariant=invariant, timeout=timeout
    )
    return terminal.show_report(report, as_json, remark)


@app.command()
def chain(
    links: Annotated[list[Path], typer.Argument(metavar="CERT...", help="From the spec on.")],
    output: Output,
    files: Files = None,
    jobs: Jobs = 1,
    as_json: Json = False,
) -> int:
    """Join certificates from `equate` and `prove` into one: Spec = Program = Model."""
    with terminal.stages() as stage:
        report = nncert.chain(
            links, output, files=files or [], jobs=jobs, progress=stage("checking")
        )
    return terminal.show_report(report, as_json)


@app.command()
def lean(
    certificate: Annotated[Path, typer.Argument(metavar="CERT", help="From equate or chain.")],
    output: Output,
    build: Annotated[bool, typer.Option(help="Have Lean check the project.")] = True,
    timeout: Annotated[float, typer.Option(help="Seconds for Lean.")] = 600,
) -> int:
    """Write a Lean 4 project that proves the claims about programs, and have Lean check it."""
    project = nncert.lean(certificate, output, build=build, timeout=timeout)
    terminal.show_lean(project, output)
    return int(build and not project.accepted)
