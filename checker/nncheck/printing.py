"""Reports as text. Every line is escaped, so that no name in a file can fake another line."""

from __future__ import annotations

from nncheck.errors import printable
from nncheck.verdicts import Report

_MARGIN = 14


def _block(heading: str, lines: list[str]) -> list[str]:
    return [(heading * (row == 0)).ljust(_MARGIN) + line for row, line in enumerate(lines)]


def first_rejection(report: Report) -> str:
    for number, finding in enumerate(report.claims, 1):
        if finding.verdict == "rejected":
            return f"claim {number} ({finding.kind}), {finding.details[0]}"
    return ""


def summary(report: Report) -> str:
    """One line, with the cause if the check failed."""
    text = report.message or ": ".join(filter(None, [report.certificate, first_rejection(report)]))
    if report.verdict == "unchecked":
        text += ": this is only what it states, and no claim has been checked"
    return printable(f"{report.verdict.upper()}  {text}")


def theorem(report: Report) -> str:
    """The verdict, what the claims are about, and each claim in words."""
    if not report.claims:
        return summary(report)
    lines = [summary(report)]
    for heading, text in report.setting.items():
        lines += _block(f"  {heading}", list(text))
    lines += _block("  statement", [f"sha256 {report.statement_sha256}"])
    for number, finding in enumerate(report.claims, 1):
        claim = f"claim {number} ({finding.kind}): {finding.statement}"
        lines += _block(f"  {finding.verdict}", [claim, *finding.details])
    return "\n".join(map(printable, lines))
