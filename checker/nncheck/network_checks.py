"""The check of a certificate about a feed-forward network."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import partial

from nncheck.claims.image_robustness import ImageRobustness
from nncheck.claims.passes import Progress
from nncheck.claims.query import QueryClaim
from nncheck.errors import BadInput, Rejected, quoted
from nncheck.formats.certificate import EXTERNAL, Certificate, parse_certificate
from nncheck.formats.fields import Field
from nncheck.formats.files import Bulk, File
from nncheck.formats.onnx import Graph, read_onnx
from nncheck.models.network import Network
from nncheck.models.operators import build_network
from nncheck.proofs.branches import Checked, Share, check_branches
from nncheck.verdicts import Finding, Outcome
from nncheck.workers import in_workers

_PARALLEL_BYTES = 2**16


def _read_network(files: Mapping[str, File]) -> tuple[Graph, Network]:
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
    return graph, network


def _count_leaves(
    claim: QueryClaim, evidence: Field, bulk: Bulk, progress: Progress | None, share: Share
) -> Checked:
    def tick(done: int) -> None:
        if progress:
            progress(done, bulk.size)

    with bulk.open() as stream:
        root = claim.root(evidence)
        return check_branches(claim.network, root, stream, bulk.name, bulk.size, share, tick)


def _count_in_worker(file: File, files: Mapping[str, File], bulk: Bulk, share: Share) -> Checked:
    """A worker is handed the statement's bytes as they were hashed."""
    claim = QueryClaim(_read_network(files)[1], files["query"])
    return _count_leaves(claim, parse_certificate(file).claims[0][1], bulk, None, share)


def _check_query(
    certificate: Certificate,
    network: Network,
    files: Mapping[str, File],
    bulk: Bulk | None,
    jobs: int,
    progress: Progress | None,
) -> Finding:
    certificate.statement["claims"].items(length=1)
    stated, evidence = certificate.claims[0]
    stated.record("kind")["kind"].choice([QueryClaim.kind])
    claim = QueryClaim(network, files["query"])

    def count_leaves() -> int:
        if bulk is None:
            raise Rejected("the certificate pins no `bulk` file with a tree")
        if jobs > 1 and bulk.size > _PARALLEL_BYTES:
            work = partial(_count_in_worker, certificate.file, files, bulk)
            try:
                shares = list(in_workers(work, [Share(k, jobs) for k in range(jobs)], jobs))
                if len({share.top for share in shares}) > 1:
                    raise BadInput(f"{bulk.name}: it changed during the check")
                return sum(share.leaves for share in shares)
            except Rejected:
                pass  # one process names the first bad branch, so the report is the same
        return _count_leaves(claim, evidence, bulk, progress, Share()).leaves

    return claim.check(evidence, count_leaves)


def check_network(
    certificate: Certificate,
    files: Mapping[str, File],
    bulk: Bulk | None,
    jobs: int,
    progress: Progress | None,
) -> Outcome:
    (graph, network), findings = _read_network(files), []
    if "query" in files:
        findings.append(_check_query(certificate, network, files, bulk, jobs, progress))
    else:
        for claim, evidence in certificate.claims:
            claim.tag("kind", [ImageRobustness.kind])
            findings.append(ImageRobustness(network, claim).check(evidence, bulk))
            if progress:
                progress(len(findings), len(certificate.claims))
    operators = Counter(node.operator for node in graph.nodes)
    setting = {
        "network": [
            f"input {list(network.input_shape)}, {network.layers[-1].size} outputs",
            ", ".join(f"{count} {operator}" for operator, count in operators.items()),
            *(f"{role} sha256 {file.sha256}" for role, file in files.items()),
        ],
        "numbers": ["real arithmetic on the exact values of the weights, not float32"],
    }
    if len(findings) > 1:
        verdicts = Counter(finding.verdict for finding in findings)
        setting["claims"] = [", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())]
    return Outcome(setting, findings)
