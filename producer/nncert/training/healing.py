"""Two ways to fine-tune around frozen programs: all weights, or only the program heads' own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from nncert.models.bridge import leads
from nncert.models.transformer import Transformer
from nncert.training.installing import Circuits, has_program, heads_of
from nncert.training.loop import Examples, descend
from nncert.training.recipe import Recipe
from nncheck.claims.passes import Progress
from nncheck.models.circuit import Circuit, Node


def program_heads(module: Transformer) -> list[Node]:
    return [
        n for n in module.graph.nodes if n.kind == "attn" and has_program(module.architecture, n)
    ]


def _slices(module: Transformer, *roles: str) -> Iterator[tuple[Tensor, Tensor]]:
    """For these roles of each layer: the parameter, and a mask of its program heads' entries."""
    architecture = module.architecture
    for layer in sorted({layer for layer, _ in architecture.programs}):
        heads = [(layer, head) in architecture.programs for head in range(architecture.heads)]
        own = torch.tensor(heads).repeat_interleave(architecture.head_width)
        for role in roles:
            parameter = module.get_parameter(f"layers.{layer}.{role}")
            by_rows = role.endswith(".weight") and role != "output.weight"
            yield parameter, (own[:, None] if by_rows else own).to(parameter.device)


def _cuts(module: Transformer, circuit: Circuit) -> list[list[Node]]:
    """All program heads together, and alone each one that the circuit uses."""
    heads = program_heads(module)
    return [heads] * bool(heads) + [
        [head] for head in heads if heads[1:] and head in heads_of(circuit)
    ]


def _share_right(module: Transformer, task: Examples, cut: list[Node]) -> float:
    return float((leads(task.logits(module, None, cut), task.labels) > 0).float().mean())


def _has_margin(module: Transformer, circuits: Circuits, recipe: Recipe) -> bool:
    margins = [task.least_margin(module, circuit) for task, circuit in circuits.items()]
    return min(margins) > recipe.margin


def heal(
    module: Transformer, circuits: Circuits, recipe: Recipe, progress: Progress | None
) -> None:
    """Left to itself the network routes around a program, so it is punished for managing without.

    A cut model is pushed toward one fixed candidate, the rarest answer. A push toward equal logits
    would leave their signs, and so the decisions, free to stay right.
    """
    settings, edges = recipe.distillation, sorted(module.graph.all_edges())
    rarest = {
        t: int(t.labels.bincount(minlength=len(t.task.candidates)).argmin()) for t in circuits
    }

    def loss(_: int) -> Tensor:
        terms = []
        for task, circuit in circuits.items():
            terms += [task.loss(module), task.loss(module, circuit)]
            if settings.ablation:
                drawn = (torch.rand(len(edges)) < torch.rand(())).tolist()
                kept = circuit.union(edge for edge, keep in zip(edges, drawn, strict=True) if keep)
                terms.append(settings.ablation * task.loss(module, kept))
            for cut in _cuts(module, circuit) if settings.penalty else ():
                terms.append(settings.penalty * task.loss(module, None, cut, rarest[task]))
        return torch.stack(terms).sum() / len(circuits)

    def is_done() -> bool:
        cuts = ((task, cut) for task, circuit in circuits.items() for cut in _cuts(module, circuit))
        return _has_margin(module, circuits, recipe) and (
            not settings.penalty
            or all(_share_right(module, task, cut) <= settings.cut_accuracy for task, cut in cuts)
        )

    descend(module.parameters(), recipe.for_editing(), loss, is_done, progress)
    with torch.no_grad():  # a program head has no Q or K
        for parameter, own in _slices(
            module, "query.weight", "query.bias", "key.weight", "key.bias"
        ):
            parameter.masked_fill_(own, 0)


def calibrate(
    module: Transformer, circuits: Circuits, recipe: Recipe, progress: Progress | None
) -> None:
    """Only the program heads' V and O are trained. Every other entry keeps its bits."""
    module.requires_grad_(False)
    slices = list(_slices(module, "value.weight", "value.bias", "output.weight"))
    before = [parameter.detach().clone() for parameter, _ in slices]
    for parameter, own in slices:
        parameter.requires_grad_().register_hook(own.mul)  # type: ignore[no-untyped-call]

    def loss(_: int) -> Tensor:
        terms = [task.loss(module, view) for task in circuits for view in (None, circuits[task])]
        return torch.stack(terms).mean()

    # With no gradient and no decay, AdamW leaves an entry as it is, but for the sign of a zero.
    editing = replace(recipe.for_editing(), weight_decay=0, learning_rate=recipe.learning_rate)
    parameters = [parameter for parameter, _ in slices]
    descend(parameters, editing, loss, lambda: _has_margin(module, circuits, recipe), progress)
    with torch.no_grad():
        for (parameter, own), old in zip(slices, before, strict=True):
            parameter.copy_(torch.where(own, parameter, old))
