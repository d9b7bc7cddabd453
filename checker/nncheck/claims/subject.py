"""What claims are about: a model or one of its circuits, on a task."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import TypeVar

from nncheck import limits
from nncheck.arithmetic.vectors import EXACT, LADDER, Interval, Precision, Vector
from nncheck.errors import Imprecise, Rejected
from nncheck.formats.fields import Field
from nncheck.formats.vocabulary import Vocabulary
from nncheck.models.circuit import Circuit, show_edges
from nncheck.models.demand import demand
from nncheck.models.evaluator import Evaluator, Output
from nncheck.models.model import Model
from nncheck.specs.domain import Tokens, parse_input, show, show_set
from nncheck.specs.task import Task
from nncheck.verdicts import REAL

T = TypeVar("T")
_WIDE = 256
_FIRST_BYTES, _STAGE_BITS, _MOST_BITS = 9, 24, 1536
_ENOUGH_BITS = 56
_PREPARED_NUMBERS = 2**21
"""Prefixes times layers times the width, for the inputs that are prepared together."""
_SHOWN_PROMPTS = 8
Decision = int | None
"""A candidate's token, or None for a tie."""


def margin(logits: Vector, index: int) -> Interval:
    """One logit minus the best of the others. Each of the two moves by at most the radius."""
    values = logits.values
    rival = max([*values[:index], *values[index + 1 :]])
    return logits.around(values[index] - rival, 2 * logits.radius)


def is_positive(number: Interval) -> bool:
    if number.lower <= 0 < number.upper:
        raise Imprecise("an enclosure holds a tie")
    return number.lower > 0


def _ladder(model: Model, circuit: Circuit | None) -> Sequence[Precision]:
    """Any precisions are sound. A wide model's radius grows by some bits with each stage, and a
    pass through it is costly, so it starts where that leaves enough."""
    if model.architecture.width < _WIDE:
        return LADDER
    edges = model.graph.all_edges() if circuit is None else model.graph.live(circuit)
    bits = 8 * (_FIRST_BYTES + len({edge.target.stage for edge in edges}) * _STAGE_BITS // 8)
    return [*map(Precision, sorted({min(bits * k, _MOST_BITS) for k in (1, 2, 4)})), EXACT]


class Subject:
    def __init__(
        self,
        model: Model,
        task: Task,
        circuit: Circuit | None,
        base: Model | None = None,
        vocabulary: Vocabulary | None = None,
    ) -> None:
        """`base` is a model that this one is to be compared with."""
        architecture = model.architecture
        task.require_fit(architecture.vocabulary, architecture.context, architecture.outputs)
        heads = architecture.layers * architecture.heads * (architecture.head_width + 2)
        if heads * task.domain.longest**2 > limits.ATTENTION:
            task.field.fail(
                f"attention on its longest input is over the limit of {limits.ATTENTION}"
            )
        self.model, self.task, self.circuit = model, task, circuit
        self.base, self.model_name = base, "edited model" if model.edited else "model"
        self.name = f"the {self.model_name}" if circuit is None else "the circuit"
        self.name += " of the edited model" * (model.edited and circuit is not None)
        self.ladder, self.vocabulary = _ladder(model, circuit), vocabulary
        self._whole_ladder = self.ladder if circuit is None else _ladder(model, None)
        self.evaluator = lru_cache(maxsize=4 * len(LADDER))(self._evaluator)
        self.output = lru_cache(maxsize=4 * len(LADDER))(self._output)  # claims share a pass

    def refine(self, question: Callable[[Precision], T], whole: bool = False) -> Iterator[T]:
        """The answers at rising precision. Every one of them is true; later ones are tighter."""
        cause, answered = None, False
        for precision in self._whole_ladder if whole else self.ladder:
            try:
                answer = question(precision)
            except Imprecise as problem:
                cause = cause if precision is EXACT else str(problem)
            else:
                answered = True
                yield answer
        if not answered:
            raise Imprecise(f"{cause} at the precision limit")

    def prepared(self, inputs: Iterable[Tokens]) -> Iterator[Tokens]:
        """The same inputs. For a wide model, each group is worked out before it is handed on."""
        architecture, waiting = self.model.architecture, list(inputs)
        if architecture.width < _WIDE or not architecture.causal:
            yield from waiting
            return
        while waiting:
            count = len(waiting)
            while count > 1 and self._numbers(waiting[:count]) > _PREPARED_NUMBERS:
                count //= 2
            group, waiting = waiting[:count], waiting[count:]
            for precision in self.ladder[:-1]:
                with suppress(Imprecise):
                    residuals = self.evaluator(self.circuit, precision).prepare(group)
                    if all(r.radius << _ENOUGH_BITS < r.denominator for r in residuals):
                        break
            yield from group

    def _numbers(self, inputs: Sequence[Tokens]) -> int:
        """Roughly what preparing them keeps, or what their plan alone would."""
        architecture, prefixes = self.model.architecture, sum(len(x) ** 2 for x in inputs)
        if prefixes > _PREPARED_NUMBERS:
            return prefixes
        reads = demand(self.model, self.circuit, inputs)[1]
        stages = {(node.layer, tokens) for node, own in reads.items() for tokens in own}
        inner = architecture.heads * architecture.head_width
        return len(stages) * max(architecture.width, inner, architecture.mlp_width // 4)

    def shown(self, tokens: Sequence[int]) -> str:
        return self.vocabulary.text(tokens) if self.vocabulary else show(tokens)

    def _evaluator(self, circuit: Circuit | None, precision: Precision) -> Evaluator:
        return Evaluator(self.model, circuit, self.task.candidates, precision)

    def _output(self, tokens: Tokens, circuit: Circuit | None, precision: Precision) -> Output:
        return self.evaluator(circuit, precision)(tokens)

    def answers(
        self, tokens: Tokens, circuit: Circuit | None, question: Callable[[Output], T]
    ) -> Iterator[T]:
        return self.refine(
            lambda precision: question(self.output(tokens, circuit, precision)), circuit is None
        )

    def decide(self, logits: Vector) -> Decision:
        """The candidate strictly above all others. If the largest is not, then none is."""
        index = logits.values.index(max(logits.values))
        lead = margin(logits, index)
        return self.task.candidates[index] if is_positive(lead) else None

    def decision(self, tokens: Tokens, circuit: Circuit | None) -> Decision:
        return next(self.answers(tokens, circuit, lambda output: self.decide(output.logits)))

    def margins(self, tokens: Tokens, circuit: Circuit | None, token: int) -> Iterator[Interval]:
        index = self.task.index[token]
        return self.answers(tokens, circuit, lambda output: margin(output.logits, index))

    def wins(self, tokens: Tokens, circuit: Circuit | None, token: int) -> bool:
        """Whether this candidate is the decision. It may clearly lose while two others tie."""
        index = self.task.index[token]
        return next(self.answers(tokens, circuit, lambda o: is_positive(margin(o.logits, index))))

    def is_right(self, tokens: Tokens, circuit: Circuit | None) -> bool:
        return self.wins(tokens, circuit, self.task.answer(tokens))

    def member(self, field: Field) -> Tokens:
        """An input that the evidence names. Outside the domain it would show nothing."""
        tokens = parse_input(field)
        if tokens not in self.task.domain:
            raise Rejected(f"input {show(tokens)}: it is not in the domain")
        return tokens

    def describe(self, whole: bool = False) -> dict[str, list[str]]:
        model, task = self.model, self.task
        setting = {
            "model": [
                *model.architecture.describe(),
                *model.remarks(),
                f"weights sha256 {model.weights.sha256}",
                f"description sha256 {model.description.sha256}",
            ],
            "numbers": REAL,
        }
        if self.base:
            files = {"weights": self.base.weights, "description": self.base.description}
            setting["base model"] = [f"{role} sha256 {file.sha256}" for role, file in files.items()]
            setting["base model"] += [*self.base.architecture.describe(), *self.base.remarks()]
        if self.circuit is not None:
            setting["circuit"] = [show_edges(self.circuit), "every other edge carries zero"]
            setting["circuit"] += [
                f"{node} reads raw token ids by its program, a route that no cut removes"
                for node in sorted({edge.source for edge in self.circuit})
                if node.kind == "attn" and (node.layer, node.head) in model.architecture.programs
            ]
        setting["domain"] = [f"{task.size} inputs:", *task.domain.describe(whole)]
        setting["decision"] = [f"the strictly largest logit among {show_set(task.candidates)}"]
        if self.vocabulary:
            prompts = map(self.shown, islice(task.domain, _SHOWN_PROMPTS))
            setting["as text"] = [
                f"by the vocabulary with sha256 {self.vocabulary.file.sha256}",
                *prompts,
            ]
            setting["as text"] += ["--prompts shows them all"] * (task.size > _SHOWN_PROMPTS)
            if len(task.candidates) <= _SHOWN_PROMPTS:
                setting["decision"] += [f"{c} is {self.shown([c])}" for c in task.candidates]
        return setting | {name: program.syntax.lines for name, program in task.programs.items()}
