"""What reading takes and gives: options, flows, and the count of every row."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from qaeguard.choices import Choices
from qaeguard.errors import InputError

# Damaged rows are all counted; this many are also described.
MAX_DAMAGE = 100


class NotFlowsError(InputError):
    """A file holds something other than flows. Among other files, it is passed over."""


class OtherLogError(NotFlowsError):
    """A file is one of Zeek's other logs, which a shell's `*` brings along with the conn logs."""

    def __str__(self) -> str:
        return f"{self.args[0]} is a Zeek log, but not a conn log"


@dataclass(frozen=True)
class ReadOptions:
    """How to read flows.

    Attributes:
        choices: What the user said. The columns that it names must exist.
        remembered: What the user said when the model was trained; `choices` overrule it.
        features: If false, read only `Flows.connections`, and let sensors be mixed.
        file_label: 0 or 1 gives every row that label, whatever the file says.
        labelled: Parse labels, and leave out rows of neither class. If false, keep every row.
        expect: A model's sensor (None accepts any) and its features, each "number" or "category".
        spellings: How a model spells each column's categories, by their lower case. A `table`
            that has another letter case is read in the model's.
    """

    choices: Choices = field(default_factory=Choices)
    remembered: Choices = field(default_factory=Choices)
    features: bool = True
    file_label: int | None = None
    labelled: bool = True
    expect: tuple[str | None, Mapping[str, str]] | None = None
    spellings: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @property
    def chosen(self) -> Choices:
        """The choices in force."""
        return self.choices.over(self.remembered)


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
    """Where the rows went: read = kept + rejected + skipped + unlabelled. Tallies add.

    Attributes:
        read: Every record seen. Headers and blank lines are not records.
        rejected: Damaged rows.
        skipped: Records that are not flows, such as Suricata's other events.
        unlabelled: Rows left out because their label means neither class.
        damage: The first `MAX_DAMAGE` of the rejected rows.
        notes: One sentence for each file, or late JSON key, that was passed over.
    """

    read: int = 0
    rejected: int = 0
    skipped: int = 0
    unlabelled: int = 0
    damage: tuple[Damage, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def kept(self) -> int:
        """The rows that became flows."""
        return self.read - self.rejected - self.skipped - self.unlabelled

    def __add__(self, other: Tally) -> Tally:
        damage = self.damage + other.damage
        return Tally(
            self.read + other.read,
            self.rejected + other.rejected,
            self.skipped + other.skipped,
            self.unlabelled + other.unlabelled,
            damage[:MAX_DAMAGE],
            tuple(dict.fromkeys(self.notes + other.notes)),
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
        sensor: zeek, kdd, argus, suricata, cicflowmeter, nfstream or table.
        left_out: For each column that is no feature, why.
        tally: The count of rows read, including those that are not here.
        connections: The canonical columns, which are the same for every sensor. None if the input
            has neither times nor addresses.
        lacking: What keeps `connections` from having times and both addresses, as a sentence for
            an error message; None if nothing does.
    """

    features: pl.DataFrame
    labels: np.ndarray | None
    families: pl.Series | None
    identity: pl.DataFrame
    sensor: str
    left_out: dict[str, str] = field(default_factory=dict)
    tally: Tally = Tally()
    connections: pl.DataFrame | None = None
    lacking: str | None = None

    def __len__(self) -> int:
        return self.identity.height

    def take(self, indices: Sequence[int] | np.ndarray) -> Flows:
        """Select rows by position or by a boolean mask. The tally stays that of the reading."""
        rows = np.asarray(indices)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64)
        return replace(
            self,
            features=self.features[rows] if self.features.width else self.features,
            connections=None if self.connections is None else self.connections[rows],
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
        connections = [chunk.connections for chunk in filled if chunk.connections is not None]
        return Flows(
            pl.concat([chunk.features.select(first.features.columns) for chunk in filled]),
            np.concatenate(labels) if labels else None,
            pl.concat(families) if families else None,
            pl.concat([chunk.identity for chunk in filled], how="diagonal_relaxed"),
            first.sensor,
            {name: why for chunk in filled[::-1] for name, why in chunk.left_out.items()},
            sum((chunk.tally for chunk in every), Tally()),
            pl.concat(connections) if len(connections) == len(filled) else None,
            next((chunk.lacking for chunk in filled if chunk.lacking), None),
        )


concat = Flows.concat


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
