"""Programs, invariants and the induction as Lean 4 text, from the checker's syntax trees.

Every name from a program gets a prime, so none is a keyword. On `Int`, Lean's `/` and `%` by a
positive number round down, as Python's do.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce

from nncheck.claims.equal_programs import SIDES, EqualPrograms
from nncheck.specs.expressions import Term
from nncheck.specs.statements import Syntax
from nncheck.specs.straight_lines import Straight, given

_WORDS = {"==": "=", "!=": "≠", "<=": "≤", ">=": "≥", "and": "∧", "or": "∨", "//": "/"}
_FEW_TOKENS = 8
"""With more, Lean first tries the step for all tokens at once."""
HEADER = """/-- `omega` is quick but not complete, so `grind` follows it. -/
macro "arithmetic" : tactic =>
  `(tactic| first | done | omega | grind (splits := 200) (gen := 50))

set_option linter.unusedVariables false
set_option linter.unusedSimpArgs false
set_option maxRecDepth 100000
set_option maxHeartbeats 0
"""


def term_text(term: Term, name: Callable[[str], str] = str) -> str:
    """In parentheses unless it is one word. Types keep Lean from taking numbers for naturals."""
    kind, operands, detail, _ = term
    if kind == "register":
        return name(detail)
    if kind == "number":
        return str(detail) if detail >= 0 else f"({detail})"
    first, *rest = parts = [term_text(operand, name) for operand in operands]
    if kind in ("min", "max", "abs"):
        word = "min" if kind == "min" else "max"
        return reduce(lambda a, b: f"({word} {a} {b})", rest or [f"(-{first})"], first)
    shapes: dict[str, Callable[[], str]] = {
        "if": lambda: f"if {first} then ({rest[0]} : Int) else {rest[1]}",
        "not": lambda: f"¬{first}",
        "in": lambda: " ∨ ".join(f"({first} : Int) = {member}" for member in rest),
        "compare": lambda: " ∧ ".join(
            f"({a} : Int) {_WORDS.get(word, word)} {b}"
            for a, word, b in zip(parts, detail, rest, strict=False)
        ),
    }
    if kind in ("*", "//", "%"):
        parts.append(term_text(Term("number", detail=detail)))
    return "(" + shapes.get(kind, lambda: f" {_WORDS.get(kind, kind)} ".join(parts))() + ")"


def _function(
    head: str, block: Straight, inputs: Mapping[str, str], brackets: str
) -> Iterator[str]:
    yield f"def {head} :="
    yield from (f"  let {given(name)} : Int := {value}" for name, value in inputs.items())
    yield from (f"  let {name} : Int := {term_text(term)}" for name, term in block.assignments)
    yield f"  {brackets[0]}{', '.join(map(term_text, block.results))}{brackets[1]}\n"


def program_text(name: str, syntax: Syntax, parts: Mapping[str, Straight]) -> str:
    """A namespace whose `run` is the program."""
    fields = {register: f"s.{register}'" for register in syntax.registers}
    lines = [
        *(f"-- {line}" for line in syntax.lines),
        f"namespace {name}\n",
        "structure State where",
    ]
    lines += [*(f"  {register}' : Int" for register in fields), ""]
    lines += _function("start : State", parts["start"], {}, "⟨⟩")
    token = {syntax.token: "token"}
    lines += _function(
        "step (s : State) (token : Int) : State", parts["step"], fields | token, "⟨⟩"
    )
    lines += _function("finish (s : State) : List Int", parts["finish"], fields, "[]")
    lines += ["def run (tokens : List Int) : List Int :=", "  finish (tokens.foldl step start)\n"]
    return "\n".join([*lines, f"end {name}\n"])


def _opening(name: str, claim: EqualPrograms) -> str:
    programs = zip(SIDES, claim.programs, claim.parts, strict=True)
    texts = [program_text(side.title(), program.syntax, parts) for side, program, parts in programs]
    alphabet = f"def alphabet : List Int := {list(claim.alphabet)}\n"
    return "\n".join([f"namespace {name}\n", *texts, alphabet])


def equality_text(name: str, claim: EqualPrograms, invariant: Sequence[Term]) -> str:
    """It proves the theorem `equal`."""
    lines = " ∧\n  ".join([*(term_text(term, "{}'".format) for term in invariant), "True"])
    first, last, many = claim.alphabet[0], claim.alphabet[-1], len(claim.alphabet) > _FEW_TOKENS
    at_once = f"""
  first
  | have within : ∀ other ∈ alphabet, {first} ≤ other ∧ other ≤ {last} := by decide +kernel
    have bounds := within token known
    clear within known
    simp only [invariant, Left.step, Right.step, and_true] at before ⊢
    omega
  | skip"""
    return f"""{_opening(name, claim)}
def invariant (left : Left.State) (right : Right.State) : Prop :=
  {lines}

theorem at_start : invariant Left.start Right.start := by
  unfold invariant
  decide

theorem kept (left : Left.State) (right : Right.State) (token : Int)
    (known : token ∈ alphabet) (before : invariant left right) :
    invariant (Left.step left token) (Right.step right token) := by{at_once * many}
  all_goals simp only [alphabet, List.mem_cons, List.not_mem_nil, or_false] at known
  all_goals simp only [invariant, and_true] at before
  all_goals rcases known with {" | ".join(["rfl"] * len(claim.alphabet))} <;>
    simp only [invariant, Left.step, Right.step, and_true, true_and, Int.reduceEq, Int.reduceNe,
      Int.reduceLT, Int.reduceLE, Int.reduceGT, Int.reduceGE, if_true, if_false, true_or, or_true,
      false_or, or_false, false_and, and_false, not_true_eq_false, not_false_eq_true] <;>
    arithmetic

theorem at_finish (left : Left.State) (right : Right.State) (holds : invariant left right) :
    Left.finish left = Right.finish right := by
  simp only [invariant, and_true] at holds
  simp only [Left.finish, Right.finish, List.cons.injEq, and_true] <;> arithmetic

theorem from_any_state (tokens : List Int) (known : ∀ token ∈ tokens, token ∈ alphabet)
    (left : Left.State) (right : Right.State) (holds : invariant left right) :
    invariant (tokens.foldl Left.step left) (tokens.foldl Right.step right) := by
  induction tokens generalizing left right with
  | nil => exact holds
  | cons token rest later =>
    exact later (fun other there => known other (List.mem_cons_of_mem token there)) _ _
      (kept left right token (known token List.mem_cons_self) holds)

theorem equal (tokens : List Int) (known : ∀ token ∈ tokens, token ∈ alphabet) :
    Left.run tokens = Right.run tokens :=
  at_finish _ _ (from_any_state tokens known _ _ at_start)

end {name}
"""


def difference_text(name: str, claim: EqualPrograms, tokens: Sequence[int]) -> str:
    """It proves the theorem `differ`."""
    return f"""{_opening(name, claim)}
theorem differ : ∃ tokens : List Int,
    (∀ token ∈ tokens, token ∈ alphabet) ∧ Left.run tokens ≠ Right.run tokens :=
  ⟨{list(tokens)}, by decide +kernel⟩

end {name}
"""
