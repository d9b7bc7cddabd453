"""safetensors files, with each float read as the exact rational that its bits denote."""

from __future__ import annotations

import math
import struct
import sys
from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from nncheck.errors import BadInput, quoted
from nncheck.formats.fields import Field, parse_json
from nncheck.formats.files import File


class _FloatType(NamedTuple):
    code: str
    """The struct code of an unsigned integer of the same size."""
    exponent_bits: int
    fraction_bits: int


FLOAT_TYPES = {
    "F16": _FloatType("H", 5, 10),
    "BF16": _FloatType("H", 8, 7),
    "F32": _FloatType("I", 8, 23),
    "F64": _FloatType("Q", 11, 52),
}
_SIZES = {
    **dict.fromkeys(["BOOL", "U8", "I8"], 1),
    **dict.fromkeys(["F16", "BF16", "U16", "I16"], 2),
    **dict.fromkeys(["F32", "U32", "I32"], 4),
    **dict.fromkeys(["F64", "U64", "I64"], 8),
}
_HEADER_BYTES = 100_000_000  # the safetensors library refuses longer headers too


class StoredTensor(NamedTuple):
    place: str
    dtype: str
    shape: tuple[int, ...]
    data: memoryview

    def require_finite_floats(self) -> None:
        if self.dtype not in FLOAT_TYPES:
            raise BadInput(f"{self.place} holds {self.dtype} values, not floats")
        # The exponent starts in an element's last byte, and is all ones for NaN and infinity.
        size, ones = _SIZES[self.dtype], 0x7C if self.dtype == "F16" else 0x7F
        tops = bytes(self.data)[size - 1 :: size]
        if any(byte in tops for byte in range(256) if byte & ones == ones):
            self.decode()

    def words(self) -> Sequence[int]:
        """The bits of each element, in row-major order."""
        code = FLOAT_TYPES[self.dtype].code
        if sys.byteorder == "little":
            return self.data.cast(code)  # type: ignore[call-overload,no-any-return]
        return struct.unpack(f"<{math.prod(self.shape)}{code}", self.data)

    def decode(self) -> tuple[list[int], int]:
        return decode(self.words(), self.dtype, self.place)


def decode(words: Sequence[int], dtype: str, place: str) -> tuple[list[int], int]:
    """Integers and a shift: each element is integer / 2^shift."""
    _, exponent_bits, fraction_bits = FLOAT_TYPES[dtype]
    ones, hidden = (1 << exponent_bits) - 1, 1 << fraction_bits
    sign, fraction = hidden << exponent_bits, hidden - 1
    exponents = [word >> fraction_bits & ones for word in words]
    if ones in exponents:
        raise BadInput(f"{place} holds NaN or infinity")
    # In units of the least subnormal number, 2^-unit.
    unit = (ones >> 1) + fraction_bits - 1
    sizes = [
        (word & fraction | hidden) << exponent - 1 if exponent else word & fraction
        for word, exponent in zip(words, exponents, strict=True)
    ]
    common = reduce(or_, sizes, 1 << unit)
    spare = (common & -common).bit_length() - 1  # trailing zeros that all elements have
    values = [
        -(size >> spare) if word & sign else size >> spare
        for word, size in zip(words, sizes, strict=True)
    ]
    return values, unit - spare


def read_safetensors(file: File) -> dict[str, StoredTensor]:
    """Index a file. The tensors must tile its data exactly, so no byte has two readings."""
    length = int.from_bytes(file.data[:8], "little")
    if file.data[8:9] != b"{" or length > min(len(file.data) - 8, _HEADER_BYTES):
        raise BadInput(f"{file.name}: not a safetensors file, or cut short")
    header = parse_json(file.data[8 : 8 + length], file.name).entries()
    if "__metadata__" in header:
        for note in header.pop("__metadata__").entries().values():
            note.text()
    body = memoryview(file.data)[8 + length :]
    tensors, spans = {}, []
    for name, field in header.items():
        dtype, shape, begin, end = _entry(field, len(body))
        place = f"{file.name}: the tensor {quoted(name)}"
        tensors[name] = StoredTensor(place, dtype, shape, body[begin:end])
        spans.append((begin, end))
    reached = 0
    for begin, end in [*sorted(spans), (len(body), len(body))]:
        if begin != reached:
            raise BadInput(f"{file.name}: tensors overlap or leave a gap at data byte {reached}")
        reached = end
    return tensors


def _entry(field: Field, body_bytes: int) -> tuple[str, tuple[int, ...], int, int]:
    record = field.record("dtype", "shape", "data_offsets")
    dtype = record["dtype"].choice(_SIZES)
    shape = tuple(size.integer(0, 2**40) for size in record["shape"].items(most=8))
    begin, end = (at.integer(0, body_bytes) for at in record["data_offsets"].items(length=2))
    if end - begin != math.prod(shape) * _SIZES[dtype]:
        field.fail(f"{end - begin} bytes do not match the shape {list(shape)} of {dtype}")
    return dtype, shape, begin, end
