"""Report pages, as text and in a real browser."""

import json
import re
import shutil

import pytest

import nncert
from nncert.cli import main
from nncert.report import trees
from nncheck.formats.files import File
from support import ECHO, ROOT, Forgery, random_model

CERTS = ROOT / "certs"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
HOSTILE = "</pre><script>document.title='x'</script><img src=x>"


def titles(page):
    return re.findall(r"<h2>(.*?)(?: <span.*)?</h2>", page.read_text())


@pytest.mark.parametrize(
    ("name", "panels"),
    [
        (
            "distilled/quote_close_programs",
            [
                "The circuit",
                "The program of attn_1_h_0",
                "The nearest counterexample for claim 4",
                "Margins",
                "Probes",
            ],
        ),
        (
            "refuted/undertrained",
            [
                "The circuit",
                "The nearest counterexample for claim 4",
                "The tree of claim 4",
                "Margins",
                "Probes",
            ],
        ),
        ("refuted/digit", ["The image of claim 1"]),
        ("query", ["The query", "The tree of claim 1"]),
        ("refuted/absorbing_float32", ["The query", "The counterexample"]),
        (
            "refuted/and_gate_exact",
            ["The counterexample for claim 1", "The counterexample for claim 2"],
        ),
        ("dyck_programs", ["The tree of claim 1"]),
        ("refuted/count_only", []),
    ],
)
def test_each_claim_gets_its_panels(tmp_path, name, panels):
    report = nncert.write_report(CERTS / f"{name}.json", page := tmp_path / "page.html")
    ends = ["What the theorems are about", "What must be trusted"]
    assert titles(page) == ["Theorems", *panels, *ends]
    assert report.statement_sha256 in page.read_text()
    assert not re.findall(r'(?:src|href)="(?!data:)', page.read_text())


def test_a_counterexample_stands_beside_an_input_that_is_right(tmp_path):
    forgery = Forgery.copy(tmp_path, "quote_close.json", "equivalence")
    forgery.statement["task"]["reference"] = ["return 9"]
    nncert.write_report(forgery.write(), page := tmp_path / "page.html", probes=False)
    assert re.findall(r"<mark>(\d+)</mark>", page.read_text())[:2] == ["10", "9"]


def test_trees_have_the_leaves_that_were_checked():
    evidence = json.loads((CERTS / "dyck_programs.json").read_text())["evidence"][0]
    parts = [evidence["start"], *evidence["step"].values(), evidence["finish"]]
    spans = trees.spans(trees.json_nodes(parts))
    leaves = nncert.check(CERTS / "dyck_programs.json").claims[0].figures["leaves"]
    assert [s.start for s in spans if s.kind == "leaf"] == list(range(leaves))
    assert sum(s.stop - s.start for s in spans if not s.depth) == leaves


def test_the_same_certificate_gives_the_same_page(tmp_path):
    for name in "ab":
        nncert.write_report(CERTS / "tanh.json", tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_rejected_certificate_gets_no_page(tmp_path, in_scratch):
    forgery = Forgery.copy(tmp_path, "quote_close.json", "robustness")
    forgery.evidence[0]["radius"] = "100"
    assert main(["report", forgery.write(), "-o", "page.html"]) == 1
    assert main(["report", forgery.write(), "-o", "model/model.json"]) == 2
    assert not (tmp_path / "page.html").exists()


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH")
def test_in_a_browser_figures_show_and_text_stays_text(tmp_path):
    from playwright.sync_api import sync_playwright

    edges = ["emb -> mlp_0", "mlp_0 -> logits", "emb -> logits"]
    forgery = Forgery.about(tmp_path, random_model(0), "equivalence", edges=edges, task=ECHO)
    vocabulary = json.dumps({HOSTILE.replace(" ", "\u0120"): 0, "b": 1}).encode()
    (tmp_path / "vocab.json").write_bytes(vocabulary)
    digest = File.of("", vocabulary).sha256
    forgery.statement["model"]["vocabulary"] = {"path": "vocab.json", "sha256": digest}
    path = shutil.move(forgery.write(), tmp_path / "<b>\u202ename.json")
    report = nncert.write_report(path, tmp_path / "page.html")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        page, requests = browser.new_page(viewport={"width": 420, "height": 800}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "page.html").as_uri())
        assert page.inner_text("h1") == f"{report.verdict.upper()} <b>\\u202ename.json"
        assert HOSTILE in page.inner_text("#setting")
        assert page.locator("script, b, img:not([alt])").count() == 0
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 200)") == [True] * 2
        assert page.evaluate("document.documentElement.scrollWidth") == 420
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
