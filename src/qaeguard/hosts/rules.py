"""Rules that accept known traffic. Its alarms are counted, but raise no incident."""

import re
import socket
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from functools import cached_property
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Any

import numpy as np
import polars as pl

from qaeguard.errors import InputError
from qaeguard.hosts.behaviours import BEHAVIOURS
from qaeguard.hosts.incidents import Incident

# One conversation can be given each of these names in turn, so a rule for one covers all three.
CONVERSATIONS = ("beacon", "new-peer", "long-connection")
NO_PORT = range(-1, 0)
_DOMAIN = re.compile(r"(\*\.)?([\w-]+\.)*[\w-]*[a-z][\w-]*")
_IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"

type Network = IPv4Network | IPv6Network


def parse_network(value: object) -> Network:
    """Read an address or a subnet."""
    try:
        return ip_network(str(value).strip(), strict=False)
    except ValueError:
        raise InputError(f"expected an address or a subnet like 10.1.0.0/16, got {value}") from None


def parse_peer(value: object) -> Network | str:
    """Read an address, a subnet, a domain name, or `*.example.com` for the names under one."""
    name = str(value).strip().lower().removesuffix(".")
    if len(name) <= 253 and _DOMAIN.fullmatch(name):
        return name
    try:
        return parse_network(value)
    except InputError:
        raise InputError(f"expected an address, a subnet or a domain name, got {value}") from None


def parse_ports(value: object) -> range:
    """Read a port, a range of them, or `none` for traffic that has no ports, such as ICMP."""
    if str(value).lower() == "none":
        return NO_PORT
    found = re.fullmatch(r"([0-9]{1,5})(?: *- *([0-9]{1,5}))?", str(value).strip())
    if not found or not (low := int(found[1])) <= (high := int(found[2] or low)) <= 65_535:
        raise InputError(f"expected a port or a range like 8000-8080, got {value}")
    return range(low, high + 1)


def _parse_behaviour(value: object) -> str:
    if (name := str(value).strip().lower()) not in BEHAVIOURS:
        raise InputError(f"expected one of {', '.join(BEHAVIOURS)}, got {value}")
    return name


def _parse_until(value: object) -> datetime:
    """Read a date or a time. Without a zone, it is in this machine's."""
    try:
        if isinstance(value, date) and not isinstance(value, datetime):
            value = datetime.combine(value, time())
        return datetime.fromisoformat(str(value)).astimezone(UTC)
    except ValueError, OverflowError:
        raise InputError(f"expected a date like 2027-03-01, got {value}") from None


def one_or_more[T](parse: Callable[[object], T]) -> Callable[[object], tuple[T, ...]]:
    """Make a reader of one value also read a list of them."""

    def parse_all(value: object) -> tuple[T, ...]:
        if value == []:
            raise InputError("the list is empty; give a value, or remove the line")
        return tuple(map(parse, value if isinstance(value, list) else [value]))

    return parse_all


# How each key of a rule's table is read.
RULE_KEYS: Mapping[str, Callable[[object], Any]] = {
    "host": one_or_more(parse_network),
    "peer": one_or_more(parse_peer),
    "port": one_or_more(parse_ports),
    "behaviour": one_or_more(_parse_behaviour),
    "until": _parse_until,
    "note": str,
}


@dataclass(frozen=True)
class Rule:
    """Traffic that is known to be fine. An alarm must match every field that is not empty.

    Attributes:
        host: the addresses or subnets that the traffic comes from.
        peer: the addresses, subnets or domain names that it goes to.
        port: its destination ports.
        behaviour: the behaviours that are accepted. Known traffic is never `novel` either.
        until: flows from this time on are no longer accepted.
        note: why the rule exists.
    """

    host: tuple[Network, ...] = ()
    peer: tuple[Network | str, ...] = ()
    port: tuple[range, ...] = ()
    behaviour: tuple[str, ...] = ()
    until: datetime | None = None
    note: str = ""

    def __post_init__(self) -> None:
        if not (self.host or self.peer or self.port):
            raise InputError("a rule needs a host, a peer or a port")

    @classmethod
    def from_table(cls, table: Mapping[str, object]) -> Rule:
        """Read the keys and values that the settings file has for a rule."""
        return cls(**{key: RULE_KEYS[key](value) for key, value in table.items()})

    def to_table(self) -> dict[str, Any]:
        """Undo `from_table`."""
        table: dict[str, Any] = {}
        for key in ("host", "peer", "port", "behaviour"):
            if values := [_written(value) for value in getattr(self, key)]:
                table[key] = values if len(values) > 1 else values[0]
        if self.until:
            table["until"] = self.until
        if self.note:
            table["note"] = self.note
        return table

    def _matches(self, alarms: _Alarms) -> np.ndarray:
        matched = alarms.hosts.within(self.host) if self.host else np.ones(alarms.count, bool)
        if not matched.any():
            return matched
        if self.peer:
            networks = [peer for peer in self.peer if not isinstance(peer, str)]
            domains = [peer for peer in self.peer if isinstance(peer, str)]
            matched &= alarms.peers.within(networks) | alarms.named(domains)
        if self.port:
            ports = alarms.ports
            matched &= np.any(
                [(span.start <= ports) & (ports < span.stop) for span in self.port], 0
            )
        if self.behaviour:
            kindred = CONVERSATIONS if set(self.behaviour) & set(CONVERSATIONS) else ()
            matched &= np.isin(alarms.behaviours, [*self.behaviour, *kindred, "novel"])
        if self.until:
            matched &= alarms.times < self.until.timestamp()
        return matched


def _written(value: Network | range | str) -> str | int:
    match value:
        case range() if value == NO_PORT:
            return "none"
        case range():
            return value.start if len(value) == 1 else f"{value.start}-{value[-1]}"
        case IPv4Network() | IPv6Network() if value.num_addresses == 1:
            return str(value.network_address)
    return str(value)


@dataclass(frozen=True)
class Rules:
    """All the rules of a site. Without any, it is false."""

    rules: tuple[Rule, ...] = ()

    def __len__(self) -> int:
        return len(self.rules)

    def __add__(self, other: Rules) -> Rules:
        return Rules(self.rules + other.rules)

    def covers(self, alarms: pl.DataFrame) -> np.ndarray:
        """Return a mask (rows,) of the alarms that some rule accepts.

        Args:
            alarms: `time` in epoch seconds, `host`, `peer`, `peer_name`, `port` and `behaviour`.
                A null matches only the rules that say nothing of its column.
        """
        columns, covered = _Alarms(alarms), np.zeros(alarms.height, bool)
        for rule in self.rules:
            covered |= rule._matches(columns)
        return covered

    def accepts(self, incident: Incident) -> bool:
        """Tell whether the rules cover each peer and each port that an incident lists."""
        peers, ports = incident.peers, incident.ports or (None,)
        alarms = pl.DataFrame(
            [(peer, incident.peer_names.get(peer), port) for peer in peers for port in ports],
            {"peer": pl.String, "peer_name": pl.String, "port": pl.Int32},
            orient="row",
        ).with_columns(
            time=pl.lit(incident.last_seen),
            host=pl.lit(incident.host),
            behaviour=pl.lit(incident.behaviour),
        )
        covered = self.covers(alarms).reshape(len(peers), len(ports))
        return bool(covered.any(axis=0).all() and covered.any(axis=1).all())


class _Alarms:
    """The columns of some alarms, each converted when a rule first needs it."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame, self.count = frame, frame.height

    @cached_property
    def hosts(self) -> _Addresses:
        return _Addresses(self._frame["host"])

    @cached_property
    def peers(self) -> _Addresses:
        return _Addresses(self._frame["peer"])

    @cached_property
    def ports(self) -> np.ndarray:
        return self._frame["port"].cast(pl.Int32).fill_null(NO_PORT.start).to_numpy()

    @cached_property
    def behaviours(self) -> np.ndarray:
        return self._frame["behaviour"].cast(pl.String).to_numpy()

    @cached_property
    def times(self) -> np.ndarray:
        return self._frame["time"].to_numpy()

    @cached_property
    def _names(self) -> pl.Series:
        names = self._frame["peer_name"].cast(pl.String).fill_null("")
        return names.str.to_lowercase().str.strip_suffix(".")

    def named(self, domains: Iterable[str]) -> np.ndarray:
        """Return a mask of the alarms whose peer has one of these names."""
        matched = np.zeros(self.count, bool)
        for domain in domains:
            wild = domain.startswith("*.")
            found = self._names.str.ends_with(domain[1:]) if wild else self._names == domain
            matched |= found.to_numpy()
        return matched


class _Addresses:
    """A column of addresses, as 16 bytes each, so that a subnet is a range."""

    def __init__(self, column: pl.Series) -> None:
        texts = column.cast(pl.String).fill_null("")
        distinct = texts.unique()
        self._rows = texts.cast(pl.Enum(distinct)).to_physical().to_numpy()
        self._packed = np.array([_packed(text) for text in distinct], "S16")

    def within(self, networks: Iterable[Network]) -> np.ndarray:
        """Return a mask of the rows that are in one of the networks."""
        inside = np.zeros(len(self._packed), bool)
        for network in networks:
            prefix = _IPV4_IN_IPV6 if network.version == 4 else b""
            first, last = network.network_address.packed, network.broadcast_address.packed
            inside |= (self._packed >= prefix + first) & (self._packed <= prefix + last)
        return inside[self._rows]


def _packed(address: str) -> bytes:
    """Return an address as IPv6 bytes, many times faster than `ipaddress`, or else no bytes."""
    try:
        if ":" in address:
            return socket.inet_pton(socket.AF_INET6, address)
        return _IPV4_IN_IPV6 + socket.inet_pton(socket.AF_INET, address)
    except OSError, ValueError:
        return b""
