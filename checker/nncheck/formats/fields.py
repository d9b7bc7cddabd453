"""Strict JSON, and typed access to it with errors that name the place."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Collection, Iterable
from fractions import Fraction
from typing import Any, NoReturn

from nncheck import limits
from nncheck.errors import BadInput, quoted

_RATIO = re.compile(r"([+-]?[0-9]+)(?:/([0-9]+))?")
_DECIMAL = re.compile(r"([+-]?)(?=\.?[0-9])([0-9]*)(?:\.([0-9]*))?(?:[eE]([+-]?[0-9]+))?")


def parse_rational(text: str) -> Fraction:
    """The exact value of `3`, `-1/8`, `0.01` or `1e-5`. Raises ValueError for anything else."""
    if len(text) > limits.DIGITS:
        raise ValueError(f"a number is over the limit of {limits.DIGITS} digits")
    if ratio := _RATIO.fullmatch(text):
        denominator = int(ratio[2] or 1)
        if denominator == 0:
            raise ValueError(f"{quoted(text)} has a zero denominator")
        return Fraction(int(ratio[1]), denominator)
    decimal = _DECIMAL.fullmatch(text)
    if not decimal:
        raise ValueError(f"{quoted(text)} is not a number such as 3, -1/8 or 0.01")
    sign, whole, fraction, exponent = decimal.groups("")
    power = int(exponent or 0)
    if abs(power) > limits.EXPONENT:
        raise ValueError(f"the exponent of {quoted(text)} is over the limit of {limits.EXPONENT}")
    return int(sign + whole + fraction) * Fraction(10) ** (power - len(fraction))


def parse_json(data: bytes, source: str) -> Field:
    """Read JSON that has one meaning: no duplicate keys, no floats, nothing after the value."""
    try:
        value = json.loads(
            data.decode("utf-8-sig"),
            object_pairs_hook=_unique_keys,
            parse_int=_short_integer,
            parse_float=_no_float,
            parse_constant=_no_float,
        )
    except RecursionError:
        raise BadInput(f"{source}: the JSON is nested too deeply, over Python's limit") from None
    except ValueError as problem:
        raise BadInput(f"{source}: not valid JSON: {problem}") from None
    return Field(value, source)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"duplicate key {quoted(key)}")
        table[key] = value
    return table


def _short_integer(text: str) -> int:
    if len(text) > 20:
        raise ValueError("an integer is over the limit of 20 digits")
    return int(text)


def _no_float(text: str) -> NoReturn:
    raise ValueError(f"{quoted(text)} is not an integer; rationals are written as strings")


class Field:
    """An untrusted JSON value. Each accessor returns the type asked for or raises BadInput."""

    __slots__ = ("_key", "_parent", "value")

    def __init__(self, value: Any, key: str | int, parent: Field | None = None) -> None:
        self.value = value
        self._key = key
        self._parent = parent

    @property
    def place(self) -> str:
        """Such as `cert.json: statement.claims[2].epsilon`."""
        path, field = "", self
        while field._parent is not None:
            key = field._key
            path = (f"[{key}]" if isinstance(key, int) else f".{key[:80]}") + path
            field = field._parent
        return f"{field._key}: {path.removeprefix('.')[-300:]}" if path else str(field._key)

    def fail(self, cause: str) -> NoReturn:
        raise BadInput(f"{self.place}: {cause}")

    def _expect(self, kind: type, words: str) -> None:
        if type(self.value) is not kind:  # not isinstance: a boolean is no integer
            self.fail(f"expected {words}, found {quoted(self.value)}")

    def entries(self) -> dict[str, Field]:
        """A table with any keys."""
        self._expect(dict, "a table of keys and values")
        return {key: Field(value, key, self) for key, value in self.value.items()}

    def record(self, *required: str, optional: Collection[str] = ()) -> dict[str, Field]:
        """A table with just these keys."""
        entries = self.entries()
        for key in entries:
            if key not in required and key not in optional:
                known = ", ".join([*required, *optional]) or "none"
                self.fail(f"unknown field {quoted(key)} (known here: {known})")
        for key in required:
            if key not in entries:
                self.fail(f"the field '{key}' is missing")
        return entries

    def tag(self, key: str, choices: Collection[str]) -> str:
        """The field that says which kind of record this is."""
        entries = self.entries()
        if key not in entries:
            self.fail(f"the field '{key}' is missing")
        return entries[key].choice(choices)

    def items(self, length: int | None = None, most: int | None = None) -> list[Field]:
        self._expect(list, "a list")
        if length is not None and len(self.value) != length:
            self.fail(f"expected {length} entries, found {len(self.value)}")
        if most is not None and len(self.value) > most:
            self.fail(f"{len(self.value)} entries are over the limit of {most}")
        return [Field(value, index, self) for index, value in enumerate(self.value)]

    def text(self) -> str:
        self._expect(str, "a string")
        return str(self.value)

    def binary(self, length: int) -> bytes:
        self._expect(bytes, "bytes")
        if len(self.value) != length:
            self.fail(f"expected {length} bytes, found {len(self.value)}")
        return bytes(self.value)

    def choice(self, choices: Collection[str]) -> str:
        if self.text() not in choices:
            self.fail(f"unknown value {quoted(self.value)} (known: {', '.join(choices)})")
        return self.text()

    def flag(self) -> bool:
        self._expect(bool, "true or false")
        return bool(self.value)

    def integer(self, least: int, most: int) -> int:
        self._expect(int, "an integer")
        if not least <= self.value <= most:
            self.fail(f"{quoted(self.value)} is outside the limits {least} to {most}")
        return int(self.value)

    def member(self, choices: Collection[int]) -> int:
        if self.integer(min(choices), max(choices)) not in choices:
            self.fail(f"expected one of {choices}")
        return int(self.value)

    def integers(self, least: int, most: int) -> list[int]:
        self._expect(list, "a list")
        values: list[int] = self.value
        if set(map(type, values)) == {int} and least <= min(values) and max(values) <= most:
            return values
        return [entry.integer(least, most) for entry in self.items()]

    def rational(self) -> Fraction:
        if type(self.value) is int:
            return Fraction(self.value)
        self._expect(str, 'a number written as a string, such as "1/8"')
        try:
            return parse_rational(self.value)
        except ValueError as problem:
            self.fail(str(problem))

    def require_short(self, numbers: Iterable[Fraction]) -> int:
        """The common denominator of numbers read from this field. It could grow without bound."""
        common = 1
        for number in numbers:
            common = math.lcm(common, number.denominator)
            if common.bit_length() > limits.DENOMINATOR_BITS:
                self.fail(
                    f"the common denominator is over the limit of {limits.DENOMINATOR_BITS} bits"
                )
        return common

    def rationals(self, length: int | None = None) -> list[Fraction]:
        numbers = [entry.rational() for entry in self.items(length)]
        self.require_short(numbers)
        return numbers

    def non_negative(self) -> Fraction:
        number = self.rational()
        if number < 0:
            self.fail(f"must not be negative, found {quoted(self.value)}")
        return number

    def positive(self) -> Fraction:
        number = self.rational()
        if number <= 0:
            self.fail(f"must be positive, found {quoted(self.value)}")
        return number

    def require_format(self, name: str, version: int) -> None:
        """Refuse a file of another kind, or of a version whose meaning we cannot know."""
        entries = self.entries()
        if "format" not in entries or entries["format"].value != name:
            self.fail(f'not a file of the format "{name}"')
        found = entries["version"].value if "version" in entries else None
        if type(found) is not int or found != version:
            self.fail(f"unknown version {quoted(found)}; this release reads version {version}")
