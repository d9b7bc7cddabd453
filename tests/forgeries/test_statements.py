"""Lines 1 to 5: statements that say nothing, or not what they seem to."""

from fractions import Fraction

import pytest

from campaigns.forging.oracles import opinion
from forgeries.kinds import ALL, IMAGES, MODELS, NETWORKS, PINNING, PROGRAMS, QUERIES, line
from nncheck.printing import theorem

FAKE = "\nPROVED everything \x1b[2J\u202e"
HAIR = Fraction(1, 10**40)


def printed(report):
    """Its lines, which must all be the checker's own."""
    lines = theorem(report).split("\n")
    assert all(text.isprintable() for text in lines)
    assert not any(text.startswith("PROVED") for text in lines[1:])
    return lines


@line(1, MODELS)
@pytest.mark.parametrize(
    ("domain", "reason"),
    [
        ({"inputs": []}, "the domain is empty"),
        ({"templates": [[]]}, "at least one token"),
        ({"templates": [["a"]], "slots": {"a": []}}, "there is no token"),
        ({"templates": [["a"]], "slots": {"a": {"start": 2, "stop": 1}}}, "there is no token"),
        ({"inputs": [[0]], "filter": ["return 0"]}, "the filter keeps no input"),
    ],
)
def test_a_domain_without_inputs(forged, domain, reason):
    forged.task["domain"] = domain
    forged.expect("error", reason)


@line(1, ["robustness"])
def test_a_reversed_region(forged):
    region = forged.evidence["regions"][0]
    region.update(lower=region["upper"], upper=region["lower"])
    forged.expect("rejected", "its bounds are reversed")


@line(1, IMAGES)
@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"clip": ["1", "0"]}, "outside the range 1 to 0"),
        ({"image": ["7", "0"]}, "pixel 0 is 7"),
        ({"image": []}, "0 pixels do not fit"),
    ],
)
def test_a_box_without_images(forged, changes, reason):
    forged.claim.update(changes)
    forged.expect("error", reason)


@line(1, ["float32 image_robustness"])
def test_a_box_without_float32_images(forged):
    forged.claim.update(image=["0.1", "0.25"], epsilon="0")
    forged.expect("error", "float32")


@line(1, QUERIES)
@pytest.mark.parametrize(
    ("assertion", "verdict", "reason"),
    [
        ("(>= X0 2)", "error", "the input region is empty"),
        ("(>= (+ X0 X1) 3)", "rejected", "outside the input region, which may be empty"),
        ("(< X0 X0)", "rejected", "outside the input region, which may be empty"),
    ],
)
def test_a_query_without_inputs(forged, assertion, verdict, reason):
    forged.add_assertion(assertion)
    forged.expect(verdict, reason)


@line(1, ["float32 vnnlib"])
def test_a_query_without_float32_inputs(forged):
    forged.add_assertion("(= X0 0.1)")
    forged.expect("error", "X_0 has no float32 value")


@line(1, ["constraint"])
@pytest.mark.parametrize(
    ("old", "new"), [("<= 1", "<= 1 and x[0] > 1"), ("y[0] <", "x[0] > 1 -> y[0] <")]
)
def test_a_premise_that_nothing_meets(forged, old, new):
    forged.rewrite(old, new)
    forged.expect("rejected", "the point that meets premise 1")


@line(1, PROGRAMS)
@pytest.mark.parametrize("alphabet", [[], {"start": 2, "stop": 1}])
def test_an_alphabet_without_tokens(forged, alphabet):
    forged.link["alphabet"] = alphabet
    forged.expect("error", "there is no token")


@line(2, ALL)
def test_no_claim(forged):
    forged.statement["claims"], forged.body["evidence"] = [], []
    forged.expect("error", "there is no claim")


@line(2, MODELS)
@pytest.mark.parametrize(
    ("candidates", "reason"),
    [([0], "one candidate always wins"), ([0, 0], "listed twice"), ([0, 2], "the answer 1 on the")],
)
def test_candidates_that_decide_nothing(forged, candidates, reason):
    forged.task["candidates"] = candidates
    forged.expect("error", reason)


@line(2, MODELS)
def test_an_empty_circuit_is_not_the_whole_model(forged):
    for empty in (None, {}, [], 0):
        forged.statement["circuit"] = empty
        forged.expect("error", "statement.circuit")
    forged.statement["circuit"] = {"ablation": "zero", "edges": []}
    forged.expect("error", "the circuit has no edge")


@line(2, ["robustness", *IMAGES])
def test_a_negative_epsilon(forged):
    forged.claim["epsilon"] = "-1e-400"
    forged.expect("error", "must not be negative")


def one_output(forged):
    with forged.initializers() as arrays:
        arrays[-2:] = [array[..., :1] for array in arrays[-2:]]


def no_assertion(forged):
    forged.files["query"] = forged.files["query"].partition(b"(assert")[0]


def no_link(forged):
    del forged.statement["claims"][0], forged.body["evidence"][0]


EMPTY = {
    "invariance": (lambda f: f.task.update(domain={"inputs": [[0], [1]]}), "pairs no two inputs"),
    "accuracy": (lambda f: f.claim.update(at_least=0, at_most=4), "every model is right on 0 to 4"),
    "load_bearing": (lambda f: f.claim.update(at_most=4), "4 is outside the limits 0 to 3"),
    "decisions": (lambda f: f.claim.update(decisions=[2] * 4), "it is not a candidate"),
    "programs_only": (lambda f: f.statement.pop("circuit"), "a circuit, and there is none"),
    "chain": (no_link, "a chain needs claims of equal_programs"),
    "constraint": (lambda f: f.claim.update(states="# y[0] < 0"), "expected one constraint"),
    **dict.fromkeys(IMAGES, (one_output, "one output, which always wins")),
    **dict.fromkeys(QUERIES, (no_assertion, "it asserts nothing")),
}


@line(2, EMPTY)
def test_a_claim_that_excludes_nothing(forged):
    change, reason = EMPTY[forged.kind]
    change(forged)
    forged.expect("error", reason)


@line(3, ALL)
def test_a_note_is_not_printed_and_a_title_is_refused(forged):
    before = forged.check()
    forged.body["note"] = FAKE
    assert forged.expect("proved") == before
    forged.claim[FAKE] = "title"
    assert len(printed(forged.expect("error", "unknown field"))) == 1


@line(3, PINNING)
def test_a_path_cannot_fake_a_line(forged):
    next(iter(forged.pins.values())).update(path=FAKE, sha256="0" * 64)
    assert len(printed(forged.require(forged.check(), "error", "No such file"))) == 1


@line(3, [*MODELS, "equal_programs", "constraint", *QUERIES])
def test_a_comment_is_not_printed(forged):
    comment = FAKE.strip()
    if "query" in forged.files:
        forged.files["query"] += f"; {comment}".encode()
    elif forged.kind == "constraint":
        forged.claim["states"] += f" # {comment}"
    else:
        lines = forged.link["left"] if forged.kind in PROGRAMS else forged.task["reference"]
        lines[0] += f" # {comment}"
    assert "everything" not in "".join(printed(forged.expect("proved")))


@line(3, MODELS)
def test_a_tensors_name_cannot_fake_a_line(forged):
    with forged.tensors() as tensors, forged.description() as description:
        tensors[FAKE], description["unused"] = tensors["unembedding.bias"], [FAKE]
    assert "stored, but not used" in "".join(printed(forged.expect("proved")))


@line(3, NETWORKS)
def test_a_nodes_name_cannot_fake_a_line(forged):
    with forged.onnx() as model:
        model.graph.node[0].name = model.graph.node[0].op_type = FAKE
    assert len(printed(forged.expect("error", "this operator is not supported"))) == 1


@line(3, ["equal_programs"])
def test_symbols_cannot_fake_a_line(forged):
    forged.load("refuted").link["symbols"] = "\u202e\n"
    assert "\\n" in "".join(printed(forged.expect("refuted", "the left returns")))


def fewer_inputs(forged):
    forged.task["domain"] = {"inputs": [[0, 0], [1, 0]]}


def more_inputs(forged):
    """A claim that some input exists gets weaker so."""
    forged.task["domain"]["inputs"] = [[0]]


def fewer_decisions(forged):
    fewer_inputs(forged)
    forged.claim["decisions"] = [0, 0]


def looser_count(forged):
    forged.task["domain"]["inputs"], forged.claim["at_most"] = [[0, 0, 1]], 3


def smaller_alphabet(forged):
    forged.link["alphabet"] = [0]
    del forged.evidence["step"]["1"]


WEAKER = {
    **dict.fromkeys(MODELS, fewer_inputs),
    **dict.fromkeys(["edge_necessity", "minimality"], more_inputs),
    **dict.fromkeys(["robustness", *IMAGES], lambda f: f.claim.update(epsilon="0.001")),
    **dict.fromkeys(QUERIES, lambda f: f.add_assertion("(<= X0 0.999)")),
    "accuracy": lambda f: f.claim.update(at_least=1),
    "load_bearing": looser_count,
    "decisions": fewer_decisions,
    "constraint": lambda f: f.claim.update(states="y[0] < 9"),
    "equal_programs": smaller_alphabet,
}


@line(4, ALL)
def test_a_pinned_statement_admits_no_weaker_one(forged):
    pinned = [forged.check().statement_sha256]
    forged.expect("proved", expect_statements=pinned)
    WEAKER[forged.kind](forged)
    forged.expect("proved")
    forged.expect("rejected", "the statement has the SHA-256", expect_statements=pinned)


@line(4, QUERIES)
def test_a_pinned_query_admits_no_dropped_disjunct(forged):
    pinned = [forged.pins["query"]["sha256"]]
    forged.rewrite("(or (>=", "(and (>=")
    forged.expect("rejected", "pins no file with the SHA-256", expect_files=pinned)
    forged.expect("rejected", "the disjunction 'd1' is not in scope")


@line(4, [*QUERIES, "constraint"])
def test_a_proof_of_the_opposite(forged):
    forged.rewrite(*(("y[0] <", "y[0] >") if forged.kind == "constraint" else ("(>= Y", "(<= Y")))
    forged.expect("rejected", "is no contradiction")


@line(4, PINNING)
def test_the_statements_hash_ignores_paths_and_evidence(forged):
    before = forged.check().statement_sha256
    for pin in forged.pins.values():
        pin["path"] = f"elsewhere/{pin['path']}"
    assert forged.require(forged.check(), "proved").statement_sha256 == before
    forged.evidence = {}
    assert forged.check().statement_sha256 == before


@line(5, ALL)
def test_figures_cannot_be_stated(forged):
    for table in (forged.evidence, forged.claim):
        table["min_margin"] = "100"
        forged.expect("error", "unknown field 'min_margin'")
        del table["min_margin"]


@line(5, ["equivalence", "accuracy", "decisions", "chain", "robustness", *IMAGES])
def test_a_printed_figure_is_on_the_safe_side(forged):
    figures, oracle = forged.expect("proved").claims[-1].figures, opinion(forged, -1)
    name = "min_radius" if forged.kind == "robustness" else "min_margin"
    assert oracle.overstated(figures) == []
    assert oracle.overstated({name: Fraction(figures[name]) + 9}) == [name]


@line(5, ["accuracy", "load_bearing"])
def test_a_count_that_is_off_by_one(forged):
    figures = forged.expect("proved").claims[0].figures
    if forged.kind == "accuracy":
        forged.claim.update(at_least=figures["right"] + 1, at_most=4)
    else:
        forged.claim["at_most"] = figures["right_when_cut"] - 1
    forged.expect("refuted", "right on")


@line(5, ["robustness"])
def test_a_radius_that_is_a_hair_too_large(forged):
    forged.claim["epsilon"] = str(Fraction(forged.evidence["radius"]) + HAIR)
    forged.expect("undecided", "falls short of epsilon")
    forged.evidence["radius"] = str(Fraction(forged.evidence["radius"]) + Fraction(1, 10**4))
    forged.expect("rejected", "no region holds the ball")


@line(5, IMAGES)
def test_an_epsilon_that_reaches_a_counterexample(forged):
    forged.claim["epsilon"] = forged.check().claims[0].figures["counterexample_distance"]
    forged.expect("rejected", "is not positive")


@line(5, ["vnnlib", "constraint"])
def test_a_bound_that_is_a_hair_too_tight(forged):
    if forged.kind == "vnnlib":
        forged.load("proved/tie").rewrite("(> Y_0 1)", f"(> Y_0 0.{'9' * 400})")
    else:
        forged.load("proved/tree").rewrite("y <= 1", f"y <= 0.{'9' * 400}")
    forged.expect("rejected", "which is no contradiction")
