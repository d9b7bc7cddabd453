"""The `nncert` command. Each subcommand is a thin call of a public function."""

import io
import json
import math
import re
import signal
import sys
from collections.abc import Sequence
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer

import nncert
from nncert.distilling import METHODS
from nncert.inputs import read_toml
from nncert.outputs import prepare_file_path
from nncert.programs.files import literal_alphabet
from nncert.report import solver_output, terminal
from nncheck.errors import BadInput, printable
from nncheck.formats.fields import Field
from nncheck.verdicts import EXIT_STATUS, prevailing

app = typer.Typer(
    help="Train, extract and prove. `nncheck` checks the certificates.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

ModelFolder = Annotated[Path, typer.Argument(metavar="MODEL", help="A model folder.")]
Output = Annotated[Path, typer.Option("-o", "--output", help="Where to write the result.")]
Task = Annotated[
    str, typer.Option("--task", help="A task file, or a built-in such as quote_close.")
]
Seed = Annotated[int, typer.Option(help="The seed of the initial weights.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Jobs = Annotated[int, typer.Option(help="Processes for the check.")]
Json = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]
CrossCheck = Annotated[
    list[str] | None,
    typer.Option(
        metavar="z3,cvc5,marabou", help="Ask those that are installed for their verdicts."
    ),
]


def _listed(options: Sequence[str] | None) -> list[str]:
    return ",".join(options or []).replace(",", " ").split()


def _show_version(wanted: bool) -> None:
    if wanted:
        print(metadata.version("nncert"))
        raise typer.Exit


def _show_name(wanted: bool) -> None:
    if wanted:
        print("nncert")
        raise typer.Exit


@app.callback()
def _options(
    name: Annotated[
        bool, typer.Option("--name", callback=_show_name, help="Print the name.")
    ] = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def demo(output: Output = Path("demo"), seed: Seed = 0, device: Device = "auto") -> int:
    """Train a small model, extract two circuits, prove four claims about each, and check them."""
    with terminal.stages() as stage:
        proofs = nncert.demo(output, seed=seed, device=device, stage=stage)
    for proof in proofs:
        terminal.show_proof(proof)
    return EXIT_STATUS[prevailing(proof.report.verdict for proof in proofs)]


@app.command()
def train(
    recipe: Annotated[str, typer.Argument(help="A recipe file, or a built-in such as small.")],
    output: Output,
    seed: Seed = 0,
    steps: Annotated[int | None, typer.Option(help="Train for exactly this many steps.")] = None,
    device: Device = "auto",
) -> None:
    """Train a model by a recipe."""
    with terminal.stages() as stage:
        training = nncert.train(
            recipe, output, seed=seed, steps=steps, device=device, progress=stage("training")
        )
    terminal.show_training(training, output)


@app.command("train-lm")
def train_language_model(
    recipe: Annotated[str, typer.Argument(help="A recipe file, or a built-in such as lm_tiny.")],
    text: Annotated[Path, typer.Option(help="The text to learn. Its last 5% is held out.")],
    output: Output,
    start: Annotated[Path | None, typer.Option(help="Start from this model's weights.")] = None,
    seed: Seed = 0,
    steps: Annotated[int | None, typer.Option(help="In place of the recipe's steps.")] = None,
    device: Annotated[str, typer.Option(help="auto or cpu.")] = "auto",
) -> None:
    """Train a language model, on several devices under `accelerate launch`. It resumes."""
    with terminal.stages() as stage:
        trained = nncert.train_language_model(
            recipe,
            text,
            output,
            start=start,
            seed=seed,
            steps=steps,
            device=device,
            progress=stage("training"),
        )
    if trained:
        terminal.show_model(trained.model, output)
        terminal.say(
            f"  {trained.steps} steps, held-out perplexity {trained.perplexity:.3f} (measured)"
        )


@app.command()
def perplexity(
    model: ModelFolder,
    text: Annotated[Path, typer.Option(help="A text file.")],
    tokenizer: Annotated[str, typer.Option(help="bytes, a folder, or a name on the hub.")],
    device: Device = "auto",
) -> None:
    """Measure a language model's perplexity."""
    print(f"{nncert.perplexity(model, text, tokenizer, device=device):.3f}")


@app.command("import")
def import_model(
    source: Annotated[
        str,
        typer.Argument(help="A state dict, a Hugging Face folder or name, or smt_weights.json."),
    ],
    output: Output,
    layout: Annotated[
        str | None, typer.Option(help="For a state dict: gpt2, transformer_lens or a TOML file.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="JSON for the layout; by default config.json beside SOURCE.")
    ] = None,
    setting: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="One entry of the config."),
    ] = None,
) -> None:
    """Make a model folder from another tool's weights."""
    if not all("=" in entry for entry in setting or []):
        raise BadInput("--set takes KEY=VALUE")
    settings = dict(entry.split("=", 1) for entry in setting or [])
    model = nncert.import_model(source, output, layout=layout, config=config, settings=settings)
    terminal.show_model(model, output)


@app.command()
def extract(
    model: ModelFolder,
    task: Task,
    output: Output,
    threshold: Annotated[
        list[float] | None, typer.Option(help="A KL threshold to try; repeat it for a sweep.")
    ] = None,
    device: Device = "auto",
) -> None:
    """Prune a model to a circuit that keeps every decision. Writes JSON, and DOT beside it."""
    with terminal.stages() as stage:
        extraction = nncert.extract(
            model, task, output, thresholds=threshold, device=device, progress=stage("extracting")
        )
    terminal.show_extraction(extraction, output)


@app.command()
def prove(
    model: ModelFolder,
    task: Task,
    output: Output,
    circuit: Annotated[Path | None, typer.Option(help="Prove claims about this circuit.")] = None,
    claims: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B",
            help="Any of equivalence, invariance, edge_necessity, robustness, faithfulness, "
            "minimality, accuracy, load_bearing and programs_only. "
            "By default the first four with a circuit, else the first.",
        ),
    ] = None,
    epsilon: Annotated[str, typer.Option(help="The size of a change, for robustness.")] = "0.01",
    at_least: Annotated[int | None, typer.Option(help="Claim this many right, or more.")] = None,
    at_most: Annotated[int | None, typer.Option(help="Claim this many right, or fewer.")] = None,
    cut_at_most: Annotated[
        int | None, typer.Option(help="Claim this many right, or fewer, without the programs.")
    ] = None,
    base: Annotated[
        Path | None, typer.Option(help="Claim that only the program heads differ from this model.")
    ] = None,
    timeout: Annotated[float, typer.Option(help="Seconds for the search for a radius.")] = 120,
    jobs: Jobs = 1,
    device: Device = "auto",
    cross_check: CrossCheck = None,
    as_json: Json = False,
) -> int:
    """Prove or refute claims, check the result, and write the certificate."""
    kinds = None if claims is None else _listed(claims)
    with terminal.stages() as stage:
        proof = nncert.prove(
            model,
            task,
            output,
            circuit=circuit,
            claims=kinds,
            epsilon=epsilon,
            at_least=at_least,
            at_most=at_most,
            cut_at_most=cut_at_most,
            base=base,
            timeout=timeout,
            jobs=jobs,
            device=device,
            cross_check=_listed(cross_check),
            progress=stage("proving"),
        )
    if as_json:
        differences = {"float32_differences": proof.float32_differences}
        print(json.dumps(proof.report.as_json() | differences | terminal.as_json(proof.opinions)))
    else:
        terminal.show_proof(proof)
    return proof.report.exit_status


@app.command()
def distill(
    recipe: Annotated[str, typer.Argument(help="A recipe file, or a built-in such as small.")],
    output: Output,
    seed: Seed = 0,
    model: Annotated[Path | None, typer.Option(help="Start from this trained model.")] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="healing, calibration, or by default both."),
    ] = None,
    text: Annotated[
        Path | None, typer.Option(help="For a recipe with a checkpoint: text for its perplexity.")
    ] = None,
    device: Device = "auto",
) -> int:
    """Edit a model until its circuits are programs, and prove it. Run it again to resume."""
    if ("checkpoint" in read_toml(recipe, "recipe").entries()) != bool(text) or (
        text and (model or method)
    ):
        raise BadInput(
            "a recipe with a `checkpoint` takes --text alone, and no other recipe takes it"
        )
    if text:
        with terminal.stages() as stage:
            grafted = nncert.distill_checkpoint(recipe, text, output, device=device, stage=stage)
        terminal.show_graft(grafted)
        return grafted.report.exit_status if grafted.report else EXIT_STATUS["undecided"]
    methods = _listed(method) or list(METHODS)
    with terminal.stages() as stage:
        result = nncert.distill(
            recipe, output, seed=seed, model=model, methods=methods, device=device, stage=stage
        )
    terminal.show_distillation(result)
    return EXIT_STATUS[result.verdict]


@app.command()
def scan(model: ModelFolder, task: Task, device: Device = "auto") -> None:
    """Measure how a whole model does on a task, and which heads carry its answer."""
    terminal.show_scan(nncert.scan(model, task, device=device))


@app.command()
def boundary(
    model: ModelFolder,
    task: Task,
    output: Output,
    circuit: Annotated[Path | None, typer.Option(help="Look at this circuit.")] = None,
    wider: Annotated[str | None, typer.Option(help="A task whose domain to search.")] = None,
    samples: Annotated[int, typer.Option(help="Tries for each kind of change.")] = 4096,
    seed: Annotated[int, typer.Option(help="The seed of those tries.")] = 0,
    device: Device = "auto",
) -> int:
    """Find an input outside the domain where the circuit fails, and write it as a certificate."""
    result = nncert.boundary(
        model, task, output, circuit=circuit, wider=wider, samples=samples, seed=seed, device=device
    )
    terminal.show_boundary(result)
    return result.report.exit_status if result.report else EXIT_STATUS["undecided"]


@app.command()
def probe(
    model: ModelFolder,
    task: Task,
    output: Annotated[Path | None, typer.Option("-o", "--output", help="Also write JSON.")] = None,
    seed: Annotated[int, typer.Option(help="The seed of the sample and the control.")] = 0,
    device: Device = "auto",
) -> None:
    """Fit linear probes from each layer to each register of the reference program."""
    terminal.show_probes(nncert.probe(model, task, output, seed=seed, device=device))


@app.command()
def robust(
    network: Annotated[Path, typer.Argument(metavar="NET.onnx")],
    output: Output,
    spec: Annotated[
        list[Path] | None, typer.Option(help="A label and pixels, or a folder of such; repeatable.")
    ] = None,
    image: Annotated[
        list[Path] | None, typer.Option(help="A PNG, or an .npy of one image or many; repeatable.")
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(help="A class for each image, as 3,1,4 or an .npy file.")
    ] = None,
    epsilon: Annotated[str | None, typer.Option(help="Such as 0.03 or 8/255.")] = None,
    mean: Annotated[str | None, typer.Option(help="One number, or one for each channel.")] = None,
    std: Annotated[str | None, typer.Option(help="One number, or one for each channel.")] = None,
    max_radius: Annotated[
        bool, typer.Option("--max-radius", help="Bracket the largest certifiable epsilon.")
    ] = False,
    timeout: Annotated[float, typer.Option(help="Seconds for each image.")] = 60,
    device: Device = "auto",
    as_json: Json = False,
) -> int:
    """Prove or refute that a classifier's prediction holds on an L-infinity ball."""
    with terminal.stages() as stage:
        result = nncert.robust(
            network,
            output,
            specs=spec or [],
            images=image or [],
            labels=label or [],
            epsilon=epsilon,
            mean=None if mean is None else mean.replace(",", " ").split(),
            std=None if std is None else std.replace(",", " ").split(),
            max_radius=max_radius,
            timeout=timeout,
            device=device,
            progress=stage("searching"),
        )
    if as_json:
        print(
            json.dumps(
                result.report.as_json() | {"searches": [s._asdict() for s in result.searches]}
            )
        )
    else:
        terminal.show_robustness(result)
    return result.report.exit_status


@app.command()
def verify(
    query: Annotated[Path, typer.Argument(metavar="SPEC", help="A contract or a VNN-LIB file.")],
    network: Annotated[
        list[str], typer.Option(metavar="[NAME=]NET", help="ONNX, or layers in a .toml file.")
    ],
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Keep the certificate.")
    ] = None,
    timeout: Annotated[
        float, typer.Option(help="Seconds for the search and the check.")
    ] = math.inf,
    expect: Annotated[
        str | None,
        typer.Option(
            metavar="proved|refuted", help="Exit 1 on any other verdict, or on a disagreement."
        ),
    ] = None,
    cross_check: CrossCheck = None,
    result: Annotated[
        Path | None, typer.Option(help="Write the competition's result file.")
    ] = None,
    jobs: Jobs = 1,
    device: Device = "auto",
    as_json: Json = False,
) -> int:
    """Decide a contract or a VNN-LIB query. Each answer is checked before it is printed."""
    if len(network) != 1:
        raise BadInput("only queries about one network are supported")
    if expect is not None:
        Field(expect, "--expect").choice(["proved", "refuted"])
    name, named, path = network[0].partition("=")
    if not named or Path(network[0]).exists():
        name, path = "", network[0]
    solvers = _listed(cross_check)
    show = partial(solver_output.show, result=result, as_json=as_json)
    if result:
        prepare_file_path(result, query, path)
    with solver_output.time_limit(math.inf if solvers else timeout, show, int(bool(expect))):
        answer = nncert.verify(
            query,
            path,
            output,
            name=name,
            timeout=timeout,
            jobs=jobs,
            device=device,
            cross_check=solvers,
        )
    show(answer)
    failed = answer.verdict != expect or any(opinion.disagrees for opinion in answer.opinions)
    return int(bool(expect) and failed)


@app.command()
def export(
    source: Annotated[
        Path, typer.Argument(metavar="SPEC|MODEL", help="A contract, a query or a model folder.")
    ],
    output: Annotated[
        Path, typer.Option("-o", "--output", help="An .smt2 file, or a .vnnlib with its .onnx.")
    ],
    network: Annotated[Path | None, typer.Option(help="What SPEC is about.")] = None,
    constraint: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Only these constraints.")
    ] = None,
    task: Annotated[str | None, typer.Option(help="For the residual robustness of MODEL.")] = None,
    circuit: Annotated[Path | None, typer.Option(help="Of this circuit of MODEL.")] = None,
    epsilon: Annotated[str, typer.Option(help="The size of a change, for MODEL.")] = "0.01",
) -> None:
    """Write a query for other solvers: SMT-LIB, or VNN-LIB and ONNX."""
    notes = nncert.export(
        source,
        output,
        network=network,
        constraints=_listed(constraint),
        task=task,
        circuit=circuit,
        epsilon=epsilon,
    )
    beside = f" and {output.with_suffix('.onnx')}" * (output.suffix == ".vnnlib")
    terminal.say("; ".join([f"wrote {output}{beside}", *notes]))


@app.command()
def equate(
    left: Annotated[str, typer.Argument(metavar="A", help="A program file, or a task.")],
    right: Annotated[str, typer.Argument(metavar="B", help="Another.")],
    output: Output,
    alphabet: Annotated[
        str | None, typer.Option(help="Tokens, as 5,6,9 or range(10), or characters for 0, 1, ...")
    ] = None,
    invariant: Annotated[
        Path | None, typer.Option(help="Conditions on left.NAME and right.NAME, one a line.")
    ] = None,
    timeout: Annotated[float, typer.Option(help="Seconds for the search.")] = 60,
    as_json: Json = False,
) -> int:
    """Prove that two programs agree on inputs of every length, or find one where they do not."""
    listed = alphabet and re.fullmatch(r"\[.*\d\s*\]|range\(.*|[\d\s]+,[\d\s,]*", alphabet)
    if alphabet and not listed and alphabet.isdigit() and not "0123456789".startswith(alphabet):
        raise BadInput(
            f"--alphabet {alphabet} is ambiguous; write range({alphabet}) or [{alphabet}]"
        )
    tokens = literal_alphabet(listed[0], "--alphabet") if listed else alphabet
    report, remark = nncert.equate(
        left, right, output, alphabet=tokens, invariant=invariant, timeout=timeout
    )
    return terminal.show_report(report, as_json, remark)


@app.command()
def chain(
    links: Annotated[list[Path], typer.Argument(metavar="CERT...", help="From the spec on.")],
    output: Output,
    jobs: Jobs = 1,
    as_json: Json = False,
) -> int:
    """Join certificates from `equate` and `prove` into one: Spec = Program = Model."""
    with terminal.stages() as stage:
        report = nncert.chain(links, output, jobs=jobs, progress=stage("checking"))
    return terminal.show_report(report, as_json)


@app.command()
def lean(
    certificate: Annotated[Path, typer.Argument(metavar="CERT", help="From equate or chain.")],
    output: Output,
    build: Annotated[bool, typer.Option(help="Have Lean check the project.")] = True,
    timeout: Annotated[float, typer.Option(help="Seconds for Lean.")] = 600,
) -> int:
    """Write a Lean 4 project that proves the claims about programs, and have Lean check it."""
    project = nncert.lean(certificate, output, build=build, timeout=timeout)
    terminal.show_lean(project, output)
    return int(build and not project.accepted)


@app.command(context_settings={"ignore_unknown_options": True})
def supports(capability: Annotated[str, typer.Argument(help="Such as --onnx-operators.")]) -> None:
    """Print what `verify` supports, as the VNN-LIB standard asks."""
    print("\n".join(solver_output.capability(capability)))


def _fail(cause: str) -> int:
    print(f"ERROR  {printable(cause)}", file=sys.stderr)
    return EXIT_STATUS["error"]


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that scratch files are removed
    try:
        return int(app(args=arguments, prog_name="nncert", standalone_mode=False) or 0)
    except BadInput as problem:
        return _fail(str(problem))
    except typer.Abort:
        return 130
    except Exception as problem:
        if hasattr(problem, "format_message"):  # a wrong call
            return _fail(f"{problem.format_message()} (see --help)")
        return _fail(f"nncert stopped on {type(problem).__name__}: {problem}")
