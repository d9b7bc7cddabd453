"""The claims about a network over the reals: by Z3 if it is piecewise linear, else by samples."""

from functools import cache

import numpy as np

from campaigns.forging.oracles.contracts import Contract
from campaigns.forging.oracles.networks import WrittenNetwork, each, read_onnx
from campaigns.forging.oracles.opinions import Opinion, dug, meets
from campaigns.forging.oracles.queries import Query
from campaigns.forging.oracles.terms import Script, all_of, any_of, at_most, less, negated, number


def network_of(statement, files):
    layers = statement["network"].get("layers")
    return WrittenNetwork(layers) if layers else read_onnx(files["onnx"])


def normalised(claim, pixels, shape, constant=number):
    scaling = claim.get("normalisation", {"mean": [0], "std": [1]})
    sizes = [n if axis == scaling.get("axis") else 1 for axis, n in enumerate(shape)]
    mean, std = (
        each(constant, np.array(scaling[k], object)).reshape(sizes) for k in ("mean", "std")
    )
    return list(((np.array(list(pixels), object).reshape(shape) - mean) / std).flat)


def pixel_ranges(claim):
    (low, high), radius = map(number, claim["clip"]), number(claim["epsilon"])
    return [(max(x - radius, low), min(x + radius, high)) for x in map(number, claim["image"])]


class _Search(Opinion):
    """Its `sought` is the formula that a witness meets."""

    def __init__(self, statement, files):
        self.network = network_of(statement, files)
        self.script = Script(self.network.size)

    @property
    def complete(self):
        return self.script.exact

    def search(self):
        return self.script.solvable(self.sought) == self.by_witness

    def witnessed(self, evidence):
        found = dug(evidence, "counterexample") or dug(evidence, "example")
        return meets(self.script, self.sought, dug(found, "input") or found)


class ImageRobustness(_Search):
    def __init__(self, statement, claim, files):
        super().__init__(statement, files)
        pixels, ranges = self.script.inputs, pixel_ranges(claim)
        logits = self.network(normalised(claim, pixels, self.network.shape), logits=True)
        self._margins = [logits[claim["label"]] - logit for logit in logits]
        del self._margins[claim["label"]]
        pairs = zip(pixels, ranges, strict=True)
        self.region = all_of(all_of([at_most(a, x), at_most(x, b)]) for x, (a, b) in pairs)
        self._epsilon, self._falls_below = number(claim["epsilon"]), cache(self._solve)
        self.sought = all_of([self.region, any_of(at_most(m, 0) for m in self._margins)])
        self.vacuous = not self._margins or any(a > b for a, b in ranges)

    def _solve(self, bound):
        lower = any_of(less(margin, number(bound)) for margin in self._margins)
        return self.script.solvable(all_of([self.region, lower]))

    def overstated(self, figures):
        wrong = ["min_radius"] * (number(figures.get("min_radius", 0)) > self._epsilon)
        below = "min_margin" in figures and self._falls_below(figures["min_margin"])
        return wrong + ["min_margin"] * below


class Vnnlib(_Search):
    def __init__(self, statement, claim, files):
        super().__init__(statement, files)
        self.query, inputs = Query(files["query"]), self.script.inputs
        self.sought = self.query.formula(inputs, self.network(inputs))
        self.region = self.query.formula(inputs, None)

    def search(self):
        truth = super().search()
        self.vacuous = truth and not Script(self.network.size).solvable(self.region)
        return truth


class Constraint(_Search):
    def __init__(self, statement, claim, files):
        super().__init__(statement, files)
        inputs = self.script.inputs
        contract = Contract(statement["contract"], inputs, self.network(inputs))
        self.by_witness, formula, premise = contract.constraint(claim["states"])
        self._premise = all_of([contract.assumed, premise])
        self.sought = all_of([contract.assumed, formula if self.by_witness else negated(formula)])

    def search(self):
        truth = super().search()
        self.vacuous = truth and self.complete and not self.script.solvable(self._premise)
        return truth
