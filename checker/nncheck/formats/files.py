"""The one way in which the checker opens files. Those of a statement are read whole, and once."""

from __future__ import annotations

import gzip
import hashlib
import io
import os
import re
import stat
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple, TypeVar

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


class Bulk(NamedTuple):
    """Evidence that is read piece by piece. It is untrusted, so it may be read after its hash."""

    name: str
    size: int
    sha256: str
    data: bytes | None = None

    @staticmethod
    def of(file: File) -> Bulk:
        return Bulk(file.name, len(file.data), file.sha256, file.data)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        if self.data is not None:
            yield io.BytesIO(self.data)
        else:
            with _opened(self.name, self.size) as (stream, _):
                yield stream


F = TypeVar("F", File, Bulk)


@contextmanager
def _opened(name: str, limit: int) -> Iterator[tuple[BinaryIO, int]]:
    """A regular file and its size. A device or pipe is refused unopened, since it could block."""
    try:
        status = os.stat(name)
    except OSError as problem:
        raise BadInput(f"{name}: {problem.strerror}") from None
    except ValueError as problem:
        raise BadInput(f"{name}: not a usable path ({problem})") from None
    if not stat.S_ISREG(status.st_mode):
        raise BadInput(f"{name}: not a regular file")
    if status.st_size > limit:
        raise BadInput(f"{name}: {status.st_size} bytes are over the limit of {limit}")
    try:
        with open(name, "rb", opener=_without_blocking) as stream:
            yield stream, status.st_size
    except OSError as problem:
        raise BadInput(f"{name}: {problem.strerror}") from None


def real_path(path: str) -> str:
    try:
        return os.path.realpath(path)
    except ValueError as problem:
        raise BadInput(f"{path}: not a usable path ({problem})") from None


def read_file(path: str | os.PathLike[str], limit: int) -> File:
    with _opened(os.fspath(path), limit) as (stream, size):
        return File.of(os.fspath(path), stream.read(size) or b"")


def hash_bulk(path: str, limit: int) -> Bulk:
    digest = hashlib.sha256()
    with _opened(path, limit) as (stream, size):
        for _ in range(0, size, 2**20):
            digest.update(stream.read(2**20) or b"")
    return Bulk(path, size, digest.hexdigest())


def decompressed(file: File, limit: int) -> bytes:
    """The contents of a gzip file, or any other as it is. No format of ours starts like gzip."""
    if not file.data.startswith(b"\x1f\x8b"):
        data = file.data
    else:
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(file.data)).read(limit + 1)
        except (OSError, EOFError, zlib.error) as problem:
            raise BadInput(f"{file.name}: not a whole gzip file ({problem})") from None
    if len(data) > limit:
        raise BadInput(f"{file.name}: its contents are over the limit of {limit} bytes")
    return data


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


def open_pinned(pin: Pin, beside: str, folders: Sequence[str], read: Callable[[str], F]) -> F:
    """The file with the pinned hash: at its path from `beside`, or anywhere under `folders`."""
    failure: Exception
    try:
        file = read(os.path.join(beside, pin.path))
    except BadInput as problem:
        failure = problem
    else:
        if file.sha256 == pin.sha256:
            return file
        cause = f"{file.name} has the SHA-256 {file.sha256}, but the statement pins {pin.sha256}"
        if File.of("", (file.data or b"").replace(b"\r\n", b"\n")).sha256 == pin.sha256:
            cause += "; its line endings were converted, which `-text` in .gitattributes prevents"
        failure = Rejected(cause)
    paths = [
        os.path.join(parent, name)
        for folder in folders
        for parent, _, names in os.walk(folder)
        for name in names
    ]
    likely = (os.path.basename(pin.path), pin.sha256)
    for path in sorted(paths, key=lambda path: (os.path.basename(path) not in likely, path)):
        try:
            file = read(path)
        except BadInput:
            continue
        if file.sha256 == pin.sha256:
            return file
    if folders:
        raise type(failure)(f"{failure}, and no file under --files has the pinned hash")
    raise failure
