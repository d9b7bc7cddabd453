"""The shape of a transformer: the one configuration that the checker and the producer share."""

from __future__ import annotations

import math
import re
from fractions import Fraction
from typing import NamedTuple

from nncheck import limits
from nncheck.arithmetic.decimals import exactly
from nncheck.errors import quoted
from nncheck.formats.fields import Field
from nncheck.models.head_programs import HeadProgram

_NORMS = {
    "none": (),
    "bandnorm": ("low", "high"),
    "layernorm": ("epsilon",),
    "rmsnorm": ("epsilon",),
}
_ACTIVATIONS = {
    "leaky_relu": ("slope",),
    **dict.fromkeys(["relu", "gelu", "gelu_tanh", "sigmoid", "tanh"], ()),
}
_POOLINGS = {
    "last": "the last position",
    "sum": "the sum over positions",
    "mean": "the mean over positions",
}
_ROOT = re.compile(r"1/sqrt\(([1-9][0-9]{0,8})\)")
_HEAD = re.compile(r"(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})")


class Operator(NamedTuple):
    kind: str
    constants: dict[str, Fraction]

    @staticmethod
    def parse(field: Field, kinds: dict[str, tuple[str, ...]]) -> Operator:
        """{"kind": ..., constants}, or just the kind if it has no constants."""
        if isinstance(field.value, str):
            kind = field.choice(kinds)
            if kinds[kind]:
                field.fail(f"{kind} needs a table with kind, {' and '.join(kinds[kind])}")
            return Operator(kind, {})
        kind = field.tag("kind", kinds)
        record = field.record("kind", *kinds[kind])
        return Operator(kind, {name: record[name].rational() for name in kinds[kind]})

    def __str__(self) -> str:
        constants = ", ".join(f"{name} {exactly(c)}" for name, c in self.constants.items())
        return f"{self.kind} ({constants})" if constants else self.kind


class Scale(NamedTuple):
    """The positive number factor / sqrt(root)."""

    factor: Fraction
    root: int = 1

    @staticmethod
    def parse(field: Field) -> Scale:
        match = _ROOT.fullmatch(field.value) if isinstance(field.value, str) else None
        if not match:
            return Scale(field.positive())
        root = int(match[1])
        whole = math.isqrt(root)
        return Scale(Fraction(1, whole)) if whole**2 == root else Scale(Fraction(1), root)

    def __str__(self) -> str:
        return exactly(self.factor) if self.root == 1 else f"1/sqrt({self.root})"


class Architecture:
    """A pre-norm decoder. docs/models.md says what each field means."""

    def __init__(self, field: Field) -> None:
        self.json = field.value
        record = field.record(
            *("vocabulary", "context", "width", "layers", "heads", "mlp_width"),
            *("norm", "attention", "activation"),
            optional=["head_width", "programs", "final_norm", "read_out"],
        )
        self.vocabulary = record["vocabulary"].integer(1, limits.VOCABULARY)
        self.context = record["context"].integer(1, limits.CONTEXT)
        self.width = record["width"].integer(1, limits.WIDTH)
        self.layers = record["layers"].integer(0, limits.LAYERS)
        self.heads = record["heads"].integer(1, limits.HEADS)
        self.mlp_width = record["mlp_width"].integer(0, limits.WIDTH)
        if "head_width" in record:
            self.head_width = record["head_width"].integer(1, limits.WIDTH)
        elif self.width % self.heads:
            field.fail("`heads` does not divide `width`, so `head_width` is needed")
        else:
            self.head_width = self.width // self.heads
        self.norm = self._parse_norm(record["norm"])
        attention = record["attention"].record("kind", "scale", optional=["causal"])
        self.causal = "causal" not in attention or attention["causal"].flag()
        self.attention = attention["kind"].choice(["sparsemax", "softmax"])
        self.scale = Scale.parse(attention["scale"])
        self.activation = Operator.parse(record["activation"], _ACTIVATIONS)
        self.programs = self._parse_programs(record["programs"]) if "programs" in record else {}
        if self.programs and not self.causal:
            record["programs"].fail("program heads need causal attention")
        self.final_norm = self._parse_norm(record.get("final_norm", record["norm"]))
        self._parse_read_out(record.get("read_out", Field({}, "read_out", field)))

    def _parse_read_out(self, field: Field) -> None:
        record = field.record(optional=["pooling", "norm_first", "hidden", "activation", "outputs"])
        self.pooling = record["pooling"].choice(_POOLINGS) if "pooling" in record else "last"
        self.norm_first = "norm_first" in record and record["norm_first"].flag()
        if self.norm_first and self.pooling == "last":
            field.fail("`norm_first` needs sum or mean pooling")
        self.read_out_norm = Operator("none", {}) if self.norm_first else self.final_norm
        """The norm that the final residual goes through."""
        self.hidden = record["hidden"].integer(0, limits.WIDTH) if "hidden" in record else 0
        if self.hidden and self.read_out_norm.kind == "bandnorm":
            field.fail("a hidden layer cannot follow bandnorm")
        self.hidden_activation = self.activation
        if "activation" in record:
            self.hidden_activation = Operator.parse(record["activation"], _ACTIVATIONS)
        self.outputs = self.vocabulary
        if "outputs" in record:
            self.outputs = record["outputs"].integer(1, limits.VOCABULARY)

    def _parse_norm(self, field: Field) -> Operator:
        norm = Operator.parse(field, _NORMS)
        if any(constant <= 0 for constant in norm.constants.values()):
            field.fail("the constants of a norm must be positive")
        if norm.kind == "bandnorm":
            if norm.constants["low"] > norm.constants["high"]:
                field.fail("the band is reversed: `low` exceeds `high`")
            if self.width < 2:
                field.fail("bandnorm needs a width of at least 2")
        return norm

    def _parse_programs(self, field: Field) -> dict[tuple[int, int], HeadProgram]:
        programs = {}
        for name, program in field.entries().items():
            match = _HEAD.fullmatch(name)
            if not match or int(match[1]) >= self.layers or int(match[2]) >= self.heads:
                field.fail(f"{quoted(name)} is not `layer.head` for a head of this model")
            programs[int(match[1]), int(match[2])] = HeadProgram(program)
        if sum(program.constants for program in programs.values()) > limits.HEAD_CONSTANTS:
            field.fail(f"their conditions are over the limit of {limits.HEAD_CONSTANTS} constants")
        return programs

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The role and shape of every tensor. Matrices are [out][in]."""
        width, inner = self.width, self.heads * self.head_width
        shapes: dict[str, tuple[int, ...]] = {
            "token_embedding.weight": (self.vocabulary, width),
            "position_embedding.weight": (self.context, width),
        }

        def linear(name: str, outputs: int, inputs: int) -> None:
            shapes.update({f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)})

        def norm(name: str, operator: Operator) -> None:
            if operator.kind != "none":
                shapes.update({f"{name}.weight": (width,), f"{name}.bias": (width,)})

        for layer in range(self.layers):
            norm(f"layers.{layer}.attention_norm", self.norm)
            for part in ("query", "key", "value"):
                linear(f"layers.{layer}.{part}", inner, width)
            linear(f"layers.{layer}.output", width, inner)
            if self.mlp_width:
                norm(f"layers.{layer}.mlp_norm", self.norm)
                linear(f"layers.{layer}.up", self.mlp_width, width)
                linear(f"layers.{layer}.down", width, self.mlp_width)
        norm("final_norm", self.final_norm)
        if self.hidden:
            linear("hidden", self.hidden, width)
        linear("unembedding", self.outputs, self.hidden or width)
        return shapes

    def describe(self) -> list[str]:
        mlp = f"an MLP of {self.mlp_width}" if self.mlp_width else "no MLP"
        steps = [_POOLINGS[self.pooling]]
        if self.final_norm.kind != "none":
            steps.insert(0 if self.norm_first else 1, str(self.final_norm))
        if self.hidden:
            steps.append(f"a hidden layer of {self.hidden} with {self.hidden_activation}")
        lines = [
            f"vocabulary {self.vocabulary}, width {self.width}, "
            f"{self.layers} layer{'s' * (self.layers != 1)} of "
            f"{self.heads} heads of {self.head_width} and {mlp}",
            f"{'causal' if self.causal else 'two-way'} {self.attention} attention "
            f"(scale {self.scale}), {self.activation}, norm {self.norm}",
            f"read-out: {', then '.join(steps)}, then {self.outputs} logits",
        ]
        for (layer, head), program in self.programs.items():
            lines.append(f"attn_{layer}_h_{head} attends by program: {program}")
        return lines
