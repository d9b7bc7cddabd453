"""Commands that hand a certificate on."""

from pathlib import Path
from typing import Annotated

import typer

import nncert
from nncert.commands.options import Files, Jobs, Output, app
from nncert.report import terminal

Certificate = Annotated[Path, typer.Argument(metavar="CERT")]


@app.command()
def bundle(
    certificate: Certificate,
    output: Output,
    files: Files = None,
    check: Annotated[bool, typer.Option(help="Check the copy, and not only its hashes.")] = True,
    jobs: Jobs = 1,
) -> int:
    """Write one folder with a certificate, its files and the checker, to check offline."""
    with terminal.stages() as stage:
        report = nncert.bundle(
            certificate,
            output,
            files=files or [],
            check=check,
            jobs=jobs,
            progress=stage("checking"),
        )
    return terminal.show_written(report, output)


@app.command()
def report(
    certificate: Certificate,
    output: Output,
    files: Files = None,
    probes: Annotated[bool, typer.Option(help="Fit linear probes, on a narrow model.")] = True,
    jobs: Jobs = 1,
) -> int:
    """Check a certificate, and write one HTML page about it."""
    with terminal.stages() as stage:
        checked = nncert.write_report(
            certificate,
            output,
            files=files or [],
            probes=probes,
            jobs=jobs,
            progress=stage("checking"),
        )
    return terminal.show_written(checked, output)
