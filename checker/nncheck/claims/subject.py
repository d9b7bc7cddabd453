"""What claims are about: a model or one of its circuits, on a task."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import TypeVar

from nncheck import limits
from nncheck.arithmetic.vectors import EXACT, LADDER, Interval, Precision, Vector
from nncheck.errors import Imprecise, Rejected
from nncheck.formats.fields import Field
from nncheck.models.circuit import Circuit, show_edges
from nncheck.models.evaluator import Evaluator, Output
from nncheck.models.model import Model
from nncheck.specs.domain import Tokens, parse_input, show, show_set
from nncheck.specs.task import Task

T = TypeVar("T")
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


def refine(question: Callable[[Precision], T]) -> Iterator[T]:
    """The answers at rising precision. Every one of them is true; later ones are tighter."""
    cause, answered = None, False
    for precision in LADDER:
        try:
            answer = question(precision)
        except Imprecise as problem:
            cause = cause if precision is EXACT else str(problem)
        else:
            answered = True
            yield answer
    if not answered:
        raise Imprecise(f"{cause} at the precision limit")


class Subject:
    def __init__(
        self, model: Model, task: Task, circuit: Circuit | None, base: Model | None = None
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
        self.evaluator = lru_cache(maxsize=4 * len(LADDER))(self._evaluator)
        self.output = lru_cache(maxsize=4 * len(LADDER))(self._output)  # claims share a pass

    def _evaluator(self, circuit: Circuit | None, precision: Precision) -> Evaluator:
        return Evaluator(self.model, circuit, self.task.candidates, precision)

    def _output(self, tokens: Tokens, circuit: Circuit | None, precision: Precision) -> Output:
        return self.evaluator(circuit, precision)(tokens)

    def answers(
        self, tokens: Tokens, circuit: Circuit | None, question: Callable[[Output], T]
    ) -> Iterator[T]:
        return refine(lambda precision: question(self.output(tokens, circuit, precision)))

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

    def describe(self) -> dict[str, list[str]]:
        model, task = self.model, self.task
        setting = {
            "model": [
                *model.architecture.describe(),
                *model.remarks(),
                f"weights sha256 {model.weights.sha256}",
                f"description sha256 {model.description.sha256}",
            ],
            "numbers": ["real arithmetic on the exact values of the weights, not float32"],
        }
        if self.base:
            files = {"weights": self.base.weights, "description": self.base.description}
            setting["base model"] = [f"{role} sha256 {file.sha256}" for role, file in files.items()]
        if self.circuit is not None:
            setting["circuit"] = [show_edges(self.circuit), "every other edge carries zero"]
            setting["circuit"] += [
                f"{node} reads raw token ids by its program, a route that no cut removes"
                for node in sorted({edge.source for edge in self.circuit})
                if node.kind == "attn" and (node.layer, node.head) in model.architecture.programs
            ]
        setting["domain"] = [f"{task.size} inputs:", *task.domain.describe()]
        setting["decision"] = [f"the strictly largest logit among {show_set(task.candidates)}"]
        return setting | {name: program.syntax.lines for name, program in task.programs.items()}
