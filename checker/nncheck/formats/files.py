"""The one way in which the checker opens files: whole, once, and by hash if they are pinned."""

from __future__ import annotations

import hashlib
import os
import re
import stat
from collections.abc import Sequence
from typing import NamedTuple

from nncheck.errors import BadInput, Rejected
from nncheck.formats.fields import Field

SHA256 = re.compile(r"[0-9a-f]{64}")


class File(NamedTuple):
    """Contents held in memory, so that what was hashed is what is used."""

    name: str
    data: bytes
    sha256: str

    @staticmethod
    def of(name: str, data: bytes) -> File:
        return File(name, data, hashlib.sha256(data).hexdigest())


def read_file(path: str | os.PathLike[str], limit: int) -> File:
    """Read a regular file. A device or pipe is refused unopened, since it could block."""
    name = os.fspath(path)
    try:
        status = os.stat(name)
        if not stat.S_ISREG(status.st_mode):
            raise BadInput(f"{name}: not a regular file")
        if status.st_size > limit:
            raise BadInput(f"{name}: {status.st_size} bytes are over the limit of {limit}")
        with open(name, "rb", opener=_without_blocking) as stream:
            data = stream.read(status.st_size) or b""
    except OSError as problem:
        raise BadInput(f"{name}: {problem.strerror}") from None
    except ValueError as problem:
        raise BadInput(f"{name}: not a usable path ({problem})") from None
    return File.of(name, data)


def _without_blocking(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


class Pin(NamedTuple):
    path: str
    sha256: str

    @staticmethod
    def parse(field: Field) -> Pin:
        record = field.record("path", "sha256")
        path, digest = record["path"].text(), record["sha256"].text()
        if not SHA256.fullmatch(digest):
            record["sha256"].fail("expected 64 lower-case hexadecimal digits")
        if not path or re.match(r"[/\\]|[A-Za-z]:", path):
            record["path"].fail("expected a path relative to the certificate")
        return Pin(path, digest)


def open_pinned(pin: Pin, beside: str, folders: Sequence[str], limit: int) -> File:
    """The file with the pinned hash: at its path from `beside`, or anywhere under `folders`."""
    failure: Exception
    try:
        file = read_file(os.path.join(beside, pin.path), limit)
    except BadInput as problem:
        failure = problem
    else:
        if file.sha256 == pin.sha256:
            return file
        failure = Rejected(
            f"{file.name} has the SHA-256 {file.sha256}, but the statement pins {pin.sha256}"
        )
    paths = [
        os.path.join(parent, name)
        for folder in folders
        for parent, _, names in os.walk(folder)
        for name in names
    ]
    likely = (os.path.basename(pin.path), pin.sha256)
    for path in sorted(paths, key=lambda path: (os.path.basename(path) not in likely, path)):
        try:
            file = read_file(path, limit)
        except BadInput:
            continue
        if file.sha256 == pin.sha256:
            return file
    if folders:
        raise type(failure)(f"{failure}, and no file under --files has the pinned hash")
    raise failure
