"""`qaeguard demo`."""

import hashlib
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Option

from qaeguard.cli import options
from qaeguard.cli.evaluate import evaluate
from qaeguard.cli.score import score
from qaeguard.cli.train import train_and_tell
from qaeguard.errors import InputError
from qaeguard.files import replacing
from qaeguard.text import printable

_FILES = (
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
        print(f"\n$ {_command(*words)}", flush=True)

    model, report, scores = (folder / name for name in _FILES[3:])
    with _claiming(folder):
        train, test, site = write_logs(folder, seed)
        print("All of this traffic is synthetic: its figures say nothing of a real network.")
        heading("train", train, "-o", model, *["--seed", seed] * bool(seed))
        train_and_tell(Inputs([train]), Settings(seed=seed), model)
        heading("evaluate", model, test, "--report", report)
        evaluate(model, [str(test)], report=report)
        heading("score", model, site, "--reasons", "-o", scores)
        score(model, [str(site)], scores, reasons=True)
    print(f"\nOpen {printable(report)} in a browser. Then try:")
    for purpose, *words in (
        ("Fit the thresholds to a site", "calibrate", model, site, "-o", folder / "site.qae"),
        ("Learn without labels", "train", site, "--benign-only", "-o", folder / "usual.qae"),
        ("Test on the latest flows", "train", train, "--split", "time", "-o", folder / "time.qae"),
        ("See what shot noise costs", "evaluate", model, test, "--shots", 1024, "--rows", 2000),
    ):
        print(f"  # {purpose}\n  {_command(*words)}")
