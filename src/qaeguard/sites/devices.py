"""What machines do by themselves: clocks, clouds, discovery and updates. All of it is benign."""

import numpy as np

from qaeguard.hosts.clock import DAY, HOUR, MINUTE
from qaeguard.hosts.packing import ICMP, TCP, UDP
from qaeguard.sites.dice import Dice, Span
from qaeguard.sites.shapes import Shape, attempt, exchange, idle, stream, where
from qaeguard.sites.world import GATEWAY, LAN, Machine, odd_service

HTTP, HTTPS, DNS, NTP, PING = (TCP, 80), (TCP, 443), (UDP, 53), (UDP, 123), (ICMP, 8)
_BROADCAST, _GROUP = LAN + 255, 239 << 24 | 0xFFFFFA
_IGMP = 2


def cloud_service(dice: Dice) -> tuple[int, int]:
    """Return the protocol and port of some vendor's cloud."""
    usual = {HTTPS: 62, HTTP: 14, (TCP, 8883): 8, (TCP, 5223): 3, (UDP, 443): 2, (UDP, 3478): 2}
    return dice.weighted(usual | {odd_service(dice, 0.5): 9})


def rotating(dice: Dice, pool: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the address in use at each time, which changes as a DNS answer expires."""
    turns = (times // dice.between(MINUTE, 2 * DAY)).astype(np.int64)
    return pool[(turns * turns + turns * dice.integers(1, 99)) % 1009 % len(pool)]


def resolve_names(host: Machine) -> None:
    """Ask the resolver for the names that the host's other activities needed."""
    dice, world, make = host.dice, host.world, host.make
    times = np.concatenate([np.empty(0), *host.lookups])
    times = times[dice.random(len(times)) < make.uniform(0.4, 1)]
    if make.chance(0.25):  # A check that the internet is there.
        times = np.append(times, dice.periodic(host.span, make.between(15, HOUR)))
    times = times.repeat(make.pick((1, 1, 2, 3)))  # For other types of record too.
    first = world.public_resolvers[make.integers(3)] if make.chance(0.2) else world.resolver
    second = dice.random(len(times)) < make.pick((0, 0, 0.02, 0.5))
    if dice.chance(0.04):  # The first resolver fails, or the network hands out another.
        second |= times > dice.uniform(*host.span)
    peers = np.where(second, world.public_resolvers[1], first)
    lost = dice.random(len(times)) < dice.pick((0, 0.01, 0.1))
    names = dice.integers(dice.count(1, 2 + len(host.lookups)), size=len(times))
    request, reply = dice.integers(28, 70, 99)[names % 99], dice.between(10, 400, 99)[names % 99]
    shape = exchange(dice, UDP, request, np.round(request + reply) * ~lost, 0.02)
    with host.doing("lookups"):
        host.send(times - 0.05, peers, DNS, shape, host.ephemeral() if make.chance(0.1) else None)


def keep_time(host: Machine) -> None:
    """Ask a pool of time servers: ever new ones, or a few for long."""
    dice, make = host.dice, host.make
    source_port, loss = make.pick((123, None)), dice.pick((0, 0.03, 0.03, 0.2, 1))
    servers, period = make.count(1, 8), make.between(MINUTE, 4 * HOUR)
    tenure = period if make.chance(0.4) else make.between(HOUR, 30 * DAY)
    with host.doing("time"):
        for _ in range(servers):
            times = dice.periodic(host.span, period, 0.03)
            pool = host.world.strangers(dice.count(1, 300))
            peers = pool[(times // tenure).astype(np.int64) % len(pool)]
            reply = 48 * (dice.random(len(times)) >= loss)
            host.send(times, peers, NTP, exchange(dice, UDP, 48, reply, 0.03), source_port)
            host.lookups.append(times[::20])


def poll_cloud(host: Machine, span: Span | None = None, pool: np.ndarray | None = None) -> None:
    """Call a cloud at a fixed period. Sometimes it is down, or has been shut for good."""
    dice, make, span = host.dice, host.make, span or host.span
    pool = host.world.service(make) if pool is None else pool
    service, period = cloud_service(make), max(make.around(10 * MINUTE, 1.6), make.between(15, 90))
    if service[0] == TCP and service not in (HTTP, HTTPS):
        period += 90  # Who has a protocol of their own keeps the connection rather than poll fast.
    times = dice.periodic(span, period, make.pick((0, 0, 0.02, 0.1, 0.5)))
    if make.chance(0.15):
        times = dice.scattered(span, 2 * period)
    times = np.sort(np.concatenate([times + 0.2 * k for k in range(make.pick((1, 1, 1, 2, 3)))]))
    sizes = make.between(150, 3000), make.between(100, 8000)
    if service[0] == UDP:
        sizes = make.between(20, 300), make.between(20, 300) * make.chance(0.85)
    elif make.chance(0.05):  # It only checks that it can connect.
        sizes = 0, 0
    spread, seconds = make.pick((0, 0.02, 0.3)), min(make.between(0.1, 120), period)
    source_port = host.ephemeral() if service[0] == UDP and make.chance(0.7) else None
    down = np.full(len(times), make.chance(0.02) and service in (HTTP, HTTPS) and period > MINUTE)
    with host.doing("heartbeat"):
        if dice.chance(0.06 * (span[1] - span[0]) / DAY) and len(times):
            outage = dice.part_of((times[0], span[1]), dice.between(MINUTE, 2 * HOUR))
            retries = dice.periodic(outage, min(period, dice.between(10, 300)), 0.1)
            host.fail(retries, pool[0], service, refused=dice.chance(0.3))
            times, down = (
                part[(times < outage[0]) | (times > outage[1])] for part in (times, down)
            )
        peers = rotating(dice, pool, times)
        host.fail(times[down], peers[down], service)
        options = {"spread": spread, "seconds": seconds, "source_port": source_port}
        host.ask(times[~down], peers[~down], service, sizes, **options)
    host.lookups.append(times[:: 1 + int(make.between(30, HOUR) / period)])


def stay_connected(host: Machine, span: Span | None = None, pool: np.ndarray | None = None) -> None:
    """Hold a connection to a cloud open, and open it again whenever it drops."""
    dice, make, span = host.dice, host.make, span or host.span
    pool = host.world.service(make) if pool is None else pool
    service, interval = cloud_service(make), make.between(10, 30 * MINUTE)
    starts = np.append(span[0], dice.scattered(span, make.between(20 * MINUTE, 3 * DAY)))
    seconds, peers = np.diff(starts, append=span[1]), dice.choice(pool, len(starts))
    with host.doing("keep-alive"):
        if interval < 5 * MINUTE or not host.world.splits_retries:
            host.send(starts, peers, service, idle(dice, service[0], seconds, interval))
        else:  # The sensor forgets the connection between two keep-alives.
            times, size = dice.periodic(span, interval), make.pick((41, 52, 90, 140))
            which = starts.searchsorted(times) - 1
            shape = Shape(0.05, 1 + (size > 52), 1, size + 52 * (size > 52), max(size, 52))
            host.send(times, peers[which], service, shape, host.ephemeral(len(starts))[which])
    host.lookups.append(starts)


def use_cloud(host: Machine) -> None:
    """Keep in touch with a vendor. A change of firmware may move that to other servers."""
    make, activity = host.make, host.make.weighted({poll_cloud: 3, stay_connected: 2})
    pool, (start, end) = host.world.service(make), host.span
    change = make.uniform(*host.world.span)
    if not (make.chance(0.01 * (end - start) / DAY) and start < change < end):
        activity(host, pool=pool)
        return
    moved = pool ^ make.integers(1, 1 << 16) if make.chance(0.7) else host.world.service(make)
    activity(host, (start, change), pool)
    activity(host, (change + MINUTE, end), moved)


def react(host: Machine, gap: float) -> None:
    """Report events, such as a spoken command or an opened door, each in a few requests."""
    dice, make = host.dice, host.make
    events = np.concatenate(
        [
            np.empty(0),
            *(dice.scattered(s, gap / 8) for s in dice.sessions(host.span, 4, 45 * MINUTE)),
        ]
    )
    with host.doing("events"):
        for _ in range(make.count(1, 6)):
            times = events[dice.random(len(events)) < make.uniform(0.1, 1)] + dice.uniform(0, 3)
            peers, service = dice.choice(host.world.service(make), len(times)), cloud_service(make)
            sizes = make.between(300, 100_000), make.between(300, 100_000)
            host.ask(times, peers, service, sizes, spread=0.5, seconds=make.between(0.3, 90))
            host.lookups.append(times)


def update(host: Machine, gap: float) -> None:
    """Fetch updates from a mirror or a CDN, in one piece or in hundreds."""
    dice = host.dice
    for start in dice.scattered(host.span, gap):
        pieces = dice.count(1, 400) if dice.chance(0.4) else dice.count(1, 5)
        times = start + dice.exponential(dice.between(0.1, 10), pieces).cumsum()
        peers = dice.choice(host.world.service(dice)[:3], pieces)
        sizes = dice.between(200, 2000), dice.between(1e3, 5e8) / pieces + 500
        with host.doing("update"):
            service = dice.pick((HTTP, HTTPS))
            host.ask(times, peers, service, sizes, spread=0.6, seconds=dice.between(0.2, 60))
        host.lookups.append(times[:2])


def send_media(host: Machine, gap: float) -> None:
    """Upload clips to a vendor's storage, and stream live now and then."""
    dice, make = host.dice, host.make
    times, pool = dice.scattered(host.span, gap), host.world.service(make)
    with host.doing("clips"):
        sizes = make.between(1e5, 2e7), 5000
        host.ask(times, dice.choice(pool, len(times)), HTTPS, sizes, spread=0.7, seconds=20)
    with host.doing("live view"):
        times = dice.scattered(host.span, DAY / 2)
        seconds, service = dice.between(10, 20 * MINUTE, len(times)), cloud_service(make)
        shape = stream(seconds, make.between(30, 300), 1200, make.between(0.03, 0.6), 70)
        host.send(times, dice.choice(pool, len(times)), service, shape)
    host.lookups.append(times)


def back_up(host: Machine) -> None:
    """Send gigabytes each night, to a neighbour or to a cloud."""
    dice = host.dice
    peer, service = host.neighbour(), (TCP, dice.pick((22, 445, 873, 2049)))
    if dice.chance(0.3):
        peer, service = host.world.service(dice)[0], HTTPS
    size, pieces = dice.between(1e7, 2e10 if peer >> 16 == LAN >> 16 else 1e9), dice.count(1, 50)
    with host.doing("backup"):
        for start in dice.periodic(host.span, DAY):
            seconds = size / pieces / dice.between(1e6, 1e8)
            times = start + seconds * np.arange(pieces)
            host.ask(times, peer, service, (size / pieces, 9000), spread=0.3, seconds=seconds)


def discover(host: Machine) -> None:
    """Announce itself to the network, answer others' searches, and renew its lease."""
    dice, make = host.dice, host.make
    with host.doing("discovery"):
        for _ in range(make.count(1, 4)):
            port = make.pick((1900, 5353, 137, 138, 5355, 3702, odd_service(make)[1]))
            times = dice.periodic(host.span, make.between(40, 2 * HOUR), make.pick((0, 0.9)))
            seconds, size = make.between(0.01, 50), make.between(50, 450)
            shape = stream(seconds, make.count(1, 20) / seconds, size, 0, 0)
            peer = make.pick((_BROADCAST, _GROUP))
            host.send(times, peer, (UDP, port), shape, make.pick((port, None)))
        leases = dice.periodic(host.span, dice.between(5 * MINUTE, DAY))
        host.ask(leases, GATEWAY, (UDP, 67), (300, 300 * dice.chance(0.7)), source_port=68)
        if make.chance(0.3):
            host.send(dice.periodic(host.span, 125), _GROUP, (_IGMP, 0), Shape(0, 1, 0, 32, 0), 0)
    if make.chance(0.3):
        with host.doing("search replies"):
            times = dice.periodic(host.span, dice.between(20, 20 * MINUTE), 0.2)
            ports = host.ephemeral(len(times) if dice.chance(0.7) else None)
            shape = stream(1, make.count(1, 8), make.between(200, 500), 0, 0)
            source_port = make.pick((1900, 5353, 137, host.ephemeral()))
            host.send(times, host.neighbour(), (UDP, ports), shape, source_port)


def poll_neighbours(host: Machine, count: int) -> None:
    """Ask other machines of the site for their state. Some of them are switched off."""
    dice, make = host.dice, host.make
    usual = (HTTP, HTTP, HTTPS, PING, (UDP, 161), (UDP, 514), (TCP, 1883), (TCP, 445))
    service = make.pick((*usual, odd_service(make), odd_service(make), odd_service(make)))
    period = make.between(60 if service[1] == 445 else 5, 15 * MINUTE) * count**0.5
    sizes = make.between(40, 600), make.between(40, 4000) * (service[1] != 514)
    with host.doing("local polling"):
        for peer in {host.neighbour() for _ in range(count)}:
            span = (
                host.span if dice.chance(0.8) else dice.part_of(host.span, dice.between(600, DAY))
            )
            times = dice.periodic(span, period, make.pick((0, 0.1)))
            off = times > (dice.uniform(span[0] - DAY, span[1]) if dice.chance(0.12) else np.inf)
            host.ask(times[~off], peer, service, sizes, spread=make.pick((0, 0.1)), seconds=0.05)
            host.fail(times[off], peer, service, refused=dice.chance(0.3))


def query_neighbour(host: Machine) -> None:
    """Walk another machine's API or its UPnP services, in bursts of many small requests."""
    dice = host.dice
    peer, service = (
        dice.pick((GATEWAY, host.neighbour())),
        dice.pick((HTTP, odd_service(dice, 0.1))),
    )
    count, gap = dice.count(5, 400), dice.between(0.02, 1)
    sizes = dice.between(100, 900), dice.between(200, 9000)
    with host.doing("local queries"):
        for start in dice.scattered(host.span, dice.between(2 * HOUR, DAY)):
            times = start + dice.exponential(gap, count).cumsum()
            host.ask(times, peer, service, sizes, spread=dice.pick((0.02, 0.3)), seconds=gap / 2)


def check_link(host: Machine) -> None:
    """Ping the gateway or a well-known address. A sensor may log all of it as one flow."""
    make = host.make
    peer = make.pick((GATEWAY, GATEWAY, host.world.public_resolvers[0]))
    period = make.between(2, 10 * MINUTE)
    with host.doing("pings"):
        if period < 30:
            shape = stream(host.span[1] - host.span[0], 1 / period, 84, 0.99, 84)
            host.send(np.array(host.span[:1]), peer, PING, shape)
        else:
            host.ask(host.dice.periodic(host.span, period), peer, PING, (56, 56), seconds=0.02)


def face_internet(host: Machine) -> None:
    """Be probed from outside. The host's refusals can look like flows that it opened."""
    dice, world = host.dice, host.world
    times = dice.scattered(host.span, dice.between(20, 20 * MINUTE))
    scanners = dice.choice(world.strangers(1 + len(times) // dice.count(1, 5)), len(times))
    ports = dice.choice((22, 23, 80, 443, 445, 3389, 8080), len(times))
    with host.doing("probed"):
        shape = attempt(dice, TCP, refused=dice.chance(0.5))
        host.send(times, scanners, (TCP, ports), shape, inbound=True)
        errors = dice.random(len(times)) < dice.uniform(0, 0.9)
        shape = stream(1, dice.count(1, 3), dice.between(68, 500), 0, 0)
        host.send(times[errors], scanners[errors], (ICMP, 3), shape)
        back = dice.random(len(times)) < dice.uniform(0, 0.2)
        service = TCP, host.ephemeral(int(back.sum()))
        host.send(times[back], scanners[back], service, attempt(dice, TCP), ports[back])


def resolve_for_others(host: Machine) -> None:
    """Be the site's resolver: forward every question, or ask the name servers themselves."""
    dice, world = host.dice, host.world
    times = dice.scattered(host.span, dice.between(3, 40))
    times = np.append(times, times + dice.exponential(0.3, len(times)))
    peers = dice.choice(world.public_resolvers[: dice.count(1, 3)], len(times))
    if dice.chance(0.5):
        peers = world.strangers(4000)[dice.between(1, 4000, len(times)).astype(int)]
    request = dice.integers(35, 80, len(times))
    answer = exchange(dice, UDP, request, dice.between(60, 1200, len(times)), 0.04)
    with host.doing("resolver"):
        dead = (peers % 20 == 0) & (len(np.unique(peers)) > 3)
        host.send(times, peers, DNS, where(dead, attempt(dice, UDP), answer))
