"""The check of a certificate about a feed-forward network."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from nncheck.claims.constraint import ConstraintClaim, read_contract
from nncheck.claims.image_robustness import ImageRobustness
from nncheck.claims.passes import Progress
from nncheck.claims.query import QueryClaim
from nncheck.errors import BadInput, Rejected, quoted
from nncheck.formats.certificate import EXTERNAL, Certificate, parse_certificate
from nncheck.formats.fields import Field
from nncheck.formats.files import Bulk, File
from nncheck.formats.onnx import Graph, describe_nodes, read_onnx
from nncheck.models.network import Network
from nncheck.models.operators import build_network
from nncheck.models.written import WrittenLayer, describe_layers, read_layers, written_network
from nncheck.proofs.branches import Checked, Share, check_branches
from nncheck.specs.vnnlib import Query
from nncheck.verdicts import REAL, Finding, Outcome
from nncheck.workers import in_workers

_PARALLEL_BYTES = 2**16
_FLOAT32 = [
    "IEEE float32, rounded to nearest, node by node: sums in any order, with or without FMA",
    "not covered: Winograd or FFT convolutions, TF32, flush-to-zero, nodes folded into others",
]
TreeClaim = QueryClaim | ConstraintClaim


class NetworkStatement:
    def __init__(self, certificate: Certificate, files: Mapping[str, File]) -> None:
        self._statement, self._files = certificate.statement, files
        stated = self._statement.get("arithmetic")
        float32 = stated is not None and bool(stated.choice(["float32"]))
        if stated and ("onnx" not in files or "contract" in self._statement):
            stated.fail("float32 claims are about an ONNX file, with images or a query")
        self._written, self._graph = list[WrittenLayer](), None
        if "onnx" in files:
            self._graph, self.network = self._read_onnx(float32)
        else:
            self._written = read_layers(self._statement["network"].entries()["layers"])
            self.network = written_network(self._written)
        self.claims = self._tree_claims()
        """A query, the constraints of a contract, or nothing if the claims are about images."""

    def _read_onnx(self, float32: bool) -> tuple[Graph, Network]:
        files, name, used = self._files, self._files["onnx"].name, {"onnx", "query"}

        def external(location: str) -> File:
            if EXTERNAL + location not in files:
                raise BadInput(f"{name}: the statement does not pin its data {quoted(location)}")
            used.add(EXTERNAL + location)
            return files[EXTERNAL + location]

        graph = read_onnx(files["onnx"], external)
        network = build_network(graph, name, float32)
        for role in sorted(files.keys() - used):
            raise BadInput(f"{name}: it does not use the pinned file {quoted(role)}")
        return graph, network

    def _tree_claims(self) -> list[TreeClaim]:
        statement, network = self._statement, self.network
        if "contract" in statement:
            if "query" in self._files:
                statement["contract"].fail("a statement has a contract or a query, not both")
            contract = read_contract(statement["contract"], statement["claims"])
            return [ConstraintClaim(network, contract, clause) for clause in contract.clauses]
        if "query" not in self._files:
            return []
        statement["claims"].items(length=1)[0].record("kind")["kind"].choice([QueryClaim.kind])
        return [QueryClaim(network, Query(self._files["query"]))]

    def setting(self, whole: bool = False) -> dict[str, list[str]]:
        network, lines = self.network, describe_layers(self._written, whole)
        if self._graph:
            operators = Counter(node.operator for node in self._graph.nodes)
            lines = [
                f"input {list(network.input_shape)}, {network.layers[-1].size} outputs",
                ", ".join(f"{count} {operator}" for operator, count in operators.items()),
                *(describe_nodes(self._graph) if whole else []),
            ]
        lines += [f"{role} sha256 {file.sha256}" for role, file in self._files.items()]
        setting = {"network": lines}
        if self.claims and isinstance(self.claims[0], ConstraintClaim):
            setting["contract"] = self.claims[0].contract.preamble()
        return setting | {"numbers": _FLOAT32 if network.float32 else REAL}


class _Tree(NamedTuple):
    """Which claim's it is, and where it lies."""

    number: int
    bulk: Bulk
    start: int
    stop: int

    def check(
        self, certificate: Certificate, claim: TreeClaim, progress: Progress | None, share: Share
    ) -> Checked:
        def tick(done: int) -> None:
            if progress:
                progress(done, self.bulk.size)

        root, span = claim.root(certificate.claims[self.number][1]), (self.start, self.stop)
        with self.bulk.open() as stream:
            return check_branches(
                claim.problem.network, root, stream, self.bulk.name, span, share, tick
            )


def _count_in_worker(file: File, files: Mapping[str, File], tree: _Tree, share: Share) -> Checked:
    """A worker is handed the statement's bytes as they were hashed."""
    certificate = parse_certificate(file)
    claims = NetworkStatement(certificate, files).claims
    return tree.check(certificate, claims[tree.number], None, share)


def check_network(
    certificate: Certificate,
    files: Mapping[str, File],
    bulk: Bulk | None,
    jobs: int,
    progress: Progress | None,
) -> Outcome:
    statement = NetworkStatement(certificate, files)
    network, claims = statement.network, statement.claims

    def count_leaves(number: int, span: Field | None) -> int:
        if bulk is None:
            raise Rejected("the certificate pins no `bulk` file with a tree")
        ends = [end.integer(0, bulk.size) for end in span.items(2)] if span else [0, bulk.size]
        tree = _Tree(number, bulk, *ends)
        if jobs > 1 and tree.stop - tree.start > _PARALLEL_BYTES:
            work = partial(_count_in_worker, certificate.file, files, tree)
            try:
                shares = list(in_workers(work, [Share(k, jobs) for k in range(jobs)], jobs))
                if len({share.top for share in shares}) > 1:
                    raise BadInput(f"{bulk.name}: it changed during the check")
                return sum(share.leaves for share in shares)
            except Rejected:
                pass  # one process names the first bad branch, so the report is the same
        return tree.check(certificate, claims[number], progress, Share()).leaves

    findings: list[Finding] = []
    for number, (stated, evidence) in enumerate(certificate.claims):
        if claims:
            findings.append(claims[number].check(evidence, partial(count_leaves, number)))
        else:
            findings.append(ImageRobustness(network, stated).check(evidence, bulk))
            if progress:
                progress(len(findings), len(certificate.claims))
    setting = statement.setting()
    if len(findings) > 1:
        verdicts = Counter(finding.verdict for finding in findings)
        setting["claims"] = [", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())]
    return Outcome(setting, findings)
