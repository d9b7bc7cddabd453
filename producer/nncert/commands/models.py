"""Commands that make a model, or measure one."""

from pathlib import Path
from typing import Annotated

import typer

import nncert
from nncert.commands.options import Device, ModelFolder, Output, Seed, Task, app
from nncert.report import terminal
from nncheck.errors import BadInput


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
def perplexity(
    model: ModelFolder,
    text: Annotated[Path, typer.Option(help="A text file.")],
    tokenizer: Annotated[str, typer.Option(help="bytes, a folder, or a name on the hub.")],
    device: Device = "auto",
) -> None:
    """Measure a language model's perplexity."""
    print(f"{nncert.perplexity(model, text, tokenizer, device=device):.3f}")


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
def scan(model: ModelFolder, task: Task, device: Device = "auto") -> None:
    """Measure how a whole model does on a task, and which heads carry its answer."""
    terminal.show_scan(nncert.scan(model, task, device=device))
