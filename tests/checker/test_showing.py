"""`--show`, and the list of expected statements."""

import json
import shutil

import pytest

from nncheck.cli import main
from nncheck.showing import show_certificate
from support import ECHO, ROOT, Forgery, random_model

CERTS = ROOT / "certs"
LISTED = dict(line.split()[::-1] for line in (CERTS / "STATEMENTS").read_text().splitlines())


def test_every_committed_certificate_is_listed():
    assert set(LISTED) == {p.relative_to(CERTS).as_posix() for p in CERTS.rglob("*.json")}


@pytest.mark.parametrize("name", [name for name in LISTED if "gpt2" not in name])
def test_a_shown_statement_is_never_proved(name, capsys):
    assert main(["--show", "--expect-statement", LISTED[name], str(CERTS / name)]) == 4
    first, *rest = capsys.readouterr().out.splitlines()
    claims = json.loads((CERTS / name).read_text())["statement"]["claims"]
    assert first.startswith("UNCHECKED")
    assert "no claim has been checked" in first
    assert sum(line.startswith("  unchecked ") for line in rest) == len(claims)


def test_it_is_whole_and_ignores_the_evidence(tmp_path, capsys):
    inputs = [[a, b] for a in range(4) for b in range(4)]
    task = ECHO | {"domain": {"inputs": inputs}, "candidates": [0, 1, 2, 3]}
    claim = {"kind": "decisions", "decisions": [3] * 16}
    path = Forgery.about(tmp_path, random_model(0), claim, {"junk": 1}, task=task).write()
    assert main(["--show", path, "--expect", "proved"]) == 4
    text = capsys.readouterr().out
    assert all(text.count(f"({a}, {b})") == 2 for a, b in inputs)
    assert all(words in text for words in ["(3, 3) -> 3", "last = token", "sparsemax attention"])


def test_a_query_is_written_out():
    report = show_certificate(CERTS / "refuted" / "absorbing_float32.json")
    assert report.claims[0].details[1:] == ["X_0 >= 1", "X_0 <= 3", "Y_0 < 0.5"]
    assert "'y' = Sub('kept', {33554432})" in report.setting["network"]
    assert "opset 17; the input is 'x', and the output 'y'" in report.setting["network"]


def test_a_wrong_file_is_not_shown(tmp_path):
    forgery = Forgery.copy(tmp_path, "quote_close.json")
    path = tmp_path / "model" / "model.json"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    report = show_certificate(forgery.write())
    assert (report.verdict, report.claims) == ("rejected", ())
    assert "its line endings were converted" in report.message


@pytest.mark.parametrize(
    ("text", "status", "reason"),
    [
        ("\ufeff{xor} a b.json \r\n\r\n{tanh}  c.json\r\n", 0, ""),
        ("{tanh} a b.json\n{xor} c.json", 1, "the statement has the SHA-256"),
        ("{xor} a b.json", 2, "lists no statement for"),
        ("{xor} a b.json\n{tanh} c.json\n{xor} gone.json", 2, "there is no file gone.json"),
        (
            "{xor} a b.json\n{tanh} c.json\n{xor} ./c.json",
            2,
            "line 3: expected a SHA-256 and a new",
        ),
        ("{xor} a\0", 2, "not a usable path"),
        ("{xor}", 2, "line 1: expected a SHA-256"),
    ],
)
def test_a_list_of_statements(tmp_path, capsys, text, status, reason):
    paths = [
        shutil.copy(CERTS / f"{n}.json", tmp_path / to)
        for n, to in [("xor", "a b.json"), ("tanh", "c.json")]
    ]
    listed = tmp_path / "list"
    listed.write_bytes(text.format(xor=LISTED["xor.json"], tanh=LISTED["tanh.json"]).encode())
    assert main([*map(str, paths), "--expect-statements", str(listed)]) == status
    assert reason in "".join(capsys.readouterr())
