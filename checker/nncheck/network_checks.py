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
from nncheck.formats.onnx import read_onnx
from nncheck.models.network import Network
from nncheck.models.operators import build_network
from nncheck.models.written import describe_layers, read_layers, written_network
from nncheck.proofs.branches import Checked, Share, check_branches
from nncheck.verdicts import Finding, Outcome
from nncheck.workers import in_workers

_PARALLEL_BYTES = 2**16
TreeClaim = QueryClaim | ConstraintClaim


def _read_network(certificate: Certificate, files: Mapping[str, File]) -> tuple[Network, list[str]]:
    """With its description."""
    if "onnx" not in files:
        layers = read_layers(certificate.statement["network"].entries()["layers"])
        return written_network(layers), describe_layers(layers)
    source, unread = files["onnx"], set(files) - {"onnx", "query"}

    def external(location: str) -> File:
        if EXTERNAL + location not in files:
            raise BadInput(f"{source.name}: the statement does not pin its data {quoted(location)}")
        unread.discard(EXTERNAL + location)
        return files[EXTERNAL + location]

    graph = read_onnx(source, external)
    network = build_network(graph, source.name)
    for role in sorted(unread):
        raise BadInput(f"{source.name}: it does not use the pinned file {quoted(role)}")
    operators = Counter(node.operator for node in graph.nodes)
    return network, [
        f"input {list(network.input_shape)}, {network.layers[-1].size} outputs",
        ", ".join(f"{count} {operator}" for operator, count in operators.items()),
    ]


def _tree_claims(
    certificate: Certificate, files: Mapping[str, File], network: Network
) -> list[TreeClaim]:
    """A query, the constraints of a contract, or nothing if the claims are about images."""
    statement = certificate.statement
    if "contract" in statement:
        if "query" in files:
            statement["contract"].fail("a statement has a contract or a query, not both")
        contract = read_contract(statement["contract"], statement["claims"])
        return [ConstraintClaim(network, contract, clause) for clause in contract.clauses]
    if "query" not in files:
        return []
    statement["claims"].items(length=1)[0].record("kind")["kind"].choice([QueryClaim.kind])
    return [QueryClaim(network, files["query"])]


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
    claims = _tree_claims(certificate, files, _read_network(certificate, files)[0])
    return tree.check(certificate, claims[tree.number], None, share)


def check_network(
    certificate: Certificate,
    files: Mapping[str, File],
    bulk: Bulk | None,
    jobs: int,
    progress: Progress | None,
) -> Outcome:
    network, lines = _read_network(certificate, files)
    claims = _tree_claims(certificate, files, network)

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
            stated.tag("kind", [ImageRobustness.kind])
            findings.append(ImageRobustness(network, stated).check(evidence, bulk))
            if progress:
                progress(len(findings), len(certificate.claims))
    setting = {"network": lines + [f"{role} sha256 {file.sha256}" for role, file in files.items()]}
    if claims and isinstance(claims[0], ConstraintClaim):
        setting["contract"] = claims[0].contract.preamble()
    setting["numbers"] = ["real arithmetic on the exact values of the weights, not float32"]
    if len(findings) > 1:
        verdicts = Counter(finding.verdict for finding in findings)
        setting["claims"] = [", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())]
    return Outcome(setting, findings)
