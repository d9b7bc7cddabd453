"""Writing files so that an interrupted run leaves no half file and harms no older one."""

from __future__ import annotations

import json
import os
import signal
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nncert.inputs import PathLike
from nncheck.errors import BadInput
from nncheck.formats.files import File

_LINE_WIDTH = 100
_PROGRAMS = ("reference", "invariance", "filter", "contract", "left", "right")


@contextmanager
def staged(folder: PathLike) -> Iterator[Path]:
    """A scratch folder. If the block ends normally, its files move into `folder` together."""
    target = Path(folder)
    try:
        nearest = next(path for path in (target, *target.absolute().parents) if path.exists())
        with tempfile.TemporaryDirectory(prefix=".nncert-", dir=nearest) as scratch:
            yield Path(scratch)
            _move_files(Path(scratch), target)
    except OSError as problem:
        raise BadInput(f"cannot write to {target}: {problem.strerror}") from None


def _move_files(scratch: Path, target: Path) -> None:
    files = [path for path in sorted(scratch.rglob("*")) if path.is_file()]
    moves = {path: target / path.relative_to(scratch) for path in files}
    for source, destination in moves.items():
        if destination.exists() and not destination.is_file():
            raise BadInput(f"cannot write {destination}: it exists and is not a regular file")
        destination.parent.mkdir(parents=True, exist_ok=True)
        with source.open("rb+") as stream:
            os.fsync(stream.fileno())
    with _signals_held():
        for source, destination in moves.items():
            source.replace(destination)


@contextmanager
def _signals_held() -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM. Only the main thread can receive them."""
    pending: list[int] = []
    try:
        handlers = {
            number: signal.signal(number, lambda number, _: pending.append(number))
            for number in (signal.SIGINT, signal.SIGTERM)
        }
    except ValueError:
        handlers = {}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for held in pending:
            signal.raise_signal(held)


def write_file(path: PathLike, data: bytes) -> None:
    path = Path(path)
    write_files(path.parent, [File.of(path.name, data)])


def write_files(folder: PathLike, files: Iterable[File]) -> None:
    with staged(folder) as scratch:
        for file in files:
            (scratch / Path(file.name).name).write_bytes(file.data)


def require_empty_folder(path: PathLike) -> None:
    """Or nothing at all."""
    folder = Path(path).resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"cannot write to {path}: it is not an empty folder")


def require_not_input(path: PathLike, inputs: Iterable[PathLike]) -> None:
    real = os.path.realpath(path)  # a/../b has no meaning until a is made
    for source in inputs:
        if os.path.exists(real) and os.path.exists(source) and os.path.samefile(real, source):
            raise BadInput(f"cannot write {path}: it is an input of this command")


def prepare_file_path(path: PathLike, *inputs: PathLike) -> None:
    """Before any long work: refuse a folder or one of the inputs, and make the parent folder."""
    if os.path.isdir(path) or Path(path).name in ("", ".."):
        raise BadInput(f"cannot write {path}: it is a folder")
    require_not_input(path, inputs)
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=Path(path).parent).close()
    except OSError as problem:
        raise BadInput(f"cannot write {path}: {problem.strerror}") from None


def json_bytes(value: Any) -> bytes:
    """JSON for people to read: what is short, or a plain list, stays on one line."""
    return (_layout(value, "", None) + "\n").encode("ascii")


def _layout(value: Any, indent: str, key: str | None) -> str:
    text, inner = json.dumps(value), indent + " "
    if not value or (len(indent + text) <= _LINE_WIDTH and key not in _PROGRAMS):
        return text
    if isinstance(value, dict):
        entries = [f"{json.dumps(k)}: {_layout(v, inner, k)}" for k, v in value.items()]
    elif isinstance(value, list | tuple) and (
        key in _PROGRAMS or isinstance(value[0], dict | list | tuple)
    ):
        entries = [_layout(entry, inner, None) for entry in value]
    else:
        return text
    return f"{text[0]}\n{inner}" + f",\n{inner}".join(entries) + f"\n{indent}{text[-1]}"
