"""SMT-LIB scripts about a piecewise-linear network.

They state the network and the formula directly, with `ite`, and not the system that a tree refutes.
So another solver's answer also tests how that system was made.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from nncert.search import smtlib
from nncheck.claims.constraint import ConstraintClaim
from nncheck.claims.problems import Problem
from nncheck.errors import BadInput
from nncheck.models.network import Affine, Network, Rectifier
from nncheck.specs.contract_syntax import show_line
from nncheck.specs.contract_values import Atom, Formula
from nncheck.specs.formulas import CONSTANT, Sum, at_most_zero

_MAXIMUM = "(define-fun greater ((a Real) (b Real)) Real (ite (> a b) a b))"


def _neurons(network: Network, outputs: str = "Y") -> Iterator[str]:
    if not network.is_rational():
        raise BadInput(
            "SMT-LIB can only state a piecewise-linear query with rational weights, and this one "
            "goes through a sigmoid, tanh, softmax, softplus or square root"
        )

    def name(index: int, j: int) -> str:
        if index == 0:
            return f"X_{j}"
        return f"{outputs}_{j}" if index == len(network.layers) - 1 else f"{outputs}{index}n{j}"

    for index, layer in enumerate(network.layers):
        for j in range(layer.size):
            if isinstance(layer, Rectifier):
                value = smtlib.rectified(name(layer.source, j), layer.slope)
                yield smtlib.defined(name(index, j), value)
            elif isinstance(layer, Affine):
                terms = {name(*neuron): weight for neuron, weight in layer.row(j).items()}
                terms[CONSTANT] = Fraction(layer.bias.values[j], layer.bias.denominator)
                yield smtlib.defined(name(index, j), smtlib.linear(terms))
            elif len(network.layers) == 1:
                yield smtlib.defined(f"{outputs}_{j}", name(0, j))


def _formula(formula: Formula) -> str:
    if isinstance(formula, Atom):
        return smtlib.comparison(at_most_zero(*formula))
    parts = list(map(_formula, formula.parts))
    if formula.kind in ("and", "or"):
        return smtlib.joined(formula.kind, parts)
    return f"({formula.kind.replace('->', '=>')} {' '.join(parts)})"


def _maxima(maxima: Mapping[str, Sequence[Sum]]) -> Iterator[str]:
    yield from [_MAXIMUM] * bool(maxima)
    for name, operands in maxima.items():
        first, *rest = map(smtlib.linear, operands)
        yield smtlib.defined(
            name, "(greater " * len(rest) + first + "".join(f" {t})" for t in rest)
        )


def _script(comments: Sequence[str], inputs: int, body: Sequence[str], goal: str) -> str:
    declarations = [smtlib.declared(f"X_{i}") for i in range(inputs)]
    return smtlib.script(comments, [*declarations, *body], goal)


def query_script(problem: Problem) -> str:
    network, formula = problem
    comments = ["sat: some input satisfies the query. unsat: none does."]
    body = list(_neurons(network))
    return _script(comments, network.layers[0].size, body, smtlib.conjunction(formula))


def contract_script(claims: Sequence[ConstraintClaim]) -> str:
    """One question: is there a witness for any of these constraints?"""
    network, contract = claims[0].network, claims[0].contract
    comments = [f"sat: there is a{'n' * claims[0].clause.exists} {claims[0].witness} for"]
    comments += [f"  {show_line(claim.clause.line)}" for claim in claims]
    comments += ["X_i and Y_j are the inputs and outputs, in this order:", *contract.preamble()]
    problems = [claim.problem for claim in claims]  # which also holds them to the limits on size
    if network.softmax:  # comparisons of probabilities have become those of logits
        body = [line for k, p in enumerate(problems) for line in _neurons(p.network, f"q{k}Y")]
        goals = [
            smtlib.conjunction(p.formula, lambda name, k=k: name.replace("Y", f"q{k}Y"))  # type: ignore[misc]
            for k, p in enumerate(problems)
        ]
    else:
        body = [*_neurons(network), *_maxima(contract.meanings.maxima)]
        goals = [_formula(claim.clause.sought) for claim in claims]
    return _script(comments, network.layers[0].size, body, smtlib.joined("or", goals))
