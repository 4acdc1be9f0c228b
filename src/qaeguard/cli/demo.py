"""`qaeguard demo`."""

import hashlib
import io
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Option

from qaeguard.cli import options
from qaeguard.cli.evaluate import evaluate
from qaeguard.cli.findings import present
from qaeguard.cli.score import score
from qaeguard.cli.train import train_and_tell
from qaeguard.errors import InputError
from qaeguard.files import replacing
from qaeguard.text import printable

_FILES = (
    "baseline.conn.log",
    "day.conn.log",
    "day.dhcp.log",
    "day.dns.log",
    "hunt.html",
    "train.conn.log",
    "test.conn.log",
    "site.conn.log",
    "demo.qae",
    "report.html",
    "scores.csv",
)


def _checksum(path: Path) -> bytes:
    """Return the file's line as sha256sum writes it."""
    with path.open("rb") as stream:
        return f"{hashlib.file_digest(stream, 'sha256').hexdigest()}  {path.name}\n".encode()


@contextmanager
def _claiming(folder: Path) -> Iterator[None]:
    """Refuse to replace any file but those that a demo wrote, and note what this one writes."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    record, paths = folder / ".qaeguard-demo.sha256", [folder / name for name in _FILES]
    own = record.read_bytes() if record.exists() else b""
    for path in paths:
        if path.exists() and not (path.is_file() and _checksum(path) in own):
            raise InputError(
                f"the demo would replace {path}, which it did not write or which has changed "
                "since; move it, or name another folder with -o"
            )
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        with replacing(record) as stream:
            stream.writelines(_checksum(path) for path in paths if path.exists())


def _command(*words: object) -> str:
    return printable(f"qaeguard {shlex.join(map(str, words))}")


def _heading(*words: object) -> None:
    print(f"\n$ {_command(*words)}", flush=True)


def _show_hunt(folder: Path, seed: int) -> tuple[Path, Path]:
    """Hunt on a new site, and return its baseline and its day."""
    from qaeguard.hosts.config import Config
    from qaeguard.hosts.home import Home
    from qaeguard.hosts.wording import joined
    from qaeguard.jobs.demo import write_site
    from qaeguard.jobs.hunting import hunt_files
    from qaeguard.jobs.inputs import Inputs

    baseline, day, infections = write_site(folder, seed)
    planted = [f"{host} ({what})" for host, what in infections["host", "behaviour"].rows()]
    print(f"The infected hosts are {joined(planted)}.")
    print("An incident on any other host is false, as when a device moves to another cloud.")
    report = folder / "hunt.html"
    _heading("hunt", day, "--baseline", baseline, "--report", report)
    # The user's own home subnets and rules are not for this site.
    present(hunt_files(Inputs([day]), Inputs([baseline]), Home(), Config()), report=report)
    return baseline, day


def _show_flow_model(folder: Path, seed: int) -> tuple[Path, Path]:
    """Train, evaluate and score, and return the labelled and the unlabelled log."""
    from qaeguard.jobs.demo import write_logs
    from qaeguard.jobs.inputs import Inputs
    from qaeguard.model.settings import Settings

    print("\nWith labelled flows, you can also train a model that judges each flow alone.")
    model, report, scores = (folder / name for name in ("demo.qae", "report.html", "scores.csv"))
    train, test, site = write_logs(folder, seed)
    _heading("train", train, "-o", model, *["--seed", seed] * bool(seed))
    with redirect_stdout(io.StringIO()):  # Their tables would push the hunt off the screen.
        train_and_tell(Inputs([train]), Settings(seed=seed), model)
    _heading("evaluate", model, test, "--report", report)
    with redirect_stdout(io.StringIO()):
        evaluate(model, [str(test)], report=report)
    _heading("score", model, site, "--reasons", "-o", scores)
    score(model, [str(site)], scores, reasons=True)
    return train, site


def demo(
    folder: Annotated[
        Path, Option("-o", "--output", metavar="DIR", help="Where the files go.")
    ] = Path("qaeguard-demo"),
    seed: options.Seed = 0,
) -> None:
    """Hunt on a synthetic site, then train and try a flow model. Needs no data."""
    with _claiming(folder):
        print("All of this traffic is synthetic: its figures say nothing of a real network.")
        baseline, day = _show_hunt(folder, seed)
        train, site = _show_flow_model(folder, seed)
    hunt_page, model_page = (printable(folder / name) for name in ("hunt.html", "report.html"))
    print(f"\nOpen {hunt_page} in a browser for the hosts,")
    print(f"and {model_page} for the flow model. Then try:")
    for purpose, *words in (
        ("Hunt without a baseline", "hunt", day),
        ("Get the incidents as JSON", "hunt", day, "--baseline", baseline, "--json"),
        ("Learn without labels", "train", site, "--benign-only", "-o", folder / "usual.qae"),
        ("Test on the latest flows", "train", train, "--split", "time", "-o", folder / "time.qae"),
    ):
        print(f"  # {purpose}\n  {_command(*words)}")
