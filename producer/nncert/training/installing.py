"""Give a circuit's heads programs that change no decision."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor

from nncert.circuits.synthesis import Candidate, Observed, ranked, token_classes
from nncert.models.bridge import leads, rebuilt
from nncert.models.operators import program_attention
from nncert.models.transformer import Run, Transformer
from nncert.training.loop import Examples, descend
from nncert.training.recipe import Recipe
from nncheck.models.architecture import Architecture
from nncheck.models.circuit import Circuit, Node

Circuits = Mapping[Examples, Circuit]
_OBSERVED_INPUTS = 256
_TRIED = 12
"""Of the single rules, and as many again of all lists."""


class Installed(NamedTuple):
    head: Node
    candidate: Candidate
    steered: bool
    """Whether the head first had to be trained toward the program."""


def heads_of(circuit: Iterable[tuple[Node, Node]]) -> list[Node]:
    return sorted({node for edge in circuit for node in edge if node.kind == "attn"})


def has_program(architecture: Architecture, head: Node) -> bool:
    return (head.layer, head.head) in architecture.programs


def neural_heads(architecture: Architecture, circuits: Circuits) -> list[Node]:
    edges = [edge for circuit in circuits.values() for edge in circuit]
    return [head for head in heads_of(edges) if not has_program(architecture, head)]


def with_program(module: Transformer, head: Node, candidate: Candidate) -> Transformer:
    programs = module.architecture.json.get("programs", {})
    programs = programs | {f"{head.layer}.{head.head}": candidate.as_json()}
    return rebuilt(
        module.state_dict(), module.architecture, programs=dict(sorted(programs.items()))
    )


def _row_shares(
    module: Transformer, circuit: Circuit, head: Node, tokens: Tensor, lengths: Tensor
) -> Tensor:
    """[input, query]. Rows before the last count only if something can read them."""
    reached = {head}
    for edge in sorted(circuit):
        reached |= {edge.target} if edge.source in reached else set()
    read = module.architecture.pooling != "last" or sum(n.kind == "attn" for n in reached) > 1
    order = torch.arange(tokens.shape[1], device=tokens.device)
    shares = (order == lengths[:, None] - 1) + read * (order < lengths[:, None]) / lengths[:, None]
    return shares / shares.sum()


@torch.no_grad()
def candidates(module: Transformer, circuits: Circuits, head: Node) -> list[Candidate]:
    """From its attention within each circuit that has it."""
    users = {task: circuit for task, circuit in circuits.items() if head in heads_of(circuit)}
    longest, parts = max(task.task.domain.longest for task in users), []
    for task, circuit in users.items():
        rows = torch.randperm(len(task.labels))[:_OBSERVED_INPUTS]
        tokens, lengths = task.all.tokens[rows], task.all.lengths[rows]
        tokens = torch.nn.functional.pad(tokens, (0, longest - tokens.shape[1]))
        weights = Run(module, tokens, lengths, circuit).attention(head)
        shares = _row_shares(module, circuit, head, tokens, lengths) / len(users)
        inputs, queries = shares.nonzero().unbind(1)
        parts.append((tokens[inputs], queries, weights[inputs, queries], shares[inputs, queries]))
    observed = Observed(*map(torch.cat, zip(*parts, strict=True)))
    return ranked(observed, token_classes([task.task for task in circuits]))


def keeps_decisions(module: Transformer, circuits: Circuits) -> bool:
    """Whether each circuit, and the whole model, is still right on every input."""
    runs = [*circuits.items(), *((task, None) for task in circuits)]
    return all(leads(task.logits(module, circuit), task.labels).min() > 0 for task, circuit in runs)


def _steer(
    module: Transformer, circuits: Circuits, head: Node, goal: Candidate, recipe: Recipe
) -> None:
    """Fine-tune the head toward the program, and the rest to be right with either of them."""
    twin = with_program(module, head, goal)
    twin.load_state_dict(module.state_dict(keep_vars=True), assign=True)  # they share their weights
    program = twin.architecture.programs[head.layer, head.head]

    def loss(_: int) -> Tensor:
        terms = []
        for task, circuit in circuits.items():
            tokens, lengths, _labels = task.sample()
            weights = Run(module, tokens, lengths, None).attention(head)
            misses = (weights - program_attention(program, tokens, weights.dtype)).square().sum(-1)
            terms.append((misses * _row_shares(module, circuit, head, tokens, lengths)).sum())
            terms += [task.loss(m, view) for m in (module, twin) for view in (None, circuit)]
        return torch.stack(terms).sum()

    def is_done() -> bool:
        return keeps_decisions(module, circuits) and keeps_decisions(twin, circuits)

    descend(module.parameters(), replace(recipe.for_editing(), steps=1), loss, is_done)


def installed(
    module: Transformer, circuits: Circuits, recipe: Recipe
) -> tuple[Transformer, Sequence[Installed]]:
    """Head by head. One for which no program is accepted stays neural."""
    done = []
    for head in neural_heads(module.architecture, circuits):
        found = candidates(module, circuits, head)
        singles = list(islice((c for c in found if len(c.rules) == 1), _TRIED))
        tried = [c for k, c in enumerate(found) if k < _TRIED or c in singles]
        accepted = (c for c in tried if keeps_decisions(with_program(module, head, c), circuits))
        if steered := (candidate := next(accepted, None)) is None:
            _steer(module, circuits, head, found[0], recipe)
        edited = with_program(module, head, candidate or found[0])
        if keeps_decisions(edited, circuits):
            module = edited
            done.append(Installed(head, candidate or found[0], steered))
    return module, done
