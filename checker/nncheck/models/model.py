"""A model as it is stored: `model.json`, and the exact values of the tensors that it names."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from nncheck import limits
from nncheck.arithmetic.matrices import Matrix
from nncheck.arithmetic.vectors import Vector
from nncheck.errors import BadInput, quoted
from nncheck.formats.fields import parse_json
from nncheck.formats.files import File
from nncheck.formats.safetensors import StoredTensor, read_safetensors
from nncheck.models.architecture import Architecture
from nncheck.models.circuit import Graph
from nncheck.models.views import View

FORMAT = "nncert-model"
VERSION = 1


class Exact(NamedTuple):
    """Elements in row-major order, each value / 2^shift."""

    values: list[int]
    shift: int


def default_value(role: str) -> int | None:
    """What fills a tensor that the description leaves out. None if it must be given."""
    if role.endswith("_norm.weight"):
        return 1
    return 0 if role.endswith(".bias") or role == "position_embedding.weight" else None


class Model:
    def __init__(self, description: File, weights: File) -> None:
        self.description, self.weights = description, weights
        root = parse_json(description.data, description.name)
        root.require_format(FORMAT, VERSION)
        record = root.record(
            "format", "version", "architecture", "tensors", optional=["unused", "edited"]
        )
        self.edited = "edited" in record and record["edited"].flag()
        self.architecture = Architecture(record["architecture"])
        self.graph = Graph(self.architecture)
        self.shapes = self.architecture.shapes()
        stored = read_safetensors(weights)
        optional = [role for role in self.shapes if default_value(role) is not None]
        entries = record["tensors"].record(
            *(role for role in self.shapes if role not in optional), optional=optional
        )
        self.views = {role: View.parse(entry) for role, entry in entries.items()}
        self._tensors: dict[str, StoredTensor] = {}
        for role, view in self.views.items():
            if view.name not in stored:
                entries[role].fail(f"{weights.name} has no tensor {quoted(view.name)}")
            tensor = self._tensors[role] = stored[view.name]
            view.require_shape(tensor, role, self.shapes[role])
            tensor.require_finite_floats()
        unused = record["unused"].items() if "unused" in record else []
        self.unused = sorted(stored.keys() - {view.name for view in self.views.values()})
        for name in sorted({entry.text() for entry in unused} ^ set(self.unused)):
            cause = "has no role" if name in self.unused else "is wrongly listed as unused"
            raise BadInput(f"{weights.name}: the tensor {quoted(name)} {cause}")
        elements = sum(math.prod(self.shapes[role]) for role in self.views)
        if elements > len(weights.data) + limits.REUSED_ELEMENTS:
            root.fail(f"its roles reuse stored elements over the limit of {limits.REUSED_ELEMENTS}")
        self._exact: dict[str, Exact] = {}
        self._matrices: dict[object, Matrix] = {}

    def remarks(self) -> list[str]:
        """Where the model is not simply each stored element, used once."""
        readers: dict[str, list[View]] = {}
        for view in self.views.values():
            readers.setdefault(view.name, []).append(view)
        shares = {n: sum(Fraction(1, view.parts) for view in views) for n, views in readers.items()}
        tiled = {
            n: len(set(v)) == len(v) and len({(w.axes, w.parts) for w in v}) == 1
            for n, v in readers.items()
        }
        groups = {
            "stored, but not used": self.unused,
            "used in part, or more than once": [
                n for n in readers if shares[n] != 1 or not tiled[n]
            ],
        }
        lines = [
            f"{words}: {', '.join(map(quoted, names))}" for words, names in groups.items() if names
        ]
        lines += [
            "edited after training: nothing is claimed about what it was before"
        ] * self.edited
        if count := sum(view != View(view.name) for view in self.views.values()):
            lines.append(
                f"{count} roles read a tensor transposed or split, as the description says"
            )
        return lines

    def stored(self, role: str) -> object:
        """Equal for two models only if `bits` is."""
        tensor = self._tensors.get(role)
        return tensor and (self.views[role][1:], tensor.dtype, tensor.shape, tensor.data)

    def bits(self, role: str) -> list[tuple[str, bytes] | None]:
        """Each element's type and bytes, in row-major order. None if the role is left out."""
        if not (tensor := self._tensors.get(role)):
            return [None] * math.prod(self.shapes[role])
        count = math.prod(tensor.shape)
        size, places = (
            len(tensor.data) // count,
            self.views[role].arrange([*range(count)], tensor.shape),
        )
        return [(tensor.dtype, bytes(tensor.data[k * size : (k + 1) * size])) for k in places]

    def without_values(self, heads: Sequence[tuple[int, int]]) -> Model:
        """These heads emit zero, since their rows of the value map and of its bias are zero."""
        other = copy.copy(self)
        other._exact, other._matrices = dict(self._exact), {}
        for layer, head in heads:
            for role in (f"layers.{layer}.value.weight", f"layers.{layer}.value.bias"):
                values, shift = other.exact(role)
                size = len(values) // self.architecture.heads
                kept = [*values[: head * size], *[0] * size, *values[(head + 1) * size :]]
                other._exact[role] = Exact(kept, shift)
        return other

    def exact(self, role: str) -> Exact:
        if role not in self._exact:
            if role in self.views:
                values, shift = self._tensors[role].decode()
                values = self.views[role].arrange(values, self._tensors[role].shape)
            else:
                values, shift = [default_value(role) or 0] * math.prod(self.shapes[role]), 0
            self._exact[role] = Exact(values, shift)
        return self._exact[role]

    def vector(self, role: str, row: int = 0) -> Vector:
        width = self.shapes[role][-1]
        if role not in self.views:
            return Vector([default_value(role) or 0] * width, 1, 0)
        values, shift = self.exact(role)
        return Vector(values[row * width : (row + 1) * width], 1 << shift, 0)

    def matrix(
        self, name: str, rows: Sequence[int] | None = None, columns: Sequence[int] | None = None
    ) -> Matrix:
        """The affine map `name.weight` and `name.bias`, cut down to some rows and columns."""
        height, width = self.shapes[f"{name}.weight"]
        rows = tuple(range(height) if rows is None else rows)
        columns = tuple(range(width) if columns is None else columns)
        if (name, rows, columns) not in self._matrices:
            weight, bias = self.exact(f"{name}.weight"), self.exact(f"{name}.bias")
            shift = max(weight.shift, bias.shift)
            values, up = weight.values, shift - weight.shift
            self._matrices[name, rows, columns] = Matrix(
                [[values[i * width + j] << up for j in columns] for i in rows],
                [bias.values[i] << shift - bias.shift for i in rows],
                shift,
            )
        return self._matrices[name, rows, columns]
