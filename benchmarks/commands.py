"""Whole commands, start-up included, beside LightGBM and polars.

Run: python benchmarks/commands.py [targets] [features] [hosts]. It needs Linux, and 8 GB of
temporary disk.
"""

import gzip
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from common import DATA, Run, command, process, table
from tables import write

import qaeguard

# Each peer prints the seconds of its work alone, without its imports.
LIGHTGBM = """
import sys, time, lightgbm, polars as pl
start = time.perf_counter()
table = pl.read_csv(sys.argv[1], has_header=False)
codes = table[:, :-1].with_columns(pl.col(pl.String).cast(pl.Categorical).to_physical())
labels = (table[:, -1] != "normal.").to_numpy()
data = lightgbm.Dataset(codes.to_numpy(), labels, categorical_feature=[1, 2, 3])
lightgbm.train({"objective": "binary", "verbose": -1}, data)
print(time.perf_counter() - start)
"""
POLARS = """
import sys, time, polars as pl
start = time.perf_counter()
if sys.argv[1].endswith(".log"):
    pl.read_csv(sys.argv[1], has_header=False, separator="\\t", comment_prefix="#", null_values="-")
else:
    pl.read_csv(sys.argv[1], has_header=sys.argv[1].endswith(".csv"))
print(time.perf_counter() - start)
"""
SIZES = (1, 1000, 100_000, 5_000_000)


def cell(run: Run) -> str:
    """Show a run's time and peak memory."""
    return f"{run.seconds:.2f} s, {run.megabytes:,.0f} MB"


def beside(name: str, words: list, script: str, path: Path, rounds: int = 7) -> tuple:
    """Return a row that holds our whole process against a peer's, and against its work alone.

    The two take turns, so that a busy host slows both.
    """
    peer_words = [sys.executable, "-c", script, path]
    turns = [(command(*words, path), process(peer_words)) for _ in range(rounds)]
    ours, peer = map(min, zip(*turns, strict=True))
    work = min(float(run.output.split()[-1]) for _, run in turns)
    ratios = f"{ours.seconds / peer.seconds:.2f} ({ours.seconds / work:.2f})"
    return name, cell(ours), f"{peer.seconds:.2f} s ({work:.2f} s)", ratios


def more_kdd(folder: Path, times: int) -> Path:
    """Write KDD99's 10% file with `times` the distinct rows: copies whose byte counts differ."""
    text = gzip.decompress((DATA / "kdd99/kddcup.data_10_percent.gz").read_bytes())
    rows, path = pl.read_csv(text, has_header=False, infer_schema=False), folder / "more.kdd"
    with path.open("wb") as stream:
        for copy in range(times):
            sizes = pl.nth(4).cast(pl.Int64) + copy
            rows.with_columns(sizes).write_csv(stream, include_header=False)
    return path


def first_run(folder: Path, *arguments: object) -> Run:
    """Run from a copy of the package whose own cache folders cannot be made, with no cache."""
    copy = Path(tempfile.mkdtemp(dir=folder), "qaeguard")
    shutil.copytree(Path(qaeguard.__file__).parent, copy, ignore=lambda *_: ["__pycache__"])
    for package in [copy, *copy.glob("*/")]:
        (package / "__pycache__").touch()  # A file in its place stops root too.
    places = {"PYTHONPATH": str(copy.parent), "XDG_CACHE_HOME": str(copy.parent / "cache")}
    run = command(*arguments, env=os.environ | places)
    assert "Compiling" in run.output
    return run


def targets(folder: Path) -> Iterator[tuple]:
    """Time the commands that have a target."""
    kdd, out = DATA / "kdd99/kddcup.data_10_percent.gz", folder / "out.parquet"
    models = {name: folder / f"{name}.qae" for name in ("kdd", "zeek", "other")}
    yield beside(
        "`train`, 494,021 KDD99 rows; LightGBM", ["train", "-o", models["kdd"]], LIGHTGBM, kdd
    )
    large, words = more_kdd(folder, 10), ["train", "-o", models["other"]]
    yield beside("`train`, ten times the rows and the distinct rows", words, LIGHTGBM, large, 2)
    command("train", write("log", 100_000, folder), "-o", models["zeek"])
    log, csv = (write(kind, 5_000_000, folder) for kind in ("log", "csv"))
    for name, model, path in (
        ("4.9 million KDD99 rows", "kdd", large),
        ("5 million Zeek rows", "zeek", log),
        ("5 million Zeek rows as CSV", "zeek", csv),
    ):
        words = ["score", models[model], "-o", out]
        yield beside(f"`score` to Parquet, {name}; polars' parse", words, POLARS, path)
    tenfold = command("score", models["zeek"], *[log] * 10, "-o", out)
    yield "`score`, 50 million Zeek rows", cell(tenfold), "", ""
    small = "score", models["zeek"], write("log", 100, folder)
    yield "`score`, 100 rows", cell(command(*small, repeats=7)), "", ""
    yield "`--help`", cell(command("--help", repeats=5)), "", ""
    yield "First `score`, read-only install", cell(first_run(folder, *small)), "", ""
    cold = first_run(folder, "train", kdd, "-o", models["other"])
    yield "First `train`, read-only install", cell(cold), "", ""


def features(folder: Path) -> Iterator[tuple]:
    """Time every feature at every size that makes sense for it."""

    def row(name: str, kind: str, *words: object, sizes: tuple = SIZES) -> tuple:
        runs = {n: command(*words, write(kind, n, folder), repeats=1 + (n < 1e6)) for n in sizes}
        return name, *(f"{runs[n].seconds:.2f}" if n in runs else "" for n in SIZES)

    variants = {
        "default": [],
        "`--benign-only`": ["--benign-only"],
        "`--preset paper`": ["--preset", "paper"],
        "`--preset hardware`": ["--preset", "hardware"],
        "`--noise 0.001`": ["--noise", 0.001],
    }
    model, out = folder / "model.qae", folder / "out.parquet"
    for name, flags in reversed(variants.items()):
        yield row(f"`train`, {name}", "log", "train", "-o", model, *flags, sizes=SIZES[1:])
        yield row(f"`score`, {name}", "log", "score", model, "-o", out)
    for kind, name in (
        ("log.gz", "gzip"),
        ("csv", "CSV"),
        ("json", "JSON"),
        ("parquet", "Parquet"),
    ):
        yield row(f"`score` from {name}", kind, "score", model, "-o", out)
    for suffix, name in ((".csv", "CSV"), (".jsonl", "JSON Lines")):
        yield row(f"`score` to {name}", "log", "score", model, "-o", out.with_suffix(suffix))
    yield row("`score --reasons`", "log", "score", model, "-o", out, "--reasons")
    yield row(
        "`score --shots 1024`", "log", "score", model, "-o", out, "--shots", 1024, sizes=SIZES[:3]
    )
    yield row("`evaluate`", "log", "evaluate", model)
    yield row("`evaluate --report`", "log", "evaluate", model, "--report", folder / "report.html")
    yield row("`calibrate`", "log", "calibrate", model, "-o", folder / "new.qae", sizes=SIZES[1:])
    yield row("`train`, 78 columns", "wide.csv", "train", "-o", model, sizes=SIZES[1:])
    yield row("`score`, 78 columns", "wide.csv", "score", model, "-o", out)


def hosts(folder: Path, flows: int) -> Iterator[tuple[str, float]]:
    """Yield the seconds of each command that follows hosts, and of the kernel's diagnostics."""
    log, state = write("log", flows, folder), folder / f"{flows}.db"
    plain, context, out = folder / "plain.qae", folder / "context.qae", folder / "out.parquet"
    commands = {
        "`hunt`": ["hunt", log],
        "`watch --once`": ["watch", log, "--once", "--state", state, "--alerts", folder / "eve"],
        "`incidents` on its state": ["incidents", "--state", state],
        "`train`": ["train", log, "-o", plain],
        "`train --context`": ["train", log, "--context", "-o", context],
        "`score`": ["score", plain, log, "-o", out],
        "`score` with context": ["score", context, log, "-o", out],
        "`inspect`, with diagnostics": ["inspect", plain, log],
    }
    for name, words in commands.items():
        # A second watcher would find the log already read.
        yield name, command(*words, repeats=1 if words[0] == "watch" else 2).seconds


if __name__ == "__main__":
    parts = sys.argv[1:] or ["targets", "features", "hosts"]
    with tempfile.TemporaryDirectory() as scratch:
        if "targets" in parts:
            header = ["Command; peer", "qaeguard", "Peer (without its imports)", "Ratio"]
            table(header, targets(Path(scratch)))
        if "features" in parts:
            table(["Seconds for rows:", *(f"{size:,}" for size in SIZES)], features(Path(scratch)))
        if "hosts" in parts:
            small, large = (dict(hosts(Path(scratch), flows)) for flows in (1000, 1_000_000))
            lines = ((name, f"{small[name]:.1f} s", f"{large[name]:.1f} s") for name in small)
            table(["Command", "1,000 flows", "1 million flows"], lines)
