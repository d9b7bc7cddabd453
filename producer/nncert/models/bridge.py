"""Between stored models and torch: modules, batches of inputs, and devices."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from nncert.models.folder import WEIGHTS, make_model
from nncert.models.transformer import Transformer
from nncheck.errors import BadInput, quoted
from nncheck.formats.fields import Field
from nncheck.formats.files import File
from nncheck.models.architecture import Architecture
from nncheck.models.model import Model, default_value
from nncheck.models.weights import SLICED, slice_name
from nncheck.specs.domain import Tokens

_BATCH_NUMBERS = 2**20


def choose_device(name: str) -> torch.device:
    """`auto` is CUDA where there is one, else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise BadInput(f"unknown device {quoted(name)} (known: auto, cpu, cuda, cuda:N)")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise BadInput(f"the device {name} is not available to torch on this machine")
    return device


def threads_for(architecture: Architecture) -> AbstractContextManager[None]:
    """One thread for a narrow model: it is as fast, and results do not depend on the core count."""
    return threads(1 if architecture.width <= 128 else torch.get_num_threads())


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def to_module(model: Model, dtype: torch.dtype, device: torch.device | str = "cpu") -> Transformer:
    with torch.device("meta"):
        module = Transformer(model.architecture)
    layout = torch.contiguous_format
    state = {
        role: t.to(device, dtype, copy=True, memory_format=layout)
        for role, t in role_tensors(model).items()
    }
    module.load_state_dict(state, assign=True)
    return module.requires_grad_(False)


def role_tensors(model: Model) -> dict[str, Tensor]:
    stored, tensors = safetensors.torch.load(model.weights.data), {}
    for role, shape in model.shapes.items():
        if view := model.views.get(role):
            tensor = stored[view.name].permute(view.axes) if view.axes else stored[view.name]
            tensors[role] = tensor.chunk(view.parts)[view.part].reshape(shape)
        else:
            tensors[role] = torch.full(shape, float(default_value(role) or 0))
    patch = safetensors.torch.load(model.patch.data) if model.patch else {}
    for head, part in product(model.replaced, SLICED):
        role = f"layers.{head[0]}.{part}"
        tensors[role] = tensors[role].clone()
        head_slice(tensors[role], part, head[1], model.architecture).copy_(
            patch[slice_name(head, part)]
        )
    return tensors


def head_slice(tensor: Tensor, part: str, head: int, architecture: Architecture) -> Tensor:
    """A view of a head's rows of a map into the heads, or of its columns of the output map."""
    size = architecture.head_width
    return tensor.narrow(int(part == "output.weight"), head * size, size)


def from_module(module: Transformer, edited: bool = False) -> Model:
    state = {role: tensor.cpu().contiguous() for role, tensor in module.state_dict().items()}
    weights = File.of(WEIGHTS, safetensors.torch.save(state))
    return make_model(
        module.architecture.json, {role: role for role in state}, weights, edited=edited
    )


def rebuilt(state: Mapping[str, Tensor], architecture: Architecture, **changes: Any) -> Transformer:
    """A module with some other settings, which takes those of these tensors that it has."""
    changed = Architecture(Field(architecture.json | changes, "the edited model"))
    with torch.random.fork_rng(devices=[]):
        module = Transformer(changed).to(state["unembedding.weight"])
    module.load_state_dict({role: state[role] for role in changed.shapes()})
    return module


class Batch(NamedTuple):
    inputs: Sequence[Tokens]
    tokens: Tensor
    lengths: Tensor

    @staticmethod
    def of(inputs: Sequence[Tokens], device: torch.device) -> Batch:
        lengths = list(map(len, inputs))
        longest = max(lengths)
        padded = np.array([row + (0,) * (longest - len(row)) for row in inputs], dtype=np.int64)
        tokens = torch.from_numpy(padded).to(device)
        return Batch(inputs, tokens, tokens.new_tensor(lengths))


def batch_size(longest: int, module: Transformer) -> int:
    """So that the activations stay small, however many inputs there are."""
    architecture, device = module.architecture, module.unembedding.weight.device
    widest = max(architecture.mlp_width, architecture.width, architecture.heads * longest)
    numbers = _BATCH_NUMBERS * (64 if device.type == "cuda" else 1)
    return max(numbers // max(longest * widest, architecture.outputs // 16), 1)


def batches(inputs: Iterable[Tokens], longest: int, module: Transformer) -> Iterator[Batch]:
    size = batch_size(longest, module)
    stream = iter(inputs)
    device = module.unembedding.weight.device
    while chunk := list(islice(stream, size)):
        yield Batch.of(chunk, device)


def leads(logits: Tensor, index: Tensor) -> Tensor:
    """How far the indexed logit of each row is ahead of the best other one."""
    index = index[:, None]
    return logits.gather(1, index)[:, 0] - logits.scatter(1, index, -math.inf).amax(1)
