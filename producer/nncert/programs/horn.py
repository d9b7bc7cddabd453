"""Z3's Spacer on the induction as Horn clauses. It finds an invariant, or a run that fails."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from typing import Any

import z3

from nncert.programs.runs import Differ
from nncert.search import smtlib
from nncert.search.cases import Exhausted
from nncheck.claims.equal_programs import EqualPrograms
from nncheck.specs.expressions import Term
from nncheck.specs.term_cases import TermCases

_OPTIONS = {
    "engine": "spacer",
    "spacer.global": True,
    **dict.fromkeys(["xform.slice", "xform.inline_linear", "xform.inline_eager"], False),
    **dict.fromkeys(["xform.subsumption_checker", "xform.tail_simplifier_pve"], False),
}
_BETWEEN = {
    z3.Z3_OP_AND: "and",
    z3.Z3_OP_OR: "or",
    z3.Z3_OP_LE: "<=",
    z3.Z3_OP_GE: ">=",
    z3.Z3_OP_LT: "<",
    z3.Z3_OP_GT: ">",
    z3.Z3_OP_EQ: "==",
    z3.Z3_OP_ADD: "+",
    z3.Z3_OP_SUB: "-",
    z3.Z3_OP_MUL: "*",
    z3.Z3_OP_IDIV: "//",
    z3.Z3_OP_MOD: "%",
}


def _rule(claim: EqualPrograms, known: Sequence[Term], part: str, token: int = 0) -> str:
    cases = TermCases()
    state = {} if part == "start" else claim.state(cases)
    truths = [cases.truth(line, state) for line in known if part != "start"]
    left, right = claim.run(cases, part, state, token)
    head = f"(reached {' '.join(map(smtlib.linear, left + right))})"
    if part == "finish":
        head = "differ"
        truths.append(
            cases.some(cases.compared(a, "!=", b) for a, b in zip(left, right, strict=True))
        )
    variables, formula = cases.system(truths)
    before = f"(reached {' '.join(state)})" if state else "true"
    bound = " ".join(f"({name} Int)" for name in variables) or "(unused Int)"
    body = f"(=> (and {before} {smtlib.conjunction(formula)}) {head})"
    return f"(rule (forall ({bound}) {body}) {part}_{token})"


def _text(term: Any, names: Sequence[str]) -> str:
    """In the program language. Raises Exhausted for what that cannot say."""
    if z3.is_var(term):
        return names[int(z3.get_var_index(term))]
    if z3.is_int_value(term):
        return str(term.as_long())
    if z3.is_true(term) or z3.is_false(term):
        return "0 == 0" if z3.is_true(term) else "0 == 1"
    if not z3.is_app(term):
        raise Exhausted
    kind, texts = term.decl().kind(), [_text(child, names) for child in term.children()]
    parts = [f"({text})" if " " in text else text for text in texts]
    if kind == z3.Z3_OP_EQ and z3.is_bool(term.arg(0)):
        return " == ".join(f"(1 if {part} else 0)" for part in parts)
    if kind in _BETWEEN:
        return f" {_BETWEEN[kind]} ".join(parts)
    if kind == z3.Z3_OP_ITE and z3.is_int(term):
        return "{1} if {0} else {2}".format(*parts)
    if kind not in (z3.Z3_OP_NOT, z3.Z3_OP_UMINUS):
        raise Exhausted
    return f"not {parts[0]}" if kind == z3.Z3_OP_NOT else f"-({texts[0]})"


def _conjuncts(term: Any) -> Iterator[Any]:
    if z3.is_and(term):
        yield from (part for child in term.children() for part in _conjuncts(child))
    elif not z3.is_true(term):
        yield term


def spacer(claim: EqualPrograms, lines: Sequence[str], deadline: float) -> list[str]:
    """More lines that make these an invariant. Raises Differ or Exhausted if it finds none."""
    known = [claim.condition(line, "a guess") for line in lines]
    rules = [f"(declare-rel reached ({'Int ' * len(claim.registers)})) (declare-rel differ ())"]
    rules += [_rule(claim, known, "step", token) for token in claim.alphabet]
    rules += [_rule(claim, known, "start"), _rule(claim, known, "finish"), "(query differ)"]
    context = z3.Context()
    engine, seconds = z3.Fixedpoint(ctx=context), min(deadline - time.monotonic(), 10**6)
    for option, value in {**_OPTIONS, "timeout": max(int(seconds * 1000), 1)}.items():
        engine.set(option, value)
    (query,) = engine.parse_string("\n".join(rules))
    try:
        answer = engine.query(query)
    except z3.Z3Exception:  # how it reports a time-out
        raise Exhausted from None
    if answer == z3.sat:
        steps = (name for name in engine.get_rule_names_along_trace() if name.startswith("step_"))
        raise Differ([int(name.removeprefix("step_")) for name in steps][::-1])
    if answer != z3.unsat:
        raise Exhausted
    sorts = [z3.IntSort(context)] * len(claim.registers)
    found = engine.get_cover_delta(-1, z3.Function("reached", *sorts, z3.BoolSort(context)))
    return [_text(part, claim.registers) for part in _conjuncts(z3.simplify(found))]
