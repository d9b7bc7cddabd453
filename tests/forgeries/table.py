"""Which forgery is tested on which kind of claim. test_table.py holds this against the tests."""

COLUMNS = {
    "equ": "equivalence",
    "inv": "invariance",
    "edg": "edge_necessity",
    "rob": "robustness",
    "fai": "faithfulness",
    "min": "minimality",
    "acc": "accuracy",
    "loa": "load_bearing",
    "onl": "programs_only",
    "loc": "local_edit",
    "dec": "decisions",
    "cha": "chain",
    "img": "image_robustness",
    "i32": "float32 image_robustness",
    "vnn": "vnnlib",
    "v32": "float32 vnnlib",
    "con": "constraint",
    "pro": "equal_programs",
}

TESTED = "x"
TABLE = """
                            equ inv edg rob fai min acc loa onl loc dec cha img i32 vnn v32 con pro
 1 nothing to range over     x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x
 2 nothing concluded         x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x
 3 misleading text           x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x
 4 a weaker theorem          x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x
 5 inflated figures          x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x
 6 a swapped subject         x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x
 7 loose pins                x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x
 8 a look-alike model        x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   I
 9 ambiguous syntax          x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x
10 bad numbers               x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x
11 bad shapes and indices    x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x
12 cases left out            E   E   W   x   E   W   E   E   S   S   E   x   B   B   x   x   x   x
13 one item for another      x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x
14 facts out of scope        E   E   W   x   E   W   E   E   S   S   E   x   x   x   x   x   x   x
15 a false contradiction     x   x   x   x   x   x   x   x   S   S   x   x   x   x   x   x   x   x
16 bounds taken on trust     x   x   x   x   x   x   x   x   S   S   x   x   x   x   x   x   x   x
17 missing evidence          x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x
18 a false witness           x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x
19 a check cut short         x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x
20 hostile input             x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x   x
"""

REASONS = {
    "B": "An image's proof is bounds on one box, with no split.",
    "E": "The checker goes through the domain itself, and no evidence can split it or assume.",
    "I": "The programs stand in the statement and use integers, so nothing approximates them.",
    "S": "It is read off the model's structure, with no arithmetic and no evidence.",
    "W": "The evidence is single inputs, with no split or assumption. Line 13 has a missing one.",
}


def cells():
    """The mark for each line's number and kind."""
    heading, *rows = (row.split() for row in TABLE.strip().splitlines())
    return {
        (int(row[0]), COLUMNS[column]): mark
        for row in rows
        for column, mark in zip(heading, row[-len(heading) :], strict=True)
    }
