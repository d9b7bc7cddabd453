"""The specification of a model: one Fraction for each scalar, with no sharing and no rounding."""

from fractions import Fraction

from nncert.models.bridge import role_tensors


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
        norm = self.architecture.norm
        if norm.kind == "none":
            return x
        gains = zip(band_norm(x, **norm.constants), self.tensors[f"{name}.weight"], strict=True)
        return plus([v * g for v, g in gains], self.tensors[f"{name}.bias"])

    def mlp(self, layer, x):
        slope = self.architecture.activation.constants.get("slope", 0)
        hidden = self.linear(f"layers.{layer}.up", self.norm(f"layers.{layer}.mlp_norm", x))
        return self.linear(f"layers.{layer}.down", [v if v > 0 else slope * v for v in hidden])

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
                scale = self.architecture.scale.factor
                weights = simplex([dot(q[i], key) * scale for key in k[: i + 1]], Fraction(1))
            mixed.append([dot(weights, [row[c] for row in v[: i + 1]]) for c in range(width)])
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
        return stream[-1]

    def read_out(self, residual):
        return self.linear("unembedding", self.norm("final_norm", residual))

    def logits(self, tokens, circuit=None):
        return self.read_out(self.residual(tokens, circuit))
