"""S-expressions as SMT-LIB and VNN-LIB write them."""

from __future__ import annotations

import re
from typing import NamedTuple, NoReturn

from nncheck import limits
from nncheck.errors import BadInput

_TOKEN = re.compile(r";[^\n]*|[\n()]|(?:\[[^\]\[();\r\n]*\]|[^\s();])+")
_ODD_BREAK = re.compile("\r(?!\n)|[\x0b\x0c\x1c-\x1e\x85\u2028\u2029]")


class Expression(NamedTuple):
    """A word, or a list if `word` is empty. Brackets stay in a word with all that they hold."""

    word: str
    items: list[Expression]
    source: str
    line: int

    def fail(self, cause: str) -> NoReturn:
        raise BadInput(f"{self.source}, line {self.line}: {cause}")

    @property
    def head(self) -> str:
        return self.items[0].word if self.items else ""


def parse_expressions(text: str, source: str) -> list[Expression]:
    stack, line = [Expression("", [], source, 1)], 1
    if odd := _ODD_BREAK.search(text):
        line += text.count("\n", 0, odd.start())
        raise BadInput(f"{source}, line {line}: readers disagree on whether {odd[0]!r} ends a line")
    for count, match in enumerate(_TOKEN.finditer(text)):
        token = match[0]
        if count == limits.QUERY_TOKENS:
            raise BadInput(f"{source}: over the limit of {limits.QUERY_TOKENS} tokens")
        if token == "\n":
            line += 1
        elif token == "(":
            stack[-1].items.append(opened := Expression("", [], source, line))
            stack.append(opened)
            if len(stack) > limits.QUERY_DEPTH:
                opened.fail(f"the nesting is over the limit of {limits.QUERY_DEPTH}")
        elif token == ")":
            if len(stack) == 1:
                raise BadInput(f"{source}, line {line}: this ) closes nothing")
            stack.pop()
        elif token[0] != ";":
            stack[-1].items.append(Expression(token, [], source, line))
    if len(stack) > 1:
        stack[1].fail("this ( is never closed")
    return stack[0].items
