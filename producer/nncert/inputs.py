"""Reading the files that users type or bring."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from string import Template
from typing import Any

import tomli

from nncheck import limits
from nncheck.errors import BadInput, quoted
from nncheck.formats.fields import Field
from nncheck.formats.files import File, read_file

PathLike = str | os.PathLike[str]


def decoded(file: File) -> str:
    try:
        return file.data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput(f"{file.name}: not UTF-8 text; save it as UTF-8") from None


def read_text(path: PathLike) -> str:
    return decoded(read_file(path, limits.JSON_BYTES))


def _read(path: PathLike, language: str, parse: Callable[[str], Any]) -> Field:
    try:
        return Field(parse(read_text(path)), os.fspath(path))
    except (ValueError, RecursionError) as problem:
        raise BadInput(f"{path}: not valid {language}: {problem}") from None


def read_json(path: PathLike) -> Field:
    """JSON from another tool. Its decimals stay text, so that each can be read exactly."""
    return _read(path, "JSON", lambda text: json.loads(text, parse_float=str))


def exact_number(number: str | float | Fraction, name: str) -> Field:
    """A number from a caller. A float counts as the decimal that it prints as."""
    return Field(str(number).strip(), name)


def _parse_toml(text: str) -> dict[str, Any]:
    return tomli.loads(text, parse_float=lambda decimal: decimal.replace("_", ""))


def read_toml_file(path: PathLike) -> Field:
    return _read(path, "TOML", _parse_toml)


def read_toml(name: PathLike, kind: str) -> Field:
    """A TOML file, or a built-in `kind` (task, recipe) such as `small` or `dyck:16`.

    A built-in is a file in the package, in which `$N` stands for the number after the colon.
    """
    texts = {
        path.stem: path.read_text("utf-8")
        for path in sorted((Path(__file__).parent / f"{kind}s").glob("*.toml"))
    }
    name = os.fspath(name)
    stem, colon, size = name.partition(":")
    if stem not in texts:
        if not os.path.lexists(name):
            known = ", ".join(key + ":N" * ("$N" in text) for key, text in texts.items())
            raise BadInput(f"{name}: no such file, and no built-in {kind} (built in: {known})")
        return read_toml_file(name)
    if "$N" not in texts[stem]:
        if colon:
            raise BadInput(f"the {kind} {stem} takes no size, found {quoted(name)}")
        return Field(_parse_toml(texts[stem]), name)
    if not (size.isascii() and size.isdigit() and len(size) < 10 and int(size) > 0):
        raise BadInput(f"the {kind} {stem} needs a positive size, as in {stem}:10")
    return Field(_parse_toml(Template(texts[stem]).substitute(N=int(size))), name)


def require_timeout(seconds: float) -> float:
    if not seconds > 0:
        raise BadInput(f"the timeout must be positive, found {seconds}")
    return seconds
