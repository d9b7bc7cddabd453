"""Image robustness: one label's logit strictly exceeds every other, on a whole box of images."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from nncheck.arithmetic.decimals import above, below, exactly
from nncheck.arithmetic.vectors import Interval
from nncheck.errors import Imprecise, Rejected
from nncheck.formats.fields import Field
from nncheck.formats.files import Bulk
from nncheck.formats.msgpack import read_records
from nncheck.models.network import Network
from nncheck.proofs.bound_steps import Steps
from nncheck.proofs.bounds import PRECISIONS, Bounds
from nncheck.proofs.points import enclosures, in_doubt, require_input
from nncheck.specs.images import ImageRegion
from nncheck.verdicts import Finding, Verdict


class ImageRobustness:
    kind = "image_robustness"

    def __init__(self, network: Network, claim: Field) -> None:
        claim.tag("kind", [self.kind])
        record = claim.record(
            "kind", "label", "epsilon", "clip", "image", optional=["normalisation"]
        )
        classes = network.layers[-1].size
        if classes < 2:
            claim.fail("the network has one output, which always wins")
        self.label = record["label"].integer(0, classes - 1)
        self.region = region = ImageRegion(record, network.input_shape, network.float32)
        self.network = network.with_margins(self.label)
        self._rivals = [rival for rival in range(classes) if rival != self.label]
        self.statement = (
            f"On every {'float32 ' * network.float32}image within {exactly(region.epsilon)} "
            "in each pixel of the image with "
            f"sha256 {region.digest()}, and with pixels from {exactly(region.clip.lower)} to "
            f"{exactly(region.clip.upper)}, the logit of class {self.label} strictly exceeds each "
            f"of the other {classes - 1}{' in every float32 evaluation' * network.float32}. "
            f"Pixels {region.scaling_words}."
        )

    def written_out(self) -> list[str]:
        return [f"the image, in row-major order: {', '.join(map(exactly, self.region.image))}"]

    def check(self, evidence: Field, bulk: Bulk | None) -> Finding:
        try:
            if "counterexample" in evidence.entries():
                return self._refute(evidence.record("counterexample")["counterexample"])
            return self._prove(evidence.record(optional=["bits", "steps", "beyond"]), bulk)
        except Rejected as problem:
            return self._finding("rejected", [str(problem)])
        except Imprecise as problem:
            return self._finding("undecided", [str(problem)])

    def _finding(self, verdict: Verdict, details: Sequence[str], **figures: Any) -> Finding:
        figures = {"label": self.label, "epsilon": exactly(self.region.epsilon), **figures}
        return Finding(self.kind, verdict, self.statement, details, figures)

    def defeat(self, pixels: Sequence[Fraction]) -> tuple[int, Fraction] | None:
        """A class that reaches the label on this image, with an upper bound on the margin."""
        inputs = self.region.network_box(list(map(Interval, pixels, pixels)))
        for margins in enclosures(self.network, inputs):
            most, rival = min(zip((upper for _, upper in margins), self._rivals, strict=True))
            if most <= 0:
                return rival, most
            if min(lower for lower, _ in margins) > 0:
                return None
        raise in_doubt(self.network, "a tie")

    def _witness(self, field: Field, box: Sequence[Interval]) -> tuple[str, Fraction]:
        pixels = field.rationals(len(box))
        for index, (pixel, (lower, upper)) in enumerate(zip(pixels, box, strict=True)):
            if not lower <= pixel <= upper:
                raise Rejected(f"counterexample: pixel {index} is outside the region")
        require_input(self.network, pixels, "counterexample")
        defeat = self.defeat(pixels)
        if defeat is None:
            raise Rejected(f"counterexample: class {self.label} still wins on it")
        distance = max(abs(a - b) for a, b in zip(pixels, self.region.image, strict=True))
        words = f"class {defeat[0]} reaches class {self.label} (margin <= {above(defeat[1], 4)})"
        return f"on an image at the distance {above(distance, 6)}, {words}", distance

    def _refute(self, field: Field) -> Finding:
        words, distance = self._witness(field, self.region.box)
        return self._finding("refuted", [words], counterexample_distance=above(distance))

    def _prove(self, record: dict[str, Field], bulk: Bulk | None) -> Finding:
        bits = record["bits"].member(PRECISIONS) if "bits" in record else PRECISIONS[0]
        bounds, steps = Bounds(self.network, self.region.network_box(), bits), Steps(self.network)
        if "steps" in record:
            if bulk is None:
                record["steps"].fail("the certificate pins no `bulk` file")
            start, stop = (end.integer(0, bulk.size) for end in record["steps"].items(2))
            with bulk.open() as stream:
                for step in read_records(stream, start, stop, bulk.name):
                    steps.replay(bounds, step)
        margins = bounds.intervals(len(self.network.layers) - 1)
        least, rival = min(zip((lower for lower, _ in margins), self._rivals, strict=True))
        if least <= 0:
            words = f"class {rival}: the margin's bound {below(least, 6)} is not positive"
            if "steps" in record:
                raise Rejected(words)
            return self._finding("undecided", ["there is neither a proof nor a counterexample"])
        details = [f"margin at least {below(least)}, with {len(steps.asked)} back-substitutions"]
        figures = {"min_margin": below(least), "min_radius": below(self.region.epsilon)}
        if "beyond" in record:
            words, distance = self._witness(
                record["beyond"], [self.region.clip] * len(self.region.box)
            )
            details.append(f"beyond epsilon, {words}")
            figures["counterexample_distance"] = above(distance)
        return self._finding("proved", details, **figures)
