"""A piece of the input, and its conversion from cells to flows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from qaeguard.flows.records import Flows, ReadOptions, Tally, rejection
from qaeguard.flows.schema.connections import connections_of
from qaeguard.flows.schema.labels import parse_labels
from qaeguard.flows.schema.layouts import CASES, NUMBER, TABLE, recognise
from qaeguard.flows.schema.mapping import ColumnMapping
from qaeguard.flows.schema.values import to_category, to_number, to_text, to_time
from qaeguard.labels import NEITHER

# A parser's result: `line` and a column `str(position)` for each column that the mapping uses, and
# the tally of the records that it dropped.
Cells = tuple[pl.DataFrame, Tally]


@dataclass(frozen=True)
class Chunk:
    """Whole records of one file, not yet parsed. It can be pickled and sent to a worker.

    Attributes:
        file: The name that messages and `Flows.identity` give.
        mapping: What each column is.
        options: How to read labels.
        load: Parses the records; None for a chunk without any.
        size: The bytes of the source, compressed if it is, that this chunk accounts for.
        tally: What was counted while the chunk was cut.
    """

    file: str
    mapping: ColumnMapping
    options: ReadOptions
    load: Callable[[], Cells] | None = None
    size: int = 0
    tally: Tally = field(default_factory=Tally)

    def parse(self) -> Flows:
        """Parse the records. Damaged rows are left out, and counted in the result's tally."""
        mapping = self.mapping
        cells, tally = self.load() if self.load else (_no_cells(mapping), Tally())
        seen = cells.height
        cells = _only_flows(cells, mapping)
        tally = self.tally + tally + Tally(read=seen - cells.height, skipped=seen - cells.height)
        features, faults = _features(cells, mapping, self.options)
        identity = _identity(self.file, cells, features, mapping)
        labels, families = self._labels(cells)
        flows = Flows(features, labels, families, identity, mapping.sensor, mapping.left_out)
        if mapping.fields:
            fields = {name: cells[str(column)] for name, column in mapping.fields.items()}
            fields |= {name: identity[name] for name in fields if name in identity.columns}
            expressions = recognise(mapping.header.names).connections
            flows = replace(flows, connections=connections_of(fields, expressions))
        else:
            flows = replace(flows, lacking=f"{self.file} has no times or addresses")
        if faults is not None:
            damaged = faults.is_not_null()
            tally += rejection(self.file, cells["line"].filter(damaged), faults.drop_nulls())
            tally = replace(tally, damage=tuple(sorted(tally.damage, key=lambda d: d.line)))
            flows = flows.take(~damaged.to_numpy())
        sound = len(flows)
        if flows.labels is not None and (flows.labels == NEITHER).any():
            flows = flows.take(flows.labels != NEITHER)
        return replace(flows, tally=tally + Tally(read=sound, unlabelled=sound - len(flows)))

    def _labels(self, cells: pl.DataFrame) -> tuple[np.ndarray | None, pl.Series | None]:
        if self.options.labelled and self.options.file_label is not None:
            labels = np.full(cells.height, self.options.file_label, dtype=np.int8)
            return labels, pl.Series("family", dtype=pl.String).extend_constant(None, cells.height)
        if self.mapping.label is None:
            return None, None
        families = None if self.mapping.family is None else cells[str(self.mapping.family)]
        return parse_labels(cells[str(self.mapping.label)], families, self.options.chosen.benign)


def _no_cells(mapping: ColumnMapping) -> pl.DataFrame:
    return pl.DataFrame(schema={"line": pl.Int64} | {str(c): pl.String for c in mapping.used})


def _only_flows(cells: pl.DataFrame, mapping: ColumnMapping) -> pl.DataFrame:
    """Drop the records that a sensor writes among its flows."""
    if mapping.sensor == "argus" and "proto" in mapping.identity:
        return cells.filter(to_text(cells[str(mapping.identity["proto"])]).ne_missing("man"))
    if mapping.event is not None:
        events = cells[str(mapping.event)]
        if mapping.sensor == "suricata":
            return cells.filter(events == "flow")
        if events.has_nulls():
            return cells.filter(events.is_not_null())
    return cells


def _respelt(spellings: Mapping[str, str], value: str) -> str:
    return spellings.get(value.lower(), value)


def _features(
    cells: pl.DataFrame, mapping: ColumnMapping, options: ReadOptions
) -> tuple[pl.DataFrame, pl.Series | None]:
    """Convert the features, and say for each row what is wrong with it, if any row is wrong."""
    columns, faults = {}, None
    for name, (column, kind) in mapping.features.items():
        values = cells[str(column)]
        if mapping.sensor == "suricata" and name == "duration":
            columns[name] = (to_time(values) - to_time(cells[str(mapping.identity["time"])])).round(
                6
            )
        elif kind == NUMBER:
            columns[name], wrong = to_number(values, mapping.header.commas)
            if wrong is not None:
                shown = values.cast(pl.String).set(~wrong, None).str.head(40)
                shown = shown.str.replace_all(r"\p{C}", "\ufffd")
                fault = f"{name!r} should be a plain number, but is '" + shown + "'"
                faults = fault if faults is None else faults.fill_null(fault)
        else:
            case = CASES.get((mapping.sensor, name), str)
            if mapping.sensor == TABLE.sensor and name in options.spellings:
                case = partial(_respelt, options.spellings[name])
            columns[name] = to_category(values, case=case, escaped=mapping.header.syntax == "zeek")
    features = pl.DataFrame(columns)
    if (
        columns
        and mapping.sensor != TABLE.sensor
        and all(column.has_nulls() for column in features)
    ):
        empty = pl.when(pl.all_horizontal(pl.all().is_null())).then(pl.lit("describes no flow"))
        if (fault := features.select(empty).to_series()).count():
            faults = fault if faults is None else faults.fill_null(fault)
    return features, faults


def _identity(
    file: str, cells: pl.DataFrame, features: pl.DataFrame, mapping: ColumnMapping
) -> pl.DataFrame:
    columns = {"file": pl.Series([file]).new_from_index(0, cells.height), "line": cells["line"]}
    for name, column in mapping.identity.items():
        values = features[name] if name in features.columns else cells[str(column)]
        if values.dtype == pl.String and values.head(8).str.starts_with(" ").any():
            values = values.str.strip_chars()  # A space follows each separator.
        if mapping.sensor == TABLE.sensor:
            columns[name] = to_text(values)
        elif name == "time":
            day_first = mapping.sensor == "cicflowmeter"
            columns[name] = to_time(values, mapping.header.commas, day_first=day_first)
        elif name.endswith("_port"):
            columns[name] = to_number(values, mapping.header.commas)[0].cast(pl.Int32, strict=False)
        else:
            columns[name] = to_text(values)
    return pl.DataFrame(columns)
