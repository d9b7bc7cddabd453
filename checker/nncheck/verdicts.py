"""What a check reports."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

Verdict = Literal["error", "rejected", "refuted", "undecided", "unchecked", "proved"]
EXIT_STATUS: dict[Verdict, int] = {
    "error": 2,
    "rejected": 1,
    "refuted": 3,
    "undecided": 4,
    "unchecked": 4,
    "proved": 0,
}
"""In the order of precedence. A statement that is only shown is `unchecked`."""
REAL = ["real arithmetic on the exact values of the weights, not float32"]


def prevailing(verdicts: Iterable[Verdict]) -> Verdict:
    """Having checked nothing is an error, never a proof."""
    return min(verdicts, key=list(EXIT_STATUS).index, default="error")


class Finding(NamedTuple):
    """The result for one claim."""

    kind: str
    verdict: Verdict
    statement: str
    details: Sequence[str] = ()
    figures: Mapping[str, Any] = MappingProxyType({})
    """The details as JSON values, such as `min_margin`."""

    def as_json(self) -> dict[str, Any]:
        words = {"kind": self.kind, "verdict": self.verdict, "statement": self.statement}
        return {**words, **self.figures, "details": list(self.details)}


class Outcome(NamedTuple):
    setting: Mapping[str, Sequence[str]]
    findings: Sequence[Finding]


class Report(NamedTuple):
    """The result for one certificate."""

    certificate: str
    verdict: Verdict
    message: str | None = None
    """Why the check stopped before the claims."""
    statement_sha256: str | None = None
    files: Mapping[str, str] = MappingProxyType({})
    """The SHA-256 of each pinned file, by its role."""
    setting: Mapping[str, Sequence[str]] = MappingProxyType({})
    """What the claims are about and what they assume, as lines under headings."""
    claims: Sequence[Finding] = ()

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.verdict]

    def as_json(self) -> dict[str, Any]:
        claims = [finding.as_json() for finding in self.claims]
        tables = {"files": dict(self.files), "setting": dict(self.setting), "claims": claims}
        return {**self._asdict(), **tables}
