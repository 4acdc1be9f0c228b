"""A whole synthetic site, as its sensor would log it, with the truth beside it."""

from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import IPv4Address

import numpy as np
import polars as pl

from qaeguard.hosts.clock import DAY, HOUR, MINUTE
from qaeguard.hosts.packing import ICMP, TCP, UDP
from qaeguard.sites.dice import Dice, Span
from qaeguard.sites.infections import INFECTIONS, plain_beacon
from qaeguard.sites.kinds import KINDS, Kind
from qaeguard.sites.people import browse
from qaeguard.sites.shapes import Shape
from qaeguard.sites.world import FIELDS, Episode, Machine, World

_EPOCH = 1_767_225_600.0  # The start of 2026.
_MAKES = 4  # Of each kind on one site.


@dataclass(frozen=True, eq=False)
class Site:
    """Flows in the order of their log.

    Attributes:
        connections: the canonical columns, and each flow's `episode`.
        baseline: how many of the first flows are the baseline.
        host_days: the hosts times the days after the baseline.
        kinds: the kind of the host at each address.
    """

    connections: pl.DataFrame
    baseline: int
    episodes: list[Episode]
    host_days: float
    kinds: dict[str, str]

    def infections(self) -> pl.DataFrame:
        """Return the `host`, `behaviour`, `start` and `peers` of those after the baseline."""
        behaviours = pl.Series([episode.behaviour for episode in self.episodes], dtype=pl.String)
        flows = self.connections[self.baseline :]
        return (
            flows.with_columns(behaviour=behaviours.gather(flows["episode"]))
            .drop_nulls("behaviour")
            .group_by("episode", maintain_order=True)
            .agg(
                pl.first("behaviour"),
                host=pl.first("src_ip"),
                start=pl.min("time"),
                peers=pl.col("dest_ip").unique(),
            )
        )


def generate(
    seed: int,
    *,
    hosts: int,
    hours: float,
    baseline_hours: float = 0,
    infected: float = 0,
    behaviours: tuple[str, ...] = (),
    beaconing: float = 0,
    kinds: Mapping[str, Kind] = KINDS,
    quirks: bool = False,
) -> Site:
    """Generate a site.

    Args:
        seed: decides everything.
        hosts: how many there are.
        hours: the length of the log, after the baseline.
        baseline_hours: the length of the baseline.
        infected: the mean number of random infections on a host.
        behaviours: infections that the first hosts with narrow habits get, one each.
        beaconing: the share of hosts that get a plain beacon, most of them early.
        kinds: what the hosts are drawn from.
        quirks: let the sensor be another than Zeek, or see badly.
    """
    dice = Dice(seed)
    start = _EPOCH + dice.uniform(0, 300 * DAY)
    cut = start + baseline_hours * HOUR
    span = start, cut + hours * HOUR
    world, wanted = World(dice, span, hosts), list(behaviours)
    names = {}
    for address in world.addresses.tolist():
        name = dice.weighted({name: kind.weight for name, kind in kinds.items()})
        make = Dice(seed, list(kinds).index(name), int(dice.integers(_MAKES + hosts // 20)))
        arrival = dice.uniform(*span) if dice.chance(0.05) else start  # A new host.
        host, kind = Machine(world, address, make, (arrival, span[1])), kinds[name]
        kind.live(host)
        names[str(IPv4Address(address))] = name
        if wanted and kind.narrow and arrival == start:
            _infect(host, wanted.pop(0), (dice.uniform(cut, (cut + span[1]) / 2), span[1]))
        if beaconing and dice.chance(beaconing):
            begins = max(cut, arrival) + dice.between(0.001, 0.7) * hours * HOUR
            with host.doing("beacon", "beacon"):
                known = kind.narrow and begins - arrival > 6 * HOUR
                plain_beacon(host, (min(begins, span[1]), span[1]), stands_out=known)
        weights = {b: w for b, (_, w) in INFECTIONS.items() if kind.narrow or b != "new-peer"}
        for _ in range(dice.poisson(infected)):
            begins = arrival if dice.chance(0.2) else dice.uniform(max(cut, arrival), span[1])
            if kind.sessions and dice.chance(0.35):  # A web page brings it.
                browse(host, (begins - MINUTE, begins + MINUTE), gap=10)
            _infect(host, dice.weighted(weights), (begins, span[1]))
    flows = dict(zip(FIELDS, np.concatenate(world.flows, axis=1), strict=True))
    flows, logged = _sensed(flows, span, dice if quirks else None)
    baseline = int(logged.searchsorted(cut)) if baseline_hours else 0
    return Site(_connections(flows), baseline, world.episodes, hosts * hours / 24, names)


def _infect(host: Machine, behaviour: str, span: Span) -> None:
    with host.doing(behaviour, behaviour):
        INFECTIONS[behaviour][0](host, span)


type _Flows = dict[str, np.ndarray]


def _rows(flows: _Flows, rows: np.ndarray) -> _Flows:
    return {name: column[rows] for name, column in flows.items()}


def _cut_into_pieces(flows: _Flows, timeout: float) -> _Flows:
    """Log long flows in pieces, as an exporter with an active timeout does."""
    pieces = np.ceil(flows["seconds"] / timeout).clip(1, flows["packets_sent"].clip(1)).astype(int)
    rows = np.arange(len(pieces)).repeat(pieces)
    flows, place = _rows(flows, rows), np.arange(len(rows)) - (pieces.cumsum() - pieces)[rows]
    for name in Shape._fields:
        flows[name] = flows[name] / pieces[rows]
    flows["time"] += place * flows["seconds"]
    return flows


def _sensed(flows: _Flows, span: Span, quirks: Dice | None) -> tuple[_Flows, np.ndarray]:
    """Return the flows as a sensor logs them, in order, and the time at which it logs each."""
    flows["seconds"] = np.minimum(flows["seconds"], span[1] - flows["time"]).clip(0)
    if quirks and quirks.chance(0.15):
        flows = _cut_into_pieces(flows, quirks.pick((5, 30, 60)) * MINUTE)
    if quirks and quirks.chance(0.1):  # The sensor drops some hosts' packets for their checksums.
        blind = (flows["source"] % 3 == 0) & (flows["protocol"] != ICMP)
        blind &= flows["episode"] % 4 <= quirks.integers(4)
        flows["packets_sent"][blind] = flows["bytes_sent"][blind] = 0
    logged = flows["time"] + flows["seconds"]
    if quirks and quirks.chance(0.25):
        logged = flows["time"]
    elif quirks:  # Zeek waits for more packets.
        logged += np.where(flows["protocol"] == TCP, 5, np.where(flows["port"] == 53, 10, MINUTE))
    inside = np.flatnonzero((flows["time"] >= span[0]) & (flows["time"] < span[1]))
    order = inside[np.argsort(logged[inside], kind="stable")]
    return _rows(flows, order), logged[order]


def _dotted(addresses: np.ndarray) -> pl.Series:
    distinct, rows = np.unique(addresses.astype(np.int64), return_inverse=True)
    octets = pl.DataFrame([distinct >> shift & 0xFF for shift in (24, 16, 8, 0)])
    return octets.select(pl.concat_str(pl.all(), separator=".")).to_series().gather(rows)


def _connections(flows: _Flows) -> pl.DataFrame:
    frame = pl.DataFrame(flows)
    protocol = pl.col("protocol")
    has_ports = (protocol == TCP) | (protocol == UDP)
    return frame.select(
        pl.col("time").round(6),
        duration=pl.col("seconds").round(6),
        src_ip=_dotted(flows["source"]),
        src_port=pl.when(has_ports).then("source_port").cast(pl.Int32),
        dest_ip=_dotted(flows["peer"]),
        dest_port=pl.when(has_ports).then("port").cast(pl.Int32),
        proto=protocol.cast(pl.Int32),
        icmp_type=pl.when(protocol == ICMP).then("port").cast(pl.Int32),
        icmp_code=pl.when(protocol == ICMP).then(0).cast(pl.Int32),
        src_packets=pl.col("packets_sent").ceil(),
        dest_packets=pl.col("packets_received").ceil(),
        src_bytes=pl.col("bytes_sent").round(),
        dest_bytes=pl.col("bytes_received").round(),
        episode=pl.col("episode").cast(pl.UInt32),
    )
