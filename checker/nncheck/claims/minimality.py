"""Minimality: no proper subset of the circuit's edges solves the task."""

from __future__ import annotations

from itertools import combinations

from nncheck import limits
from nncheck.claims.claim import Claim
from nncheck.claims.tally import Tally
from nncheck.errors import Rejected
from nncheck.formats.fields import Field
from nncheck.models.circuit import Circuit, Graph, show_edges
from nncheck.specs.domain import Tokens, show
from nncheck.verdicts import Finding


def distinct_subsets(graph: Graph, circuit: Circuit) -> list[Circuit]:
    """The proper subsets without dead edges. Any other computes the same as its live part."""
    edges = sorted(circuit)
    subsets = (frozenset(c) for size in range(len(edges)) for c in combinations(edges, size))
    return [subset for subset in subsets if graph.live(subset) == subset]


def _name(subset: Circuit) -> str:
    return f"subset {{{show_edges(subset)}}}"


class Minimality(Claim):
    kind = "minimality"

    def read(self, claim: Field) -> None:
        claim.record("kind")
        self._circuit = self.require_circuit(claim)
        self.subject.task.reference()
        if len(self._circuit) > limits.MINIMALITY_EDGES:
            most = limits.MINIMALITY_EDGES
            claim.fail(f"{len(self._circuit)} edges are over the limit of {most} for minimality")
        self._record = self.evidence.record(optional=["witnesses", "solving"])
        if len(self._record) > 1:
            self.evidence.fail("give `witnesses` or `solving`, not both")
        self.statement = (
            f"No proper subset of the circuit's {len(self._circuit)} edges decides the reference "
            f"program's answer on all {self.subject.task.size} inputs. (Whether the circuit "
            "itself does is the claim `equivalence`.)"
        )
        self._solving: Circuit = frozenset()
        if "solving" in self._record:
            self._solving = self.subject.model.graph.parse_edges(self._record["solving"])

    def replay(self) -> Finding | None:
        graph = self.subject.model.graph
        if "solving" in self._record:
            if not self._solving < self._circuit:
                raise Rejected(f"{_name(self._solving)}: it is not a proper subset of the circuit")
            return None
        if "witnesses" not in self._record:
            return self.finding("undecided", ["there are neither witnesses nor a solving subset"])
        subsets = distinct_subsets(graph, self._circuit)
        waiting = dict.fromkeys(subsets)
        for entry in self._record["witnesses"].items():
            witness = entry.record("edges", "input")
            subset, tokens = graph.parse_edges(witness["edges"]), witness["input"]
            if subset not in waiting:
                raise Rejected(f"{_name(subset)}: it is repeated, or is no live proper subset")
            if self.subject.is_right(self.subject.member(tokens), subset):
                raise Rejected(f"{_name(subset)}: it is right on its witness {show(tokens.value)}")
            del waiting[subset]
        for subset in waiting:
            raise Rejected(f"{_name(subset)}: it has no witness")
        return self.finding("proved", [f"subsets without a dead edge, each wrong: {len(subsets)}"])

    def visit(self, tokens: Tokens, tally: Tally) -> None:
        """The pass tries the subset that the evidence says solves the task."""
        if not self.subject.is_right(tokens, self._solving):
            raise Rejected(
                f"the {_name(self._solving)} is said to solve the task, but is wrong here"
            )

    def conclude(self, tally: Tally) -> Finding:
        words = f"the {_name(self._solving)} solves the task"
        edges = list(map(str, sorted(self._solving)))
        return self.in_doubt(tally) or self.finding("refuted", [words], solving_subset=edges)
