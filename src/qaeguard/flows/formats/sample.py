"""What a sample of rows says about a table: its types, missing values and decimal mark."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace

import polars as pl

from qaeguard.flows.formats.delimited import count, parse_delimited
from qaeguard.flows.formats.jsonlines import with_keys
from qaeguard.flows.records import ReadOptions
from qaeguard.flows.schema.header import MAX_COLUMNS, NESTED, Header, key
from qaeguard.flows.schema.labels import is_label_name, may_name_label
from qaeguard.flows.schema.layout import NUMBER, TIME, Layout
from qaeguard.flows.schema.mapping import is_open
from qaeguard.flows.schema.profile import Profile
from qaeguard.flows.schema.roles import A_TIME, role_by_name
from qaeguard.flows.schema.sensors import recognise
from qaeguard.flows.schema.summaries import without_summaries
from qaeguard.flows.schema.times import DAY_AND_MONTH, date_order
from qaeguard.flows.schema.values import to_number
from qaeguard.missing import MISSING

# The first guess at what columns hold is made on this much of a table.
SAMPLE_BYTES = 1 << 20
# The numbers that a spreadsheet gives the days from 2000 to 2040.
_SPREADSHEET_DAYS = (36_526, 51_136)


def examine_text(header: Header, rows: bytes) -> Header:
    """Complete a CSV or ARFF header from the rows that follow it."""
    if header.syntax == "zeek" or len(header.names) > MAX_COLUMNS:
        return header
    layout = recognise(header.names)
    size = (
        SAMPLE_BYTES if layout.is_table else SAMPLE_BYTES // (8 if is_open(layout, header) else 64)
    )
    rows = rows[: rows.find(b"\n", size) + 1 or None]
    if header.marker:
        # The sample ends where another header starts.
        if (again := rows.find(header.marker.encode())) >= 0:
            rows = rows[: rows.rfind(b"\n", 0, again) + 1]
        names = sorted(header.names, key=len, reverse=True)
        marker = next((name for name in names[:5] if rows.count(name.encode()) < 3), header.marker)
        header = replace(header, marker=marker)
    header = replace(header, nulls=())
    if not rows.strip():
        return header
    used = range(len(header.names))
    cells, _ = parse_delimited("", rows, 1, count(rows, "\n"), header, used)
    cells = without_summaries(cells)
    columns = [cells[str(column)] for column in used]
    values = pl.concat(columns).unique().drop_nulls()
    nulls = values.filter(values.str.to_lowercase().is_in(MISSING[1:]))
    header = replace(header, nulls=tuple(sorted(nulls)), commas=_commas(values, header.separator))
    return examine(header, columns)


def _commas(values: pl.Series, separator: str) -> str:
    """Say what a comma in a number is, if some number shows it: 1,234 alone does not."""
    values = values.filter(values.str.contains(r"^\s*[-+]?[\d.]+,[\d.,]+([eE][-+]?\d+)?\s*$"))
    if values.is_empty():
        return ""
    grouped = values.str.contains(r"^\s*[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?\s*$")
    if not grouped.all():
        return "decimal"
    return "thousands" if values.str.contains(r",.*[,.]").any() else ""


def examine(header: Header, columns: list[pl.Series]) -> Header:
    """Record what a sample of each column holds, where the layout does not say."""
    layout = recognise(header.names)
    named = [(layout.canonical(n), cells) for n, cells in zip(header.names, columns, strict=True)]
    times = (cells for name, cells in named if name == "time" and not layout.is_table)
    epoch = any(t.head(100).cast(pl.String).cast(pl.Float64, strict=False).count() for t in times)
    # An older model may read NetFlow as a plain table.
    every = is_open(layout, header) or layout.by_connection
    kinds = tuple(
        _kind(name, cells, layout, header.commas) if every or _matters(name) else ""
        for name, cells in named
    )
    day_numbers = tuple(
        column
        for column, (name, cells) in enumerate(named)
        if header.syntax == "csv" and kinds[column] == NUMBER and _are_day_numbers(name, cells)
    )
    header = replace(header, kinds=kinds, epoch=epoch, day_numbers=day_numbers)
    for kind, cells in zip(kinds, columns, strict=True):
        if kind == TIME and cells.dtype == pl.String:
            dates = cells.drop_nulls().str.strip_chars()
            if DAY_AND_MONTH.match(dates[0]):
                order = date_order(dates[0], [dates.str.join("\n").item().encode()])
                return replace(header, date=dates[0], date_order=order)
    return header


def _are_day_numbers(name: str, cells: pl.Series) -> bool:
    if role_by_name(name, NUMBER) != A_TIME:
        return False
    numbers = to_number(cells)[0].drop_nulls()
    return len(numbers) > 0 and numbers.is_between(*_SPREADSHEET_DAYS).all()


def _matters(name: str) -> bool:
    """Tell whether a column's values matter even where the layout names all the features."""
    return name == "time" or is_label_name(name)


def _kind(name: str, cells: pl.Series, layout: Layout, commas: str) -> str:
    if name in layout.features:
        return layout.features[name]
    return Profile.of(cells, commas).kind(doubtful=may_name_label(name))


def look_ahead(
    header: Header, whole: Callable[[], Iterator[bytes]], options: ReadOptions
) -> Header:
    """Search a whole file for what its first rows did not show: its date order, and late keys."""
    if header.date and not (header.date_order or options.choices.date_order):
        header = replace(header, date_order=date_order(header.date, whole()))
    if header.syntax != "json" or options.expect is None or not recognise(header.names).is_table:
        return header
    seen = {key(name) for name in header.names}
    for name in (name for name in options.expect[1] if key(name) not in seen):
        if _has_key(name, whole()):
            header = with_keys(header, [name])
        elif "." in name and _has_key(name.rpartition(".")[2], whole()):
            header = with_keys(header, [name.replace(".", NESTED)])
        else:
            break  # The file will be refused for the lack of this column.
    return header


def _has_key(name: str, blocks: Iterator[bytes]) -> bool:
    spellings = {json.dumps(name, ensure_ascii=escaped).encode() for escaped in (True, False)}
    return any(spelling in block for block in blocks for spelling in spellings)
