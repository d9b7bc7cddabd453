"""VNN-LIB queries, evaluated on numbers or terms."""

import operator
import re
from functools import reduce

import numpy as np

from campaigns.forging.oracles.terms import all_of, any_of, compared, negated, number

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_NAME = re.compile(r"(\w+?)(?:_(\d+)|\[(.*)\])")


def _commands(text):
    stack = [[]]
    for word in re.findall(r"[()]|[^\s()\[]*\[.*?\]|[^\s()]+", re.sub(r";.*", "", text)):
        if word == "(":
            stack.append([])
        else:
            finished = stack.pop() if word == ")" else word
            stack[-1].append(finished)
    return stack[0]


def _indices(text):
    return tuple(map(int, re.findall(r"\d+", text)))


class Query:
    def __init__(self, data):
        commands = _commands(data.decode())
        self._formula = ["and", *(command[1] for command in commands if command[0] == "assert")]
        declared = [entry for c in commands if c[0] == "declare-network" for entry in c[2:]]
        self._names = [entry[1] for entry in declared] or ["X", "Y"]
        self._shapes = [_indices(entry[3]) for entry in declared]

    def formula(self, inputs, outputs):
        """Without `outputs`, it is the input region: comparisons that read them count as true."""

        def term(expression):
            if isinstance(expression, list):
                head, *operands = expression
                values = list(map(term, operands))
                return (
                    -values[0]
                    if head == "-" and not values[1:]
                    else reduce(_ARITHMETIC[head], values)
                )
            if not (match := _NAME.fullmatch(expression)):
                return number(expression)
            side = self._names.index(match[1])
            if side and outputs is None:
                raise LookupError
            place = match[2] or np.ravel_multi_index(_indices(match[3]), self._shapes[side])
            return (inputs, outputs)[side][int(place)]

        def comparison(word, a, b, holds):
            try:
                formula = compared(word, term(a), term(b))
            except LookupError:
                if outputs is not None:
                    raise
                return True
            return formula if holds else negated(formula)

        def truth(expression, holds):
            head, *operands = expression
            if head == "not":
                return truth(operands[0], not holds)
            if head == "=>":
                return truth(["or", ["not", operands[0]], operands[1]], holds)
            if head in ("and", "or"):
                parts = [truth(operand, holds) for operand in operands]
            else:
                pairs = zip(operands, operands[1:], strict=False)
                parts = [comparison(head, a, b, holds) for a, b in pairs]
            return all_of(parts) if (head != "or") == holds else any_of(parts)

        return truth(self._formula, True)
