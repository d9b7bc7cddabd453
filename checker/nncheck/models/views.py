"""How a role reads a stored tensor, so that the user's own file can be checked unchanged."""

from __future__ import annotations

import math
from typing import NamedTuple

from nncheck.errors import BadInput
from nncheck.formats.fields import Field
from nncheck.formats.safetensors import StoredTensor


class View(NamedTuple):
    """Reorder the axes, keep one of some equal parts of the first, and merge neighbouring axes."""

    name: str
    axes: tuple[int, ...] | None = None
    part: int = 0
    parts: int = 1

    @staticmethod
    def parse(field: Field) -> View:
        if isinstance(field.value, str):
            return View(field.value)
        record = field.record("name", optional=["transpose", "split"])
        view = View(record["name"].text())
        if "transpose" in record and isinstance(record["transpose"].value, list):
            view = view._replace(axes=tuple(a.integer(0, 7) for a in record["transpose"].items()))
        elif "transpose" in record and record["transpose"].flag():
            view = view._replace(axes=(1, 0))
        if "split" in record:
            part, parts = record["split"].items(length=2)
            count = parts.integer(1, 2**16)
            view = view._replace(part=part.integer(0, count - 1), parts=count)
        return view

    def shape(self, stored: tuple[int, ...], place: str) -> tuple[int, ...]:
        """Before axes are merged."""
        axes = range(len(stored)) if self.axes is None else self.axes
        if not stored or sorted(axes) != list(range(len(stored))):
            raise BadInput(f"{place} has the shape {list(stored)}, which has not the axes needed")
        first, *rest = (stored[axis] for axis in axes)
        if first % self.parts:
            raise BadInput(f"{place} has {first} rows, which cannot be split in {self.parts}")
        return (first // self.parts, *rest)

    def require_shape(self, tensor: StoredTensor, role: str, wanted: tuple[int, ...]) -> None:
        shape = self.shape(tensor.shape, tensor.place)
        cuts = [math.prod(shape[:axis]) for axis in range(1, len(shape) + 1)]
        if cuts[-1] != math.prod(wanted) or wanted[0] not in cuts:
            read = "" if shape == tensor.shape else f", read as {list(shape)}"
            raise BadInput(
                f"{tensor.place} has the shape {list(tensor.shape)}{read}, "
                f"but {role} needs {list(wanted)}"
            )

    def arrange(self, values: list[int], stored: tuple[int, ...]) -> list[int]:
        """The role's elements in row-major order, in which merging axes changes nothing."""
        if self.axes is not None:
            places = [0]
            for axis in self.axes:
                stride = math.prod(stored[axis + 1 :])
                places = [p for at in places for p in range(at, at + stored[axis] * stride, stride)]
            values = [values[place] for place in places]
        size = len(values) // self.parts
        return values[self.part * size : (self.part + 1) * size]
