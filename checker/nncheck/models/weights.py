"""The stored bits of a model's roles. Only the rows that are asked for are unpacked."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from nncheck.errors import BadInput, quoted
from nncheck.formats.files import File
from nncheck.formats.safetensors import StoredTensor, read_safetensors
from nncheck.models.architecture import Architecture
from nncheck.models.views import View

SLICED = ("value.weight", "value.bias", "output.weight")
Head = tuple[int, int]


def slice_name(head: Head, part: str) -> str:
    return f"layers.{head[0]}.heads.{head[1]}.{part}"


def read_patch(file: File, architecture: Architecture) -> dict[Head, dict[str, StoredTensor]]:
    """All three slices of some program heads, and nothing else. So no other entry can change."""
    stored, heads = read_safetensors(file), {}
    inner, width = architecture.head_width, architecture.width
    for head in architecture.programs:
        if all(slice_name(head, part) in stored for part in SLICED):
            heads[head] = {part: stored.pop(slice_name(head, part)) for part in SLICED}
            shapes = [(inner, width), (inner,), (width, inner)]
            for tensor, shape in zip(heads[head].values(), shapes, strict=True):
                tensor.require_finite_floats()
                if tensor.shape != shape:
                    raise BadInput(f"{tensor.place} has not the shape {list(shape)}")
    for name in stored:
        raise BadInput(f"{file.name}: {quoted(name)} is not one of a program head's three slices")
    if not heads:
        raise BadInput(f"{file.name}: it replaces nothing")
    return heads


class Role:
    """A tensor through its view, as rows of bit patterns. A vector is one row."""

    def __init__(self, tensor: StoredTensor, view: View, shape: tuple[int, ...]) -> None:
        self.tensor, self.view, self.width = tensor, view, shape[-1]
        self.height = math.prod(shape[:-1])
        self._arranged: list[int] | None = None
        self._direct = len(tensor.shape) == len(shape) and view.shape(tensor.shape, "") == shape

    def row(self, index: int) -> list[int]:
        tensor, view, width = self.tensor, self.view, self.width
        if not self._direct:
            self._arranged = self._arranged or view.arrange(list(tensor.words()), tensor.shape)
            return self._arranged[index * width : (index + 1) * width]
        index += view.part * self.height  # among the rows of all parts
        if view.axes == (1, 0):
            return list(tensor.words()[index :: tensor.shape[1]])
        return list(tensor.words()[index * width : (index + 1) * width])


def overlaid(
    words: list[int], part: str, row: int, size: int, heads: Mapping[int, StoredTensor | None]
) -> Sequence[int]:
    """One row of a layer's V or O with some heads' slices in place. None stands for zeros."""
    for head, tensor in heads.items():
        if part == "value.weight":
            own, start, count = row - head * size, 0, len(words)
            if not 0 <= own < size:
                continue
        else:
            own, start, count = row, head * size, size
        new = tensor.words()[own * count : (own + 1) * count] if tensor else [0] * count
        words[start : start + count] = new
    return words
