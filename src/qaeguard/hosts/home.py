"""The home network: the addresses whose hosts are ours to judge."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from ipaddress import ip_network

import numpy as np

from qaeguard.hosts.addresses import MAPPED, text_of
from qaeguard.hosts.rules import Network, parse_network

PRIVATE = tuple(
    map(
        ip_network,
        (
            "10.0.0.0/8",
            "172.16.0.0/12",
            "192.168.0.0/16",
            "169.254.0.0/16",
            "fc00::/7",
            "fe80::/10",
        ),
    )
)


@dataclass(frozen=True)
class Home:
    """Subnets; by default, the private ranges."""

    subnets: tuple[Network, ...] = PRIVATE

    @classmethod
    def parse(cls, texts: Iterable[object]) -> Home:
        """Read subnets, of which each text may list several. None means the private ranges."""
        items = [item for text in texts for item in str(text).replace(",", " ").split()]
        return cls(tuple(map(parse_network, items)) or PRIVATE)

    def __str__(self) -> str:
        if self.subnets == PRIVATE:
            return "the private ranges"
        return ", ".join(map(str, self.subnets))

    @cached_property
    def masks(self) -> np.ndarray:
        """(subnets, 2, 2) each subnet's first address and its mask, as words."""
        rows = []
        for subnet in self.subnets:
            first = int(subnet.network_address) | (MAPPED if subnet.version == 4 else 0)
            mask = (1 << 128) - subnet.num_addresses
            rows.append([divmod(first, 1 << 64), divmod(mask, 1 << 64)])
        return np.array(rows, np.uint64)


def likely_home(addresses: np.ndarray) -> Network:
    """Return the /24, or the IPv6 /64, that holds the most of some addresses (rows, 2)."""
    ipv4 = addresses[:, 0] == 0
    prefixes = np.stack([addresses[:, 0], np.where(ipv4, addresses[:, 1] >> 8 << 8, 0)], axis=1)
    distinct, counts = np.unique(prefixes, axis=0, return_counts=True)
    first = distinct[counts.argmax()]
    return ip_network(f"{text_of(first)}/{64 if first[0] else 24}", strict=False)
