"""Arguments and options that several verbs share."""

import inspect
import os
import stat
from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from qaeguard.choices import Choices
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
Cluster = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Spread the work over this Dask scheduler's workers."),
]

_LABELS = "Labels"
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


def _choice(kind: Any, metavar: str, text: str, panel: str = "Reading") -> Any:
    return Annotated[kind | None, Option(metavar=metavar, help=text, rich_help_panel=panel)]


_LABEL_CHOICES = {
    "label": _choice(str, "COLUMN", "The label column.", _LABELS),
    "benign": _choice(list[str], "VALUE", "A label that means benign; repeat for more.", _LABELS),
}
_FEATURE_CHOICES = {
    "use": _choice(list[str], "COLUMN", "Use a column that would be left out."),
    "drop": _choice(list[str], "COLUMN", "Leave a column out."),
    "as_number": _choice(list[str], "COLUMN", "Use a column as a number."),
    "as_category": _choice(list[str], "COLUMN", "Use a column as a category."),
}
_FILE_CHOICES = {
    "missing": _choice(list[str], "WORD", "A word that stands for a missing number."),
    "time_column": _choice(str, "COLUMN", "The column of each flow's start."),
    "source_column": _choice(str, "COLUMN", "The column of the source address."),
    "destination_column": _choice(str, "COLUMN", "The column of the destination address."),
    "source_port_column": _choice(str, "COLUMN", "The column of the source port."),
    "destination_port_column": _choice(str, "COLUMN", "The column of the destination port."),
    "text_encoding": _choice(str, "NAME", "The encoding of text that is not UTF-8, e.g. cp1252."),
    "date_order": _choice(str, "ORDER", "dmy or mdy, for dates such as 03/08/2024."),
    "sampling_rate": _choice(int, "N", "The NetFlow exporter counted one packet in N."),
}

type Verb = Callable[..., None]


def _as_typed(value: Any) -> Any:
    """Restore the accents of an argument that was typed in UTF-8 under an ASCII locale."""
    if isinstance(value, list):
        return [_as_typed(item) for item in value]
    return (
        value.encode(errors="surrogateescape").decode(errors="replace")
        if isinstance(value, str)
        else value
    )


def reading(*, labels: bool = False, features: bool = False) -> Callable[[Verb], Verb]:
    """Give a verb the reading options, which it receives as its parameter `choices: Choices`.

    Args:
        labels: Add the options for a verb that reads labels.
        features: Add the options for a verb that chooses a model's features.
    """
    declared = (_LABEL_CHOICES if labels else {}) | (_FEATURE_CHOICES if features else {})
    declared |= _FILE_CHOICES

    def decorate(verb: Verb) -> Verb:
        @wraps(verb)
        def with_choices(*arguments: Any, **given: Any) -> None:
            choices = Choices(**{name: _as_typed(given.pop(name, None)) for name in declared})
            verb(*arguments, **given, choices=choices)

        parameters = [p for p in inspect.signature(verb).parameters.values() if p.name != "choices"]
        parameters += [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
            for name, option in declared.items()
        ]
        with_choices.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_choices.__annotations__ = {p.name: p.annotation for p in parameters}
        return with_choices

    return decorate


def _identity(name: object) -> tuple[int, int] | None:
    """Give the device and inode of a regular file, which for `-` is the one on standard input."""
    try:
        status = os.fstat(0) if name == "-" else Path(str(name)).stat()
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def check_output(output: Path | None, inputs: Iterable[object]) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input."""
    if output is None:
        return
    if output.is_dir() or not output.absolute().parent.is_dir():
        problem = "is a folder" if output.is_dir() else "is in a folder that does not exist"
        raise InputError(f"the output {output} {problem}")
    if (target := _identity(output)) and target in map(_identity, inputs):
        raise InputError(f"the output {output} would replace an input")


def check_model_output(output: Path) -> None:
    """Refuse a model's name that does not end in .qae, so that a slip never replaces a log."""
    if output.suffix != ".qae":
        raise InputError(f"a model's name ends in .qae, got {output}")
    check_output(output, ())
