"""Circuit files: JSON to prove things about, and DOT to look at."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from nncert.inputs import PathLike, read_json
from nncert.outputs import json_bytes
from nncheck.formats.fields import Field
from nncheck.models.circuit import Circuit, Edge
from nncheck.models.model import Model

if TYPE_CHECKING:
    from nncert.circuits.extraction import Extraction


def edge_json(edge: Edge) -> dict[str, str]:
    return {"source": str(edge.source), "target": str(edge.target)}


def edges_json(edges: Iterable[Edge]) -> list[dict[str, str]]:
    return list(map(edge_json, sorted(edges)))


def circuit_json(circuit: Circuit) -> dict[str, Any]:
    return {"ablation": "zero", "edges": edges_json(circuit)}


def load_circuit(path: PathLike, model: Model) -> Circuit:
    """Read the edges. Of the other fields, only those that could change their meaning matter."""
    root = read_json(path)
    record = root.record("edges", optional=root.entries())
    for key, size in (
        ("n_layers", model.architecture.layers),
        ("n_heads", model.architecture.heads),
    ):
        if key in record and record[key].value != size:
            record[key].fail(f"the circuit is for another model; this one has {size}")
    if "granularity" in record:
        record["granularity"].choice(["head"])
    ablation = record["ablation"].value if "ablation" in record else "zero"
    return model.graph.parse_circuit(
        Field({"ablation": ablation, "edges": record["edges"].value}, root.place)
    )


def extraction_bytes(extraction: Extraction) -> bytes:
    sweep = [
        {
            "threshold": trial.threshold,
            "edges": len(trial.circuit),
            "divergence": float(f"{trial.score.divergence:.3g}"),
            "margin": float(f"{trial.score.margin:.4g}"),
        }
        for trial in extraction.sweep
    ]
    best = extraction.best
    return json_bytes({**circuit_json(best.circuit), "threshold": best.threshold, "sweep": sweep})


def dot_bytes(circuit: Circuit) -> bytes:
    edges = "".join(f"  {edge};\n" for edge in sorted(circuit))
    return f"digraph circuit {{\n  rankdir=BT;\n  node [shape=box];\n{edges}}}\n".encode("ascii")
