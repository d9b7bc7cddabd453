"""The three ways in which a check stops short of a theorem, and text from outside."""

import re


class BadInput(Exception):
    """A wrong call, or a missing, malformed or over-limit file. The verdict is `error`."""


class Rejected(Exception):
    """A wrong hash, or evidence that does not establish the statement."""


class Imprecise(Exception):
    """An enclosure is too wide to answer the question. A higher precision may do."""


def printable(text: str) -> str:
    """Escape line breaks, ANSI and bidi controls, so that outside text cannot fake output."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def lines_of(text: str, source: str) -> list[str]:
    """Editors disagree on whether rarer separators end a line, and so on what is a comment."""
    lines = re.split(r"\r\n?|\n", text)
    for number, line in enumerate(lines, 1):
        if "".join(line.partition("#")[2].splitlines()[1:]).strip():
            raise BadInput(f"{source}, line {number}: its comment holds an unusual line separator")
    return lines


def quoted(value: object) -> str:
    """An outside value, short enough for a one-line message."""
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."
