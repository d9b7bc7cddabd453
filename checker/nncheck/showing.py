"""A certificate's whole statement in words. Its evidence is not looked at."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from nncheck.checking import INTEGERS, report_on
from nncheck.claims.equal_programs import EqualPrograms
from nncheck.claims.image_robustness import ImageRobustness
from nncheck.formats.certificate import Certificate
from nncheck.formats.fields import Field
from nncheck.formats.files import File
from nncheck.network_checks import NetworkStatement
from nncheck.transformer_checks import TransformerStatement
from nncheck.verdicts import Finding, Outcome, Report


class _Stated(Protocol):
    statement: str

    @property
    def kind(self) -> str: ...

    def written_out(self) -> list[str]: ...


def show_certificate(
    source: str | os.PathLike[str] | File,
    *,
    files: Sequence[str] = (),
    expect_statements: Collection[str] = (),
    expect_files: Collection[str] = (),
    prompts: bool = False,
) -> Report:
    """The verdict is `unchecked`, unless the statement or a file that it pins is at fault."""

    def show(certificate: Certificate, pinned: Mapping[str, File]) -> Outcome:
        stated = [claim for claim, _ in certificate.claims]
        claims: Sequence[_Stated]
        if "network" in certificate.statement:
            read = NetworkStatement(certificate, pinned)
            setting = read.setting(whole=True)
            claims = read.claims or [ImageRobustness(read.network, claim) for claim in stated]
        elif "model" in certificate.statement:
            bare = certificate._replace(claims=[(claim, Field({}, "")) for claim in stated])
            about = TransformerStatement(bare, pinned)
            every: dict[int, _Stated] = {**about.claims, **about.links, **about.chains}
            setting, claims = about.setting(prompts, whole=True), [every[k] for k in sorted(every)]
        else:
            setting, claims = INTEGERS, list(map(EqualPrograms, stated))
        return Outcome(
            setting, [Finding(c.kind, "unchecked", c.statement, c.written_out()) for c in claims]
        )

    return report_on(source, show, files, {}, expect_statements, expect_files)
