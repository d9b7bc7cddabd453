"""What only wide models use: products across inputs, rows read singly, and patches."""

import json
import random
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
import safetensors.numpy
import torch

from nncert.models.bridge import to_module
from nncert.models.folder import by_reference
from nncheck.arithmetic.matrices import Matrix, scaled_row
from nncheck.arithmetic.vectors import EXACT, Precision, Vector
from nncheck.errors import BadInput
from nncheck.formats.files import File
from nncheck.formats.vocabulary import Vocabulary
from nncheck.models.evaluator import Evaluator
from nncheck.models.model import Model
from support import Forgery, contains, random_model, table_model

LATEST = {"feature": "key_token", "operator": "in", "value": [1, 3]}
PROGRAM = {
    "default_weight": 0,
    "rules": [{"weight": 1, "conditions": [LATEST], "select": "latest"}],
}


@pytest.mark.parametrize("seed", range(30))
def test_a_product_across_inputs_encloses_each(seed):
    draw, precision = random.Random(seed), Precision([8, 48, 200][seed % 3])
    size = 2 ** draw.choice([1, 30, 63, 90])

    def numbers(count):
        return [draw.choice([-size, size, 0, draw.randint(-size, size)]) for _ in range(count)]

    matrix = Matrix([numbers(5) for _ in range(4)], numbers(4), draw.randint(0, 70))
    vectors = [
        Vector(numbers(5), draw.choice([3, precision.unit]), draw.choice([0, 7])) for _ in "abc"
    ]
    vectors.append(vectors[0]._replace(radius=99))
    for x, found in zip(vectors, matrix.each(vectors, precision), strict=True):
        for signs in product((-1, 1), repeat=5):
            point = [
                Fraction(v + s * x.radius, x.denominator)
                for v, s in zip(x.values, signs, strict=True)
            ]
            rows = zip(matrix.rows, matrix.bias, strict=True)
            assert contains(found, [(np.dot(r, point) + b) / 2**matrix.shift for r, b in rows])


@pytest.mark.parametrize("value", [2**62, -(2**62), -(2**63), 5])
def test_long_rows_keep_their_values(value):
    assert list(scaled_row([value] * 300, 1)) == [2 * value] * 300


@pytest.mark.parametrize("seed", range(12))
def test_preparing_inputs_together_encloses_the_exact_result(seed):
    pooling = {"read_out": {"pooling": "mean"}} if seed % 4 == 3 else {}
    model, draw = random_model(seed, programs={"1.0": PROGRAM}, **pooling), random.Random(seed)
    edges = sorted(model.graph.all_edges())
    circuit = frozenset(draw.sample(edges, len(edges) * 3 // 4)) if seed % 2 else None
    rounded, exact = (Evaluator(model, circuit, range(4), p) for p in (Precision(96), EXACT))
    for _ in range(2):
        inputs = [tuple(draw.choices(range(4), k=draw.randint(1, 4))) for _ in range(9)]
        rounded.prepare(inputs[:6])
        for tokens in inputs:
            values, unit, _ = exact(tokens).logits
            assert contains(found := rounded(tokens).logits, [Fraction(v, unit) for v in values])
            assert found.radius < 2**50


def slices(head="1.heads.1", dtype=np.float32):
    shapes = {"value.weight": (2, 4), "value.bias": (2,), "output.weight": (4, 2)}
    draw = np.random.default_rng(0)
    return {
        f"layers.{head}.{k}": draw.normal(size=shape).astype(dtype) for k, shape in shapes.items()
    }


def patched(tensors):
    patch = File.of("patch", safetensors.numpy.save(tensors))
    return by_reference(random_model(0), "base", {"1.1": PROGRAM}, patch)


def test_a_patch_replaces_just_its_slices():
    model, whole = patched(slices()), safetensors.numpy.load(random_model(0).weights.data)
    value, bias, output = slices().values()
    whole["layers.1.value.weight"][2:], whole["layers.1.value.bias"][2:] = value, bias
    whole["layers.1.output.weight"][:, 2:] = output
    for role, tensor in to_module(model, torch.float32).state_dict().items():
        values, shift = model.exact(role, range(len(tensor) if tensor.dim() == 2 else 1))
        assert (
            [v / 2**shift for v in values]
            == whole[role].ravel().tolist()
            == tensor.ravel().tolist()
        )
    assert not any(model.without_values([(1, 1)]).matrix("layers.1.value").rows[3])
    assert model.edited


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        (slices("1.heads.0"), "not one of a program head's three slices"),
        (dict(list(slices().items())[:2]), "not one of a program head's three slices"),
        (slices() | {"unembedding.bias": np.zeros(4, np.float32)}, "not one of"),
        ({}, "it replaces nothing"),
        (slices(dtype=np.float64), "of the same type"),
        ({name: t.T.copy() for name, t in slices().items()}, "has not the shape"),
        ({name: t * np.float32("inf") for name, t in slices().items()}, "NaN or infinity"),
    ],
)
def test_bad_patches(tensors, cause):
    with pytest.raises(BadInput, match=cause):
        patched(tensors)


def test_a_description_binds_its_checkpoint_and_its_patch():
    model = patched(slices())
    other = File.of("other", safetensors.numpy.save({k: -t for k, t in slices().items()}))
    for files, cause in (
        ((model.description, model.weights), "both name a patch"),
        ((random_model(0).description, model.weights, model.patch), "both name a patch"),
        ((model.description, model.weights, other), "other has the SHA-256"),
        ((model.description, random_model(1).weights, model.patch), "has the SHA-256"),
    ):
        with pytest.raises(BadInput, match=cause):
            Model(*files)


def test_prompts_as_text_cannot_fake_output():
    pieces = {"Ġx": 0, "Ċ": 1, "ě": 2, "Ã©": 3, "Ã": 4, "中": 5}
    vocabulary = Vocabulary(File.of("v", json.dumps(pieces).encode()))
    assert vocabulary.text([0, 1, 2, 3, 4]) == r"' x\n\x1b\xe9\udcc3'"
    assert vocabulary.text([5, 6]) == "'<token 5><token 6>'"
    for bad, cause in (
        ({"a": 0, "b": 0}, "one token"),
        ({"": 0}, "empty"),
        ({"a" * 2000: 0}, "limit"),
    ):
        with pytest.raises(BadInput, match=cause):
            Vocabulary(File.of("v", json.dumps(bad).encode()))


def test_residuals_that_python_hashes_alike_count_as_two(tmp_path):
    model = table_model([[1, 2**-48], [1, 8192]], [[1, 0], [0, 1]], programs={"0.0": PROGRAM})
    forged = Forgery.about(tmp_path, model, "equivalence", edges=["emb -> logits"])
    assert forged.expect("proved")["distinct_residuals"] == 2
