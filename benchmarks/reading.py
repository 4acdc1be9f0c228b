"""Reading and scoring each format, beside polars' plain parse of the same file.

Run: python benchmarks/reading.py [ROWS] [--cpu] [--against SOURCE] [--only FORMAT]...

`--against` names the `src` folder of another checkout, whose `read` is timed on the same files.
`--cpu` counts processor time, which a busy machine disturbs less.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from common import command, process, table
from tables import write

# Each format's kind in `tables.write`, and how polars alone parses it, if it can.
CSV, JSON = "pl.read_csv(path)", "pl.read_ndjson(path)"
TSV = r"pl.read_csv(path, has_header=False, separator='\t', comment_prefix='#', null_values='-')"
FORMATS = {
    "Zeek TSV": ("log", TSV),
    "Zeek TSV, gzip": ("log.gz", TSV),
    "Zeek TSV, zstd": ("log.zst", TSV),
    "Zeek TSV, bzip2": ("log.bz2", TSV.replace("path", "bz2.open(path).read()")),
    "Zeek TSV, xz": ("log.xz", TSV.replace("path", "lzma.open(path).read()")),
    "Zeek TSV, tar.gz": (
        "tar.gz",
        TSV.replace("path", "(t := tarfile.open(path)).extractfile(t.next()).read()"),
    ),
    "Zeek CSV": ("csv", CSV),
    "Zeek CSV, UTF-16": ("utf16.csv", "pl.read_csv(open(path, encoding='utf-16').read().encode())"),
    "Zeek JSON": ("json", JSON),
    "Zeek as ECS": ("ecs.json", JSON),
    "EVE": ("eve.json", JSON),
    "EVE behind syslog": ("eve.syslog", None),
    "nfdump CSV, older": ("nfdump-old.csv", CSV),
    "nfdump CSV, newer": ("nfdump.csv", CSV),
    "nfdump JSON": ("nfdump.json", "pl.read_json(path)"),
    "goflow2": ("goflow2.json", JSON),
    "nProbe": ("nprobe.csv", CSV),
    "Table of 78 numbers": ("wide.csv", CSV),
}
# Prints the seconds of the work alone.
TIMED = """
import sys, time, warnings, {imports}
warnings.simplefilter("ignore")
path, start = sys.argv[1], time.{clock}()
{work}
print(time.{clock}() - start)
"""
PEER_IMPORTS = "bz2, lzma, tarfile, polars as pl"
READ = "qaeguard.flows.read(path)"


def rows_of(arguments: argparse.Namespace, folder: Path) -> Iterator[list[str]]:
    """Time each format."""
    clock = "process_time" if arguments.cpu else "perf_counter"

    def script(imports: str, work: str, path: Path) -> list[object]:
        return [sys.executable, "-c", TIMED.format(imports=imports, clock=clock, work=work), path]

    def timed(words: list[object], env: dict[str, str] | None = None) -> tuple[float, float]:
        """Give the seconds of a whole process, and the last number that it printed."""
        runs = []
        for _ in range(arguments.repeats):
            before = sum(os.times()[2:4])
            run = process(words, env=env)
            whole = sum(os.times()[2:4]) - before if arguments.cpu else run.seconds
            runs.append((whole, float(run.output.split()[-1]) if "-c" in words else whole))
        return min(whole for whole, _ in runs), min(work for _, work in runs)

    for name in arguments.only or FORMATS:
        kind, parse = FORMATS[name]
        path, model = write(kind, arguments.rows, folder), folder / "model.qae"
        read = timed(script("qaeguard.flows", READ, path))[1]
        other = ""
        if arguments.against and kind in (
            "log",
            "log.gz",
            "log.zst",
            "csv",
            "json",
            "eve.json",
            "wide.csv",
        ):
            environment = os.environ | {"PYTHONPATH": arguments.against}
            other = f"{read / timed(script('qaeguard.flows', READ, path), environment)[1]:.2f}"
        whole, work = timed(script(PEER_IMPORTS, parse, path)) if parse else (0, 0)
        cells = [name, f"{read:.2f} s", other, f"{read / work:.2f}" if parse else ""]
        if not arguments.read_only:
            command("train", write(kind, 5000, folder), "--benign-only", "-o", model)
            words = [sys.executable, "-m", "qaeguard", "score", model, path]
            score = timed([*words, "-o", folder / "scores.parquet"])[0]
            cells += [f"{score:.2f} s", f"{score / whole:.2f}" if parse else ""]
        yield cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="?", default=2_000_000)
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("--read-only", action="store_true", help="leave `score` out")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--against")
    parser.add_argument("--only", action="append", choices=FORMATS)
    given = parser.parse_args()
    header = [f"{given.rows:,} rows", "`read`", "÷ other checkout's", "÷ polars' parse"]
    header += [] if given.read_only else ["`score` to Parquet", "÷ polars' whole process"]
    with tempfile.TemporaryDirectory() as scratch:
        table(header, rows_of(given, Path(scratch)))
