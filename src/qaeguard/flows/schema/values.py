"""From cells as people and sensors write them to numbers, categories and times."""

import math
import re
from collections.abc import Callable

import polars as pl

from qaeguard.flows.schema.layouts import CATEGORY, NUMBER
from qaeguard.missing import MISSING

_ESCAPE = re.compile(r"\\[xX]([0-7][0-9a-fA-F])")
_TRUTHS = {"true": "1", "false": "0"}
_TIME_FORMATS = (
    "%Y-%m-%dT%H:%M:%S%.f%#z",
    "%Y-%m-%d %H:%M:%S%.f%#z",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y/%m/%d %H:%M:%S%.f",
)
_DAY_FIRST_FORMATS = ("%d/%m/%Y %I:%M:%S %p", "%d/%m/%Y %H:%M:%S", "%d/%m/%Y %H:%M")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CONTENT = {
    "address": r"^(\d{1,3}(\.\d{1,3}){3}([:/]\d+)?|([0-9a-f]{2}[:-]){5}[0-9a-f]{2}"
    r"|[0-9a-f:]*::[0-9a-f:.]*|([0-9a-f]{1,4}:){7}[0-9a-f]{1,4})$",
    "time": r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?:\d\d"
    rf"|(\w+,? )?(\d\d?[- ])?{_MONTH}[-. ]+\d+)(\b|t)",
    # Includes numbers that `to_number` refuses, such as 12%: they are errors, not categories.
    NUMBER: r"^([-+−(]?[$€£]? ?[.,]?\d[\d.,'’\s]*(e[-+]?\d+)?[%)$€£-]?|[-+]?inf(inity)?"
    r"|0x[0-9a-f]+|true|false)$",
}
# Seconds since 1970 of the years 1995 to 2040.
_EPOCH = (0.8e9, 2.2e9)


def _text(cells: pl.Series) -> pl.Series:
    """Trim and lower text, with null for every spelling of a missing value."""
    text = cells.cast(pl.String).str.strip_chars().str.to_lowercase()
    return text.set(text.is_in(MISSING).fill_null(False), None)


def to_number(cells: pl.Series, commas: str = "") -> tuple[pl.Series, pl.Series | None]:
    """Convert to finite Float64 or null, with a mask of the cells that are no number, if any."""
    wrong = None
    if cells.dtype == pl.Float64:
        numbers = cells
    elif cells.dtype == pl.Duration:
        numbers = cells.dt.total_nanoseconds() / 1e9
    elif cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        numbers = cells.cast(pl.Float64)
    else:
        cells = cells.cast(pl.String)
        if commas == "decimal":
            cells = _ungroup(cells, ".", ",").str.replace(",", ".", literal=True)
        numbers = cells.cast(pl.Float64, strict=False)
        if numbers.null_count() > cells.null_count():
            odd = (numbers.is_null() & cells.is_not_null()).arg_true()
            text = _text(cells.gather(odd))
            mended = _unusual_numbers(text, commas)
            numbers = numbers.scatter(odd, mended)
            if len(failed := odd.filter(mended.is_null() & text.is_not_null())):
                wrong = pl.repeat(False, len(cells), eager=True).scatter(failed, True)
    if not math.isfinite(numbers.sum()):
        numbers = numbers.set(~numbers.is_finite().fill_null(True), None)
    return numbers, wrong


def _ungroup(text: pl.Series, mark: str, point: str) -> pl.Series:
    grouped = text.str.contains(rf"^\s*[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{point}]\d+)?\s*$")
    return text.str.replace_all(f"[{mark}]", "").zip_with(grouped.fill_null(False), text)


def _unusual_numbers(text: pl.Series, commas: str) -> pl.Series:
    text = _ungroup(text, r"\s'’" + ("," if commas == "thousands" else ""), ".")
    decimal = text.replace(_TRUTHS).str.replace("−", "-").cast(pl.Float64, strict=False)
    hexadecimal = text.str.extract("^0x([0-9a-f]+)$").str.to_integer(base=16, strict=False)
    return decimal.fill_null(hexadecimal.cast(pl.Float64))


def to_text(cells: pl.Series) -> pl.Series:
    """Convert to String, with whole numbers written as CSV has them: 6, not 6.0."""
    if cells.dtype == pl.String:
        return cells
    if cells.dtype == pl.Duration:
        cells = to_number(cells)[0]
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def to_category(
    cells: pl.Series, *, case: Callable[[str], str] = str, escaped: bool = False
) -> pl.Series:
    """Convert to trimmed String in a letter `case`, or null; `escaped` undoes Zeek's \\xNN."""
    cells = to_text(cells)
    changes = {}
    for value in cells.unique().to_list():
        if value is None:
            continue
        clean: str | None = case(value.strip())
        if value.strip().lower() in MISSING:
            clean = None
        elif escaped:
            clean = _ESCAPE.sub(lambda code: chr(int(code[1], 16)), str(clean))
        if clean != value:
            changes[value] = clean
    return cells.replace(changes) if changes else cells


def to_time(cells: pl.Series, commas: str = "", *, day_first: bool = False) -> pl.Series:
    """Convert to seconds since 1970, or null. A time without a zone is taken as UTC."""
    if cells.dtype in (pl.Datetime, pl.Date):
        return cells.dt.epoch("us") / 1e6
    if cells.dtype != pl.String:
        return _seconds(to_number(cells)[0])
    cells = cells.str.strip_chars()
    plain = cells.str.replace(",", ".", literal=True) if commas == "decimal" else cells
    seconds = _seconds(plain.cast(pl.Float64, strict=False))
    for form in _DAY_FIRST_FORMATS * day_first + _TIME_FORMATS:
        if seconds.null_count() == cells.null_count():
            break
        parsed = cells.str.to_datetime(form, time_unit="us", strict=False, cache=False)
        seconds = seconds.fill_null(parsed.dt.epoch("us") / 1e6)
    return seconds


def _seconds(times: pl.Series) -> pl.Series:
    """Bring milli-, micro- and nanoseconds to seconds: 1e11 s is past the year 5000."""
    for _ in range(3):
        if not (late := times > 1e11).any():
            break
        times = (times / 1000).zip_with(late.fill_null(False), times)
    return times


def kind_of(cells: pl.Series, commas: str = "") -> str:
    """Say what a column holds: number, category, time, address, id, nested or empty."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
        return "nested"
    if cells.dtype in (pl.Datetime, pl.Date, pl.Time):
        return "time"
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Duration):
        return _kind_of_numbers(to_number(cells)[0].drop_nulls())
    numbers = cells.cast(pl.String).cast(pl.Float64, strict=False)
    if numbers.null_count() == cells.null_count() < len(cells):
        return _kind_of_numbers(numbers.drop_nulls())
    text = _text(cells).drop_nulls()
    if text.is_empty():
        return "empty"
    for kind, pattern in _CONTENT.items():
        # A few cells of another kind are damage, and do not change the column's.
        others = len(text) - text.str.contains(pattern).sum()
        if others <= max(len(text) // 10, len(text) > 2):
            if kind == NUMBER:
                return _kind_of_numbers(to_number(cells, commas)[0].drop_nulls())
            return kind
    return "id" if len(text) >= 50 and text.n_unique() > 0.95 * len(text) else CATEGORY


def _kind_of_numbers(numbers: pl.Series) -> str:
    values = numbers.to_numpy()
    if len(values) < 5:
        return NUMBER
    low, high = values.min(), values.max()
    if any(_EPOCH[0] * unit < low and high < _EPOCH[1] * unit for unit in (1, 1e3, 1e6, 1e9)):
        return "time"
    if len(values) >= 20 and (values == values.round()).all():
        rising = (values[1:] > values[:-1]).all()
        if rising or high - low + 1 == numbers.n_unique() == len(values):
            return "id"
    return NUMBER
