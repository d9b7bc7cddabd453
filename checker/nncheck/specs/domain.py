"""A finite set of token sequences, given by templates with slots or by a list, and a filter."""

from __future__ import annotations

import heapq
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, product

from nncheck import limits
from nncheck.errors import quoted
from nncheck.formats.fields import Field
from nncheck.specs.program import Program

Tokens = tuple[int, ...]
_Template = tuple[Sequence[int], ...]
_SLOT_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,39}")


def show(tokens: Iterable[object]) -> str:
    return f"({', '.join(map(str, tokens))})"


def show_set(tokens: Sequence[int]) -> str:
    if len(tokens) > 4 and tokens[-1] - tokens[0] == len(tokens) - 1:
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
        record = field.record(optional=["templates", "slots", "inputs", "filter"])
        self.filter = Program(record["filter"]) if "filter" in record else None
        if self.filter and self.filter.syntax.results != 1:
            record["filter"].fail("the filter must return one number")
        self.slots = self._parse_slots(record["slots"]) if "slots" in record else {}
        self._shapes: list[str] = []
        self._templates: list[_Template] = []
        self._used: set[str] = set()
        self._size = self._tokens = self._choices = 0
        if "templates" in record:
            for template in record["templates"].items(most=limits.TEMPLATES):
                self._add_template(template)
        for name in sorted(self.slots.keys() - self._used):
            record["slots"].fail(f"no template uses the slot {quoted(name)}")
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

    def _parse_entry(self, field: Field) -> tuple[Sequence[int], Sequence[int], str]:
        """The tokens that an entry may be, how often it may stand, and its name."""
        if isinstance(field.value, dict):
            record = field.record("slot", "times")
            single = not isinstance(record["times"].value, list | dict)
            times = [parse_token(record["times"])] if single else parse_token_set(record["times"])
            if times[-1] > limits.INPUT_LENGTH:
                field.fail(f"an input is over the limit of {limits.INPUT_LENGTH} tokens")
            self._used.add(name := record["slot"].choice(self.slots))
            return (
                self.slots[name],
                times,
                f"{times[0] if single else show_set(times)} separate choices of {name}",
            )
        if not isinstance(field.value, str):
            return [parse_token(field)], [1], str(field.value)
        if field.value not in self.slots:
            known = ", ".join(self.slots) or "none"
            field.fail(f"unknown slot {quoted(field.value)} (known: {known})")
        self._used.add(field.value)
        return self.slots[field.value], [1], field.value

    def _add_template(self, field: Field) -> None:
        """One product of token sets for each choice of lengths."""
        entries = list(map(self._parse_entry, field.items(most=limits.INPUT_LENGTH)))
        for counts in product(*(times for _, times, _ in entries)):
            if not 0 < sum(counts) <= limits.INPUT_LENGTH:
                field.fail(f"an input needs at least one token, and at most {limits.INPUT_LENGTH}")
            pairs = zip(entries, counts, strict=True)
            template = tuple(tokens for (tokens, _, _), count in pairs for _ in range(count))
            self._templates.append(template)
            self._size += math.prod(map(len, template))
            self._tokens += math.prod(map(len, template)) * len(template)
            self._choices += sum(map(len, template))
            for used, limit, what in (
                (self._size, limits.DOMAIN_INPUTS, "inputs"),
                (self._tokens, limits.DOMAIN_TOKENS, "tokens"),
                (self._choices, limits.DOMAIN_CHOICES, "token choices"),
                (len(self._templates), limits.TEMPLATES, "templates"),
            ):
                if used > limit:
                    field.fail(f"the domain is over the limit of {limit} {what}")
        self._shapes.append(show(name for _, _, name in entries))

    def __iter__(self) -> Iterator[Tokens]:
        """In lexicographic order, so that inputs which share a prefix come together."""
        streams = [product(*template) for template in self._templates]
        merged = groupby(heapq.merge(sorted(self._listed), *streams))
        return filter(self._keeps, (tokens for tokens, _ in merged))

    def tokens(self) -> set[int]:
        """Every token of any input, also of those that the filter drops."""
        slots = {id(slot): slot for template in self._templates for slot in template}
        return set().union(*slots.values(), *self._listed)

    def _keeps(self, tokens: Tokens) -> bool:
        return self.filter is None or self.filter(tokens) != (0,)

    def __contains__(self, tokens: Tokens) -> bool:
        known = tokens in self._listed or any(
            len(tokens) == len(template)
            and all(token in slot for token, slot in zip(tokens, template, strict=True))
            for template in self._templates
        )
        return known and self._keeps(tokens)

    def describe(self, whole: bool = False) -> list[str]:
        lines = [*self._shapes]
        lines += [f"each {name} is any of {show_set(s)}" for name, s in self.slots.items()]
        listed = sorted(self._listed)
        lines += map(show, listed if whole else listed[:8])
        if len(listed) > 8 and not whole:
            lines.append(f"and {len(listed) - 8} more, which --show lists")
        if self.filter:
            lines += ["but only those on which this program is not 0:", *self.filter.syntax.lines]
        return lines
