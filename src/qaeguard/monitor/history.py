"""The hunter, kept in the state: an occasional snapshot, and a journal of its input since.

A hunter is deterministic, so the two give it back exactly. A snapshot is too large to write
with every alert, and the journal keeps an alert from waiting for one.
"""

import io
import json
import os
from collections.abc import Iterator, Sequence
from compression import zstd
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, cast

import numpy as np
from numpy.lib.recfunctions import require_fields

from qaeguard.hosts.home import Home
from qaeguard.hosts.hunter import Hunter
from qaeguard.hosts.incidents import Update
from qaeguard.hosts.names import Sighting
from qaeguard.hosts.packing import FLOW
from qaeguard.hosts.rules import Rule, Rules
from qaeguard.jobs.hunting import learn
from qaeguard.jobs.inputs import Inputs
from qaeguard.monitor.state import State

# A snapshot is due when the journal has this many bytes, or twice the last snapshot's.
MIN_JOURNAL = 32 << 20
_MIN_ENTRY = 4096  # A smaller entry counts as this many bytes, since each takes time to replay.
_PART = 2 << 20  # The bytes of a snapshot that are written in one step.
_REPLAYED = 4 << 20  # The bytes of flows that are replayed at a time.
_SEALED = 1 << 20  # The bytes of flows that are worth compressing before a save.
_REMOVED = 16  # The old entries that are removed in one step.
_FAST = 1  # Zstandard's level.
# A journal entry starts with its kind.
_FLOWS, _RULES, _NAMES, _SILENCE = b"F", b"R", b"N", b"S"


class History:
    """A hunter, all of whose input is saved with the position.

    Attributes:
        hunter: read it freely, but change it only through this class.
        baseline: the paths that it learnt from; None until it has seen a baseline or a flow.
        unsaved: the bytes of input since the last `save`.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self._flows: list[np.ndarray] = []
        self._pending: list[Future[tuple[bytes, int]]] = []
        self._aside = ThreadPoolExecutor(1)
        self._snapshotting: Iterator[None] | None = None
        self.unsaved = self._journal_size = self._snapshot_size = 0
        with state.transaction(), state.decoding():
            # The snapshot's parts have the ids after `start`, through `end`.
            facts = state.load("history")
            saved = facts.get("snapshot", {"start": 0, "end": 0, "rules": []})
            parts = state.entries("snapshot", saved["start"], saved["end"])
            journal = state.entries("journal", saved["start"])
            self._end, rules = saved["end"], _rules_of(saved["rules"])
            self.baseline: list[str] | None = facts.get("baseline")
            if self._end and parts[-1][0] != self._end:
                raise ValueError("a part of the snapshot is missing")
        if not parts:
            self.hunter = Hunter(rules)
        else:
            packed = io.BytesIO(b"".join(content for _, content in parts))
            with zstd.open(packed) as stream:
                self.hunter = Hunter.restore(cast(IO[bytes], stream), rules)
                self._snapshot_size = stream.tell()
        with state.decoding():
            self._replay([content for _, content in journal])

    def _replay(self, journal: list[bytes]) -> None:
        hunter, held, size = self.hunter, [], 0
        for at, entry in enumerate(journal, 1):
            kind, content = entry[:1], zstd.decompress(entry[1:])
            self._journal_size += max(len(content), _MIN_ENTRY)
            if kind == _RULES:
                hunter.rules = _rules_of(json.loads(content))
            elif kind == _NAMES:
                hunter.name(json.loads(content))
            elif kind == _SILENCE:
                hunter.advance(json.loads(content))
            else:
                flows = np.load(io.BytesIO(content), allow_pickle=False)
                held.append(flows if flows.dtype == FLOW else require_fields(flows, FLOW))
                size += len(content)
                if size >= _REPLAYED or at == len(journal) or not journal[at].startswith(_FLOWS):
                    hunter.observe(np.concatenate(held))
                    held, size = [], 0

    def learn(self, baseline: Inputs, home: Home) -> None:
        """Give a new hunter its baseline, and save it."""
        learn(self.hunter, baseline, home)
        self.baseline = [os.fspath(path) for path in baseline.paths]
        with self._state.transaction():
            self._state.store({("history", "baseline"): self.baseline})
            self.checkpoint()

    def observe(self, flows: np.ndarray) -> list[Update]:
        """Give the hunter the next packed flows."""
        self._note(_FLOWS, flows)
        self.baseline = self.baseline or []
        return self.hunter.observe(flows)

    def advance(self, seconds: float) -> list[Update]:
        """Tell the hunter for how long no flow has come."""
        self._note(_SILENCE, json.dumps(seconds).encode())
        return self.hunter.advance(seconds)

    def name(self, sightings: Sequence[Sighting]) -> None:
        """Tell the hunter the names of addresses."""
        if sightings:
            self._note(_NAMES, json.dumps(sightings).encode())
            self.hunter.name(sightings)

    def obey(self, rules: Rules) -> None:
        """Give the hunter its rules."""
        if rules != self.hunter.rules:
            self._note(_RULES, json.dumps(_tables_of(rules)).encode())
            self.hunter.rules = rules

    def _note(self, kind: bytes, content: np.ndarray | bytes) -> None:
        if self._state.path is None:
            return
        self.unsaved += memoryview(content).nbytes
        if isinstance(content, bytes):
            self._seal()
            self._pending.append(self._aside.submit(_entry, kind, content))
            return
        self._flows.append(content)
        if sum(flows.nbytes for flows in self._flows) >= _SEALED:
            self._seal()

    def _seal(self) -> None:
        """Make one entry of the latest flows. It is compressed while the hunter goes on."""
        if flows := self._flows:
            self._flows = []
            self._pending.append(self._aside.submit(_flows_entry, flows))

    def save(self) -> None:
        """Add the input so far to the journal, in the transaction that saves the position."""
        self._seal()
        for pending in self._pending:
            entry, size = pending.result()
            if entry.startswith(_FLOWS):
                self._state.store({("history", "baseline"): self.baseline})
            self._state.append("journal", entry)
            self._journal_size += max(size, _MIN_ENTRY)
        self._pending, self.unsaved = [], 0

    def compact(self) -> bool:
        """Take one short step toward a new snapshot if one is due, and tell whether more follow."""
        due = self._journal_size >= max(MIN_JOURNAL, 2 * self._snapshot_size)
        if due and self._snapshotting is None and not (self._pending or self._flows):
            self._snapshotting = self._write_snapshot()
        if self._snapshotting and next(self._snapshotting, True):
            self._snapshotting = None
        return self._snapshotting is not None

    def checkpoint(self) -> None:
        """Replace the journal with a snapshot now. Save the position first."""
        if self._state.path is not None:
            self._snapshotting = None
            for _ in self._write_snapshot():
                pass

    def _write_snapshot(self) -> Iterator[None]:
        """Write a snapshot in steps. Until the last, the old one and the journal stand."""
        state, rules = self._state, _tables_of(self.hunter.rules or Rules())
        # A plain copy of full tables would not fit in memory beside them.
        with zstd.open(packed := io.BytesIO(), "wb", level=_FAST) as stream:
            self.hunter.save(cast(IO[bytes], stream))
            self._journal_size, self._snapshot_size = 0, stream.tell()
        state.remove("snapshot", after=self._end)  # What a kill left of another.
        ids = []
        packed.seek(0)
        while part := packed.read(_PART):
            ids.append(state.append("snapshot", part))
            yield
        packed.close()
        start, self._end = ids[0] - 1, ids[-1]
        state.store({("history", "snapshot"): {"start": start, "end": self._end, "rules": rules}})
        for queue in ("snapshot", "journal"):
            while state.remove(queue, through=start, limit=_REMOVED):
                yield

    @property
    def compacted(self) -> bool:
        """Whether the snapshot alone holds all that was saved."""
        return self._journal_size == 0 and self._snapshotting is None


def _entry(kind: bytes, content: bytes) -> tuple[bytes, int]:
    """Return a journal entry, and its size before compression."""
    return kind + zstd.compress(content, _FAST), len(content)


def _flows_entry(flows: list[np.ndarray]) -> tuple[bytes, int]:
    np.save(buffer := io.BytesIO(), np.concatenate(flows), allow_pickle=False)
    return _entry(_FLOWS, buffer.getvalue())


def _tables_of(rules: Rules) -> list[dict[str, object]]:
    tables = [rule.to_table() for rule in rules.rules]
    return [t | {"until": t["until"].isoformat()} if "until" in t else t for t in tables]


def _rules_of(tables: list[dict[str, object]]) -> Rules:
    return Rules(tuple(map(Rule.from_table, tables)))
