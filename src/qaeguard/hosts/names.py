"""The names of addresses, as DNS, TLS and DHCP logs give them.

Whoever controls the traffic chooses the name in a TLS handshake, and the answers of a resolver
outside. So a name is *confirmed* only if a resolver at home gave it, or if a certificate that the
sensor validated holds it. Rules about domains see confirmed names alone.
"""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

# A name belongs to the set that its address chooses, and a set keeps its latest names. What is
# kept therefore depends neither on the order of the sightings nor on how they are batched.
SETS, WAYS = 8192, 16


class Sighting(NamedTuple):
    """What one record of a log says about an address. Every field is a JSON value.

    Attributes:
        kind: "confirmed" or "unconfirmed" gives the address a `name`, which the host `asker` used.
            "lease" gives it to the machine with a `mac`, which may call itself `name`; a DHCP
            request has the name and no address. "link" shows an IPv6 address on a `mac`.
    """

    kind: Literal["confirmed", "unconfirmed", "lease", "link"]
    time: float
    address: str | None
    name: str | None = None
    mac: str | None = None
    asker: str | None = None


class _Entry(NamedTuple):
    time: float
    address: str
    name: str
    confirmed: bool
    asker: str


class Names(Mapping[str, str]):
    """Bounded names of addresses. As a mapping, it gives an address's latest confirmed name."""

    def __init__(self) -> None:
        self._sets: dict[int, list[_Entry]] = {}

    def add(self, time: float, address: str, name: str, confirmed: bool, asker: str = "") -> None:
        """Note that an address had a name at some time, when the host `asker` used it."""
        entries = self._sets.setdefault(_set_of(address), [])
        entry = _Entry(time, address, name, confirmed, asker)
        for way, other in enumerate(entries):
            if other.name == name and other.address == address and other.confirmed == confirmed:
                entries[way] = max(entry, other)
                return
        entries.append(entry)
        if len(entries) > WAYS:
            entries.remove(min(entries))

    def _entries(self, address: str, confirmed: bool) -> list[_Entry]:
        entries = self._sets.get(_set_of(address), ())
        return [e for e in entries if e.address == address and e.confirmed == confirmed]

    def confirmed(self, address: str) -> list[str]:
        """Return every confirmed name of an address."""
        return [entry.name for entry in self._entries(address, confirmed=True)]

    def best(self, addresses: Iterable[str], asker: str, *, confirmed: bool) -> dict[str, str]:
        """Return for each address that has one the name that a host used, or else the latest."""
        return {
            address: max(entries, key=lambda entry: (entry.asker == asker, entry)).name
            for address in addresses
            if (entries := self._entries(address, confirmed))
        }

    def __getitem__(self, address: str) -> str:
        return self.best([address], "", confirmed=True)[address]

    def __iter__(self) -> Iterator[str]:
        return iter({entry.address: None for entry in self.to_json() if entry.confirmed})

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return bool(self._sets)

    def to_json(self) -> list[Any]:
        """Return rows, each of which is the arguments of `add`."""
        return [entry for entries in self._sets.values() for entry in entries]


def _set_of(address: str) -> int:
    return zlib.crc32(address.encode()) % SETS
