"""Seeds about programs, and chains from them to a model."""

from pathlib import Path

import nncert
from campaigns.forging.growing import read_case
from campaigns.forging.growing.models import found
from support import LAST_TOKEN, ROOT


def _counter(step, result, start=0):
    return [f"n = {start}", "for token in tokens:", f"    {step}", f"return {result}"]


def _example(name):
    lines = (ROOT / "examples" / "dyck" / f"{name}.prog").read_text().splitlines()
    return [line for line in lines if line and not line.startswith(("#", "alphabet"))]


_PARITY = _counter("n += token", "n % 2")
_SHIFTED = _counter("n = token + 1", "n - 1", 1)
_DOUBLED = _counter("n = 2 * token", "min(n, 1)")
_FLIPPED = _counter("n = 1 - token", "n")


def _equated(left, right):
    for name, lines in (("left", left), ("right", right)):
        Path(f"{name}.prog").write_text("\n".join(lines))
    nncert.equate("left.prog", "right.prog", "cert.json", alphabet=[0, 1])
    return read_case()


def _chain(*programs):
    case = found({"kind": "equivalence"}, "plain", True)
    links = list(map(_equated, programs, [*programs[1:], LAST_TOKEN]))
    case.statement["claims"] = [*(link.claim for link in links), case.claim, {"kind": "chain"}]
    case.body["evidence"] = [*(link.evidence for link in links), {}, {}]
    return case


def seeds():
    toggled = _counter("n = 1 - n if token == 1 else n", "n")
    capped = _counter("n = min(n + token, 3)", "1 if n >= 3 else 0")
    for name, left, right in (
        ("proved/parity", _PARITY, toggled),
        ("proved/threshold", _counter("n += token", "1 if n > 2 else 0"), capped),
        ("proved/dyck", _example("spec"), _example("circuit")),
        ("refuted/parity", _PARITY, _counter("n = min(n + token, 3)", "n % 2")),
    ):
        yield f"equal_programs/{name}", _equated(left, right)
    yield "chain/proved/one link", _chain(_DOUBLED)
    yield "chain/proved/two links", _chain(_DOUBLED, _SHIFTED)
    yield "chain/refuted/one link", _chain(_FLIPPED)
