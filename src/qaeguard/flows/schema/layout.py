"""How a sensor's file says what its columns mean."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import polars as pl

from qaeguard.flows.schema.header import key, shown

# The kinds of feature.
NUMBER, CATEGORY = "number", "category"
# The further kinds to which a column can be converted.
TEXT, TIME, PORT, PROTOCOL, FLAGS = "text", "time", "port", "protocol", "flags"

# The fields that say when a flow was, and between whom.
ENDPOINTS = ("time", "src_ip", "src_port", "dest_ip", "dest_port", "proto")
ETHERNET_HEADER = 14
_FIELD_KINDS = {
    **dict.fromkeys(("time", "end", "received"), TIME),
    **dict.fromkeys(("src_ip", "dest_ip", "src_ip6", "dest_ip6", "date"), TEXT),
    **dict.fromkeys(("src_port", "dest_port"), PORT),
    "proto": PROTOCOL,
    "tcp_flags": FLAGS,
}

type Expressions = Mapping[str, pl.Expr]


@dataclass(frozen=True, eq=False)
class Layout:
    """The columns of one form of a sensor's output.

    Expressions read *fields*: the file's columns under their canonical names, converted as
    `field_kind` says. A field that the file lacks is null.

    Attributes:
        sensor: The name that a model remembers.
        signatures: Each is a count and some column names; that many of them identify the layout.
        features: Each known feature's kind.
        aliases: The canonical name of each column that files spell otherwise.
        connections: The canonical columns that the sensor can give.
        derived: The features that are computed from fields.
        identity: Corrections to the identifying columns; a null leaves the value as it was read.
        cleaning: For some categories, a function that gives each value its one spelling.
        is_flow: For some columns of text, a test that flows pass and other records fail.
        json_marker: A key that, in JSON, only flows have.
        sparse: The keys that JSON leaves out where they are unset, as the file would spell them.
        open: Whether other columns are features too, for sensors whose columns users choose.
        by_connection: Whether features and identity are taken from the canonical columns.
        own_dates: A pattern for the sensor's own way to write a date, in which the day is first.
        time_advice: How to make the sensor write whole times.
    """

    sensor: str
    signatures: tuple[tuple[int, str], ...] = ()
    features: Mapping[str, str] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)
    connections: Expressions = field(default_factory=dict)
    derived: Expressions = field(default_factory=dict)
    identity: Expressions = field(default_factory=dict)
    cleaning: Mapping[str, Callable[[str], str]] = field(default_factory=dict)
    is_flow: Expressions = field(default_factory=dict)
    json_marker: str = ""
    sparse: tuple[str, ...] = ()
    open: bool = False
    by_connection: bool = False
    own_dates: str = ""
    time_advice: str = "export them with their date"

    @property
    def is_table(self) -> bool:
        """Whether this is the layout of a table that no known sensor wrote."""
        return self.sensor == "table"

    def canonical(self, name: str) -> str:
        """Give the name under which a file's column is known."""
        return shown(name) if self.is_table else self.aliases.get(key(name), key(name))

    def matches(self, keys: set[str]) -> bool:
        """Tell whether a file with columns of these keys is in this layout."""
        return any(len(keys & set(names.split())) >= needed for needed, names in self.signatures)


def field_kind(name: str) -> str:
    """Give the kind to which a field is converted before expressions read it."""
    return _FIELD_KINDS.get(name, NUMBER)


def fields_in(expressions: Iterable[pl.Expr]) -> list[str]:
    """List the fields that expressions read."""
    return list(dict.fromkeys(name for value in expressions for name in value.meta.root_names()))


def words(text: str) -> tuple[str, ...]:
    """Split a list of names."""
    return tuple(text.split())


def kinds(names: Iterable[str], *, categories: str) -> dict[str, str]:
    """Make `Layout.features`: all are numbers but the `categories`."""
    return {name: CATEGORY if name in categories.split() else NUMBER for name in names}


def aliases(**spellings: str) -> dict[str, str]:
    """Make `Layout.aliases` from the spellings of each canonical name."""
    return {alias: name for name, listed in spellings.items() for alias in listed.split()}


def canonical_columns(**expressions: pl.Expr | str) -> dict[str, pl.Expr]:
    """Make `Layout.connections`. Text names a field, and endpoints are their own by default."""
    given = {name: name for name in ENDPOINTS} | expressions
    return {name: pl.col(v) if isinstance(v, str) else v for name, v in given.items()}


def ip_bytes(frame_bytes: str, packets: str, header: pl.Expr | int = ETHERNET_HEADER) -> pl.Expr:
    """Take the link's headers off a count of whole frames' bytes."""
    return (pl.col(frame_bytes) - header * pl.col(packets)).clip(lower_bound=0)
