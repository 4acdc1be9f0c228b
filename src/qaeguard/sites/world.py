"""A synthetic site: its addresses, the internet around it, and the flows that its hosts write."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qaeguard.hosts.packing import TCP, UDP
from qaeguard.sites.dice import Dice, Span
from qaeguard.sites.shapes import Shape, attempt, exchange

LAN = 10 << 24 | 20 << 16  # 10.20.0.0/16.
GATEWAY = LAN + 1
FIELDS = ("time", "source", "peer", "protocol", "port", "source_port", *Shape._fields, "episode")
# First octets that hold no private, shared or reserved range.
_PUBLIC = np.setdiff1d(np.arange(11, 224), (100, 127, 169, 172, 192, 198, 203))
_WEBSITES = 3000
_PATIENCE = 15  # Attempts.


@dataclass(frozen=True)
class Episode:
    """One activity of one host. `behaviour` is None for a benign one."""

    host: int
    name: str
    behaviour: str | None = None


class World:
    """What the hosts of one site share.

    Attributes:
        flows: blocks (len(FIELDS), flows), in no order.
        splits_retries: whether the sensor logs late retries of a SYN as flows, as Zeek does.
    """

    def __init__(self, dice: Dice, span: Span, host_count: int) -> None:
        self.dice, self.span = dice, span
        self.flows: list[np.ndarray] = []
        self.episodes: list[Episode] = []
        self.addresses = LAN + 10 + np.arange(host_count) + 6 * (np.arange(host_count) // 240)
        self.addresses += 10 * (np.arange(host_count) // 240)
        self.providers = self.strangers(400) >> 16 << 16
        self.websites = self.hosted(dice, _WEBSITES)
        self.public_resolvers = self.strangers(3)
        self.resolver = dice.weighted({GATEWAY: 5, LAN + 2: 2, self.public_resolvers[0]: 3})
        self.splits_retries = dice.chance(0.7)
        self.shared_server = self.strangers(1)[0]  # Of malware that spreads between hosts.

    def cut_off(self, first: int, outage: Span) -> None:
        """Let nothing outside answer the flows of an outage, in the blocks from `first` on."""
        shapes = FIELDS.index("seconds"), FIELDS.index("episode")
        for block in self.flows[first:]:
            flows = dict(zip(FIELDS, block, strict=True))
            lost = (outage[0] < flows["time"]) & (flows["time"] < outage[1])
            lost &= flows["peer"] // 65_536 != LAN >> 16
            block[slice(*shapes), lost] = np.array(Shape(3, 3, 0, 180, 0))[:, None]
            # A program that cannot connect does not go on at its usual pace.
            given_up = (lost.cumsum() > _PATIENCE) & (self.dice.random(len(lost)) < 0.9)
            flows["time"][lost & given_up] = 0

    def strangers(self, count: int) -> np.ndarray:
        """Return addresses from anywhere on the internet."""
        return self.dice.choice(_PUBLIC, count) << 24 | self.dice.integers(1, 1 << 24, count)

    def hosted(self, dice: Dice, count: int) -> np.ndarray:
        """Return addresses in the networks of cloud providers, the large ones more often."""
        networks = self.providers[dice.between(3, len(self.providers), count).astype(int)]
        return networks | dice.integers(1, 1 << 16, count)

    def service(self, dice: Dice) -> np.ndarray:
        """Return the addresses that one name resolves to: in one network, or in a few."""
        size = 1 if dice.chance(0.45) else dice.count(2, 40)
        networks = self.hosted(dice, 1 if dice.chance(0.65) else dice.count(2, 4)) >> 16 << 16
        return dice.choice(networks, size) | dice.integers(1, 1 << 16, size)


@dataclass
class Machine:
    """One host, while its traffic is written.

    Attributes:
        make: draws what all hosts of its make have in common, such as their cloud.
        span: when it is switched on.
        lookups: the times at which it needs a name resolved.
    """

    world: World
    address: int
    make: Dice
    span: Span
    lookups: list[np.ndarray] = field(default_factory=list)
    _episode: int = 0

    @property
    def dice(self) -> Dice:
        """Draws what is this host's own."""
        return self.world.dice

    @contextmanager
    def doing(self, name: str, behaviour: str | None = None) -> Iterator[None]:
        """Mark the flows that are written in a block as one episode."""
        outer, self._episode = self._episode, len(self.world.episodes)
        self.world.episodes.append(Episode(self.address, name, behaviour))
        yield
        self._episode = outer

    def neighbour(self) -> int:
        """Return another address of the site."""
        other = int(self.dice.choice(self.world.addresses))
        return LAN + 3 if other == self.address else other

    def send(
        self,
        times: np.ndarray,
        peer: Any,
        service: tuple[int, Any],
        shape: Shape,
        source_port: Any = None,
        *,
        inbound: bool = False,
    ) -> None:
        """Write flows to a protocol and port. By default, each has a source port of its own."""
        if source_port is None:
            source_port = self.ephemeral(len(times))
        ends = (peer, self.address) if inbound else (self.address, peer)
        block = np.empty((len(FIELDS), len(times)))
        values = (times, *ends, *service, source_port, *shape, self._episode)
        for row, value in zip(block, values, strict=True):
            row[:] = value
        self.world.flows.append(block)

    def ephemeral(self, count: int | None = None) -> Any:
        """Return ports that a client would choose."""
        return self.dice.integers(32_768, 61_000, count)

    def ask(
        self,
        times: np.ndarray,
        peer: Any,
        service: tuple[int, Any],
        sizes: tuple[float, float],
        *,
        spread: float = 0.0,
        seconds: float = 0.3,
        source_port: int | None = None,
    ) -> None:
        """Write requests and replies of about some sizes."""
        request, reply = (np.round(self.dice.around(size, spread, len(times))) for size in sizes)
        lasts = self.dice.around(seconds, 0.5, len(times))
        shape = exchange(self.dice, service[0], request, reply, lasts)
        self.send(times, peer, service, shape, source_port)

    def fail(
        self, times: np.ndarray, peer: Any, service: tuple[int, Any], *, refused: bool = False
    ) -> None:
        """Write attempts to connect, with the retries of an operating system."""
        dice, protocol = self.dice, service[0]
        retries = dice.pick((0, 0, 2) if refused or protocol != TCP else (0, 1, 2, 2, 3, 4, 5, 6))
        logged = min(retries, 2) if self.world.splits_retries else retries
        shape, ports = (
            attempt(dice, protocol, refused=refused, retries=logged),
            self.ephemeral(len(times)),
        )
        self.send(times, peer, service, shape, ports)
        single = Shape(0, 1, 0, shape.bytes_sent / shape.packets_sent, 0)
        for retry in range(logged + 1, retries + 1):
            self.send(times + 2**retry - 1, peer, service, single, ports)


def odd_service(dice: Dice, udp: float = 0.25) -> tuple[int, int]:
    """Return a protocol and a port that no standard names."""
    port = dice.integers(1024, 65_535) if dice.chance(0.85) else dice.integers(24, 1024)
    return UDP if dice.chance(udp) else TCP, int(port)
