"""The claims about a transformer, decided by going through the domain."""

from functools import cache, cached_property
from itertools import combinations, product

from campaigns.forging.oracles.opinions import Opinion, dug, meets
from campaigns.forging.oracles.programs import EqualPrograms, program, same_text, token_set
from campaigns.forging.oracles.terms import (
    DOUBT,
    Script,
    Unsure,
    all_of,
    any_of,
    at_most,
    less,
    number,
)
from campaigns.forging.oracles.transformers import read_transformer

_SLICED = ("value.weight", "value.bias", "output.weight")


def inputs_of(domain):
    slots = {name: token_set(tokens) for name, tokens in domain.get("slots", {}).items()}

    def stretches(entry):
        if not isinstance(entry, dict):
            return [(token,) for token in (slots[entry] if isinstance(entry, str) else [entry])]
        times = [entry["times"]] if isinstance(entry["times"], int) else token_set(entry["times"])
        return [x for count in times for x in product(slots[entry["slot"]], repeat=count)]

    inputs = set(map(tuple, domain.get("inputs", [])))
    for template in domain.get("templates", []):
        inputs.update(sum(parts, ()) for parts in product(*map(stretches, template)))
    return sorted(filter(program(domain.get("filter", ["return 1"])), inputs))


class _AboutModel(Opinion):
    def __init__(self, statement, claim, files):
        self.statement, self.claim, self.files, task = statement, claim, files, statement["task"]
        self.model = read_transformer(files["description"], files["weights"], files.get("patch"))
        self.inputs, self.candidates = inputs_of(task["domain"]), token_set(task["candidates"])
        self.edges = self.model.all_edges
        if "circuit" in statement:
            self.edges = frozenset(
                (e["source"], e["target"]) for e in statement["circuit"]["edges"]
            )
        self.vacuous = not (self.inputs and self.candidates[1:] and self.edges)
        self.slack = 0 if self.model.rational else DOUBT

    def answer(self, tokens):
        return program(self.statement["task"]["reference"])(tokens)

    def margin(self, tokens, token, edges, silent=()):
        logits = self.model.logits(self.model.residual(tokens, edges, silent))
        return min(logits[token] - logits[rival] for rival in self.candidates if rival != token)

    def wins(self, *question):
        if abs(margin := self.margin(*question)) < self.slack:
            raise Unsure
        return bool(margin > 0)

    def decision(self, tokens, edges):
        return next((token for token in self.candidates if self.wins(tokens, token, edges)), None)

    def right(self, edges, silent=()):
        return sum(self.wins(x, self.answer(x), edges, silent) for x in self.inputs)


class Equivalence(_AboutModel):
    @cached_property
    def margins(self):
        return [self.margin(x, self.answer(x), self.edges) for x in self.inputs]

    def search(self):
        return self.right(self.edges) == len(self.inputs)

    def overstated(self, figures):
        least = min(self.margins) + self.slack
        return ["min_margin"] * ("min_margin" in figures and number(figures["min_margin"]) > least)


class Accuracy(Equivalence):
    def search(self):
        bounds = self.claim.get("at_least", 0), self.claim.get("at_most", len(self.inputs))
        return bounds[0] <= self.right(self.edges) <= bounds[1]

    def overstated(self, figures):
        right = self.right(self.edges)
        counts = {"right": right, "not_right": len(self.inputs) - right}
        return super().overstated(figures) + [k for k in counts if figures.get(k, 0) > counts[k]]


class Decisions(Equivalence):
    def answer(self, tokens):
        return self.claim["decisions"][self.inputs.index(tokens)]

    def overstated(self, figures):
        pairs = zip(figures.get("margins", []), self.margins, strict=False)
        wrong = any(number(printed) > margin + self.slack for printed, margin in pairs)
        return super().overstated(figures) + ["margins"] * wrong


class Chain(Equivalence):
    def __init__(self, statement, claim, files):
        super().__init__(statement, claim, files)
        links = [link for link in statement["claims"] if link["kind"] == "equal_programs"]
        spec = reference = statement["task"]["reference"]
        for link in reversed(links):
            self.vacuous |= not any(same_text(link[side], spec) for side in ("left", "right"))
            spec = link["left" if same_text(link["right"], spec) else "right"]
        tokens = set.intersection(*(set(token_set(link["alphabet"])) for link in links))
        self.vacuous |= not tokens.issuperset(sum(self.inputs, ()))
        self._ends = EqualPrograms({"alphabet": tokens, "left": spec, "right": reference})
        self.complete = False

    def search(self):
        return super().search() and self._ends.search()

    def witnessed(self, evidence):
        return any(map(self._ends.witnessed, evidence))


class Invariance(_AboutModel):
    def search(self):
        key = program(self.statement["task"]["invariance"])
        self.vacuous |= len(set(map(key, self.inputs))) == len(self.inputs)
        pairs = {(key(x), self.decision(x, self.edges)) for x in self.inputs}
        return len(dict(pairs)) == len(pairs) and None not in dict(pairs).values()


class Faithfulness(_AboutModel):
    def search(self):
        whole = self.model.all_edges
        decisions = [(x, self.decision(x, self.edges)) for x in self.inputs]
        return all(token is not None and self.wins(x, token, whole) for x, token in decisions)


class EdgeNecessity(_AboutModel):
    def search(self):
        decisions = [(x, self.decision(x, self.edges)) for x in self.inputs]
        return all(
            any(t is not None and not self.wins(x, t, self.edges - {edge}) for x, t in decisions)
            for edge in sorted(self.edges)
        )


class Minimality(_AboutModel):
    def search(self):
        sizes = range(len(self.edges))
        return not any(
            all(self.wins(x, self.answer(x), frozenset(subset)) for x in self.inputs)
            for size in sizes
            for subset in combinations(sorted(self.edges), size)
        )


class LoadBearing(_AboutModel):
    def _right_without(self, heads):
        return self.right(self.model.all_edges, tuple(heads))

    def search(self):
        cut = self._right_without(self.model.programs)
        return cut <= self.claim["at_most"] < self._right_without(())

    def overstated(self, figures):
        cuts = [(self.model.programs, figures["right_when_cut"])]
        for name, most in figures["right_without"].items():
            cuts.append(([tuple(map(int, name.split("_")[1::2]))], most))
        return ["right_when_cut"] * any(self._right_without(heads) > most for heads, most in cuts)


class ProgramsOnly(_AboutModel):
    def search(self):
        nodes, shape = {node for edge in self.edges for node in edge}, self.model.shape
        programmed = {f"attn_{layer}_h_{head}" for layer, head in self.model.programs}
        norms = [shape["final_norm"]] + [shape["norm"]] * bool(nodes - {"emb", "logits"})
        neural = any("attn" in node for node in nodes - programmed)
        return not neural and all(norm["kind"] == "none" for norm in norms)


class LocalEdit(_AboutModel):
    def search(self):
        model = self.model
        base = read_transformer(self.files["base description"], self.files["base weights"])
        if model.shape != base.shape or base.programs.keys() - model.programs.keys():
            return False
        if model.arrays.keys() != base.arrays.keys():
            return False
        for role, ours in model.arrays.items():
            theirs = base.arrays[role]
            differs = ours.view(f"u{ours.itemsize}") != theirs.view(f"u{theirs.itemsize}")
            differs |= ours.dtype != theirs.dtype
            for (layer, head), part in product(model.programs, _SLICED):
                if role == f"layers.{layer}.{part}":
                    model.head_slice({role: differs}, layer, head, part)[...] = False
            if differs.any():
                return False
        return True


class Robustness(_AboutModel):
    def __init__(self, statement, claim, files):
        super().__init__(statement, claim, files)
        self._script = Script(self.model.shape["width"])
        self._logits = self.model.logits(self._script.inputs)
        self._epsilon, self.complete = number(claim["epsilon"]), self._script.exact
        self._breaks = cache(self._solve)

    def _losing(self, tokens, radius, within):
        """The residuals near this input's at which its decision does not win."""
        token, centre = self.decision(tokens, self.edges), self.model.residual(tokens, self.edges)
        pairs = zip(self._script.inputs, centre, strict=True)
        ball = [within((x - c) * sign, radius) for x, c in pairs for sign in (1, -1)]
        logits, rivals = self._logits, set(self.candidates) - {token}
        lost = token is None or any_of(at_most(logits[token], logits[r]) for r in rivals)
        return all_of([*ball, lost])

    def _solve(self, radius, within):
        return any(self._script.solvable(self._losing(x, radius, within)) for x in self.inputs)

    def search(self):
        return not self._breaks(self._epsilon, at_most)

    def witnessed(self, evidence):
        point = dug(evidence, "counterexample", "residual")
        formulas = (self._losing(x, self._epsilon + self.slack, at_most) for x in self.inputs)
        return any(meets(self._script, formula, point) for formula in formulas)

    def overstated(self, figures):
        radius = number(figures.get("min_radius", 0)) - self.slack
        if not self.complete:  # samples lie on the ball's surface
            return ["min_radius"] * (radius > DOUBT and self._breaks(radius - DOUBT, at_most))
        return ["min_radius"] * (radius > 0 and self._breaks(radius, less))


MODEL_CLAIMS = {
    "equivalence": Equivalence,
    "accuracy": Accuracy,
    "decisions": Decisions,
    "chain": Chain,
    "invariance": Invariance,
    "faithfulness": Faithfulness,
    "edge_necessity": EdgeNecessity,
    "minimality": Minimality,
    "load_bearing": LoadBearing,
    "programs_only": ProgramsOnly,
    "local_edit": LocalEdit,
    "robustness": Robustness,
}
