"""Files as people save them give the same result as clean ones."""

import shutil

import pytest

import nncert
from nncert.image_files import read_specs
from nncert.inputs import read_toml
from nncert.task_files import load_task
from support import ROOT

EXAMPLES = ROOT / "examples"


def contract(path):
    return nncert.verify(path, EXAMPLES / "xor" / "network.toml").report.statement_sha256


def query(path):
    network = shutil.copy(EXAMPLES / "float32" / "network.onnx", path.parent / "réseau 1.onnx")
    answer = nncert.verify(path, network, path.parent / "é d" / "c é.json")
    return answer.values, nncert.check(path.parent / "é d" / "c é.json").verdict


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("xor/xor.spec", contract),
        ("float32/float32.vnnlib", query),
        ("majority/task.toml", lambda path: load_task(path).field.value),
        ("layouts/dyck.toml", lambda path: read_toml(path, "layout").value),
        ("image_0.1.txt", lambda path: read_specs(path)[0][1:]),
    ],
)
def test_marks_line_ends_spaces_and_accents(tmp_path, name, read):
    text = (EXAMPLES / name).read_text("utf-8") if "/" in name else "3\n0.5, 0.25,1\n"
    clean, messy = (tmp_path / f"{word} {name.replace('/', ' ')}" for word in ("a", "déjà vu"))
    clean.write_text(text, "utf-8")
    messy.write_bytes(("\r\n" + text.replace("\n", " \t\r\n\r\n")).encode("utf-8-sig"))
    assert read(messy) == read(clean)
