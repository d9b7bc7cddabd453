"""What a transformer, or one of its circuits, computes at one precision.

A circuit becomes a graph of terms, each a function of a prefix of the input. A term is evaluated
when something asks for it, and then kept. If attention is causal, what was kept for a prefix
holds for every input that starts with it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, reduce
from itertools import compress
from typing import Any, Generic, NamedTuple, TypeVar

from nncheck.arithmetic.matrices import Matrix
from nncheck.arithmetic.rows import Row, Rows
from nncheck.arithmetic.vectors import Precision, Vector, add, concatenate
from nncheck.models.activations import activate
from nncheck.models.attention import RememberedSoftmax, attend
from nncheck.models.circuit import Circuit, Node
from nncheck.models.demand import demand
from nncheck.models.model import Model
from nncheck.models.norms import Map, norm_layer

T = TypeVar("T")
Sources = tuple[Node, ...]
_KEPT_NUMBERS = 2**21


class Output(NamedTuple):
    residual: Vector
    """What the read-out is given."""
    logits: Vector
    """One for each candidate."""
    precision: Precision


class _Prefix(NamedTuple):
    token: int
    position: int
    kept: dict[object, Any]
    kept_locally: dict[object, Any]
    """Shared by all prefixes that end in this token at this position."""


class _Term(Generic[T]):
    """`local` says that no attention lies below, so token and position alone fix the value."""

    def __init__(self, compute: Callable[[_Prefix], T], local: bool) -> None:
        self._compute, self.local = compute, local

    def store(self, prefix: _Prefix) -> dict[object, Any]:
        return prefix.kept_locally if self.local else prefix.kept

    def at(self, prefix: _Prefix) -> T:
        kept = prefix.kept_locally if self.local else prefix.kept
        value: T | None = kept.get(self)
        if value is None:
            value = kept[self] = self._compute(prefix)
        return value

    def then(self, function: Callable[[T], Any]) -> _Term[Any]:
        at = self.at
        return _Term(lambda prefix: function(at(prefix)), self.local)


class _Product(NamedTuple):
    """A matrix times a term, which these nodes need where they read, or else where they emit."""

    source: _Term[Vector]
    matrix: Matrix
    result: _Term[Vector]
    nodes: Sources
    reading: bool


class Evaluator:
    def __init__(
        self, model: Model, circuit: Circuit | None, candidates: Sequence[int], precision: Precision
    ) -> None:
        self._model, self._circuit, self._precision = model, circuit, precision
        self._architecture = architecture = model.architecture
        self._path: list[_Prefix] = []
        self._places: list[int] = []
        """For each position of the path, one number for that position and its token."""
        self._local: dict[int, dict[object, Any]] = {}
        self._local_limit = _KEPT_NUMBERS // (8 * architecture.width)
        self._products: list[_Product] = []
        """Each after those that it rests on."""
        self._prepared: dict[tuple[int, int], _Prefix] = {}
        """A trie: by the identity of the prefix before it, or 0, and by its token."""
        live = None if circuit is None else model.graph.live(circuit)
        self._nodes = model.graph.nodes if live is None else sorted({edge.source for edge in live})
        # Readers of the same sources share one term, so a whole model has one residual stream.
        self._stream = cache(self._build_stream)
        self._heads = cache(self._build_heads)
        self._block = cache(self._build_block)
        self._residual = self._pooled(self._sources(model.graph.logits))
        self._final_norm = norm_layer(model, "final_norm", architecture.read_out_norm, precision)
        self._hidden = self._linear("hidden") if architecture.hidden else None
        self._unembedding = self._linear("unembedding", rows=candidates)

    def __call__(self, tokens: Sequence[int]) -> Output:
        residual = self._final_residual(tokens)
        return Output(residual, self.read_out(residual), self._precision)

    def prepare(self, inputs: Sequence[tuple[int, ...]]) -> list[Vector]:
        """Their final residuals. Each product is worked out for all of them at once, and kept."""
        emits, reads = demand(self._model, self._circuit, inputs)
        self._prepared, self._path, self._places = {}, [], []
        for tokens in inputs:
            self._walk_to(tokens)
            parents = [0, *map(id, self._path)]
            self._prepared |= {(at, x.token): x for at, x in zip(parents, self._path, strict=False)}
        for source, matrix, result, nodes, reading in self._products:
            stores, vectors = {}, []
            for tokens in sorted(set().union(*((reads if reading else emits)[n] for n in nodes))):
                self._walk_to(tokens)
                store = result.store(self._path[-1])
                if result not in store and id(store) not in stores:
                    stores[id(store)] = store
                    vectors.append(source.at(self._path[-1]))
            found = matrix.each(vectors, self._precision) if vectors else []
            for store, vector in zip(stores.values(), found, strict=True):
                store[result] = vector
        return list(map(self._final_residual, inputs))

    def _final_residual(self, tokens: Sequence[int]) -> Vector:
        self._walk_to(tokens)
        return self._residual.at(self._path[-1])

    def _times(
        self, source: _Term[Vector], matrix: Matrix, nodes: Sources, reading: bool = False
    ) -> _Term[Vector]:
        result: _Term[Vector] = source.then(matrix.at(self._precision))
        self._products.append(_Product(source, matrix, result, nodes, reading))
        return result

    def read_out(self, residual: Vector) -> Vector:
        x = self._final_norm(residual)
        if self._hidden:
            x = activate(self._hidden(x), self._architecture.hidden_activation, self._precision)
        return self._unembedding(x)

    def _walk_to(self, tokens: Sequence[int]) -> None:
        path, shared = self._path, 0
        for prefix, token in zip(path, tokens, strict=False):
            if prefix.token != token or not self._architecture.causal:
                break
            shared += 1
        del path[shared:], self._places[shared:]
        if len(self._local) > self._local_limit and not self._prepared:
            self._local = {place: kept for place, kept in self._local.items() if kept}
            if 2 * len(self._local) > self._local_limit:
                self._local.clear()
        for position in range(shared, len(tokens)):
            self._places.append(position * self._architecture.vocabulary + tokens[position])
            known = self._prepared.get((id(path[-1]) if path else 0, tokens[position]))
            local = self._local.setdefault(self._places[-1], {})
            path.append(known or _Prefix(tokens[position], position, {}, local))

    def _sources(self, node: Node) -> Sources:
        return self._model.graph.sources(node, self._circuit)

    def _linear(self, name: str, **part: Sequence[int]) -> Map:
        return self._model.matrix(name, **part).at(self._precision)

    def _normed(self, sources: Sources, name: str) -> _Term[Vector]:
        norm = self._architecture.norm
        if norm.kind == "none":
            return self._stream(sources)
        return self._stream(sources).then(norm_layer(self._model, name, norm, self._precision))

    def _pooled(self, sources: Sources) -> _Term[Vector]:
        """The final residual."""
        architecture, precision = self._architecture, self._precision
        stream = self._stream(sources)
        if architecture.pooling == "last":
            return stream
        if architecture.norm_first:
            norm = norm_layer(self._model, "final_norm", architecture.final_norm, precision)
            stream = stream.then(norm)
        total: _Term[Vector] = self._scan(
            stream, lambda sum_, x: x if sum_ is None else add(sum_, x)
        )
        if architecture.pooling == "sum":
            return total

        def mean(at: _Prefix) -> Vector:
            values, denominator, radius = total.at(at)
            return precision.settle(values, denominator * (at.position + 1), radius)

        return _Term(mean, local=False)

    def _build_stream(self, sources: Sources) -> _Term[Vector]:
        """The sum of what the sources emit, stage by stage. No source at all gives zero."""
        if not sources:
            zero = Vector([0] * self._architecture.width, self._precision.unit, 0)
            return _Term(lambda _: zero, local=True)
        earlier = tuple(node for node in sources if node.stage < sources[-1].stage)
        if not earlier:
            return self._block(sources)
        first, last = self._stream(earlier), self._block(sources[len(earlier) :])
        return _Term(lambda at: add(first.at(at), last.at(at)), first.local and last.local)

    def _build_block(self, nodes: Sources) -> _Term[Vector]:
        """What these nodes of one stage emit together."""
        if nodes[0].kind == "emb":
            return _Term(self._embed, local=True)
        return self._mlp(nodes[0]) if nodes[0].kind == "mlp" else self._attention(nodes)

    def _embed(self, prefix: _Prefix) -> Vector:
        token = self._model.vector("token_embedding.weight", prefix.token)
        position = self._model.vector("position_embedding.weight", prefix.position)
        return self._precision.settle(*add(token, position))

    def _mlp(self, node: Node) -> _Term[Vector]:
        name, activation = f"layers.{node.layer}", self._architecture.activation
        up, down = self._model.matrix(f"{name}.up"), self._model.matrix(f"{name}.down")
        normed = self._normed(self._sources(node), f"{name}.mlp_norm")
        hidden = self._times(normed, up, (node,)).then(
            lambda x: activate(x, activation, self._precision)
        )
        return self._times(hidden, down, (node,))

    def _coordinates(self, heads: Sources) -> list[int]:
        width = self._architecture.head_width
        return [node.head * width + offset for node in heads for offset in range(width)]

    def _attention(self, nodes: Sources) -> _Term[Vector]:
        """The kept heads go through the output map together, so its bias is added once."""
        heads = [self._heads(node.layer, self._sources(node))[node] for node in nodes]
        output = self._model.matrix(
            f"layers.{nodes[0].layer}.output", columns=self._coordinates(nodes)
        )
        joined = _Term(lambda at: concatenate([head.at(at) for head in heads]), local=False)
        return self._times(joined, output, nodes)

    def _build_heads(self, layer: int, sources: Sources) -> dict[Node, _Term[Vector]]:
        """The heads of a layer that read these sources. They share their norm and projections."""
        heads = [node for node in self._nodes if (node.kind, node.layer) == ("attn", layer)]
        group = tuple(node for node in heads if self._sources(node) == sources)
        programs = self._architecture.programs
        neural = tuple(node for node in group if (layer, node.head) not in programs)
        normed = self._normed(sources, f"layers.{layer}.attention_norm")
        parts = {"query": neural, "key": neural, "value": group}
        matrix = Matrix.stacked(
            [
                self._model.matrix(f"layers.{layer}.{name}", rows=self._coordinates(nodes))
                for name, nodes in parts.items()
                if nodes
            ]
        )
        whole = self._times(normed, matrix, group, reading=True)
        width = self._architecture.head_width

        def part(start: int) -> _Term[Vector]:
            return whole.then(lambda v: Vector(v[0][start : start + width], v[1], v[2]))

        names = [(name, node) for name, nodes in parts.items() for node in nodes]
        terms = {name: part(index * width) for index, name in enumerate(names)}
        return {
            node: self._neural_head(*(terms[name, node] for name in parts))
            if node in neural
            else self._program_head(node, terms["value", node])
            for node in group
        }

    def _scan(self, term: _Term[Any], step: Callable[[T | None, Any], T]) -> _Term[T]:
        """Fold a term over the positions up to a prefix, going on from the last result kept."""

        def compute(at: _Prefix) -> T:
            start = at.position
            if start and (last := self._path[start - 1].kept.get(scan)) is not None:
                return step(last, term.at(at))
            while start and scan not in self._path[start - 1].kept:
                start -= 1
            state: T | None = self._path[start - 1].kept[scan] if start else None
            for prefix in self._path[start : at.position]:
                state = prefix.kept[scan] = step(state, term.at(prefix))
            return step(state, term.at(at))

        scan = _Term(compute, local=False)
        return scan

    def _visible(self, term: _Term[Vector]) -> Callable[[_Prefix], Rows]:
        """The term at each position that attention can see."""
        rows: _Term[Rows] = self._scan(term.then(Row), Rows)
        return rows.at if self._architecture.causal else lambda _: rows.at(self._path[-1])

    def _neural_head(
        self, query: _Term[Vector], key: _Term[Vector], value: _Term[Vector]
    ) -> _Term[Vector]:
        kind, scale = self._architecture.attention, self._architecture.scale
        keys, values, precision = self._visible(key), self._visible(value), self._precision

        def mixture(at: _Prefix) -> Vector:
            weights = attend(keys(at).dot(query.at(at), precision), kind, scale, precision)
            return values(at).average(*weights, precision)

        if not (key.local and kind == "softmax" and precision.bits):
            return _Term(mixture, local=False)
        memory, causal = RememberedSoftmax(scale, precision), self._architecture.causal

        def remembered_mixture(at: _Prefix) -> Vector:
            place = self._places[at.position]
            seen = self._places[: at.position + 1] if causal else self._places
            weights = memory.recall(place, seen)
            weights = weights or memory.learn(place, seen, keys(at).dot(query.at(at), precision))
            return values(at).average(*weights, precision)

        return _Term(remembered_mixture, local=False)

    def _program_head(self, node: Node, value: _Term[Vector]) -> _Term[Vector]:
        """Only the keys that it attends to are worked out."""
        program, rows = self._architecture.programs[node.layer, node.head], value.then(Row)

        def mixture(at: _Prefix) -> Vector:
            scores = program.scores([prefix.token for prefix in self._path[: at.position + 1]])
            keys = [rows.at(prefix) for prefix in compress(self._path, scores)]
            values = reduce(Rows, keys[1:], Rows(None, keys[0]))
            return values.average(list(filter(None, scores)), sum(scores), 0, self._precision)

        return _Term(mixture, local=False)
