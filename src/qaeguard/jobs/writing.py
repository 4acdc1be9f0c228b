"""Streams of frames as CSV, JSON Lines or Parquet."""

import io
import logging
import sys
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, cast

import polars as pl
from polars.io.plugins import register_io_source

from qaeguard.errors import InputError
from qaeguard.files import replacing
from qaeguard.text import UNPRINTABLE

# What a spreadsheet would take for a formula.
_FORMULA = r"^\s*[=+\-@]"


def _inert(text: pl.Series) -> pl.Series:
    """Keep text from acting in a spreadsheet or a terminal."""
    if text.dtype != pl.String:
        names = pl.Series(text.dtype.categories) if isinstance(text.dtype, pl.Enum) else None
        return text if names is None else _inert(names).gather(text.to_physical()).alias(text.name)
    if not text.str.contains(f"{_FORMULA}|[{UNPRINTABLE}]").any():
        return text
    return text.str.replace_all(f"[{UNPRINTABLE}]", "\ufffd").str.replace(_FORMULA, "'$0")


class _Output(io.RawIOBase):
    """A stream for polars, which hides an OSError, and so a full disk, in an error of its own.

    Attributes:
        failure: The first error of the stream, or of whatever makes the frames.
    """

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.failure: Exception | None = None

    def write(self, data: Any) -> int:
        unwritten = memoryview(data)
        try:
            while unwritten:  # Unbuffered standard output may take only a part.
                unwritten = unwritten[self._stream.write(unwritten) :]
        except OSError as error:
            self.failure = self.failure or error
            raise
        return len(data)


def _csv(frames: Iterator[pl.DataFrame], output: _Output) -> None:
    for number, frame in enumerate(frames):
        safe = pl.DataFrame([_inert(column) for column in frame])
        safe.columns = _inert(pl.Series(frame.columns)).to_list()
        safe.write_csv(cast(BinaryIO, output), include_header=number == 0)


def _json_lines(frames: Iterator[pl.DataFrame], output: _Output) -> None:
    for frame in frames:
        frame.write_ndjson(cast(BinaryIO, output))


def _parquet(frames: Iterator[pl.DataFrame], output: _Output) -> None:
    first = next(frames)

    def source(*_: object) -> Iterator[pl.DataFrame]:
        try:
            yield from chain([first], frames)
        except Exception as error:
            output.failure = output.failure or error

    table = register_io_source(source, schema=first.schema)
    table.sink_parquet(cast(BinaryIO, output), compression="lz4", row_group_size=65_536)


_WRITERS = {".csv": _csv, ".jsonl": _json_lines, ".parquet": _parquet}


def _aligned(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Give all frames the columns of the first that has rows; yield at least one."""
    schema = None
    dropped: set[str] = set()
    for frame in frames:
        if frame.height:
            schema = schema or frame.schema
            for name in set(frame.columns) - set(schema) - dropped:
                dropped.add(name)
                logging.getLogger("qaeguard").warning(
                    "The identifying column %r is not written, as the first file lacks it.", name
                )
            if frame.schema != schema:
                frame = pl.concat([schema.to_frame(), frame], how="diagonal").select(*schema)
            yield frame
    if schema is None:
        yield frame


def _send(
    writer: Callable[[Iterator[pl.DataFrame], _Output], None],
    frames: Iterator[pl.DataFrame],
    stream: BinaryIO,
) -> None:
    output = _Output(stream)
    try:
        writer(_aligned(frames), output)
    except OSError, pl.exceptions.PolarsError:
        if output.failure is None:
            raise
    if output.failure is not None:
        raise output.failure


def write(frames: Iterator[pl.DataFrame], path: Path | None) -> None:
    """Write frames in the format that the path ends in, or as CSV to standard output."""
    if path is None:
        _send(_csv, frames, sys.stdout.buffer)
        sys.stdout.flush()
        return
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"{path} must end in {', '.join(_WRITERS)}")
    with replacing(path) as stream:
        _send(_WRITERS[path.suffix.lower()], frames, stream)
