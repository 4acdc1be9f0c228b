"""`qaeguard hunt`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from qaeguard.choices import Choices
from qaeguard.cli import hunting_options as shared
from qaeguard.cli import options
from qaeguard.cli.console import progress_bars, say
from qaeguard.cli.findings import present


@options.reading()
def hunt(
    files: options.Files,
    baseline: shared.Baseline = None,
    home: shared.HomeSubnets = None,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Add this flow model's alarms.")
    ] = None,
    config: shared.ConfigFile = None,
    as_json: shared.Json = False,
    report: shared.Report = None,
    cluster: options.Cluster = None,
    *,
    choices: Choices,
) -> None:
    """Find compromised hosts in flow logs. Needs no model and no training."""
    from qaeguard.flows.io.sources import expand
    from qaeguard.hosts.config import Config
    from qaeguard.hosts.home import Home
    from qaeguard.jobs.hunting import hunt_files
    from qaeguard.jobs.inputs import Inputs
    from qaeguard.jobs.naming import logs_beside
    from qaeguard.model.model import Model

    if report:
        logs = [name for name, _ in expand([*files, *(baseline or ())])]
        options.check_output(report, [*logs, *logs_beside(*logs), *filter(None, (model, config))])
    settings = Config.load(config)
    with progress_bars() as progress:
        inputs = Inputs(files, progress=progress, choices=choices)
        earlier = replace(inputs, paths=baseline or ())
        findings = hunt_files(
            inputs,
            earlier,
            Home.parse(home or settings.home),
            settings,
            model=Model.load(model) if model else None,
            cluster=cluster,
        )
    present(findings, as_json=as_json, report=report)
    for name, read in (("Baseline", earlier), ("Log", inputs)):
        if read.tally.kept < read.tally.read:
            say(f"{name}: {read.summary('used')}")
