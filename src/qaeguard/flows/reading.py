"""Reading any mix of files: in parts for streaming, or whole."""

import os
import re
import warnings
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import chain
from pathlib import Path

import polars as pl

from qaeguard.flows.frames import CAPTURE_MAGICS, PARQUET_MAGIC, capture_parts, parquet_parts
from qaeguard.flows.header import Header
from qaeguard.flows.parts import Part
from qaeguard.flows.plan import Plan
from qaeguard.flows.records import Flows, NotFlowsError, ReadOptions, Tally, concat
from qaeguard.flows.sources import STDIN, Paths, Source, expand, open_sources
from qaeguard.flows.splitter import Splitter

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
    flows = concat(_parse_all(scan(paths, options)))
    tally = flows.tally
    messages = list(tally.notes)
    if tally.rejected:
        messages.append(f"{tally.rejected:,} of {tally.read:,} rows are damaged: {tally.damage[0]}")
    if tally.unlabelled:
        messages.append(f"{tally.unlabelled:,} rows were left out: their label means neither class")
    for message in messages:
        warnings.warn(message, stacklevel=2)
    return flows


def _parse_all(parts: Iterator[Part]) -> Iterator[Flows]:
    """Parse on threads, cutting only a few parts ahead."""
    workers = min(pl.thread_pool_size(), 4)
    with ThreadPoolExecutor(workers) as pool:
        running: deque[Future[Flows]] = deque()
        for part in parts:
            running.append(pool.submit(part.parse))
            if len(running) > workers:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def scan(paths: Paths, options: ReadOptions) -> Iterator[Part]:
    """Cut the input into parts of some megabytes, in order; there is always at least one.

    The first rows fix the sensor and the features, unless `options.expect` does. A part has no
    rows only if it must carry a count or a note, or if the input has none.
    """
    files = expand(paths)
    last: Part | None = None
    bare: Part | None = None
    passed: list[NotFlowsError] = []
    reported = size = 0
    for file, found in files:
        before = reported
        try:
            for source in open_sources(file, found):
                try:
                    for part in _parts(source, options):
                        if part.load is None and not part.tally.read:
                            bare = bare or part
                            continue
                        if options.expect is None:
                            options = replace(options, expect=(part.plan.sensor, part.plan.types))
                        exact = part.plan.header.syntax == "frame" and source.path is not None
                        now = reported + part.size if exact else before + source.position()
                        now = max(now, reported)
                        last = replace(part, size=now - reported, tally=part.tally + _notes(passed))
                        reported, passed = now, []
                        yield last
                except NotFlowsError as error:
                    if not source.found and not (len(files) > 1 and "Zeek log" in str(error)):
                        raise
                    passed.append(error)
        except NotFlowsError as error:
            if not found:
                raise
            passed.append(error)
        size += Path(file).stat().st_size if file != STDIN else 0
    if passed and not (last or bare):
        more = f", and none of the {len(passed) - 1} other files holds flows" * (len(passed) > 1)
        raise NotFlowsError(f"{passed[0]}{more}")
    if passed or last is None:
        model = last or bare or _nothing(files[0][0], options)
        yield replace(model, load=None, size=max(size - reported, 0), tally=_notes(passed))


def _notes(passed: list[NotFlowsError]) -> Tally:
    return Tally(notes=tuple(f"Skipped: {error}" for error in passed))


def _nothing(file: str, options: ReadOptions) -> Part:
    """Stand for input without even a header."""
    sensor, types = options.expect or (None, {})
    features = {name: (column, kind) for column, (name, kind) in enumerate(types.items())}
    return Part(file, Plan(Header("frame"), sensor or "table", features), options)


def _parts(source: Source, options: ReadOptions) -> Iterator[Part]:
    if Path(source.name).name.startswith("conn-summary"):
        raise NotFlowsError(f"{source.name} is a summary of a Zeek log, not a conn log")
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
