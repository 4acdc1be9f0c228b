"""`qaeguard evaluate`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from qaeguard.choices import Choices
from qaeguard.cli import backends, options
from qaeguard.cli.console import progress_bars, say
from qaeguard.cli.groups import grouped
from qaeguard.cli.summary import budget_summary, circuit_summary, data_summary
from qaeguard.errors import InputError
from qaeguard.text import printable

if TYPE_CHECKING:
    from qaeguard.report.summary import Summary

_FAMILIES = 15  # The terminal shows the largest; the JSON and the report have them all.


@options.reading(labels=True)
@grouped(device=backends.DeviceOptions)
def evaluate(
    model: options.ModelFile,
    files: options.MaybeFiles = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object instead.")] = False,
    report: Annotated[
        Path | None, Option(metavar="OUT.html", help="Also write a page with the curves.")
    ] = None,
    rows: options.Rows = None,
    seed: options.Seed = 0,
    cluster: options.Cluster = None,
    benign_files: options.BenignFiles = None,
    attack_files: options.AttackFiles = None,
    *,
    device: backends.DeviceOptions,
    choices: Choices,
) -> None:
    """Measure a model on labelled flows: what it catches, what it misses, and its false alarms."""
    from qaeguard.jobs.evaluating import evaluate_files
    from qaeguard.jobs.inputs import Inputs
    from qaeguard.model.model import Model
    from qaeguard.report.summary import summarise

    inputs = Inputs(files or (), benign_files or (), attack_files or (), choices=choices)
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"a report's name ends in .html, got {report}")
    options.check_output(report, [model, *inputs.every_path])
    loaded = Model.load(model)
    executor = device.executor(loaded, seed, cluster)
    with progress_bars(shown=not device.backend) as inputs.progress:
        done = evaluate_files(
            loaded,
            inputs,
            executor=executor,
            cluster=cluster,
            rows=rows,
            seed=seed,
            samples=report is not None,
        )
    found = summarise(loaded, done.evaluation, done.traffic.benign_per_day)
    found["method"] = executor.describe() if executor else "Simulated exactly."
    sampled = found["rows"] < inputs.tally.kept
    summary = inputs.summary(
        f"usable, a sample of {found['rows']:,} evaluated" if sampled else "evaluated"
    )
    if as_json:
        print(json.dumps(found, indent=2, allow_nan=False), flush=True)
    else:
        show_summary(found)
    if report:
        from qaeguard.report.document import evaluation_page

        lines = [("Evaluated on", f"{inputs.names}: {summary}"), *data_summary(loaded)]
        lines += [*circuit_summary(loaded), *budget_summary(loaded), ("SHA-256", loaded.digest)]
        title = f"Evaluation of {model.name}"
        evaluation_page(
            loaded, done.evaluation, found, title=title, samples=done.samples, facts=lines
        ).save(report)
        say(f"The report is in {report}.")
    say(summary)


def _table(rows: Sequence[Sequence[str]], align: str) -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    print()
    for row in cells:
        padded = (f"{c:{side}{width}}" for c, side, width in zip(row, align, widths, strict=False))
        print("  ".join(padded).rstrip(), flush=True)


def show_summary(found: Summary) -> None:
    """Write an evaluation to standard output."""
    from qaeguard.report import wording

    print(f"{wording.flows_line(found)}. {found.get('method', '')}".rstrip())
    _table([("", "", "95% interval", ""), *wording.headline(found)], "<><<")
    _table(wording.confusion_table(found), "<>>>")
    _table(list(wording.operating(found)), "<><<")
    if families := wording.named_families(found):
        both = wording.has_two_alarms(found)
        table = [["Family", "Flows", "Recall", "With novel" * both, ""]] + [
            [
                (family["family"] or "(unnamed)")[:40],
                f"{family['rows']:,}",
                wording.percent(family["recall"]),
                wording.percent(family["any_alarm_recall"]) * both,
                "unseen" * bool(family["unseen"]),
            ]
            for family in families[:_FAMILIES]
        ]
        _table(table, "<>>><")
        if rest := families[_FAMILIES:]:
            unseen = sum(bool(family["unseen"]) for family in rest)
            print(f"and {len(rest):,} smaller ones, {unseen:,} unseen: see --json or --report")
    for caution in wording.cautions(found):
        print(f"\n{caution}", flush=True)
