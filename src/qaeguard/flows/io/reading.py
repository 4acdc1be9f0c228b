"""Reading any mix of files: in chunks for streaming, or whole."""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from qaeguard.choices import Choices
from qaeguard.flows.formats.frames import PARQUET_MAGIC, capture_chunks, parquet_chunks
from qaeguard.flows.formats.packets import CAPTURE_MAGICS
from qaeguard.flows.io.chunks import Chunk
from qaeguard.flows.io.sources import Paths, Source, expand, open_sources
from qaeguard.flows.io.splitter import Splitter
from qaeguard.flows.records import Flows, NotFlowsError, OtherLogError, ReadOptions, Tally, concat
from qaeguard.flows.schema.header import Header
from qaeguard.flows.schema.mapping import ColumnMapping
from qaeguard.threads import new_pool

# Any text with commas looks like a table, so one that was not named must also be called one.
_TABLE_NAME = re.compile(r"\.(csv|tsv|arff|json|jsonl|ndjson|parquet|pq)(\.\w+)?$", re.IGNORECASE)


def read(
    *paths: str | os.PathLike[str],
    label: str | None = None,
    benign: Any = (),
    file_label: int | None = None,
    labelled: bool = True,
) -> Flows:
    """Read files, folders or globs of flows whole. Formats are recognised by their content.

    Damaged rows, rows whose label means neither class, and files that hold no flows are left out
    with a warning, and counted in the result's `tally`.

    Args:
        paths: What to read; `-` is standard input.
        label: The label column, if it has no usual name.
        benign: The label that means benign, if it is no usual word.
        file_label: 0 or 1 gives every row that label.
        labelled: If false, ignore labels and keep every row.
    """
    options = ReadOptions(
        Choices(label=label, benign=benign), file_label=file_label, labelled=labelled
    )
    flows = concat(in_order(Chunk.parse, scan(paths, options)))
    tally = flows.tally
    messages = list(tally.notes)
    if tally.rejected:
        messages.append(f"{tally.rejected:,} of {tally.read:,} rows are damaged: {tally.damage[0]}")
    if tally.unlabelled:
        messages.append(f"{tally.unlabelled:,} rows were left out: their label means neither class")
    for message in messages:
        warnings.warn(message, stacklevel=2)
    return flows


def in_order[T](work: Callable[[Chunk], T], chunks: Iterator[Chunk]) -> Iterator[T]:
    """Run `work` on threads, cutting only a few chunks ahead."""
    workers = min(pl.thread_pool_size(), 6) + 1  # One more covers the waits for the GIL.
    with new_pool(workers) as pool:
        yield from pool.map(work, chunks, buffersize=workers + 1)


def scan(paths: Paths, options: ReadOptions) -> Iterator[Chunk]:
    """Cut the input into chunks of some megabytes, in order; there is always at least one.

    The first rows fix the sensor and the features, unless `options.expect` does. A chunk has no
    rows only if it must carry a count or a note, or if the input has none.
    """
    files = expand(paths)
    cutter = _Cutter(options, several=len(files) > 1)
    for file, found in files:
        yield from cutter.file(file, found)
    yield from cutter.end(files[0][0])


class _Cutter:
    """What `scan` carries from one file to the next."""

    def __init__(self, options: ReadOptions, *, several: bool) -> None:
        self.options, self.several = options, several
        self.passed: list[NotFlowsError] = []
        self.empty: Chunk | None = None  # A chunk without rows, with the latest columns.
        self.given = False

    def file(self, file: str, found: bool) -> Iterator[Chunk]:
        reported = 0
        with self._passing(found):
            for source in open_sources(file, found):
                with self._passing(source.found):
                    for chunk in self._source(source):
                        # Parquet is read by polars, and only its slices know their share.
                        sliced = chunk.mapping.header.syntax == "frame" and source.path is not None
                        size = chunk.size if sliced else max(source.position() - reported, 0)
                        reported += size
                        notes, self.passed, self.given = _notes(self.passed), [], True
                        yield replace(chunk, size=size, tally=chunk.tally + notes)

    def _source(self, source: Source) -> Iterator[Chunk]:
        for chunk in _chunks(source, self.options):
            filled = chunk.load is not None or chunk.tally.read > 0
            if filled or self.empty is None:
                self.empty = Chunk(chunk.file, chunk.mapping, chunk.options)
            if filled:
                if self.options.expect is None:
                    self.options = replace(
                        self.options, expect=(chunk.mapping.sensor, chunk.mapping.types)
                    )
                yield chunk

    @contextmanager
    def _passing(self, found: bool) -> Iterator[None]:
        """Pass over a file without flows, unless the user asked for that very file."""
        try:
            yield
        except NotFlowsError as error:
            if not found and not (self.several and isinstance(error, OtherLogError)):
                raise
            self.passed.append(error)

    def end(self, file: str) -> Iterator[Chunk]:
        if self.passed and self.empty is None:
            others = ", and no other file holds flows" * (len(self.passed) > 1)
            raise NotFlowsError(f"{self.passed[0]}{others}")
        if self.passed or not self.given:
            yield replace(self.empty or _nothing(file, self.options), tally=_notes(self.passed))


def _notes(passed: list[NotFlowsError]) -> Tally:
    return Tally(notes=tuple(f"Skipped: {error}" for error in passed))


def _nothing(file: str, options: ReadOptions) -> Chunk:
    """Stand for input without even a header."""
    sensor, types = options.expect or (None, {})
    features = {name: (column, kind) for column, (name, kind) in enumerate(types.items())}
    return Chunk(file, ColumnMapping(Header("frame"), sensor or "table", features), options)


def _chunks(source: Source, options: ReadOptions) -> Iterator[Chunk]:
    if Path(source.name).name.startswith("conn-summary"):
        raise OtherLogError(source.name)
    head = next(source.blocks, b"")
    source = replace(source, blocks=chain([head], source.blocks))
    if head.startswith(PARQUET_MAGIC):
        yield from parquet_chunks(source, options)
    elif head.startswith(CAPTURE_MAGICS):
        yield from capture_chunks(source, options)
    else:
        tables = not source.found or bool(_TABLE_NAME.search(source.name))
        splitter = Splitter(source.name, options, tables=tables)
        for block in source.blocks:
            yield from splitter.feed(block)
        yield from splitter.close()
        if splitter.mapping is not None:
            yield Chunk(source.name, splitter.mapping, options)
