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
        self.file, self._root = file, parse_json(file.data, file.name)
        entries = self._root.entries()
        self._pieces = {f.integer(0, limits.VOCABULARY - 1): piece for piece, f in entries.items()}
        if len(self._pieces) != len(entries):
            self._root.fail("two entries have one token")

    def text(self, tokens: Iterable[int]) -> str:
        """In quotes, with whatever is not printable ASCII escaped."""
        data = bytearray()
        for token in tokens:
            if token not in self._pieces or not _BYTES.keys() >= set(self._pieces[token]):
                self._root.fail(f"it has no byte-level entry for the token {token}")
            data.extend(map(_BYTES.__getitem__, self._pieces[token]))
        return ascii(data.decode("utf-8", "surrogateescape"))
