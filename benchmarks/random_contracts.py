"""Random small piecewise-linear networks and contracts, beside Z3 and cvc5 on their exports."""

import argparse
import random
import statistics
import tempfile
import time
from collections import Counter
from fractions import Fraction
from functools import partial
from pathlib import Path

import nncert
from nncert import Condition, Contract, Layer, Term
from nncert.solvers.running import ask_cvc5, ask_z3

PEERS = {"z3": ask_z3, "cvc5": ask_cvc5}


def number(draw: random.Random, size: int = 2) -> Fraction:
    """Few values, so that ties and zero margins are common."""
    unit = draw.choice([1, 1, 2, 3, 10])
    return Fraction(draw.randint(-size * unit, size * unit), unit)


def network(draw: random.Random) -> list[Layer]:
    sizes = [draw.randint(1, 3), *(draw.randint(2, 4) for _ in range(draw.randint(1, 2)))]
    layers: list[Layer] = []
    for before, size in zip(sizes, [*sizes[1:], draw.randint(1, 3)], strict=True):
        weights = [[number(draw) for _ in range(before)] for _ in range(size)]
        plain = Layer(weights, [number(draw, 1) for _ in range(size)])
        points = [(z, number(draw)) for z in sorted({number(draw), number(draw)})]
        kinds = [
            *[plain._replace(activation="relu")] * 3,
            plain._replace(activation="leaky_relu", slope=number(draw)),
            plain._replace(activation="piecewise_linear", points=points),
        ]
        layers.append(draw.choice(kinds + [plain] * 8 * (len(layers) == len(sizes) - 1)))
    return layers


def term(draw: random.Random, names: list[Term], depth: int) -> Term:
    part, kind = partial(term, draw, names, depth - 1), draw.randrange(10) if depth else 9
    if kind < 2:
        return part() + number(draw) * part()
    if kind == 2:
        return abs(part() - number(draw))
    if kind == 3:
        return draw.choice([nncert.maximum, nncert.minimum])(part(), part())
    return draw.choice(names)


def condition(draw: random.Random, names: list[Term], depth: int, size: int) -> Condition:
    part, kind = partial(condition, draw, names, depth - 1, size), draw.randrange(9) if depth else 8
    if kind < 6:
        join = [Condition.__and__, Condition.__or__, Condition.implies][kind // 2]
        return join(part(), part())
    if kind == 6:
        return ~part() if draw.random() < 0.7 else part().iff(part())
    if draw.random() < 0.15:
        return nncert.argmax(*(term(draw, names, 1) for _ in range(3))) == draw.randrange(3)
    left, right = term(draw, names, 2), number(draw, size)
    return draw.choice([left < right, left <= right, left > right, left >= right, left == right])


def instance(seed: int) -> tuple[Contract, list[Layer], bool]:
    """A contract with one constraint, its network, and whether the constraint is an `exists`."""
    draw, contract = random.Random(seed), Contract()
    layers = network(draw)
    inputs = list(contract.input("x", len(layers[0].weights[0])))
    outputs = list(contract.output("y", len(layers[-1].weights)))
    for x in inputs:
        centre, region = number(draw, 1), draw.randrange(6)
        if region:
            near = abs(x - centre) <= abs(number(draw, 1))
            contract.assume(near if region > 1 else near | (x == centre + 1))
    formula = condition(draw, inputs + outputs * 3, 2, 4)
    if exists := draw.random() < 0.2:
        contract.exists("c", formula & condition(draw, outputs, 1, 2))
    else:  # an `or`, since an implication's premise must not be empty
        contract.require("c", ~condition(draw, inputs + outputs, 1, 2) | formula)
    return contract, layers, exists


def compare(seed: int, folder: Path) -> tuple[dict[str, str], dict[str, float]]:
    """Each tool's verdict, and its CPU time."""
    (contract, layers, exists), start = instance(seed), time.process_time()
    verdicts = {"nncert": nncert.verify(contract, layers, timeout=60).verdict}
    seconds = {"nncert": time.process_time() - start}
    nncert.export(contract, script := folder / "query.smt2", network=layers)
    for name, ask in PEERS.items():
        start = time.process_time()
        word = ask(script.read_text(), 60)
        seconds[name] = time.process_time() - start
        known = word in ("sat", "unsat")
        verdicts[name] = ("proved" if (word == "sat") == exists else "refuted") if known else word
    return verdicts, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=500)
    options, outcomes, times = parser.parse_args(), Counter[str](), []
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(options.first, options.first + options.count):
            verdicts, seconds = compare(seed, Path(folder))
            agreed = len(set(verdicts.values())) == 1
            outcomes[f"{verdicts['nncert']} by all" if agreed else "NO AGREEMENT"] += 1
            times.append(seconds)
            if not agreed or seconds["nncert"] > 1:
                print(f"seed {seed}: {verdicts}, {seconds['nncert']:.1f} s", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()))
    for tool in times[0]:
        own = [seconds[tool] for seconds in times]
        middle = statistics.median(own)
        print(f"{tool}: {sum(own):.1f} CPU s, median {middle:.3f}, most {max(own):.2f}")


if __name__ == "__main__":
    main()
