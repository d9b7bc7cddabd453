"""A finite set of token sequences, given by templates with slots or by a list."""

from __future__ import annotations

import heapq
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, product

from nncheck import limits
from nncheck.errors import quoted
from nncheck.formats.fields import Field

Tokens = tuple[int, ...]
_Template = tuple[Sequence[int], ...]
_SLOT_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,39}")


def show(tokens: Iterable[object]) -> str:
    return f"({', '.join(map(str, tokens))})"


def show_set(tokens: Sequence[int]) -> str:
    if len(tokens) > 4 and all(b - a == 1 for a, b in zip(tokens, tokens[1:], strict=False)):
        return f"{{{tokens[0]} to {tokens[-1]}}}"
    return f"{{{', '.join(map(str, tokens))}}}"


def parse_token(field: Field) -> int:
    return field.integer(0, limits.VOCABULARY - 1)


def parse_input(field: Field) -> Tokens:
    tokens = tuple(map(parse_token, field.items(most=limits.INPUT_LENGTH)))
    if not tokens:
        field.fail("an input needs at least one token")
    return tokens


def parse_token_set(field: Field) -> Sequence[int]:
    """A list of distinct tokens, or {start, stop} for start <= token < stop. In rising order."""
    tokens: Sequence[int]
    if isinstance(field.value, dict):
        span = field.record("start", "stop")
        tokens = range(parse_token(span["start"]), span["stop"].integer(0, limits.VOCABULARY))
    else:
        tokens = sorted(map(parse_token, field.items()))
        for token, following in zip(tokens, tokens[1:], strict=False):
            if token == following:
                field.fail(f"the token {token} is listed twice")
    if not tokens:
        field.fail("there is no token")
    return tokens


class Domain:
    """The checker enumerates the domain itself, so no input can be left out or counted twice."""

    def __init__(self, field: Field) -> None:
        record = field.record(optional=["templates", "slots", "inputs"])
        self._slots = self._parse_slots(record["slots"]) if "slots" in record else {}
        self._shapes: list[str] = []
        self._templates: list[_Template] = []
        self._size = self._choices = 0
        if "templates" in record:
            for template in record["templates"].items(most=limits.TEMPLATES):
                self._add_template(template)
        self._listed: set[Tokens] = set()
        for entry in record["inputs"].items() if "inputs" in record else []:
            tokens = parse_input(entry)
            if tokens in self._listed:
                entry.fail(f"the input {show(tokens)} is listed twice")
            self._listed.add(tokens)
        if not self._templates and not self._listed:
            field.fail("the domain is empty; give `templates` or `inputs`")
        self.longest = max([*map(len, self._templates), *map(len, self._listed)])
        self.largest_token = max(
            [*(slot[-1] for row in self._templates for slot in row), *map(max, self._listed)]
        )

    @staticmethod
    def _parse_slots(field: Field) -> dict[str, Sequence[int]]:
        for name in field.entries():
            if not _SLOT_NAME.fullmatch(name):
                field.fail(f"the slot name {quoted(name)} is not made of letters, digits and _")
        return {name: parse_token_set(tokens) for name, tokens in field.entries().items()}

    def _add_template(self, field: Field) -> None:
        template: list[Sequence[int]] = []
        for entry in field.items(most=limits.INPUT_LENGTH):
            if not isinstance(entry.value, str):
                template.append([parse_token(entry)])
            elif entry.value in self._slots:
                template.append(self._slots[entry.value])
            else:
                known = ", ".join(self._slots) or "none"
                entry.fail(f"unknown slot {quoted(entry.value)} (known: {known})")
        if not template:
            field.fail("an input needs at least one token")
        self._size += math.prod(map(len, template))
        self._choices += sum(map(len, template))
        if self._size > limits.DOMAIN_INPUTS:
            field.fail(f"the domain is over the limit of {limits.DOMAIN_INPUTS} inputs")
        if self._choices > limits.DOMAIN_CHOICES:
            field.fail(f"the templates are over the limit of {limits.DOMAIN_CHOICES} choices")
        self._templates.append(tuple(template))
        self._shapes.append(show(field.value))

    def __iter__(self) -> Iterator[Tokens]:
        """In lexicographic order, so that inputs which share a prefix come together."""
        streams = [product(*template) for template in self._templates]
        return (tokens for tokens, _ in groupby(heapq.merge(sorted(self._listed), *streams)))

    def __contains__(self, tokens: Tokens) -> bool:
        return tokens in self._listed or any(
            len(tokens) == len(template)
            and all(token in slot for token, slot in zip(tokens, template, strict=True))
            for template in self._templates
        )

    def describe(self) -> list[str]:
        lines = [*self._shapes]
        lines += [f"each {name} is any of {show_set(s)}" for name, s in self._slots.items()]
        listed = sorted(self._listed)
        lines += map(show, listed[:8])
        if len(listed) > 8:
            lines.append(f"and {len(listed) - 8} more, listed in the certificate")
        return lines
