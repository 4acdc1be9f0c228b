"""The speed and memory of `qaeguard hunt`, as a whole process, beside polars' parse of the log.

Run: python benchmarks/hunting.py [millions of flows]. At the default 5, it needs 8 GB of disk.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from commands import POLARS, beside, cell
from common import DATA, command, table

from qaeguard.hosts.clock import DAY
from qaeguard.sites.site import generate
from qaeguard.sites.zeek import write_conn_log

HOSTS = 400


def days_of(day: pl.DataFrame, flows: int) -> Iterator[pl.DataFrame]:
    """Repeat a day of a synthetic site."""
    for number, start in enumerate(range(0, flows, day.height)):
        yield day.head(flows - start).with_columns(pl.col("time") + number * DAY)


def from_new_sources(days: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Give every flow a source of its own in 10.0.0.0/8, as spoofing does."""
    done = 0
    for day in days:
        number = pl.int_range(done, done := done + day.height)
        octets = (number // 256**place % 256 for place in (2, 1, 0))
        yield day.with_columns(src_ip=pl.concat_str(pl.lit(10), *octets, separator="."))


def rows(folder: Path, flows: int) -> Iterator[tuple[object, ...]]:
    """Yield a row for each log."""
    log, page = folder / "conn.log", folder / "report.html"
    day = generate(5_000_001, hosts=HOSTS, hours=24, infected=0.03).connections
    millions = f"{flows / 1e6:g} million"
    write_conn_log(days_of(day, flows), log)
    command("hunt", log)
    yield beside(f"{millions} flows of {HOSTS} hosts", ["hunt"], POLARS, log, rounds=3)
    yield "The same with `--report`", cell(command("hunt", log, "--report", page)), "", ""
    write_conn_log(from_new_sources(days_of(day, flows)), log)
    yield beside(f"{millions} flows, each from a new source", ["hunt"], POLARS, log, rounds=1)
    write_conn_log(days_of(day, 10 * flows), log)
    yield "Ten times the flows of those hosts", cell(command("hunt", log)), "", ""
    small = DATA / "hosts" / "days" / "zetaswitch.conn.log.gz"
    for name, options in (("", []), (", with `--report`", ["--report", page])):
        run = command("hunt", small, *options, repeats=3)
        yield f"A real day of 14 hosts{name}", cell(run), "", ""


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        count = int(float(sys.argv[1] if sys.argv[1:] else 5) * 1e6)
        header = "Log", "`hunt`", "polars' parse (without its import)", "Ratio"
        table(header, rows(Path(temporary), count))
