"""Random programs with every kind of term and statement, negative dividends and early returns."""

import random

from nncheck.claims.equal_programs import EqualPrograms
from support import field

NAMES = ["x", "end", "_"]


def integer(draw, names, depth):
    kind = draw.randrange(9) if depth else draw.randrange(7, 9)
    if kind >= 7:
        return draw.choice(names) if draw.random() < 0.75 else f"({draw.randint(-7, 7)})"
    a, b = (integer(draw, names, depth - 1) for _ in "ab")
    return [
        f"({a} + {b})",
        f"({a} - {draw.randint(0, 3)} * {b})",
        f"(({a} - 5) // {draw.randint(1, 4)})",
        f"((-{a}) % {draw.randint(1, 5)})",
        f"{draw.choice(['min', 'max'])}({a}, {b}, {draw.choice(names)})",
        f"abs({a})",
        f"({a} if {condition(draw, names, depth - 1)} else {b})",
    ][kind]


def condition(draw, names, depth):
    kind = draw.randrange(6) if depth else draw.randrange(3, 6)
    if kind < 3:
        a, b = (condition(draw, names, depth - 1) for _ in "ab")
        return [f"({a} and {b})", f"({a} or {b})", f"not {a}"][kind]
    a, b, c = (integer(draw, names, depth) for _ in "abc")
    first, second = draw.choices(["==", "!=", "<", "<=", ">", ">="], k=2)
    return [f"{a} {first} {b}", f"{a} {first} {b} {second} {c}", f"{a} in ({b}, {c})"][kind - 3]


def block(draw, names, depth, returns):
    lines, names = [], list(names)
    for _ in range(draw.randint(1, 2)):
        if depth and draw.random() < 0.5:
            for word in ["if", *["elif"] * draw.randint(0, 1), *["else"] * draw.randint(0, 1)]:
                lines.append("else:" if word == "else" else f"{word} {condition(draw, names, 1)}:")
                body = block(draw, names, depth - 1, returns and word != "else")
                if returns and word != "else" and draw.random() < 0.6:
                    body.append(f"return {integer(draw, names, 1)}, {draw.choice(names)}")
                lines += [f"  {line}" for line in body]
        else:
            name = draw.choice([*names, "local"])
            word = draw.choice(["=", "+=", "-="]) if name in names else "="
            lines.append(f"{name} {word} {integer(draw, names, 2)}")
            names.append(name)
    return lines


def program(seed):
    draw = random.Random(seed)
    return [
        *(f"{name} = {draw.randint(-9, 3)}" for name in NAMES),
        "for t in tokens:",
        *(f"  {line}" for line in block(draw, [*NAMES, "t"], 2, False)),
        *block(draw, NAMES, 2, True),
        f"return {integer(draw, NAMES, 2)}, x",
    ]


def pair(left, right, alphabet=(0, 1, 5)):
    stated = {"kind": "equal_programs", "alphabet": list(alphabet), "left": left, "right": right}
    return EqualPrograms(field(stated))
