"""What malware does. Each function writes one episode, with widely drawn parameters."""

from collections.abc import Callable
from typing import Any

import numpy as np

from qaeguard.hosts.clock import HOUR, MINUTE
from qaeguard.hosts.packing import TCP, UDP
from qaeguard.sites.devices import DNS, HTTP, HTTPS, PING
from qaeguard.sites.dice import Dice, Span
from qaeguard.sites.shapes import Shape, attempt, exchange, idle, stream, where
from qaeguard.sites.world import LAN, Machine, odd_service

_LOGINS = (22, 22, 22, 23, 23, 21, 445, 1433, 2323, 3306, 3389, 5900)
_LONGEST_BURST = 6000  # Flows of a scan or a flood. More would teach nothing.


def _server(host: Machine) -> int:
    """Return an attacker's server: anywhere, or rented from a cloud."""
    world, dice = host.world, host.dice
    rented, anywhere = world.hosted(dice, 1)[0], world.strangers(1)[0]
    return dice.weighted({anywhere: 55, rented: 35, world.shared_server: 10})


def _channel(dice: Dice) -> tuple[int, int]:
    return dice.weighted({HTTPS: 32, HTTP: 14, odd_service(dice, 0.1): 42, (TCP, 23): 2})


def beacon(host: Machine, span: Span) -> None:
    """Call a command server again and again, whether it answers or not."""
    dice = host.dice
    service = dice.weighted({_channel(dice): 85, DNS: 12, PING: 3})
    period = dice.between(0.5, 2 * MINUTE) if dice.chance(0.75) else dice.between(MINUTE, HOUR)
    times = dice.periodic(span, period, dice.pick((0, 0, 0.1, 0.3, 0.5, 0.9)))[:5000]
    if dice.chance(0.25):  # It sleeps.
        cycle = period * dice.between(10, 300)
        times = times[(times - span[0]) % cycle < cycle * dice.uniform(0.2, 0.8)]
    if dice.chance(0.15):  # It fetches a task and posts the result.
        times = np.sort(np.append(times, times[:: dice.count(1, 4)] + dice.between(0.1, 2)))
    servers = np.array([_server(host) for _ in range(dice.pick((1, 1, 1, 2, 2, 3)))])
    peers = servers[np.arange(len(times)) // dice.count(1, 20) % len(servers)]
    down = np.full(len(times), service[0] == TCP and dice.chance(0.3))
    if dice.chance(0.2):  # The server comes and goes.
        down = np.sin(np.arange(len(times)) / dice.between(2, 200)) < dice.uniform(-0.5, 0.95)
    host.fail(times[down], peers[down], service, refused=dice.chance(0.35))
    sizes = dice.between(30, 4000), dice.between(30, 8000)
    if service[0] != TCP:
        sizes = dice.between(30, 250), dice.between(40, 500)
    seconds = min(dice.between(0.02, 30), period) if service[0] == TCP else 0.05
    spread = dice.pick((0, 0, 0.02, 0.1, 0.4))
    host.ask(times[~down], peers[~down], service, sizes, spread=spread, seconds=seconds)


def plain_beacon(host: Machine, span: Span, *, stands_out: bool) -> None:
    """Call so often, or so stubbornly, that an analyst would want to know even on the first day.

    On a host whose narrow habits are known, any stranger `stands_out`, so it may call more slowly.
    """
    dice = host.dice
    service, dead = _channel(dice), dice.chance(0.5)
    if dice.chance(0.12):
        service, dead = DNS, False
    usual = service in (HTTP, HTTPS, DNS)
    longest = (40 if usual else 5 * MINUTE) if dead else (15 if usual else 70)
    longest = 10 * MINUTE if stands_out else longest
    jitter = dice.pick((0, 0, 0.05, 0.3, 0.6))
    times = dice.periodic(span, dice.between(longest / 20, longest), jitter)[:3000]
    if not dead:
        sizes, spread = (dice.between(20, 2000), dice.between(20, 4000)), dice.pick((0, 0, 0.1))
        seconds = dice.between(0.02, 3)
        if service == DNS:
            sizes, seconds = (dice.between(30, 250), dice.between(40, 500)), 0.05
        host.ask(times, _server(host), service, sizes, spread=spread, seconds=seconds)
    elif dice.chance(0.6):
        shape = attempt(dice, service[0], refused=dice.chance(0.3), retries=dice.pick((0, 0, 1, 2)))
        host.send(times, _server(host), service, shape)
    else:
        host.fail(times, _server(host), service, refused=dice.chance(0.3))


def _burst(dice: Dice, span: Span, rate: float, count: int) -> np.ndarray:
    gaps = dice.exponential(1 / rate, count) if dice.chance(0.5) else np.full(count, 1 / rate)
    times = span[0] + gaps.cumsum()
    return times[times < span[1]]


def scan(host: Machine, span: Span) -> None:
    """Probe many addresses on a few ports, or many ports of a few addresses."""
    dice = host.dice
    rate = dice.between(1, 2000) if dice.chance(0.75) else dice.between(1 / 120, 1)
    times = _burst(dice, span, rate, dice.count(150, 4000))
    order, count = np.arange(len(times)), len(times)
    common = (*_LOGINS, 80, 80, 443, 8080, odd_service(dice)[1], odd_service(dice)[1])
    protocol = dice.weighted({TCP: 85, UDP: 10, PING[0]: 5})
    subnet = dice.pick((LAN, LAN, 192 << 24 | 168 << 16, host.world.strangers(1)[0] >> 8 << 8))
    match dice.weighted({"internet": 4, "subnet": 3, "ports": 3}):
        case "internet":
            peers = host.world.strangers(count)
            ports = dice.choice(dice.choice(common, dice.count(1, 4)), count)
        case "subnet":
            several = dice.choice(common, dice.count(1, 4))
            peers = subnet + 1 + order // len(several) % dice.pick((254, 254, 4000))
            ports = several[order % len(several)]
        case _:
            targets, protocol = dice.count(1, 30), dice.weighted({TCP: 9, UDP: 1})
            peers = subnet + 1 + order % targets
            ports = np.append(common, dice.integers(1, 10_000, count))
            ports = dice.permutation(ports[: 1 + count // targets + len(common)])[order // targets]
    if dice.chance(0.3):  # It goes over the same targets again and again.
        targets = dice.count(50, 1000)
        peers, ports = peers[order % targets], ports[order % targets]
        times = times + order // targets * dice.between(1, 30 * MINUTE)
    retries = dice.pick((0, 0, 0, 1, 2))
    silent, reset = (attempt(dice, protocol, refused=r, retries=retries) for r in (False, True))
    shape = where(dice.random(count) < dice.pick((0, 0.05, 0.5, 0.98)), reset, silent)
    if protocol != TCP:
        alive = dice.random(count) < dice.between(0.002, 0.2)
        shape = where(alive, exchange(dice, protocol, 40, 60, 0.01), shape)
    service = protocol, PING[1] if protocol == PING[0] else ports
    host.send(times, peers, service, shape, host.ephemeral() if dice.chance(0.4) else None)


def flood(host: Machine, span: Span) -> None:
    """Overwhelm a victim, in countless small flows or in a few enormous ones."""
    dice = host.dice
    victim = host.neighbour() if dice.chance(0.15) else _server(host)
    service: tuple[int, Any] = dice.pick(
        (HTTP, HTTP, HTTPS, DNS, (UDP, 80), *(odd_service(dice, 0.6) for _ in "ab"))
    )
    size = dice.pick((40, 60, dice.between(40, 1400), dice.between(500, 1400)))
    if dice.chance(0.5):
        service = PING if dice.chance(0.15) else service
        times = span[0] + dice.between(1, 10 * MINUTE) * np.arange(dice.count(1, 8))
        seconds, returned = dice.between(10, 30 * MINUTE, len(times)), dice.pick((0, 0, 0, 0.001))
        host.send(
            times, victim, service, stream(seconds, dice.between(800, 2e5), size, returned, 40)
        )
        return
    times = _burst(dice, span, dice.between(15, 5000), dice.count(600, _LONGEST_BURST))
    packets = dice.pick((1, 1, 1, dice.count(2, 300)))
    shape = Shape(dice.between(1, 60) * (packets > 1), packets, 0, packets * size, 0)
    if service[0] == TCP and dice.chance(0.4):
        answered = exchange(dice, TCP, dice.between(60, 800), dice.between(100, 9000), 0.3)
        shape = answered if dice.chance(0.6) else attempt(dice, TCP, refused=True)
    elif service[0] == UDP and dice.chance(0.3):
        service = UDP, dice.integers(1, 65_535, len(times))
        shape = Shape(0, 1, 0, max(size, 300), 0)
    host.send(times, victim, service, shape)


def brute_force(host: Machine, span: Span) -> None:
    """Guess passwords on one or a few machines, a connection for every few guesses."""
    dice = host.dice
    times = _burst(dice, span, dice.between(1 / 20, 10), dice.count(40, 3000))
    local = dice.chance(0.5)
    victims = [host.neighbour() if local else _server(host) for _ in range(dice.count(1, 6))]
    peers = np.array(victims)[np.arange(len(times)) // dice.count(1, 60) % len(victims)]
    sizes = dice.between(30, 2500), dice.between(80, 4000)
    options = {"spread": dice.pick((0.01, 0.05, 0.2)), "seconds": dice.between(0.1, 15)}
    host.ask(times, peers, (TCP, dice.pick(_LOGINS)), sizes, **options)


def upload(host: Machine, span: Span) -> None:
    """Send far more to a stranger than the host ever does."""
    dice = host.dice
    pieces, size = dice.pick((1, dice.count(2, 300))), dice.between(5e7, 5e10)
    seconds = min(size / dice.between(2e5, 3e7), (span[1] - span[0]) / 2) / pieces
    times = span[0] + seconds * dice.between(1, 3) * np.arange(pieces)
    service = dice.weighted({HTTPS: 5, HTTP: 1, (TCP, 22): 2, odd_service(dice, 0): 3})
    host.ask(times, _server(host), service, (size / pieces, 5000), spread=0.1, seconds=seconds)


def long_connection(host: Machine, span: Span) -> None:
    """Hold a command channel open for hours, and open it again when it drops."""
    dice = host.dice
    starts = np.append(span[0], dice.scattered(span, dice.between(HOUR, 30 * HOUR)))
    seconds, service = np.diff(starts, append=span[1]), (TCP, _channel(dice)[1])
    host.send(
        starts, _server(host), service, idle(dice, TCP, seconds, dice.between(5, 10 * MINUTE))
    )


def new_peer(host: Machine, span: Span) -> None:
    """Contact a stranger now and then, to fetch a program or to ask for orders."""
    dice = host.dice
    times = dice.scattered(span, dice.between(3 * MINUTE, 2 * HOUR))[: dice.count(5, 60)]
    times = times.repeat(dice.between(1, 3, len(times)).astype(int))
    times = np.append(span[0], times + dice.exponential(5, len(times)))
    peer, service = _server(host), _channel(dice)
    down = dice.random(len(times)) < dice.pick((0, 0, 0.3, 0.8))
    host.fail(times[down], peer, service, refused=dice.chance(0.5))
    sizes, seconds = (dice.between(80, 3000), dice.between(100, 2e5)), dice.between(0.2, 600)
    host.ask(times[~down], peer, service, sizes, spread=0.8, seconds=seconds)


# Each behaviour, and how often it is drawn.
INFECTIONS: dict[str, tuple[Callable[[Machine, Span], None], float]] = {
    "beacon": (beacon, 8),
    "scan": (scan, 3),
    "flood": (flood, 3),
    "brute-force": (brute_force, 1.5),
    "upload": (upload, 3),
    "long-connection": (long_connection, 4),
    "new-peer": (new_peer, 4),
}
