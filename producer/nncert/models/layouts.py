"""Layouts: TOML files that say which architecture a state dict has, and the role of each tensor."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from itertools import count
from typing import Any

from nncert.models.checkpoints import Checkpoint
from nncert.models.folder import make_model
from nncheck.arithmetic.decimals import exactly
from nncheck.errors import BadInput, quoted
from nncheck.formats.fields import Field
from nncheck.formats.safetensors import StoredTensor, read_safetensors
from nncheck.models.architecture import Architecture
from nncheck.models.model import Model, default_value
from nncheck.models.views import View

_LAYER = "{layer}"
_REFERENCE = re.compile(r"(1/)?\$([A-Za-z_][A-Za-z0-9_]*)")


def _as_text(value: object) -> str:
    """One spelling for a value, whether it came from JSON, a torch file or the command line."""
    text = str(value)
    return text.lower() if text.lower() in ("none", "true", "false") else text.removesuffix(".0")


def _merged(base: Mapping[str, Any], more: Mapping[str, Any]) -> dict[str, Any]:
    both = {
        key: _merged(base[key], value)
        for key, value in more.items()
        if isinstance(value, dict) and isinstance(base.get(key), dict)
    }
    return {**base, **more, **both}


def _configured(layout: Field, given: Mapping[str, Any]) -> Field:
    """The layout with its `when` tables chosen and each `$key` looked up."""
    record = layout.record(
        "architecture", "tensors", optional=["ignore", "prefix", "defaults", "when"]
    )
    defaults = record.pop("defaults").entries() if "defaults" in record else {}
    config = {key: field.value for key, field in defaults.items()} | dict(given)

    def look_up(key: str) -> str:
        if key not in config:
            layout.fail(
                f"the layout needs {quoted(key)}; give it with --config or --set {key}=VALUE"
            )
        return _as_text(config[key])

    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: filled(entry) for key, entry in value.items()}
        match = _REFERENCE.fullmatch(value) if isinstance(value, str) else None
        if not match:
            return value
        text = look_up(match[2])
        if match[1]:
            return exactly(1 / Field(text, match[2]).positive())
        return int(text) if text.isascii() and text.isdigit() else text

    def chosen(table: Mapping[str, Field]) -> dict[str, Any]:
        body = {key: field.value for key, field in table.items() if key != "when"}
        for key, switch in table["when"].entries().items() if "when" in table else []:
            cases, value = switch.entries(), look_up(key)
            if value not in cases and "*" not in cases:
                layout.fail(f"{key} = {quoted(value)} is not supported (known: {', '.join(cases)})")
            case = cases.get(value) or cases["*"]
            body = _merged(body, chosen(case.record(optional=["architecture", "tensors", "when"])))
        return body

    return Field(filled(chosen(record)), layout.place)


class _Finder:
    """Finds the layout's tensors among the stored ones."""

    def __init__(self, stored: Mapping[str, StoredTensor], prefix: str) -> None:
        self._stored, self._prefix = stored, prefix

    def name(self, pattern: str, layer: int) -> str | None:
        name = pattern.replace(_LAYER, str(layer))
        return next((n for n in (name, self._prefix + name) if n in self._stored), None)

    @staticmethod
    def patterns(entry: Field) -> list[str]:
        names = entry.value.get("name") if isinstance(entry.value, dict) else entry.value
        field = Field(names if isinstance(names, list) and names else [names], "name", entry)
        return [name.text() for name in field.items()]

    def entry(self, entry: Field, layer: int) -> Any:
        """The entry for `model.json`, with the first of its names that is stored, or None."""
        for pattern in self.patterns(entry):
            if name := self.name(pattern, layer):
                found = {**entry.value, "name": name} if isinstance(entry.value, dict) else name
                View.parse(Field(found, entry.place))
                return found
        return None


def _sizes(
    views: Mapping[str, Any], stored: Mapping[str, StoredTensor], given: Field
) -> dict[str, Any]:
    """What the shapes say about the architecture. The model's reader checks them all afterwards."""
    shapes = {}
    for role, entry in views.items():
        view = View.parse(Field(entry, role))
        shapes[role.removesuffix(".weight")] = view.shape(
            stored[view.name].shape, stored[view.name].place
        )
    if "token_embedding" not in shapes:
        given.fail("the layout gives no token_embedding.weight")

    def rows(role: str) -> int:
        return math.prod(shapes[role][:-1]) if role in shapes else 0

    sizes: dict[str, Any] = {
        "vocabulary": rows("token_embedding"),
        "width": shapes["token_embedding"][-1],
    }
    if "position_embedding" in shapes:
        sizes["context"] = rows("position_embedding")
    sizes["mlp_width"] = rows("layers.0.up")
    entries, query = given.entries(), shapes.get("layers.0.query", ())
    heads = (
        entries["heads"].integer(1, 2**16) if "heads" in entries else query[0] if query[2:] else 0
    )
    if heads and query:
        sizes |= {"heads": heads, "head_width": rows("layers.0.query") // heads}
        sizes["attention"] = {"scale": f"1/sqrt({sizes['head_width']})"}
    read_out = {"hidden": rows("hidden"), "outputs": rows("unembedding")}
    return sizes | {"read_out": {key: size for key, size in read_out.items() if size}}


def apply_layout(layout: Field, checkpoint: Checkpoint) -> Model:
    body = _configured(layout, checkpoint.config).entries()
    weights, stored = checkpoint.weights, read_safetensors(checkpoint.weights)
    finder = _Finder(stored, body["prefix"].text() if "prefix" in body else "")
    entries = _flattened(body["tensors"])
    layered = [entry for role, entry in entries.items() if _LAYER in role]
    layers = next(
        n for n in count() if not any(finder.entry(e, n) for e in layered) or n > len(stored)
    )
    views = {}
    for role, entry in entries.items():
        for layer in range(layers) if _LAYER in role else [0]:
            name = role.replace(_LAYER, str(layer))
            views[name] = finder.entry(entry, layer)
            if views[name] is None:
                wanted = quoted(finder.patterns(entry)[0].replace(_LAYER, str(layer)))
                raise BadInput(f"{weights.name}: the tensor {wanted} is missing; it is {name}")
    numbered = [re.match(r"layers\.([0-9]{1,3})\.", role) for role in views]
    layers = max((int(match[1]) + 1 for match in numbered if match), default=0)
    sizes = {"layers": layers, **_sizes(views, stored, body["architecture"])}
    architecture = Architecture(
        Field(_merged(sizes, body["architecture"].value), "architecture", layout)
    )
    roles = architecture.shapes()
    required = [role for role in roles if default_value(role) is None]
    Field(views, "tensors", layout).record(*required, optional=roles)
    patterns = [entry.text() for entry in body["ignore"].items()] if "ignore" in body else []
    ignored = {finder.name(pattern, layer) for pattern in patterns for layer in range(layers + 1)}
    used = {View.parse(Field(entry, role)).name for role, entry in views.items()}
    unused = sorted(stored.keys() - used)
    for name in unused:
        if name not in ignored:
            raise BadInput(
                f"{stored[name].place} is left over: give it a role, or list it in `ignore`"
            )
    return make_model(architecture.json, views, weights, unused)


def _flattened(table: Field, prefix: str = "") -> dict[str, Field]:
    """Roles, whether they were typed in quotes or as dotted keys."""
    entries: dict[str, Field] = {}
    for key, field in table.entries().items():
        if isinstance(field.value, dict) and not key.endswith(("weight", "bias")):
            entries |= _flattened(field, f"{prefix}{key}.")
        else:
            entries[prefix + key] = field
    return entries
