"""A model as it is stored: `model.json`, and the exact values of the tensors that it names."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from nncheck import limits
from nncheck.arithmetic.matrices import Matrix, scaled_row
from nncheck.arithmetic.vectors import Vector
from nncheck.errors import BadInput, quoted
from nncheck.formats.fields import Field, parse_json
from nncheck.formats.files import File
from nncheck.formats.safetensors import StoredTensor, decode, read_safetensors
from nncheck.models.architecture import Architecture
from nncheck.models.circuit import Graph
from nncheck.models.views import View
from nncheck.models.weights import Head, Role, overlaid, read_patch

FORMAT = "nncert-model"
VERSION = 1
_DECODED = 2**22
"""Elements that are unpacked at once."""


class Exact(NamedTuple):
    """Elements in row-major order, each value / 2^shift."""

    values: list[int]
    shift: int


def default_value(role: str) -> int | None:
    """What fills a tensor that the description leaves out. None if it must be given."""
    if role.endswith("_norm.weight"):
        return 1
    return 0 if role.endswith(".bias") or role == "position_embedding.weight" else None


def _require_files(root: Field, files: Mapping[str, File | None]) -> None:
    """A description may name its weights by hash, with a `source` that only the producer reads."""
    record = root.entries()
    if ("patch" in record) != bool(files["patch"]):
        root.fail("the description and the statement must both name a patch, or neither")
    for key, file in files.items():
        if key in record and file:
            digest = record[key].record("sha256", optional=["source"])["sha256"]
            if digest.text() != file.sha256:
                digest.fail(f"{file.name} has the SHA-256 {file.sha256}")


class Model:
    def __init__(self, description: File, weights: File, patch: File | None = None) -> None:
        """A `patch` replaces the V and O slices of some program heads."""
        self.description, self.weights, self.patch = description, weights, patch
        root = parse_json(description.data, description.name)
        root.require_format(FORMAT, VERSION)
        record = root.record(
            "format",
            "version",
            "architecture",
            "tensors",
            optional=["unused", "edited", "checkpoint", "patch"],
        )
        _require_files(root, {"checkpoint": weights, "patch": patch})
        self.edited = ("edited" in record and record["edited"].flag()) or patch is not None
        self.architecture = Architecture(record["architecture"])
        self.graph = Graph(self.architecture)
        self.shapes = self.architecture.shapes()
        stored = read_safetensors(weights)
        optional = [role for role in self.shapes if default_value(role) is not None]
        entries = record["tensors"].record(
            *(role for role in self.shapes if role not in optional), optional=optional
        )
        self.views = {role: View.parse(entry) for role, entry in entries.items()}
        self._roles: dict[str, Role] = {}
        for role, view in self.views.items():
            if view.name not in stored:
                entries[role].fail(f"{weights.name} has no tensor {quoted(view.name)}")
            view.require_shape(stored[view.name], role, self.shapes[role])
            self._roles[role] = Role(stored[view.name], view, self.shapes[role])
        for name in dict.fromkeys(view.name for view in self.views.values()):
            stored[name].require_finite_floats()
        unused = record["unused"].items() if "unused" in record else []
        self.unused = sorted(stored.keys() - {view.name for view in self.views.values()})
        for name in sorted({entry.text() for entry in unused} ^ set(self.unused)):
            cause = "has no role" if name in self.unused else "is wrongly listed as unused"
            raise BadInput(f"{weights.name}: the tensor {quoted(name)} {cause}")
        elements = sum(math.prod(self.shapes[role]) for role in self.views)
        if elements > len(weights.data) + limits.REUSED_ELEMENTS:
            root.fail(f"its roles reuse stored elements over the limit of {limits.REUSED_ELEMENTS}")
        self.replaced = read_patch(patch, self.architecture) if patch else {}
        self._slices: dict[str, dict[int, StoredTensor | None]] = {}
        for (layer, head), parts in self.replaced.items():
            for part, tensor in parts.items():
                role = f"layers.{layer}.{part}"
                if role not in self._roles or self._roles[role].tensor.dtype != tensor.dtype:
                    raise BadInput(f"{tensor.place} needs a stored {role} of the same type")
                self._slices.setdefault(role, {})[head] = tensor
        self._matrices: dict[tuple[str, object, object], Matrix] = {}
        self.vector = lru_cache(maxsize=1024)(self._vector)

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
        if self.patch:
            heads = ", ".join(f"attn_{layer}_h_{head}" for layer, head in self.replaced)
            lines.append(
                f"only V and O of {heads} are replaced, by the patch sha256 {self.patch.sha256}"
            )
        if count := sum(view != View(view.name) for view in self.views.values()):
            lines.append(
                f"{count} roles read a tensor transposed or split, as the description says"
            )
        return lines

    def stored(self, role: str) -> object:
        """Equal for two models only if `bits` is."""
        if role not in self._roles:
            return None
        tensor, view = self._roles[role].tensor, self.views[role]
        return view[1:], tensor.dtype, tensor.shape, bytes(tensor.data), self._slices.get(role)

    def bits(self, role: str) -> list[tuple[str, int] | None]:
        """Each element's type and bits, in row-major order. None if the role is left out."""
        if role not in self._roles:
            return [None] * math.prod(self.shapes[role])
        dtype, rows = self._roles[role].tensor.dtype, range(self._roles[role].height)
        return [(dtype, word) for row in rows for word in self._words(role, row)]

    def without_values(self, heads: Sequence[Head]) -> Model:
        """These heads emit zero, since their rows of the value map and of its bias are zero."""
        other = copy.copy(self)
        other._matrices = {k: m for k, m in self._matrices.items() if not k[0].endswith("value")}
        other._slices = {role: dict(slices) for role, slices in self._slices.items()}
        for layer, head in heads:
            for part in ("weight", "bias"):
                other._slices.setdefault(f"layers.{layer}.value.{part}", {})[head] = None
        return other

    def _words(self, role: str, row: int) -> Sequence[int]:
        words, part = self._roles[role].row(row), role.split(".", 2)[-1]
        return overlaid(words, part, row, self.architecture.head_width, self._slices.get(role, {}))

    def exact(
        self, role: str, rows: Sequence[int] = (0,), columns: Sequence[int] | None = None
    ) -> Exact:
        """Some rows and columns of a role. A vector is one row."""
        if role not in self._roles:
            width = self.shapes[role][-1] if columns is None else len(columns)
            return Exact([default_value(role) or 0] * (len(rows) * width), 0)
        words: list[int] = []
        for row in rows:
            whole = self._words(role, row)
            words += whole if columns is None else map(whole.__getitem__, columns)
        tensor = self._roles[role].tensor
        return Exact(*decode(words, tensor.dtype, tensor.place))

    def _vector(self, role: str, row: int = 0) -> Vector:
        values, shift = self.exact(role, [row])
        return Vector(values, 1 << shift, 0)

    def matrix(
        self, name: str, rows: Sequence[int] | None = None, columns: Sequence[int] | None = None
    ) -> Matrix:
        """The affine map `name.weight` and `name.bias`, cut down to some rows and columns."""
        height, width = self.shapes[f"{name}.weight"]
        rows = tuple(range(height) if rows is None else rows)
        columns = None if columns is None or list(columns) == [*range(width)] else tuple(columns)
        if (name, rows, columns) not in self._matrices:
            count = max(_DECODED // width, 1)
            blocks = [
                self._block(name, rows[k : k + count], columns) for k in range(0, len(rows), count)
            ]
            self._matrices[name, rows, columns] = Matrix.stacked(blocks)
        return self._matrices[name, rows, columns]

    def _block(self, name: str, rows: Sequence[int], columns: Sequence[int] | None) -> Matrix:
        weight = self.exact(f"{name}.weight", rows, columns)
        bias = self.exact(f"{name}.bias", [0], rows)
        shift, width = max(weight.shift, bias.shift), len(weight.values) // len(rows)
        parts = (weight.values[at : at + width] for at in range(0, len(weight.values), width))
        scaled = [scaled_row(row, shift - weight.shift) for row in parts]
        return Matrix(scaled, [value << shift - bias.shift for value in bias.values], shift)
