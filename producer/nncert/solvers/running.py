"""Asking Z3, cvc5 and Marabou. Each function returns `sat`, `unsat`, or why there is no answer."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from nncert.solvers.plain_queries import PlainQuery

MISSING = "not installed"
FAILED = "it failed: "
_OUT_OF_TIME = "no answer in time"


def _command(name: str) -> str | None:
    """Also one that pip put beside this Python, although its environment is not active."""
    folders = [os.path.dirname(sys.executable), *os.get_exec_path()]
    return shutil.which(name, path=os.pathsep.join(folders))


def _word(output: str) -> str:
    if found := re.search(r"^(unsat|sat)\s*$", output, re.MULTILINE):
        return found[1]
    if re.search(r"^unknown", output, re.MULTILINE):
        return _OUT_OF_TIME
    return FAILED + (output.strip().splitlines() or ["it printed nothing"])[-1][:200]


def _run(name: str, files: Mapping[str, bytes], seconds: float) -> str:
    if not (command := _command(name)):
        return MISSING
    with tempfile.TemporaryDirectory() as folder:
        for file, data in files.items():
            Path(folder, file).write_bytes(data)
        try:
            done = subprocess.run(
                [command, *files], cwd=folder, capture_output=True, timeout=seconds, check=False
            )
        except subprocess.TimeoutExpired:
            return _OUT_OF_TIME
    return _word((done.stdout + done.stderr).decode(errors="replace"))


def ask_z3(script: str, seconds: float) -> str:
    import z3

    solver = z3.SolverFor("QF_LRA", ctx=z3.Context())
    solver.set("timeout", max(int(seconds * 1000), 1))
    solver.from_string(script)
    return _word(str(solver.check()))


def ask_cvc5(script: str, seconds: float) -> str:
    if not importlib.util.find_spec("cvc5"):
        return _run("cvc5", {"query.smt2": script.encode()}, seconds)
    import cvc5

    solver = cvc5.Solver(cvc5.TermManager())
    solver.setOption("tlimit-per", str(max(int(seconds * 1000), 1)))
    parser, output = cvc5.InputParser(solver), ""
    parser.setStringInput(cvc5.InputLanguage.SMT_LIB_2_6, script, "query")
    while not (command := parser.nextCommand()).isNull():
        output += command.invoke(solver, parser.getSymbolManager())
    return _word(output)


def ask_marabou(query: PlainQuery, seconds: float) -> str:
    files = {"network.onnx": query.onnx, "query.vnnlib": query.text.encode()}
    return _run("Marabou", files, seconds)
