"""Which of a file's columns is a feature, a label, an identity or a field of the connection."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from qaeguard.errors import InputError
from qaeguard.flows.records import NotFlowsError, OtherLogError, ReadOptions
from qaeguard.flows.schema import profile
from qaeguard.flows.schema.header import MAX_COLUMNS, Header, key, shown
from qaeguard.flows.schema.labels import FAMILY_NAMES, LABEL_NAMES, is_label_name
from qaeguard.flows.schema.layout import (
    CATEGORY,
    ENDPOINTS,
    NUMBER,
    PORT,
    TIME,
    Layout,
    field_kind,
    fields_in,
)
from qaeguard.flows.schema.roles import (
    A_LABEL,
    A_SOURCE_PORT,
    A_TIME,
    AN_ADDRESS,
    IDENTIFYING,
    NUMERIC_KINDS,
    role_by_kind,
    role_by_name,
)
from qaeguard.flows.schema.sensors import TABLE, recognise, zeek
from qaeguard.flows.schema.sensors.table import FIELD_NAMES

IDENTITY = ("time", "flow_id", *ENDPOINTS[1:], "community_id", "capture")
# Columns that reading and scoring add, which a table's own must not replace.
_RESERVED = ("file", "line", "score", "verdict")
# The choice that names each field's column.
FIELD_CHOICES = {
    "time": "time_column",
    "src_ip": "source_column",
    "dest_ip": "destination_column",
    "src_port": "source_port_column",
    "dest_port": "destination_port_column",
}
_FIELD_ROLES = {
    **dict.fromkeys(("time", "end", "received"), A_TIME),
    **dict.fromkeys(("src_ip", "dest_ip", "src_ip6", "dest_ip6"), AN_ADDRESS),
    "src_port": A_SOURCE_PORT,
}

type Features = dict[str, tuple[int | None, str]]


@dataclass(frozen=True)
class ColumnMapping:
    """What to do with each column under a header. Columns are given by position.

    Attributes:
        header: The columns.
        layout: What the sensor means by them.
        features: Each feature's column, or None if it is computed, and its kind.
        identity: The columns that identify a flow in results.
        fields: The columns that the layout's expressions read.
        tested: The columns that tell flows from the sensor's other records.
        label: The label column, if labels are to be read.
        family: The column that names attacks' families.
        left_out: For each column that is no feature, why.
        guessed: The columns whose role rests on their values, and the kind that was assumed.
        pairs: Whether the rows are records that must be joined into connections.
    """

    header: Header
    layout: Layout
    features: Features
    identity: dict[str, int] = field(default_factory=dict)
    fields: dict[str, int] = field(default_factory=dict)
    tested: dict[str, int] = field(default_factory=dict)
    label: int | None = None
    family: int | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    guessed: dict[int, str] = field(default_factory=dict)
    pairs: bool = False

    @property
    def sensor(self) -> str:
        """The name of the sensor that wrote the file."""
        return self.layout.sensor

    @property
    def types(self) -> dict[str, str]:
        """Each feature's type, as `ReadOptions.expect` takes them."""
        return {name: kind for name, (_, kind) in self.features.items()}

    @cached_property
    def used(self) -> list[int]:
        """The columns that must be parsed. The first one may give a row of totals its title."""
        columns = {self.label, self.family, *self.guessed, *(c for c, _ in self.features.values())}
        columns |= {*self.identity.values(), *self.fields.values(), *self.tested.values()}
        if self.header.syntax == "csv":
            columns.add(0)
        return sorted(column for column in columns if column is not None)

    @cached_property
    def numeric(self) -> set[int]:
        """The columns that the parser should try to read as numbers."""
        columns = {column for column, kind in self.features.values() if kind == NUMBER}
        texts = {column for column, kind in self.features.values() if kind == CATEGORY}
        if not self.layout.is_table:
            epoch = self.header.syntax == "zeek" or self.header.epoch
            kinds = (NUMBER, PORT, TIME) if epoch else (NUMBER, PORT)
            columns |= {c for name, c in self.fields.items() if field_kind(name) in kinds}
        if self.sensor == "argus":  # It writes ICMP's ports in hex.
            texts |= {self.fields.get("src_port"), self.fields.get("dest_port")}
        return {column for column in columns - texts if column is not None}


def is_other_log(header: Header) -> bool:
    """Tell whether a header is that of a Zeek log which holds no finished connections."""
    other = header.syntax == "zeek" and recognise(header.names).is_table
    return other or header.log in zeek.INTERIM_LOGS


def is_open(layout: Layout, header: Header) -> bool:
    """Tell whether the columns that the layout does not know may be features.

    A user's table of Zeek's flows may hold some features under other names, or one-hot.
    """
    if layout is not zeek.ZEEK or header.syntax == "zeek":
        return layout.open
    return not layout.features.keys() <= set(map(layout.canonical, header.names))


def map_columns(file: str, header: Header, options: ReadOptions) -> ColumnMapping:
    """Assign the columns of `file`, or say why it cannot be read as `options` ask."""
    if len(header.names) > MAX_COLUMNS:
        raise InputError(f"{file} has {len(header.names):,} columns; the limit is {MAX_COLUMNS:,}")
    if is_other_log(header):
        raise OtherLogError(file, header.log in zeek.INTERIM_LOGS)
    return _Mapper(file, header, options).mapping()


def _layout_for(header: Header, options: ReadOptions) -> Layout:
    """Recognise the layout, unless a model was trained on these very columns as a plain table."""
    layout = recognise(header.names)
    if options.expect is None or header.syntax == "zeek":
        return layout
    sensor, types = options.expect
    as_table = sensor == TABLE.sensor or (sensor is None and layout.by_connection)
    return TABLE if as_table and set(types) <= set(map(shown, header.names)) else layout


class _Mapper:
    """The steps of `map_columns`."""

    def __init__(self, file: str, header: Header, options: ReadOptions) -> None:
        self.file, self.header, self.options = file, header, options
        self.choices, self.layout = options.chosen, _layout_for(header, options)
        self.shown = [shown(name) for name in header.names]
        sampled = header.kinds + ("",) * (len(self.shown) - len(header.kinds))
        self.kinds = [options.kinds.get(n, k) for n, k in zip(self.shown, sampled, strict=True)]
        self.left_out: dict[str, str] = {}
        self.columns = self._named_columns()
        self.keys = {key(name): column for column, name in reversed(list(enumerate(self.shown)))}
        self.is_open = is_open(self.layout, header)
        self.guessed: dict[int, str] = {}

    def mapping(self) -> ColumnMapping:
        label, fields = self._label(), self._fields()
        roles = self._roles(label, fields)
        features = self._features(roles, fields) if self.options.features else {}
        layout, options = self.layout, self.options
        tests = [*layout.is_flow, layout.json_marker * (self.header.syntax == "json")]
        # nProbe's labelled records are rows of a data set, each with both its directions.
        whole = layout.open and label is not None
        timed = not fields.keys().isdisjoint(("time", "end", "received"))
        if not options.labelled or options.file_label is not None:
            label = None
        return ColumnMapping(
            self.header,
            layout,
            features,
            identity=self._identity(roles, features, fields),
            fields=fields,
            tested={name: self.columns[name] for name in tests if name in self.columns},
            label=label,
            family=None if label is None else self._family(roles, label),
            left_out=self.left_out,
            guessed=self.guessed if options.guessing and options.features else {},
            pairs=layout.by_connection and timed and not whole,
        )

    def _named_columns(self) -> dict[str, int]:
        """Give each column its canonical name, or its own if an earlier one has taken that."""
        columns: dict[str, int] = {}
        for column, own in enumerate(self.shown):
            name = self.layout.canonical(own)
            if not name:
                self.left_out[own or f"column {column + 1}"] = "has no name"
            elif name not in columns:
                columns[name] = column
            elif own != self.shown[columns[name]]:
                columns[own if own not in columns else f"{own} (column {column + 1})"] = column
            elif self.layout.is_table or name in self.layout.features:
                raise InputError(f"{self.file} has two columns named {own!r}; rename or remove one")
            else:
                self.left_out[f"{own} (column {column + 1})"] = "repeats an earlier column"
        return columns

    def _find(self, name: str) -> int | None:
        """Find the column that a user or a model names."""
        if name in self.shown:
            return self.shown.index(name)
        return self.columns.get(name, self.keys.get(key(name)))

    def _refusal(self, what: str, name: str) -> InputError:
        return InputError(f"{self.file} has no {what} {name!r}; it has {_listed(self.shown)}")

    def _label(self) -> int | None:
        if (name := self.choices.label) is not None:
            column = self._find(name)
            wanted = self.options.labelled and self.options.file_label is None
            if column is None and wanted and self.options.choices.label:
                raise self._refusal("label column", name)
            if column is not None:
                return column
        features = self.options.expect[1] if self.options.expect else ()
        kept = {*features, *self.choices.use, *self.choices.as_number, *self.choices.as_category}
        for name in LABEL_NAMES:
            column = self.keys.get(name)
            if column is None or self.shown[column] in kept or self._is_axis(name):
                continue
            kind = self.kinds[column]
            if kind == profile.PLACEHOLDER:
                self.guessed[column] = kind
            # These names are a label's only if the column holds numbers or calls some row benign.
            elif kind != CATEGORY or name not in ("category", "family", "outcome"):
                return column
        return None

    def _is_axis(self, name: str) -> bool:
        return key(name) == "y" and "x" in self.keys

    def _fields(self) -> dict[str, int]:
        layout = self.layout
        expressions = [*layout.connections.values(), *layout.derived.values()]
        wanted = [*fields_in(expressions), *["tcp_flags"] * layout.by_connection]
        fields = (
            {} if layout.is_table else {n: self.columns[n] for n in wanted if n in self.columns}
        )
        for name in FIELD_NAMES if layout.is_table else ENDPOINTS:
            if name in wanted and name not in fields and (column := self._usual(name)) is not None:
                fields[name] = column
        for name, choice in FIELD_CHOICES.items():
            if (given := getattr(self.choices, choice)) is None:
                continue
            if (column := self._find(given)) is not None:
                fields[name] = column
            elif getattr(self.options.choices, choice) and (layout.is_table or name not in fields):
                raise self._refusal("column", given)
        if layout.is_table and "date" in self.keys and "time" in fields:
            fields["date"] = self.keys["date"]  # It completes times of day.
        return fields

    def _usual(self, name: str) -> int | None:
        """Find a field by its usual names. Failing those, the time is the first column of times."""
        for pattern in FIELD_NAMES[name]:
            for spelt, column in sorted(self.keys.items(), key=lambda item: item[1]):
                if re.fullmatch(pattern, spelt) and self._may_hold(name, column):
                    return column
        times = (c for c, kind in enumerate(self.kinds) if kind in (TIME, profile.EPOCH))
        times = (c for c in times if role_by_kind(self.shown[c], self.kinds[c]) == A_TIME)
        return next(times, None) if name == "time" and self.layout.is_table else None

    def _may_hold(self, name: str, column: int) -> bool:
        kind = self.kinds[column]
        if name == "time":
            return kind in (TIME, profile.EPOCH) or role_by_name(self.shown[column], kind) == A_TIME
        return kind != profile.NESTED_VALUES and not (
            name.endswith("_ip") and kind in NUMERIC_KINDS
        )

    def _roles(self, label: int | None, fields: dict[str, int]) -> dict[str, str]:
        fixed = {fields[name]: role for name, role in _FIELD_ROLES.items() if name in fields}
        if not self.layout.open or self.layout.by_connection:
            # A sensor's other fields serve only its expressions, so they need no reason.
            own = (
                ("tcp_flags",) if self.layout.by_connection else (*self.layout.features, *ENDPOINTS)
            )
            fixed = {column: "" for name, column in fields.items() if name not in own} | fixed
        if label is not None:
            fixed[label] = A_LABEL
        return {
            name: fixed[column] if column in fixed else self._role(name, column)
            for name, column in self.columns.items()
        }

    def _role(self, name: str, column: int) -> str:
        layout, kind = self.layout, self.kinds[column]
        if layout.sensor == "argus" and name.endswith("_number") and name[:-7] in self.columns:
            return f"a code for {name[:-7]}"
        if name in layout.features:
            return layout.features[name]
        if not layout.is_table and is_label_name(name):
            return A_LABEL
        if not self._is_axis(name) and (role := role_by_name(name, kind)):
            return role
        if not self.is_open or (layout is zeek.ZEEK and name in zeek.NO_FEATURES):
            return f"not among the {layout.sensor} features"
        if kind not in (TIME, profile.ADDRESS, profile.IDENTIFIER, profile.NESTED_VALUES):
            self.guessed[column] = kind
        if layout.sensor == "cicflowmeter" and kind in (profile.EMPTY, *NUMERIC_KINDS):
            return NUMBER
        return role_by_kind(name, kind)

    def _features(self, roles: dict[str, str], fields: dict[str, int]) -> Features:
        layout = self.layout
        found: Features = {
            name: (self.columns[name], role)
            for name, role in roles.items()
            if role in (NUMBER, CATEGORY)
        }
        for name, kind in layout.features.items():
            if name in layout.derived:
                if not fields.keys().isdisjoint(fields_in([layout.derived[name]])):
                    found[name] = (None, kind)
            elif layout.by_connection:
                found[name] = (None, kind)
        own = {name: found[name] for name in (*layout.features, *found) if name in found}
        features = self._chosen(own) if self.options.expect is None else self._expected(own)
        if not features:
            raise NotFlowsError(f"{self.file} has no column that describes a flow")
        why = "dropped" if self.options.expect is None else "not in the model or the first file"
        used = {column for column, _ in features.values()}
        for name, role in roles.items():
            column = self.columns[name]
            if name not in features and column not in used and role:
                self.left_out[self.shown[column]] = why if name in own else role
        return features

    def _chosen(self, own: Features) -> Features:
        """Apply the user's choices to the features that the layout and the guesses give."""
        features, choices = dict(own), self.choices
        names = {column: name for name, column in self.columns.items()}

        def named(given: str) -> str:
            if given in own:
                return given
            if (column := self._find(given)) not in names:
                raise self._refusal("column", given)
            return names[column]

        retyped = dict.fromkeys(choices.as_number, NUMBER)
        retyped |= dict.fromkeys(choices.as_category, CATEGORY)
        for given in (*choices.use, *retyped):
            name = named(given)
            column, kind = own.get(name, (self.columns.get(name), ""))
            if column is not None and given in retyped:
                self.guessed.pop(column, None)
            elif column is not None and not kind:
                if self.kinds[column] == profile.NESTED_VALUES:
                    raise InputError(f"{self.file}: the column {given!r} holds lists or objects")
                self.guessed[column] = self.kinds[column]
                kind = NUMBER if self.kinds[column] in NUMERIC_KINDS else CATEGORY
            features[name] = (column, retyped.get(given, kind))
        for name in map(named, choices.drop):
            features.pop(name, None)
            self.guessed.pop(self.columns.get(name, -1), None)
        return features

    def _expected(self, own: Features) -> Features:
        """Find the features of a model, or of the first file."""
        assert self.options.expect is not None
        (sensor, types), layout = self.options.expect, self.layout
        if sensor not in (None, layout.sensor) and not layout.is_table:
            raise InputError(
                f"{self.file} holds {layout.sensor} flows, but the model or the first file has "
                f"{sensor} flows. Sensors measure different things, so each needs its own model"
            )
        found = {name: own[name][0] if name in own else self._find(name) for name in types}
        if missing := [name for name in types if found[name] is None and name not in own]:
            needs = "that the model or the first file has"
            if sensor not in (None, layout.sensor):
                needs = f"that {sensor} flows have"
            plural = "s" * (len(missing) > 1)
            raise InputError(f"{self.file} lacks the column{plural} {_listed(missing)} {needs}")
        return {name: (column, types[name]) for name, column in found.items()}

    def _identity(
        self, roles: dict[str, str], features: Features, fields: dict[str, int]
    ) -> dict[str, int]:
        if self.layout.is_table:
            return {
                f"input_{name}" if name in _RESERVED else name: self.columns[name]
                for name, role in roles.items()
                if role in IDENTIFYING
                and name not in features
                and self.kinds[self.columns[name]] != profile.NESTED_VALUES
            }
        columns = self.columns | fields
        # Without features, the endpoints are wanted only as canonical columns.
        canonical = self.layout.by_connection or not self.options.features
        return {
            n: columns[n] for n in IDENTITY if n in columns and not (canonical and n in ENDPOINTS)
        }

    def _family(self, roles: dict[str, str], label: int) -> int | None:
        """Find the further label that names the attacks: a usual one, or else the first of text."""
        labels = [self.columns[name] for name, role in roles.items() if role == A_LABEL]
        named = {key(self.shown[column]): column for column in labels}
        usual = (named[name] for name in FAMILY_NAMES if name in named)
        others = (c for c in labels if c != label and self.kinds[c] in (CATEGORY, profile.LABEL))
        family = next(usual, None)
        if family is None:
            family = next(others, None)
        return None if family == label else family


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return ", ".join(repr(name[:60]) for name in names[:12]) + more
