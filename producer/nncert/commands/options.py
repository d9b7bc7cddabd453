"""The application, and the options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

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
Files = Annotated[
    list[str] | None, typer.Option(metavar="DIR", help="Also look here for pinned files, by hash.")
]
Float32 = Annotated[
    bool, typer.Option("--float32", help="Claim it of every float32 evaluation, not of the reals.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]
CrossCheck = Annotated[
    list[str] | None,
    typer.Option(
        metavar="z3,cvc5,marabou", help="Ask those that are installed for their verdicts."
    ),
]


Specs = Annotated[
    list[Path] | None, typer.Option(help="A label and pixels, or a folder of such; repeatable.")
]
Images = Annotated[
    list[Path] | None, typer.Option(help="A PNG, or an .npy of one image or many; repeatable.")
]
Labels = Annotated[
    list[str] | None, typer.Option(help="A class for each image, as 3,1,4 or an .npy file.")
]
Epsilon = Annotated[str | None, typer.Option(help="Such as 0.03 or 8/255.")]
Channels = Annotated[str | None, typer.Option(help="One number, or one for each channel.")]
MaxRadius = Annotated[
    bool, typer.Option("--max-radius", help="Bracket the largest certifiable epsilon.")
]


def numbers(option: str | None) -> list[str] | None:
    return None if option is None else listed([option])


def listed(options: Sequence[str] | None) -> list[str]:
    return ",".join(options or []).replace(",", " ").split()
