"""A model as it is stored: `model.json`, and the exact values of the tensors that it names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from nncheck.arithmetic.matrices import Matrix
from nncheck.arithmetic.vectors import Vector
from nncheck.errors import BadInput, quoted
from nncheck.formats.fields import parse_json
from nncheck.formats.files import File
from nncheck.formats.safetensors import StoredTensor, read_safetensors
from nncheck.models.architecture import Architecture
from nncheck.models.circuit import Graph

FORMAT = "nncert-model"
VERSION = 1


class Exact(NamedTuple):
    """Elements in row-major order, each value / 2^shift."""

    values: list[int]
    shift: int


class Model:
    def __init__(self, description: File, weights: File) -> None:
        self.description, self.weights = description, weights
        root = parse_json(description.data, description.name)
        root.require_format(FORMAT, VERSION)
        record = root.record("format", "version", "architecture", "tensors")
        self.architecture = Architecture(record["architecture"])
        self.graph = Graph(self.architecture)
        self.shapes = self.architecture.shapes()
        stored = read_safetensors(weights)
        names = record["tensors"].record(
            *(role for role in self.shapes if not role.endswith(".bias")),
            optional=[role for role in self.shapes if role.endswith(".bias")],
        )
        self.tensors: dict[str, StoredTensor] = {}
        for role, name in names.items():
            if name.text() not in stored:
                name.fail(f"{weights.name} has no tensor {quoted(name.value)}")
            tensor = self.tensors[role] = stored[name.text()]
            if tensor.shape != self.shapes[role]:
                raise BadInput(
                    f"{tensor.place} has the shape {list(tensor.shape)}, "
                    f"but {role} needs {list(self.shapes[role])}"
                )
            tensor.require_finite_floats()
        self.names = {role: name.text() for role, name in names.items()}
        for left_over in sorted(stored.keys() - self.names.values()):
            raise BadInput(f"{stored[left_over].place} has no role in {description.name}")
        self._exact: dict[str, Exact] = {}
        self._matrices: dict[object, Matrix] = {}

    def exact(self, role: str) -> Exact:
        """A bias that the description leaves out is zero."""
        if role not in self.tensors:
            return Exact([0] * self.shapes[role][0], 0)
        if role not in self._exact:
            self._exact[role] = Exact(*self.tensors[role].decode())
        return self._exact[role]

    def vector(self, role: str, row: int = 0) -> Vector:
        (values, shift), width = self.exact(role), self.shapes[role][-1]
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
