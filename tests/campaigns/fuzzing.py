"""Coverage-guided fuzzing of one parser: `python tests/campaigns/fuzzing.py TARGET [CPU SECONDS]`.

It needs atheris. A parser must return or raise BadInput. Where a library reads the same format,
whatever we accept it must read alike. A failing input is left in the current folder.
"""

import io
import json
import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import atheris
import msgpack
import onnx
import safetensors

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests"))

with atheris.instrument_imports(include=["nncheck", "nncert"], enable_loader_override=False):
    from nncert.image_files import read_specs
    from nncheck import limits
    from nncheck.errors import BadInput
    from nncheck.formats.certificate import parse_certificate
    from nncheck.formats.fields import Field, parse_json
    from nncheck.formats.files import File
    from nncheck.formats.msgpack import read_records
    from nncheck.formats.onnx import read_onnx
    from nncheck.formats.safetensors import FLOAT_TYPES, read_safetensors
    from nncheck.formats.vocabulary import Vocabulary
    from nncheck.models.architecture import Architecture
    from nncheck.models.operators import build_network
    from nncheck.models.written import read_layers, written_network
    from nncheck.specs.contract_syntax import parse_lines, show_line
    from nncheck.specs.contracts import Contract
    from nncheck.specs.program import Program
    from nncheck.specs.task import Task
    from nncheck.specs.vnnlib import Query

# Legal inputs near the real limits take minutes, and would starve the search.
limits.CONNECTIONS, limits.QUERY_TERMS, limits.DOMAIN_CHOICES = 2**18, 2**14, 2**14
SCRATCH = tempfile.TemporaryDirectory()


def files(*patterns):
    return [path.read_bytes() for pattern in patterns for path in sorted(ROOT.glob(pattern))]


def json_files(data):
    file = File.of("fuzz", data)
    entries = parse_json(data, "fuzz").entries()
    if "architecture" in entries:
        Architecture(entries["architecture"]).describe()
    elif "format" not in entries:
        Vocabulary(file).text(range(4))
    elif "task" in (statement := parse_certificate(file).statement):
        Task(statement["task"]).domain.describe()
    elif "network" in statement and "layers" in statement["network"].entries():
        written_network(read_layers(statement["network"].entries()["layers"]))


def json_seeds():
    bodies = list(map(json.loads, files("certs/*.json", "certs/distilled/*.json")))
    bodies = [body | {"evidence": [{}] * len(body["evidence"])} for body in bodies]
    for text in files("weights/*/model.json", "weights/distilled/*/model.json"):
        bodies.append({"architecture": json.loads(text)["architecture"]})
    return [json.dumps(body).encode() for body in [*bodies, {"a": 0, "\u0120b": 1}]]


def tensors(data):
    ours = read_safetensors(File.of("fuzz", data))
    theirs = {n: (t["dtype"], t["shape"], t["data"]) for n, t in safetensors.deserialize(data)}
    assert theirs == {n: (t.dtype, list(t.shape), bytes(t.data)) for n, t in ours.items()}
    for tensor in ours.values():
        if tensor.dtype in FLOAT_TYPES:
            tensor.decode()


def tensor_seeds():
    import numpy as np
    from safetensors.numpy import save

    kinds = ["float16", "float32", "float64", "int64", "bool"]
    return [save({"a": np.ones([2, 3], k), "b": np.zeros(k.count("6"))}, {"k": k}) for k in kinds]


def graph(data):
    read = read_onnx(File.of("fuzz", data), lambda location: File.of(location, bytes(64)))
    build_network(read, "fuzz")
    theirs = onnx.ModelProto.FromString(data).graph
    assert [list(node.input) for node in theirs.node] == [
        [
            name if name.isprintable() else other
            for name, other in zip(a.inputs, b.input, strict=True)
        ]
        for a, b in zip(read.nodes, theirs.node, strict=True)
    ]
    assert [tuple(t.dims) for t in theirs.initializer] == [c.shape for c in read.constants.values()]


def graph_seeds():
    sys.path.append(str(ROOT / "tests" / "checker"))
    from test_onnx import CASES

    from networks import Sketch

    sketches = [(case, Sketch([1], seed=seed)) for case in CASES for seed in range(4)]
    for case, sketch in sketches:
        case(sketch)
    return files("tests/traps/*.onnx") + [g.proto().SerializeToString() for _, g in sketches]


def records(data):
    ours = [record.value for record in read_records(io.BytesIO(data), 0, len(data), "fuzz")]
    assert ours == list(msgpack.Unpacker(io.BytesIO(data), unicode_errors="surrogateescape"))


def query(data):
    Query(File.of("fuzz", data)).require_fit((1, 2), (1, 1))


def contract(data):
    lines = parse_lines(data.decode(errors="replace"), "fuzz")
    Contract(lines, "fuzz")
    shown = list(map(show_line, lines))
    assert list(map(show_line, parse_lines("\n".join(shown), "shown"))) == shown


def program(data):
    lines = data.decode(errors="replace").split("\n")
    read = Program(Field([line for line in lines if not line.startswith("alphabet")], "fuzz"))
    assert Program(Field(read.syntax.lines, "shown"))([0, 1, 5]) == read([0, 1, 5])


def image_spec(data):
    path = Path(SCRATCH.name, "image_0.1.txt")
    path.write_bytes(data)
    read_specs(path)


TARGETS = {
    "json": (json_files, json_seeds),
    "safetensors": (tensors, tensor_seeds),
    "onnx": (graph, graph_seeds),
    "msgpack": (records, lambda: files("certs/*.msgpack")),
    "vnnlib": (query, lambda: files("tests/traps/*.vnnlib")),
    "contract": (contract, lambda: files("examples/*/*.spec")),
    "program": (program, lambda: files("examples/*/*.prog")),
    "image_spec": (image_spec, lambda: [b"3\n0.5,1e-3, 1/255\n", b"0\r\n0 1\r\n0.25,"]),
}


def main(target, seconds="600"):
    (parse, seeds), corpus, runs = TARGETS[target], Path(SCRATCH.name, "corpus"), 0
    corpus.mkdir()
    for number, seed in enumerate(seeds()):
        (corpus / str(number)).write_bytes(seed)
    end = time.process_time() + int(seconds)

    def run(data):
        nonlocal runs
        with suppress(BadInput):
            parse(data)
        runs += 1
        if time.process_time() > end:
            print(f"{target}: survived {runs} inputs in {seconds} CPU s", flush=True)
            SCRATCH.cleanup()
            os._exit(0)

    atheris.Setup([target, str(corpus), "-max_len=4096", "-timeout=60", "-seed=1"], run)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
