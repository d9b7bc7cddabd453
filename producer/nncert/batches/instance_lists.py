"""Instance lists, as VNN-COMP and spreadsheets write them: network, spec, seconds, expected."""

from __future__ import annotations

import csv
import io
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from nncert.inputs import PathLike, read_text
from nncheck.errors import BadInput, quoted
from nncheck.formats.fields import Field

_EXPECTED = {
    **dict.fromkeys(["proved", "unsat", "verified", "holds"], "proved"),
    **dict.fromkeys(["refuted", "sat", "violated"], "refuted"),
    **dict.fromkeys(["", "open", "unknown", "undecided", "timeout", "error"], ""),
}
_LONGEST = Fraction(10**9)
_COLUMNS = {
    "network": ("network", "net", "onnx", "model"),
    "spec": ("spec", "vnnlib", "property", "query", "contract"),
    "seconds": ("timeout", "seconds", "time", "limit"),
    "expected": ("expected", "verdict", "result"),
}
_HEADINGS = {word: column for column, words in _COLUMNS.items() for word in words}


class Instance(NamedTuple):
    network: str
    spec: str
    seconds: float | None
    expected: str
    """`proved`, `refuted`, or nothing."""


def _rows(path: PathLike) -> list[tuple[int, list[str]]]:
    """By line, with the separator that splits the most lines. Empty rows and comments are gone."""
    text = read_text(path)
    lines = text.splitlines()
    separator = max(";\t,", key=lambda mark: sum(mark in line for line in lines))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as problem:
        raise BadInput(f"{path}, line {reader.line_num}: {problem}") from None
    return [(line, row) for line, row in rows if any(row) and not row[0].startswith(("#", "sep="))]


def _instance(cells: dict[str, str], folder: Path, place: str) -> Instance:
    network, spec = (cells.get(key, "").replace("\\", "/") for key in ("network", "spec"))
    if not (Path(network).suffix and spec):
        found = quoted(list(cells.values()))
        raise BadInput(f"{place}: expected a network file, a spec and seconds, found {found}")
    seconds = Field(cells["seconds"], f"{place}, seconds") if cells.get("seconds") else None
    expected = Field(cells.get("expected", "").lower(), f"{place}, expected").choice(_EXPECTED)
    limit = float(min(seconds.positive(), _LONGEST)) if seconds else None
    return Instance(str(folder / network), str(folder / spec), limit, _EXPECTED[expected])


def read_instances(path: PathLike) -> list[Instance]:
    """Paths lead from the list's folder. A row of headings may put the columns in any order."""
    rows, columns, instances = _rows(path), list(_COLUMNS), []
    while rows[1:] and sum(map(bool, rows[0][1])) == 1 and not Path(rows[0][1][0]).suffix:
        del rows[0]  # a title
    if rows and {"network", "spec"} <= {_HEADINGS.get(cell.lower()) for cell in rows[0][1]}:
        line, headings = rows.pop(0)
        columns = [_HEADINGS.get(cell.lower(), "") for cell in headings]
        if any(columns.count(column) > 1 for column in _COLUMNS):
            raise BadInput(f"{path}, line {line}: two headings name the same column")
    for line, row in rows:
        if any(row[len(columns) :]):
            raise BadInput(f"{path}, line {line}: it has more than {len(columns)} cells")
        cells = dict(zip(columns, row, strict=False))
        instances.append(_instance(cells, Path(path).parent, f"{path}, line {line}"))
    if not instances:
        raise BadInput(f"{path}: it lists no instance")
    return instances
