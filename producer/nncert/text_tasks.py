"""Tasks in words: templates and word lists, which a tokenizer turns into a listed domain."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from string import Template
from typing import Any

from nncert.models.hub import locate
from nncheck import limits
from nncheck.errors import quoted
from nncheck.formats.fields import Field
from nncheck.formats.files import read_file
from nncheck.formats.vocabulary import Vocabulary
from nncheck.specs.task import Task

_OPENER = "opener"
_PROMPTS = 2**18


class TextTask(Task):
    def __init__(
        self,
        field: Field,
        vocabulary: Vocabulary,
        classes: Mapping[str, Sequence[int]],
        tokenizer: Any,
    ) -> None:
        super().__init__(field)
        self.vocabulary, self.classes, self.tokenizer = vocabulary, classes, tokenizer


def load_tokenizer(source: str, beside: Path = Path()) -> Any:
    from transformers import PreTrainedTokenizerFast

    path = locate(source, "tokenizer.json", beside)
    read_file(path, limits.JSON_BYTES)  # for a clear error
    return PreTrainedTokenizerFast(tokenizer_file=str(path))


def _filled(
    field: Field, words: Mapping[str, Sequence[str]], openers: Sequence[str]
) -> Iterator[tuple[str, int, str]]:
    """Each prompt of a template, with the place of its opener and that opener."""
    names = [
        m["named"] or m["braced"] or m[0]
        for m in Template.pattern.finditer(field.text())
        if not m["escaped"]
    ]
    for name in names:
        if name not in words and name != _OPENER:
            field.fail(f"{quoted(name)} is no word list (known: {', '.join(words) or 'none'})")
    if names.count(_OPENER) != bool(openers):
        field.fail("with `closers` a template needs $opener once, and without them never")
    lists = {name: words[name] for name in names if name != _OPENER}
    if math.prod(map(len, lists.values())) > _PROMPTS:
        field.fail(f"it is over the limit of {_PROMPTS} prompts")
    for choice, opener in product(product(*lists.values()), openers or [""]):
        text = Template(field.text()).substitute(dict(zip(lists, choice, strict=True)), opener="\0")
        yield text.replace("\0", opener), text.find("\0") + len(opener) - 1, opener


def _program(results: Mapping[int, int]) -> list[str]:
    """What the latest opener maps to."""
    lines = ["closer = 0", "for token in tokens:"]
    for closer in sorted(set(results.values())):
        tokens = [token for token in sorted(results) if results[token] == closer]
        lines += [f"    if token in {tokens}:", f"        closer = {closer}"]
    return [*lines, "return closer"]


def text_task(field: Field, beside: Path) -> TextTask:
    """With `closers` the answer is the opener's closer. Without, any token may come next."""
    record = field.record("tokenizer", "templates", optional=["words", "closers"])
    source = record["tokenizer"].text()
    tokenizer = load_tokenizer(source, beside)
    vocabulary = Vocabulary(read_file(locate(source, "vocab.json", beside), limits.JSON_BYTES))
    tables = {key: record[key].entries() if key in record else {} for key in ("words", "closers")}
    words = {name: [word.text() for word in own.items()] for name, own in tables["words"].items()}
    closers = {}
    for opener, closer in tables["closers"].items():
        tokens = tokenizer(closer.text(), add_special_tokens=False)["input_ids"]
        closers[opener] = (
            tokens[0] if len(tokens) == 1 and opener else closer.fail("it is not one token")
        )
    prompts = [
        p for entry in record["templates"].items() for p in _filled(entry, words, [*closers])
    ]
    if not 0 < len(prompts) <= _PROMPTS:
        record["templates"].fail(f"they must give from 1 to {_PROMPTS} prompts")
    encoded = tokenizer([text for text, _, _ in prompts], add_special_tokens=False)
    inputs = list(map(tuple, encoded["input_ids"]))
    stated: dict[str, Any] = {"domain": {"inputs": list(map(list, sorted(set(inputs))))}}
    if not closers:
        stated["candidates"] = {"start": 0, "stop": len(tokenizer)}
        return TextTask(Field(stated, field.place), vocabulary, {}, tokenizer)
    results = {
        inputs[k][encoded.char_to_token(k, place)]: closers[opener]
        for k, (_, place, opener) in enumerate(prompts)
    }
    stated |= {"candidates": sorted(set(closers.values()))}
    stated |= dict.fromkeys(["reference", "invariance"], _program(results))
    task = TextTask(Field(stated, field.place), vocabulary, {_OPENER: sorted(results)}, tokenizer)
    for tokens, (text, _, opener) in zip(inputs, prompts, strict=True):
        if task.answer(tokens) != closers[opener]:
            field.fail(f"in {quoted(text)} another opener follows the template's own")
    return task
