"""From a classifier and images to a certificate of L∞ robustness that the checker has judged."""

from __future__ import annotations

import os
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from nncert.certificates import judged, network_certificate, prepare_network_path
from nncert.image_files import Sample, image_shape, read_images, read_specs
from nncert.inputs import PathLike, exact_number, require_timeout
from nncert.outputs import write_files
from nncheck import limits
from nncheck.arithmetic.decimals import exactly
from nncheck.claims.passes import Progress
from nncheck.errors import BadInput
from nncheck.formats.files import File, read_file
from nncheck.verdicts import Report

if TYPE_CHECKING:
    from torch import nn

    from nncert.claims.image_sets import Result
    from nncert.models.onnx_files import OnnxNetwork

Number = str | float | Fraction
USUAL_SECONDS = 60
_FEW = 4


class Search(NamedTuple):
    """How the search for one image went. None of this is part of the proof."""

    name: str
    method: str | None
    seconds: float
    """CPU time without the checks."""
    fools_float32: bool | None
    """Whether onnxruntime also gets the counterexample wrong, if there is one."""


class Robustness(NamedTuple):
    report: Report
    """The checker's report on the certificate, with one claim for each image."""
    searches: Sequence[Search]

    @property
    def certified_accuracy(self) -> float:
        return sum(claim.verdict == "proved" for claim in self.report.claims) / len(self.searches)


def robust(
    network: PathLike | nn.Module,
    output: PathLike,
    *,
    specs: Sequence[PathLike | Sample] = (),
    images: Sequence[Any] = (),
    labels: Sequence[Any] = (),
    epsilon: Number | None = None,
    mean: Sequence[Number] | None = None,
    std: Sequence[Number] | None = None,
    input_shape: Sequence[int] | None = None,
    max_radius: bool = False,
    float32: bool = False,
    timeout: float = USUAL_SECONDS,
    device: str = "auto",
    progress: Progress | None = None,
) -> Robustness:
    """Prove or refute that each image's label wins on its whole ball, clipped to [0, 1].

    `images` are files or arrays. A module is exported beside the certificate, for `input_shape` or
    the first image's shape. With `max_radius`, each claim is at the largest epsilon proved. With
    `float32` it is about every float32 evaluation, and not about real arithmetic.
    """
    from nncert.models.onnx_files import export_module, load_network

    require_timeout(timeout)
    path, written = Path(output), []
    if isinstance(network, str | os.PathLike):
        source = read_file(network, limits.WEIGHT_BYTES)
    elif input_shape is None and not len(images):
        raise BadInput("a module needs `input_shape`, or an image to take it from")
    else:
        data = export_module(network, input_shape or image_shape(images[0]))
        written.append(source := File.of(str(path.with_suffix(".onnx")), data))
    loaded = load_network(source, float32)
    shape = loaded.network.input_shape
    samples = [sample for spec in specs for sample in read_specs(spec)]
    samples += read_images(images, labels, shape)
    if not 0 < len(samples) <= limits.IMAGES:
        raise BadInput(
            f"give from 1 to {limits.IMAGES} images, with --spec, or --image and --label"
        )
    scaling = _normalisation(mean, std, shape)
    stated = [_claim(sample, epsilon, max_radius) | scaling for sample in samples]
    files = [x for x in [*specs, *images, *labels] if isinstance(x, str | os.PathLike)]
    files += [file.name for file in loaded.files.values() if file not in written]
    prepare_network_path(path, *files)

    from nncert.claims.image_sets import ImageJob

    job = ImageJob(loaded, device, timeout, few=len(samples) <= _FEW and not max_radius)
    for sample, claim in zip(samples, stated, strict=True):
        job.read(claim, sample.name)  # so that bad input is refused before any search
    search, results = job.bracket if max_radius else job.decide, []
    for sample, claim in zip(samples, stated, strict=True):
        results.append(search(claim, sample.name))
        if progress:
            progress(len(results), len(samples))
    made = _certificate(results, loaded, path)
    report = judged(made[-1], held=[*written, *made])
    job.careful = True
    if wrong := [k for k, found in enumerate(report.claims) if found.verdict != results[k].verdict]:
        for k in wrong:
            results[k] = search(stated[k], samples[k].name)
        made = _certificate(results, loaded, path)
        report = judged(made[-1], held=[*written, *made])
    if report.verdict != "rejected":
        write_files(path.parent, [*written, *made])
    pairs = zip(samples, results, strict=True)
    return Robustness(
        report, [Search(s.name, r.method, r.seconds, job.fools_runtime(r)) for s, r in pairs]
    )


def _certificate(results: Sequence[Result], loaded: OnnxNetwork, path: Path) -> list[File]:
    evidence, bulk = [], bytearray()
    for result in results:
        span = {"steps": [len(bulk), len(bulk) + len(result.steps)]} if result.steps else {}
        evidence.append(result.evidence | span)
        bulk += result.steps
    claims, float32 = [result.claim for result in results], loaded.network.float32
    return network_certificate(loaded.files, claims, evidence, bytes(bulk), path, float32=float32)


def _claim(sample: Sample, epsilon: Number | None, max_radius: bool) -> dict[str, Any]:
    given = sample.epsilon if epsilon is None else epsilon
    if given is None and not max_radius:
        raise BadInput(
            f"{sample.name}: give --epsilon, or end a spec's name with it, as in a_0.03.txt"
        )
    return {
        "kind": "image_robustness",
        "label": sample.label,
        "epsilon": exactly(exact_number(1 if max_radius else str(given), "epsilon").non_negative()),
        "clip": ["0", "1"],
        "image": list(map({p: exactly(p) for p in set(sample.pixels)}.__getitem__, sample.pixels)),
    }


def _normalisation(
    mean: Sequence[Number] | None, std: Sequence[Number] | None, shape: tuple[int, ...]
) -> dict[str, Any]:
    """Several numbers go along the one axis of their length."""
    if mean is None and std is None:
        return {}
    given = {"mean": [0] if mean is None else mean, "std": [1] if std is None else std}
    count = max(map(len, given.values()))
    table: dict[str, Any] = {
        key: [exactly(exact_number(n, key).rational()) for n in numbers]
        * (count if len(numbers) == 1 else 1)
        for key, numbers in given.items()
    }
    if count > 1:
        if shape.count(count) != 1:
            raise BadInput(f"the input {list(shape)} has no single axis for {count} channels")
        table["axis"] = shape.index(count)
    return {"normalisation": table}
