"""What a page shows about a transformer."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from itertools import islice, zip_longest
from typing import Any

from nncert.report import figures, trees
from nncert.report.panels import Marked, Panel, floats, tree_panel
from nncheck.claims.subject import Subject
from nncheck.errors import BadInput, Imprecise
from nncheck.models.circuit import Circuit
from nncheck.specs.domain import Tokens
from nncheck.verdicts import Finding

_NARROW = 128
_SAMPLES = {True: 1024, False: 128}
"""Inputs whose margins are shown, by whether the model is narrow."""
_HEADS = 8
_COUNTEREXAMPLES = 5
_ROWS = 200


class TransformerPanels:
    def __init__(self, subject: Subject, claims: Sequence[tuple[Finding, Any]]) -> None:
        """Each claim comes with its evidence."""
        self._subject, self._claims = subject, claims
        self._figures = {key: value for f, _ in claims for key, value in f.figures.items()}
        self._narrow = subject.model.architecture.width <= _NARROW

    def all(self, probes: bool) -> Iterator[Panel]:
        yield from self._circuit()
        yield from self._programs()
        for number, (finding, evidence) in enumerate(self._claims, 1):
            yield from self._counterexamples(number, finding)
            if finding.kind == "robustness":
                yield from self._robustness(number, finding, evidence)
        yield from self._margin_panel()
        if probes and self._narrow:
            yield from self._probes()

    def _decided(self, tokens: Tokens, circuit: Circuit | None) -> str:
        try:
            decision = self._subject.decision(tokens, circuit)
        except Imprecise:
            return "in doubt"
        return "a tie" if decision is None else self._token(decision)

    def _token(self, token: int) -> str:
        return self._subject.shown([token]) if self._subject.vocabulary else str(token)

    def _circuit(self) -> Iterator[Panel]:
        subject, circuit, witnesses = self._subject, self._subject.circuit, {}
        if circuit is None:
            return
        for finding, evidence in self._claims:
            if (finding.kind, finding.verdict) == ("edge_necessity", "proved"):
                witnesses = {
                    f"{w['edge']['source']} -> {w['edge']['target']}": tuple(w["input"])
                    for w in evidence["witnesses"]
                }
        rows: list[list[object]] = [["", "edge", "witness", "decision", "once it is cut"]]
        for number, edge in enumerate(sorted(circuit)[:_ROWS], 1):
            rows.append(
                [number, edge, "redundant" * (str(edge) == self._figures.get("redundant_edge"))]
            )
            if tokens := witnesses.get(str(edge)):
                decisions = (self._decided(tokens, kept) for kept in (circuit, circuit - {edge}))
                rows[-1][2:] = [subject.shown(tokens), *decisions]
        if not witnesses:
            rows = [["", "edge", ""], *rows[1:]]
        caption = "Every other edge carries zero."
        caption += " On its witness, cutting an edge changes the decision." * bool(witnesses)
        yield Panel("The circuit", caption, figures.circuit_graph(sorted(circuit)), rows)

    def _programs(self) -> Iterator[Panel]:
        """On two inputs with different answers, if there are such."""
        subject, task = self._subject, self._subject.task
        programs = subject.model.architecture.programs
        used = {edge.source[2:] for edge in subject.circuit or () if edge.source.kind == "attn"}
        heads = [head for head in programs if subject.circuit is None or head in used][:_HEADS]
        known = [*self._margins] or list(islice(task.domain, 2 * bool(heads)))
        answer = task.answer if "reference" in task.programs else hash
        inputs = list({answer(tokens): tokens for tokens in known}.values())[:2]
        for layer, head in heads:
            program = programs[layer, head]
            caption = f"Its rule: {program}. Shown on {' and '.join(map(subject.shown, inputs))}."
            title = f"The program of attn_{layer}_h_{head}"
            yield Panel(title, caption, figures.attention_maps(program, inputs))

    @cached_property
    def _margins(self) -> dict[Tokens, Fraction]:
        """On a seeded sample. A whole wide model would take as long again as its check."""
        subject, task, found = self._subject, self._subject.task, {}
        if "margins" in self._figures:
            return dict(zip(task.domain, map(Fraction, self._figures["margins"]), strict=True))
        if "reference" not in task.programs or not (self._narrow or subject.circuit):
            return {}
        chosen = set(
            random.Random(0).sample(range(task.size), min(task.size, _SAMPLES[self._narrow]))
        )
        inputs = {tokens for place, tokens in enumerate(task.domain) if place in chosen}
        inputs |= set(map(tuple, self._figures.get("counterexamples", [])[:_COUNTEREXAMPLES]))
        inputs |= {tuple(self._figures.get("min_margin_at", ()))} - {()}
        for tokens in subject.prepared(sorted(inputs)):
            with suppress(Imprecise):
                lower, upper = next(subject.margins(tokens, subject.circuit, task.answer(tokens)))
                found[tokens] = (lower + upper) / 2
        return found

    def _margin_panel(self) -> Iterator[Panel]:
        if count := len(self._margins):
            size, least = self._subject.task.size, self._figures.get("min_margin")
            which = f"all {size}" if count == size else f"a sample of {count} of the {size}"
            caption = f"The right logit minus its best rival's, on {which} inputs."
            caption += f" The checked lower bound on all is {least}." * bool(least)
            figure = figures.margin_histogram(floats(self._margins.values()))
            yield Panel("Margins", caption, figure, measured=True)

    def _beside(self, tokens: Tokens, other: Tokens | None) -> list[object]:
        subject, task = self._subject, self._subject.task
        words = [
            (self._token(a), a != b)
            for a, b in zip_longest(tokens, other or tokens)
            if a is not None
        ]
        answer = self._token(task.answer(tokens)) if "reference" in task.programs else ""
        return [Marked(words), answer, self._decided(tokens, subject.circuit)]

    def _counterexamples(self, number: int, finding: Finding) -> Iterator[Panel]:
        failing = list(map(tuple, finding.figures.get("counterexamples", [])))
        if finding.verdict != "refuted" or finding.kind == "robustness" or not failing:
            return
        passing = [
            tokens
            for tokens, margin in self._margins.items()
            if margin > 0 and tokens not in failing
        ]
        rows: list[list[object]] = [["", "tokens", "reference", "decision"]]
        for k, tokens in enumerate(failing[:_COUNTEREXAMPLES]):
            if finding.kind == "invariance":
                rows.append(["counterexample", *self._beside(tokens, failing[k - 1])])
                continue
            near = min(
                passing, key=lambda x: sum(a != b for a, b in zip_longest(x, tokens)), default=None
            )
            rows.append(["counterexample", *self._beside(tokens, near)])
            rows += [["a near input that is right", *self._beside(near, tokens)]] if near else []
        caption = f"{min(len(failing), _COUNTEREXAMPLES)} of those found."
        caption += " Tokens that differ are marked." * (
            bool(passing) or finding.kind == "invariance"
        )
        yield Panel(f"Counterexamples to claim {number}", caption, table=rows)

    def _robustness(self, number: int, finding: Finding, evidence: Any) -> Iterator[Panel]:
        subject = self._subject
        if "counterexample_distance" in finding.figures:
            tokens = tuple(evidence["counterexample"]["input"])
            residual = next(
                subject.answers(tokens, subject.circuit, lambda output: output.residual)
            )
            original = floats(Fraction(value, residual.denominator) for value in residual.values)
            caption = (
                f"On {subject.shown(tokens)}, a change of "
                f"{finding.figures['counterexample_distance']} undoes the decision."
            )
            figure = figures.residuals(original, floats(evidence["counterexample"]["residual"]))
            yield Panel(f"The nearest counterexample for claim {number}", caption, figure)
        if "min_radius" in finding.figures:
            proofs = [region["proof"] for region in evidence.get("regions", [])]
            what = f"One tree for each box of residuals, side by side. Boxes: {len(proofs)}. "
            yield from tree_panel(number, what, trees.json_nodes(proofs))

    def _probes(self) -> Iterator[Panel]:
        from nncert.circuits.probes import fit_probes

        with suppress(BadInput):  # there is no register that varies, or too few inputs
            found = fit_probes(self._subject.model, self._subject.task, 0, "cpu")
            rows = [[*probe[:2], *(f"{score:.3f}" for score in probe[2:])] for probe in found]
            caption = (
                "How well a linear map reads each register of the reference from the whole model, "
                "on held-out prefixes. The control shuffles the values within each position."
            )
            headings = ["register", "after", "R²", "control", "exact", "control"]
            yield Panel("Probes", caption, table=[headings, *rows[:_ROWS]], measured=True)
