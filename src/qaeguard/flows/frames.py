"""Parts of the binary formats, whose rows come already typed: Parquet and packet captures."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import polars as pl

from qaeguard.errors import InputError, require
from qaeguard.flows.delimited import numbered
from qaeguard.flows.header import Header
from qaeguard.flows.layouts import NFSTREAM
from qaeguard.flows.packets import broken_bytes
from qaeguard.flows.parts import Cells, Part
from qaeguard.flows.plan import Plan, make_plan
from qaeguard.flows.records import ReadOptions, Tally, rejection
from qaeguard.flows.sample import examine
from qaeguard.flows.sources import Source

PARQUET_MAGIC = b"PAR1"
# About 32 MB of parsed values.
_CELLS_PER_PART = 4_000_000
_SAMPLE_ROWS = 10_000
_CAPTURE_COLUMNS = (
    *("bidirectional_first_seen_ms", "id", "src_ip", "src_port", "dst_ip", "dst_port", "protocol"),
    *(name for name in NFSTREAM.features if name not in ("dest_port", "proto")),
)


@contextmanager
def _on_disk(source: Source) -> Iterator[Path]:
    """Give a path to the content, unpacking it to a temporary file if it has none."""
    if source.path is not None:
        yield source.path
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "content")
        with path.open("wb") as file:
            file.writelines(source.blocks)
        yield path


def _plan(file: str, sample: pl.DataFrame, options: ReadOptions) -> Plan:
    header = examine(Header("frame", tuple(sample.columns)), sample.get_columns())
    plan = make_plan(file, header, options)
    for column in plan.used:
        if (values := sample.to_series(column)).dtype.is_nested():
            raise InputError(f"{file}: the column {values.name!r} holds lists or objects")
    return plan


def _cells(rows: pl.LazyFrame, file: str, plan: Plan, first: int) -> Cells:
    columns = (pl.nth(column).alias(str(column)) for column in plan.used)
    return numbered(_collect(file, rows.select(columns)), first), Tally()


def _collect(file: str, rows: pl.LazyFrame) -> pl.DataFrame:
    try:
        return rows.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{file} is not a sound Parquet file: {reason}") from error


def _slice(path: Path, file: str, plan: Plan, start: int, length: int) -> Cells:
    return _cells(pl.scan_parquet(path, glob=False).slice(start, length), file, plan, start + 1)


def parquet_parts(source: Source, options: ReadOptions) -> Iterator[Part]:
    """Cut a Parquet file into slices of rows. A row's number stands for its line."""
    with _on_disk(source) as path:
        table = pl.scan_parquet(path, glob=False)
        height = _collect(source.name, table.select(pl.len())).item()
        plan = _plan(source.name, _collect(source.name, table.head(_SAMPLE_ROWS)), options)
        step, size = max(_CELLS_PER_PART // len(plan.used), 1), path.stat().st_size
        part = Part(source.name, plan, options)
        if not height:
            yield part
        for start in range(0, height, step):
            load = partial(_slice, path, source.name, plan, start, step)
            if source.path is None:  # The temporary file will be gone when the part is parsed.
                yield replace(part, load=partial(_loaded, load()))
            else:
                yield replace(part, load=load, size=size * min(step, height - start) // height)


def _loaded(cells: Cells) -> Cells:
    return cells


def capture_parts(source: Source, options: ReadOptions) -> Iterator[Part]:
    """Meter a packet capture into flows with NFStream. A flow's number stands for its line."""
    require("nfstream", extra="pcap", purpose=f"Reading the packet capture {source.name}")
    from nfstream import NFStreamer

    plan = make_plan(source.name, Header("frame", _CAPTURE_COLUMNS), options)
    yield Part(source.name, plan, options)
    with _on_disk(source) as path:
        try:
            # One meter gives the flows in the same order on every run.
            flows = iter(NFStreamer(source=str(path), statistical_analysis=True, n_meters=1))
            rows = ([getattr(flow, name) for name in _CAPTURE_COLUMNS] for flow in flows)
            first = 1
            while batch := list(islice(rows, _SAMPLE_ROWS)):
                frame = pl.DataFrame(
                    batch, _CAPTURE_COLUMNS, orient="row", infer_schema_length=None
                )
                cells = _cells(frame.lazy(), source.name, plan, first)
                yield Part(source.name, plan, options, partial(_loaded, cells))
                first += len(batch)
        except ValueError as error:
            raise InputError(f"{source.name} is not a sound packet capture: {error}") from error
        if lost := broken_bytes(path):
            reason = f"the capture is cut short or damaged in its last {lost:,} bytes"
            yield Part(source.name, plan, options, tally=rejection(source.name, [first], [reason]))
