"""The rows that people add to a table: units under its header, and totals below its flows."""

import re
from collections.abc import Sequence
from typing import Any

import polars as pl

_TOTAL = r"(?i)^\s*(grand |sub)?totals?\s*:?\s*$"
_FOOTER = re.compile(r"(?i)((grand |sub)?totals?( .*)?|sum|summe|gesamt|average|avg|mean) ?:?")
_UNIT = re.compile(
    r"(?i)[\[(].*[\])]|[mµun]?s|secs?|(milli)?seconds|[kmg]?(b|bytes?|bits?|bps)|packets|pkts"
    r"|count|#|%|°?[cf]|\w+/s"
)
_NUMBER = re.compile(r"[-+]?[\d.,]+")
# A row is compared with this many of its neighbours.
_NEIGHBOURS = 20
_MAX_FOOTERS = 5


def without_summaries(cells: pl.DataFrame) -> pl.DataFrame:
    """Drop the rows of units and totals from cells that have `line` and a first column "0"."""
    if cells.height > 1 and _is_units(*cells.head(1 + _NEIGHBOURS).drop("line").rows()):
        cells = cells.slice(1)
    last = cells.tail(_MAX_FOOTERS + _NEIGHBOURS).drop("line").rows()[::-1]
    for place in range(min(_MAX_FOOTERS, len(last) - 1)):
        if not _is_footer(*last[place:]):
            break
        cells = cells.head(-1)
    may_total = cells["0"].dtype == pl.String and any(column.has_nulls() for column in cells)
    if may_total and (totals := cells["0"].str.contains(_TOTAL)).any():
        gaps = cells.select(pl.any_horizontal(pl.all().is_null())).to_series()
        cells = cells.filter(~(totals & gaps).fill_null(False))
    return cells


def _is_number(cell: Any) -> bool:
    return isinstance(cell, float) or _matches(_NUMBER, cell)


def _matches(pattern: re.Pattern[str], cell: Any) -> bool:
    return isinstance(cell, str) and pattern.fullmatch(cell.strip()) is not None


def _is_units(row: Sequence[Any], *below: Sequence[Any]) -> bool:
    """Tell whether a row has no number, and a unit where the rows below have numbers."""
    if any(map(_is_number, row)):
        return False
    for cell, *others in zip(row, *below, strict=True):
        filled = [other for other in others if other is not None]
        if _matches(_UNIT, cell) and filled and all(map(_is_number, filled)):
            return True
    return False


def _is_footer(row: Sequence[Any], *above: Sequence[Any]) -> bool:
    """Tell whether a row sums up the rows above it."""
    columns = list(zip(row, *above, strict=True))
    gaps = [others for cell, *others in columns if cell is None and None not in others]
    for cell, *others in columns:
        if _matches(_FOOTER, cell) and cell not in others:
            # A word such as "average" may also be a rare category of an ordinary row.
            return bool(gaps) or "total" in cell.lower() or str(others[0])[:1].isdigit()
    if len(above) < _NEIGHBOURS or not all(cell is None or _is_number(cell) for cell in row):
        return False
    # Without a title, it has numbers alone, where all other rows have words in several columns.
    return sum(not _is_number(others[0]) for others in gaps) >= 2
