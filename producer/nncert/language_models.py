"""Language models with the verifiable operators, on the user's own text."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from nncert.inputs import PathLike, read_text
from nncert.models.folder import load_model, require_model_path
from nncert.text_tasks import load_tokenizer
from nncert.training.recipe import load_language_recipe
from nncheck.claims.passes import Progress
from nncheck.errors import BadInput
from nncheck.formats.fields import Field
from nncheck.models.architecture import Architecture

if TYPE_CHECKING:
    from torch import Tensor

    from nncert.training.language import TrainedLanguageModel

_PIECE = 2**20
"""Characters that are tokenized at once, up to the end of a line."""


def _tokens(path: PathLike, tokenizer: str, architecture: Architecture) -> Tensor:
    import torch

    text, parts, at = read_text(path).replace("\r\n", "\n"), [], 0
    read = None if tokenizer == "bytes" else load_tokenizer(tokenizer)
    while at < len(text):
        piece = text[at : text.find("\n", at + _PIECE) + 1 or None]
        tokens = read(piece, verbose=False)["input_ids"] if read else list(piece.encode())
        parts.append(torch.tensor(tokens, dtype=torch.int32))
        at += len(piece)
    if sum(map(len, parts)) < 2:
        raise BadInput(f"{path}: it has too little text")
    if (largest := int((whole := torch.cat(parts)).max())) >= min(
        architecture.vocabulary, architecture.outputs
    ):
        raise BadInput(
            f"{path}: it has the token {largest}, which is outside the model's vocabulary"
        )
    return whole


def train_language_model(
    recipe: PathLike,
    text: PathLike,
    output: PathLike,
    *,
    start: PathLike | None = None,
    seed: int = 0,
    steps: int | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> TrainedLanguageModel | None:
    """Train, remove the norms if the recipe says so, and write the model folder.

    It goes on from a state that an interrupted run left there. Of several processes, all but the
    first return None.
    """
    for name, count in (("seed", seed), ("steps", steps or 0)):
        Field(count, name).integer(0, 2**31)
    Field(device, "device").choice(["auto", "cpu"])
    settings = load_language_recipe(recipe, steps)
    first = None if start is None else load_model(start)
    require_model_path(output, *([first.description.name, first.weights.name] if first else []))
    tokens = _tokens(text, settings.tokenizer, settings.architecture)
    job = asdict(
        replace(settings, architecture=settings.architecture.json, micro_batch=0, save_every=0)
    )
    job |= {"seed": seed, "start": first and first.description.sha256 + first.weights.sha256}
    digest = hashlib.sha256(json.dumps(job, sort_keys=True).encode() + tokens.numpy().tobytes())

    from nncert.training.language import Trainer

    return Trainer(settings, tokens, seed, device, first).run(output, digest.hexdigest(), progress)


def perplexity(model: PathLike, text: PathLike, tokenizer: str, *, device: str = "auto") -> float:
    """In float32, on windows of the model's context that do not overlap."""
    loaded = load_model(model)
    if loaded.architecture.pooling != "last" or not loaded.architecture.causal:
        raise BadInput(f"{model}: it is not a language model")
    tokens = _tokens(text, tokenizer, loaded.architecture)

    import torch

    from nncert.models.bridge import choose_device, to_module
    from nncert.training.language import measure_perplexity

    return measure_perplexity(to_module(loaded, torch.float32, choose_device(device)), tokens)
