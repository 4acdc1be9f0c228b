"""JSON objects to cells: the sensors' JSON logs, and any JSON Lines table."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from qaeguard.flows.chunks import Cells
from qaeguard.flows.formats.delimited import count
from qaeguard.flows.formats.text import TextRows
from qaeguard.flows.records import Tally, rejection
from qaeguard.flows.schema.header import NESTED, Header
from qaeguard.flows.schema.mapping import ColumnMapping

# Objects nested deeper than this are not opened into columns.
MAX_DEPTH = 8
SYSLOG, ARRAY = "syslog", "array"


@dataclass(frozen=True)
class JsonRows(TextRows):
    """Whole JSON objects, in any of the framings that `Header` knows."""

    def parse(self, data: bytes, mapping: ColumnMapping) -> Cells:
        header = mapping.header
        if not header.framing:
            numbers = pl.int_range(self.first, self.first + self.lines, eager=True)
            return parse_json(self.file, data, numbers, header, mapping.used, mapping.numeric)
        data, offsets, others = one_a_line(data, header.framing)
        numbers = offsets + self.first
        cells, tally = parse_json(self.file, data, numbers, header, mapping.used, mapping.numeric)
        return cells, tally + Tally(read=others, skipped=others)

    def keys(self, mapping: ColumnMapping) -> list[str]:
        """List the keys of all the objects, as column names."""
        data = one_a_line(self.utf8()[0], mapping.header.framing)[0]
        try:
            schema = pl.scan_ndjson(data, infer_schema_length=None).collect_schema()
        except pl.exceptions.PolarsError, OSError:
            return list({name: 0 for line in data.split(b"\n") for name in flat_object(line) or ()})
        return [name for name, _ in _flatten(_as_nested(schema), "", MAX_DEPTH)]


def _as_nested(schema: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _as_nested(dtype.to_schema()) if dtype == pl.Struct else None
        for name, dtype in schema.items()
    }


def with_keys(header: Header, names: Iterable[str]) -> Header:
    """Add columns for keys that the first objects lack."""
    return replace(header, names=tuple(dict.fromkeys((*header.names, *names))))


def one_a_line(data: bytes, framing: str) -> tuple[bytes, pl.Series, int]:
    """Set whole lines out as one object a line.

    Returns:
        The text, the line on which each object started (from 0), and the number of lines that
        held a message other than JSON.
    """
    if framing == ARRAY:
        return *_from_array(data), 0
    if framing != SYSLOG:
        return data, pl.int_range(count(data, "\n"), eager=True), 0
    lines = _lines(data)
    starts = lines.str.find(r'\{\s*"')
    objects = lines.str.slice(starts).drop_nulls()
    others = lines.filter(starts.is_null()).str.contains(r"\S").sum()
    return _joined(objects), starts.is_not_null().arg_true().cast(pl.Int64), int(others)


def _from_array(data: bytes) -> tuple[bytes, pl.Series]:
    """Join the lines of objects whose braces stand first on lines of their own."""
    text = np.frombuffer(b"\n" + data + b"\n\n", np.uint8).copy()
    breaks = np.flatnonzero(text[:-2] == ord("\n"))
    leading = text[breaks + 1]
    opens, closes = leading == ord("{"), breaks[leading == ord("}")]
    text[breaks[~opens]] = ord(" ")
    # What separates or encloses the objects is no part of them.
    for places in (closes + 2, breaks + 1):
        text[places[np.isin(text[places], list(b",[]"))]] = ord(" ")
    start = breaks[opens][0] + 1 if opens.any() else len(text)
    return text[start:-1].tobytes(), pl.Series(np.flatnonzero(opens))


def _lines(data: bytes) -> pl.Series:
    return pl.Series("text", data.decode(errors="replace").split("\n"))


def _joined(lines: pl.Series) -> bytes:
    return lines.str.join("\n").cast(pl.Binary).item()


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
    numbers: pl.Series,
    header: Header,
    used: Sequence[int],
    numeric: Collection[int] = (),
) -> Cells:
    """Parse lines that have these `numbers`, for the columns `used`."""
    for typed in (numeric, ()):
        cells = _parse_sound(data, header, used, typed)
        if cells is not None and cells.height == len(numbers):
            return cells.hstack([numbers.alias("line")]), Tally()
    text = _lines(data).head(len(numbers)).str.strip_chars(" \t\r\0\x1a\x1e\ufeff")
    rows = pl.DataFrame({"text": text, "line": numbers}).filter(pl.col("text") != "")
    strict = rows["text"].str.starts_with("{") & rows["text"].str.json_path_match("$").is_not_null()
    sound, frames = rows.filter(strict), []
    cells = _parse_sound(_joined(sound["text"]), header, used, ())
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
