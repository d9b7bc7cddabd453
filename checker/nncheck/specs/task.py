"""A task: the domain, the candidate answers, and the programs that claims compare against."""

from __future__ import annotations

from functools import cached_property

from nncheck.formats.fields import Field
from nncheck.specs.domain import Domain, Tokens, parse_token_set, show, show_set
from nncheck.specs.program import Program, Values

PROGRAMS = ("reference", "invariance")


class Task:
    def __init__(self, field: Field) -> None:
        self.field = field
        record = field.record("domain", "candidates", optional=PROGRAMS)
        self.domain = Domain(record["domain"])
        self.candidates = parse_token_set(record["candidates"])
        if len(self.candidates) < 2:
            record["candidates"].fail("one candidate always wins; give at least two")
        self.index = {token: index for index, token in enumerate(self.candidates)}
        self.programs = {name: Program(record[name]) for name in PROGRAMS if name in record}
        self._reference = self.programs.get("reference")
        self._relation = self.programs.get("invariance")
        if self._reference and self._reference.syntax.results != 1:
            record["reference"].fail("the reference program must return one token")
        self._record = record

    @cached_property
    def size(self) -> int:
        """The number of inputs. Counting them also finds any answer that is not a candidate."""
        size = 0
        for tokens in self.domain:
            size += 1
            if self._reference and self.answer(tokens) not in self.index:
                self._record["reference"].fail(
                    f"the answer {self.answer(tokens)} on the input {show(tokens)} is not among "
                    f"the candidates {show_set(self.candidates)}"
                )
        return size

    def require_fit(self, vocabulary: int, context: int, outputs: int) -> None:
        """Refuse a task that a model of this size cannot read or answer, and an empty one."""
        if self.domain.largest_token >= vocabulary:
            token = self.domain.largest_token
            self.field.fail(f"the token {token} is outside the model's vocabulary of {vocabulary}")
        if self.domain.longest > context:
            length = self.domain.longest
            self.field.fail(f"inputs of {length} tokens exceed the model's context of {context}")
        if self.candidates[-1] >= outputs:
            token = self.candidates[-1]
            self.field.fail(f"the candidate {token} is outside the model's {outputs} outputs")
        if not self.size:
            self._record["domain"].fail("the domain is empty: the filter keeps no input")

    def reference(self) -> Program:
        if self._reference is None:
            self.field.fail("the task has no `reference` program")
        return self._reference

    def answer(self, tokens: Tokens) -> int:
        return self.reference()(tokens)[0]

    def relation(self) -> Program:
        """The program whose equal results pair inputs."""
        if self._relation is None:
            self.field.fail("the task has no `invariance` program")
        return self._relation

    def require_pairs(self) -> None:
        key = self.relation()
        seen: set[Values] = set()
        for tokens in self.domain:
            if key(tokens) in seen:
                return
            seen.add(key(tokens))
        self.field.fail("the invariance relation pairs no two inputs")
