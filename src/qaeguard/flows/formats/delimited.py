"""Rows of separated fields to cells: CSV, ARFF and Zeek's TSV.

A sound chunk costs one typed parse and a count of its separators. Polars refuses a row that is too
long, so if the count is right, no row is too short either. Any other chunk is split line by line.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from qaeguard.flows.chunks import Cells
from qaeguard.flows.formats.text import TextRows
from qaeguard.flows.records import Tally, rejection
from qaeguard.flows.schema.header import Header
from qaeguard.flows.schema.mapping import ColumnMapping
from qaeguard.flows.schema.sensors import recognise

# IoT-23 joins its labels to the last column with this.
LABEL_GAP = "   "
# Bytes compared at a time, so that the comparison's result stays in the processor's cache.
_STRIDE = 1 << 18
# The lines that nfdump prints after its records.
_NFDUMP_SUMMARY = r"^(Summary|flows,bytes,|\d+(,\d+){5}$|Time window:|Total |Sys:|No match)"


@dataclass(frozen=True)
class DelimitedRows(TextRows):
    """Whole rows of separated fields."""

    def parse(self, data: bytes, mapping: ColumnMapping) -> Cells:
        columns = mapping.header, mapping.used, mapping.numeric
        return parse_delimited(self.file, data, self.first, self.lines, *columns)


def count(data: bytes, character: str) -> int:
    """Count an ASCII character, several times faster than `bytes.count`."""
    array, code = np.frombuffer(data, np.uint8), ord(character)
    strides = range(0, len(array), _STRIDE)
    return sum(int(np.count_nonzero(array[at : at + _STRIDE] == code)) for at in strides)


def numbered(cells: pl.DataFrame, first: int) -> pl.DataFrame:
    """Add the column `line` to rows that are on consecutive lines."""
    return cells.hstack([pl.Series("line", np.arange(first, first + cells.height))])


def parse_delimited(
    file: str,
    data: bytes,
    first: int,
    lines: int,
    header: Header,
    used: Sequence[int],
    numeric: Collection[int] = (),
) -> Cells:
    """Parse `lines` whole lines, numbered from `first`, for the columns `used`."""
    separators = count(data, header.separator)
    if separators < lines * (len(header.names) - 1) and "tunnel_parents" in header.names[:-1]:
        data = data.replace(LABEL_GAP.encode(), header.separator.encode())
        separators = count(data, header.separator)
    if separators >= lines * (len(header.names) - 1):
        for typed in (numeric, ()) if numeric and not header.commas else ((),):
            cells = _parse_sound(data, header, typed)
            if cells is not None:
                if cells.height == lines and _is_whole(cells, data, header, separators):
                    return numbered(cells, first), Tally()
                break
    return _parse_damaged(file, data, first, header, used)


def _is_quoted(data: bytes, header: Header) -> bool:
    return bool(header.quote and header.quote.encode() in data)


def _parse_sound(data: bytes, header: Header, numeric: Collection[int]) -> pl.DataFrame | None:
    columns = range(len(header.names))
    try:
        return pl.read_csv(
            data,
            has_header=False,
            schema={str(c): pl.Float64 if c in numeric else pl.String for c in columns},
            separator=header.separator,
            quote_char=header.quote if _is_quoted(data, header) else None,
            null_values=list(header.nulls) or None,
        )
    except pl.exceptions.PolarsError, OSError:  # OSError: the text began like a zlib stream.
        return None


def _is_whole(cells: pl.DataFrame, data: bytes, header: Header, separators: int) -> bool:
    """Say whether every row has all its fields, and none is blank."""
    if _is_quoted(data, header):
        quoted = pl.col(pl.String).str.count_matches(header.separator, literal=True).sum()
        separators -= sum(column.item() for column in cells.select(quoted))
    if separators != cells.height * (cells.width - 1):
        return False
    return not all(column.has_nulls() for column in cells) or not (
        cells.select(pl.all_horizontal(pl.all().is_null()).any()).item()
    )


def _parse_damaged(
    file: str, data: bytes, first: int, header: Header, used: Sequence[int]
) -> Cells:
    width = len(header.names)
    rows = _split(data.decode(errors="replace"), first, header)
    text, fields = pl.col("text"), pl.col("fields")
    rows = rows.filter(text.str.contains(rf'[^\s"\x1a{re.escape(header.separator)}]'))
    # Empty fields after the last column are a spreadsheet's doing, not damage.
    beyond = fields.list.slice(width).list.join("").str.strip_chars(' "-')
    rows = rows.with_columns(whole=(fields.list.len() >= width) & (beyond == ""))
    broken = rows.filter(~pl.col("whole") & ~text.str.contains("^[#%]"))
    summary = broken["text"].str.contains(_NFDUMP_SUMMARY) & recognise(header.names).by_connection
    broken, skipped = broken.filter(~summary), int(summary.sum())
    reasons = (f"has {n} fields, not {width}" for n in broken["fields"].list.len())
    cells = rows.filter("whole").select(
        "line", *(_unquoted(fields.list.get(c), header).alias(str(c)) for c in used)
    )
    return cells, rejection(file, broken["line"], reasons) + Tally(read=skipped, skipped=skipped)


def _split(text: str, first: int, header: Header) -> pl.DataFrame:
    """Give each record's `line`, `text` and `fields`."""
    whole = pl.Series("text", [text.replace("\r\n", "\n")])
    if not header.quote or header.quote not in text:
        records = whole.str.split("\n").explode()
        fields = records.str.split(header.separator)
        return numbered(pl.DataFrame({"text": records, "fields": fields}), first)
    gap, quote = re.escape(header.separator), header.quote
    quoted = f" *{quote}(?:[^{quote}]|{quote}{quote})*{quote} *"
    field = f"(?:{quoted}|[^{quote}{gap}\n][^{gap}\n]*|)"
    # A record spans lines only if its quotes are sound, so a stray quote spoils one line.
    records = whole.str.extract_all(f"(?:{field}{gap})*{field}\n|[^\n]*\n").explode()
    spans = records.str.count_matches("\n", literal=True).cast(pl.Int64)
    records = records.str.strip_suffix("\n")
    fields = (records + header.separator).str.extract_all(f"(?:{quoted}|[^{gap}]*){gap}")
    fields = fields.list.eval(pl.element().str.strip_suffix(header.separator))
    return pl.DataFrame(
        {"text": records, "fields": fields, "line": spans.cum_sum() - spans + first}
    )


def _unquoted(field: pl.Expr, header: Header) -> pl.Expr:
    field = field.str.strip_chars()
    if quote := header.quote:
        inner = field.str.strip_prefix(quote).str.strip_suffix(quote)
        inner = inner.str.replace_all(quote * 2, quote, literal=True)
        field = pl.when(field.str.starts_with(quote)).then(inner).otherwise(field)
    return pl.when(~field.is_in(["", *header.nulls])).then(field)
