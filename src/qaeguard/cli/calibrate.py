"""`qaeguard calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from qaeguard.cli import options
from qaeguard.cli.console import progress_bars, say, show
from qaeguard.cli.summary import budget_summary


def calibrate(
    model: options.ModelFile,
    files: options.Files,
    output: Annotated[
        Path, Option("-o", "--output", metavar="MODEL", help="The .qae file to write.")
    ],
    false_alarms: options.FalseAlarms = None,
    trim: options.Trim = None,
    label: options.Label = None,
    benign: options.Benign = None,
) -> None:
    """Reset a model's thresholds on a site's own, mostly benign traffic."""
    from qaeguard.jobs.inputs import Inputs
    from qaeguard.jobs.training import calibrate_files
    from qaeguard.model.model import Model

    options.check_model_output(output)
    inputs = Inputs(files, label=label, benign=benign)
    with progress_bars() as inputs.progress:
        fitted = calibrate_files(Model.load(model), inputs, false_alarms, trim)
    fitted.model.save(output)
    show([*budget_summary(fitted.model, fitted.benign_per_day), ("Model", output)])
    say(inputs.summary("used"))
