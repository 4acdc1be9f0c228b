"""`qaeguard score`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from qaeguard.choices import Choices
from qaeguard.cli import backends, options
from qaeguard.cli.console import progress_bars, say
from qaeguard.cli.groups import grouped


@options.reading()
@grouped(device=backends.DeviceOptions)
def score(
    model: options.ModelFile,
    files: options.Files,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="OUT", help="A .csv, .parquet or .jsonl file."),
    ] = None,
    reasons: Annotated[
        bool, Option("--reasons", help="Add the rare values that drove each alarm.")
    ] = False,
    cluster: options.Cluster = None,
    seed: options.Seed = 0,
    *,
    device: backends.DeviceOptions,
    choices: Choices,
) -> None:
    """Give each flow a score and a verdict; without -o, as CSV on standard output."""
    from qaeguard.flows.io.sources import expand
    from qaeguard.jobs.inputs import Inputs
    from qaeguard.jobs.scoring import score_files
    from qaeguard.model.model import Model

    options.check_output(output, [model, *(name for name, _ in expand(files))])
    loaded, inputs = Model.load(model), Inputs(files, choices=choices)
    executor = device.executor(loaded, seed, cluster)
    on_screen = output is None and sys.stdout.isatty()
    with progress_bars(shown=not (on_screen or device.backend)) as inputs.progress:
        verdicts = score_files(
            loaded, inputs, output, executor=executor, cluster=cluster, reasons=reasons
        )
    counts = ", ".join(f"{verdicts[name]:,} {name}" for name in ("attack", "novel", "benign"))
    say(f"{inputs.summary('scored')} Verdicts: {counts}.")
