"""What holds of the repository as a whole."""

import ast
import graphlib
import re
import subprocess
import sys

import pytest

import nncert
from support import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


@pytest.mark.parametrize("package", ["checker/nncheck", "producer/nncert"])
def test_imports_run_one_way(package):
    folder, uses = ROOT / package, {}
    for path in folder.rglob("*.py"):
        own = path.relative_to(folder).with_suffix("").parts[0]
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith(f"{folder.name}."):
                uses.setdefault(own, set()).update({node.module.split(".")[1]} - {own})
    assert len(list(graphlib.TopologicalSorter(uses).static_order())) > 10


def test_help_loads_no_heavy_library():
    script = "import sys, nncert.cli; nncert.cli.main(['--help']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "numpy", "z3", "matplotlib", "nncheck.checking"} & set(loaded)


def test_every_public_name_exists_and_is_documented():
    words = set(re.findall(r"`(\w+)", (ROOT / "docs" / "api.md").read_text("utf-8")))
    assert [name for name in nncert.__all__ if not getattr(nncert, name) or name not in words] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (
            path
        )
