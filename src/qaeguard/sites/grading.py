"""How well some incidents match the known infections of a log."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import polars as pl

from qaeguard.hosts.incidents import Incident


@dataclass
class Grade:
    """An infection is found if an incident on its host names one of its peers. Grades add.

    Attributes:
        infections: how many there were of each kind.
        found: how many of those were found.
        named: for each found one whose behaviour is known, whether its first incident has it.
        delays: for each found one, the seconds from its start to its first incident.
        incidents: for each found one, how many incidents it made.
        false: the incidents that match no infection.
    """

    infections: Counter[str] = field(default_factory=Counter)
    found: Counter[str] = field(default_factory=Counter)
    named: list[bool] = field(default_factory=list)
    delays: list[float] = field(default_factory=list)
    incidents: list[int] = field(default_factory=list)
    false: list[Incident] = field(default_factory=list)

    def __add__(self, other: Grade) -> Grade:
        return Grade(*(getattr(self, name) + getattr(other, name) for name in vars(self)))


def grade(
    incidents: Sequence[Incident], infections: pl.DataFrame, kind: str = "behaviour"
) -> Grade:
    """Match incidents to infections with a `host`, `peers`, `start`, `behaviour` and `kind`."""
    result, matched = Grade(), set[str]()
    for infection in infections.iter_rows(named=True):
        own = sorted(_matching(incidents, infection["host"], set(infection["peers"])), key=_when)
        matched.update(incident.id for incident in own)
        result.infections[infection[kind]] += 1
        if own:
            result.found[infection[kind]] += 1
            result.delays.append(own[0].detected - infection["start"])
            result.incidents.append(len(own))
            if infection["behaviour"]:
                result.named.append(own[0].behaviour == infection["behaviour"])
    result.false = [incident for incident in incidents if incident.id not in matched]
    return result


def _matching(incidents: Iterable[Incident], host: str, peers: set[str]) -> list[Incident]:
    return [i for i in incidents if i.host == host and not peers.isdisjoint(i.peers)]


def _when(incident: Incident) -> float:
    return incident.detected
