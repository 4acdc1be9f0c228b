"""From cells as people and sensors write them to numbers and categories."""

import math
import re
import socket
from collections.abc import Callable, Collection

import polars as pl

from qaeguard.flows.schema.protocols import protocol_number
from qaeguard.missing import MISSING, is_missing

_ESCAPE = re.compile(r"\\[xX]([0-7][0-9a-fA-F])")
_TRUTHS = {"true": "1", "false": "0"}
# What a spreadsheet leaves where a formula gave no number.
FAILED_FORMULAS = ("#div/0!", "#value!", "#num!", "#ref!")
# As nfdump shortens large counts: 2.8 M.
_SCALES = {" K": "e3", " M": "e6", " G": "e9", " T": "e12"}
_TCP_FLAGS = "FSRPAU"

type Checked = tuple[pl.Series, pl.Series | None]


def to_number(cells: pl.Series, commas: str = "", missing: Collection[str] = ()) -> Checked:
    """Convert to finite Float64 or null, with a mask of the cells that are no number, if any.

    Args:
        cells: Of any type.
        commas: What a comma is, as `Header.commas` says.
        missing: Further words that stand for a missing number.
    """
    wrong = None
    if cells.dtype == pl.Float64:
        numbers = cells
    elif cells.dtype == pl.Duration:
        numbers = cells.dt.total_nanoseconds() / 1e9
    elif cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        numbers = cells.cast(pl.Float64)
    else:
        cells = cells.cast(pl.String)
        numbers = plain_numbers(cells, commas)
        if numbers.null_count() > cells.null_count():
            odd = (numbers.is_null() & cells.is_not_null()).arg_true()
            text = cells.gather(odd).str.strip_chars()
            absent = [*MISSING, *FAILED_FORMULAS, *(word.strip().lower() for word in missing)]
            mended = _unusual_numbers(text, commas)
            numbers = numbers.scatter(odd, mended)
            failed = odd.filter(mended.is_null() & ~text.str.to_lowercase().is_in(absent))
            if len(failed):
                wrong = pl.repeat(False, len(cells), eager=True).scatter(failed, True)
    if not math.isfinite(numbers.sum()):
        numbers = numbers.set(~numbers.is_finite().fill_null(True), None)
    return numbers, wrong


def plain_numbers(text: pl.Series, commas: str) -> pl.Series:
    """Convert the cells that are ordinary decimal numbers, and give null for the others."""
    if commas == "decimal":
        text = _ungroup(text, ".", ",").str.replace(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False)


def _ungroup(text: pl.Series, mark: str, point: str) -> pl.Series:
    grouped = text.str.contains(rf"^\s*[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{point}]\d+)?\s*$")
    return text.str.replace_all(f"[{mark}]", "").zip_with(grouped.fill_null(False), text)


def _unusual_numbers(text: pl.Series, commas: str) -> pl.Series:
    numbers = plain_numbers(text, commas)
    if not numbers.has_nulls():  # They were only padded with spaces.
        return numbers
    text = text.str.replace_many(_SCALES).str.to_lowercase()
    text = _ungroup(text, r"\s'’" + ("," if commas == "thousands" else ""), ".")
    # A comma that is not followed by three digits can only be a decimal mark.
    text = text.str.replace(r"^(-?\d+),(\d\d?|\d{4,})$", "${1}.${2}")
    decimal = plain_numbers(text.replace(_TRUTHS).str.replace("−", "-"), commas)
    hexadecimal = text.str.extract("^0x([0-9a-f]+)$").str.to_integer(base=16, strict=False)
    return numbers.fill_null(decimal).fill_null(hexadecimal.cast(pl.Float64))


def to_port(cells: pl.Series, commas: str = "", missing: Collection[str] = ()) -> Checked:
    """Convert as `to_number` does, and also read services' names, such as https."""
    numbers, wrong = to_number(cells, commas, missing)
    if wrong is None:
        return numbers, None
    named = _each_value(to_text(cells).set(~wrong, None), _service_port, pl.Float64)
    wrong &= named.is_null()
    return numbers.fill_null(named), wrong if wrong.any() else None


def _service_port(name: str) -> int | None:
    try:
        return socket.getservbyname(name.strip())
    except OSError, ValueError:
        return None


def to_protocol(cells: pl.Series) -> pl.Series:
    """Convert protocols' names or numbers to Int32, or null."""
    if cells.dtype.is_numeric():
        return cells.cast(pl.UInt8, strict=False).cast(pl.Int32)
    return _each_value(to_text(cells), protocol_number, pl.Int32)


def to_flags(cells: pl.Series) -> pl.Series:
    """Convert TCP flags, as a number or as nfdump's letters such as `...AP.SF`, to Int32."""
    return _each_value(to_text(cells), _flag_bits, pl.Int32)


def _flag_bits(text: str) -> int:
    if found := re.fullmatch(r"(\d{1,4})|0x([0-9a-fA-F]{1,3})", text.strip()):
        return int(found[1]) if found[1] else int(found[2], 16)
    return sum(1 << bit for bit, letter in enumerate(_TCP_FLAGS) if letter in text)


def _each_value(
    text: pl.Series, convert: Callable[[str], int | None], dtype: type[pl.DataType]
) -> pl.Series:
    """Apply a function once to each distinct value."""
    values = text.unique().drop_nulls().to_list()
    converted = pl.Series(text.name, [convert(value) for value in values], dtype)
    return converted.gather(text.cast(pl.Enum(values)).to_physical())


def to_text(cells: pl.Series) -> pl.Series:
    """Convert to String, with whole numbers written as CSV has them: 6, not 6.0."""
    if cells.dtype == pl.String:
        return cells
    if cells.dtype == pl.Duration:
        cells = to_number(cells)[0]
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def to_category(
    cells: pl.Series, *, clean: Callable[[str], str] = str, escaped: bool = False
) -> pl.Series:
    """Convert to String or null, each value trimmed and cleaned; `escaped` undoes Zeek's \\xNN."""
    cells = to_text(cells)
    changes = {}
    for value in cells.unique().drop_nulls().to_list():
        cleaned = None if is_missing(value) else clean(value.strip())
        if escaped and cleaned:
            cleaned = _ESCAPE.sub(lambda code: chr(int(code[1], 16)), cleaned)
        if cleaned != value:
            changes[value] = cleaned
    return cells.replace(changes) if changes else cells
