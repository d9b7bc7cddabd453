"""Numbers, terms and formulas. Code that uses `choice` runs on numbers and on terms alike.

Numbers are FLINT's rationals. A formula is a boolean, (relation, term) for a comparison with zero,
or (connective, formulas).
"""

import re
from fractions import Fraction
from functools import cache, reduce
from itertools import islice, product
from random import Random

import mpmath
import z3
from flint import fmpq

BITS = 256
DOUBT = fmpq(1, 2**160)
"""An approximate value that is nearer to zero has no known sign."""
CURVES = {
    "exp": mpmath.exp,
    "inverse root": lambda x: 1 / mpmath.sqrt(x),
    "sigmoid": lambda x: (1 + mpmath.tanh(x / 2)) / 2,
    "tanh": mpmath.tanh,
    "softplus": lambda x: max(x, 0) + mpmath.log1p(mpmath.exp(-abs(x))),
    "gelu": lambda x: x * (1 + mpmath.erf(x / mpmath.sqrt(2))) / 2,
    "gelu_tanh": lambda x: (
        x * (1 + mpmath.tanh(mpmath.sqrt(2 / mpmath.pi) * (x + 44715 * x**3 / 10**6))) / 2
    ),
}
_SAMPLES = 40


class Unsure(Exception):
    """An approximation is too near to a boundary."""


def number(value):
    return fmpq(*Fraction(value).as_integer_ratio())


def curve(name, x):
    if isinstance(x, Term):
        return x.script.applied(lambda values: [curve(name, values[0])], [x])[0]
    with mpmath.workprec(BITS + 32):
        y = CURVES[name](mpmath.mpf(int(x.p)) / int(x.q))
        return fmpq(int(mpmath.ldexp(y, BITS)), 2**BITS)


def smooth(function, values):
    """A function from a list to as long a list, which no formula can express."""
    for value in values:
        if isinstance(value, Term):
            return value.script.applied(function, values)
    return function(values)


def softmax(scores):
    def of_numbers(values):
        powers = [curve("exp", value - max(values)) for value in values]
        return [power / sum(powers) for power in powers]

    return smooth(of_numbers, scores)


class Term:
    """A linear form in the variables of a script, which are numbered."""

    def __init__(self, script, weights, constant):
        self.script, self.weights, self.constant = script, weights, constant

    def __add__(self, other):
        if not isinstance(other, Term):
            return Term(self.script, self.weights, self.constant + other)
        weights = dict(self.weights)
        for variable, weight in other.weights.items():
            weights[variable] = weights.get(variable, 0) + weight
        weights, constant = {v: w for v, w in weights.items() if w}, self.constant + other.constant
        return Term(self.script, weights, constant) if weights else constant

    def __mul__(self, factor):
        if isinstance(factor, Term):
            raise TypeError("a product of two terms is not linear")
        weights = {variable: weight * factor for variable, weight in self.weights.items()}
        return Term(self.script, weights, self.constant * factor) if factor else fmpq(0)

    def __neg__(self):
        return self * -1

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return -self + other

    def __truediv__(self, divisor):
        return self * (fmpq(1) / divisor)

    __radd__, __rmul__ = __add__, __mul__


def less(a, b):
    return ("<", gap) if isinstance(gap := a - b, Term) else bool(gap < 0)


def at_most(a, b):
    return ("<=", gap) if isinstance(gap := a - b, Term) else bool(gap <= 0)


def _joined(word, neutral, parts):
    parts = [part for part in parts if part is not neutral]
    if any(part is (not neutral) for part in parts):
        return not neutral
    return (word, parts) if parts else neutral


def all_of(parts):
    return _joined("and", True, parts)


def any_of(parts):
    return _joined("or", False, parts)


def negated(formula):
    if isinstance(formula, bool):
        return not formula
    word, rest = formula
    if word in ("and", "or"):
        return ("or" if word == "and" else "and", list(map(negated, rest)))
    return ("<=" if word == "<" else "<", -rest)


def compared(word, a, b):
    if word in ("=", "==", "!="):
        equal = all_of([at_most(a, b), at_most(b, a)])
        return negated(equal) if word == "!=" else equal
    relation = {"<": less, ">": less, "<=": at_most, ">=": at_most}[word]
    return relation(a, b) if word[0] == "<" else relation(b, a)


def comparisons(formula):
    if not isinstance(formula, bool):
        word, rest = formula
        for part in rest if word in ("and", "or") else ():
            yield from comparisons(part)
        yield from [rest] * (word not in ("and", "or"))


def choice(formula, a, b):
    if isinstance(formula, bool):
        return a if formula else b
    return next(comparisons(formula)).script.chosen(formula, a, b)


def maximum(values):
    return reduce(lambda a, b: choice(less(a, b), b, a), values)


def leaky(x, slope=0):
    return choice(less(x, 0), x * slope, x)


def _smt(x):
    if isinstance(x, bool):
        return str(x).lower()
    if isinstance(x, tuple):
        word, rest = x
        parts = rest if word in ("and", "or") else [rest, 0]
        return f"({word} {' '.join(map(_smt, parts))})"
    if isinstance(x, Term):
        products = " ".join(f"(* {_smt(w)} v{variable})" for variable, w in x.weights.items())
        return f"(+ {products} {_smt(x.constant)})"
    size = f"(/ {abs(x.numerator)}.0 {x.denominator}.0)"
    return f"(- {size})" if x < 0 else size


@cache
def _context():
    return z3.Context()


class Script:
    """Inputs, and variables that are computed from them in order."""

    def __init__(self, size):
        self.size = self._count = size
        self.inputs = [self._variable(index) for index in range(size)]
        self.exact = True
        self._steps, self._approximate = [], set()

    def _variable(self, index):
        return Term(self, {index: fmpq(1)}, fmpq(0))

    def _new(self):
        self._count += 1
        return self._variable(self._count - 1)

    def chosen(self, formula, a, b):
        self._steps.append((formula, a, b))
        if any(map(self._is_approximate, (a, b))):
            self._approximate.add(self._count)
        return self._new()

    def applied(self, function, values):
        self.exact = False
        self._steps.append((function, values))
        self._approximate.update(range(self._count, self._count + len(values)))
        return [self._new() for _ in values]

    def _is_approximate(self, x):
        return isinstance(x, Term) and not self._approximate.isdisjoint(x.weights)

    def _value(self, x, values):
        if not isinstance(x, Term):
            return fmpq(x)
        return sum([weight * values[v] for v, weight in x.weights.items()], x.constant)

    def _truth(self, formula, values, doubt):
        """None where an approximation leaves it open."""
        if isinstance(formula, bool):
            return formula
        word, rest = formula
        if word in ("and", "or"):
            truths, decisive = [self._truth(part, values, doubt) for part in rest], word == "or"
            return decisive if decisive in truths else None if None in truths else not decisive
        value = self._value(rest, values)
        if doubt and abs(value) < DOUBT and self._is_approximate(rest):
            return None
        return bool(value < 0 if word == "<" else value <= 0)

    def holds_at(self, formula, point):
        values = list(point)
        for step in self._steps:
            if len(step) == 2:
                values += step[0]([self._value(x, values) for x in step[1]])
            else:
                values.append(self._value(step[2 - self._truth(step[0], values, False)], values))
        return self._truth(formula, values, True)

    def samples(self, formula):
        """Each input at the constants that it is compared with, then between and around them."""
        ends, draw = [set() for _ in self.inputs], Random(0)
        for term in comparisons(formula):
            (variable, weight), *others = term.weights.items()
            if not others and variable < self.size:
                ends[variable].add(-term.constant / weight)
        ends = [sorted(found or map(fmpq, range(-2, 3))) for found in ends]
        yield from islice(product(*ends), _SAMPLES)
        for _ in range(_SAMPLES // 2):
            pairs = [draw.choices(found * 3 + [found[0] - 1, found[-1] + 1], k=2) for found in ends]
            yield [a + (b - a) * fmpq(draw.randrange(17), 16) for a, b in pairs]

    def _ask(self, formula, command):
        lines = [f"(declare-const v{index} Real)" for index in range(self._count)]
        for index, step in enumerate(self._steps, self.size):
            lines.append(f"(assert (= v{index} (ite {' '.join(map(_smt, step))})))")
        text = f"(push) {''.join(lines)} (assert {_smt(formula)}) (check-sat) {command} (pop)"
        return z3.Z3_eval_smtlib2_string(_context().ref(), text).splitlines()

    def solvable(self, formula):
        """By Z3 if the script is exact. Otherwise False only means that no sample is a solution."""
        if isinstance(formula, bool):
            return formula
        if not self.exact:
            return any(self.holds_at(formula, point) for point in self.samples(formula))
        return {"sat": True, "unsat": False}[self._ask(formula, "")[0]]

    def solutions(self, formula):
        """One, or none."""
        if self.exact and self.solvable(formula):
            asked = "".join(f'(eval v{k} :completion true)(echo ";")' for k in range(self.size))
            texts = "".join(self._ask(formula, asked)[1:]).split(";")[:-1]
            ratios = [re.findall(r"([0-9]+)\.0", text) for text in texts]
            yield [
                fmpq(*map(int, r)) * (-1) ** t.count("-")
                for r, t in zip(ratios, texts, strict=True)
            ]
