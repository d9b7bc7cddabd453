"""Bulk evidence: a run of msgpack records made of integers, bytes, strings, lists and tables."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, BinaryIO

from nncheck import limits
from nncheck.errors import BadInput
from nncheck.formats.fields import Field

_DEPTH = 16
_SIZED = {
    **{0xC4 + k: ("bytes", 1 << k) for k in range(3)},
    **{0xCC + k: ("unsigned", 1 << k) for k in range(4)},
    **{0xD0 + k: ("signed", 1 << k) for k in range(4)},
    **{0xD9 + k: ("text", 1 << k) for k in range(3)},
    **{0xDC + k: ("list", 2 << k) for k in range(2)},
    **{0xDE + k: ("table", 2 << k) for k in range(2)},
}
"""For a first byte, the kind of value and how many bytes give its length or its number."""


class _Reader:
    def __init__(self, stream: BinaryIO, left: int, place: str) -> None:
        self._stream, self._left, self._place = stream, left, place

    def _take(self, count: int) -> bytes:
        self._left -= count
        data = self._stream.read(count) if self._left >= 0 else b""
        if len(data) != count:
            raise BadInput(f"{self._place}: it is cut short, or over the limit on a record's size")
        return data

    def value(self, depth: int) -> Any:
        first = self._take(1)[0]
        if first < 0x80 or first >= 0xE0:
            return first if first < 0x80 else first - 256
        if first < 0xC0:
            kind = "table" if first < 0x90 else "list" if first < 0xA0 else "text"
            number = first & (31 if kind == "text" else 15)
        elif first in _SIZED:
            kind, size = _SIZED[first]
            number = int.from_bytes(self._take(size), "big", signed=kind == "signed")
        else:
            raise BadInput(f"{self._place}: the msgpack type {first:#x} is not supported")
        if kind in ("signed", "unsigned"):
            return number
        if kind == "bytes":
            return self._take(number)
        if kind == "text":
            return str(self._take(number), "utf-8", "surrogateescape")
        if depth == _DEPTH:
            raise BadInput(f"{self._place}: a record is nested too deeply")
        if kind == "list":
            return [self.value(depth + 1) for _ in range(number)]
        pairs = [(self.value(depth + 1), self.value(depth + 1)) for _ in range(number)]
        table = {key: value for key, value in pairs if isinstance(key, str)}
        if len(table) != len(pairs):
            raise BadInput(f"{self._place}: the keys of a table must be distinct strings")
        return table


def read_records(stream: BinaryIO, start: int, stop: int, name: str) -> Iterator[Field]:
    """One at a time, so that only one is ever held in memory."""
    stream.seek(start)
    while (at := stream.tell()) < stop:
        place = f"{name}, the record at byte {at}"
        yield Field(_Reader(stream, min(stop - at, limits.RECORD_BYTES), place).value(0), place)
