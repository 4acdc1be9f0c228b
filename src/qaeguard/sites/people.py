"""What people do with a computer, a phone or a television. All of it is benign."""

import numpy as np

from qaeguard.hosts.clock import HOUR, MINUTE
from qaeguard.hosts.packing import TCP, UDP
from qaeguard.sites.devices import HTTP, HTTPS, cloud_service, rotating
from qaeguard.sites.dice import Span
from qaeguard.sites.shapes import Shape, attempt, exchange, idle, stream, where
from qaeguard.sites.world import LAN, Machine, odd_service


def browse(host: Machine, session: Span, gap: float = 90) -> None:
    """Load pages, each from many servers over several connections. A few are blocked or stale."""
    dice, websites = host.dice, host.world.websites
    pages = np.append(session[0], dice.scattered(session, gap))
    pages = pages.repeat(dice.between(1, 25, len(pages)).astype(int))
    starts = pages + dice.exponential(1.5, len(pages))
    ranks = dice.between(1, len(websites), len(pages)).astype(int)
    parallel = np.where(dice.random(len(pages)) < 0.2, dice.count(2, 8), 1)
    times, ranks = starts.repeat(parallel), ranks.repeat(parallel)
    times, count = times + dice.exponential(0.1, len(times)), len(times)
    peers = websites[ranks] ^ dice.integers(0, 4, count) * (ranks % 3 == 0)
    request, reply = dice.around(1500, 1.0, count), dice.around(12_000, 1.8, count)
    seconds = dice.around(dice.between(3, 60), 1.5, count).clip(0.02, HOUR)
    ports = np.where(ranks % 100 < dice.pick((3, 10, 60)), 80, 443)
    ports = np.where(ranks % 199 == 198, 8000 + ranks % 500, ports)
    quic = ranks % 10 < dice.pick((0, 0, 3))
    blocked = ranks % 50 > dice.pick((50, 48, 48, 42))
    unused = dice.random(count) < dice.pick((0, 0.05, 0.2))  # Opened ahead, and never needed.
    with host.doing("browsing"):
        for protocol, rows in ((TCP, ~quic & ~blocked), (UDP, quic & ~blocked)):
            shape = exchange(dice, protocol, request[rows], reply[rows], seconds[rows])
            if protocol == TCP:
                shape = where(unused[rows], Shape(seconds[rows], 4, 2, 216, 112), shape)
            service = protocol, ports[rows] if protocol == TCP else 443
            host.send(times[rows], peers[rows], service, shape)
        host.fail(times[blocked], peers[blocked], (TCP, ports[blocked]), refused=dice.chance(0.4))
        stale = dice.random(count) < dice.pick((0, 0.02, 0.3))  # A last FIN or RST, logged apart.
        shape = attempt(dice, TCP, refused=dice.chance(0.5))
        late = times[stale] + seconds[stale] + dice.between(6, 400)
        host.send(late, peers[stale], (TCP, ports[stale]), shape)
    host.lookups.append(starts)


def load_gallery(host: Machine, session: Span) -> None:
    """Fetch hundreds of small files from one old server, each over a connection of its own."""
    dice = host.dice
    pages = dice.scattered(dice.part_of(session, dice.between(30, 30 * MINUTE)), 40)
    times = pages.repeat(dice.between(3, 120, len(pages)).astype(int))
    times += dice.exponential(dice.between(0.2, 5), len(times))
    peer, sizes = host.world.websites[dice.count(1, 2999)], (dice.between(200, 1500), 8000)
    with host.doing("gallery"):
        host.ask(times, peer, dice.pick((HTTP, HTTPS)), sizes, spread=dice.uniform(0.1, 1))
        late = dice.random(len(times)) < dice.pick((0, 0, 0.1))  # Retransmitted, and logged apart.
        host.send(times[late] + 20, peer, HTTP, Shape(0, 1, 0, dice.between(40, 700), 0))
    host.lookups.append(pages)


def leave_tab_open(host: Machine, session: Span) -> None:
    """Let a page or an app poll its server or hold a socket, even after its user has left."""
    dice = host.dice
    start = dice.uniform(*session)
    span = start, min(start + dice.between(2 * MINUTE, 14 * HOUR), host.span[1])
    pool = host.world.websites[dice.count(1, 2999)] ^ np.arange(dice.count(1, 4))
    service = dice.weighted({HTTPS: 8, HTTP: 2, cloud_service(dice): 1})
    browse(host, (start - 2, start), gap=HOUR)
    with host.doing("open tab"):
        if dice.chance(0.5):
            shape = idle(dice, service[0], span[1] - start, dice.between(5, 120))
            host.send(np.array([start]), pool[0], service, shape)
            return
        # A page that polls often mostly keeps its connection, and is seldom left for long.
        period = max(dice.between(4, 20 * MINUTE), (span[1] - start) / dice.between(100, 800))
        times = dice.periodic(span, period, dice.pick((0, 0.05, 0.6)))
        sizes, seconds = (
            (dice.between(300, 5000), dice.between(300, 3e4)),
            dice.between(0.1, period),
        )
        peers, spread = rotating(dice, pool, times), dice.pick((0, 0.05, 0.4))
        host.ask(times, peers, service, sizes, spread=spread, seconds=seconds)
    host.lookups.append(times[::3])


def watch_video(host: Machine, session: Span) -> None:
    """Fetch a video in pieces, from one or two caches."""
    dice = host.dice
    period, rate = dice.between(4, 20 * MINUTE), dice.between(2e4, 2e6)
    span = session[0], min(session[1], session[0] + 600 * period)
    times = dice.periodic(span, period, dice.pick((0.05, 0.5)))
    peers = rotating(dice, host.world.service(dice)[:2], times)
    service, sizes = dice.pick((HTTPS, HTTPS, HTTP, (UDP, 443))), (400 * period, rate * period)
    with host.doing("video"):
        host.ask(times, peers, service, sizes, spread=0.4, seconds=period * dice.uniform(0.2, 1))
    host.lookups.append(times[:3])


def call(host: Machine, session: Span) -> None:
    """Hold a call, a game or a tunnel, after trying several ways to the other side."""
    dice, world = host.dice, host.world
    start, end = dice.part_of(session, dice.between(MINUTE, 8 * HOUR))
    service = dice.pick(
        ((UDP, 3478), (UDP, 443), HTTPS, odd_service(dice, 1), odd_service(dice, 0.7))
    )
    peer = (world.strangers(1) if dice.chance(0.3) else world.service(dice))[0]
    with host.doing("call"):
        tries = dice.count(1, 20)
        candidates = np.where(dice.random(tries) < 0.5, peer, 192 << 24 | 168 << 16 | tries)
        shape = stream(10, dice.between(0.1, 20), 130, 0, 0)
        host.send(start + dice.random(tries), candidates, (UDP, host.ephemeral(tries)), shape)
        size, returned = dice.between(90, 1100), dice.between(0.3, 3)
        shape = stream(end - start, dice.between(2, 400), size, returned, dice.between(90, 1100))
        host.send(np.array([start + 1]), peer, service, shape)


def upload(host: Machine, session: Span) -> None:
    """Send photographs or documents to a well-known site."""
    dice = host.dice
    pieces, size = dice.count(1, 60), dice.around(1e7, 1.6)
    times = dice.uniform(*session) + dice.exponential(dice.between(0.5, 20), pieces).cumsum()
    with host.doing("sharing"):
        peer, sizes = host.world.websites[dice.count(1, 300)], (size / pieces, 6000)
        host.ask(times, peer, HTTPS, sizes, spread=0.6, seconds=1 + size / pieces / 2e6)


def administer(host: Machine, session: Span) -> None:
    """Log in to servers, push to a repository, and trace a route."""
    dice = host.dice
    peer = host.neighbour() if dice.chance(0.6) else host.world.service(dice)[0]
    service = TCP, dice.weighted({22: 6, 3389: 1, 445: 2, 5432: 1})
    times = dice.scattered(session, dice.between(2 * MINUTE, 2 * HOUR))
    times = times.repeat(dice.between(1, 5, len(times)).astype(int))
    times += dice.exponential(4, len(times))
    with host.doing("administration"):
        sizes = dice.between(3000, 3e5), dice.between(3000, 3e6)
        host.ask(times, peer, service, sizes, spread=1.0, seconds=dice.between(1, HOUR))
        if dice.chance(0.1):
            hops = np.arange(3 * dice.integers(5, 15))
            times, peer = dice.uniform(*session) + 0.05 * hops, host.world.service(dice)[0]
            host.send(times, peer, (UDP, 33_434 + hops), attempt(dice, UDP))


def share_files(host: Machine, session: Span) -> None:
    """Join a swarm of peers, each on a port of its own. Many of them are gone."""
    dice = host.dice
    swarm = host.world.strangers(dice.count(20, 3000))
    times = dice.scattered(session, dice.between(1, 60))
    members = dice.between(1, len(swarm), len(times)).astype(int)
    peers, gone = swarm[members], members % 10 < dice.integers(2, 8)
    ports = np.where(peers % 13 == 0, 6881, 1025 + peers % 64_000)
    with host.doing("file sharing"):
        for protocol, rows in ((UDP, members % 3 > 0), (TCP, members % 3 == 0)):
            sizes = dice.around(150, 1.2, rows.sum()), dice.around(400, 2.0, rows.sum())
            shape = exchange(dice, protocol, *sizes, dice.around(1, 2, rows.sum()))
            shape = where(gone[rows], attempt(dice, protocol, retries=int(dice.integers(3))), shape)
            source_port = host.ephemeral() if protocol == UDP else None
            host.send(times[rows], peers[rows], (protocol, ports[rows]), shape, source_port)


def miss_another_network(host: Machine, session: Span) -> None:
    """Look for a printer, a share or update peers that were on some other network."""
    dice = host.dice
    service = dice.pick(((UDP, 161), (TCP, 445), HTTP, odd_service(dice, 0.2), (UDP, 137)))
    elsewhere = dice.pick((192 << 24 | 168 << 16, LAN + (200 << 8)))
    times = dice.periodic(session, dice.between(20, 20 * MINUTE), dice.pick((0, 0.5)))
    peers = elsewhere + dice.choice(dice.integers(2, 250, dice.count(1, 8)), len(times))
    with host.doing("missing neighbour"):
        host.fail(times, peers, service)
