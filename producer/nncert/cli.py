"""The `nncert` command: its own options, and how errors become an exit status."""

import io
import signal
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from nncert.commands import batches, certificates, circuits, models, networks, programs  # noqa: F401 - they register
from nncert.commands.options import (
    app,
)
from nncheck.errors import BadInput, printable
from nncheck.verdicts import EXIT_STATUS


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata

        print(metadata.version("nncert"))
        raise typer.Exit


def _show_name(wanted: bool) -> None:
    if wanted:
        print("nncert")
        raise typer.Exit


@app.callback()
def _options(
    name: Annotated[
        bool, typer.Option("--name", callback=_show_name, help="Print the name.")
    ] = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _fail(cause: str) -> int:
    print(f"ERROR  {printable(cause)}", file=sys.stderr)
    return EXIT_STATUS["error"]


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that scratch files are removed
    try:
        return int(app(args=arguments, prog_name="nncert", standalone_mode=False) or 0)
    except BadInput as problem:
        return _fail(str(problem))
    except typer.Abort:
        return 130
    except Exception as problem:
        if hasattr(problem, "format_message"):  # a wrong call
            return _fail(f"{problem.format_message()} (see --help)")
        return _fail(f"nncert stopped on {type(problem).__name__}: {problem}")
