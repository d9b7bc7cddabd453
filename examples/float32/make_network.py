"""Writes network.onnx beside this file: y = relu(x + 2^25) - 2^25."""

from pathlib import Path

import onnx

TEXT = """
<ir_version: 8, opset_import: ["": 17]>
absorbing (float[1] x) => (float[1] y) <float[1] large = {33554432}> {
    shifted = Add(x, large)
    kept = Relu(shifted)
    y = Sub(kept, large)
}
"""

onnx.save(onnx.parser.parse_model(TEXT), Path(__file__).with_name("network.onnx"))
