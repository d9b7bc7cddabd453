"""Files of a checkpoint, from a folder or from the Hugging Face hub."""

from __future__ import annotations

import os
import re
from pathlib import Path

from nncert.inputs import PathLike
from nncheck.errors import BadInput

_HUB_NAME = re.compile(r"[A-Za-z0-9][\w.-]*/[A-Za-z0-9][\w.-]*")


def is_on_hub(source: PathLike, beside: PathLike = "") -> bool:
    """A name such as `openai-community/gpt2`, unless its first part is a folder here."""
    return (
        isinstance(source, str)
        and bool(_HUB_NAME.fullmatch(source))
        and not (os.path.lexists(Path(beside, source).parent))
    )


def locate(source: PathLike, name: str, beside: PathLike = "") -> Path:
    """One file of the checkpoint. From the hub it is downloaded once, into the hub's cache."""
    if not is_on_hub(source, beside):
        return Path(beside, source, name)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(os.fspath(source), name)
    try:
        return Path(cached if isinstance(cached, str) else hf_hub_download(os.fspath(source), name))
    except Exception as problem:  # its errors share no base class
        cause = str(problem).partition("\n")[0]
        raise BadInput(
            f"{source}: no such file here, and no {name} from the hub: {cause}"
        ) from None
