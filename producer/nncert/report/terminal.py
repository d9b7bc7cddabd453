"""What the commands show in a terminal. Results go to stdout, and progress to stderr."""

from __future__ import annotations

import json
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from typing import TYPE_CHECKING, TextIO

from nncheck.arithmetic.decimals import below
from nncheck.errors import printable
from nncheck.printing import summary, theorem

if TYPE_CHECKING:
    from nncert import (
        Batch,
        Boundary,
        Distilled,
        Grafted,
        Job,
        LeanProject,
        Proof,
        Report,
        Result,
        Robustness,
    )
    from nncert.circuits.extraction import Extraction
    from nncert.circuits.probes import Probe
    from nncert.circuits.scanning import Scan
    from nncert.inputs import PathLike
    from nncert.solvers.opinions import Opinion
    from nncert.training.classifiers import TrainedClassifier
    from nncert.training.loop import Training
    from nncheck.claims.passes import Progress
    from nncheck.models.model import Model


@contextmanager
def stages() -> Iterator[Callable[[str], Progress]]:
    """A progress bar for each stage that is begun. They vanish at the end."""
    if not sys.stderr.isatty():
        yield lambda _: lambda _done, _total: None
        return
    import rich.progress
    from rich.console import Console

    with rich.progress.Progress(
        console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bars:

        def begin(name: str) -> Progress:
            bar = bars.add_task(name, total=None)
            return lambda done, total: bars.update(bar, completed=done, total=total)

        yield begin


def say(text: str) -> None:
    print(printable(text))


def _tokens(tokens: Sequence[int]) -> str:
    return f"({', '.join(map(str, tokens))})"


def show_written(report: Report, path: PathLike) -> int:
    """For what is made from a certificate. Returns the exit status."""
    print(summary(report))
    say("nothing was written" if report.verdict == "rejected" else f"wrote {path}")
    return int(report.verdict == "rejected")


def show_model(model: Model, folder: PathLike) -> None:
    say(f"wrote {folder}")
    for line in model.architecture.describe():
        say(f"  {line}")
    say(f"  weights sha256 {model.weights.sha256}")
    say(f"  description sha256 {model.description.sha256}")


def show_training(training: Training | TrainedClassifier, folder: PathLike) -> None:
    from nncert.training.loop import Training

    if isinstance(training, Training):
        show_model(training.model, folder)
        say(f"  {training.steps} steps, least margin {training.margin:.4g} in float32")
    else:
        say(f"wrote {folder}: right on {training.accuracy:.1%} of the held-out images in float32")


def show_extraction(extraction: Extraction, path: PathLike) -> None:
    say("threshold  edges  divergence  margin")
    for threshold, circuit, (divergence, margin) in extraction.sweep:
        say(f"{threshold:<9g}  {len(circuit):<5}  {divergence:<10.3g}  {margin:.4g}")
    say(f"wrote {path}: {', '.join(map(str, sorted(extraction.best.circuit)))}")


def show_probes(probes: Sequence[Probe]) -> None:
    say("Held-out scores (evidence, not proof). The control shuffles values within each position.")
    width = max(len(name) for name in ["register", *(probe.register for probe in probes)])
    say(f"{'register':<{width}}  after     R2      control  exact   control")
    for register, site, *scores in probes:
        say(
            f"{register:<{width}}  {site:<8}  "
            + "{:<6.3f}  {:<7.3f}  {:<6.3f}  {:.3f}".format(*scores)
        )


def show_robustness(result: Robustness) -> None:
    """The first line is the answer, and the second says why."""
    report, count = result.report, len(result.searches)
    say("verified" if report.verdict == "proved" else "not verified")
    if count > 1:
        verdicts = [claim.verdict for claim in report.claims]
        counts = ", ".join(f"{verdicts.count(v)} {v}" for v in dict.fromkeys(verdicts))
        say(f"certified accuracy {result.certified_accuracy:.2%} of {count} images: {counts}")
    for claim, search in zip(report.claims, result.searches, strict=True):
        words = {"proved": f"proved by {search.method}", "refuted": "counterexample"}.get(
            claim.verdict, "time-out, or no more progress: neither a proof nor a counterexample"
        )
        if search.fools_float32 is not None:
            words += (
                " that "
                + ("also fools" if search.fools_float32 else "was not seen to fool")
                + " onnxruntime"
            )
        if "min_radius" in claim.figures and "counterexample_distance" in claim.figures:
            ends = claim.figures["epsilon"], claim.figures["counterexample_distance"]
            words += "; the largest robust epsilon is from {} to below {}".format(*ends)
        say(words if count == 1 else f"{search.name}: {words}")
    print(theorem(report) if count == 1 else summary(report))


def show_proof(proof: Proof) -> None:
    print(theorem(proof.report))
    differences = proof.float32_differences
    if differences:
        outcome = f"decisions that differ: {len(differences)}, first on {_tokens(differences[0])}"
    else:
        outcome = "no decision differs"
    say(f"float32 in torch (evidence, not proof): {outcome}")
    if proof.report.verdict == "rejected":
        say("no certificate was written")
    show_opinions(proof.opinions)


def as_json(opinions: Sequence[Opinion]) -> dict[str, object]:
    return {"cross_checks": [opinion._asdict() for opinion in opinions]} if opinions else {}


def show_opinions(opinions: Sequence[Opinion], file: TextIO | None = None) -> None:
    for solver, claim, says, disagrees, notes in opinions:
        mark = "DISAGREES" if disagrees else "cross-check"
        caveat = f" ({'; '.join(notes)})" * bool(disagrees and notes)
        print(printable(f"{mark}  claim {claim}, {solver}: {says}{caveat}"), file=file)


def show_report(report: Report, as_json: bool, remark: str = "") -> int:
    """Returns the exit status."""
    if as_json:
        print(json.dumps(report.as_json() | ({"remark": remark} if remark else {})))
    else:
        print(theorem(report))
        for line in filter(
            None, [remark, "no certificate was written" * (report.verdict == "rejected")]
        ):
            say(line)
    return report.exit_status


def show_lean(project: LeanProject, folder: PathLike) -> None:
    say(f"wrote {folder}")
    for name, axioms in project.axioms.items():
        say(f"  Lean proved {name}, from the axioms: {', '.join(axioms) or 'none'}")
    say("  it covers only the claims about programs; `nncheck` checks any chain and model")
    if not project.accepted:
        say("Lean did not accept it:" if project.log else "Lean has not checked it")
        for line in project.log.splitlines():
            say(f"  {line}")


def _say_table(rows: Sequence[Sequence[object]]) -> None:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        say("  ".join(str(cell).ljust(w) for cell, w in zip(row, widths, strict=True)).rstrip())


def show_distillation(result: Distilled) -> None:
    say(result.verdict.upper())
    for remark in result.remarks:
        say(f"  {remark}")
    heading = "model|task|verdict|parameters|edges|margin|radius|right when cut|kB|make s|prove s"
    table: list[Sequence[object]] = [heading.split("|")]
    for name, task, report, parameters, edges, size, *seconds in result.rows:
        figures = {key: value for claim in report.claims for key, value in claim.figures.items()}
        bounds = [
            below(Fraction(figures[key]), 4) if key in figures else "-"
            for key in ("min_margin", "min_radius")
        ]
        costs = (f"{cost:.1f}" for cost in (size / 1000, *seconds))
        cut = figures.get("right_when_cut", "-")
        table.append([name, task, report.verdict, parameters, edges, *bounds, cut, *costs])
    _say_table(table)
    for row in result.rows:
        for claim in row.report.claims:
            if claim.verdict != "proved":
                say(f"{row.report.certificate}: {claim.kind} is {claim.verdict}")


def show_boundary(result: Boundary) -> None:
    rows = [
        (name, tried, failing, _tokens(x) if x else "-")
        for name, (tried, failing, x) in result.variations.items()
    ]
    print(
        theorem(result.report)
        if result.report
        else "UNDECIDED  no failure was found, and nothing was written"
    )
    _say_table([("outside the domain", "tried", "failing in floats", "example"), *rows])


def show_scan(scan: Scan) -> None:
    size, right, least, mean, heads = scan
    say(f"measured: right on {right} of {size}, mean margin {mean:.3g}, least {least:.3g}")
    rows = [
        (head, f"{carried:.3f}", f"{lost:.3f}", f"{p.overlap:.0%}", p)
        for head, carried, lost, p in heads
    ]
    _say_table([("head", "attribution", "margin lost", "overlap", "program"), *rows])


def show_graft(result: Grafted) -> None:
    say("The unedited model")
    show_scan(result.scan)
    for gates in result.gates:
        rise = gates.perplexity / gates.perplexity_before - 1
        say(
            f"{gates.head} {'passes' if gates.passed else 'fails'} the gates (measured, not proved)"
        )
        say(f"  of {gates.size} prompts, the whole edited model is right on {gates.right}")
        say(f"  the circuit on {gates.circuit_right} ({gates.circuit_right_before} uncalibrated)")
        say(f"  the model without the circuit's edges on {gates.right_without_circuit}")
        bearing = "load-bearing" if gates.load_bearing else "not load-bearing"
        say(f"  the model without the head on {gates.right_without_head}: the program is {bearing}")
        say(f"  perplexity {gates.perplexity_before:.3f} -> {gates.perplexity:.3f} ({rise:+.2%})")
    print(
        theorem(result.report)
        if result.report
        else "UNDECIDED  no head passed, and nothing was written"
    )
    if result.boundary:
        show_boundary(result.boundary)


def show_job(done: int, total: int, job: Job, result: Result) -> None:
    line = f"[{done}/{total}] {job.title}: {result.verdict}, {result.seconds:.1f} s"
    print(printable(line), file=sys.stderr, flush=True)


def show_batch(batch: Batch, folder: PathLike) -> None:
    table: list[Sequence[object]] = [["job", "verdict", "CPU s", ""]]
    for job, result in batch.rows:
        wrong = f"EXPECTED {job.expected}; " * result.contradicts(job)
        table.append([job.title, result.verdict, f"{result.seconds:.2f}", wrong + result.detail])
    _say_table(table)
    counts = Counter(result.verdict for _, result in batch.rows)
    words = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    earlier = f"; {batch.resumed} from an earlier run" * bool(batch.resumed)
    say(f"{len(batch.rows)} results: {words}{earlier}; wrote {folder}/summary.csv")
