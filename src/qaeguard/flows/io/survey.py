"""Settling the kinds of a table's columns on all its rows, before any flow is handed out."""

import pickle
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import IO

from qaeguard.flows.chunks import Chunk
from qaeguard.flows.formats.jsonlines import JsonRows, with_keys
from qaeguard.flows.io.pool import in_order
from qaeguard.flows.records import ReadOptions, Tally
from qaeguard.flows.schema.header import shown
from qaeguard.flows.schema.labels import may_name_label
from qaeguard.flows.schema.layout import CATEGORY, NUMBER
from qaeguard.flows.schema.mapping import ColumnMapping, map_columns
from qaeguard.flows.schema.profile import Profile

# This many bytes of flows are kept, so that a table whose first rows were typical is read once.
MAX_KEPT = 512 << 20

type Cut = Callable[[ReadOptions], Generator[Chunk]]


@dataclass
class _Findings:
    """What one pass over the input found.

    Attributes:
        profiles: Those of the columns whose roles were guessed.
        keys: The JSON keys that came after the first rows.
        kept: The chunks, parsed; None if they were too large to keep.
    """

    profiles: dict[str, Profile] = field(default_factory=dict)
    keys: dict[str, None] = field(default_factory=dict)
    kept: list[Chunk] | None = field(default_factory=list)


def surveyed(cut: Cut, options: ReadOptions, *, repeatable: bool, whole: bool) -> Generator[Chunk]:
    """Give the chunks that `cut` gives, with the kinds that all their rows together call for.

    Args:
        cut: Cuts the input into chunks.
        options: How to read, without an `expect`.
        repeatable: Whether `cut` can run again. If not, its chunks are set aside on disk.
        whole: Whether the caller will hold all the flows, so that keeping them costs nothing.
    """
    options = replace(options, guessing=True)
    with ExitStack() as stack:
        chunks: Iterator[Chunk] = stack.enter_context(closing(cut(options)))
        leading = []
        for first in chunks:
            leading.append(first)
            if first.load:
                break
        chunks = chain(leading, chunks)
        if not first.mapping.guessed and not _has_open_keys(first.mapping):
            yield from chunks
            return
        if not repeatable:
            aside = stack.enter_context(tempfile.TemporaryFile())
            chunks, cut = _set_aside(chunks, aside), lambda options: _taken_up(aside, options)
        findings = _survey(chunks, whole)
        if findings.keys:
            options = replace(options, keys=tuple(findings.keys))
            first = _remapped(first, options)
            findings = _survey(cut(options), whole)
        options, notes = _settled(options, findings.profiles)
        same = _decisions(_remapped(first, options).mapping) == _decisions(first.mapping)
        if same and options.choices == first.options.choices and findings.kept is not None:
            chunks = iter(findings.kept)
        else:
            chunks = stack.enter_context(closing(cut(replace(options, guessing=False))))
        del findings
        first = next(chunks)
        yield replace(first, tally=first.tally + Tally(notes=notes))
        yield from chunks


def _has_open_keys(mapping: ColumnMapping) -> bool:
    return mapping.layout.is_table and mapping.header.syntax == "json"


def _decisions(mapping: ColumnMapping) -> tuple[object, ...]:
    return mapping.features, mapping.identity, mapping.fields, mapping.label, mapping.family


def _remapped(chunk: Chunk, options: ReadOptions) -> Chunk:
    options = replace(options, file_label=chunk.options.file_label)
    header = chunk.mapping.header
    header = with_keys(header, options.keys) if _has_open_keys(chunk.mapping) else header
    return replace(chunk, mapping=map_columns(chunk.file, header, options), options=options)


def _set_aside(chunks: Iterable[Chunk], file: IO[bytes]) -> Iterator[Chunk]:
    for chunk in chunks:
        pickle.dump(chunk, file)
        yield chunk
    pickle.dump(None, file)


def _taken_up(file: IO[bytes], options: ReadOptions) -> Generator[Chunk]:
    """Read back the chunks that this process set aside, in a file that has no name."""
    file.seek(0)
    while saved := pickle.load(file):
        chunk = _remapped(saved, options)
        if chunk.load:
            options = options.fixed_by(chunk.mapping.sensor, chunk.mapping.types)
        yield chunk


def _examine(chunk: Chunk) -> tuple[Chunk, dict[str, Profile], list[str]]:
    """Parse a chunk, profile its guessed columns, and list the keys that its header lacks."""
    mapping, (cells, tally) = chunk.mapping, chunk.cells()
    flows = chunk.convert(cells, tally)
    classes = flows.labels if len(flows) == cells.height else chunk.labels(cells)[0]
    profiles = {
        # Numbers that did not look like times or row numbers at first cannot as a whole.
        shown(mapping.header.names[column]): Profile.of(
            cells[str(column)], mapping.header.commas, classes, measure=kind != NUMBER
        )
        for column, kind in mapping.guessed.items()
    }
    late = []
    if isinstance(chunk.load, JsonRows) and mapping.layout.is_table:
        late = [name for name in chunk.load.keys(mapping) if name not in mapping.header.names]
    return chunk.parsed(flows), profiles, late


def _survey(chunks: Iterator[Chunk], whole: bool) -> _Findings:
    findings, size = _Findings(), 0.0
    for chunk, profiles, late in in_order(_examine, chunks):
        for name, profile in profiles.items():
            findings.profiles[name] = findings.profiles.get(name, Profile()) + profile
        if late:
            findings.keys |= dict.fromkeys(late)
            map_columns(chunk.file, with_keys(chunk.mapping.header, findings.keys), chunk.options)
        assert chunk.flows is not None
        size += chunk.flows.features.estimated_size() + chunk.flows.identity.estimated_size()
        if findings.kept is not None and (whole or size <= MAX_KEPT):
            findings.kept.append(chunk)
        else:
            findings.kept = None
    return findings


def _settled(
    options: ReadOptions, profiles: dict[str, Profile]
) -> tuple[ReadOptions, tuple[str, ...]]:
    """Give the options that the profiles call for, and notes on the columns of mixed kinds."""
    choices, kinds, notes = options.choices, {}, []
    missing = list(options.chosen.missing)
    for name, profile in profiles.items():
        profile = profile.without(options.chosen.missing)
        kind = profile.kind(doubtful=may_name_label(name), benign=options.chosen.benign)
        kinds[name] = kind
        if not (profile.texts and profile.is_measurement and profile.vocabulary):
            continue
        word = profile.vocabulary[0][:40]
        if kind == NUMBER:
            missing += profile.vocabulary
            choices = replace(choices, missing=tuple(dict.fromkeys(missing)))
            notes.append(
                f"The few words among the numbers of {name!r}, such as {word!r}, are read "
                "as missing values."
            )
        elif kind == CATEGORY:
            notes.append(
                f"{name!r} mixes numbers with words such as {word!r}, so it is a category. "
                "If those stand for missing numbers, name them with --missing."
            )
    return replace(options, choices=choices, kinds=kinds), tuple(notes)
