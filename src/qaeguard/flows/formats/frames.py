"""Chunks of rows that come already typed, as Parquet's do."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from qaeguard.errors import InputError
from qaeguard.flows.chunks import Cells, Chunk
from qaeguard.flows.formats.delimited import numbered
from qaeguard.flows.formats.sample import examine
from qaeguard.flows.records import ReadOptions, Tally
from qaeguard.flows.schema.header import Header
from qaeguard.flows.schema.mapping import ColumnMapping, map_columns

PARQUET_MAGIC = b"PAR1"
# About 32 MB of parsed values.
_CELLS_PER_PART = 4_000_000
_SAMPLE_ROWS = 10_000


def frame_cells(rows: pl.LazyFrame, file: str, first: int, mapping: ColumnMapping) -> Cells:
    """Take the columns that a mapping uses from rows numbered from `first`."""
    columns = (pl.nth(column).alias(str(column)) for column in mapping.used)
    return numbered(_collect(file, rows.select(columns)), first), Tally()


def _collect(file: str, rows: pl.LazyFrame) -> pl.DataFrame:
    try:
        return rows.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{file} is not a sound Parquet file: {reason}") from error


def _mapping(file: str, sample: pl.DataFrame, options: ReadOptions) -> ColumnMapping:
    header = examine(Header("frame", tuple(sample.columns)), sample.get_columns())
    mapping = map_columns(file, header, options)
    for column in mapping.used:
        if (values := sample.to_series(column)).dtype.is_nested():
            raise InputError(f"{file}: the column {values.name!r} holds lists or objects")
    return mapping


def parquet_chunks(
    file: str, path: Path, options: ReadOptions, *, lasting: bool
) -> Iterator[Chunk]:
    """Cut a Parquet file into slices of rows. A row's number stands for its line.

    Unless the path is `lasting`, it will be gone when the chunks are parsed.
    """
    table = pl.scan_parquet(path, glob=False)
    height = _collect(file, table.select(pl.len())).item()
    mapping = _mapping(file, _collect(file, table.head(_SAMPLE_ROWS)), options)
    step, size = max(_CELLS_PER_PART // max(len(mapping.used), 1), 1), path.stat().st_size
    chunk = Chunk(file, mapping, options)
    if not height:
        yield chunk
    for start in range(0, height, step):
        rows = table.slice(start, step)
        load = partial(
            frame_cells, rows if lasting else _collect(file, rows).lazy(), file, start + 1
        )
        yield replace(chunk, load=load, size=size * min(step, height - start) // height)
