"""A seed of the forging campaign, with handles on the parts that tests forge."""

import json
from contextlib import contextmanager

from onnx import numpy_helper

from campaigns.forging.cases import Case, seed, seed_names
from campaigns.forging.mutations.values import places
from campaigns.forging.oracles import kind_of, opinion
from support import expect

_WITH_TREE = {"robustness": "proved/hidden", "constraint": "proved/tree"}
_WITH_TREE |= dict.fromkeys(["vnnlib", "float32 vnnlib"], "proved/exact")


def nodes(tree):
    return [tree, *(node for child in tree["children"] for node in nodes(child))]


class Forged(Case):
    """It starts as a proof. One about a network has an ONNX file and a bulk file."""

    def __init__(self, kind):
        self.kind, self.judged = kind, 0
        self.load("proved/branches" if kind == "constraint" else "proved")

    def load(self, form):
        """Start again, from this kind's first seed whose name goes on so."""
        case = seed(next(n for n in seed_names() if n.startswith(f"{self.kind}/{form}")))
        assert kind_of(case.statement, case.claim) == self.kind
        self.body, self.files = case.body, case.files
        return self

    def require(self, report, verdict, reason=""):
        self.judged += 1
        expect(report, verdict, reason)
        assert verdict == "proved" or not report.claims or report.claims[-1].verdict != "proved"
        return report

    def expect(self, verdict, reason="", **options):
        """With the hashes pinned anew, so that the forgery reaches the mathematics."""
        return self.require(self.pin().check(**options), verdict, reason)

    def is_false(self):
        """By the campaign's oracle."""
        return opinion(self.pin(), -1).truth({}) == (False, True)

    @property
    def task(self):
        return self.statement["task"]

    @property
    def pins(self):
        return self.statement.get("model", self.statement.get("network"))

    @property
    def link(self):
        """The claim about programs."""
        return self.statement["claims"][0]

    def rewrite(self, old, new):
        """In the query, or in the contract and its constraints."""
        if "query" in self.files:
            assert old.encode() in self.files["query"]
            self.files["query"] = self.files["query"].replace(old.encode(), new.encode())
        else:
            text = json.dumps(self.statement)
            assert old in text
            self.body["statement"] = json.loads(text.replace(old, json.dumps(new)[1:-1]))

    def variable(self, side, index):
        if self.kind == "constraint":
            return f"{side.lower()}[{index}]"
        return f"{side}[{index}]" if b"version" in self.files["query"] else f"{side}_{index}"

    def add_assertion(self, text):
        """`text` has X0, X1 and Y0 for the query's variables."""
        for name in ("X0", "X1", "Y0"):
            text = text.replace(name, self.variable(*name))
        self.files["query"] += f"(assert {text})".encode()

    @contextmanager
    def architecture(self):
        with self.description() as description:
            yield description["architecture"]

    @contextmanager
    def initializers(self):
        with self.onnx() as model:
            stored = model.graph.initializer
            yield (arrays := [numpy_helper.to_array(tensor).copy() for tensor in stored])
            for tensor, array in zip(stored, arrays, strict=True):
                tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))

    @contextmanager
    def records(self):
        """Those of the last claim's tree in the bulk file."""
        with self.trees() as trees:
            yield [record for node in nodes(trees[-1]) for record in node["records"]]

    @contextmanager
    def proof(self):
        """Start again from a seed with a tree of the proof rule, and give that tree's nodes."""
        self.load(_WITH_TREE.get(self.kind, "proved"))

        def below(holder):
            found = (h[key] for h, key in places(holder, [0]))
            return [n for n in found if isinstance(n, dict) and {"core", "then", "holds"} & set(n)]

        if "bulk" not in self.files:
            yield below(self.body["evidence"])
            return
        with self.records() as (record,):
            yield below(holder := [json.loads(record["exact"])])
            record["exact"] = json.dumps(holder[0])

    def tie(self, rival=1):
        """Give a rival the logit of token 0, on every input."""
        with self.tensors() as tensors:
            for part in ("weight", "bias"):
                tensors[f"unembedding.{part}"][rival] = tensors[f"unembedding.{part}"][0]
