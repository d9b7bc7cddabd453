"""What a page shows about a feed-forward network."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import islice, zip_longest
from typing import Any

from nncert.report import figures, trees
from nncert.report.panels import Panel, floats, tree_panel
from nncheck.arithmetic.decimals import exactly
from nncheck.claims.query import QueryClaim
from nncheck.formats.certificate import Certificate
from nncheck.formats.files import Bulk, File
from nncheck.network_checks import NetworkStatement
from nncheck.specs.formulas import input_box, show_formula
from nncheck.verdicts import Finding

_IMAGES = 12
_TREES = 12
_ROWS = 20


def _images(
    certificate: Certificate, findings: Sequence[Finding], shape: Sequence[int]
) -> Iterator[Panel]:
    """Those with counterexamples come first."""
    margins = floats(f.figures["min_margin"] for f in findings if "min_margin" in f.figures)
    if len(findings) > 1 and margins:
        caption = f"The checked lower bound for each of the {len(margins)} proved images."
        yield Panel("Margins", caption, figures.margin_histogram(margins))
    order = sorted(range(len(findings)), key=lambda k: findings[k].verdict != "refuted")
    for k in order[:_IMAGES]:
        (claim, evidence), finding = (field.value for field in certificate.claims[k]), findings[k]
        shown = "counterexample_distance" in finding.figures
        changed = floats(evidence.get("counterexample") or evidence["beyond"]) if shown else None
        figure = figures.images(floats(claim["image"]), changed, shape, floats(claim["clip"]))
        caption = f"Class {claim['label']}, {finding.verdict} at ε = {finding.figures['epsilon']}: "
        yield Panel(
            f"The image of claim {k + 1}", caption + "; ".join(finding.details) + ".", figure
        )


def _query(claim: QueryClaim) -> Panel:
    """Its end, since that is where files say what they ask of the output."""
    lines = show_formula(claim.query.formula)
    caption = "It describes the unsafe inputs X and outputs Y."
    caption += f" These are the last {_ROWS} of its {len(lines)} lines." * (len(lines) > _ROWS)
    return Panel("The query", caption, lines=lines[-_ROWS:])


def _satisfying(claim: QueryClaim, evidence: Any, finding: Finding) -> Panel:
    point = list(map(Fraction, evidence["counterexample"]))
    lower, upper = input_box(claim.query.formula.constraints, len(point))
    ends = [
        [("" if end is None else exactly(end)) for end in side[:_ROWS]] for side in (lower, upper)
    ]
    outputs = finding.figures["outputs"][:_ROWS]
    caption = "This input satisfies the query."
    columns = [*ends, [f"{x:.9g}" for x in floats(point[:_ROWS])], outputs]
    rows = [[i, *row] for i, row in enumerate(zip_longest(*columns, fillvalue=""))]
    if len(point) > _ROWS:
        pairs = zip(point, lower, upper, strict=True)
        centre = floats(x if a is None or b is None else (a + b) / 2 for x, a, b in pairs)
        both = centre + floats(point)
        figure = figures.images(
            centre, floats(point), claim.network.input_shape, (min(both), max(both))
        )
        caption += " The original is the centre of its box."
        return Panel(
            "The counterexample", caption, figure, [["j", "Y"], *map(list, enumerate(outputs))]
        )
    return Panel("The counterexample", caption, table=[["i", "X from", "X to", "X", "Y"], *rows])


def _tree(number: int, evidence: Any, bulk: Bulk | None) -> Iterator[Panel]:
    if "proof" in evidence:
        yield from tree_panel(number, "", trees.json_nodes([evidence["proof"]]))
    elif bulk:
        nodes = trees.branch_nodes(bulk, evidence.get("branches", (0, bulk.size)))
        yield from tree_panel(number, "A split is on an input or a neuron. ", nodes)


def network_panels(
    certificate: Certificate,
    files: Mapping[str, File],
    bulk: Bulk | None,
    findings: Sequence[Finding],
) -> Iterator[Panel]:
    statement = NetworkStatement(certificate, files)
    if not statement.claims:
        yield from _images(certificate, findings, statement.network.input_shape)
    for k, (claim, finding) in enumerate(zip(statement.claims, findings, strict=False)):
        evidence = certificate.claims[k][1].value
        if isinstance(claim, QueryClaim):
            yield _query(claim)
        if isinstance(claim, QueryClaim) and finding.verdict == "refuted":
            yield _satisfying(claim, evidence, finding)
        elif "inputs" in finding.figures:
            sides = (islice(finding.figures[side].items(), _ROWS) for side in ("inputs", "outputs"))
            rows = [[*a, *b] for a, b in zip_longest(*sides, fillvalue=("", ""))]
            title = f"The {'counter' * (finding.verdict == 'refuted')}example for claim {k + 1}"
            caption = "Inputs are exact, and outputs are given to the digits that are known."
            yield Panel(title, caption, table=[["input", "value", "output", "value"], *rows])
        elif "leaves" in finding.figures and k < _TREES:
            yield from _tree(k + 1, evidence, bulk)
