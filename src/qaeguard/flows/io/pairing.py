"""Joining NetFlow's one-way records into connections.

A record joins the open connection of the same endpoints, unless it lies too far from it in time.
A connection is given out once no further record can be expected. Both decisions depend only on the
sequence of records, so the connections and their order are the same however it is cut into chunks.
The clock is the latest start of any record so far.
"""

import base64
import io
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from qaeguard.errors import InputError
from qaeguard.flows.chunks import Chunk
from qaeguard.flows.records import Connected, Flows, Tally
from qaeguard.flows.schema.connections import IS_ICMP, SCHEMA, described
from qaeguard.flows.schema.layout import ENDPOINTS, NUMBER
from qaeguard.flows.schema.protocols import ACK, FIN, ICMP_REPLIES, RST, SYN, TCP
from qaeguard.flows.schema.values import to_text

# The seconds of silence that end a connection, as in Zeek: established TCP, and all else.
TCP_IDLE, IDLE = 300, 60
# A SYN that comes this many seconds after a connection has closed opens a new one.
_REUSE = 3
# A connection is given out when this many records have passed without one of its own.
MAX_HELD = 250_000
_WELL_KNOWN, _EPHEMERAL = 1024, 32_768

_OPPOSITE = {
    f"{one}_{side}": f"{other}_{side}"
    for side in ("ip", "port", "packets", "bytes", "flags", "start")
    for one, other in (("src", "dest"), ("dest", "src"))
}
_FEATURE = "feature:"  # Marks the features that are carried along from a connection's first record.
# How each column of a connection follows from those of its records. The others are carried.
_JOINS = {
    **dict.fromkeys(("time", "src_start", "dest_start", "first"), np.fmin),
    **dict.fromkeys(("end", "reach", "syn_reach", "deadline", "last"), np.fmax),
    **dict.fromkeys(("src_packets", "dest_packets", "src_bytes", "dest_bytes", "records"), np.add),
    **dict.fromkeys(("src_flags", "dest_flags"), np.bitwise_or),
}


class Pairing:
    """Holds the connections that may still get records."""

    def __init__(self, state: Mapping[str, Any] | None = None) -> None:
        self._open: pl.DataFrame | None = None
        self._clock, self._count = 0.0, 0
        if state is not None:
            self._clock, self._count = float(state["clock"]), int(state["count"])
            try:
                self._open = pl.read_ipc_stream(base64.b64decode(state["open"]))
            except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
                raise InputError(f"the saved NetFlow records are damaged: {error}") from None

    def state(self) -> dict[str, Any] | None:
        """Give the open connections and the clock as JSON data; None before the first record."""
        if self._open is None:
            return None
        self._open.write_ipc_stream(packed := io.BytesIO(), compression="zstd")
        content = base64.b64encode(packed.getvalue()).decode()
        return {"clock": self._clock, "count": self._count, "open": content}

    @property
    def held(self) -> int:
        """The number of open connections."""
        return 0 if self._open is None else self._open.height

    def add(self, chunk: Chunk, records: Flows) -> Chunk:
        """Take a chunk's records, and give a chunk of the connections that are now over."""
        tally = replace(records.tally, read=records.tally.read - len(records))
        starts = records.identity["time"].fill_null(0.0).to_numpy()
        # The clock before each record, and after the last.
        clock = np.maximum.accumulate(np.concatenate([[self._clock], starts]))
        rows = _as_connections(records, self._count, clock[1:])
        if self._open is not None:
            rows = pl.concat([self._open, rows], how="diagonal_relaxed")
        joined = _join(rows, self._count, clock) if rows.height else rows.with_columns(due="last")
        self._clock, self._count = float(clock[-1]), self._count + len(records)
        is_over = pl.col("due") < self._count
        self._open = joined.filter(~is_over).drop("due")
        over = joined.filter(is_over).sort("due", "first").drop("due")
        return _chunk(chunk, over, tally, records.lacking)

    def flush(self, chunk: Chunk) -> list[Chunk]:
        """Give every open connection, in the place of a chunk without records."""
        if self._open is None or self._open.is_empty():
            return []
        over, self._open = self._open.sort("first"), self._open.clear()
        return [_chunk(chunk, over, Tally(), None)]


def _has(flags: str, bits: int) -> pl.Expr:
    return (pl.col(flags) & bits) > 0


def _turned(rows: pl.DataFrame, turn: pl.Expr) -> pl.DataFrame:
    """Swap the source and the destination of some rows."""
    places = rows.lazy().select(turn.arg_true()).collect().to_series()
    if places.is_empty():
        return rows
    turned = rows.select(*_OPPOSITE)[places]
    return rows.with_columns(
        rows[name].clone().scatter(places, turned[other]) for name, other in _OPPOSITE.items()
    )


def _as_connections(records: Flows, count: int, clock: np.ndarray) -> pl.DataFrame:
    """Make each record a connection of its own. `count` records came before them."""
    assert records.connections is not None
    carried = records.identity.drop(ENDPOINTS).get_columns()
    carried += [column.alias(_FEATURE + column.name) for column in records.features]
    carried = [column for column in carried if column.name.removeprefix(_FEATURE) not in SCHEMA]
    if records.labels is not None and records.families is not None:
        carried += [pl.Series("label", records.labels), records.families]
    place = pl.int_range(count, count + pl.len(), dtype=pl.Int64)
    duration, is_tcp = pl.col("duration").fill_null(0), pl.col("proto").eq_missing(TCP)
    is_closed = _has("src_flags", FIN | RST)
    # Without flags, TCP may always be established.
    is_established = is_tcp & ~is_closed & (pl.col("src_flags") != SYN)
    idle = pl.when(is_established).then(TCP_IDLE).otherwise(IDLE)
    rows = (
        records.connections.hstack(carried)
        .lazy()
        .with_columns(
            end=pl.col("time") + duration,
            src_start="time",
            dest_start=pl.lit(None, pl.Float64),
            src_flags=pl.when(is_tcp).then(pl.col("tcp_flags") & 63).fill_null(0),
            dest_flags=pl.lit(0, pl.Int32),
            two_way=pl.col("dest_packets") > 0,
            first=place,
            last=place,
            records=pl.lit(1, pl.Int64),
        )
        .with_columns(
            reach=pl.col("end") + idle,
            syn_reach=pl.col("end")
            + pl.when(is_tcp & ~is_established).then(_REUSE).otherwise(idle),
            # An exporter that cut a long flow here sends its next part after as long again.
            deadline=pl.lit(pl.Series(clock))
            + idle
            + pl.when(is_closed).then(0).otherwise(duration),
        )
        .drop("tcp_flags", "duration")
        .collect()
    )
    # An ICMP reply belongs to its request, whose type it takes.
    requests = {
        256 * proto + reply: request
        for proto, replies in ICMP_REPLIES.items()
        for request, reply in replies.items()
    }
    if not rows["icmp_type"].count():
        return rows
    request = (256 * pl.col("proto") + pl.col("icmp_type")).replace_strict(requests, default=None)
    rows = _turned(rows, request.is_not_null())
    return rows.with_columns(icmp_type=pl.coalesce(request, "icmp_type").cast(pl.Int32))


def _keys(rows: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Hash each row's endpoints alike in both directions, and say which direction it has."""
    source, dest = (
        (pl.col(f"{end}_ip").hash() ^ pl.col(f"{end}_port").fill_null(-1).hash(1)).hash()
        for end in ("src", "dest")
    )
    # ICMP keeps its direction, and a record without a time or an address joins no other.
    icmp = 256 * pl.col("icmp_type") + pl.col("icmp_code").fill_null(0)
    alone = pl.any_horizontal(pl.col("time", "src_ip", "dest_ip").is_null())
    detail = (
        pl.when(alone)
        .then(pl.col("first").hash())
        .when(IS_ICMP)
        .then(pl.col("source") ^ icmp.fill_null(-1).hash())
        .otherwise(pl.col("proto").fill_null(-1).hash())
    )
    hashes = (
        rows.lazy()
        .with_columns(source=source, dest=dest)
        .select(
            key=(pl.col("source") + pl.col("dest")) ^ detail.hash(2),
            way=pl.col("source") < pl.col("dest"),
        )
        .collect()
    )
    return hashes["key"].to_numpy(), hashes["way"].to_numpy()


def _running_max(values: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Give the maximum of each row's value and those of the `depth` rows before it."""
    values, rows, shift = values.copy(), np.flatnonzero(depth), 1
    while len(rows):
        values[rows] = np.maximum(values[rows], values[rows - shift])
        shift *= 2
        rows = rows[depth[rows] >= shift]
    return values


def _starts(
    rows: pl.DataFrame, order: np.ndarray, is_new_key: np.ndarray, clock: np.ndarray
) -> np.ndarray:
    """Mark the rows that start a connection, in the `order` of their keys and then of arrival.

    `clock` holds the clock at each row's arrival, in that order too.
    """
    later = np.flatnonzero(~is_new_key)  # Only these can join another row.

    def of(name: str, places: np.ndarray) -> np.ndarray:
        return rows[name].to_numpy()[order[places]]

    time, end, has_syn = of("time", later), of("end", later), (of("src_flags", later) & SYN) > 0
    before = {name: of(name, later - 1) for name in ("deadline", "reach", "syn_reach", "time")}
    is_start = is_new_key.copy()
    is_start[later] = of("first", later) - of("last", later - 1) > MAX_HELD
    while True:
        # A new start can only bring the limits in, so each round keeps the starts found so far.
        places = np.arange(len(later))
        depth = places - np.maximum.accumulate(places * is_start[later - 1])
        earlier = partial(_running_max, depth=depth)
        reach = np.where(has_syn, earlier(before["syn_reach"]), earlier(before["reach"]))
        apart = (clock[later] > earlier(before["deadline"])) | (time > reach)
        apart |= end + IDLE < -earlier(-before["time"])
        if is_start[later[apart]].all():
            return is_start
        is_start[later[apart]] = True


def _join(rows: pl.DataFrame, count: int, clock: np.ndarray) -> pl.DataFrame:
    """Join rows into connections, each with the number of the record at which it is `due`."""
    keys, ways = _keys(rows)
    places = pl.DataFrame({"key": keys}).with_row_index()
    order = places.sort("key", maintain_order=True)["index"].to_numpy().astype(np.intp)
    keys, arrival = keys[order], rows["first"].to_numpy()[order]
    is_new_key = np.concatenate([[True], keys[1:] != keys[:-1]])
    is_start = _starts(rows, order, is_new_key, clock[(arrival - count).clip(0)])
    starts = np.flatnonzero(is_start)
    # From here on, connections are in the order of their first rows, which keeps reads nearby.
    head_of, next_arrival = np.empty_like(order), np.full(len(order), np.iinfo(np.int64).max)
    head_of[order] = order[starts][is_start.cumsum() - 1]
    followed = np.flatnonzero(~is_new_key[starts[1:]])
    next_arrival[order[starts[followed]]] = arrival[starts[followed + 1]]
    is_head = head_of == np.arange(len(order))
    connection = (is_head.cumsum() - 1)[head_of]
    joined = _merged(rows, is_head, connection, ways != ways[head_of])
    timed_out = count + clock.searchsorted(joined["deadline"].to_numpy(), side="right")
    due = np.minimum(timed_out, joined["last"].to_numpy() + MAX_HELD + 1)
    return joined.with_columns(due=pl.Series(np.minimum(due, next_arrival[is_head])))


def _merged(
    rows: pl.DataFrame, is_head: np.ndarray, connection: np.ndarray, is_backward: np.ndarray
) -> pl.DataFrame:
    """Add the other rows to the first row of their `connection`."""
    heads, others = rows.filter(is_head), rows.select(*_JOINS).filter(~is_head)
    into, is_backward = connection[~is_head], is_backward[~is_head]
    columns = []
    for name, join in _JOINS.items():
        total, values = heads[name].to_numpy(writable=True), others[name].to_numpy()
        if name in _OPPOSITE:
            values = np.where(is_backward, others[_OPPOSITE[name]].to_numpy(), values)
        join.at(total, into, values)
        columns.append(pl.Series(name, total, nan_to_null=True))
    if "label" in rows.columns:  # One record of an attack makes the connection an attack.
        labels = rows["label", "family"].with_columns(connection=connection)
        labels = labels.group_by("connection", maintain_order=True).agg(
            pl.max("label"), pl.col("family").drop_nulls().first()
        )
        columns += [labels["label"], labels["family"]]
    return heads.with_columns(columns)


def _is_reply() -> pl.Expr:
    """Tell whether the destination opened the connection, by the best evidence that there is."""
    source, dest = pl.col("src_port"), pl.col("dest_port")
    both_seen = pl.col("src_start").is_not_null() & pl.col("dest_start").is_not_null()
    starts_differ = both_seen & (pl.col("src_start") != pl.col("dest_start"))
    dest_was_first = pl.col("dest_start") < pl.col("src_start")
    only_syn = [(pl.col(f"{end}_flags") & (SYN | ACK)) == SYN for end in ("src", "dest")]
    handshake = _has("src_flags", SYN) & _has("dest_flags", SYN)
    return (
        pl.when(IS_ICMP | pl.col("two_way") | only_syn[0])
        .then(False)
        .when(only_syn[1])
        .then(True)
        .when(handshake & starts_differ)
        .then(dest_was_first)
        .when((source < _WELL_KNOWN) != (dest < _WELL_KNOWN))
        .then(source < dest)
        .when(((source < _EPHEMERAL) != (dest < _EPHEMERAL)) & (both_seen | _has("src_flags", ACK)))
        .then(source < dest)
        .when(starts_differ)
        .then(dest_was_first)
        .otherwise(both_seen & (source < dest))
        .fill_null(False)
    )


def _given(connected: Connected) -> Connected:
    return connected


def _chunk(chunk: Chunk, over: pl.DataFrame, tally: Tally, lacking: str | None) -> Chunk:
    """Make flows of connections that are over."""
    over = _turned(over, _is_reply())
    over = over.with_columns(duration=(pl.col("end") - pl.col("time")).round(6))
    connections = over.select(*SCHEMA)
    shown, features = described(connections), {}
    for name, kind in chunk.mapping.types.items():
        absent = pl.Series([None]).new_from_index(0, over.height)  # Held from before a new model.
        values = shown[name] if name in SCHEMA else over.get_column(_FEATURE + name, default=absent)
        features[name] = (
            values.cast(pl.Float64, strict=False) if kind == NUMBER else to_text(values)
        )
    identity = over.select("file", "line").hstack(shown.select(ENDPOINTS))
    identity = identity.hstack(over.select(chunk.mapping.identity.keys()).get_columns())
    labelled, records = "label" in over.columns, int(over["records"].sum())
    flows = Flows(
        pl.DataFrame(features),
        over["label"].to_numpy() if labelled else None,
        over["family"] if labelled else None,
        identity,
        chunk.mapping.sensor,
        chunk.mapping.left_out,
        connect=partial(_given, (connections, lacking)),
    )
    tally += Tally(read=records, joined=records - over.height)
    return chunk.parsed(chunk.counted(flows, tally))
