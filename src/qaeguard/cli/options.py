"""Arguments and options that several verbs share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from qaeguard.errors import InputError

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file, from train.")]
_FILES = "Files, folders or globs of flows; - is standard input."
Files = Annotated[list[str], Argument(metavar="FILE", help=_FILES)]
MaybeFiles = Annotated[list[str] | None, Argument(metavar="FILE", help=_FILES)]
Seed = Annotated[int, Option(metavar="N", min=0, help="The seed of every random choice.")]
Rows = Annotated[
    int | None,
    Option(metavar="N", min=2, help="Use a seeded, stratified sample of this many rows."),
]
FalseAlarms = Annotated[
    float | None,
    Option(metavar="RATE", help="The share of benign flows that may raise an alarm, e.g. 0.001."),
]
Trim = Annotated[
    bool | None,
    Option(help="Allow for 1% of hidden attacks; the default unless the labels name attacks."),
]
Cluster = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Spread the work over this Dask scheduler's workers."),
]

_LABELS = "Labels"
Label = Annotated[
    str | None, Option(metavar="COLUMN", help="The label column.", rich_help_panel=_LABELS)
]
Benign = Annotated[
    str | None,
    Option(metavar="VALUE", help="The label that means benign.", rich_help_panel=_LABELS),
]
BenignFiles = Annotated[
    list[str] | None,
    Option(
        "--benign-file", metavar="FILE", help="All its flows are benign.", rich_help_panel=_LABELS
    ),
]
AttackFiles = Annotated[
    list[str] | None,
    Option(
        "--attack-file", metavar="FILE", help="All its flows are attacks.", rich_help_panel=_LABELS
    ),
]


def check_output(output: Path | None, inputs: Iterable[object]) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input."""
    if output is None:
        return
    if output.is_dir() or not output.absolute().parent.is_dir():
        problem = "is a folder" if output.is_dir() else "is in a folder that does not exist"
        raise InputError(f"the output {output} {problem}")
    for path in (Path(str(name)) for name in inputs):
        if output.exists() and path.exists() and output.samefile(path):
            raise InputError(f"the output {output} would replace an input")


def check_model_output(output: Path) -> None:
    """Refuse a model's name that does not end in .qae, so that a slip never replaces a log."""
    if output.suffix != ".qae":
        raise InputError(f"a model's name ends in .qae, got {output}")
    check_output(output, ())
