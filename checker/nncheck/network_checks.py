"""The check of a certificate about a feed-forward network."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from nncheck.claims.image_robustness import ImageRobustness
from nncheck.claims.passes import Progress
from nncheck.errors import BadInput, quoted
from nncheck.formats.certificate import EXTERNAL, Certificate
from nncheck.formats.files import File
from nncheck.formats.onnx import read_onnx
from nncheck.models.operators import build_network
from nncheck.verdicts import Outcome


def check_network(
    certificate: Certificate,
    files: Mapping[str, File],
    bulk: File | None,
    progress: Progress | None,
) -> Outcome:
    source, unread = files["onnx"], set(files) - {"onnx"}

    def external(location: str) -> File:
        if EXTERNAL + location not in files:
            raise BadInput(f"{source.name}: the statement does not pin its data {quoted(location)}")
        unread.discard(EXTERNAL + location)
        return files[EXTERNAL + location]

    graph = read_onnx(source, external)
    network = build_network(graph, source.name)
    for role in sorted(unread):
        raise BadInput(f"{source.name}: it does not use the pinned file {quoted(role)}")
    findings = []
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
