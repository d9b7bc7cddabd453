"""Many integers in one: a linear combination of packed vectors is one pass of long arithmetic."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import lru_cache


class Lanes:
    """Packs v as sum(v[i] * 256^(size * i)), which is linear in v.

    So any integer combination of packed vectors is the packed combination, whatever carries occur
    on the way. It can be unpacked if each of its entries is below 256^size / 2 in absolute value.
    """

    def __init__(self, count: int, size: int, dropped: int) -> None:
        self.size = size
        self._bytes = count * size
        self._half = 1 << 8 * size - 1
        self._halves = int.from_bytes(self._half.to_bytes(size, "little") * count, "little")
        self._narrow = struct.Struct("<" + f"q{size - 8}x" * count)
        self._signs = self._halves >> 8 * (size - 8)
        self._words = size - dropped == 8
        kept = "q" if self._words else f"{size - dropped}s"
        self._layout = struct.Struct("<" + f"{dropped}x{kept}" * count)

    def pack(self, values: Sequence[int]) -> int:
        try:  # as 64-bit words, in which a negative value stands 2^64 too high
            words = int.from_bytes(self._narrow.pack(*values), "little")
            return words - ((words & self._signs) << 1)
        except struct.error:
            size, half = self.size, self._half
        data = b"".join([(value + half).to_bytes(size, "little") for value in values])
        if len(data) != self._bytes:
            raise ValueError("cannot pack a vector of another length")
        return int.from_bytes(data, "little") - self._halves

    def unpack(self, packed: int) -> Sequence[int]:
        """The entries, each divided by 256^dropped and rounded down.

        Adding half the range makes each lane non-negative, so that none borrows from the next.
        Flipping the top bit then leaves two's complement, whose high bytes are the floor.
        """
        data = (packed + self._halves ^ self._halves).to_bytes(self._bytes, "little")
        lanes = self._layout.unpack(data)
        if self._words:
            return lanes
        return [int.from_bytes(lane, "little", signed=True) for lane in lanes]


def lanes_for(count: int, bound: int, dropped: int) -> Lanes:
    """Lanes that cannot overflow on entries of absolute value at most `bound`."""
    words = max(bound.bit_length() - 8 * dropped, 0) // 64 + 1
    return _lanes(count, dropped + 8 * words, dropped)


_lanes = lru_cache(maxsize=256)(Lanes)
