"""What reading takes and gives: options, flows, and the count of every row."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from qaeguard.choices import Choices
from qaeguard.errors import InputError
from qaeguard.labels import BENIGN, meaning

# Damaged rows are all counted; this many are also described.
MAX_DAMAGE = 100
_MAX_LABELS = 100

# The canonical columns, if there are any, and a sentence on what they lack, if anything.
type Connected = tuple[pl.DataFrame | None, str | None]


class NotFlowsError(InputError):
    """A file holds something other than flows. Among other files, it is passed over."""


class OtherLogError(NotFlowsError):
    """A file is one of Zeek's other logs, which a shell's `*` brings along with the conn logs."""

    def __init__(self, file: str, interim: bool = False) -> None:
        super().__init__(file, interim)

    def __str__(self) -> str:
        file, interim = self.args
        if interim:
            return f"{file} reports open connections, which the conn log has once they end"
        return f"{file} is a Zeek log, but not a conn log"


@dataclass(frozen=True)
class ReadOptions:
    """How to read flows.

    Attributes:
        choices: What the user said. The columns that it names must exist.
        remembered: What the user said when the model was trained; `choices` overrule it.
        features: If false, read only `Flows.connections`, and let sensors be mixed.
        file_label: 0 or 1 gives every row that label, whatever the file says.
        labelled: Parse labels, and leave out rows of neither class. If false, keep every row.
        keep_neither: Keep the rows of neither class, with the label -1. They still count as
            unlabelled.
        expect: A model's sensor (None accepts any) and its features, each "number" or "category".
        guessing: Also parse the columns whose roles rest on their values, so that they can be
            examined.
        kinds: What columns hold in all their rows, where that is known.
        keys: The keys that a JSON table has only after its first rows.
    """

    choices: Choices = field(default_factory=Choices)
    remembered: Choices = field(default_factory=Choices)
    features: bool = True
    file_label: int | None = None
    labelled: bool = True
    keep_neither: bool = False
    expect: tuple[str | None, Mapping[str, str]] | None = None
    guessing: bool = False
    kinds: Mapping[str, str] = field(default_factory=dict)
    keys: tuple[str, ...] = ()

    @cached_property
    def chosen(self) -> Choices:
        """The choices in force."""
        return self.choices.over(self.remembered)

    def fixed_by(self, sensor: str, types: Mapping[str, str]) -> ReadOptions:
        """Expect the first rows' sensor and features from now on, unless others are expected."""
        return replace(self, expect=(sensor, types)) if self.features and not self.expect else self


@dataclass(frozen=True)
class Damage:
    """A row that could not be read. Lines count from 1."""

    file: str
    line: int
    reason: str

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.reason}"


@dataclass(frozen=True)
class Tally:
    """Where the rows went: read = kept + rejected + skipped + unlabelled + joined. Tallies add.

    Attributes:
        read: Every record seen. Headers and blank lines are not records.
        rejected: Damaged rows.
        skipped: Records that are not flows, such as Suricata's other events.
        unlabelled: Rows left out because their label means neither class.
        damage: The first `MAX_DAMAGE` of the rejected rows.
        notes: One sentence for each file that was passed over, and each doubt about the others.
        joined: NetFlow records that became part of another record's connection.
        labels: Some of the distinct labels, among them any that mean benign.
    """

    read: int = 0
    rejected: int = 0
    skipped: int = 0
    unlabelled: int = 0
    damage: tuple[Damage, ...] = ()
    notes: tuple[str, ...] = ()
    joined: int = 0
    labels: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    @property
    def kept(self) -> int:
        """The rows that became flows."""
        return self.read - self.rejected - self.skipped - self.unlabelled - self.joined

    def __add__(self, other: Tally) -> Tally:
        damage, labels = self.damage + other.damage, self.labels | other.labels
        if len(labels) > _MAX_LABELS:
            benign_first = sorted(labels, key=lambda label: (meaning(label)[0] != BENIGN, label))
            labels = frozenset(benign_first[:_MAX_LABELS])
        return Tally(
            self.read + other.read,
            self.rejected + other.rejected,
            self.skipped + other.skipped,
            self.unlabelled + other.unlabelled,
            damage[:MAX_DAMAGE],
            tuple(dict.fromkeys(self.notes + other.notes)),
            self.joined + other.joined,
            labels,
        )


def rejection(file: str, lines: Sequence[int] | pl.Series, reasons: Iterable[str]) -> Tally:
    """Count `lines` as read and rejected; `reasons` is consumed only for those described."""
    described = zip(lines[:MAX_DAMAGE], reasons, strict=False)
    damage = tuple(Damage(file, line, reason) for line, reason in described)
    return Tally(read=len(lines), rejected=len(lines), damage=damage)


@dataclass(frozen=True, eq=False)
class Flows:
    """Flows, one a row, in input order.

    Attributes:
        features: Float64 and String columns; a missing or infinite value is null.
        labels: int8, shape (n,): 1 is an attack and 0 is benign. None without labels.
        families: Each attack's family where its label names one, else null. None without labels.
        identity: `file` and `line`, then the columns that identify a flow.
        sensor: zeek, kdd, argus, suricata, cicflowmeter, nfstream, netflow or table.
        left_out: For each column that is no feature, why.
        tally: The count of rows read, including those that are not here.
        connect: Computes `connections` and `lacking`, which many jobs never need.
    """

    features: pl.DataFrame
    labels: np.ndarray | None
    families: pl.Series | None
    identity: pl.DataFrame
    sensor: str
    left_out: dict[str, str] = field(default_factory=dict)
    tally: Tally = Tally()
    connect: Callable[[], Connected] | None = field(default=None, repr=False)

    @cached_property
    def _connected(self) -> Connected:
        return self.connect() if self.connect else (None, "these flows have no times or addresses")

    @property
    def connections(self) -> pl.DataFrame | None:
        """The canonical columns, the same for every sensor; None without times or addresses."""
        return self._connected[0]

    @property
    def lacking(self) -> str | None:
        """A sentence on why `connections` lacks times or addresses; None if it has them."""
        return self._connected[1]

    @property
    def captures(self) -> pl.Series:
        """Each flow's capture: the value of a column of that name, or else its file."""
        given = [name for name in self.identity.columns if name.lower() == "capture"]
        return self.identity.select(capture=pl.coalesce(*given, "file")).to_series()

    def __len__(self) -> int:
        return self.identity.height

    def take(self, indices: Sequence[int] | np.ndarray) -> Flows:
        """Select rows by position or by a boolean mask. The tally stays that of the reading."""
        rows = np.asarray(indices)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64)
        return replace(
            self,
            features=self.features[rows] if self.features.width else self.features,
            connect=self.connect and partial(_taken, self.connect, rows),
            labels=None if self.labels is None else self.labels[rows],
            families=None if self.families is None else self.families.gather(rows),
            identity=self.identity[rows],
        )

    @staticmethod
    def concat(chunks: Iterable[Flows]) -> Flows:
        """Join one or more sets of flows of one sensor, in order, and add their tallies."""
        every = list(chunks)
        filled = [chunk for chunk in every if len(chunk)] or every[:1]
        first = filled[0]
        for chunk in filled[1:]:
            _check_alike(first, chunk)
        labels = [chunk.labels for chunk in filled if chunk.labels is not None]
        families = [chunk.families for chunk in filled if chunk.families is not None]
        connects = [chunk.connect for chunk in filled if chunk.connect is not None]
        return Flows(
            pl.concat([chunk.features.select(first.features.columns) for chunk in filled]),
            np.concatenate(labels) if labels else None,
            pl.concat(families) if families else None,
            pl.concat([chunk.identity for chunk in filled], how="diagonal_relaxed"),
            first.sensor,
            {name: why for chunk in filled[::-1] for name, why in chunk.left_out.items()},
            sum((chunk.tally for chunk in every), Tally()),
            partial(_joined, connects) if len(connects) == len(filled) else None,
        )


concat = Flows.concat


def _taken(connect: Callable[[], Connected], rows: np.ndarray) -> Connected:
    connections, lacking = connect()
    return None if connections is None else connections[rows], lacking


def _joined(connects: Sequence[Callable[[], Connected]]) -> Connected:
    parts = [connect() for connect in connects]
    frames = [frame for frame, _ in parts if frame is not None]
    lacking = next((lacking for _, lacking in parts if lacking), None)
    return pl.concat(frames) if len(frames) == len(parts) else None, lacking


def _check_alike(first: Flows, other: Flows) -> None:
    one, two = first.identity["file"][0], other.identity["file"][0]
    if first.sensor != other.sensor and first.features.width:
        raise InputError(f"{one} holds {first.sensor} flows, but {two} holds {other.sensor} flows")
    if differing := set(first.features.schema.items()) ^ set(other.features.schema.items()):
        names = ", ".join(sorted({repr(name) for name, _ in differing}))
        raise InputError(f"{one} and {two} differ in the columns {names}")
    if (first.labels is None) != (other.labels is None):
        has, lacks = (two, one) if first.labels is None else (one, two)
        raise InputError(f"{has} has labels, but {lacks} has none")
