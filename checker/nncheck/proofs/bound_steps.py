"""The records of bulk evidence that ask for bounds."""

from __future__ import annotations

from nncheck import limits
from nncheck.arithmetic.curves import HINT_STEPS
from nncheck.errors import Rejected
from nncheck.formats.fields import Field
from nncheck.models.network import Activation, Network
from nncheck.proofs.bounds import Bounds, Hints


def _neurons(field: Field, size: int) -> list[int]:
    neurons = field.integers(0, size - 1)
    if any(map(int.__ge__, neurons, neurons[1:])):
        field.fail("the neurons must be listed in rising order")
    return neurons


def read_hints(field: Field, network: Network, target: int, forms: int) -> dict[int, Hints]:
    hints = {}
    for entry in field.items(most=target):
        record = entry.record("layer", "neurons", "slopes")
        index = record["layer"].integer(0, target)
        if not isinstance(network.layers[index], Activation) or index in hints:
            entry.fail(f"layer {index} is no activation, or is given twice")
        neurons = _neurons(record["neurons"], network.layers[index].size)
        data, width = record["slopes"].binary(len(neurons) * forms), len(neurons)
        if max(data, default=0) > HINT_STEPS:
            raise Rejected(f"{entry.place}: a slope is out of range ({max(data)}/{HINT_STEPS})")
        hints[index] = Hints(neurons, [data[k * width : (k + 1) * width] for k in range(forms)])
    return hints


class Steps:
    """The steps of one node. None may ask for a bound twice, which limits their work."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self.asked: set[tuple[int, int, int]] = set()

    def replay(self, bounds: Bounds, step: Field) -> None:
        record, layers = step.record("layer", "lower", "upper", "hints"), self._network.layers
        index = record["layer"].integer(1, len(layers) - 1)
        sides = [_neurons(record[side], layers[index].size) for side in ("lower", "upper")]
        new = {(index, side, neuron) for side in (0, 1) for neuron in sides[side]}
        if not new or not self.asked.isdisjoint(new):
            step.fail("it asks for no bound, or for one that was asked for before")
        self.asked |= new
        if len(new) > 1 and len(new) * max(layer.size for layer in layers) > limits.STEP_NUMBERS:
            step.fail(
                f"its bounds times the widest layer exceed the limit of {limits.STEP_NUMBERS}"
            )
        hints = read_hints(record["hints"], self._network, index, len(new))
        bounds.tighten(index, sides[0], sides[1], hints)
