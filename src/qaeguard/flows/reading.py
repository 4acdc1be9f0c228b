"""Reading any mix of files: in parts for streaming, or whole."""

import os
import re
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TypeVar

import polars as pl

from qaeguard.flows.frames import PARQUET_MAGIC, capture_parts, parquet_parts
from qaeguard.flows.header import Header
from qaeguard.flows.packets import CAPTURE_MAGICS
from qaeguard.flows.parts import Part
from qaeguard.flows.plan import Plan
from qaeguard.flows.records import Flows, NotFlowsError, OtherLogError, ReadOptions, Tally, concat
from qaeguard.flows.sources import Paths, Source, expand, open_sources
from qaeguard.flows.splitter import Splitter

T = TypeVar("T")

# Any text with commas looks like a table, so one that was not named must also be called one.
_TABLE_NAME = re.compile(r"\.(csv|tsv|arff|json|jsonl|ndjson|parquet|pq)(\.\w+)?$", re.IGNORECASE)


def read(
    *paths: str | os.PathLike[str],
    label: str | None = None,
    benign: str | None = None,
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
    options = ReadOptions(label, None if benign is None else str(benign), file_label, labelled)
    flows = concat(in_order(Part.parse, scan(paths, options)))
    tally = flows.tally
    messages = list(tally.notes)
    if tally.rejected:
        messages.append(f"{tally.rejected:,} of {tally.read:,} rows are damaged: {tally.damage[0]}")
    if tally.unlabelled:
        messages.append(f"{tally.unlabelled:,} rows were left out: their label means neither class")
    for message in messages:
        warnings.warn(message, stacklevel=2)
    return flows


def in_order(work: Callable[[Part], T], parts: Iterator[Part]) -> Iterator[T]:
    """Run `work` on threads, cutting only a few parts ahead."""
    workers = min(pl.thread_pool_size(), 6) + 1  # One more covers the waits for the GIL.
    with ThreadPoolExecutor(workers, "qaeguard") as pool:
        running: deque[Future[T]] = deque()
        for part in parts:
            running.append(pool.submit(work, part))
            if len(running) > workers + 1:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def scan(paths: Paths, options: ReadOptions) -> Iterator[Part]:
    """Cut the input into parts of some megabytes, in order; there is always at least one.

    The first rows fix the sensor and the features, unless `options.expect` does. A part has no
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
        self.empty: Part | None = None  # A part without rows, with the latest columns.
        self.given = False

    def file(self, file: str, found: bool) -> Iterator[Part]:
        reported = 0
        with self._passing(found):
            for source in open_sources(file, found):
                with self._passing(source.found):
                    for part in self._source(source):
                        # Parquet is read by polars, and only its slices know their share.
                        sliced = part.plan.header.syntax == "frame" and source.path is not None
                        size = part.size if sliced else max(source.position() - reported, 0)
                        reported += size
                        notes, self.passed, self.given = _notes(self.passed), [], True
                        yield replace(part, size=size, tally=part.tally + notes)

    def _source(self, source: Source) -> Iterator[Part]:
        for part in _parts(source, self.options):
            filled = part.load is not None or part.tally.read > 0
            if filled or self.empty is None:
                self.empty = Part(part.file, part.plan, part.options)
            if filled:
                if self.options.expect is None:
                    self.options = replace(self.options, expect=(part.plan.sensor, part.plan.types))
                yield part

    @contextmanager
    def _passing(self, found: bool) -> Iterator[None]:
        """Pass over a file without flows, unless the user asked for that very file."""
        try:
            yield
        except NotFlowsError as error:
            if not found and not (self.several and isinstance(error, OtherLogError)):
                raise
            self.passed.append(error)

    def end(self, file: str) -> Iterator[Part]:
        if self.passed and self.empty is None:
            others = ", and no other file holds flows" * (len(self.passed) > 1)
            raise NotFlowsError(f"{self.passed[0]}{others}")
        if self.passed or not self.given:
            yield replace(self.empty or _nothing(file, self.options), tally=_notes(self.passed))


def _notes(passed: list[NotFlowsError]) -> Tally:
    return Tally(notes=tuple(f"Skipped: {error}" for error in passed))


def _nothing(file: str, options: ReadOptions) -> Part:
    """Stand for input without even a header."""
    sensor, types = options.expect or (None, {})
    features = {name: (column, kind) for column, (name, kind) in enumerate(types.items())}
    return Part(file, Plan(Header("frame"), sensor or "table", features), options)


def _parts(source: Source, options: ReadOptions) -> Iterator[Part]:
    if Path(source.name).name.startswith("conn-summary"):
        raise OtherLogError(source.name)
    head = next(source.blocks, b"")
    source = replace(source, blocks=chain([head], source.blocks))
    if head.startswith(PARQUET_MAGIC):
        yield from parquet_parts(source, options)
    elif head.startswith(CAPTURE_MAGICS):
        yield from capture_parts(source, options)
    else:
        tables = not source.found or bool(_TABLE_NAME.search(source.name))
        splitter = Splitter(source.name, options, tables=tables)
        for block in source.blocks:
            yield from splitter.feed(block)
        yield from splitter.close()
        if splitter.plan is not None:
            yield Part(source.name, splitter.plan, options)
