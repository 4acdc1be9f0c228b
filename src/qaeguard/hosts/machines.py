"""Which machine held which address when, so that a host's baseline moves with it.

A packed flow's `identity` is a hash of its host's address. The first machine to lease an address
keeps that identity wherever it moves, so a baseline without DHCP logs still fits. A new machine
that takes the address over gets an identity of its own.
"""

import hashlib
from bisect import bisect_right
from collections import OrderedDict
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from qaeguard.hosts import addresses
from qaeguard.hosts.packing import identity_of
from qaeguard.hosts.records import MAX_HOSTS
from qaeguard.quantum.jit import kernel

MAX_TENANCIES = 256  # The most holders of one address that are remembered.
_TIME_BITS = 44  # Enough for any packed time in milliseconds.


@kernel
def _identify(words: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] = identity_of(words[row])


def _identities(texts: list[str]) -> np.ndarray:
    """Return the identities that `pack` gives to addresses."""
    out = np.empty(len(texts), np.uint64)
    _identify(addresses.parse(pl.Series(texts, dtype=pl.String)), out)
    return out


def _interface_id(mac: str) -> int:
    """Return the low half of the IPv6 addresses that a machine makes of its MAC (EUI-64)."""
    octets = bytes.fromhex(mac.replace(":", ""))
    return int.from_bytes(octets[:3] + b"\xff\xfe" + octets[3:]) ^ (1 << 57)


def _remember[K, V](table: OrderedDict[K, V], key: K, value: V) -> None:
    """Store a value as the most recent."""
    table[key] = value
    table.move_to_end(key)
    if len(table) > MAX_HOSTS:
        table.popitem(last=False)


class Machine(NamedTuple):
    """What DHCP says of a host: its MAC, its own name for itself, and its addresses in order."""

    mac: str
    name: str | None
    leases: tuple[str, ...]
    links: tuple[str, ...]


class Machines:
    """The machines of DHCP leases. Each table forgets its least recent past `MAX_HOSTS` rows."""

    def __init__(self) -> None:
        self._identities: OrderedDict[str, int] = OrderedDict()  # By MAC.
        self._names: OrderedDict[str, str] = OrderedDict()  # By MAC.
        self._links: OrderedDict[str, str] = OrderedDict()  # The MAC of each IPv6 address.
        # For each IPv4 address, the times at which it changed hands, and to which identity.
        self._tenancies: OrderedDict[str, list[tuple[float, int]]] = OrderedDict()
        self._tenancy_count = 0

    def __bool__(self) -> bool:
        return bool(self._identities)

    def name(self, mac: str, name: str) -> None:
        """Note what a machine calls itself."""
        if self._names.get(mac) != name:
            vars(self).pop("_by_identity", None)
        _remember(self._names, mac, name)

    def link(self, mac: str, address: str) -> None:
        """Note the MAC of an IPv6 address. It counts only with a lease, which a router lacks."""
        if self._links.get(address) != mac:
            self._changed()
        _remember(self._links, address, mac)

    def lease(self, mac: str, address: str, time: float) -> None:
        """Note that a machine was given an address."""
        tenancies = self._tenancies.setdefault(address, [])
        self._tenancies.move_to_end(address)
        if (identity := self._identities.get(mac)) is None:
            self._changed()
            fresh = int.from_bytes(hashlib.blake2b(mac.encode(), digest_size=8).digest())
            identity = fresh if tenancies else int(_identities([address])[0])
        _remember(self._identities, mac, identity)
        at = bisect_right(tenancies, time, key=itemgetter(0))
        if at and tenancies[at - 1][1] == identity:
            return
        self._changed()
        tenancies.insert(at, (time, identity))
        self._tenancy_count += 1
        if len(tenancies) > MAX_TENANCIES:
            del tenancies[0]
            self._tenancy_count -= 1
        while self._tenancy_count > MAX_HOSTS:
            self._tenancy_count -= len(self._tenancies.popitem(last=False)[1])

    def _changed(self) -> None:
        for name in ("_moves", "_interfaces", "_by_identity"):
            vars(self).pop(name, None)

    @cached_property
    def _moves(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the identities of addresses that another machine has held, and a lookup table.

        The table's keys are an address's place among those and a time; its values, the holders.
        """
        linked = {
            address: [(0.0, self._identities[mac])]
            for address, mac in self._links.items()
            if mac in self._identities
        }
        held = self._tenancies | linked
        moved = sorted(
            (own, tenancies)
            for own, tenancies in zip(_identities(list(held)).tolist(), held.values(), strict=True)
            if any(identity != own for _, identity in tenancies)
        )
        rows = [
            (place << _TIME_BITS | int(1000 * time), identity)
            for place, (own, tenancies) in enumerate(moved)
            for time, identity in [(0.0, own), *tenancies]
        ]
        keys, holders = np.array(rows, np.uint64).reshape(-1, 2).T.copy()
        return np.array([own for own, _ in moved], np.uint64), keys, holders

    @cached_property
    def _interfaces(self) -> np.ndarray:
        """(2, machines) the sorted interface ids, and their machines' identities."""
        pairs = sorted((_interface_id(mac), who) for mac, who in self._identities.items())
        return np.array(pairs, np.uint64).T.copy()

    def identify(self, flows: np.ndarray) -> np.ndarray:
        """Return packed flows with the identities of their machines; a copy, if any differs."""
        if not self:
            return flows
        identities = flows["identity"].copy()
        moved, keys, holders = self._moves
        rows, places = _found(identities, moved)
        times = (1000 * flows["time"][rows]).astype(np.uint64)
        wanted = places.astype(np.uint64) << _TIME_BITS | times
        identities[rows] = holders[keys.searchsorted(wanted, "right") - 1]

        ipv6 = np.flatnonzero(flows["host"][:, 0])
        rows, places = _found(flows["host"][ipv6, 1], self._interfaces[0])
        identities[ipv6[rows]] = self._interfaces[1, places]
        if (identities != flows["identity"]).any():
            flows = flows.copy()
            flows["identity"] = identities
        return flows

    @cached_property
    def _by_identity(self) -> dict[int, Machine]:
        leases: dict[int, dict[str, None]] = {}
        rows = ((time, a, who) for a, held in self._tenancies.items() for time, who in held)
        for _, address, identity in sorted(rows, reverse=True):
            leases.setdefault(identity, {})[address] = None
        links: dict[str, list[str]] = {}
        for address, mac in self._links.items():
            links.setdefault(mac, []).append(address)
        return {
            identity: Machine(
                mac,
                self._names.get(mac),
                tuple(reversed(leases.get(identity, {}))),
                tuple(sorted(links.get(mac, ()))),
            )
            for mac, identity in self._identities.items()
        }

    def get(self, identity: int) -> Machine | None:
        """Return the machine that has an identity, if DHCP has shown it."""
        return self._by_identity.get(identity)

    def to_json(self) -> list[Any]:
        """Return what `load` takes."""
        tables = self._identities, self._names, self._links, self._tenancies
        return [list(table.items()) for table in tables]

    def load(self, saved: list[Any]) -> None:
        """Fill empty tables."""
        identities, names, links, tenancies = saved
        self._identities.update(identities)
        self._names.update(names)
        self._links.update(links)
        self._tenancies.update((address, list(map(tuple, held))) for address, held in tenancies)
        self._tenancy_count = sum(map(len, self._tenancies.values()))


def _found(values: np.ndarray, ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the values that are in a sorted array, and their places there."""
    places = ordered.searchsorted(values)
    rows = np.flatnonzero(places < len(ordered))
    rows = rows[ordered[places[rows]] == values[rows]]
    return rows, places[rows]
