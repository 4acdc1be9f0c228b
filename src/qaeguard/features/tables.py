"""Users' tables, as frames whose columns are all Float64 or String."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from qaeguard.errors import InputError
from qaeguard.missing import MISSING


def _from_pandas(name: str, column: Any) -> pl.Series:
    if column.dtype.kind in "biuf":
        return pl.Series(name, column.to_numpy(np.float64, na_value=np.nan), nan_to_null=True)
    if column.dtype.kind in "mM":
        raise InputError(f"column {name!r} holds times; leave it out, or give it as a number")
    codes, values = column.factorize()
    distinct = list(values)
    numeric = column.dtype == object and not any(isinstance(value, str) for value in distinct)
    convert, dtype = (float, pl.Float64) if numeric else (str, pl.String)
    return pl.Series(name, [*map(convert, distinct), None], dtype).gather(codes)


def as_frame(table: Any) -> pl.DataFrame:
    """Return a polars or pandas frame, or a matrix with the columns x0, x1, …, in polars."""
    if isinstance(table, pl.DataFrame):
        return table
    if hasattr(table, "columns"):
        return pl.DataFrame([_from_pandas(str(name), column) for name, column in table.items()])
    matrix = np.asarray(table, np.float64)
    if matrix.ndim != 2:
        raise InputError(f"features must be a table of rows and columns, got shape {matrix.shape}")
    columns = {f"x{place}": column for place, column in enumerate(matrix.T)}
    return pl.DataFrame(columns, nan_to_null=True)


def _kind(series: pl.Series) -> str:
    if series.dtype.is_numeric() or series.dtype in (pl.Boolean, pl.Null):
        return "number"
    if series.dtype in (pl.String, pl.Categorical, pl.Enum):
        return "category"
    raise InputError(f"column {series.name!r} is {series.dtype}, but features are numbers or text")


def _trimmed(text: pl.Series, missing: Sequence[str]) -> pl.Series:
    """Drop the spaces around each text, and give null for the `missing` ones."""
    text = text.str.strip_chars()
    return text.set(text.str.to_lowercase().is_in(missing).fill_null(False), None)


def _for_training(series: pl.Series, missing: Sequence[str]) -> pl.Series:
    """Convert a column to its own kind. Numbers among marks such as "-" are numbers."""
    series = _convert(series, _kind(series), missing)
    if series.dtype != pl.String:
        return series
    values = series.unique().drop_nulls()
    trimmed = _trimmed(values, missing)
    if trimmed.equals(values):
        return series
    numbers = trimmed.cast(pl.Float64, strict=False)
    if 0 < numbers.null_count() == trimmed.null_count() < len(values):
        return _convert(series, "number", missing)
    return series.replace(values, trimmed)


def _convert(series: pl.Series, kind: str, missing: Sequence[str]) -> pl.Series:
    wanted = pl.Float64 if kind == "number" else pl.String
    if series.dtype == wanted:
        return series
    if _kind(series) == kind:
        return series.cast(wanted)
    if kind == "category":
        return series.cast(pl.Float64).fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    text = _trimmed(series.cast(pl.String), missing)
    numbers = text.cast(pl.Float64, strict=False)
    if len(wrong := text.filter(numbers.is_null()).drop_nulls()):
        raise InputError(f"column {series.name!r} should hold numbers, but has {wrong[0]!r}")
    return numbers


def conform(
    table: Any, kinds: Mapping[str, str] | None = None, missing: Sequence[str] = MISSING
) -> pl.DataFrame:
    """Return the columns that `kinds` names, in its order and of its kinds; by default, all."""
    if isinstance(table, pl.LazyFrame):
        raise InputError("features are a LazyFrame; collect it first")
    if kinds is not None and hasattr(table, "columns"):
        names = {str(name): name for name in table.columns}
        if absent := [name for name in kinds if name not in names]:
            shown = ", ".join(map(repr, absent[:8])) + ", …" * (len(absent) > 8)
            raise InputError(f"the model needs columns that these flows lack: {shown}")
        if list(names) != list(kinds):
            table = table[[names[name] for name in kinds]]
    frame = as_frame(table)
    if kinds is None:
        return pl.DataFrame({series.name: _for_training(series, missing) for series in frame})
    if frame.width != len(kinds):
        raise InputError(f"the model has {len(kinds)} features, got {frame.width} columns")
    columns = zip(frame, kinds.items(), strict=True)
    return pl.DataFrame({name: _convert(series, kind, missing) for series, (name, kind) in columns})
