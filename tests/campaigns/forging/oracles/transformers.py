"""A transformer as docs/models.md defines it, read with the safetensors library."""

import json
import math
import operator
from functools import lru_cache
from itertools import combinations

import numpy as np
import safetensors.numpy
from flint import fmpq

from campaigns.forging.oracles.terms import (
    all_of,
    at_most,
    choice,
    compared,
    curve,
    leaky,
    less,
    maximum,
    number,
    smooth,
    softmax,
)

_RELATIONS = {
    **dict(zip(["==", "!=", "<"], [operator.eq, operator.ne, operator.lt], strict=True)),
    **dict(zip(["<=", ">", ">="], [operator.le, operator.gt, operator.ge], strict=True)),
    "in": lambda value, members: value in members,
}
_RATIONAL = {"none", "bandnorm", "relu", "leaky_relu", "sparsemax"}


def _operator(value):
    table = {"kind": value} if isinstance(value, str) else value
    return {key: part if key == "kind" else number(part) for key, part in table.items()}


def _filled(given):
    """The architecture with its defaults, and with one spelling for each number."""
    read_out, attention = given.get("read_out", {}), given["attention"]
    scale = str(attention["scale"])
    root = int(scale[7:-1]) if "sqrt" in scale else 0
    whole = fmpq(1, math.isqrt(root)) if root and math.isqrt(root) ** 2 == root else None
    return {
        **{key: given[key] for key in ("vocabulary", "context", "width", "layers", "heads")},
        "mlp_width": given["mlp_width"],
        "head_width": given.get("head_width", given["width"] // given["heads"]),
        "norm": _operator(given["norm"]),
        "final_norm": _operator(given.get("final_norm", given["norm"])),
        "activation": _operator(given["activation"]),
        "hidden_activation": _operator(read_out.get("activation", given["activation"])),
        "attention": attention["kind"],
        "causal": attention.get("causal", True),
        "scale": whole or curve("inverse root", fmpq(root)) if root else number(scale),
        "rational_scale": not root or bool(whole),
        "pooling": read_out.get("pooling", "last"),
        "norm_first": read_out.get("norm_first", False),
        "hidden": read_out.get("hidden", 0),
        "outputs": read_out.get("outputs", given["vocabulary"]),
    }


def _viewed(stored, view):
    view = {"name": view} if isinstance(view, str) else view
    array, order = stored[view["name"]], view.get("transpose", False)
    array = array if order is False else array.transpose(None if order is True else order)
    part, parts = view.get("split", (0, 1))
    return np.split(array, parts)[part].copy()


def _exact(nested):
    return (
        list(map(_exact, nested)) if isinstance(nested, list) else fmpq(*nested.as_integer_ratio())
    )


def dot(a, b):
    return sum(map(operator.mul, a, b), fmpq(0))


def plus(a, b):
    return list(map(operator.add, a, b))


def _centred(x):
    mean = sum(x) / len(x)
    return [value - mean for value in x]


def simplex(values, total):
    """The threshold is the largest that any subset gives."""
    subsets = [s for size in range(len(values)) for s in combinations(values, size + 1)]
    threshold = maximum([(sum(subset) - total) / len(subset) for subset in subsets])
    return [leaky(value - threshold) for value in values]


def _band_part(y, parity, low, high):
    mass, own = sum(y), range(parity, len(y), 2)
    count = sum(choice(less(0, value), fmpq(1), fmpq(0)) for value in y)
    share = low - mass
    for size in range(2, len(y)):
        share = choice(compared("==", count, size), (low - mass) / size, share)
    result = []
    for i, (value, projected) in enumerate(zip(y, simplex(y, high), strict=True)):
        value = choice(all_of([less(mass, low), less(0, value)]), value + share, value)
        value = choice(at_most(mass, 0), low / len(own) * int(i in own), value)
        result.append(choice(less(high, mass), projected, value))
    return result


def _normalised(x, norm):
    if norm["kind"] == "bandnorm":
        x, band = _centred(x), (norm["low"], norm["high"])
        up, down = (_band_part([leaky(v * s) for v in x], s < 0, *band) for s in (1, -1))
        return list(map(operator.sub, up, down))

    def scaled(values):
        factor = curve("inverse root", dot(values, values) / len(values) + norm["epsilon"])
        return [value * factor for value in values]

    return smooth(scaled, _centred(x) if norm["kind"] == "layernorm" else x)


def _activated(x, activation):
    if activation["kind"] in _RATIONAL:
        return [leaky(value, activation.get("slope", 0)) for value in x]
    return [curve(activation["kind"], value) for value in x]


def _program_row(program, tokens):
    i = len(tokens) - 1

    def holds(condition, j):
        features = {"query_token": tokens[i], "key_token": tokens[j]}
        features |= {"query_position": i, "key_position": j, "token_match": tokens[i] == tokens[j]}
        features |= {"relative_distance": i - j, "absolute_distance": abs(i - j)}
        value = condition["value"]
        value = program["classes"][value] if isinstance(value, str) else value
        return _RELATIONS[condition["operator"]](features[condition["feature"]], value)

    row = [number(program["default_weight"])] * len(tokens)
    for rule in program["rules"]:
        keys = [j for j in range(i + 1) if all(holds(c, j) for c in rule["conditions"])]
        for j in {"latest": keys[-1:], "first": keys[:1], None: keys}[rule.get("select")]:
            row[j] += number(rule["weight"])
    return [score / sum(row) for score in row] if any(row) else [0] * i + [1]


class Transformer:
    def __init__(self, description, weights, patch=None):
        description, stored = json.loads(description), safetensors.numpy.load(weights)
        self.shape = shape = _filled(description["architecture"])
        self.programs = {
            tuple(map(int, name.split("."))): program
            for name, program in description["architecture"].get("programs", {}).items()
        }
        self.arrays = {role: _viewed(stored, v) for role, v in description["tensors"].items()}
        for name, array in (safetensors.numpy.load(patch) if patch else {}).items():
            _, layer, _, head, part = name.split(".", 4)
            self.head_slice(self.arrays, int(layer), int(head), part)[...] = array
        self._tensors = {role: _exact(array.tolist()) for role, array in self.arrays.items()}
        self.stages = {"emb": 0}
        for layer in range(shape["layers"]):
            self.stages |= {f"attn_{layer}_h_{h}": 2 * layer + 1 for h in range(shape["heads"])}
            self.stages |= {f"mlp_{layer}": 2 * layer + 2} if shape["mlp_width"] else {}
        self.stages["logits"] = 2 * shape["layers"] + 1
        self.all_edges = frozenset(
            (a, b) for a in self.stages for b in self.stages if self.stages[a] < self.stages[b]
        )
        kinds = {part["kind"] for part in shape.values() if isinstance(part, dict)}
        self.rational = kinds | {shape["attention"]} <= _RATIONAL and shape["rational_scale"]
        self.residual = lru_cache(maxsize=None)(self._residual)

    def _span(self, head):
        return slice(head * self.shape["head_width"], (head + 1) * self.shape["head_width"])

    def head_slice(self, arrays, layer, head, part):
        array = arrays[f"layers.{layer}.{part}"]
        return array[:, self._span(head)] if part == "output.weight" else array[self._span(head)]

    def _biased(self, name, x, rows=slice(None)):
        return plus(x, self._tensors[name][rows]) if name in self._tensors else x

    def _linear(self, name, x, rows=slice(None)):
        products = [dot(row, x) for row in self._tensors[f"{name}.weight"][rows]]
        return self._biased(f"{name}.bias", products, rows)

    def _norm(self, name, x):
        norm = self.shape["final_norm" if name == "final_norm" else "norm"]
        if norm["kind"] == "none":
            return x
        gains = self._tensors.get(f"{name}.weight", [1] * len(x))
        return self._biased(f"{name}.bias", list(map(operator.mul, _normalised(x, norm), gains)))

    def _head(self, layer, head, stream, tokens):
        name, span, shape = f"layers.{layer}", self._span(head), self.shape
        normed = [self._norm(f"{name}.attention_norm", x) for x in stream]
        q, k, v = (
            [self._linear(f"{name}.{part}", x, span) for x in normed]
            for part in ("query", "key", "value")
        )
        emitted = []
        for i, query in enumerate(q):
            scores = [dot(query, key) * shape["scale"] for key in k]
            scores = scores[: i + 1] if shape["causal"] else scores
            if (layer, head) in self.programs:
                weights = _program_row(self.programs[layer, head], tokens[: i + 1])
            else:
                weights = softmax(scores) if shape["attention"] == "softmax" else simplex(scores, 1)
            mixed = [dot(weights, column) for column in zip(*v, strict=True)]
            emitted.append(
                [dot(row[span], mixed) for row in self._tensors[f"{name}.output.weight"]]
            )
        return emitted

    def _residual(self, tokens, edges, silent=()):
        """`silent` heads have the values zero."""
        shape, zeros, emitted = self.shape, [[fmpq(0)] * self.shape["width"]] * len(tokens), {}

        def read(node):
            sources, stream = [source for source, target in edges if target == node], zeros
            for source in sources:
                emitted[source] = emitted.get(source) or emit(source)
                stream = list(map(plus, stream, emitted[source]))
            for layer in {source.split("_")[1] for source in sources if "attn" in source}:
                stream = [self._biased(f"layers.{layer}.output.bias", x) for x in stream]
            return stream

        def emit(node):
            kind, *place = node.split("_")
            if kind == "emb":
                words = [self._tensors["token_embedding.weight"][token] for token in tokens]
                return list(map(plus, words, self._tensors.get("position_embedding.weight", zeros)))
            if kind == "attn":
                at = int(place[0]), int(place[2])
                return zeros if at in silent else self._head(*at, read(node), tokens)
            name = f"layers.{place[0]}"
            ups = [
                self._linear(f"{name}.up", self._norm(f"{name}.mlp_norm", x)) for x in read(node)
            ]
            return [self._linear(f"{name}.down", _activated(x, shape["activation"])) for x in ups]

        stream = read("logits")
        if shape["pooling"] == "last":
            return stream[-1]
        stream = [self._norm("final_norm", x) if shape["norm_first"] else x for x in stream]
        count = len(tokens) if shape["pooling"] == "mean" else 1
        return [sum(column) / count for column in zip(*stream, strict=True)]

    def logits(self, residual):
        x = residual if self.shape["norm_first"] else self._norm("final_norm", residual)
        if self.shape["hidden"]:
            x = _activated(self._linear("hidden", x), self.shape["hidden_activation"])
        return self._linear("unembedding", x)


read_transformer = lru_cache(maxsize=64)(Transformer)
