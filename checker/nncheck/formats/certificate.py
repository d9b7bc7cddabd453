"""The certificate file: a statement, and one piece of untrusted evidence for each claim."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from nncheck import limits
from nncheck.formats.fields import Field, parse_json
from nncheck.formats.files import Bulk, File, Pin, hash_bulk, open_pinned, read_file, real_path

FORMAT = "nncert-certificate"
VERSION = 1
ROLES = ("description", "weights")
EXTERNAL = "data "
"""Before a location that an ONNX file names, this makes the role of the file that is there."""


class Certificate(NamedTuple):
    file: File
    statement: dict[str, Field]
    pins: dict[str, Pin]
    """The files of the statement, by their role."""
    bulk: Pin | None
    claims: list[tuple[Field, Field]]
    """Each claim with its evidence."""
    statement_sha256: str

    def open_files(self, folders: Sequence[str], held: Mapping[str, File]) -> dict[str, File]:
        """Those of the statement, by their role. `held` has files in memory, by their hash."""
        beside, known = os.path.dirname(self.file.name), dict[str, File]()

        def read(path: str) -> File:
            """Many paths may lead to one pinned file, which is then held once."""
            file = known.get(real_path(path)) or read_file(path, limits.WEIGHT_BYTES)
            if any(pin.sha256 == file.sha256 for pin in self.pins.values()):
                known[real_path(path)] = file
            return file._replace(name=path)

        files: dict[str, File] = {}
        for role, pin in sorted(self.pins.items(), key=lambda pair: pair[0].startswith(EXTERNAL)):
            if role.startswith(EXTERNAL):  # it is where the ONNX file says, and nowhere else
                files[role] = open_pinned(pin, os.path.dirname(files["onnx"].name), (), read)
            else:
                files[role] = held.get(pin.sha256) or open_pinned(pin, beside, folders, read)
        return files

    def open_bulk(self, folders: Sequence[str], held: Mapping[str, File]) -> Bulk | None:
        if self.bulk is None:
            return None
        if self.bulk.sha256 in held:
            return Bulk.of(held[self.bulk.sha256])
        read = partial(hash_bulk, limit=limits.BULK_BYTES)
        return open_pinned(self.bulk, os.path.dirname(self.file.name), folders, read)


def _pin(role: str, field: Field) -> Pin:
    """External data has no path of its own: its location leads there from the ONNX file."""
    if not role.startswith(EXTERNAL):
        return Pin.parse(field)
    location = role.removeprefix(EXTERNAL)
    if ".." in re.split(r"[/\\]", location):
        field.fail("the location is outside the ONNX file's folder")
    return Pin.parse(
        Field({"path": location, "sha256": field.record("sha256")["sha256"].value}, field.place)
    )


def parse_certificate(file: File) -> Certificate:
    root = parse_json(file.data, file.name)
    root.require_format(FORMAT, VERSION)
    top = root.record("format", "version", "statement", "evidence", optional=["note", "bulk"])
    if "note" in top:
        top["note"].text()  # for people who open the file; never printed and never hashed
    if "network" in top["statement"].entries():
        statement = top["statement"].record(
            "network", "claims", optional=["contract", "arithmetic"]
        )
        key, most = "network", limits.IMAGES
        data = [role for role in statement[key].entries() if role.startswith(EXTERNAL)]
        if "layers" in statement[key].entries():
            pinned = statement[key].record("layers", optional=["query"])
            del pinned["layers"]
        else:
            pinned = statement[key].record(
                "onnx", optional=["query", *data[: limits.EXTERNAL_FILES]]
            )
    elif list(top["statement"].entries()) == ["claims"]:
        statement, key, most, pinned = top["statement"].entries(), "", limits.CLAIMS, {}
    else:
        statement = top["statement"].record("model", "task", "claims", optional=["circuit"])
        key, most = "model", limits.CLAIMS
        based = [f"base {role}" for role in ROLES if "base weights" in statement[key].entries()]
        pinned = statement[key].record(*ROLES, *based, optional=["patch", "vocabulary"])
    pins = {role: _pin(role, field) for role, field in pinned.items()}
    claims = statement["claims"].items(most=most)
    if not claims:
        statement["claims"].fail("there is no claim")
    evidence = top["evidence"].items(length=len(claims))

    hashes = {role: {"sha256": pin.sha256} for role, pin in pins.items()}
    hashed = top["statement"].value | ({key: statement[key].value | hashes} if key else {})
    canonical = json.dumps(hashed, sort_keys=True, separators=(",", ":"))
    return Certificate(
        file,
        statement,
        pins,
        Pin.parse(top["bulk"]) if "bulk" in top else None,
        list(zip(claims, evidence, strict=True)),
        hashlib.sha256(canonical.encode("ascii")).hexdigest(),
    )
