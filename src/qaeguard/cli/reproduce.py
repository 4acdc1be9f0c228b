"""`qaeguard reproduce`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from qaeguard.cli.console import progress_bars, show


def reproduce(
    data: Annotated[
        Path, Option(metavar="DIR", help="Holds KDD99, IoT-23 or Bot-IoT, or some of them.")
    ],
    output: Annotated[
        Path, Option("-o", "--output", metavar="DIR", help="Where the page and results go.")
    ],
    download: Annotated[
        bool, Option("--download", help="Fetch KDD99 and small IoT-23 captures into --data.")
    ] = False,
    seeds: Annotated[int, Option(min=1, max=1000, help="Runs of each experiment.")] = 5,
    rows: Annotated[int, Option(min=20, max=4000, help="Training rows of a sampled run.")] = 320,
    test_rows: Annotated[int, Option(min=20, help="Test rows of a sampled run.")] = 5000,
    jobs: Annotated[int | None, Option(min=1, help="Worker processes; else one a core.")] = None,
) -> None:
    """Redo the paper's tables and figures, with controls. Run it again to resume."""
    from qaeguard.study.run import run_study
    from qaeguard.study.tasks import Sizes

    with progress_bars() as progress:
        sizes = Sizes(seeds, rows, test_rows)
        page, claims = run_study(data, output, sizes, download, jobs, progress)
    show([*((claim.text, claim.verdict) for claim in claims), ("Page", page)])
