"""Images as users have them: spec files, PNG files and arrays. Pixels are read exactly."""

from __future__ import annotations

import io
import math
import os
import re
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from nncert.inputs import PathLike, read_text
from nncheck import limits
from nncheck.errors import BadInput, quoted
from nncheck.formats.fields import Field
from nncheck.formats.files import read_file

Shape = tuple[int, ...]
_EPSILON = re.compile(r".*_([0-9]*\.?[0-9]+(?:[eE]-?[0-9]+)?)(?:\.[A-Za-z]+)?")


class Sample(NamedTuple):
    name: str
    label: int
    pixels: list[Fraction]
    """In the order of the network's input."""
    epsilon: str | None = None


def _label(text: str, place: str) -> int:
    number = Field(text.strip(), f"{place}: the label").rational()
    if number.denominator != 1:
        raise BadInput(f"{place}: the label {quoted(text)} is not a whole number")
    return int(number)


def spec_files(path: PathLike) -> Sequence[PathLike]:
    return sorted(Path(path).glob("*.txt")) if os.path.isdir(path) else [path]


def read_specs(spec: PathLike | Sample) -> list[Sample]:
    return [spec] if isinstance(spec, Sample) else list(map(_read_spec, spec_files(spec)))


def _read_spec(path: PathLike) -> Sample:
    """A label, then pixels. Epsilon is the last part of the file's name."""
    name = os.fspath(path)
    label, _, pixels = "\n".join(read_text(path).strip().splitlines()).partition("\n")
    if not pixels:
        raise BadInput(f"{name}: expected the label on one line, and the pixels on the next")
    texts = re.split(r"\s*,\s*|\s+", pixels.strip().removesuffix(",").strip())
    numbers = [entry.rational() for entry in Field(texts, "pixels", Field(None, name)).items()]
    match = _EPSILON.fullmatch(Path(path).name)
    return Sample(name, _label(label, name), numbers, match[1] if match else None)


def _load(path: PathLike) -> Any:
    import numpy as np
    from PIL import Image

    file = read_file(path, limits.WEIGHT_BYTES)
    try:
        if Path(path).suffix.lower() == ".npy":
            return np.load(io.BytesIO(file.data), allow_pickle=False)
        picture: Image.Image = Image.open(io.BytesIO(file.data), formats=["PNG"])
        if file.data[24] > 8 and picture.mode != "I;16":
            raise BadInput(f"{file.name}: 16-bit colour would be rounded; save it as .npy")
        if (
            picture.has_transparency_data
            and np.asarray(picture.convert("RGBA"))[..., 3].min() < 255
        ):
            raise BadInput(f"{file.name}: it has transparent pixels, whose colour is ambiguous")
        array = np.asarray(picture if picture.mode == "I;16" else picture.convert("RGB"))
    except (OSError, ValueError, EOFError, SyntaxError, Image.DecompressionBombError) as problem:
        raise BadInput(f"{file.name}: not a readable PNG or .npy file ({problem})") from None
    return array


def _plain(shape: Sequence[int]) -> Shape:
    return tuple(size for size in shape if size != 1)


def _arranged(array: Any, shape: Shape, name: str, picture: bool) -> Any:
    """As [image, pixel]. Colours that come last move to the front if the network wants that."""
    import numpy as np

    wanted, size = _plain(shape), math.prod(shape)
    if picture and array.ndim == 3 and array.size == 3 * size and (array == array[..., :1]).all():
        array = array[..., 0]  # a grey picture
    for images in (array[None], array) if array.ndim and not picture else (array[None],):
        found = _plain(images.shape[1:])
        last = len(found) == 3 and (found[2], *found[:2]) == wanted
        if found == wanted and last and picture:
            break
        if found in (wanted, (size,)) or (
            len(wanted) == 1 and len(found) == 2 and math.prod(found) == size
        ):
            return images.reshape(-1, size)
        if last:
            return np.moveaxis(images.reshape(-1, *found), 3, 1).reshape(-1, size)
    raise BadInput(
        f"{name}: the shape {list(array.shape)} does not clearly fit the input {list(shape)}"
    )


def _pixels(image: Any, shape: Shape, name: str) -> list[list[Fraction]]:
    """Floats are taken as they are, and 8-bit or 16-bit values over 255 or 65535."""
    import numpy as np

    is_file = isinstance(image, str | os.PathLike)
    array = (
        _load(image)
        if is_file
        else np.asarray(image.detach().cpu() if hasattr(image, "detach") else image)
    )
    white = {"uint8": 255, "uint16": 65535}.get(array.dtype.name, 1)
    if white == 1 and (array.dtype.kind != "f" or not np.isfinite(array).all()):
        raise BadInput(f"{name}: pixels must be finite floats, uint8 or uint16, not {array.dtype}")
    rows = _arranged(array, shape, name, is_file and not name.lower().endswith(".npy"))
    if len(rows) > limits.IMAGES:
        raise BadInput(f"{name}: {len(rows)} images are over the limit of {limits.IMAGES}")
    exact = {value: Fraction(value) / white for value in np.unique(rows).tolist()}
    return [[exact[value] for value in row] for row in rows.tolist()]


def image_shape(image: Any) -> Shape:
    """The input shape of a torch module for this one image: a batch of one, colours first."""
    import numpy as np

    if not isinstance(image, str | os.PathLike):
        shape = tuple(np.shape(image))
    elif (array := _load(image)).ndim == 3 and Path(image).suffix.lower() != ".npy":
        shape = (1 if (array == array[..., :1]).all() else 3, *array.shape[:2])
    else:
        shape = array.shape
    return (1, *shape[-3:]) if len(shape) != 2 else (1, 1, *shape)


def read_images(images: Sequence[Any], labels: Sequence[Any], shape: Shape) -> list[Sample]:
    classes: list[int] = []
    for entry in labels:
        if str(entry).lower().endswith(".npy"):
            classes += [_label(str(value), str(entry)) for value in _load(entry).ravel().tolist()]
        else:
            text = str(entry.item() if hasattr(entry, "item") else entry)
            classes += [_label(word, "labels") for word in text.replace(",", " ").split()]
    named = []
    for number, image in enumerate(images):
        name = os.fspath(image) if isinstance(image, str | os.PathLike) else f"images[{number}]"
        rows = _pixels(image, shape, name)
        named += [(name if len(rows) == 1 else f"{name}[{k}]", row) for k, row in enumerate(rows)]
    if len(classes) != len(named):
        raise BadInput(f"there are {len(named)} images and {len(classes)} labels")
    return [Sample(name, label, row) for (name, row), label in zip(named, classes, strict=True)]
