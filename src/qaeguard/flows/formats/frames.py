"""Chunks of the binary formats, whose rows come already typed: Parquet and packet captures."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import polars as pl

from qaeguard.errors import InputError, require
from qaeguard.flows.formats.delimited import numbered
from qaeguard.flows.formats.packets import broken_bytes
from qaeguard.flows.formats.sample import examine
from qaeguard.flows.io.chunks import Cells, Chunk
from qaeguard.flows.io.sources import Source
from qaeguard.flows.records import ReadOptions, Tally, rejection
from qaeguard.flows.schema.header import Header
from qaeguard.flows.schema.layouts import NFSTREAM
from qaeguard.flows.schema.mapping import ColumnMapping, map_columns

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


def _plan(file: str, sample: pl.DataFrame, options: ReadOptions) -> ColumnMapping:
    header = examine(Header("frame", tuple(sample.columns)), sample.get_columns())
    mapping = map_columns(file, header, options)
    for column in mapping.used:
        if (values := sample.to_series(column)).dtype.is_nested():
            raise InputError(f"{file}: the column {values.name!r} holds lists or objects")
    return mapping


def _cells(rows: pl.LazyFrame, file: str, mapping: ColumnMapping, first: int) -> Cells:
    columns = (pl.nth(column).alias(str(column)) for column in mapping.used)
    return numbered(_collect(file, rows.select(columns)), first), Tally()


def _collect(file: str, rows: pl.LazyFrame) -> pl.DataFrame:
    try:
        return rows.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{file} is not a sound Parquet file: {reason}") from error


def _slice(path: Path, file: str, mapping: ColumnMapping, start: int, length: int) -> Cells:
    return _cells(pl.scan_parquet(path, glob=False).slice(start, length), file, mapping, start + 1)


def parquet_chunks(source: Source, options: ReadOptions) -> Iterator[Chunk]:
    """Cut a Parquet file into slices of rows. A row's number stands for its line."""
    with _on_disk(source) as path:
        table = pl.scan_parquet(path, glob=False)
        height = _collect(source.name, table.select(pl.len())).item()
        mapping = _plan(source.name, _collect(source.name, table.head(_SAMPLE_ROWS)), options)
        step, size = max(_CELLS_PER_PART // len(mapping.used), 1), path.stat().st_size
        chunk = Chunk(source.name, mapping, options)
        if not height:
            yield chunk
        for start in range(0, height, step):
            load = partial(_slice, path, source.name, mapping, start, step)
            if source.path is None:  # The temporary file will be gone when the chunk is parsed.
                yield replace(chunk, load=partial(_loaded, load()))
            else:
                yield replace(chunk, load=load, size=size * min(step, height - start) // height)


def _loaded(cells: Cells) -> Cells:
    return cells


def capture_chunks(source: Source, options: ReadOptions) -> Iterator[Chunk]:
    """Meter a packet capture into flows with NFStream. A flow's number stands for its line."""
    require("nfstream", extra="pcap", purpose=f"Reading the packet capture {source.name}")
    from nfstream import NFStreamer

    mapping = map_columns(source.name, Header("frame", _CAPTURE_COLUMNS), options)
    yield Chunk(source.name, mapping, options)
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
                cells = _cells(frame.lazy(), source.name, mapping, first)
                yield Chunk(source.name, mapping, options, partial(_loaded, cells))
                first += len(batch)
        except ValueError as error:
            raise InputError(f"{source.name} is not a sound packet capture: {error}") from error
        if lost := broken_bytes(path):
            reason = f"the capture is cut short or damaged in its last {lost:,} bytes"
            yield Chunk(
                source.name, mapping, options, tally=rejection(source.name, [first], [reason])
            )
