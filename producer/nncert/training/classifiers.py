"""Recipes for image classifiers, trained against gradient-sign changes and saved as ONNX."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from nncert.inputs import PathLike
from nncert.models.bridge import choose_device, threads
from nncert.models.onnx_files import export_module
from nncert.outputs import staged
from nncheck.claims.passes import Progress
from nncheck.errors import BadInput
from nncheck.formats.fields import Field

_HELD_OUT = 200
_BATCH = 128


class TrainedClassifier(NamedTuple):
    accuracy: float
    """On the held-out images, in float32."""


def _module(record: dict[str, Field], side: int, classes: int) -> nn.Module:
    """Convolutions that each halve the image, then dense layers."""
    layers: list[nn.Module] = []
    size = 1
    for entry in record["channels"].items(most=8):
        layers += [nn.Conv2d(size, size := entry.integer(1, 1024), 3, 2, 1), nn.ReLU()]
        side = (side + 1) // 2
    layers.append(nn.Flatten())
    size *= side**2
    for entry in record["hidden"].items(most=32):
        layers += [nn.Linear(size, size := entry.integer(1, 4096)), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(size, classes))


def train_classifier(
    recipe: Field,
    output: PathLike,
    seed: int,
    steps: int | None,
    device: str,
    progress: Progress | None,
) -> TrainedClassifier:
    """Write `network.onnx`, and the held-out `images.npy` and `labels.npy`."""
    tables = recipe.record("classifier", "training")
    record = tables["classifier"].record("data", "channels", "hidden")
    settings = tables["training"].record("steps", "learning_rate", "epsilon")
    record["data"].choice(["digits"])
    steps = settings["steps"].integer(0, 10**9) if steps is None else steps
    rate, epsilon = (float(settings[key].non_negative()) for key in ("learning_rate", "epsilon"))
    try:
        from sklearn.datasets import load_digits
    except ImportError:
        raise BadInput("the digits come with scikit-learn: pip install 'nncert[digits]'") from None
    digits, target = load_digits(), choose_device(device)
    images = torch.tensor(digits.images[:, None] / 16, dtype=torch.float32, device=target)
    labels = torch.tensor(digits.target, device=target)
    with torch.random.fork_rng(devices=[]), threads(1):
        torch.default_generator.manual_seed(seed)
        module = _module(record, images.shape[-1], len(digits.target_names)).to(target)
        optimizer = torch.optim.AdamW(module.parameters(), rate)
        for step in range(steps):
            rows = torch.randint(len(labels) - _HELD_OUT, [_BATCH])
            x, y = images[rows].requires_grad_(), labels[rows]
            (gradient,) = torch.autograd.grad(functional.cross_entropy(module(x), y), x)
            changed = (x.detach() + epsilon * gradient.sign()).clamp(0, 1)
            optimizer.zero_grad()
            functional.cross_entropy(module(changed), y).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            if progress:
                progress(step + 1, steps)
        images, labels = images[-_HELD_OUT:], labels[-_HELD_OUT:]
        accuracy = float((module(images).argmax(1) == labels).double().mean())
    with staged(output) as scratch:
        (scratch / "network.onnx").write_bytes(export_module(module, (1, *images.shape[1:])))
        np.save(scratch / "images.npy", images.cpu().numpy())
        np.save(scratch / "labels.npy", labels.cpu().numpy())
    return TrainedClassifier(accuracy)
