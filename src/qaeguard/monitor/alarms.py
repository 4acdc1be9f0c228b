"""The flows that raised an alarm, in one shape for every sensor, and those that are allowed to."""

import re
import socket
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from ipaddress import IPv4Network, IPv6Network, ip_network

import numpy as np
import polars as pl

from qaeguard.errors import InputError
from qaeguard.flows import Flows
from qaeguard.flows.schema.layouts import ARGUS, CICFLOWMETER, IDENTITY, TABLE, ZEEK
from qaeguard.flows.schema.values import to_time
from qaeguard.model.assessment import BENIGN, Assessment

_TEXTS = ("flow_id", "src_ip", "dest_ip", "proto", "community_id", "family")
_LAST_TIME = 253_402_300_799.0  # The end of the year 9999.

Network = IPv4Network | IPv6Network


def with_usual_names(flows: Flows) -> Flows:
    """Give a plain table's time, addresses and ports the names and types that a sensor's have."""
    if flows.sensor != TABLE.sensor:
        return flows
    usual: dict[str, pl.Series] = {}
    for column in (*flows.identity, *flows.features):
        for layout in (ZEEK, ARGUS, CICFLOWMETER):
            if (name := layout.canonical(column.name)) in IDENTITY:
                usual.setdefault(name, column)
    if "time" in usual:
        usual["time"] = to_time(usual["time"])
    if "proto" in usual and usual["proto"].dtype.is_numeric():
        usual["proto"] = usual["proto"].cast(pl.Int32, strict=False)
    return replace(flows, identity=flows.identity.with_columns(**usual))


def times_of(flows: Flows) -> pl.Series:
    """Give each flow's time in seconds; null where it has none that can be a date."""
    times = flows.identity.get_column("time", default=None)
    if times is None or not times.dtype.is_numeric():
        return pl.Series("time", dtype=pl.Float64).extend_constant(None, len(flows))
    return times.cast(pl.Float64).set(~times.is_between(0, _LAST_TIME), None)


def alarms_of(flows: Flows, assessment: Assessment) -> pl.DataFrame:
    """Give the identity, score and verdict of each alarm, and its `row` among the flows.

    A flow that is not `timed` gets the present time.
    """
    rows = np.flatnonzero(assessment.verdict != BENIGN)
    frame = flows.identity[rows].with_columns(assessment.frame()[rows].get_columns())
    times = times_of(flows).gather(rows)

    def column(name: str, dtype: type[pl.DataType]) -> pl.Expr:
        values = pl.col(name) if name in frame.columns else pl.lit(None)
        return values.cast(dtype, strict=False).alias(name)

    return frame.with_columns(
        *(column(name, pl.String) for name in _TEXTS),
        *(column(name, pl.Int32) for name in ("src_port", "dest_port")),
        time=times.fill_null(time.time()),
        timed=times.is_not_null(),
        row=pl.Series(rows),
    )


@dataclass(frozen=True)
class AllowList:
    """Subnets and destination ports whose alarms are counted, but raise no alert."""

    sources: tuple[Network, ...] = ()
    destinations: tuple[Network, ...] = ()
    ports: tuple[tuple[int, int], ...] = ()

    @classmethod
    def parse(
        cls,
        sources: Iterable[str] = (),
        destinations: Iterable[str] = (),
        ports: Iterable[str] = (),
    ) -> AllowList:
        """Read addresses, subnets, ports and port ranges; each text may list several by commas."""
        return cls(
            tuple(map(_network, _items(sources))),
            tuple(map(_network, _items(destinations))),
            tuple(map(_port_range, _items(ports))),
        )

    def without_allowed(self, alarms: pl.DataFrame) -> pl.DataFrame:
        """Drop the allowed alarms."""
        icmp = pl.col("proto").str.contains("(?i)icmp|^(1|58)$").fill_null(False)
        tests = [pl.col("dest_port").is_between(*span) & ~icmp for span in self.ports]
        for name, networks in (("src_ip", self.sources), ("dest_ip", self.destinations)):
            if networks:
                inside = _inside(alarms[name].drop_nulls().unique(), networks)
                tests.append(pl.col(name).is_in(pl.Series(inside, dtype=pl.String).implode()))
        return alarms.filter(~pl.any_horizontal(tests).fill_null(False)) if tests else alarms


def _items(texts: Iterable[str]) -> list[str]:
    return [item for text in texts for item in text.replace(",", " ").split()]


def _network(text: str) -> Network:
    try:
        return ip_network(text, strict=False)
    except ValueError:
        raise InputError(f"expected an address or a subnet like 10.1.0.0/16, got {text}") from None


def _port_range(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", text)
    if not found or not (low := int(found[1])) <= (high := int(found[2] or low)) <= 65_535:
        raise InputError(f"expected a port or a range like 8000-8080, got {text}")
    return low, high


def _inside(addresses: Iterable[str], networks: Iterable[Network]) -> list[str]:
    """Pick the addresses in any of the networks, many times faster than `ipaddress` would."""
    prefixes: dict[int, dict[int, set[int]]] = {4: {}, 16: {}}
    for network in networks:
        shift, start = network.max_prefixlen - network.prefixlen, int(network.network_address)
        prefixes[network.max_prefixlen // 8].setdefault(shift, set()).add(start >> shift)
    inside = []
    for address in addresses:
        try:
            packed = socket.inet_pton(
                socket.AF_INET6 if ":" in address else socket.AF_INET, address
            )
        except OSError, ValueError:
            continue
        number = int.from_bytes(packed)
        if any(number >> shift in starts for shift, starts in prefixes[len(packed)].items()):
            inside.append(address)
    return inside
