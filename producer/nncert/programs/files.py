"""Program files. One may begin with its alphabet, and a task stands for its reference program."""

from __future__ import annotations

import ast
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from nncert.inputs import PathLike, read_text
from nncert.task_files import load_task
from nncheck.errors import BadInput, lines_of
from nncheck.formats.fields import Field
from nncheck.specs.domain import parse_token_set
from nncheck.specs.statements import parse_program

_ALPHABET = re.compile(r"\s*alphabet\s*=(.*)")
_RANGE = re.compile(r"range\(\s*(?:([0-9]{1,9})\s*,\s*)?([0-9]{1,9})\s*\)\s*(#.*)?")


class Source(NamedTuple):
    lines: list[str]
    alphabet: dict[str, Any] | None = None
    """The fields `alphabet` and `symbols` of a claim."""
    from_domain: bool = False


def parse_alphabet(value: Any, place: str) -> dict[str, Any]:
    """From a string, whose characters are the tokens 0, 1, ..., or from the tokens themselves."""
    if isinstance(value, range):
        value = {"start": value.start, "stop": value.stop} if value.step == 1 else list(value)
    elif isinstance(value, str):
        if len(set(value)) != len(value):
            raise BadInput(f"{place}: a character of the alphabet is there twice")
        return parse_alphabet(range(len(value)), place) | {"symbols": value}
    elif isinstance(value, tuple | set):
        value = list(value)
    return {"alphabet": list(parse_token_set(Field(value, place)))}


def literal_alphabet(text: str, place: str) -> Any:
    if span := _RANGE.fullmatch(text.strip()):
        return range(int(span[1] or 0), int(span[2]))
    try:
        value = ast.literal_eval(text.strip())
    except (ValueError, SyntaxError, TypeError, RecursionError):
        value = None
    if not isinstance(value, str | list | tuple | set) or value == ():
        raise BadInput(f'{place}: expected an alphabet such as "()", [5, 6, 9] or range(10)')
    return value


def load_source(source: PathLike) -> Source:
    if Path(source).suffix == ".toml" or not (Path(source).suffix or os.path.lexists(source)):
        task = load_task(source)
        return Source(
            task.reference().syntax.lines, {"alphabet": sorted(task.domain.tokens())}, True
        )
    lines, alphabet = lines_of(read_text(source), os.fspath(source)), None
    first = next((k for k, line in enumerate(lines) if line.partition("#")[0].strip()), None)
    if first is not None and (declared := _ALPHABET.fullmatch(lines[first])):
        place = f"{source}, line {first + 1}"
        alphabet, lines[first] = parse_alphabet(literal_alphabet(declared[1], place), place), ""
    return Source(parse_program(lines, os.fspath(source)).lines, alphabet)


def common_alphabet(left: Source, right: Source) -> dict[str, Any]:
    """One that a file declares comes before the tokens of a task's domain."""
    declared = [s.alphabet for s in (left, right) if s.alphabet and not s.from_domain]
    found = declared or [s.alphabet for s in (left, right) if s.alphabet]
    if not found:
        raise BadInput('give --alphabet, or begin a program with a line such as alphabet = "()"')
    for key in ("alphabet", "symbols"):
        if len({str(alphabet[key]) for alphabet in found if key in alphabet}) > 1:
            raise BadInput("the two programs have different alphabets; choose one with --alphabet")
    return found[0] | found[-1]
