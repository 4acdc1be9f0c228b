"""Context across flows: the memory of a site, and the columns that it gives each flow."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from qaeguard.hosts import services
from qaeguard.hosts.clock import STEP_BACK
from qaeguard.hosts.columns import NAMES
from qaeguard.hosts.enrichment import EPOCH, MEMORY, PROBATION, enrich
from qaeguard.hosts.records import MAX_CONVERSATIONS, NOTE, Memory, new_memory
from qaeguard.hosts.table import Table, find, rows_in_use
from qaeguard.quantum.jit import kernel, routine

# Rows at a time. Their columns stay in the processor's cache, evenly if this is no power of two.
_BATCH = 8200


class Batch(NamedTuple):
    """Flows with their context. The arrays are written over by the next batch."""

    flows: np.ndarray
    columns: np.ndarray
    notes: np.ndarray


@routine
def _distrust(table: Table, key: np.uint64, moment: float, trusted_before: float) -> None:
    row = find(table, key)
    record = table.rows[row]
    if row and record.first <= moment and record.trusted >= trusted_before:
        record.trusted = moment + MEMORY


@kernel
def _quarantine(notes: np.ndarray, rows: np.ndarray, memory: Memory) -> None:
    trusted_before = memory.site[0].trusted_before
    for row in rows:
        note = notes[row]
        _distrust(memory.conversations, note.conversation, note.moment, trusted_before)
        _distrust(memory.pairs, note.pair, note.moment, trusted_before)


class Context:
    """Takes a site's flows in the order of their log, in batches of any size."""

    def __init__(self, conversations: int = MAX_CONVERSATIONS) -> None:
        self.memory = new_memory(conversations)
        self.site = self.memory.site[0]
        self._ports = services.port_table()
        self._columns, self._notes = np.empty((len(NAMES), _BATCH)), np.zeros(_BATCH, NOTE)

    @property
    def moment(self) -> float:
        """The present moment of the clock."""
        return float(self.site["clock"]["now"] + self.site["clock"]["offset"])

    def batches(self, flows: np.ndarray) -> Iterator[Batch]:
        """Yield packed flows with their context. Quarantine rows before taking the next batch."""
        flows, site = np.require(flows, requirements=("C", "A", "W")), self.site
        while len(flows):
            count = enrich(flows[:_BATCH], self.memory, self._ports, self._columns, self._notes)
            yield Batch(flows[:count], self._columns[:, :count], self._notes[:count])
            flows = flows[count:]
            if site["clock"]["started"] and self.moment >= site["epoch_end"]:
                start = self.moment // EPOCH * EPOCH
                site["epoch_end"] = start + EPOCH
                site["trusted_before"] = max(site["trusted_before"], start - PROBATION)

    def columns(self, flows: np.ndarray) -> pl.DataFrame:
        """Return the context of packed flows, with null where a value does not exist."""
        parts = [batch.columns.copy() for batch in self.batches(flows)]
        columns = np.concatenate([self._columns[:, :0], *parts], axis=1)
        return pl.DataFrame(dict(zip(NAMES, columns, strict=True)), nan_to_null=True)

    def quarantine(self, batch: Batch, rows: np.ndarray) -> None:
        """Keep the peers and conversations of some rows from joining the baseline."""
        _quarantine(batch.notes, rows, self.memory)

    def end_baseline(self) -> None:
        """Trust all that is not in quarantine, and count from zero."""
        site, clock = self.site, self.site["clock"]
        if not clock["started"]:
            return
        # Every flow so far counted at a moment before this one.
        latest = rows_in_use(self.memory.hosts)["last"].max(initial=self.moment)
        clock["offset"] += latest + 1 - self.moment
        site["baseline_end"] = site["trusted_before"] = latest + 0.5
        clock["behind"] = STEP_BACK - 1  # The log may be older than its baseline.
        site["scopes"] = site["hosts"] = site["first_time"] = site["last_time"] = 0
        hosts = rows_in_use(self.memory.hosts)
        hosts["usual"] = hosts["seen"]
        for name in ("seen", "inbound", "probes", "last_time", "hour"):
            hosts[name] = 0
