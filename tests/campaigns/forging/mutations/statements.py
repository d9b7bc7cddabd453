"""Changes to what a certificate says."""

import re
from fractions import Fraction

from campaigns.forging.mutations.values import mutate, reworded

_NODES = ["emb", "attn_0_h_0", "attn_0_h_1", "mlp_0", "logits"]
_FIGURES = ("epsilon", "label", "at_least", "at_most", "decisions", "clip", "image", "alphabet")


def claim(draw, case):
    mutate(draw, case.statement["claims"], [draw.randrange(len(case.statement["claims"]))])


def figure(draw, case):
    keys = [key for key in _FIGURES if key in case.claim]
    mutate(draw, case.claim, [draw.choice(keys)])


def epsilon(draw, case):
    """Across the boundary, by more or less."""
    change = Fraction(draw.choice([1, 1, 1, -1]), 2 ** draw.choice([1, 2, 3, 4, 5, 6, 7, 8, 9]))
    case.claim["epsilon"] = str(Fraction(case.claim["epsilon"]) * (1 + change))


def normalisation(draw, case):
    size = len(case.claim["image"])
    case.claim.setdefault("normalisation", {"mean": ["0"] * size, "std": ["1"] * size, "axis": 1})
    mutate(draw, case.claim, ["normalisation"])


def arithmetic(draw, case):
    """A proof about the reals is passed off as one about float32, or the other way round."""
    if "onnx" not in case.files or "contract" in case.statement:
        raise KeyError("arithmetic")
    types = [b" float32 ", b" real "]
    if not case.statement.pop("arithmetic", None):
        case.statement["arithmetic"], types = "float32", types[::-1]
    if "query" in case.files:
        case.files["query"] = case.files["query"].replace(*types)


def claim_list(draw, case):
    """Claims are repeated, dropped or moved, with their evidence or without."""
    count = len(case.statement["claims"])
    order = [draw.randrange(count) for _ in range(draw.randint(max(count - 1, 1), count + 1))]
    case.statement["claims"] = [dict(case.statement["claims"][k]) for k in order]
    order = order if draw.random() < 0.7 else draw.sample(order, len(order))
    case.body["evidence"] = [case.body["evidence"][k] for k in order]


def domain(draw, case):
    task, roll = case.statement["task"], draw.random()
    if roll < 0.4:
        tokens = [draw.randrange(3) for _ in range(draw.randint(1, 3))]
        task["domain"].setdefault("inputs", []).append(tokens)
    elif roll < 0.5:
        test = f"{draw.choice(['==', '!=', '<', '>'])} {draw.randrange(4)}"
        lines = ["n = 0", "for t in tokens:", "    n += t", f"return 1 if n {test} else 0"]
        task["domain"]["filter"] = lines
    else:
        mutate(draw, task, ["domain"])


def candidates(draw, case):
    case.statement["task"]["candidates"] = draw.sample(range(3), draw.choice([1, 2, 2, 3, 3, 3]))


def _lines(draw, lines, whole_numbers):
    if draw.random() < 0.1:
        i, j = draw.randrange(len(lines)), draw.randrange(len(lines))
        lines[i : i + 1] = draw.choice([[], [lines[j]], [lines[i], lines[j]]])
    else:
        at = draw.choice([k for k, line in enumerate(lines) if not line.startswith("for ")])
        lines[at] = reworded(draw, lines[at], whole_numbers, " ".join(lines))


def program(draw, case):
    tables = [case.statement.get("task", {}), *case.statement["claims"]]
    keys = ("reference", "invariance", "left", "right")
    _lines(draw, draw.choice([t[key] for t in tables for key in keys if key in t]), True)


def circuit(draw, case):
    statement, roll = case.statement, draw.random()
    if "model" not in statement:
        raise KeyError("only a model has circuits")
    edges = statement.setdefault("circuit", {"ablation": "zero", "edges": []})["edges"]
    if roll < 0.45 or not edges:
        source, target = (_NODES[k] for k in sorted(draw.sample(range(len(_NODES)), 2)))
        edges.append({"source": source, "target": target})
    elif roll < 0.55:
        del statement["circuit"]
    else:
        mutate(draw, statement["circuit"], ["edges"])


def layers(draw, case):
    mutate(draw, case.statement["network"], ["layers"])


def contract(draw, case):
    lines = case.statement["contract"]
    body = lines[2:]
    _lines(draw, body, False)
    lines[2:] = body


def constraint(draw, case):
    stated = draw.choice(case.statement["claims"])
    text, roll = stated["states"], draw.random()
    if roll < 0.05:
        text = text.removeprefix("exists ") if "exists" in text else f"exists {text}"
    elif roll < 0.1:
        text = re.sub(r"^(exists |)(.*)", r"\1not (\2)", text)
    else:
        text = reworded(draw, text, False, " ".join(case.statement["contract"]))
    stated["states"] = text


def query(draw, case):
    head, mark, rest = case.files["query"].decode().partition("(assert")
    lines, roll = (mark + rest).splitlines(), draw.random()
    at = draw.randrange(len(lines))
    if roll < 0.03:
        head = reworded(draw, head, True)
    elif roll < 0.08:
        lines[at] = f"(assert (not {lines[at][8:]})"
    elif roll < 0.16:
        lines[at] = f"(assert (or {lines[at][8:-1]} {draw.choice(lines)[8:]})"
    else:
        _lines(draw, lines, False)
    case.files["query"] = (head + "\n".join(lines)).encode()


MUTATIONS = {
    claim: 0.5,
    figure: 3,
    epsilon: 5,
    normalisation: 1,
    arithmetic: 1,
    claim_list: 0.3,
    domain: 1.5,
    candidates: 0.4,
    program: 1.5,
    circuit: 1,
    layers: 4,
    contract: 2,
    constraint: 6,
    query: 9,
}
