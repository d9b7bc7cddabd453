"""Small changes to numbers, to text in a little language, and to any JSON or msgpack value."""

import re
from contextlib import suppress
from fractions import Fraction

from campaigns.forging.cases import copied

_NUMBER = re.compile(r"-?[0-9]+(/[0-9]+|\.[0-9]*)?([eE][-+]?[0-9]+)?")
_WORD = re.compile(r"\d+(?:\.\d+)?(?:e-?\d+)?|[A-Za-z_][\w.]*|<->|->|=>|[<>=!+-]=|//|[^\s(),:\[\]]")
_FAMILIES = [
    family.split()
    for family in [
        "< <= > >= == !=",
        "+ -",
        "+= -=",
        "* /",
        "// %",
        "and or",
        "-> <->",
        "min max sum",
        "left right",
        "real float32",
        "relu sigmoid tanh linear softmax",
        "relu gelu gelu_tanh sigmoid tanh",
        "sparsemax softmax",
        "layernorm rmsnorm",
        "last sum mean",
        "latest first",
        "key_token query_token key_position query_position relative_distance token_match",
        "emb attn_0_h_0 attn_0_h_1 mlp_0 logits",
        "equivalence invariance faithfulness edge_necessity minimality programs_only local_edit",
    ]
]
_ODD = [
    -1,
    0,
    1,
    2**31,
    2**63,
    "",
    "0",
    "-0",
    "1e400",
    "-1e400",
    "1e-400",
    "x",
    [],
    {},
    [[]],
    True,
    None,
]


def nudged(draw, x):
    """Mostly by little, at any scale."""
    step = Fraction(
        draw.choice([-1, 1]), 2 ** draw.choice([0, 1, 2, 3, 4, 5, 6, 8, 12, 24, 41, 90])
    )
    choices = [x + step, x + step, x + step * draw.randint(1, 9), x * (1 + step), x * (1 + step)]
    return draw.choice(choices if draw.random() < 0.9 else [-x, Fraction(0), 2 * x, x / 2])


def _decimal(x):
    digits = f"{round(abs(x) * 10**30):031}"
    return "-" * (x < 0) + f"{digits[:-30]}.{digits[-30:]}".rstrip("0").rstrip(".")


def _relative(draw, word, others):
    """Another word of its family, or a name like it from the same text."""
    family = [other for family in _FAMILIES if word in family for other in family]
    names = [other for other in others if other[:1].isalpha() and other[:1] == word[:1]]
    names += [other for other in others if len(other) == len(word) == 1 and other.isalpha()]
    return draw.choice([other for other in family or names if other != word])


def reworded(draw, text, whole_numbers, context=""):
    """With one number, operator or name changed."""
    words = list(_WORD.finditer(text))
    numbers = [match for match in words if match[0][0].isdigit()]
    operators = [match for match in words if any(match[0] in family for family in _FAMILIES)]
    match = draw.choice(draw.choices([numbers, operators, words], [6, 3, 1])[0] or words)
    if not match[0][0].isdigit():
        new = _relative(draw, match[0], _WORD.findall(f"{text} {context}"))
    elif whole_numbers or text[match.start() - 1 : match.start()] == "[":
        new = str(int(match[0]) + draw.choice([-1, 1, 1, 2, 7]))
    else:
        new = _decimal(nudged(draw, Fraction(match[0])))
    return text[: match.start()] + new + text[match.end() :]


def places(holder, keys):
    """Every (container, key) at or below these keys."""
    for key in keys:
        yield holder, key
        if isinstance(value := holder[key], dict | list):
            yield from places(value, list(value) if isinstance(value, dict) else range(len(value)))


def _changed_list(draw, items):
    i, j = draw.randrange(len(items)), draw.randrange(len(items))
    swapped = list(items)
    swapped[i], swapped[j] = items[j], items[i]
    grown = [*items[:i], copied(items[j]), *items[i:]]
    with suppress(IndexError, ValueError):
        mutate(draw, grown, [i])
    without = [*items[:i], *items[i + 1 :]]
    repeated = [*items[:i], copied(items[j]), *items[i + 1 :]]
    return draw.choice([without, without, swapped, repeated, grown, items[:i], items[::-1]])


def _changed_table(draw, table, words):
    table, key, other = dict(table), draw.choice(list(table)), draw.choice(list(table))
    if draw.random() < 0.2:
        table[_relative(draw, key, words)] = table.pop(key)
    elif key == other:
        del table[key]
    else:
        table[key], table[other] = table[other], table[key]
    return table


def _changed_scalar(draw, value, words):
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        near = [value + 1, abs(value - 1), abs(value - 1)]
        return draw.choice(near if draw.random() < 0.85 else [0, value - 2, -value, 2 * value])
    if isinstance(value, bytes):
        rate = draw.choice([0.2, 1])
        drawn = (draw.choice([0, 128, draw.randrange(130)]) for _ in value)
        return bytes(
            k if draw.random() < rate else old for old, k in zip(value, drawn, strict=True)
        )
    if _NUMBER.fullmatch(value):
        return str(nudged(draw, Fraction(value)))
    if draw.random() < 0.5 and any(mark in value for mark in " ["):
        return reworded(draw, value, True, " ".join(words))
    return _relative(draw, value, words)


def mutate(draw, holder, keys):
    """Change one value at or below these keys, nearly always to another of its type."""
    found = list(places(holder, keys))
    scalars = [(h, key) for h, key in found if not isinstance(h[key], dict | list)]
    holder, key = draw.choice(scalars if scalars and draw.random() < 0.8 else found)
    value, roll = holder[key], draw.random()
    words = [word for h, k in found for word in (k, h[k]) if isinstance(word, str)]
    alike = [h[k] for h, k in found if k == key and type(h[k]) is type(value) and h[k] != value]
    if roll < 0.03 or value is None:
        holder[key] = copied(draw.choice(_ODD))
    elif roll < 0.15 and alike:
        holder[key] = copied(draw.choice(alike))
    elif isinstance(value, list):
        holder[key] = _changed_list(draw, value)
    elif isinstance(value, dict):
        holder[key] = _changed_table(draw, value, words)
    else:
        holder[key] = _changed_scalar(draw, value, words)
