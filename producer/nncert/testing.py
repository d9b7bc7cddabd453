"""Contracts as tests, for pytest or any runner that understands AssertionError."""

from __future__ import annotations

from collections.abc import Sequence

from nncert.inputs import PathLike
from nncert.networks import AnyNetwork
from nncert.specs import Spec
from nncert.verifying import Answer, verify
from nncheck.arithmetic.decimals import exactly


def assert_proved(
    spec: Spec,
    network: AnyNetwork,
    output: PathLike | None = None,
    *,
    timeout: float = 300,
    device: str = "auto",
    input_shape: Sequence[int] | None = None,
) -> Answer:
    """Pass only on a proof that the checker has accepted. Undecided is a failure."""
    __tracebackhide__ = True
    answer = verify(spec, network, output, timeout=timeout, device=device, input_shape=input_shape)
    if answer.verdict == "proved":
        return answer
    claims = answer.report.claims if answer.report else ()
    failed = [claim for claim in claims if claim.verdict != "proved"]
    lines = [f"{len(failed)} of {len(claims)} claims are not proved" if claims else answer.word]
    for claim in failed:
        lines += [f"{claim.verdict}: {claim.statement}", *(f"  {line}" for line in claim.details)]
    for (name, _), values in zip(answer.declared, answer.values, strict=True):
        lines.append(f"  {name} = [{', '.join(map(exactly, values))}]")
    raise AssertionError("\n".join(lines))
