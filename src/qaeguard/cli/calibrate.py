"""`qaeguard calibrate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from qaeguard.choices import Choices
from qaeguard.cli import options
from qaeguard.cli.console import progress_bars, say, show
from qaeguard.cli.saving import save_model
from qaeguard.cli.summary import Lines, budget_summary, suspect_summary
from qaeguard.cli.train import HomeSubnets
from qaeguard.errors import InputError
from qaeguard.text import percent

if TYPE_CHECKING:
    from qaeguard.training.calibration import Calibration

_CAUSES = 5
_ADVICE = "if you have checked that they are benign, name the files with --benign-file"


@options.reading(labels=True)
def calibrate(
    model: options.ModelFile,
    output: Annotated[
        Path, Option("-o", "--output", metavar="MODEL", help="The .qae file to write.")
    ],
    files: options.MaybeFiles = None,
    false_alarms: Annotated[
        float | None,
        Option(metavar="RATE", help="The share of benign flows that may raise an alarm."),
    ] = None,
    trim: Annotated[
        bool, Option(help="Allow for hidden attacks. --no-trim says that all flows are benign.")
    ] = True,
    benign_files: options.BenignFiles = None,
    home: HomeSubnets = None,
    *,
    choices: Choices,
) -> None:
    """Reset a model's thresholds on a site's own traffic. Only checked flows can raise them."""
    from qaeguard.jobs.inputs import Inputs
    from qaeguard.jobs.training import calibrate_files
    from qaeguard.model.model import Model

    options.check_model_output(output)
    inputs = Inputs(files or (), benign_files or (), choices=choices)
    with progress_bars() as inputs.progress:
        fitted, calibration = calibrate_files(
            Model.load(model), inputs, false_alarms, known_benign=not trim, home=home or ()
        )
    say(inputs.summary("used"))
    lines = [*suspect_summary(fitted.suspect), *_still_alarming(calibration)]
    if calibration.refused:
        show(lines or [("Would fall silent", "every alarm")])
        raise InputError(
            "nothing was changed, because these alarms may be an attack as well as drift; "
            + _ADVICE
        )
    budget = budget_summary(fitted.model, fitted.benign_per_day)
    show([*budget, *lines, *save_model(fitted.model, output)])


def _still_alarming(calibration: Calibration) -> Lines:
    """Describe the flows that would fall silent if the thresholds rose to meet the budget."""
    if not calibration.flows:
        return
    if calibration.refused:
        yield "Would fall silent", f"{calibration.flows:,} flows that raise an alarm now"
    else:
        yield "Over the budget", f"{calibration.flows:,} flows still raise an alarm; {_ADVICE}"
    for cause in calibration.causes().head(_CAUSES).iter_rows(named=True):
        yield "", f"{percent(round(cause['share'], 3), brief=True)} are like {cause['reason']}"
