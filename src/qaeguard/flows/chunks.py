"""A piece of the input, and the steps from its records to flows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from qaeguard.flows.records import Flows, ReadOptions, Tally, rejection
from qaeguard.flows.schema.conversion import Conversion
from qaeguard.flows.schema.labels import parse_labels
from qaeguard.flows.schema.mapping import ColumnMapping
from qaeguard.flows.schema.summaries import without_summaries
from qaeguard.flows.schema.values import to_text
from qaeguard.labels import BENIGN, NEITHER

# A parser's result, and the tally of the records that it dropped. The frame has `line`, a column
# `str(position)` for each column that the mapping uses, and the column `undecoded` if some bytes
# of the chunk were not text.
Cells = tuple[pl.DataFrame, Tally]


@dataclass(frozen=True)
class Chunk:
    """Whole records of one file, not yet parsed. It can be pickled and sent to a worker.

    Attributes:
        file: The name that messages and `Flows.identity` give.
        mapping: What each column is.
        options: How to read it.
        load: Parses the records for a mapping; None for a chunk without any.
        size: The bytes of the source, compressed if it is, that this chunk accounts for.
        tally: What was counted while the chunk was cut.
        flows: Its flows, in place of `load`, if they had to be parsed before it was handed out.
    """

    file: str
    mapping: ColumnMapping
    options: ReadOptions
    load: Callable[[ColumnMapping], Cells] | None = None
    size: int = 0
    tally: Tally = field(default_factory=Tally)
    flows: Flows | None = None

    def parse(self) -> Flows:
        """Parse the records. Damaged rows are left out, and counted in the result's tally."""
        if self.flows is not None:
            return replace(self.flows, tally=self.tally + self.flows.tally)
        return self.convert(*self.cells())

    def parsed(self, flows: Flows) -> Chunk:
        """Give a chunk in the place of this one, which holds `flows` and their tally alone."""
        return replace(self, load=None, tally=Tally(), flows=flows)

    def cells(self) -> Cells:
        """Parse the records that are flows, and count the others."""
        mapping = self.mapping
        if self.load is None:
            schema = {"line": pl.Int64} | {str(column): pl.String for column in mapping.used}
            return pl.DataFrame(schema=schema), self.tally
        cells, tally = self.load(mapping)
        seen = cells.height
        for name, column in mapping.tested.items():
            test = mapping.layout.is_flow.get(name, pl.col(name).is_not_null())
            passed = to_text(cells[str(column)]).to_frame(name).select(test).to_series()
            cells = cells if passed.all(ignore_nulls=False) else cells.filter(passed)
        if mapping.header.syntax == "csv":
            cells = without_summaries(cells)
        skipped = seen - cells.height
        return cells, self.tally + tally + Tally(read=skipped, skipped=skipped)

    def convert(self, cells: pl.DataFrame, tally: Tally) -> Flows:
        """Turn the result of `cells` into flows."""
        mapping = self.mapping
        conversion = Conversion(self.file, cells, mapping, self.options)
        features, identity = conversion.features(), conversion.identity()
        if not self.options.features or mapping.layout.by_connection:
            connections, _ = conversion.connected()
            if connections is not None and mapping.fields.keys() >= {"time", "src_ip"}:
                conversion.reject_empty(connections.select("time", "src_ip", "dest_ip"))
        labels, families, seen = self.labels(cells)
        tally += Tally(notes=tuple(conversion.notes), labels=frozenset(seen))
        flows = Flows(
            features,
            labels,
            families,
            identity,
            mapping.sensor,
            mapping.left_out,
            connect=conversion.connected,
        )
        if (faults := conversion.faults) is not None:
            damaged = faults.is_not_null()
            tally += rejection(self.file, cells["line"].filter(damaged), faults.drop_nulls())
            tally = replace(tally, damage=tuple(sorted(tally.damage, key=lambda d: d.line)))
            flows = flows.take(~damaged.to_numpy())
        tally += Tally(read=len(flows))
        # A NetFlow record's class counts only once it is part of a connection.
        return replace(flows, tally=tally) if mapping.pairs else self.counted(flows, tally)

    def counted(self, flows: Flows, tally: Tally) -> Flows:
        """Give flows their tally, in which those of neither class are counted and left out."""
        if flows.labels is None:
            return replace(flows, tally=tally)
        neither = int((flows.labels == NEITHER).sum())
        if neither and not self.options.keep_neither:
            flows = flows.take(flows.labels != NEITHER)
        return replace(flows, tally=tally + Tally(unlabelled=neither))

    def labels(self, cells: pl.DataFrame) -> tuple[np.ndarray | None, pl.Series | None, list[str]]:
        """Give each row's class and family, and the distinct labels."""
        mapping, given, benign = self.mapping, self.options.file_label, self.options.chosen.benign
        if self.options.labelled and given is not None:
            families = pl.Series("family", dtype=pl.String).extend_constant(None, cells.height)
            seen = [*benign, "benign"][:1] if given == BENIGN else []
            return np.full(cells.height, given, dtype=np.int8), families, seen
        if mapping.label is None:
            return None, None, []
        named = None if mapping.family is None else cells[str(mapping.family)]
        return parse_labels(cells[str(mapping.label)], named, benign)
