"""Batches: lists as people save them, resuming, dead workers, and a real Dask cluster."""

import csv
import os
import shutil
import signal

import numpy as np
import psutil
import pytest

import nncert
from nncert.batches.instance_lists import read_instances
from nncert.batches.pools import in_processes
from nncert.cli import main
from support import ROOT

TRAPS = ROOT / "tests" / "traps"
DIGITS = ROOT / "weights" / "digits"

pytestmark = pytest.mark.usefixtures("in_scratch")


def summary(folder):
    with open(folder / "summary.csv", encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def thresholds(folder, count):
    """|x| on [-1, 1] reaches the first threshold, and no other."""
    (folder / "n.toml").write_text(
        '[[layer]]\nweights = [[1]]\nactivation = "leaky_relu"\nslope = -1'
    )
    for k in range(1, count + 1):
        (folder / f"s{k}.spec").write_text(f"inputs x\noutputs y\nassume abs(x) <= 1\ny < {k}")
    rows = (f"n.toml,s{k}.spec,30,{'sat' if k == 1 else 'unsat'}" for k in range(1, count + 1))
    (folder / "list.csv").write_text("\n".join(rows))
    return folder / "list.csv"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffnets/é 1.onnx,a.vnnlib,30.5,sat\r\n\r\n,,,\r\n",
        " nets/é 1.onnx , a.vnnlib , 30.5 , SAT ,\n\n# a note\n",
        'sep=;\n"nets\\é 1.onnx";a.vnnlib;30.5;refuted',
        "My runs\n\nExpected\tSpec\tnote\tONNX\tTimeout\nsat\ta.vnnlib\tx\tnets/é 1.onnx\t30.5\r",
    ],
)
def test_lists_as_people_save_them(tmp_path, text):
    (tmp_path / "list.csv").write_bytes(text.encode())
    paths = str(tmp_path / "nets" / "é 1.onnx"), str(tmp_path / "a.vnnlib")
    assert read_instances(tmp_path / "list.csv") == [(*paths, 30.5, "refuted")]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("\n", "it lists no instance"),
        ("a.onnx,b,1\nMy runs", "line 2: expected a network file"),
        ("a.onnx;b;1,5", "line 1, seconds: '1,5' is not a number"),
        ("a.onnx,b,0", "must be positive"),
        ("a.onnx,b,1,maybe", "unknown value 'maybe'"),
        ("a.onnx,b,1,sat,x", "more than 4 cells"),
    ],
)
def test_unclear_lists(tmp_path, text, reason):
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(nncert.BadInput, match=reason):
        read_instances(tmp_path / "list.csv")


def test_a_killed_worker_loses_nothing(tmp_path):
    def kill(done, *_):
        if done == 10:
            workers = [
                p for p in psutil.Process().children() if "popen_loky" in " ".join(p.cmdline())
            ]
            assert len(workers) == 2
            workers[0].kill()

    jobs = nncert.instance_jobs(thresholds(tmp_path, 30))
    assert nncert.batch(jobs, "out", workers=2, progress=kill).exit_status == 0
    rows = summary(tmp_path / "out")
    assert [row["verdict"] for row in rows] == ["refuted"] + ["proved"] * 29
    for row in rows:
        report = nncert.check(tmp_path / "out" / row["certificate"])
        assert (report.verdict, report.statement_sha256) == (
            row["verdict"],
            row["statement_sha256"],
        )


def test_a_job_that_kills_every_worker_is_an_error():
    def work(job):
        return os.kill(os.getpid(), signal.SIGKILL) if job.name == "a" else nncert.Result("proved")

    jobs = [nncert.Job(name, name, "verify", {}) for name in "ab"]
    assert [result.verdict for _, result in in_processes(work, jobs, 1)] == ["error", "proved"]


def test_it_resumes_and_notices_changes(tmp_path):
    def stop(done, *_):
        if done == 3:
            raise KeyboardInterrupt

    listed, ran = thresholds(tmp_path, 5), []
    with pytest.raises(KeyboardInterrupt):
        nncert.batch(nncert.instance_jobs(listed), "out", workers=1, progress=stop)
    rows = summary(tmp_path / "out")
    assert len(rows) == 3
    (tmp_path / "out" / rows[1]["certificate"]).unlink()
    (tmp_path / "s3.spec").write_text("inputs x\noutputs y\ny < 3")
    done = nncert.batch(
        nncert.instance_jobs(listed), "out", workers=1, progress=lambda *a: ran.append(a[2].title)
    )
    assert (done.resumed, ran) == (1, ["n s2", "n s3", "n s4", "n s5"])
    assert (done.rows[2][1].verdict, done.exit_status) == ("refuted", 1)


def test_a_bad_instance_spoils_only_its_row(tmp_path, capsys):
    listed = thresholds(tmp_path, 2)
    shutil.copy(tmp_path / "n.toml", tmp_path / "=1+1.toml")
    listed.write_text("n.toml,missing.spec\n=1+1.toml,s2.spec\n")
    assert main(["batch", "list.csv", "-o", "out", "--workers", "1"]) == 2
    bad, good = summary(tmp_path / "out")
    assert (bad["verdict"], good["verdict"], good["job"]) == ("error", "proved", "'=1+1 s2")
    assert "missing.spec: No such file" in bad["detail"]
    printed = capsys.readouterr()
    assert "[2/2]" in printed.err
    assert "2 results: 1 error, 1 proved" in printed.out


def test_images_and_seeds(tmp_path):
    recipe = (ROOT / "producer" / "nncert" / "recipes" / "small.toml").read_text()
    recipe = recipe.replace(', "bracket_type"', "").replace(
        '{ kind = "bandnorm", low = 4.4, high = 8.4 }', '"none"'
    )
    (tmp_path / "quick.toml").write_text(recipe.replace("steps = 200\n", "steps = 20\n"))
    images, labels = (np.load(DIGITS / f"{name}.npy")[:2] for name in ("images", "labels"))
    jobs = nncert.image_jobs(
        DIGITS / "network.onnx", images=[images], labels=labels, epsilon="1e-4"
    )
    done = nncert.batch([*jobs, *nncert.seed_jobs("quick.toml", [0, 1])], "out", workers=1)
    assert [result.verdict for _, result in done.rows] == ["proved"] * 4
    assert len({row["statement_sha256"] for row in summary(tmp_path / "out")}) == 4


def test_on_a_dask_cluster(tmp_path):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, silence_logs=50, **options) as cluster,
        Client(cluster) as client,
    ):
        pid = min(client.run(os.getpid).values())

        def kill(done, *_):
            if done == 5:
                os.kill(pid, signal.SIGKILL)

        jobs = nncert.instance_jobs(thresholds(tmp_path, 30))
        done = nncert.batch(jobs, "out", scheduler=cluster.scheduler_address, progress=kill)
    assert not psutil.pid_exists(pid)
    assert [result.verdict for _, result in done.rows] == ["refuted"] + ["proved"] * 29


def test_equal_graphs_in_two_folders_are_two_jobs(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        shutil.copy(TRAPS / "abs.onnx", folder)
    (tmp_path / "list.csv").write_text("a/abs.onnx,q.vnnlib\nb/abs.onnx,q.vnnlib")
    assert len({job.name for job in nncert.instance_jobs("list.csv")}) == 2
