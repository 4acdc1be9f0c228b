"""Kinds of host, each a mix of activities. The shipped model never sees the `UNSEEN` ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from qaeguard.hosts.clock import DAY, HOUR, MINUTE
from qaeguard.sites import devices, people
from qaeguard.sites.dice import Span
from qaeguard.sites.world import Machine

type Pastime = Callable[[Machine, Span], None]


@dataclass(frozen=True)
class Kind:
    """What one kind of host does. A gap is the mean time between two occasions.

    Attributes:
        weight: how common the kind is.
        clouds: the fewest and the most services that it keeps in touch with.
        neighbours: the most machines of the site that it polls.
        chores: the chance of each activity that goes on all the time.
        sessions: how often a day a person uses it.
        pastimes: how often each activity occurs in a session.
    """

    weight: float
    clouds: tuple[int, int] = (1, 2)
    neighbours: int = 0
    event_gap: float = 0
    update_gap: float = 20 * DAY
    media_gap: float = 0
    chores: Mapping[Callable[[Machine], None], float] = field(default_factory=dict)
    sessions: float = 0
    pastimes: Mapping[Pastime, float] = field(default_factory=dict)

    @property
    def narrow(self) -> bool:
        """Whether its habits are so few that a stranger stands out."""
        return not self.sessions and devices.resolve_for_others not in self.chores

    def live(self, host: Machine) -> None:
        """Write a host's benign traffic."""
        make, dice, first = host.make, host.dice, len(host.world.flows)
        for _ in range(make.count(self.clouds[0] + 1, self.clouds[1] + 1) - 1):
            devices.use_cloud(host)
        if self.neighbours and make.chance(0.6):
            devices.poll_neighbours(host, dice.count(1, self.neighbours))
        if self.event_gap:
            devices.react(host, dice.around(self.event_gap, 1))
        if self.media_gap:
            devices.send_media(host, dice.around(self.media_gap, 1))
        devices.update(host, self.update_gap)
        for chore, chance in {**_CHORES, **self.chores}.items():
            if make.chance(chance):
                chore(host)
        if dice.chance(0.1):
            devices.face_internet(host)
        hobbies = {pastime: rate for pastime, rate in self.pastimes.items() if dice.chance(0.85)}
        for session in dice.sessions(host.span, self.sessions, HOUR) if self.sessions else ():
            for pastime, rate in hobbies.items():
                for _ in range(dice.poisson(rate)):
                    pastime(host, session)
        if make.chance(0.85):  # The sensor may not see the way to the resolver.
            devices.resolve_names(host)
        for start in dice.scattered(host.span, 5 * DAY):
            host.world.cut_off(first, (start, start + dice.between(MINUTE, 2 * HOUR)))


_CHORES: Mapping[Callable[[Machine], None], float] = {
    devices.keep_time: 0.8,
    devices.discover: 0.6,
    devices.check_link: 0.15,
    devices.query_neighbour: 0.15,
}
_AT_A_DESK: Mapping[Pastime, float] = {
    people.browse: 1.5,
    people.leave_tab_open: 2,
    people.load_gallery: 0.3,
    people.watch_video: 0.4,
    people.call: 0.3,
    people.upload: 0.2,
    people.administer: 0.2,
    people.share_files: 0.08,
    people.miss_another_network: 0.15,
}

KINDS = {
    "sensor": Kind(3, (1, 2)),
    "plug": Kind(2, (1, 1), chores=dict.fromkeys(_CHORES, 0.1)),
    "lock": Kind(2, (1, 2), event_gap=3 * HOUR),
    "board": Kind(2, (0, 1), neighbours=1, update_gap=DAY),
    "camera": Kind(2, (1, 4), neighbours=1, media_gap=HOUR),
    "speaker": Kind(2, (3, 10), neighbours=2, event_gap=20 * MINUTE, update_gap=3 * DAY),
    "hub": Kind(2, (2, 6), neighbours=12, event_gap=HOUR, update_gap=5 * DAY),
    "printer": Kind(1, (0, 2), chores={devices.discover: 1}),
    "television": Kind(
        1.5,
        (3, 12),
        update_gap=2 * DAY,
        sessions=1.5,
        pastimes={people.watch_video: 2, people.leave_tab_open: 1},
    ),
    "phone": Kind(
        2,
        (4, 20),
        event_gap=15 * MINUTE,
        update_gap=DAY / 2,
        sessions=4,
        pastimes={pastime: rate / 3 for pastime, rate in _AT_A_DESK.items()},
    ),
    "computer": Kind(
        5,
        (1, 20),
        neighbours=2,
        event_gap=HOUR,
        update_gap=DAY / 4,
        chores={devices.back_up: 0.1},
        sessions=3.5,
        pastimes=_AT_A_DESK,
    ),
    "server": Kind(1, (0, 4), neighbours=30, update_gap=DAY / 2, chores={devices.back_up: 0.6}),
    "router": Kind(0.7, (0, 2), chores={devices.resolve_for_others: 1, devices.check_link: 0.6}),
}
UNSEEN = {
    "doorbell": Kind(3, (2, 3), event_gap=2 * HOUR, media_gap=3 * HOUR),
    "thermostat": Kind(4, (2, 4), neighbours=3, chores={devices.check_link: 0.7}),
    "controller": Kind(2, (0, 1), neighbours=6, chores={devices.discover: 0.1}),
    "storage": Kind(1, (2, 6), media_gap=DAY, update_gap=DAY, chores={devices.back_up: 1}),
    "desk phone": Kind(2, (1, 3), sessions=3, pastimes={people.call: 1.5}),
    "console": Kind(
        1,
        (4, 9),
        update_gap=DAY / 2,
        sessions=1,
        pastimes={people.call: 2, people.watch_video: 0.5, people.share_files: 0.1},
    ),
    "kiosk": Kind(
        2, (2, 5), neighbours=1, sessions=4, pastimes={people.leave_tab_open: 1, people.browse: 0.2}
    ),
}
