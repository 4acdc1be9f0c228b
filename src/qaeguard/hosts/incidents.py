"""What a hunt finds, as plain values. Times are seconds since 1970, in UTC."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple


@dataclass(frozen=True)
class Incident:
    """One behaviour of one host, for as long as it lasts.

    Attributes:
        peers: the busiest of the `peer_count` addresses, the busiest first.
        ports: the same for the `port_count` destination ports. ICMP has none.
        protocol: that of most flows, such as "tcp".
        detected: the log's time at which the incident opened.
        evidence: a sentence that can be checked against the log.
        score: the highest that the model gave one of its flows, from 0.5 to 1.
        strength: the most evidence that it has had, where 1 opens an incident.
        open: whether the behaviour still went on at the end of the log.
        accepted: whether a rule closed it.
        identity: stays with the host when its address changes.
        peer_names: the confirmed names of those peers that have one.
        unconfirmed_names: for the others, a name that the traffic itself may have forged.
    """

    id: str
    host: str
    behaviour: str
    severity: str
    peers: tuple[str, ...]
    ports: tuple[int, ...]
    protocol: str
    flows: int
    first_seen: float
    detected: float
    last_seen: float
    evidence: str
    peer_count: int = 1
    port_count: int = 1
    score: float = 0.5
    strength: float = 1.0
    open: bool = True
    accepted: bool = False
    identity: int = 0
    peer_names: dict[str, str] = field(default_factory=dict)
    unconfirmed_names: dict[str, str] = field(default_factory=dict)


class Update(NamedTuple):
    """An incident at a moment when it is worth an alert.

    Attributes:
        reason: "ongoing" comes once a day.
        row: the place, among the flows just given, of the flow that opened the incident.
    """

    reason: Literal["opened", "escalated", "ongoing", "ended"]
    incident: Incident
    row: int | None = None


@dataclass(frozen=True)
class Notice:
    """Something to know about a host that wakes nobody: "new-host" or "probed"."""

    kind: str
    host: str
    flows: int
    first_seen: float
    last_seen: float
    evidence: str
