"""A spec and a network, read as the checker will read them."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nncert import networks
from nncert.certificates import network_certificate
from nncert.contracts import Contract
from nncert.inputs import PathLike, decoded
from nncheck import limits
from nncheck.claims.constraint import ConstraintClaim
from nncheck.claims.query import QueryClaim
from nncheck.errors import BadInput
from nncheck.formats.files import File, read_file
from nncheck.specs import contracts
from nncheck.specs.contract_syntax import parse_lines, show_line
from nncheck.specs.vnnlib import Query

Spec = PathLike | Contract
_VNNLIB_START = re.compile(rb"\x1f\x8b|(\xef\xbb\xbf)?\s*[(;]")


class Posed(NamedTuple):
    loaded: networks.Loaded
    files: Mapping[str, File]
    """What the statement pins."""
    query: QueryClaim | None = None
    constraints: Sequence[ConstraintClaim] = ()

    def certificate(self, evidence: Sequence[Any], bulk: bytes, path: Path) -> list[File]:
        """The files to write, with the certificate last."""
        claims = [{"kind": c.kind, "states": show_line(c.clause.line)} for c in self.constraints]
        made = network_certificate(
            self.files,
            claims or [{"kind": QueryClaim.kind}],
            evidence,
            bulk,
            path,
            layers=self.loaded.layers,
            float32=self.loaded.network.float32,
            contract=self.constraints[0].contract.preamble() if claims else (),
        )
        return [*self.loaded.exported, *made]


def _is_query(file: File) -> bool:
    """A contract declares its names first, so it cannot begin as VNN-LIB does."""
    return ".vnnlib" in Path(file.name).suffixes or bool(_VNNLIB_START.match(file.data))


def pose(
    spec: Spec,
    network: networks.AnyNetwork,
    input_shape: Sequence[int] | None,
    path: Path,
    float32: bool = False,
) -> Posed:
    """A module's input is one row, unless `input_shape` says otherwise."""
    if isinstance(spec, Contract):
        file = File.of("the contract", str(spec).encode())
    else:
        file = read_file(spec, limits.QUERY_BYTES)
    if _is_query(file):
        query = Query(file)
        if not (input_shape or isinstance(network, str | os.PathLike | Sequence)):
            input_shape = [1, *(math.prod(x.shape) for x in query.declared.values())][:2]
        float32 = float32 or query.element_type == "float32"
        loaded = networks.load(network, input_shape, path, float32)
        if float32 and loaded.layers:
            raise BadInput("a float32 claim needs an ONNX file; written weights are real numbers")
        return Posed(loaded, {**loaded.files, "query": file}, QueryClaim(loaded.network, query))
    if float32:
        raise BadInput(f"{file.name}: contracts are about real arithmetic; float32 needs VNN-LIB")
    contract = contracts.Contract(parse_lines(decoded(file), file.name), file.name)
    loaded = networks.load(network, input_shape or (1, len(contract.labels["X"])), path)
    claims = [ConstraintClaim(loaded.network, contract, clause) for clause in contract.clauses]
    return Posed(loaded, loaded.files, None, claims)
