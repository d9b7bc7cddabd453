"""Linear probes from the residual stream to the registers of the reference program."""

from __future__ import annotations

import random
from collections import defaultdict
from typing import NamedTuple

import torch
from torch import Tensor

from nncert.models.bridge import batches, choose_device, threads_for, to_module
from nncert.models.transformer import Run
from nncheck.errors import BadInput
from nncheck.models.model import Model
from nncheck.specs.domain import Tokens
from nncheck.specs.task import Task

_INPUTS = 4096
_LEAST_ROWS = 20
_RIDGE = 1e-6


class Probe(NamedTuple):
    """Scores on held-out rows. The controls are the same probe on shuffled values."""

    register: str
    site: str
    r2: float
    control_r2: float
    exact: float
    """The share of values that the rounded prediction gets right."""
    control_exact: float


def _streams(
    model: Model, inputs: list[Tokens], device: str
) -> tuple[list[Tokens], dict[str, Tensor]]:
    """Prefixes, and the stream at the end of each after every stage.

    A causal model has one stream for a prefix, so it gets one row and cannot be on both sides.
    """
    module = to_module(model, torch.float64, choose_device(device))
    nodes = model.graph.nodes[:-1]
    names = {n.stage: n.kind if n.kind == "emb" else f"{n.kind}_{n.layer}" for n in nodes}
    parts: dict[str, list[Tensor]] = defaultdict(list)
    prefixes, seen = [], set()
    for batch in batches(inputs, max(map(len, inputs)), module):
        places = []
        for row, tokens in enumerate(batch.inputs):
            for position in range(len(tokens)):
                prefix = tokens[: position + 1]
                if prefix not in seen or not model.architecture.causal:
                    seen.add(prefix)
                    prefixes.append(prefix)
                    places.append(row * batch.tokens.shape[1] + position)
        run = Run(module, batch.tokens, batch.lengths, None)
        for stage, name in names.items():
            stream = run.stream(tuple(node for node in nodes if node.stage <= stage))
            parts[name].append(stream.flatten(0, 1)[places].cpu())
    return prefixes, {name: torch.cat(rows) for name, rows in parts.items()}


def _scores(x: Tensor, y: Tensor, held: Tensor) -> tuple[list[float], list[float]]:
    """Ridge regression for each column of y: R² and the exact share on the held-out rows."""
    x, mean = x - x[~held].mean(0), y[~held].mean(0)
    gram = x[~held].T @ x[~held]
    gram += (_RIDGE * gram.diagonal().mean() + 1e-30) * torch.eye(len(gram))
    predicted = x[held] @ torch.linalg.solve(gram, x[~held].T @ (y[~held] - mean)) + mean
    r2 = 1 - (predicted - y[held]).square().mean(0) / y.var(0, correction=0)
    exact = (predicted.round() == y[held]).double().mean(0)
    return r2.round(decimals=4).tolist(), exact.round(decimals=4).tolist()


def fit_probes(model: Model, task: Task, seed: int, device: str) -> list[Probe]:
    """A quarter of the prefixes is held out. The control keeps what position alone explains."""
    architecture, program = model.architecture, task.reference()
    task.require_fit(architecture.vocabulary, architecture.context, architecture.outputs)
    draw = random.Random(seed)
    chosen = set(draw.sample(range(task.size), min(task.size, _INPUTS)))
    inputs = [tokens for place, tokens in enumerate(task.domain) if place in chosen]
    with threads_for(architecture):
        prefixes, streams = _streams(model, inputs, device)
    distinct = sorted(set(prefixes))
    if len(distinct) < _LEAST_ROWS:
        raise BadInput(
            f"probes need {_LEAST_ROWS} distinct prefixes; the domain has {len(distinct)}"
        )
    held_out = set(draw.sample(distinct, len(distinct) // 4))
    held = torch.tensor([prefix in held_out for prefix in prefixes])
    values = torch.tensor(
        [list(map(float, program.state(p))) for p in prefixes], dtype=torch.float64
    )
    varying = [i for i in range(values.shape[1]) if values[:, i].min() < values[:, i].max()]
    if not varying:
        raise BadInput(
            "the reference program has no register that varies, so there is nothing to probe"
        )

    shuffled, lengths = values.clone(), torch.tensor(list(map(len, prefixes)))
    for length in lengths.unique().tolist():  # type: ignore[no-untyped-call]
        rows = (lengths == length).nonzero()[:, 0].tolist()
        shuffled[rows] = values[draw.sample(rows, len(rows))]
    real = {site: _scores(x, values, held) for site, x in streams.items()}
    control = {site: _scores(x, shuffled, held) for site, x in streams.items()}
    return [
        Probe(
            program.syntax.registers[i],
            site,
            r2[i],
            control[site][0][i],
            exact[i],
            control[site][1][i],
        )
        for i in varying
        for site, (r2, exact) in real.items()
    ]
