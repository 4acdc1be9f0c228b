"""`qaeguard demo`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from qaeguard.cli import options
from qaeguard.cli.score import score
from qaeguard.cli.train import train_and_tell


def demo(
    folder: Annotated[
        Path, Option("-o", "--output", metavar="DIR", help="Where the files go.")
    ] = Path("qaeguard-demo"),
    seed: options.Seed = 0,
) -> None:
    """Generate synthetic IoT traffic, then train, evaluate and score. Needs no data."""
    from qaeguard.jobs.demo import write_logs
    from qaeguard.jobs.inputs import Inputs
    from qaeguard.model.settings import Settings

    def heading(*words: object) -> None:
        print(f"\n$ qaeguard {shlex.join(map(str, words))}", flush=True)

    train, test, site = write_logs(folder, seed)
    model, scores = folder / "demo.qae", folder / "scores.csv"
    print("All of this traffic is synthetic: its figures say nothing of a real network.")
    heading("train", train, "-o", model)
    train_and_tell(Inputs([train]), Settings(seed=seed), model)
    heading("score", model, site, "--reasons", "-o", scores)
    score(model, [str(site)], scores, reasons=True)
