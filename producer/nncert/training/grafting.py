"""Give one head of a large model a program, train only its V and O, and measure the result."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from nncert.circuits.activations import Cached
from nncert.circuits.attribution import strongest
from nncert.circuits.scanning import HeadUse, Prompts
from nncert.models.bridge import head_slice
from nncert.models.transformer import Layer
from nncert.training.recipe import CheckpointRecipe
from nncheck.claims.passes import Progress
from nncheck.formats.fields import Field
from nncheck.models.circuit import Circuit, Edge
from nncheck.models.head_programs import HeadProgram
from nncheck.models.weights import SLICED, slice_name

_SURVIVORS = 12
_ROUND = 40
"""Steps between two looks at the whole domain."""
_HARD_INPUTS = 24


class Gates(NamedTuple):
    """Measured in float32, on the whole edited model. None of it is proved."""

    head: str
    size: int
    right: int
    circuit_right: int
    circuit_right_before: int
    """With the program and the head's own V and O, before any edge was pruned."""
    perplexity_before: float
    perplexity: float
    right_without_circuit: int
    right_without_head: int
    passed: bool
    load_bearing: bool


def perplexity(prompts: Prompts, text: Sequence[Cached], use: HeadUse | None = None) -> float:
    module, total, count = prompts.module, 0.0, 0
    with torch.no_grad():
        for cached in text:
            stream = cached.run(module, changed=use and use.head).read(module.graph.logits)
            following = cached.batch.tokens[0, 1:]
            total += float(
                functional.cross_entropy(
                    module.read_out(stream[0, :-1]), following, reduction="sum"
                )
            )
            count += len(following)
    return math.exp(total / count)


class Graft:
    def __init__(self, prompts: Prompts, use: HeadUse, recipe: CheckpointRecipe) -> None:
        self._prompts, self._module, self._recipe = prompts, prompts.module, recipe
        self._use, self._head = use, use.head
        self._whole = {
            part: self._module.get_parameter(f"layers.{use.head.layer}.{part}") for part in SLICED
        }

    def _own(self, tensor: Tensor, part: str) -> Tensor:
        return head_slice(tensor, part, self._head.head, self._module.architecture)

    @contextmanager
    def _installed(self) -> Iterator[None]:
        """In place, since the module is large. It is left as it was."""
        layer = next(x for k, x in enumerate(self._module.layers) if k == self._head.layer)
        programs = layer.programs if isinstance(layer, Layer) else {}
        before = {part: tensor.detach().clone() for part, tensor in self._whole.items()}
        programs[self._head.head] = HeadProgram(Field(self._use.program.as_json(), "a program"))
        try:
            yield
        finally:
            del programs[self._head.head]
            for part, tensor in self._whole.items():
                tensor.requires_grad_(False).copy_(before[part])

    def _margins(self, batches: Sequence[Cached] | None, circuit: Circuit | None = None) -> Tensor:
        return self._prompts.margins(batches, circuit, changed=self._head)

    @torch.no_grad()
    def _circuit(self) -> Circuit:
        """The head's edge to the logits, and of the strongest edges that lead to the head without
        attention, as many as are right most often. Among equals, the fewest."""
        graph, head = self._module.graph, self._head
        leading = [
            edge
            for edge in strongest(self._prompts.scores())
            if edge.source.kind != "attn"
            and (edge.target == head or (edge.target.kind == "mlp" and edge.target < head))
        ]
        last = Edge(head, graph.logits)
        options = dict.fromkeys(
            graph.live(frozenset([last, *leading[:k]])) for k in range(_SURVIVORS)
        )
        options = {c: None for c in options if any(edge.source.kind == "emb" for edge in c)}
        options[frozenset([last, Edge(graph.nodes[0], head)])] = None
        sample = self._prompts.batches[:1]
        return max(options, key=lambda c: (int((self._margins(sample, c) > 0).sum()), -len(c)))

    @torch.no_grad()
    def _pruned(self, circuit: Circuit) -> Circuit:
        """Without any edge that no prompt needs. The sample comes first, since most tries fail."""
        for edge in sorted(circuit):
            fewer = self._module.graph.live(circuit - {edge})
            if all(
                self._margins(part, fewer).min() > 0 for part in (self._prompts.batches[:1], None)
            ):
                return self._pruned(fewer)
        return circuit

    def _calibrate(
        self,
        circuit: Circuit,
        text: Sequence[Cached],
        outputs: Sequence[Tensor],
        progress: Progress | None,
    ) -> None:
        """The circuit and the whole model learn the task, and on text the head keeps its output."""
        prompts, recipe, head = self._prompts, self._recipe, self._head
        slices = {part: self._own(t, part).detach().clone() for part, t in self._whole.items()}
        optimizer = torch.optim.Adam(slices.values(), recipe.learning_rate)
        size = torch.stack([output.var(1).mean() for output in outputs]).mean()
        device, hard = outputs[0].device, list[Cached]()
        for step in range(recipe.max_steps):
            if step % _ROUND == 0:
                with torch.no_grad():
                    margins, least = self._margins(None), self._margins(None, circuit).min()
                if step >= recipe.steps and margins.min() > 0 and least > recipe.margin / 2:
                    return
                inputs = [x for cached in prompts.batches for x in cached.batch.inputs]
                hard = [
                    Cached([inputs[k] for k in margins.argsort()[:_HARD_INPUTS].tolist()], device)
                ]
            for tensor in self._whole.values():
                tensor.requires_grad_()
            turn = [prompts.batches[0], prompts.batches[step % len(prompts.batches)]]
            emitted = text[step % len(text)].run(self._module, changed=head).block((head,))
            loss = (emitted - outputs[step % len(text)]).square().mean() / size * recipe.text_weight
            loss = loss + (recipe.margin - self._margins(turn, circuit)).relu().mean()
            loss = loss + (recipe.margin / 4 - self._margins(hard)).relu().mean()
            gradients = torch.autograd.grad(loss, list(self._whole.values()))
            with torch.no_grad():
                for (part, own), gradient in zip(slices.items(), gradients, strict=True):
                    own.grad = self._own(gradient, part).contiguous()
                optimizer.step()
                for part, own in slices.items():
                    self._own(self._whole[part], part).copy_(own)
            if progress:
                progress(step + 1, recipe.steps if step < recipe.steps else recipe.max_steps)

    def run(
        self,
        training: Sequence[Cached],
        held_out: Sequence[Cached],
        before: float,
        progress: Progress | None,
    ) -> tuple[Gates, Circuit, bytes]:
        """The gates, the circuit and the patch. `before` is the perplexity on the held-out text."""
        prompts, head, recipe = self._prompts, self._head, self._recipe

        def right(margins: Tensor) -> int:
            return int((margins > 0).sum())

        with torch.no_grad():
            outputs = [cached.run(self._module, changed=head).block((head,)) for cached in training]
        with self._installed():
            circuit = self._circuit()
            untrained = right(self._margins(None, circuit))
            self._calibrate(circuit, training, outputs, progress)
            circuit = self._pruned(circuit)
            with torch.no_grad():
                size = prompts.task.size
                counts = [right(self._margins(None, c)) for c in (None, circuit)]
                after = perplexity(prompts, held_out, self._use)
                alone = right(prompts.margins(silenced=[head], changed=head))
                rest = self._module.graph.all_edges() - circuit
                without = right(prompts.margins(circuit=rest, changed=self._module.graph.nodes[0]))
                tensors = {
                    slice_name(head[2:], part): self._own(t, part).cpu().clone().contiguous()
                    for part, t in self._whole.items()
                }
        passed = counts == [size] * 2 and after <= before * (1 + recipe.perplexity_rise)
        verdicts = passed, alone <= recipe.cut_accuracy * size < counts[0]
        gates = Gates(
            str(head),
            size,
            counts[0],
            counts[1],
            untrained,
            before,
            after,
            without,
            alone,
            *verdicts,
        )
        return gates, circuit, safetensors.torch.save(tensors)
