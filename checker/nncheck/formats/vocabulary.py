"""A byte-level BPE vocabulary, as in GPT-2's `vocab.json`. It only shows tokens as text."""

from __future__ import annotations

from collections.abc import Iterable

from nncheck import limits
from nncheck.formats.fields import parse_json
from nncheck.formats.files import File

_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_HIDDEN = sorted(set(range(256)).difference(_VISIBLE))
_BYTES = {chr(byte): byte for byte in _VISIBLE} | {chr(256 + k): b for k, b in enumerate(_HIDDEN)}
"""A visible byte is written as itself, and the others as the characters from 256 on."""


class Vocabulary:
    def __init__(self, file: File) -> None:
        self.file, root = file, parse_json(file.data, file.name)
        entries = root.entries()
        self._pieces = {f.integer(0, limits.VOCABULARY - 1): piece for piece, f in entries.items()}
        if len(self._pieces) != len(entries):
            root.fail("two entries have one token")
        if not all(0 < len(piece) <= limits.PIECE_CHARACTERS for piece in entries):
            root.fail(
                f"an entry is empty, or over the limit of {limits.PIECE_CHARACTERS} characters"
            )

    def _bytes(self, token: int) -> bytes:
        piece = self._pieces.get(token, "")
        known = piece and _BYTES.keys() >= set(piece)
        return bytes(map(_BYTES.__getitem__, piece)) if known else b"<token %d>" % token

    def text(self, tokens: Iterable[int]) -> str:
        """In quotes, with whatever is not printable ASCII escaped, and cut short if it is long."""
        data, most = b"".join(map(self._bytes, tokens)), limits.SHOWN_BYTES
        return ascii(data[:most].decode("utf-8", "surrogateescape")) + "..." * (len(data) > most)
