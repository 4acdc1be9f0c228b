"""`qaeguard train`."""

from dataclasses import Field, fields, make_dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Option

from qaeguard.choices import Choices
from qaeguard.cli import options
from qaeguard.cli.console import progress_bars, say, show
from qaeguard.cli.evaluate import show_summary
from qaeguard.cli.groups import grouped
from qaeguard.cli.saving import save_model
from qaeguard.cli.summary import budget_summary, circuit_summary, data_summary, suspect_summary
from qaeguard.model.settings import Settings

if TYPE_CHECKING:
    from qaeguard.jobs.inputs import Inputs
    from qaeguard.jobs.training import Fitted


def _option(setting: Field[Any]) -> Any:
    """Return the option of a setting, which is None unless it is given."""
    details = setting.metadata
    choices = f" One of {', '.join(details['choices'])}." if details["choices"] else ""
    option = Option(
        *(["-C"] if setting.name == "C" else []),
        help=details["text"] + choices,
        rich_help_panel=f"{details['group']} (unset: as the preset has it)",
    )
    return Annotated[cast(Any, setting.type) | None, option]


SettingsOptions: Any = make_dataclass(
    "SettingsOptions", [(setting.name, _option(setting), None) for setting in fields(Settings)]
)


HomeSubnets = Annotated[
    list[str] | None,
    Option(metavar="SUBNET", help="A subnet of your own hosts; unset, the private ranges."),
]


@options.reading(labels=True, features=True)
@grouped(changes=SettingsOptions)
def train(
    output: Annotated[
        Path, Option("-o", "--output", metavar="MODEL", help="The .qae file to write.")
    ],
    files: options.MaybeFiles = None,
    split: Annotated[
        str | None,
        Option(metavar="KIND", help="Hold out a fifth by capture, time or random; evaluate on it."),
    ] = None,
    context: Annotated[
        bool, Option("--context", help="Add columns on each flow's context across flows.")
    ] = False,
    home: HomeSubnets = None,
    benign_files: options.BenignFiles = None,
    attack_files: options.AttackFiles = None,
    *,
    changes: SettingsOptions,
    choices: Choices,
) -> None:
    """Train a model on labelled flows, or on benign flows alone."""
    from qaeguard.jobs.inputs import Inputs

    options.check_model_output(output)
    given = {name: value for name, value in vars(changes).items() if value is not None}
    settings = Settings.of(**given)
    inputs = Inputs(files or (), benign_files or (), attack_files or (), choices=choices)
    if split is None:
        train_and_tell(inputs, settings, output, context=context, home=home or ())
    else:
        _train_and_test(inputs, settings, output, split, context=context, home=home or ())


def train_and_tell(inputs: Inputs, settings: Settings, output: Path, **hosts: Any) -> None:
    """Train on all flows, save, and print what was used and what was left out."""
    from qaeguard.jobs.training import train_files

    with progress_bars() as inputs.progress:
        fitted = train_files(inputs, settings, **hosts)
    _save_and_tell(fitted, output)
    say(inputs.summary("used"))


def _train_and_test(
    inputs: Inputs, settings: Settings, output: Path, kind: str, **hosts: Any
) -> None:
    from qaeguard.jobs.evaluating import evaluate_files
    from qaeguard.jobs.splitting import plan_split, said_once
    from qaeguard.jobs.training import train_files
    from qaeguard.report.summary import summarise

    with said_once():
        with progress_bars() as inputs.progress:
            split = plan_split(inputs, kind, settings)
            fitted = train_files(replace(inputs, keep=split.kept), settings, **hosts)
        daily = split.traffic.benign_per_day
        _save_and_tell(replace(fitted, benign_per_day=daily), output)
        with progress_bars() as inputs.progress:
            tested = evaluate_files(fitted.model, replace(inputs, keep=split.held))
    found = summarise(fitted.model, tested.evaluation, daily)
    print()
    show([("Held out", split.description)])
    show_summary(found)
    held, rest = found["rows"], inputs.tally.kept - found["rows"]
    say(inputs.summary(f"used ({rest:,} for training, {held:,} held out)"))


def _save_and_tell(fitted: Fitted, output: Path) -> None:
    model = fitted.model
    saved = save_model(model, output)
    lines = [*data_summary(model), *suspect_summary(fitted.suspect)]
    if fitted.sample:
        lines.append(
            ("Sample", f"{fitted.sample:,} weighted rows stood for all, rare families whole")
        )
    if fitted.left_out:
        lines.append(
            ("Left out", ", ".join(f"{name} ({why})" for name, why in fitted.left_out.items()))
        )
    show(
        [
            *lines,
            *circuit_summary(model),
            *budget_summary(model, fitted.benign_per_day),
            *saved,
        ]
    )
