"""A certificate with its files in memory, and the seeds that mutants start from."""

import base64
import hashlib
import json
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import msgpack
import onnx
import safetensors.numpy

from nncheck.checking import check_certificate
from nncheck.formats.files import File

SEEDS = Path(__file__).with_name("seeds.json")
SPANS = ("steps", "branches")


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def copied(value):
    if isinstance(value, dict):
        return {key: copied(part) for key, part in value.items()}
    return list(map(copied, value)) if isinstance(value, list) else value


def read_tree(data):
    """A node is {"records", "children"}. The `sizes` of a split are left to `tree_bytes`."""
    unpacker, node = msgpack.Unpacker(), {"records": [], "children": []}
    unpacker.feed(data)
    for record in unpacker:
        node["records"].append(record)
        if "sizes" in record:
            at = unpacker.tell()
            for size in record.pop("sizes"):
                node["children"].append(read_tree(data[at : (at := at + size)]))
            break
    return node


def tree_bytes(node):
    children, records = list(map(tree_bytes, node["children"])), list(node["records"])
    if children and records:
        records[-1] = {"sizes": list(map(len, children)), **records[-1]}
    return b"".join([*map(msgpack.packb, records), *children])


class Case:
    """`files` holds the bytes of each role, which is also the file's name."""

    def __init__(self, body, files):
        self.body, self.files = body, files

    def copy(self):
        return Case(copied(self.body), dict(self.files))

    @property
    def statement(self):
        return self.body["statement"]

    @property
    def claim(self):
        """The one that a seed is about. Any others lead up to it."""
        return self.statement["claims"][-1]

    @property
    def evidence(self):
        return self.body["evidence"][-1]

    @evidence.setter
    def evidence(self, table):
        self.body["evidence"][-1] = table

    @contextmanager
    def tensors(self, role="weights"):
        tensors = {k: v.copy() for k, v in safetensors.numpy.load(self.files[role]).items()}
        yield tensors
        self.files[role] = safetensors.numpy.save(tensors)

    @contextmanager
    def description(self, role="description"):
        description = json.loads(self.files[role])
        yield description
        self.files[role] = json.dumps(description).encode()

    @contextmanager
    def onnx(self):
        model = onnx.load_from_string(self.files["onnx"])
        yield model
        self.files["onnx"] = model.SerializeToString()

    @contextmanager
    def trees(self):
        """The bulk file, as a tree for each claim that has bytes in it."""
        data = self.files["bulk"]
        spans = [table[key] for table in self.body["evidence"] for key in SPANS if key in table]
        spans = spans or [[0, len(data)]]
        trees = [read_tree(data[start:stop]) for start, stop in spans]
        yield trees
        data = b""
        for span, tree in zip(spans, trees, strict=True):
            span[:] = len(data), len(data := data + tree_bytes(tree))
        self.files["bulk"] = data

    def pin(self):
        if "patch" in self.files:
            with self.description() as description:
                description["patch"] = {"sha256": sha256(self.files["patch"])}
        pins = self.statement.get("model", self.statement.get("network"))
        for role, data in self.files.items():
            (self.body if role == "bulk" else pins)[role] = {"path": role, "sha256": sha256(data)}
        return self

    def text(self):
        return json.dumps(self.body).encode()

    def check(self, text=None, **options):
        held = [File.of(role, data) for role, data in self.files.items()]
        file = File.of("cert.json", self.text() if text is None else text)
        return check_certificate(file, held=held, **options)

    def write(self, folder):
        for name, data in {**self.files, "cert.json": self.text()}.items():
            (folder / name).write_bytes(data)
        return folder / "cert.json"


@cache
def _stored():
    stored = json.loads(SEEDS.read_text())
    files = list(map(base64.b64decode, stored["files"]))
    return {
        name: Case(entry["body"], {role: files[at] for role, at in entry["files"].items()}).pin()
        for name, entry in stored["seeds"].items()
    }


def seed_names():
    """Each is KIND/VERDICT/FORM."""
    return list(_stored())


def seed(name):
    return _stored()[name].copy()


def store(seeds):
    """One line for each file and for each seed, without the pins."""
    files = list(dict.fromkeys(data for case in seeds.values() for data in case.files.values()))
    lines = []
    for name, case in seeds.items():
        bare = case.copy()
        pins = bare.statement.get("model", bare.statement.get("network"))
        for role in case.files:
            del (bare.body if role == "bulk" else pins)[role]
        entry = {"files": {r: files.index(d) for r, d in case.files.items()}, "body": bare.body}
        lines.append(f'"{name}": {json.dumps(entry, separators=(",", ":"))}')
    coded = json.dumps([base64.b64encode(data).decode() for data in files], indent=0)
    SEEDS.write_text(f'{{"files": {coded},\n"seeds": {{\n' + ",\n".join(lines) + "\n}}\n")
