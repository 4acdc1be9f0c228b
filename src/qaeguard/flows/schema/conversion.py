"""From a chunk's cells to its features, identity and connections, as a mapping directs."""

import re
from collections.abc import Iterable
from functools import cached_property

import polars as pl

from qaeguard.choices import DAY_FIRST, MONTH_FIRST
from qaeguard.errors import InputError
from qaeguard.flows.records import Connected, ReadOptions
from qaeguard.flows.schema import values
from qaeguard.flows.schema.connections import connections_of, described
from qaeguard.flows.schema.header import shown
from qaeguard.flows.schema.layout import (
    CATEGORY,
    ENDPOINTS,
    FLAGS,
    NUMBER,
    PORT,
    PROTOCOL,
    TEXT,
    TIME,
    field_kind,
    fields_in,
)
from qaeguard.flows.schema.mapping import FIELD_CHOICES, ColumnMapping
from qaeguard.flows.schema.times import DAY_AND_MONTH, TIME_OF_DAY, to_time

_NEEDED = {"time": "times", "src_ip": "source addresses", "dest_ip": "destination addresses"}
# What hosts are judged by, under a name that is known, and the fields that can give it.
_MEASURES = {
    "duration": ("duration", "duration_ms"),
    "bytes_sent": ("src_bytes", "src_packets"),
    "bytes_received": ("dest_bytes", "dest_packets"),
}
# Fewer rows than this, all with unreadable times, may only be damaged.
_ENOUGH_ROWS = 20


class Conversion:
    """Converts each column once, when it is first needed.

    Attributes:
        faults: For each row, what was wrong with a number converted so far; None if nothing was.
        notes: What a user should know about the times converted so far.
    """

    def __init__(
        self, file: str, cells: pl.DataFrame, mapping: ColumnMapping, options: ReadOptions
    ) -> None:
        self._file, self._cells, self._mapping = file, cells, mapping
        self._options, self._choices, self._layout = options, options.chosen, mapping.layout
        self._converted: dict[tuple[int, str], pl.Series] = {}
        self._timeless: str | None = None
        self.faults: pl.Series | None = None
        self.notes: list[str] = []

    def features(self) -> pl.DataFrame:
        """Give the features, as Float64 and String."""
        layout, columns = self._layout, {}
        for name, (column, kind) in self._mapping.features.items():
            if column is None:
                cells = self._computed(name)
                columns[name] = (
                    values.to_number(cells)[0] if kind == NUMBER else values.to_text(cells)
                )
            elif kind == NUMBER:
                is_port = field_kind(name) == PORT and not layout.is_table
                columns[name] = self._column(column, PORT if is_port else NUMBER, name)
            else:
                columns[name] = self._category(name, column)
        features = pl.DataFrame(columns)
        if not layout.is_table:
            self.reject_empty(features)
        return features

    def identity(self) -> pl.DataFrame:
        """Give `file`, `line`, and the columns that identify a flow."""
        cells, mapping, layout = self._cells, self._mapping, self._layout
        columns = {"file": pl.Series([self._file]).new_from_index(0, cells.height)}
        columns["line"] = cells["line"]
        if layout.by_connection:
            columns |= self._described.select(ENDPOINTS).to_dict()
        for name, column in mapping.identity.items():
            if name == "proto" and name in mapping.features:
                columns[name] = self._category(name, column)
            elif not layout.is_table and field_kind(name) in (TIME, PORT):
                columns[name] = self._column(column, field_kind(name))
            else:
                columns[name] = self._column(column, TEXT)
        for name, correction in layout.identity.items():
            if name in columns and mapping.fields.keys() >= set(fields_in([correction])):
                corrected = self._evaluate(correction)
                if corrected.count():
                    columns[name] = corrected.fill_null(columns[name])
        if not layout.is_table:
            ports = columns.keys() & {"src_port", "dest_port"}
            columns |= {name: columns[name].cast(pl.Int32, strict=False) for name in ports}
        if mapping.pairs:
            columns["tcp_flags"] = self._fields(["tcp_flags"]).to_series()
        return pl.DataFrame(columns)

    def connected(self) -> Connected:
        """Give the canonical columns, if there are times or addresses, and what they lack."""
        fields = self._mapping.fields.keys()
        has = {name: not fields.isdisjoint(self._inputs(name)) for name in _NEEDED}
        connections = self._connections if any(has.values()) else None
        if absent := [name for name in _NEEDED if not has[name]]:
            what = ", ".join(_NEEDED[name] for name in absent)
            what = " or ".join(what.rsplit(", ", 1))
            flags = ", ".join("--" + FIELD_CHOICES[name].replace("_", "-") for name in absent)
            advice = f"; if a column holds them, name it with {flags}" * bool(
                self._layout.connections
            )
            return connections, f"{self._file} has no {what}{advice}"
        if self._layout.is_table and not self._options.features:
            self.notes += self._unmeasured()
        return connections, self._timeless

    def _unmeasured(self) -> list[str]:
        """Say what a table lacks by which hosts are judged, since it may have another name."""
        fields = self._mapping.fields.keys()
        absent = [name for name, sources in _MEASURES.items() if fields.isdisjoint(sources)]
        if not absent:
            return []
        return [
            f"{self._file} has no column for {' or '.join(absent)}, so incidents may be missed or "
            "invented; if it holds that under another name, rename the column"
        ]

    def reject_empty(self, frame: pl.DataFrame) -> None:
        """Find fault with the rows in which the frame has no value at all."""
        if frame.width and all(column.has_nulls() for column in frame):
            empty = pl.when(pl.all_horizontal(pl.all().is_null())).then(pl.lit("describes no flow"))
            if (fault := frame.select(empty).to_series()).count():
                self._add_fault(fault)

    def _inputs(self, name: str) -> list[str]:
        """List the fields from which a time or an address can come."""
        expression = self._layout.connections.get(name)
        inputs = [] if expression is None else fields_in([expression])
        return [field for field in inputs if field_kind(field) == field_kind(name)]

    @cached_property
    def _connections(self) -> pl.DataFrame:
        expressions = self._layout.connections
        return connections_of(self._fields(fields_in(expressions.values())), expressions)

    @cached_property
    def _described(self) -> pl.DataFrame:
        return described(self._connections)

    def _computed(self, name: str) -> pl.Series:
        if self._layout.by_connection:
            return self._described[name]
        return self._evaluate(self._layout.derived[name])

    def _evaluate(self, expression: pl.Expr) -> pl.Series:
        return self._fields(fields_in([expression])).select(expression).to_series()

    def _fields(self, names: Iterable[str]) -> pl.DataFrame:
        """Convert the named fields; those that the file lacks are null."""
        mapping, columns = self._mapping, {}
        for name in names:
            kind = field_kind(name)
            rate = self._sampling_rate() if name == "sampling_rate" else None
            if name in mapping.fields and rate is None:
                checked = self._layout.by_connection or not self._options.features
                checked &= not self._layout.is_table
                columns[name] = self._column(mapping.fields[name], kind, name if checked else None)
            else:
                dtype = {TEXT: pl.String, PROTOCOL: pl.Int32, FLAGS: pl.Int32}.get(kind, pl.Float64)
                columns[name] = pl.Series([rate], dtype=dtype).new_from_index(0, self._cells.height)
        return pl.DataFrame(columns)

    def _sampling_rate(self) -> int | None:
        """The rate that the user gives overrules the records', which overrule a model's."""
        stated = "sampling_rate" in self._mapping.fields
        return (self._options.choices if stated else self._choices).sampling_rate

    def _column(self, column: int, kind: str, checked_as: str | None = None) -> pl.Series:
        """Convert a column. With a name to check it under, text in place of a number is a fault."""
        if (column, kind) not in self._converted:
            self._converted[column, kind] = self._convert(column, kind, checked_as)
        return self._converted[column, kind]

    def _convert(self, column: int, kind: str, checked_as: str | None) -> pl.Series:
        cells = self._cells[str(column)]
        if kind == TIME:
            return self._times(cells, column)
        if kind == PROTOCOL:
            return values.to_protocol(cells)
        if kind == FLAGS:
            return values.to_flags(cells)
        if kind == TEXT:
            text = values.to_text(cells)
            padded = self._mapping.header.syntax in ("csv", "arff") and _is_padded(text)
            return self._decoded(text.str.strip_chars() if padded else text, column)
        convert = values.to_port if kind == PORT else values.to_number
        numbers, wrong = convert(cells, self._mapping.header.commas, self._choices.missing)
        if wrong is not None and checked_as:
            text = cells.cast(pl.String).set(~wrong, None).str.head(40)
            text = text.str.replace_all(r"\p{C}", "\ufffd")
            self._add_fault(f"{checked_as!r} should be a plain number, but is '" + text + "'")
        return numbers

    def _category(self, name: str, column: int) -> pl.Series:
        if (column, CATEGORY) not in self._converted:
            clean = self._layout.cleaning.get(name, str)
            if name == "service" and name in self._layout.cleaning and self._choices.legacy:
                clean = str.lower
            escaped = self._mapping.header.syntax == "zeek"
            text = values.to_category(self._cells[str(column)], clean=clean, escaped=escaped)
            self._converted[column, CATEGORY] = self._decoded(text, column)
        return self._converted[column, CATEGORY]

    def _decoded(self, text: pl.Series, column: int) -> pl.Series:
        """Refuse a table's text if bytes that are not UTF-8 have made different words alike."""
        if "undecoded" not in self._cells.columns or not self._layout.is_table:
            return text
        spoilt = text.str.contains("\ufffd", literal=True).arg_true()
        if len(spoilt) and not self._choices.legacy:
            line, name = self._cells["line"][spoilt[0]], self._mapping.header.names[column]
            raise undecoded(
                f"{self._file}, line {line}: {shown(name)!r}", self._choices.text_encoding
            )
        return text

    def _add_fault(self, fault: pl.Series) -> None:
        self.faults = fault if self.faults is None else self.faults.fill_null(fault)

    def _times(self, cells: pl.Series, column: int) -> pl.Series:
        header = self._mapping.header
        if column in header.day_numbers:
            self._timeless = (
                f"{self._file} has times that look like a spreadsheet's numbers of days; save them "
                "as dates, or as seconds since 1970"
            )
            self.notes.append(self._timeless)
            return pl.repeat(None, len(cells), dtype=pl.Float64, eager=True)
        cells = self._with_dates(cells, column)
        times = to_time(cells, header.commas, self._date_order)
        if column != self._mapping.fields.get("time") or times.null_count() == cells.null_count():
            return times
        unread = values.to_category(cells.filter(times.is_null())).drop_nulls()
        if unread.is_empty():
            return times
        if unread.str.contains(TIME_OF_DAY).all():
            problem = f"has times of day without a date; {self._layout.time_advice}"
        elif not self._date_order and DAY_AND_MONTH.match(unread[0]):
            problem = (
                f"does not show whether dates such as {header.date or 'its own'} start with the "
                f"day or the month; give --date-order {DAY_FIRST} or --date-order {MONTH_FIRST}"
            )
        else:
            problem = f"has times in {shown(header.names[column])!r} that cannot be read"
            if times.count() or len(unread) < _ENOUGH_ROWS:
                self.notes.append(f"{self._file} {problem}")
                return times
        self._timeless = f"{self._file} {problem}"
        self.notes.append(self._timeless)
        return times

    def _with_dates(self, cells: pl.Series, column: int) -> pl.Series:
        """Put a table's column of dates before its times of day."""
        fields = self._mapping.fields
        if "date" not in fields or column != fields["time"] or cells.dtype != pl.String:
            return cells
        dated = self._column(fields["date"], TEXT) + " " + cells.str.strip_chars()
        return dated.zip_with(cells.str.contains(TIME_OF_DAY).fill_null(False), cells)

    @cached_property
    def _date_order(self) -> str:
        header, own_dates = self._mapping.header, self._layout.own_dates
        order = self._options.choices.date_order or header.date_order or self._choices.date_order
        if not order and own_dates and re.fullmatch(own_dates, header.date):
            self.notes.append(
                f"{self._file} is read day first, as its sensor writes dates; if {header.date} "
                f"starts with the month, give --date-order {MONTH_FIRST}"
            )
            return DAY_FIRST
        return order or ""


def undecoded(where: str, encoding: str | None) -> InputError:
    """Make the error for text that is not in the expected encoding."""
    return InputError(
        f"{where} is not {encoding or 'UTF-8'} text; name the encoding with --text-encoding "
        "(Excel on Windows writes cp1252 in Western Europe and the Americas)"
    )


def _is_padded(text: pl.Series) -> bool:
    """Tell whether a space follows each separator, or a column was aligned with spaces."""
    return any(cell != cell.strip() for cell in text.head(8).to_list() if cell)
