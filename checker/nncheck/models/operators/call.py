"""One node as an operator sees it. Whatever the operator does not read is an error."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn, TypeVar

from nncheck.errors import quoted
from nncheck.formats.onnx import FLOATS, Constant
from nncheck.models.tensors import Builder, Tensor

T = TypeVar("T")


class Call:
    def __init__(
        self,
        build: Builder,
        opset: int,
        inputs: Sequence[Tensor | None],
        attributes: dict[str, Any],
    ) -> None:
        self.build, self.opset, self.count = build, opset, len(inputs)
        self._inputs, self._attributes = inputs, attributes
        self._unread = {index for index, tensor in enumerate(inputs) if tensor is not None}
        if opset < 6:
            attributes.pop("consumed_inputs", None)  # a hint about memory

    def fail(self, cause: str) -> NoReturn:
        self.build.fail(cause)

    def optional(self, index: int) -> Tensor | None:
        self._unread.discard(index)
        return self._inputs[index] if index < self.count else None

    def input(self, index: int = 0) -> Tensor:
        return self.optional(index) or self.fail(f"its input {index + 1} is missing")

    def real(self, index: int = 0) -> Tensor:
        if self.input(index).kind not in FLOATS:
            self.fail(f"its input {index + 1} must hold floats")
        return self.input(index)

    def constant(self, index: int) -> Constant:
        tensor = self.input(index)
        if not isinstance(tensor, Constant):
            self.fail(f"its input {index + 1} must be a constant")
        return tensor

    def attribute(self, name: str, kind: type[T]) -> T | None:
        value = self._attributes.pop(name, None)
        if value is not None and type(value) is not kind:
            self.fail(f"the attribute {name} has the wrong type")
        return value

    def get(self, name: str, default: T) -> T:
        value = self.attribute(name, type(default))
        return default if value is None else value

    def flag(self, name: str, default: int = 0) -> bool:
        value = self.get(name, default)
        if value not in (0, 1):
            self.fail(f"the attribute {name} must be 0 or 1")
        return bool(value)

    def integers(self, name: str, index: int, since: int) -> list[int] | None:
        """A list that was an attribute before the opset `since`, and an input from then on."""
        if self.opset < since:
            return self.attribute(name, list)
        if self.optional(index) is None:
            return None
        tensor = self.constant(index)
        if tensor.kind in FLOATS or len(tensor.shape) > 1:
            self.fail(f"its {name} must be a list of integers")
        return list(tensor.values.values)

    def required(self, name: str, index: int, since: int) -> list[int]:
        values = self.integers(name, index, since)
        return self.fail(f"its {name} must be given") if values is None else values

    def axes(self, axes: Sequence[int], rank: int) -> list[int]:
        """Counted from the front."""
        if any(not -rank <= axis < rank for axis in axes) or len({a % rank for a in axes}) < len(
            axes
        ):
            self.fail(f"the axes {quoted(axes)} are repeated, or do not fit {rank} axes")
        return [axis % rank for axis in axes]

    def require_inference(self) -> None:
        if self.opset < 7 and not self.flag("is_test"):
            self.fail("it is in training mode")

    def require_all_read(self) -> None:
        for name in self._attributes:
            self.fail(f"the attribute {quoted(name)} is not supported in opset {self.opset}")
        for index in self._unread:
            self.fail(f"its input {index + 1} is not supported in opset {self.opset}")
