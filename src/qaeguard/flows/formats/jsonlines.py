"""Lines of JSON objects to cells: Zeek's JSON, Suricata's EVE and any JSON Lines table."""

import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import polars as pl

from qaeguard.flows.formats.delimited import numbered
from qaeguard.flows.io.chunks import Cells
from qaeguard.flows.records import Tally, rejection
from qaeguard.flows.schema.header import NESTED, Header

# Objects nested deeper than this are not opened into columns.
MAX_DEPTH = 8


def flat_object(line: str | bytes) -> dict[str, Any] | None:
    """Parse one line into values by column name, or give None if it is not a JSON object."""
    try:
        record = json.loads(line)
    except ValueError, RecursionError:
        return None
    return dict(_flatten(record, "", MAX_DEPTH)) if isinstance(record, dict) else None


def _flatten(record: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict) and depth > 1:
            yield from _flatten(value, prefix + name + NESTED, depth - 1)
        else:
            yield prefix + name, value


def as_cells(records: Sequence[dict[str, Any]], names: Sequence[str]) -> list[pl.Series]:
    """Give the named values of parsed objects as columns of text."""
    return [pl.Series([_cell(record.get(n)) for record in records], dtype=pl.String) for n in names]


def _cell(value: Any) -> str | None:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # JSON can spell half a surrogate pair.
    return None if value is None else json.dumps(value)


def parse_json(
    file: str,
    data: bytes,
    first: int,
    lines: int,
    header: Header,
    used: Sequence[int],
    numeric: Collection[int] = (),
) -> Cells:
    """Parse `lines` whole lines, numbered from `first`, for the columns `used`."""
    for typed in (numeric, ()):
        cells = _parse_sound(data, header, used, typed)
        if cells is not None and cells.height == lines:
            return numbered(cells, first), Tally()
    text = pl.Series("text", [data.decode(errors="replace")]).str.split("\n").explode()
    rows = numbered(text.str.strip_chars(" \t\r\0\x1a\x1e\ufeff").to_frame(), first)
    rows = rows.filter(pl.col("text") != "")
    strict = rows["text"].str.starts_with("{") & rows["text"].str.json_path_match("$").is_not_null()
    sound, frames = rows.filter(strict), []
    cells = _parse_sound(sound["text"].str.join("\n").item().encode(), header, used, ())
    if cells is not None and cells.height == sound.height:
        frames.append(cells.with_columns(sound["line"]))
        rows = rows.filter(~strict)
    # Python's parser has the last word: it also takes NaN and Infinity, which Python writes.
    parsed = {line: flat_object(text) for text, line in rows.iter_rows()}
    records = {line: record for line, record in parsed.items() if record is not None}
    columns = as_cells(list(records.values()), [header.names[c] for c in used])
    rest = pl.DataFrame(dict(zip(map(str, used), columns, strict=True)))
    frames.append(rest.with_columns(pl.Series("line", list(records), pl.Int64)))
    broken = [line for line in parsed if line not in records]
    tally = rejection(file, broken, ("is not one whole JSON object" for _ in broken))
    return pl.concat(frames).sort("line"), tally


def parse_json_table(
    file: str, data: bytes, first: int, lines: int, header: Header, *columns: Any
) -> Cells:
    """Parse as `parse_json` does, and note the keys that came too late to become columns."""
    cells, tally = parse_json(file, data, first, lines, header, *columns)
    try:
        keys = pl.scan_ndjson(data, infer_schema_length=None).collect_schema().names()
    except pl.exceptions.PolarsError, OSError:
        keys = [name for line in data.split(b"\n") for name in flat_object(line) or ()]
    known = {name.split(NESTED)[0] for name in header.names}
    late = sorted({name.split(NESTED)[0] for name in keys} - known)[:10]
    notes = (f"Skipped: the key {name!r} is not in the first rows of {file}" for name in late)
    return cells, tally + Tally(notes=tuple(notes))


def _parse_sound(
    data: bytes, header: Header, used: Sequence[int], numeric: Collection[int]
) -> pl.DataFrame | None:
    paths = {column: header.names[column].split(NESTED) for column in used}
    types = [(path, pl.Float64 if c in numeric else pl.String) for c, path in paths.items()]
    try:
        objects = pl.read_ndjson(data, schema=_schema(types))
        columns = {}
        for column, (name, *inner) in paths.items():
            values = objects[name]
            for step in inner:
                values = values.struct.field(step)
            columns[str(column)] = values
    except pl.exceptions.PolarsError, OSError:
        return None
    return pl.DataFrame(columns)


def _schema(types: list[tuple[list[str], Any]]) -> dict[str, Any]:
    schema = {path[0]: dtype for path, dtype in types if len(path) == 1}
    for name in dict.fromkeys(path[0] for path, _ in types if len(path) > 1):
        inner = [(path[1:], dtype) for path, dtype in types if path[0] == name and len(path) > 1]
        schema[name] = pl.Struct(_schema(inner))
    return schema
