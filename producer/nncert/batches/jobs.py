"""The jobs of a batch. Each is named after all that its result depends on."""

from __future__ import annotations

import hashlib
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from nncert.batches.instance_lists import read_instances
from nncert.image_files import read_images, spec_files
from nncert.images import USUAL_SECONDS, Number
from nncert.inputs import PathLike, exact_number, require_timeout
from nncert.models.onnx_files import load_network
from nncert.training.recipe import load_recipe
from nncheck import limits
from nncheck.errors import BadInput
from nncheck.formats.fields import Field
from nncheck.formats.files import hash_bulk, read_file

MOST_JOBS = 100_000


class Job(NamedTuple):
    name: str
    """Of its files. It ends in a hash of its inputs, so a changed input is a new job."""
    title: str
    function: Literal["verify", "robust", "demo"]
    arguments: Mapping[str, Any]
    expected: str = ""


def _content(path: PathLike) -> str:
    """With its place, since equal ONNX files may have different data beside them."""
    digest = ""
    with suppress(BadInput):  # it is the fault of one job, which will say so
        digest = hash_bulk(os.fspath(path), limits.WEIGHT_BYTES).sha256
    return os.path.abspath(path) + digest


def _name(title: str, *inputs: object) -> str:
    stem = re.sub(r"[^A-Za-z0-9_]+", "-", title).strip("-")[:100]
    return f"{stem}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}"


def _stem(path: PathLike) -> str:
    return Path(Path(path).name.removesuffix(".gz")).stem


def instance_jobs(
    path: PathLike, *, timeout: float | None = None, float32: bool = False
) -> list[Job]:
    """A row whose spec ends in `.txt` is about an image. `timeout` caps each row's own."""
    jobs = []
    content = cache(_content)
    cap = require_timeout(math.inf if timeout is None else timeout)
    for network, spec, seconds, expected in read_instances(path):
        image, title = spec.lower().endswith(".txt"), f"{_stem(network)} {_stem(spec)}"
        usual = USUAL_SECONDS if image and timeout is None else math.inf
        options = {"timeout": min(seconds or usual, cap), "float32": float32}
        name = _name(title, content(network), content(spec), options)
        files: dict[str, Any] = {"network": os.path.abspath(network)}
        files |= {"specs": [os.path.abspath(spec)]} if image else {"query": os.path.abspath(spec)}
        jobs.append(Job(name, title, "robust" if image else "verify", files | options, expected))
    return jobs


def image_jobs(
    network: PathLike,
    *,
    specs: Sequence[PathLike] = (),
    images: Sequence[Any] = (),
    labels: Sequence[Any] = (),
    epsilon: Number | None = None,
    mean: Sequence[Number] | None = None,
    std: Sequence[Number] | None = None,
    max_radius: bool = False,
    timeout: float = USUAL_SECONDS,
    float32: bool = False,
) -> list[Job]:
    """One for each image. The arguments are those of `robust`."""
    if epsilon is not None:
        exact_number(epsilon, "epsilon").non_negative()
    elif len(images) and not max_radius:
        raise BadInput("images need --epsilon")
    source = _content(network)
    shape = load_network(read_file(network, limits.WEIGHT_BYTES), float32).network.input_shape
    options = {"epsilon": epsilon, "mean": mean, "std": std, "max_radius": max_radius}
    options |= {"timeout": require_timeout(timeout), "float32": float32}

    def job(title: str, spec: object, *content: object) -> Job:
        arguments = {"network": os.path.abspath(network), "specs": [spec], **options}
        return Job(_name(title, source, options, content), title, "robust", arguments)

    files = [file for spec in specs for file in spec_files(spec)]
    return [job(_stem(file), os.path.abspath(file), _content(file)) for file in files] + [
        job(Path(x.name).name, x, x.label, [p.as_integer_ratio() for p in x.pixels])
        for x in read_images(images, labels, shape)
    ]


def seed_jobs(recipe: PathLike, seeds: Iterable[int]) -> list[Job]:
    """For each seed: train by the recipe, then extract and prove a circuit for each task."""
    loaded = load_recipe(recipe)
    settings = asdict(replace(loaded, tasks={}, architecture=loaded.architecture.json))
    tasks = {name: task.field.value for name, task in loaded.tasks.items()}
    where, jobs = os.path.abspath(recipe) if os.path.isfile(recipe) else recipe, list[Job]()
    for seed in seeds:
        if len(jobs) == MOST_JOBS:
            raise BadInput(f"the seeds are over the limit of {MOST_JOBS}")
        title = f"{_stem(recipe)} seed {Field(seed, 'seed').integer(0, 2**63 - 1)}"
        jobs.append(
            Job(_name(title, settings, tasks), title, "demo", {"recipe": where, "seed": seed})
        )
    return jobs
