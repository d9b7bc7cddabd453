"""The stages of distillation, each from a stored model to the next. Each seeds itself."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import torch

from nncert.circuits.extraction import extract_circuit
from nncert.circuits.synthesis import Candidate
from nncert.models.bridge import choose_device, from_module, rebuilt, to_module
from nncert.models.transformer import Transformer
from nncert.training import healing, installing
from nncert.training.loop import Examples, least_margin, seeded, train_module
from nncert.training.norm_removal import without_norms
from nncert.training.recipe import Recipe
from nncheck.claims.passes import Progress
from nncheck.errors import BadInput
from nncheck.models.circuit import Circuit
from nncheck.models.model import Model

_ROUNDS = 2
"""After the first, for heads that a circuit drifts onto."""
_LAYER_NORM = {"kind": "layernorm", "epsilon": "1e-5"}


class Edited(NamedTuple):
    model: Model
    circuits: Mapping[str, Circuit]
    """By task."""
    remarks: Sequence[str] = ()


def _remark(head: object, candidate: Candidate, more: str = "") -> str:
    return f"{head} attends by: {candidate} (overlap {candidate.overlap:.0%}{more})"


class Editor:
    def __init__(self, recipe: Recipe, seed: int, device: str) -> None:
        self._recipe, self._seed, self._device = recipe, seed, device

    @cached_property
    def _target(self) -> torch.device:
        return choose_device(self._device)

    def _module(self, model: Model) -> Transformer:
        return to_module(model, torch.float32, self._target).requires_grad_()

    def _examples(self) -> dict[str, Examples]:
        tasks = self._recipe.tasks
        return {name: Examples(task, self._recipe, self._target) for name, task in tasks.items()}

    def extracted(self, model: Model, within: Mapping[str, Circuit] | None = None) -> Edited:
        circuits = {
            name: extract_circuit(model, task, None, self._device, None, (within or {}).get(name))
            for name, task in self._recipe.tasks.items()
        }
        return Edited(model, {name: found.best.circuit for name, found in circuits.items()})

    def norm_free(self, model: Model, progress: Progress | None) -> Edited:
        """BandNorm has no deviation to fade, so it first becomes LayerNorm, and is retrained."""
        with seeded(self._recipe, self._seed):
            module, tasks = self._module(model), list(self._examples().values())
            norms = {"norm": module.architecture.norm, "final_norm": module.architecture.final_norm}
            if bands := {
                key: _LAYER_NORM for key, norm in norms.items() if norm.kind == "bandnorm"
            }:
                module = rebuilt(module.state_dict(), module.architecture, **bands)
                train_module(module, tasks, self._recipe.for_editing())
            module = without_norms(module, tasks, self._recipe, progress)
            if not least_margin(module, tasks) > 0:
                raise BadInput(
                    "without its norms the model is not right on every input; raise `max_steps`"
                )
        return self.extracted(from_module(module, edited=True))

    def healed(self, start: Edited, progress: Progress | None) -> Edited:
        with seeded(self._recipe, self._seed):
            module, tasks, remarks = self._module(start.model), self._examples(), []
            circuits = {tasks[name]: circuit for name, circuit in start.circuits.items()}
            for _ in range(1 + _ROUNDS):
                module, done = installing.installed(module, circuits, self._recipe)
                remarks += [_remark(h, c, ", after steering" * steered) for h, c, steered in done]
                healing.heal(module, circuits, self._recipe, progress)
                result = self.extracted(from_module(module, edited=True))
                circuits = {tasks[name]: circuit for name, circuit in result.circuits.items()}
                if not (neural := installing.neural_heads(module.architecture, circuits)):
                    break
                remarks.append(f"the circuits have drifted onto {', '.join(map(str, neural))}")
        return result._replace(remarks=remarks)

    def calibrated(self, start: Edited, progress: Progress | None) -> Edited:
        """Each head takes its best program, and its V and O make up for the difference."""
        with seeded(self._recipe, self._seed):
            module, tasks, remarks = self._module(start.model), self._examples(), []
            circuits = {tasks[name]: circuit for name, circuit in start.circuits.items()}
            heads = installing.neural_heads(module.architecture, circuits)
            best = {head: installing.candidates(module, circuits, head)[0] for head in heads}
            for head, candidate in best.items():
                module = installing.with_program(module, head, candidate)
                remarks.append(_remark(head, candidate))
            if module.architecture.programs:
                healing.calibrate(module, circuits, self._recipe, progress)
        return self.extracted(from_module(module, edited=True), start.circuits)._replace(
            remarks=remarks
        )
