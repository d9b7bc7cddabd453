"""Changes to the evidence: blind ones, and those that a forger would try on a failing proof."""

import json
from contextlib import contextmanager
from fractions import Fraction

from campaigns.forging.cases import copied
from campaigns.forging.mutations.values import mutate, nudged, places

_RULES = {"core", "cases", "split", "lemmas"}
_POINTS = ("counterexample", "beyond", "point", "residual", "input")
_UNIT = 2**20


def _found(case, *keys):
    tables = case.body["evidence"]
    return [(h, key) for h, key in places(tables, range(len(tables))) if key in keys]


def anything(draw, case):
    tables = case.body["evidence"]
    table = draw.choice([table for table in tables if table])
    mutate(draw, table, [key for key in table if key != "bits"])


def dropped(draw, case):
    table = draw.choice([table for table in case.body["evidence"] if table])
    for key in list(table) if draw.random() < 0.5 else [draw.choice(list(table))]:
        del table[key]


def witness(draw, case):
    holder, key = draw.choice(_found(case, *_POINTS, "counterexamples"))
    for _ in range(draw.randint(1, 2)):
        mutate(draw, holder, [key])


def opposite(draw, case):
    """Evidence for the other verdict, made up from what is at hand."""
    kind, tokens = case.claim["kind"], [draw.randrange(3) for _ in range(2)]
    points = [h[key] for h, key in _found(case, *_POINTS) if isinstance(h[key], list)]
    point = copied(draw.choice(points or [case.claim.get("image", tokens)]))
    edges = copied(case.statement.get("circuit", {}).get("edges", [{}]))
    case.evidence = {
        "edge_necessity": {"redundant": draw.choice(edges)},
        "minimality": {"solving": draw.sample(edges, draw.randint(0, len(edges)))},
        "robustness": {"counterexample": {"input": tokens, "residual": point}},
        "constraint": {draw.choice(["counterexample", "example"]): {"input": point}},
        **{k: {"counterexample": point} for k in ("image_robustness", "vnnlib", "equal_programs")},
        **{
            k: {"counterexamples": [tokens, [draw.randrange(3), 1]][: draw.randint(1, 2)]}
            for k in ("equivalence", "invariance", "faithfulness", "accuracy", "decisions")
        },
    }[kind]


def precision(draw, case):
    if "network" not in case.statement or any("example" in key for key in case.evidence):
        raise KeyError("bits")
    case.evidence["bits"] = draw.choice([32, 40, 64, 128, 256])


def stretched_regions(draw, case):
    """The radius reaches epsilon, and the boxes may grow to hold it."""
    evidence = case.evidence
    radius = max(Fraction(case.claim["epsilon"]), nudged(draw, Fraction(evidence["radius"])))
    growth = (radius - Fraction(evidence["radius"])) * draw.choice([0, 1, 1, 2])
    evidence["radius"] = str(radius)
    evidence.pop("counterexample", None)
    for region in evidence["regions"]:
        for end, sign in (("lower", -1), ("upper", 1)):
            region[end] = [str(Fraction(x) + sign * growth) for x in region[end]]


def _nodes(tree):
    return [tree, *(node for child in tree["children"] for node in _nodes(child))]


@contextmanager
def _proofs(draw, case):
    """What holds trees of the proof rule: the evidence, or an exact leaf in the bulk file."""
    if "bulk" not in case.files:
        yield case.body["evidence"]
        return
    with case.trees() as trees:
        records = [r for tree in trees for node in _nodes(tree) for r in node["records"]]
        record = draw.choice([record for record in records if "exact" in record])
        yield (holder := [json.loads(record["exact"])])
        record["exact"] = json.dumps(holder[0])


def _rule_nodes(holder):
    found = places(holder, range(len(holder)))
    return [(h, key) for h, key in found if isinstance(h[key], dict) and _RULES & h[key].keys()]


def leaf(draw, case):
    with _proofs(draw, case) as holder:
        leaves = [h[key] for h, key in _rule_nodes(holder) if "core" in h[key]]
        node, roll = draw.choice(leaves), draw.random()
        at, names = draw.randrange(len(node["core"])), [n for x in leaves for n in x["core"]]
        if roll < 0.4:
            node["multipliers"][at] = str(nudged(draw, Fraction(node["multipliers"][at])))
        elif roll < 0.55:
            del node["core"][at], node["multipliers"][at]
        elif roll < 0.7:
            node["core"][at] = draw.choice(names)
        elif roll < 0.9:
            node["core"].append(draw.choice(names))
            node["multipliers"].append(str(nudged(draw, Fraction(0))))
        else:
            factor = draw.choice([0, -1, 3])
            node["multipliers"] = [str(Fraction(m) * factor) for m in node["multipliers"]]


def proof_tree(draw, case):
    """A subtree is moved, cut short, or put under an assumption that would close it."""
    with _proofs(draw, case) as holder:
        nodes, roll = _rule_nodes(holder), draw.random()
        (parent, key), other = draw.choice(nodes), draw.choice([h[k] for h, k in nodes])
        node, closed = parent[key], {"core": ["assumed"], "multipliers": ["1"]}
        variable = draw.choice(["X_0", "Y_0", "x[0]", "v1[0]", "left.n", "right.n"])
        terms = draw.choice([{}, {variable: draw.choice(["1", "-1", "1/2"])}])
        inequality = {"terms": terms, "at_most": draw.choice(["-1", "0", "1/2", "-99"])}
        inequality |= {flag: True for flag in ("strict", "integer") if draw.random() < 0.2}
        first, second = (copied(draw.choice([node, node, closed])) for _ in range(2))
        if roll < 0.2:
            parent[key] = copied(other)
        elif roll < 0.35:
            parent[key] = draw.choice([h[k] for h, k in _rule_nodes([node])])
        elif roll < 0.55:
            del parent[key]
        elif roll < 0.8:
            parent[key] = {"split": inequality, "name": "assumed", "holds": first, "fails": second}
        else:
            lemma = {"name": "assumed", "states": inequality, "proof": first}
            parent[key] = {"lemmas": [lemma], "then": second}


def invariant(draw, case):
    holder, key = draw.choice(_found(case, "invariant"))
    mutate(draw, holder, [key])


def record(draw, case):
    with case.trees() as trees:
        records = draw.choice(_nodes(draw.choice(trees)))["records"]
        mutate(draw, records, [draw.randrange(len(records))])


def steps(draw, case):
    with case.trees() as trees:
        nodes = _nodes(draw.choice(trees))
        records = draw.choice(nodes)["records"]
        known = [record for node in nodes for record in node["records"] if "layer" in record]
        new = {"layer": draw.randint(1, 5), "lower": [draw.randrange(2)], "upper": [0], "hints": []}
        at = draw.randrange(len(records))
        replaced = "layer" in records[at] and draw.random() < 0.6
        records[at : at + replaced] = draw.choice([[], [new], [copied(draw.choice([*known, new]))]])


def branch_tree(draw, case):
    with case.trees() as trees:
        if "image" in case.claim:
            raise KeyError("an image has only steps")
        nodes, roll = [node for tree in trees for node in _nodes(tree)], draw.random()
        node = draw.choice(nodes)
        neuron = [draw.randrange(4), draw.randrange(2)]
        if roll < 0.2:
            node.update(copied(draw.choice(nodes)))
        elif roll < 0.35:
            node.update(draw.choice(node["children"]))
        elif roll < 0.5:
            children = node["children"]
            node["children"] = draw.choice([children[::-1], children[1:], [children[0]] * 2])
        elif roll < 0.55:
            node.update(records=[{"empty": draw.randrange(2)}], children=[])
        elif roll < 0.75:
            at = str(nudged(draw, Fraction(draw.choice([0, 0, 1, -99, 99]))))
            empty = [[*neuron, draw.choice([-_UNIT, _UNIT])]]
            closed = {
                "records": [{"constraints": {}, "neurons": empty, "hints": []}],
                "children": [],
            }
            children = [copied(draw.choice([node, node, closed])) for _ in range(2)]
            node.update(records=[{"split": neuron, "at": at}], children=children)
        else:
            last = node["records"][-1]
            multiplier = draw.choice([-_UNIT, _UNIT, draw.randint(-_UNIT, _UNIT), 0])
            if roll < 0.87:
                last["neurons"].append([*neuron, multiplier])
            else:
                last["constraints"][f"c{draw.randint(1, 7)}"] = multiplier


def bulk_bytes(draw, case):
    data = bytearray(case.files["bulk"])
    at = draw.randrange(len(data))
    data[at : at + draw.choice([1, 1, 1, len(data)])] = draw.randbytes(draw.choice([0, 1, 1, 1]))
    case.files["bulk"] = bytes(data)


MUTATIONS = {
    anything: 1.5,
    dropped: 0.3,
    witness: 1.5,
    opposite: 0.5,
    precision: 0.5,
    stretched_regions: 3,
    leaf: 3,
    proof_tree: 3,
    invariant: 2,
    record: 4,
    steps: 3,
    branch_tree: 6,
    bulk_bytes: 0.5,
}
