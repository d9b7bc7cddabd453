"""Contracts, evaluated while they are parsed. A value is a list of terms, or a formula."""

import operator
import re
from typing import NamedTuple

from campaigns.forging.oracles.terms import all_of, any_of, compared, less, maximum, negated, number

_WORD = re.compile(r"[\d.]+(?:[eE][-+]?\d+)?|\w+|<->|->|[<>=!]=|\S")
_RELATIONS = ("<", "<=", ">", ">=", "==", "!=")
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


class _Argmax(NamedTuple):
    terms: list

    def at(self, k):
        return all_of(less(t, self.terms[k]) for j, t in enumerate(self.terms) if j != k)


def _pairs(a, b):
    size = max(len(a), len(b))
    return zip(a * (size // len(a)), b * (size // len(b)), strict=True)


def _related(word, a, b):
    if word == "!=":
        return negated(_related("==", a, b))
    a, b = (b, a) if isinstance(b, _Argmax) else (a, b)
    if isinstance(b, _Argmax):
        return any_of(all_of([a.at(k), b.at(k)]) for k in range(len(a.terms)))
    if isinstance(a, _Argmax):
        return a.at(int(b[0].p))
    return all_of(compared(word, x, y) for x, y in _pairs(a, b))


_FUNCTIONS = {
    "abs": lambda terms: [maximum([term, -term]) for term in terms],
    "max": lambda terms: [maximum(terms)],
    "min": lambda terms: [-maximum([-term for term in terms])],
    "sum": lambda terms: [sum(terms)],
    "argmax": _Argmax,
}


class _Reader:
    def __init__(self, words, names, parameters=()):
        self._words, self._names, self._parameters = [*words, ""], names, dict(parameters)
        self.premise = True
        """Of the outermost implication that was read last."""

    def _take(self, *words):
        return self._words.pop(0) if self._words[0] in words else ""

    def expression(self):
        self.premise, left = True, self._joined("or", any_of, self._conjunction)
        arrow = self._take("->", "<->")
        right = self.expression() if arrow else None
        self.premise = left if arrow == "->" else True
        if arrow == "<->":
            return any_of([all_of([left, right]), all_of([negated(left), negated(right)])])
        return any_of([negated(left), right]) if arrow else left

    def _joined(self, word, join, part):
        parts = [part()]
        while self._take(word):
            parts.append(part())
        return join(parts) if parts[1:] else parts[0]

    def _conjunction(self):
        return self._joined("and", all_of, self._comparison)

    def _comparison(self):
        if self._take("not"):
            return negated(self._comparison())
        value, parts = self._arithmetic("+", "-"), []
        while word := self._take(*_RELATIONS):
            parts.append(_related(word, value, value := self._arithmetic("+", "-")))
        return all_of(parts) if parts else value

    def _arithmetic(self, *words):
        operand = self._operand if "*" in words else lambda: self._arithmetic("*", "/")
        value = operand()
        while word := self._take(*words):
            value = [_ARITHMETIC[word](a, b) for a, b in _pairs(value, operand())]
        return value

    def _listed(self, closer):
        values = []
        while not self._take(closer):
            values.append(self.expression())
            self._take(",")
        return values

    def _operand(self):
        word = self._words.pop(0)
        if word in ("-", "+"):
            return [term * int(word + "1") for term in self._operand()]
        if word == "(":
            (value,) = self._listed(")")
        elif word == "[":
            value = [term for terms in self._listed("]") for term in terms]
        elif word[0] in ".0123456789":
            value = [number(word)]
        else:
            value = self._named(word, self._listed(")") if self._take("(") else [])
        while self._take("["):
            value = [value[int(self._listed("]")[0][0].p)]]
        return value

    def _named(self, name, values):
        if name in _FUNCTIONS:
            return _FUNCTIONS[name]([term for terms in values for term in terms])
        return self._parameters[name] if name in self._parameters else self._names[name](values)


class Contract:
    def __init__(self, lines, inputs, outputs):
        self._names, assumptions = {}, []
        unnamed = {"inputs": list(inputs), "outputs": list(outputs)}
        for heading, *words in (_WORD.findall(line.partition("#")[0]) for line in lines):
            if heading in unnamed:
                for name, size in re.findall(r"(\w+)(?:\[(\d+)\])?", "".join(words)):
                    terms = [unnamed[heading].pop(0) for _ in range(int(size or 1))]
                    self._names[name] = lambda _, terms=terms: terms
            elif heading == "let":
                self._define(words[: words.index("=")], words[words.index("=") + 1 :])
            else:
                assumptions.append(_Reader(words, self._names).expression())
        self.assumed = all_of(assumptions)

    def _define(self, head, body):
        self._names[head[0]] = lambda values: _Reader(
            body, self._names, zip(head[2::2], values, strict=True)
        ).expression()

    def constraint(self, line):
        """Whether it is an `exists`, its formula, and its outermost premise."""
        words = _WORD.findall(line.partition("#")[0])
        words = words[2:] if words[1:2] == [":"] else words
        exists = words[0] == "exists"
        reader = _Reader(words[exists:], self._names)
        return exists, reader.expression(), reader.premise
