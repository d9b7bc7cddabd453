"""The package as users install it, run outside the checkout. `make packages` runs these."""

import site
import subprocess
import sys
import venv

import pytest

from support import ROOT

pytestmark = pytest.mark.packaging


def run(folder, *command):
    return subprocess.check_output(command, cwd=folder, text=True, env={"PATH": "/usr/bin:/bin"})


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy(tmp_path, source):
    pip, target = [sys.executable, "-m", "pip"], f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
        subprocess.run([*pip, "wheel", "--no-deps", "./clone"], cwd=tmp_path, check=True)
        (target,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env", symlinks=True)
    commands, (packages,) = tmp_path / "env" / "bin", tmp_path.glob("env/lib/*/site-packages")
    subprocess.run(
        [*pip, "--python", commands / "python", "install", "--no-deps", target], check=True
    )
    assert run(tmp_path, commands / "nncheck", ROOT / "certs" / "query.json").startswith("PROVED")
    for name in ("nncert/py.typed", "nncert/__init__.pyi", "nncheck/py.typed"):
        assert (packages / name).exists()

    # The dependencies are borrowed. This does not bring the editable install along.
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    assert run(tmp_path, commands / "nncert", "demo").count("PROVED") == 2
    run(
        tmp_path,
        commands / "nncert",
        "report",
        "demo/quote_close.json",
        "--no-probes",
        "-o",
        "a.html",
    )
    run(tmp_path, commands / "nncert", "bundle", "demo/quote_close.json", "-o", "bundle")
    check = [commands / "python", "-I", "-S", "checker/check.py", "cert.json"]
    assert run(tmp_path / "bundle", *check).startswith("PROVED")
