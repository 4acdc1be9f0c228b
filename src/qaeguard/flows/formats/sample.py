"""What a sample of rows says about a table: its types, missing values and decimal mark."""

from dataclasses import replace

import polars as pl

from qaeguard.flows.formats.delimited import count, parse_delimited
from qaeguard.flows.schema.header import MAX_COLUMNS, Header
from qaeguard.flows.schema.labels import holds_labels, is_label_name, is_unclear_code
from qaeguard.flows.schema.layouts import CATEGORY, NUMBER, TABLE, Layout, recognise
from qaeguard.flows.schema.values import kind_of
from qaeguard.missing import MISSING

# Column types are chosen from this much of a table.
SAMPLE_BYTES = 1 << 20


def examine_text(header: Header, rows: bytes) -> Header:
    """Complete a CSV or ARFF header from the rows that follow it."""
    if header.syntax == "zeek" or len(header.names) > MAX_COLUMNS:
        return header
    layout = recognise(header.names)
    size = SAMPLE_BYTES if layout is TABLE else SAMPLE_BYTES // (8 if layout.open else 64)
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
    times = (cells for name, cells in named if name == "time" and layout is not TABLE)
    epoch = any(t.head(100).cast(pl.String).cast(pl.Float64, strict=False).count() for t in times)
    kinds = tuple(_kind(name, cells, layout, header.commas) for name, cells in named)
    return replace(header, kinds=kinds, epoch=epoch)


def _kind(name: str, cells: pl.Series, layout: Layout, commas: str) -> str:
    if name in layout.features or not layout.open:
        return layout.features.get(name, "")
    kind = kind_of(cells, commas)
    if kind == NUMBER and is_label_name(name) and is_unclear_code(cells):
        return "codes"
    return "label" if kind == CATEGORY and holds_labels(cells) else kind
