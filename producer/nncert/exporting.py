"""Write a query for other solvers."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

from nncert.inputs import PathLike, exact_number
from nncert.networks import AnyNetwork
from nncert.outputs import prepare_file_path, write_files
from nncert.proving import load_subject
from nncert.solvers.network_scripts import contract_script, query_script
from nncert.solvers.plain_queries import plain_query
from nncert.solvers.residual_scripts import robustness_script
from nncert.specs import Posed, Spec, pose
from nncheck.claims.constraint import ConstraintClaim
from nncheck.errors import BadInput
from nncheck.formats.fields import Field
from nncheck.formats.files import File
from nncheck.specs.contract_values import Connective

_PREMISE_SECONDS = 20


def _chosen(posed: Posed, wanted: Sequence[str]) -> list[ConstraintClaim]:
    known = {claim.clause.name or str(k): claim for k, claim in enumerate(posed.constraints, 1)}
    claims = [known[Field(name, "constraint").choice(known)] for name in wanted or known]
    if claims[1:] and any(claim.clause.exists for claim in claims):
        raise BadInput(
            "an `exists` constraint is a question of its own: choose it, or the others, with "
            f"--constraint (known: {', '.join(known)})"
        )
    return claims


def _require_premises(claims: Sequence[ConstraintClaim]) -> None:
    """Or another solver would prove what says nothing."""
    from nncert.claims.constraint import premise_points
    from nncert.search.cases import Exhausted

    deadline = time.monotonic() + _PREMISE_SECONDS
    for claim in claims:
        with suppress(Exhausted):
            premise_points(claim, "auto", deadline)


def export(
    source: Spec,
    output: PathLike,
    *,
    network: AnyNetwork | None = None,
    constraints: Sequence[str] = (),
    input_shape: Sequence[int] | None = None,
    task: PathLike | None = None,
    circuit: PathLike | None = None,
    epsilon: str | float | Fraction = "0.01",
) -> list[str]:
    """Write an `.smt2` script, or a `.vnnlib` query with an `.onnx` beside it. Returns the ways in
    which that differs from the exact question.

    `source` is a contract or a query about `network`, or a model folder whose residual robustness
    on `task` is asked about. `sat` means that one of the `constraints`, by default of all, fails.
    """
    path = Path(output)
    suffixes = [".smt2", ".vnnlib"][: 1 + (task is None)]
    if path.suffix not in suffixes:
        raise BadInput(f"{path}: its name must end in {' or '.join(suffixes)}")
    inputs = [x for x in (source, network, task, circuit) if isinstance(x, str | os.PathLike)]
    prepare_file_path(path, *inputs)
    texts, notes, claims = {}, [], []
    if network is None and task is not None and isinstance(source, str | os.PathLike):
        size = exact_number(epsilon, "epsilon").non_negative()
        texts[path] = robustness_script(load_subject(source, task, circuit), size).encode()
    elif network is None or task is not None or circuit is not None:
        raise BadInput("give a spec and --network, or a model folder and --task")
    else:
        posed = pose(source, network, input_shape, path)
        if posed.loaded.network.float32:
            raise BadInput(f"{source}: only a question about real arithmetic can be exported")
        claims = _chosen(posed, constraints)
        _require_premises(claims)
        if path.suffix == ".smt2":
            script = query_script(posed.query.problem) if posed.query else contract_script(claims)
            texts[path] = script.encode()
        else:
            either = Connective("or", [claim.clause.sought for claim in claims])
            problem = posed.query.problem if posed.query else claims[0].posed(either)
            text, onnx, found = plain_query(problem, posed.loaded)
            texts[path], beside = text.encode(), path.with_suffix(".onnx")
            notes = list(found)
            if not (beside.is_file() and beside.read_bytes() == onnx):
                prepare_file_path(beside, *inputs)
                texts[beside] = onnx
    write_files(path.parent, [File.of(str(name), data) for name, data in texts.items()])
    return notes
