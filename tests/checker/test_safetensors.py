import json
from fractions import Fraction

import pytest
import safetensors.torch
import torch

from nncheck.errors import BadInput
from nncheck.formats.files import File
from nncheck.formats.safetensors import read_safetensors

DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def read(data):
    return read_safetensors(File.of("w", data))


@pytest.mark.parametrize("dtype", DTYPES)
def test_floats_are_read_exactly(dtype):
    info = torch.finfo(dtype)
    numbers = [0.0, -0.0, 0.1, -1 / 3, info.max, info.tiny, -info.tiny * info.eps]
    tensor = torch.tensor(numbers, dtype=dtype)
    values, shift = read(safetensors.torch.save({"t": tensor}))["t"].decode()
    assert [Fraction(v, 2**shift) for v in values] == list(map(Fraction, tensor.tolist()))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("bad", ["nan", "inf", "-inf"])
def test_nan_and_infinity_are_refused(dtype, bad):
    stored = read(safetensors.torch.save({"t": torch.tensor([1, float(bad)], dtype=dtype)}))["t"]
    with pytest.raises(BadInput, match="NaN or infinity"):
        stored.require_finite_floats()


def entry(begin, end, shape=1, dtype="F32"):
    return json.dumps({"dtype": dtype, "shape": [shape], "data_offsets": [begin, end]})


@pytest.mark.parametrize(
    ("header", "size", "reason"),
    [
        (f'{{"a":{entry(0, 4)},"a":{entry(4, 8)}}}', 8, "duplicate key"),
        (f'{{"a":{entry(0, 4)},"b":{entry(0, 4)}}}', 4, "overlap or leave a gap"),
        (f'{{"a":{entry(4, 8)}}}', 8, "overlap or leave a gap"),
        (f'{{"a":{entry(0, 4)}}}', 8, "overlap or leave a gap"),
        (f'{{"a":{entry(0, 4)}}}', 3, "outside the limits"),
        (f'{{"a":{entry(0, 4, 2)}}}', 4, "do not match the shape"),
        (f'{{"a":{entry(0, 4, -1)}}}', 4, "outside the limits"),
        (f'{{"a":{entry(0, 4, dtype="F31")}}}', 4, "unknown value 'F31'"),
        (f'{{"a":{entry(0, 4)}}}{{}}', 4, "not valid JSON"),
        ("[]", 0, "not a safetensors file"),
    ],
)
def test_files_with_no_single_reading(header, size, reason):
    with pytest.raises(BadInput, match=reason):
        read(len(header).to_bytes(8, "little") + header.encode() + bytes(size))
