"""A box around an image: what an image robustness claim is about."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

from nncheck.arithmetic.decimals import exactly
from nncheck.arithmetic.vectors import Interval
from nncheck.formats.fields import Field


class ImageRegion:
    """The images within epsilon of one image and within the clipping range. It holds that image."""

    def __init__(self, record: Mapping[str, Field], shape: tuple[int, ...]) -> None:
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
        self._scaling: list[tuple[Fraction, Fraction]] | None = None
        self.scaling_words = "are given to the network as they are"
        if "normalisation" in record:
            self._read_normalisation(record["normalisation"], shape)

    def _read_normalisation(self, field: Field, shape: tuple[int, ...]) -> None:
        record = field.record("mean", "std", optional=["axis"])
        channels, inner, where = 1, math.prod(shape), ""
        if "axis" in record:
            axis = record["axis"].integer(0, len(shape) - 1)
            channels, inner, where = (
                shape[axis],
                math.prod(shape[axis + 1 :]),
                f" along axis {axis}",
            )
        means, deviations = record["mean"].rationals(channels), record["std"].rationals(channels)
        if min(deviations) <= 0:
            record["std"].fail("must be positive")
        pairs = list(zip(means, deviations, strict=True))
        self._scaling = [pairs[index // inner % channels] for index in range(math.prod(shape))]
        mean, std = (", ".join(map(exactly, numbers)) for numbers in (means, deviations))
        self.scaling_words = f"are normalised with the mean ({mean}) and std ({std}){where}"

    def normalised(self, pixels: Sequence[Fraction]) -> list[Fraction]:
        if self._scaling is None:
            return list(pixels)
        return [(x - mean) / std for x, (mean, std) in zip(pixels, self._scaling, strict=True)]

    def network_box(self) -> list[Interval]:
        """Normalising keeps the order of each coordinate, so it takes the box to a box."""
        return list(map(Interval, *map(self.normalised, zip(*self.box, strict=True))))

    def digest(self) -> str:
        """Of the pixels as ratios in lowest terms, joined by commas."""
        return hashlib.sha256(",".join(map(str, self.image)).encode("ascii")).hexdigest()
