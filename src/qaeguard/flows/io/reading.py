"""Reading any mix of files: in chunks for streaming, or whole."""

import os
import re
import warnings
from collections.abc import Collection, Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from typing import Any

from qaeguard.choices import Choices
from qaeguard.flows.chunks import Chunk
from qaeguard.flows.formats.captures import Meter, capture_chunks
from qaeguard.flows.formats.frames import PARQUET_MAGIC, parquet_chunks
from qaeguard.flows.formats.packets import CAPTURE_MAGICS
from qaeguard.flows.io.pairing import Pairing
from qaeguard.flows.io.pool import in_order
from qaeguard.flows.io.sources import Paths, Source, expand, is_repeatable, open_sources
from qaeguard.flows.io.splitter import Splitter
from qaeguard.flows.io.survey import surveyed
from qaeguard.flows.records import Flows, NotFlowsError, OtherLogError, ReadOptions, Tally, concat
from qaeguard.flows.schema.header import Header
from qaeguard.flows.schema.mapping import ColumnMapping
from qaeguard.flows.schema.sensors import TABLE
from qaeguard.labels import refuse_unclear

# Any text with commas looks like a table, so one that was not named must also be called one.
_TABLE_NAME = re.compile(r"\.(csv|tsv|arff|json|jsonl|ndjson|parquet|pq)(\.\w+)?$", re.IGNORECASE)

# Files, each with whether it was found rather than named, by the label that all their rows get.
type _Files = dict[int | None, list[tuple[str, bool]]]


def read(
    *paths: str | os.PathLike[str],
    file_label: int | None = None,
    labelled: bool = True,
    **choices: Any,
) -> Flows:
    """Read files, folders or globs of flows whole. Formats are recognised by their content.

    Damaged rows, rows whose label means neither class, and files that hold no flows are left out
    with a warning, and counted in the result's `tally`.

    Args:
        paths: What to read; `-` is standard input.
        file_label: 0 or 1 gives every row that label.
        labelled: If false, ignore labels and keep every row.
        choices: Any fields of `Choices`, such as `label="state"`, `benign=["idle", "sleep"]`,
            `drop="firmware"` or `text_encoding="cp1252"`.
    """
    options = ReadOptions(Choices(**choices), file_label=file_label, labelled=labelled)
    flows = concat(in_order(Chunk.parse, scan(paths, options, whole=True)))
    tally = flows.tally
    refuse_unclear(tally.labels, options.choices.benign, "--benign (in Python, benign=)")
    messages = list(tally.notes)
    if tally.rejected:
        messages.append(f"{tally.rejected:,} of {tally.read:,} rows are damaged: {tally.damage[0]}")
    if tally.unlabelled:
        messages.append(f"{tally.unlabelled:,} rows were left out: their label means neither class")
    for message in messages:
        warnings.warn(message, stacklevel=2)
    return flows


def scan(
    paths: Paths,
    options: ReadOptions,
    labelled_paths: Mapping[int, Paths] | None = None,
    *,
    whole: bool = False,
    without: Collection[str] = (),
) -> Iterator[Chunk]:
    """Cut the input into chunks of some megabytes, in order; there is always at least one.

    Unless `options.expect` fixes the sensor and the features, the first file does, and a table's
    rows are all examined before its first chunk is given.

    Args:
        paths: What to read.
        options: How to read it.
        labelled_paths: Further input, by the label that all its rows get.
        whole: The caller will hold all the flows in memory.
        without: Files to pass over, as `expand` names them, unless `paths` has no others.
    """
    groups = {label: more for label, more in (labelled_paths or {}).items() if more}
    files: _Files = {}
    if paths or not groups:
        listed = expand(paths)
        files[options.file_label] = [pair for pair in listed if pair[0] not in without] or listed
    files |= {label: expand(more) for label, more in groups.items()}
    cut = partial(_cut, files)
    if options.expect is None and options.features:
        repeatable = all(is_repeatable(file) for group in files.values() for file, _ in group)
        chunks = surveyed(cut, options, repeatable=repeatable, whole=whole)
    else:
        chunks = cut(options)
    with closing(chunks):
        for (pairs, *_), run in groupby(chunks, _pairing_group):
            yield from (_paired if pairs else iter)(run)


def _pairing_group(chunk: Chunk) -> tuple[object, ...]:
    """Give what consecutive chunks must share for their records to be joined."""
    mapping = chunk.mapping
    return mapping.pairs, chunk.options.file_label, mapping.label is None, *mapping.identity


def _with_records(chunk: Chunk) -> tuple[Chunk, Flows]:
    return chunk, chunk.parse()


def _paired(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Join the records of consecutive chunks, which may come from several files."""
    pairing, waiting, size = Pairing(), [], 0
    for chunk, records in in_order(_with_records, chunks):
        waiting.append(records)
        size += chunk.size
        # Each step goes through all the open connections, so it should bring as many records.
        if sum(map(len, waiting)) >= pairing.held:
            yield pairing.add(replace(chunk, size=size), concat(waiting))
            waiting, size = [], 0
    if waiting:
        yield pairing.add(replace(chunk, size=size), concat(waiting))
    yield from pairing.flush(replace(chunk, size=0))


def _cut(files: _Files, options: ReadOptions) -> Generator[Chunk]:
    with closing(Meter()) as meter:
        for label, group in files.items():
            cutter = _Cutter(replace(options, file_label=label), meter, several=len(group) > 1)
            for file, found in group:
                yield from cutter.file(file, found)
            yield from cutter.end(group[0][0])
            options = cutter.options


class _Cutter:
    """What `scan` carries from one file to the next."""

    def __init__(self, options: ReadOptions, meter: Meter, *, several: bool) -> None:
        self.options, self.meter, self.several = options, meter, several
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
        for chunk in self._chunks(source):
            filled = chunk.load is not None or chunk.tally.read > 0
            if filled or self.empty is None:
                self.empty = Chunk(chunk.file, chunk.mapping, chunk.options)
            if filled:
                self.options = self.options.fixed_by(chunk.mapping.sensor, chunk.mapping.types)
                yield chunk

    def _chunks(self, source: Source) -> Iterator[Chunk]:
        head, options = next(source.blocks, b""), self.options
        source = replace(source, blocks=chain([head], source.blocks))
        if head.startswith(PARQUET_MAGIC):
            with source.on_disk() as path:
                yield from parquet_chunks(source.name, path, options, lasting=path == source.path)
        elif head.startswith(CAPTURE_MAGICS):
            with source.on_disk() as path:
                yield from capture_chunks(source.name, path, options, self.meter)
        else:
            tables = not source.found or bool(_TABLE_NAME.search(source.name))
            splitter = Splitter(source.name, options, tables=tables, pair=False, whole=source.again)
            for block in source.blocks:
                yield from splitter.feed(block)
            yield from splitter.close()
            if splitter.mapping is not None:
                yield Chunk(source.name, splitter.mapping, options)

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
    layout = replace(TABLE, sensor=sensor or TABLE.sensor)
    fields = {} if options.features else {"time": 0, "src_ip": 1, "dest_ip": 2}
    return Chunk(
        file, ColumnMapping(Header("frame"), layout, dict(features), fields=fields), options
    )
