"""Edge necessity: cutting any one edge of the circuit changes some decision."""

from __future__ import annotations

from nncheck.claims.claim import Claim
from nncheck.claims.subject import Subject
from nncheck.claims.tally import Tally
from nncheck.errors import Rejected
from nncheck.formats.fields import Field
from nncheck.models.circuit import Circuit, Edge
from nncheck.specs.domain import Tokens, show
from nncheck.verdicts import Finding


def needs_edge(subject: Subject, circuit: Circuit, edge: Edge, tokens: Tokens) -> bool:
    """Whether the input has a decision, and the cut turns it into another or into a tie."""
    decision = subject.decision(tokens, circuit)
    return decision is not None and not subject.wins(tokens, circuit - {edge}, decision)


class EdgeNecessity(Claim):
    kind = "edge_necessity"

    def read(self, claim: Field) -> None:
        claim.record("kind")
        self._circuit = self.require_circuit(claim)
        self._record = self.evidence.record(optional=["witnesses", "redundant"])
        if len(self._record) > 1:
            self.evidence.fail("give `witnesses` or `redundant`, not both")
        self.statement = (
            f"Cutting any one of the circuit's {len(self._circuit)} edges turns its decision on "
            "some input into another or into a tie."
        )
        self._redundant = None
        if "redundant" in self._record:
            self._redundant = self.subject.model.graph.parse_edge(self._record["redundant"])

    def replay(self) -> Finding | None:
        if self._redundant:
            self._require_own(self._redundant)
            return None
        if "witnesses" not in self._record:
            return self.finding("undecided", ["there are neither witnesses nor a redundant edge"])
        shown: dict[Edge, Tokens] = {}
        for entry in self._record["witnesses"].items():
            witness = entry.record("edge", "input")
            edge = self.subject.model.graph.parse_edge(witness["edge"])
            self._require_own(edge)
            if edge in shown:
                raise Rejected(f"edge {edge}: it has two witnesses")
            tokens = shown[edge] = self.subject.member(witness["input"])
            if not needs_edge(self.subject, self._circuit, edge, tokens):
                raise Rejected(f"edge {edge}: cutting it changes no decision on {show(tokens)}")
        for edge in sorted(self._circuit - shown.keys()):
            raise Rejected(f"edge {edge}: it has no witness")
        return self.finding("proved", [f"{e} is needed on {show(shown[e])}" for e in sorted(shown)])

    def _require_own(self, edge: Edge) -> None:
        if edge not in self._circuit:
            raise Rejected(f"edge {edge}: it is not in the circuit")

    def visit(self, tokens: Tokens, tally: Tally) -> None:
        """The pass tries the edge that the evidence calls redundant."""
        if not self._redundant or needs_edge(self.subject, self._circuit, self._redundant, tokens):
            raise Rejected(f"the edge {self._redundant} is called redundant, but is needed here")

    def conclude(self, tally: Tally) -> Finding:
        words = f"the edge {self._redundant} is redundant: cutting it changes no decision"
        refuted = self.finding("refuted", [words], redundant_edge=str(self._redundant))
        return self.in_doubt(tally) or refuted
