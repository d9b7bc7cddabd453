"""Decimal figures, rounded to the safe side."""

from __future__ import annotations

from fractions import Fraction

DIGITS = 12


def _exponent(size: Fraction) -> int:
    """The e with 10^e <= size < 10^(e+1), for a positive size."""
    exponent = (size.numerator.bit_length() - size.denominator.bit_length()) * 30103 // 100000
    while Fraction(10) ** exponent > size:
        exponent -= 1
    while Fraction(10) ** (exponent + 1) <= size:
        exponent += 1
    return exponent


def round_down(number: Fraction, digits: int = DIGITS) -> Fraction:
    """The greatest decimal with this many significant digits that is at most `number`."""
    if not number:
        return number
    step = Fraction(10) ** (_exponent(abs(number)) - digits + 1)
    return number // step * step


def round_up(number: Fraction, digits: int = DIGITS) -> Fraction:
    return -round_down(-number, digits)


def below(number: Fraction, digits: int = DIGITS) -> str:
    """A lower bound as text, with all its significant digits."""
    number = round_down(number, digits)
    if not number:
        return "0"
    exponent = _exponent(abs(number))
    figures = str(abs(number) // Fraction(10) ** (exponent - digits + 1))
    if not -30 <= exponent < 30:
        text = f"{figures[0]}.{figures[1:]}e{exponent}"
    elif exponent < 0:
        text = "0." + "0" * (-exponent - 1) + figures
    else:
        whole, fraction = figures[: exponent + 1], figures[exponent + 1 :]
        text = whole.ljust(exponent + 1, "0") + ("." + fraction if fraction else "")
    return "-" + text if number < 0 else text


def above(number: Fraction, digits: int = DIGITS) -> str:
    """An upper bound as text."""
    return below(round_up(number, digits), digits)


def exactly(number: Fraction) -> str:
    """The number itself: a short decimal if it is one, else a ratio."""
    if number.denominator == 1 or round_down(number, 20) != number:
        return str(number)
    figures, marker, exponent = below(number, 20).partition("e")
    return figures.rstrip("0").rstrip(".") + marker + exponent
