"""Whole-process CPU time and peak memory of a command."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent


class Run(NamedTuple):
    seconds: float
    """User and system time, with that of child processes."""
    megabytes: float
    output: str

    def report(self) -> Any:
        return json.loads(self.output)


def measure(*command: str | Path) -> Run:
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        return Run(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output.read())


def nncert(*arguments: str | Path) -> Run:
    return measure(sys.executable, "-m", "nncert", *arguments)


def check(*arguments: str | Path) -> Run:
    return measure(sys.executable, "-I", "-S", ROOT / "checker" / "check.py", "--json", *arguments)


def row(*cells: object) -> None:
    texts = [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print("| " + " | ".join(texts) + " |", flush=True)


def header(*names: str) -> None:
    row(*names)
    row(*["---"] * len(names))
