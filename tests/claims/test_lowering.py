"""A formula of a contract is lowered to one that holds at the same inputs, with bounded work."""

from fractions import Fraction
from itertools import product

import pytest

from nncheck.claims.lowering import lowered
from nncheck.errors import BadInput
from nncheck.models.network import Input, Network
from nncheck.specs.contract_syntax import Place
from nncheck.specs.contract_values import Atom, Connective, Meanings

NETWORK = Network((2,), [Input(2)])
A, B = {"X_0": Fraction(1)}, {"X_1": Fraction(1)}
SMALL = Atom(A, False)


def with_maxima(**maxima):
    meanings = Meanings()
    meanings.maxima.update(maxima)
    return meanings


def lower(formula, meanings, holds=True):
    return lowered(formula, holds, meanings, NETWORK, Place())


@pytest.mark.parametrize("factor", [Fraction(1, 2), Fraction(-1, 2)])
@pytest.mark.parametrize("strict", [False, True])
def test_a_multiple_of_a_maximum(factor, strict):
    for holds, point in product([False, True], product(map(Fraction, (-1, 0, 1)), repeat=2)):
        problem = lower(Atom({"m": factor}, strict), with_maxima(m=[A, B]), holds)
        truth = factor * max(point) < 0 or (max(point) == 0 and not strict)
        assert (problem.met_at(point) is not None) == (truth == holds)


def test_maxima_nested_more_than_three_deep_become_neurons():
    maxima = {f"m{k}": [{f"m{k - 1}": Fraction(1)} if k > 1 else A, B] for k in range(1, 7)}
    problem = lower(Atom({"m6": Fraction(1)}, False), with_maxima(**maxima))
    assert len(problem.formula.constraints) == 4
    assert problem.network.layers[-1].size == 2 + 3


def test_the_work_on_each_formula_counts_once():
    meanings = with_maxima(m=[A, B])
    both, expanded = Connective("and", [SMALL, SMALL]), Atom({"m": Fraction(1)} | A, False)
    for formula in (both, expanded, both):
        lower(formula, meanings)
    assert meanings.lowered == {(id(both), True): 1 + 2 * 4, (id(expanded), True): 4 + 2 + 4 + 6}


def test_a_formula_that_is_lowered_again_is_within_the_limit(monkeypatch):
    monkeypatch.setattr("nncheck.limits.QUERY_TERMS", 4)
    meanings = Meanings()
    assert lower(SMALL, meanings).formula == lower(SMALL, meanings).formula
    with pytest.raises(BadInput, match="limit of 4 operations"):
        lower(SMALL, meanings, holds=False)


@pytest.mark.parametrize(("kinds", "deepest"), [(["and"], 7), (["and", "or"], 4)])
def test_the_limit_on_depth(monkeypatch, kinds, deepest):
    """A level is two steps. A connective takes one, and a change between `and` and `or` another."""

    def nested(depth):
        formula = SMALL
        for level in reversed(range(depth)):
            formula = Connective(kinds[level % len(kinds)], [formula, SMALL])
        return formula

    monkeypatch.setattr("nncheck.limits.QUERY_DEPTH", 3)
    assert lower(nested(deepest), Meanings()).formula.constraints
    with pytest.raises(BadInput, match="limit of 3 levels"):
        lower(nested(deepest + 1), Meanings())
