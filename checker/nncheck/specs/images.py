"""A box around an image: what an image robustness claim is about."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

from nncheck.arithmetic.decimals import exactly
from nncheck.arithmetic.float32 import holds_float32
from nncheck.arithmetic.vectors import Interval
from nncheck.formats.fields import Field

_TAME = 2**60


class ImageRegion:
    """The images within epsilon of one image and within the clipping range. It holds that image."""

    def __init__(self, record: Mapping[str, Field], shape: tuple[int, ...], float32: bool) -> None:
        size = math.prod(shape)
        if len(record["image"].items()) != size:
            count = len(record["image"].items())
            record["image"].fail(f"{count} pixels do not fit the network's input {list(shape)}")
        self.image = record["image"].rationals()
        self.epsilon = record["epsilon"].non_negative()
        self.clip = low, high = Interval(*record["clip"].rationals(2))
        for index, pixel in enumerate(self.image):
            if not low <= pixel <= high:
                ends = f"{exactly(low)} to {exactly(high)}"
                record["image"].fail(f"pixel {index} is {exactly(pixel)}, outside the range {ends}")
        self.box = [
            Interval(max(pixel - self.epsilon, low), min(pixel + self.epsilon, high))
            for pixel in self.image
        ]
        self._float32 = float32
        for index, (lower, upper) in enumerate(self.box if float32 else ()):
            if not holds_float32(lower, upper):
                record["epsilon"].fail(f"the region is empty: pixel {index} has no float32 value")
        self._scaling: list[tuple[Fraction, Fraction]] | None = None
        self.scaling_words = "are given to the network as they are"
        if "normalisation" in record:
            self._read_normalisation(record["normalisation"], shape)

    def _read_normalisation(self, field: Field, shape: tuple[int, ...]) -> None:
        record = field.record("mean", "std", optional=["axis"])
        channels, inner, where = 1, math.prod(shape), ""
        if "axis" in record:
            axis = record["axis"].integer(0, len(shape) - 1)
            channels = shape[axis]
            inner = math.prod(shape[axis + 1 :])
            where = f" along axis {axis}"
        means, deviations = record["mean"].rationals(channels), record["std"].rationals(channels)
        if min(deviations) <= 0:
            record["std"].fail("must be positive")
        sizes = [*map(abs, [*means, *self.clip]), *deviations, 1 / min(deviations)]
        if self._float32 and max(sizes) > _TAME:
            field.fail("in float32, a mean, pixel, std or 1/std is over the limit of 2^60")
        pairs = list(zip(means, deviations, strict=True))
        self._scaling = [pairs[index // inner % channels] for index in range(math.prod(shape))]
        mean, std = (", ".join(map(exactly, numbers)) for numbers in (means, deviations))
        self.scaling_words = f"are normalised with the mean ({mean}) and std ({std}){where}"
        self.scaling_words += ", in float32" * self._float32

    def normalised(self, pixels: Sequence[Fraction]) -> list[Fraction]:
        if self._scaling is None:
            return list(pixels)
        return [(x - mean) / std for x, (mean, std) in zip(pixels, self._scaling, strict=True)]

    def network_box(self, box: Sequence[Interval] = ()) -> list[Interval]:
        """Normalising keeps the order of each coordinate, so it takes a box to a box.

        In float32 it rounds the mean, the std, perhaps a reciprocal, a product and a difference.
        That is less than 2^-21 of each term, and an underflow is scaled up by at most 2^60.
        """
        box = box or self.box
        real = list(map(Interval, *map(self.normalised, zip(*box, strict=True))))
        if not (self._float32 and self._scaling):
            return real
        errors = [
            (max(-lower, upper) + abs(mean)) / std / 2**21 + Fraction(1, 2**80)
            for (lower, upper), (mean, std) in zip(box, self._scaling, strict=True)
        ]
        return [Interval(a - e, b + e) for (a, b), e in zip(real, errors, strict=True)]

    def digest(self) -> str:
        """Of the pixels as ratios in lowest terms, joined by commas."""
        return hashlib.sha256(",".join(map(str, self.image)).encode("ascii")).hexdigest()
