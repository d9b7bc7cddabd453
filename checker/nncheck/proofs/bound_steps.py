"""The records of bulk evidence that ask for bounds."""

from __future__ import annotations

from collections.abc import Iterable

from nncheck import limits
from nncheck.errors import Rejected
from nncheck.formats.fields import Field
from nncheck.models.network import Network, Rectifier
from nncheck.proofs.bounds import HINT_STEPS, Bounds, Hints


def _neurons(field: Field, size: int) -> list[int]:
    neurons = [entry.integer(0, size - 1) for entry in field.items(most=size)]
    if any(a >= b for a, b in zip(neurons, neurons[1:], strict=False)):
        field.fail("the neurons must be listed in rising order")
    return neurons


def _hints(field: Field, network: Network, target: int, forms: int) -> dict[int, Hints]:
    hints = {}
    for entry in field.items(most=target):
        record = entry.record("layer", "neurons", "slopes")
        index = record["layer"].integer(0, target)
        if not isinstance(network.layers[index], Rectifier) or index in hints:
            entry.fail(f"layer {index} is no rectifier, or is given twice")
        neurons = _neurons(record["neurons"], network.layers[index].size)
        data, width = record["slopes"].binary(len(neurons) * forms), len(neurons)
        if max(data, default=0) > HINT_STEPS:
            raise Rejected(f"{entry.place}: a slope is out of range ({max(data)}/{HINT_STEPS})")
        hints[index] = Hints(neurons, [data[k * width : (k + 1) * width] for k in range(forms)])
    return hints


def replay_steps(bounds: Bounds, network: Network, steps: Iterable[Field]) -> int:
    """Tighten the bounds as each step asks. No bound may be asked for twice. Count them."""
    asked: set[tuple[int, int, int]] = set()
    widest = max(layer.size for layer in network.layers)
    for step in steps:
        record = step.record("layer", "lower", "upper", "hints")
        index = record["layer"].integer(1, len(network.layers) - 1)
        sides = [_neurons(record[side], network.layers[index].size) for side in ("lower", "upper")]
        new = {(index, side, neuron) for side in (0, 1) for neuron in sides[side]}
        if not new or not asked.isdisjoint(new):
            step.fail("it asks for no bound, or for one that was asked for before")
        asked |= new
        if len(new) > 1 and len(new) * widest > limits.STEP_NUMBERS:
            step.fail(
                f"its bounds times the widest layer are over the limit of {limits.STEP_NUMBERS}"
            )
        bounds.tighten(index, sides[0], sides[1], _hints(record["hints"], network, index, len(new)))
    return len(asked)
