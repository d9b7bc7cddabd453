"""Certificates that travel: bundles, checkouts, workflows and full disks."""

import errno
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

import nncert
from nncert.cli import main
from support import ROOT, Forgery

CERTS = ROOT / "certs"


def check_in(folder, *arguments):
    command = [sys.executable, "-I", "-S", "-B", "checker/check.py", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(
    "name", ["query", "xor", "parity_programs", "distilled/quote_close_calibrated", "refuted/digit"]
)
def test_a_bundle_checks_by_itself(tmp_path, name):
    original = nncert.check(CERTS / f"{name}.json")
    assert nncert.bundle(CERTS / f"{name}.json", tmp_path / "a").verdict == original.verdict
    moved = (tmp_path / "a").rename(tmp_path / "é b")
    found = json.loads(check_in(moved, "cert.json", "--json").stdout)
    assert found == json.loads(json.dumps(original.as_json() | {"certificate": "cert.json"}))
    assert ".." not in "".join(re.findall(r'"path": "(.*?)"', (moved / "cert.json").read_text()))
    assert original.statement_sha256 in (moved / "CHECKING.md").read_text()


def test_external_data_and_moved_files(tmp_path):
    (tmp_path / "net" / "sub").mkdir(parents=True)
    model = onnx.load(ROOT / "weights" / "digits" / "network.onnx")
    onnx.save(model, tmp_path / "net" / "n.onnx", save_as_external_data=True, location="sub/w.bin")
    nncert.verify(
        ROOT / "weights/digits/stroke.vnnlib", tmp_path / "net/n.onnx", tmp_path / "c.json"
    )
    moved = (tmp_path / "net").rename(tmp_path / "elsewhere")
    with pytest.raises(nncert.BadInput, match="No such file"):
        nncert.bundle(tmp_path / "c.json", tmp_path / "b")
    report = nncert.bundle(tmp_path / "c.json", tmp_path / "b", files=[str(moved)], check=False)
    shutil.rmtree(moved)
    assert report.verdict == "unchecked"
    assert check_in(tmp_path / "b", "cert.json").returncode == 0


def test_nothing_is_lost_or_half_written(tmp_path, in_scratch, capsys):
    forgery = Forgery.copy(tmp_path, "quote_close.json", "robustness")
    assert main(["bundle", forgery.write(), "-o", "model"]) == 2
    assert main(["bundle", forgery.write(), "-o", "new/../model"]) == 2
    assert main(["report", forgery.write(), "-o", "new/../cert.json"]) == 2
    forgery.evidence[0]["radius"] = "100"
    assert main(["bundle", forgery.write(), "-o", "b"]) == 1
    assert "claim 1 (robustness)" in capsys.readouterr().out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cert.json", "model"]


def test_a_full_disk_gives_an_error_and_no_verdict(tmp_path, in_scratch, monkeypatch, capsys):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "c.json").write_text("older")
    monkeypatch.setattr(Path, "write_bytes", full)
    xor = ROOT / "examples" / "xor"
    assert (
        main(["verify", f"{xor}/xor.spec", "--network", f"{xor}/network.toml", "-o", "c.json"]) == 2
    )
    assert main(["bundle", f"{CERTS}/xor.json", "-o", "b"]) == 2
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("No space left")) == ("", 2)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["older"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no full device")
def test_a_verdict_that_cannot_be_printed_is_an_error():
    with open("/dev/full", "w") as full:
        command = [sys.executable, ROOT / "checker" / "check.py", CERTS / "xor.json"]
        assert subprocess.run(command, stdout=full, stderr=subprocess.DEVNULL).returncode == 2


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is no git checkout")
def test_a_windows_checkout_keeps_the_pins(tmp_path):
    git = ["git", "-c", "core.autocrlf=true", "-c", "core.eol=crlf"]
    subprocess.run([*git, "checkout-index", "--all", f"--prefix={tmp_path}/"], cwd=ROOT, check=True)
    paths = [path for path in (tmp_path / "certs").rglob("*.json") if "gpt2" not in path.parts]
    assert {nncert.show(path).verdict for path in paths} == {"unchecked"}
    assert check_in(tmp_path, "certs/query.json").returncode == 0


def test_the_workflow_to_copy_passes_here():
    text = (ROOT / "examples" / "ci" / "certificate.yml").read_text()
    (arguments,) = re.findall(
        r"run: python3 -I -S checker/check.py (.*--expect-statement .*)", text
    )
    assert check_in(ROOT, *arguments.split()).returncode == 0
