"""The certificate file: a statement, and one piece of untrusted evidence for each claim."""

from __future__ import annotations

import hashlib
import json
from typing import NamedTuple

from nncheck import limits
from nncheck.formats.fields import Field, parse_json
from nncheck.formats.files import File, Pin

FORMAT = "nncert-certificate"
VERSION = 1


class Certificate(NamedTuple):
    description: Pin
    weights: Pin
    task: Field
    circuit: Field | None
    claims: list[tuple[Field, Field]]
    """Each claim with its evidence."""
    statement_sha256: str


def parse_certificate(file: File) -> Certificate:
    root = parse_json(file.data, file.name)
    root.require_format(FORMAT, VERSION)
    top = root.record("format", "version", "statement", "evidence", optional=["note"])
    if "note" in top:
        top["note"].text()  # for people who open the file; never printed and never hashed
    statement = top["statement"].record("model", "task", "claims", optional=["circuit"])
    model = statement["model"].record("description", "weights")
    pins = {role: Pin.parse(field) for role, field in model.items()}
    claims = statement["claims"].items(most=limits.CLAIMS)
    if not claims:
        statement["claims"].fail("there is no claim")
    evidence = top["evidence"].items(length=len(claims))

    hashed = {**top["statement"].value}
    hashed["model"] = {role: {"sha256": pin.sha256} for role, pin in pins.items()}
    canonical = json.dumps(hashed, sort_keys=True, separators=(",", ":"))
    return Certificate(
        pins["description"],
        pins["weights"],
        statement["task"],
        statement.get("circuit"),
        list(zip(claims, evidence, strict=True)),
        hashlib.sha256(canonical.encode("ascii")).hexdigest(),
    )
