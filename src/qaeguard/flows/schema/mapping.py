"""Which of a file's columns is a feature, a label or an identity."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from qaeguard.errors import InputError
from qaeguard.flows.records import NotFlowsError, OtherLogError, ReadOptions
from qaeguard.flows.schema.header import MAX_COLUMNS, Header, key
from qaeguard.flows.schema.labels import FAMILY_NAMES, LABEL_NAMES, is_label_name
from qaeguard.flows.schema.layouts import CATEGORY, IDENTITY, NUMBER, TABLE, Layout, recognise

_END = r"(src|source|dst|dest|destination|orig|resp|client|server|local|remote|s|d)"
_NAMED = {
    "time": r"(.*_)?(timestamp|date|datetime|epoch|ts)(_(ms|us|ns|s|utc))?|[sl]?time|.*_at"
    r"|(.*_)?(start|end|first|last|frame|event|capture|unix)_?(time|seen)(_ms)?",
    "address": rf"(.*_)?{_END}?_?(ip|ipv[46]|mac|oui|addr|address)|(ip|eth)_(src|dst)(_host)?"
    rf"|(.*_)?{_END}_?(h|host)|(.*_)?(ip|mac)_{_END}|host(name)?|[sd]co",
    "source port": r"(.*_)?((src|source|orig|client|s)_?port|orig_p|port_src)",
    "id": r"(.*_)?(id|uid|uuid|guid)|(flow|row|record|session|conn)_?(id|no|num|number)"
    r"|index|idx|row|no|seq|unnamed(_\d+)?|index_level_\d+|capture|file(name)?|line",
}
# Words that make a number a statistic, as in `flows_per_src_ip`, and not an address or an id.
_STATISTICS = {"p", "per", "count", "ct", "n", "unique", "distinct", "same"}
_REASONS = {
    "time": "a time",
    "address": "an address",
    "source port": "a source port",
    "id": "an identifier",
    "label": "a label",
    "nested": "a list or an object",
}
_IDENTIFYING = ("time", "address", "source port", "id")
# Columns that reading and scoring add, which a table's own must not replace.
_RESERVED = ("file", "line", "score", "verdict")


@dataclass(frozen=True)
class ColumnMapping:
    """What to do with each column under a header. Columns are given by position."""

    header: Header
    sensor: str
    features: dict[str, tuple[int, str]]
    identity: dict[str, int] = field(default_factory=dict)
    label: int | None = None
    family: int | None = None
    left_out: dict[str, str] = field(default_factory=dict)

    @cached_property
    def fields(self) -> dict[str, int]:
        """The columns from which the canonical ones are made."""
        layout = recognise(self.header.names)
        wanted = {n for value in layout.connections.values() for n in value.meta.root_names()}
        names = [layout.canonical(name) for name in self.header.names]
        return {name: names.index(name) for name in wanted if name in names}

    @cached_property
    def event(self) -> int | None:
        """The column that tells flows from a sensor's other records, where a file mixes them."""
        keys = [key(name) for name in self.header.names]
        if self.sensor == "zeek" and self.header.syntax == "json":
            return keys.index("conn_state") if "conn_state" in keys else None
        return (
            keys.index("event_type") if self.sensor == "suricata" and "event_type" in keys else None
        )

    @property
    def types(self) -> dict[str, str]:
        """Each feature's type, as `ReadOptions.expect` takes them."""
        return {name: kind for name, (_, kind) in self.features.items()}

    @cached_property
    def used(self) -> list[int]:
        """The columns that must be parsed."""
        labels = {self.label, self.family, self.event, *self.fields.values()}
        columns = {column for column, _ in self.features.values()} | set(self.identity.values())
        return sorted(columns | {column for column in labels if column is not None})

    @cached_property
    def numeric(self) -> set[int]:
        """The columns that the parser should try to read as numbers."""
        columns = {column for column, kind in self.features.values() if kind == NUMBER}
        if self.sensor == "table":
            return columns
        if "src_port" in self.identity:
            columns.add(self.identity["src_port"])
        time = self.identity.get("time")
        if time is not None and (self.header.syntax == "zeek" or self.header.epoch):
            columns.add(time)
        # Argus writes ICMP's ports in hex, and a Suricata flow's duration comes from its end.
        as_text = {"argus": ("src_port", "dest_port"), "suricata": ("duration",)}
        where = self.identity | {name: column for name, (column, _) in self.features.items()}
        return columns - {where.get(name) for name in as_text.get(self.sensor, ())}


def map_columns(file: str, header: Header, options: ReadOptions) -> ColumnMapping:
    """Assign the columns of `file`, or say why it cannot be read as `options` ask."""
    if len(header.names) > MAX_COLUMNS:
        raise InputError(f"{file} has {len(header.names):,} columns; the limit is {MAX_COLUMNS:,}")
    layout = recognise(header.names)
    if layout is TABLE and header.syntax == "zeek":
        raise OtherLogError(file)
    names = [layout.canonical(name) for name in header.names]
    kinds = header.kinds or ("empty",) * len(names)
    label = _find_label(file, header, options)
    columns: dict[str, int] = {}
    roles: dict[str, str] = {}
    left_out: dict[str, str] = {}
    for column, name in enumerate(names):
        shown = TABLE.canonical(header.names[column]) or f"column {column + 1}"
        if not name:
            left_out[shown] = "has no name"
        elif name in columns:
            if layout is TABLE or name in layout.features:
                raise InputError(f"{file} has two columns named {shown!r}; rename or remove one")
            left_out[f"{shown} (column {column + 1})"] = "repeats an earlier column"
        else:
            columns[name] = column
            role = "label" if column == label else _role(name, kinds[column], layout, names)
            roles[name] = role
            if role not in (NUMBER, CATEGORY):
                left_out[shown] = _REASONS.get(role, role)
    order = dict.fromkeys([*layout.features, *roles])
    features = {n: (columns[n], roles[n]) for n in order if roles.get(n) in (NUMBER, CATEGORY)}
    if not options.features:
        features = {}
    elif options.expect is not None:
        own, features = features, _expected(file, header, layout, columns, options)
        unused = {column for column, _ in own.values()} - {c for c, _ in features.values()}
        left_out |= {names[c]: "not in the model or the first file" for c in sorted(unused)}
        left_out = {name: why for name, why in left_out.items() if name not in features}
    if not features and options.features:
        raise NotFlowsError(f"{file} has no column that describes a flow")
    if layout is TABLE:
        identity = {
            f"input_{name}" if name in _RESERVED else name: columns[name]
            for name, role in roles.items()
            if role in _IDENTIFYING and name not in features and kinds[columns[name]] != "nested"
        }
    else:
        identity = {name: columns[name] for name in IDENTITY if name in columns}
    if not options.labelled or options.file_label is not None or label is None:
        return ColumnMapping(header, layout.sensor, features, identity, left_out=left_out)
    if kinds[label] == "codes" and not options.chosen.benign:
        raise InputError(
            f"{file}: {header.names[label]!r} holds numbers other than 0 for benign and more for "
            "attacks; say which one is benign with --benign"
        )
    family = _first(header, (*FAMILY_NAMES, "type"), roles=[roles.get(name) for name in names])
    return ColumnMapping(
        header,
        layout.sensor,
        features,
        identity,
        label,
        None if family == label else family,
        left_out,
    )


def _role(name: str, kind: str, layout: Layout, names: list[str]) -> str:
    """Give a feature's type, a key of `_REASONS`, or another reason to leave a column out."""
    if layout.sensor == "argus" and name.endswith("_number") and name[:-7] in names:
        return f"a code for {name[:-7]}"
    if name in layout.features:
        return layout.features[name]
    if is_label_name(name) or kind == "label" or (key(name) == "type" and kind == CATEGORY):
        return "label"
    statistic = kind == NUMBER and not _STATISTICS.isdisjoint(key(name).split("_"))
    for role, pattern in _NAMED.items():
        if not statistic and re.fullmatch(pattern, key(name)):
            return role
    if not layout.open:
        return f"not among the {layout.sensor} features"
    if layout.sensor == "cicflowmeter" and kind in ("empty", "id", "time"):
        return NUMBER
    return CATEGORY if kind == "empty" else kind


def _first(header: Header, wanted: tuple[str, ...], roles: list[str | None]) -> int | None:
    keys = {key(name): i for i, name in enumerate(header.names) if roles[i] == "label"}
    return next((keys[name] for name in wanted if name in keys), None)


def _find_label(file: str, header: Header, options: ReadOptions) -> int | None:
    if options.chosen.label is None:
        wanted = options.expect[1] if options.expect else ()
        roles = [None if name in wanted else "label" for name in header.names]
        # These names are a label's only if the column holds numbers or calls some row benign.
        for at, kind in enumerate(header.kinds):
            if kind == CATEGORY and key(header.names[at]) in ("category", "family", "outcome"):
                roles[at] = None
        return _first(header, LABEL_NAMES, roles)
    if options.chosen.label in header.names:
        return header.names.index(options.chosen.label)
    column = _first(header, (key(options.chosen.label),), ["label"] * len(header.names))
    if column is None and options.choices.label and options.labelled and options.file_label is None:
        raise InputError(
            f"{file} has no label column {options.chosen.label!r}; it has {_listed(list(header.names))}"
        )
    return column


def _expected(
    file: str, header: Header, layout: Layout, columns: dict[str, int], options: ReadOptions
) -> dict[str, tuple[int, str]]:
    assert options.expect is not None
    sensor, types = options.expect
    if sensor not in (None, layout.sensor) and layout is not TABLE:
        raise InputError(
            f"{file} holds {layout.sensor} flows, but the model or the first file has {sensor} "
            "flows. Sensors measure different things, so each needs a model of its own"
        )
    spelled = {key(name): column for column, name in enumerate(header.names)}
    found = {name: columns.get(name, spelled.get(key(name))) for name in types}
    if missing := [name for name, column in found.items() if column is None]:
        needs = "that the model or the first file has"
        if sensor not in (None, layout.sensor):
            needs = f"that {sensor} flows have"
        plural = "s" * (len(missing) > 1)
        raise InputError(f"{file} lacks the column{plural} {_listed(missing)} {needs}")
    return {name: (column, types[name]) for name, column in found.items() if column is not None}


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return ", ".join(repr(TABLE.canonical(name)[:60]) for name in names[:12]) + more
