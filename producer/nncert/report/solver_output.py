"""What the VNN-LIB standard and the competition expect a solver to print and write."""

from __future__ import annotations

import json
import sys
from fractions import Fraction
from pathlib import Path

from nncert.outputs import write_file
from nncert.report import terminal
from nncert.verifying import Answer
from nncheck.arithmetic.decimals import below, round_down
from nncheck.formats.fields import Field
from nncheck.formats.onnx import NEWEST_OPSET
from nncheck.models.operators import OPERATORS, REAL_ONLY
from nncheck.printing import theorem
from nncheck.specs.vnnlib import ELEMENT_TYPES

_CONDITIONS = (
    "Mul, MatMul, Gemm and Conv need one constant operand, and Div a constant divisor. "
    "Softmax must come last. Shape only feeds constants. A Cast is read only if it rounds nothing."
)
_CAPABILITIES = {
    "--onnx-opset-versions": ["1", str(NEWEST_OPSET)],
    "--onnx-element-types": list(ELEMENT_TYPES),
    "--onnx-operators": [
        name + " real" * (name in REAL_ONLY) for name in OPERATORS if name != "Cast"
    ],
    "--vnnlib-versions": ["1.0", "2.0"],
    "--hidden-node-theories": ["NH"],
    "--multiple-input-output-theories": ["SIO"],
    "--multiple-network-theories": ["SNET"],
    "--multiple-node-comparison-theories": ["SNC", "MNC"],
    "--arithmetic-complexity-theories": ["BND", "OUTC", "LIN"],
    "--optimised-disjunctive-reasoning": ["true"],
    "--serialise-assignments": ["false"],
}


def show_capability(name: str) -> None:
    """The standard's form has no room for conditions, so those go to stderr."""
    print("\n".join(_CAPABILITIES[Field(name, "supports").choice(_CAPABILITIES)]))
    if name == "--onnx-operators":
        print(_CONDITIONS, file=sys.stderr)


def _decimal(number: Fraction) -> str:
    """In full if it ends within 150 digits, as every float32 does, and else to 17."""
    text = below(number, 150 if round_down(number, 150) == number else 17)
    figures, marker, exponent = text.partition("e")
    figures = figures.rstrip("0") if "." in figures else figures + "."
    return figures + "0" * figures.endswith(".") + marker + exponent


def show(answer: Answer, result: Path | None, as_json: bool) -> None:
    """A contract gets its theorem. For a query, only the standard's lines go to stdout."""
    lines, pairs = [answer.word], []
    for side, (name, shape), values in zip("XY", answer.declared, answer.values, strict=False):
        texts = list(map(_decimal, values))
        lines += [f"{name} {answer.element_type} [{','.join(map(str, shape))}]", *texts]
        pairs += [f"({side}_{index} {text})" for index, text in enumerate(texts)]
    if result:
        word = "timeout" if answer.word == "timed-out" else answer.word
        assignment = "(" + "\n ".join(pairs) + ")\n" if pairs else ""
        write_file(result, f"{word}\n{assignment}".encode("ascii"))
    if as_json:
        report = answer.report.as_json() if answer.report else {}
        words = {"answer": answer.word, "verdict": answer.verdict}
        print(json.dumps(report | words | terminal.as_json(answer.opinions)), flush=True)
    elif answer.report and answer.word == answer.report.verdict:
        print(theorem(answer.report))
        terminal.show_opinions(answer.opinions)
    else:
        print("\n".join(lines), flush=True)
        terminal.show_opinions(answer.opinions, sys.stderr)
    print(
        f"search {answer.search_seconds:.2f} s, check {answer.check_seconds:.2f} s", file=sys.stderr
    )
