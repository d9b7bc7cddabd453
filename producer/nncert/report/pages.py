"""One HTML page about a certificate that the checker has just judged."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import jinja2

from nncert.certificates import judged, read_certificate
from nncert.inputs import PathLike
from nncert.outputs import prepare_file_path, write_file
from nncert.report import figures, trees
from nncert.report.network_panels import network_panels
from nncert.report.panels import Marked, Panel, tree_panel
from nncert.report.transformer_panels import TransformerPanels
from nncheck.claims.passes import Progress
from nncheck.errors import Rejected, printable
from nncheck.formats.certificate import Certificate
from nncheck.formats.files import Bulk, File
from nncheck.transformer_checks import TransformerStatement
from nncheck.verdicts import Report


def _panels(
    certificate: Certificate,
    files: Mapping[str, File],
    bulk: Bulk | None,
    report: Report,
    probes: bool,
) -> Iterator[Panel]:
    claims = [
        (found, pair[1].value)
        for found, pair in zip(report.claims, certificate.claims, strict=True)
    ]
    if "network" in certificate.statement:
        yield from network_panels(certificate, files, bulk, report.claims)
    elif "model" in certificate.statement:
        yield from TransformerPanels(TransformerStatement(certificate, files).subject, claims).all(
            probes
        )
    for number, (finding, evidence) in enumerate(claims, 1):
        if (finding.kind, finding.verdict) == ("equal_programs", "proved"):
            parts = [evidence["start"], *evidence["step"].values(), evidence["finish"]]
            what = "From the left: the start, the step for each token, and the results. "
            yield from tree_panel(number, what, trees.json_nodes(parts))


def _text(value: object) -> object:
    """Jinja escapes markup. This also spells out controls that could reorder or hide text."""
    return printable(value) if type(value) is str else value


def write_report(
    certificate: PathLike,
    output: PathLike,
    *,
    files: Sequence[str] = (),
    probes: bool = True,
    jobs: int = 1,
    progress: Progress | None = None,
) -> Report:
    """Check a certificate, and write a page that needs no other file, unless it is rejected."""
    read = read_certificate(certificate)
    try:
        pinned, bulk = read.open_files(files, {}), read.open_bulk(files, {})
    except Rejected as problem:
        return Report(read.file.name, "rejected", str(problem), read.statement_sha256)
    prepare_file_path(output, certificate, *(f.name for f in [*pinned.values(), bulk] if f))
    report = judged(read.file, files=files, held=[*pinned.values()], jobs=jobs, progress=progress)
    if report.verdict == "rejected":
        return report
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nncert"),
        autoescape=True,
        finalize=_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["data_url"] = figures.data_url
    environment.tests["marked"] = lambda cell: isinstance(cell, Marked)
    page = environment.get_template("report.html").render(
        name=Path(certificate).name,
        report=report,
        statement=read.statement,
        proved={claim.kind for claim in report.claims if claim.verdict == "proved"},
        panels=list(_panels(read, pinned, bulk, report, probes)),
    )
    write_file(output, page.encode())
    return report
