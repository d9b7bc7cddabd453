"""Protocol buffers, read so strictly that a message has one meaning."""

from __future__ import annotations

from collections.abc import Collection
from typing import NoReturn

from nncheck.errors import BadInput

_VARINT, _BYTES = 0, 2
_SHORT = 5
"""The most bytes that libraries take for a tag or a length."""
_FIXED_SIZES = {1: 8, 5: 4}


class Message:
    """Libraries merge or overwrite a repeated field that should occur once. Here it is an error."""

    def __init__(self, data: memoryview, place: str, known: Collection[int]) -> None:
        self.place = place
        self._fields: dict[int, list[tuple[int, memoryview]]] = {}
        at = 0
        while at < len(data):
            tag, at = self._varint(data, at, _SHORT)
            number, wire = tag >> 3, tag & 7
            if number not in known:
                self.fail(f"the field number {number} is unknown or not supported")
            if wire == _VARINT:
                end = self._varint(data, at)[1]
            elif wire == _BYTES:
                length, at = self._varint(data, at, _SHORT)
                end = at + length
            elif wire in _FIXED_SIZES:
                end = at + _FIXED_SIZES[wire]
            else:
                self.fail("not a protocol buffer")
            if end > len(data):
                self.fail("it is cut short")
            self._fields.setdefault(number, []).append((wire, data[at:end]))
            at = end

    def fail(self, cause: str) -> NoReturn:
        raise BadInput(f"{self.place}: {cause}")

    def _varint(self, data: memoryview, at: int, most: int = 10) -> tuple[int, int]:
        value = 0
        for count, byte in enumerate(data[at : at + most]):
            value |= (byte & 127) << 7 * count
            if byte < 128 and value < 2**64:
                return value, at + count + 1
        return self.fail("a number is cut short or too long")

    def __contains__(self, number: int) -> bool:
        return number in self._fields

    def _parts(self, number: int, *wires: int) -> list[memoryview]:
        entries = self._fields.get(number, [])
        if any(wire not in wires for wire, _ in entries):
            self.fail(f"the field number {number} has the wrong type")
        return [data for _, data in entries]

    def _single(self, number: int, wire: int, default: bytes) -> memoryview:
        parts = self._parts(number, wire)
        if len(parts) > 1:
            self.fail(f"the field number {number} occurs more than once")
        return parts[0] if parts else memoryview(default)

    def _signed(self, data: memoryview) -> list[int]:
        values, at = [], 0
        while at < len(data):
            value, at = self._varint(data, at)
            values.append(value - (value >> 63 << 64))
        return values

    def integer(self, number: int) -> int:
        return self._signed(self._single(number, _VARINT, b"\0"))[0]

    def integers(self, number: int) -> list[int]:
        return [v for part in self._parts(number, _VARINT, _BYTES) for v in self._signed(part)]

    def word(self, number: int) -> memoryview:
        """The four bytes of a single float."""
        return self._single(number, 5, bytes(4))

    def words(self, number: int, size: int) -> memoryview:
        """The bytes of repeated floats of this size."""
        parts = self._parts(number, _BYTES, 5 if size == 4 else 1)
        if any(len(part) % size for part in parts):
            self.fail(f"the field number {number} is cut short")
        return memoryview(b"".join(parts))

    def data(self, number: int) -> memoryview:
        return self._single(number, _BYTES, b"")

    def text(self, number: int) -> str:
        return str(self.data(number), "utf-8", "surrogateescape")

    def texts(self, number: int) -> list[str]:
        return [str(part, "utf-8", "surrogateescape") for part in self._parts(number, _BYTES)]

    def message(self, number: int, known: Collection[int]) -> Message:
        return Message(self.data(number), self.place, known)

    def messages(self, number: int, known: Collection[int]) -> list[Message]:
        return [Message(part, self.place, known) for part in self._parts(number, _BYTES)]
