"""The searches for the images of one certificate."""

from __future__ import annotations

import time
from collections.abc import Generator
from contextlib import closing
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from nncert.claims.image_attempts import Attempt, first_attempts
from nncert.models.onnx_files import OnnxNetwork, runtime_outputs
from nncheck.arithmetic.decimals import exactly, round_down
from nncheck.claims.image_robustness import ImageRobustness
from nncheck.formats.fields import Field
from nncheck.formats.files import Bulk, File
from nncheck.verdicts import Verdict

if TYPE_CHECKING:
    from nncert.models.torch_network import TorchNetwork

_SEARCH_SHARE = 0.8
"""Of the time limit. The rest is for checks."""
_BRACKET = Fraction(102, 100)
_SMALLEST = Fraction(1, 10**6)


class Result(NamedTuple):
    claim: dict[str, Any]
    verdict: Verdict
    evidence: dict[str, Any]
    steps: bytes = b""
    method: str | None = None
    seconds: float = 0


class ImageJob:
    def __init__(self, loaded: OnnxNetwork, device: str, timeout: float, few: bool) -> None:
        """With `few` searches to come, loading torch may cost more than they do."""
        self._loaded, self._timeout = loaded, timeout * _SEARCH_SHARE
        self._other_seconds = 0.0
        """Of a search's time, what went to imports and checks."""
        self.careful = False
        """Whether each attempt is checked at once. Floats are seldom wrong, so at first none is."""
        self._device, self._quick = device, few and device in ("auto", "cpu") and timeout >= 1

    @cached_property
    def _network(self) -> TorchNetwork:
        import torch

        from nncert.models.bridge import choose_device
        from nncert.models.torch_network import TorchNetwork

        return TorchNetwork(torch.float32, choose_device(self._device))

    def _attempts(
        self, subject: ImageRobustness, deadline: float | None
    ) -> Generator[Attempt, None, None]:
        if self._quick:
            yield from first_attempts(subject)
        self._other_seconds -= time.process_time()
        from nncert.claims.image_robustness import ImageSearch
        from nncert.models.bridge import threads

        self._other_seconds += time.process_time()
        with threads(1):
            until = deadline or time.monotonic() + self._timeout
            yield from ImageSearch(subject, self._network, until).attempts()

    def read(self, claim: dict[str, Any], name: str) -> ImageRobustness:
        return ImageRobustness(self._loaded.network, Field(claim, name))

    def decide(self, claim: dict[str, Any], name: str, deadline: float | None = None) -> Result:
        subject, result = self.read(claim, name), Result(claim, "undecided", {})
        started, self._other_seconds = time.process_time(), 0.0
        with closing(self._attempts(subject, deadline)) as attempts:
            for attempt in attempts:
                self._other_seconds -= time.process_time()
                accepted = self._judged(subject, claim, attempt)
                self._other_seconds += time.process_time()
                if accepted:
                    result = accepted
                    break
        return result._replace(seconds=time.process_time() - started - self._other_seconds)

    def _judged(
        self, subject: ImageRobustness, claim: dict[str, Any], attempt: Attempt
    ) -> Result | None:
        """A proof that fails by the checker's rounding gets a second try with more bits."""
        options: list[dict[str, Any]] = [{}, {"bits": 64}]
        if attempt.counterexample is not None:
            options = [{"counterexample": list(map(exactly, attempt.counterexample))}]
        if not self.careful:
            verdict: Verdict = "proved" if attempt.counterexample is None else "refuted"
            return Result(claim, verdict, options[0], attempt.steps, attempt.method)
        span = {"steps": [0, len(attempt.steps)]} if attempt.steps else {}
        for evidence in options:
            bulk = Bulk.of(File.of("steps", attempt.steps))
            verdict = subject.check(Field(evidence | span, "evidence"), bulk).verdict
            if verdict in ("proved", "refuted"):
                return Result(claim, verdict, evidence, attempt.steps, attempt.method)
        return None

    def bracket(self, claim: dict[str, Any], name: str) -> Result:
        """Bisect for the largest epsilon with a proof, then for the nearest counterexample."""
        self._network.load(self._loaded.network)  # so that the first tries are not short of time
        deadline = time.monotonic() + self._timeout
        results: dict[Fraction, Result] = {}

        def at(epsilon: Fraction) -> Verdict:
            until = time.monotonic() + (deadline - time.monotonic()) / 4
            results[epsilon] = self.decide(claim | {"epsilon": exactly(epsilon)}, name, until)
            return results[epsilon].verdict

        least = _SMALLEST * self._loaded.network.float32  # an image alone may not be float32
        if at(least) == "proved":
            for wanted in (["proved"], ["proved", "undecided"]):
                while time.monotonic() < deadline:
                    lower = max(e for e, r in results.items() if r.verdict in wanted)
                    upper = min((e for e in results if e > lower), default=None)
                    if lower >= 1 or (
                        upper is not None and upper <= max(lower * _BRACKET, _SMALLEST)
                    ):
                        break
                    guess = (
                        min(lower * 3 if lower > least else Fraction(1, 100), Fraction(1))
                        if upper is None
                        else (lower + upper) / 2
                    )
                    at(round_down(guess, 3))
        seconds = sum(result.seconds for result in results.values())
        best = results[max((e for e, r in results.items() if r.verdict == "proved"), default=least)]
        refuted = [e for e, r in results.items() if r.verdict == "refuted"]
        if refuted and best.verdict == "proved":
            beyond = {"beyond": results[min(refuted)].evidence["counterexample"]}
            best = best._replace(evidence=best.evidence | beyond)
        return best._replace(seconds=seconds)

    def fools_runtime(self, result: Result) -> bool | None:
        if result.verdict != "refuted":
            return None
        subject = self.read(result.claim, "claim")
        pixels = list(map(Fraction, result.evidence["counterexample"]))
        outputs = runtime_outputs(self._loaded, subject.region.normalised(pixels))
        return outputs is not None and sum(v >= outputs[subject.label] for v in outputs) > 1
