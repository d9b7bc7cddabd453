"""The specification of a model: one Fraction for each scalar, with no sharing.

Irrational functions come from mpmath, far more precisely than any enclosure under test.
"""

from fractions import Fraction

import mpmath

from nncert.models.bridge import role_tensors


def real(function, x, bits=1400):
    with mpmath.workprec(bits + 200):
        x = Fraction(x)
        value = function(mpmath.mpf(x.numerator) / x.denominator)
        return Fraction(int(mpmath.floor(mpmath.ldexp(value, bits))), 2**bits)


def gelu_tanh(x):
    return x * (1 + mpmath.tanh(mpmath.sqrt(2 / mpmath.pi) * (x + 44715 * x**3 / 10**6))) / 2


SMOOTH = {
    "sigmoid": mpmath.sigmoid,
    "tanh": mpmath.tanh,
    "gelu": lambda x: x * mpmath.ncdf(x),
    "gelu_tanh": gelu_tanh,
}


def activate(x, operator):
    if operator.kind in SMOOTH:
        return [real(SMOOTH[operator.kind], v, 400) for v in x]
    return [v if v > 0 else operator.constants.get("slope", 0) * v for v in x]


def softmax(scores):
    terms = [real(mpmath.exp, score - max(scores), 400) for score in scores]
    return [term / sum(terms) for term in terms]


def normalise(x, operator):
    if operator.kind == "bandnorm":
        return band_norm(x, **operator.constants)
    x = centred(x) if operator.kind == "layernorm" else x
    square = dot(x, x) / len(x) + operator.constants["epsilon"]
    return [v * real(lambda s: 1 / mpmath.sqrt(s), square, 400) for v in x]


def simplex(values, total):
    """max(v - t, 0) for the t at which these sum to `total`, found by trying every support."""
    for count in range(1, len(values) + 1):
        t = (sum(sorted(values, reverse=True)[:count]) - total) / count
        if sum(max(v - t, 0) for v in values) == total:
            return [max(v - t, 0) for v in values]
    raise AssertionError("no threshold")


def centred(x):
    mean = Fraction(sum(x), len(x))
    return [v - mean for v in x]


def band_norm(x, low, high):
    def part(y, parity):
        mass = sum(y)
        if mass > high:
            return simplex(y, high)
        if mass < low:
            support = [i for i, v in enumerate(y) if v > 0] or range(parity, len(y), 2)
            return [v + (low - mass) / len(support) * (i in support) for i, v in enumerate(y)]
        return y

    c = centred(x)
    up, down = part([max(v, 0) for v in c], 0), part([max(-v, 0) for v in c], 1)
    return centred([a - b for a, b in zip(up, down, strict=True)])


def dot(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


def plus(a, b):
    return [x + y for x, y in zip(a, b, strict=True)]


def exact(nested):
    return [exact(part) for part in nested] if isinstance(nested, list) else Fraction(nested)


class Oracle:
    def __init__(self, model):
        self.architecture, self.graph = model.architecture, model.graph
        self.tensors = {role: exact(t.tolist()) for role, t in role_tensors(model).items()}

    def linear(self, name, x):
        rows = self.tensors[f"{name}.weight"]
        return plus([dot(row, x) for row in rows], self.tensors[f"{name}.bias"])

    def norm(self, name, x):
        norm = self.architecture.final_norm if name == "final_norm" else self.architecture.norm
        if norm.kind == "none":
            return x
        gains = zip(normalise(x, norm), self.tensors[f"{name}.weight"], strict=True)
        return plus([v * g for v, g in gains], self.tensors[f"{name}.bias"])

    def mlp(self, layer, x):
        hidden = self.linear(f"layers.{layer}.up", self.norm(f"layers.{layer}.mlp_norm", x))
        return self.linear(f"layers.{layer}.down", activate(hidden, self.architecture.activation))

    def head(self, layer, head, stream, tokens):
        width, name = self.architecture.head_width, f"layers.{layer}"
        normed = [self.norm(f"{name}.attention_norm", x) for x in stream]
        q, k, v = (
            [self.linear(f"{name}.{part}", x)[head * width : (head + 1) * width] for x in normed]
            for part in ("query", "key", "value")
        )
        program, mixed = self.architecture.programs.get((layer, head)), []
        for i in range(len(tokens)):
            if program:
                row = [
                    sum(
                        rule.weight
                        for rule in program.rules
                        if all(c.holds(tokens[i], tokens[j], i, j) for c in rule.conditions)
                    )
                    for j in range(i + 1)
                ]
                weights = [score / sum(row) for score in row] if any(row) else [0] * i + [1]
            else:
                factor, root = self.architecture.scale
                scale = factor / real(mpmath.sqrt, root, 400)
                scores = [
                    dot(q[i], key) * scale
                    for key in k[: i + 1 if self.architecture.causal else None]
                ]
                sparse = self.architecture.attention == "sparsemax"
                weights = simplex(scores, Fraction(1)) if sparse else softmax(scores)
            mixed.append(
                [dot(weights, [row[c] for row in v[: len(weights)]]) for c in range(width)]
            )
        columns = slice(head * width, (head + 1) * width)
        rows = self.tensors[f"{name}.output.weight"]
        return [[dot(row[columns], x) for row in rows] for x in mixed]

    def residual(self, tokens, circuit=None):
        edges = self.graph.all_edges() if circuit is None else circuit
        emitted = {}
        for node in self.graph.nodes:
            sources = [edge.source for edge in edges if edge.target == node]
            stream = [[Fraction(0)] * self.architecture.width for _ in tokens]
            for source in sources:
                stream = list(map(plus, stream, emitted[source]))
            for layer in {source.layer for source in sources if source.kind == "attn"}:
                stream = [plus(x, self.tensors[f"layers.{layer}.output.bias"]) for x in stream]
            if node.kind == "emb":
                words = [self.tensors["token_embedding.weight"][token] for token in tokens]
                emitted[node] = list(map(plus, words, self.tensors["position_embedding.weight"]))
            elif node.kind == "attn":
                emitted[node] = self.head(node.layer, node.head, stream, tokens)
            elif node.kind == "mlp":
                emitted[node] = [self.mlp(node.layer, x) for x in stream]
        if self.architecture.pooling == "last":
            return stream[-1]
        if self.architecture.norm_first:
            stream = [self.norm("final_norm", x) for x in stream]
        count = len(tokens) if self.architecture.pooling == "mean" else 1
        return [sum(column) / count for column in zip(*stream, strict=True)]

    def read_out(self, residual):
        x = residual if self.architecture.norm_first else self.norm("final_norm", residual)
        if self.architecture.hidden:
            x = activate(self.linear("hidden", x), self.architecture.hidden_activation)
        return self.linear("unembedding", x)

    def logits(self, tokens, circuit=None):
        return self.read_out(self.residual(tokens, circuit))
