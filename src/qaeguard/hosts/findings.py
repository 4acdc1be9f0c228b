"""All that a hunt found: hosts in order of suspicion, their incidents, and notices."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from qaeguard.hosts.addresses import text_of
from qaeguard.hosts.behaviours import SEVERITIES
from qaeguard.hosts.clock import DAY, HOUR
from qaeguard.hosts.context import Context
from qaeguard.hosts.incidents import Incident, Notice
from qaeguard.hosts.ledger import Ledger
from qaeguard.hosts.machines import Machine, Machines
from qaeguard.hosts.packing import FOREIGN, UNUSABLE
from qaeguard.hosts.records import TIMELINE_HOURS
from qaeguard.hosts.table import rows_in_use
from qaeguard.hosts.units import count_text, time_text

NO_SEVERITY = "none"
_FEWEST_PROBES = 10
_TIMES = ("first_seen", "detected", "last_seen")


@dataclass(frozen=True)
class Profile:
    """What a host did in some period. `hours` counts those in which it opened a flow."""

    flows: float
    bytes_sent: float
    failed: float
    new_peers: float
    hours: float

    def hourly(self, total: float) -> float:
        """Return one of the totals as a mean of the active hours."""
        return total / max(self.hours, 1)


@dataclass(frozen=True, eq=False)
class Host:
    """A machine of the home network.

    Attributes:
        host: its latest address, in IPv4 if it has a lease.
        name: the user's name for it, or else its own in DHCP.
        other_addresses: those that it held before, and those in IPv6.
        severity: that of its worst incident, or "none".
        flows: those that it opened.
        seen: what it did in the log.
        usual: what it did in the baseline or, without one, on its first day.
        hourly: its flows in each of its last hours, a week of them at most.
        hourly_start: the start of the first of those hours.
    """

    host: str
    name: str | None
    severity: str
    flows: int
    first_seen: float
    last_seen: float
    incidents: tuple[Incident, ...]
    seen: Profile
    usual: Profile | None
    hourly: np.ndarray
    hourly_start: float
    mac: str | None = None
    other_addresses: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Findings:
    """The result of a hunt.

    Attributes:
        hosts: the most suspect first.
        incidents: the most severe first.
        flows: all that were examined.
        foreign: those of them with no home address at either end.
        unusable: those of them without a valid time or address.
        accepted: the alarms that rules covered.
        refused: the alarms that opened no incident because too many were open.
        dropped: past incidents that are no longer kept.
        host_count: the hosts that were examined, including those that are no longer kept.
        first_seen: the time of the earliest flow, if there was one.
        has_baseline: whether earlier traffic was given to learn from.
    """

    hosts: tuple[Host, ...]
    incidents: tuple[Incident, ...]
    notices: tuple[Notice, ...]
    flows: int
    foreign: int
    unusable: int
    accepted: int
    refused: int
    dropped: int
    host_count: int
    first_seen: float | None
    last_seen: float | None
    has_baseline: bool

    @property
    def suspects(self) -> tuple[Host, ...]:
        """The first of `hosts`: those with an incident that no rule has accepted."""
        return tuple(host for host in self.hosts if host.severity != NO_SEVERITY)

    def named(self, names: Mapping[str, str]) -> Findings:
        """Return the findings with a user's own names for some addresses."""
        hosts = (replace(h, name=names[h.host]) if h.host in names else h for h in self.hosts)
        return replace(self, hosts=tuple(hosts))

    def to_json(self) -> dict[str, Any]:
        """Return the object that `hunt --json` prints."""
        hosts = [
            {name: getattr(host, name) for name in ("host", "name", "severity", "flows")}
            | {"first_seen": host.first_seen, "last_seen": host.last_seen}
            | {"mac": host.mac, "other_addresses": list(host.other_addresses)}
            | {"incidents": [incident.id for incident in host.incidents]}
            for host in self.hosts
        ]
        counts = ("flows", "foreign", "unusable", "accepted", "refused", "dropped")
        examined = {"hosts": self.host_count} | {name: getattr(self, name) for name in counts}
        examined |= {"first_seen": self.first_seen, "last_seen": self.last_seen}
        return {
            "hosts": [_dated(host) for host in hosts],
            "incidents": [incident_json(incident) for incident in self.incidents],
            "notices": [_dated(asdict(notice)) for notice in self.notices],
            "examined": _dated(examined),
        }


def _dated(fields: dict[str, Any]) -> dict[str, Any]:
    known = [name for name in _TIMES if fields.get(name) is not None]
    return fields | {name: time_text(fields[name]) for name in known}


def incident_json(incident: Incident) -> dict[str, Any]:
    """Return an incident as `hunt --json` prints it."""
    fields = _dated(asdict(incident))
    del fields["identity"]
    rounded = {name: float(f"{fields[name]:.4g}") for name in ("score", "strength")}
    return fields | rounded | {"peers": list(incident.peers), "ports": list(incident.ports)}


def _suspicion(incidents: tuple[Incident, ...]) -> float:
    return sum(incident.strength for incident in incidents if not incident.accepted)


def _host(
    record: np.void, ring: np.ndarray, incidents: tuple[Incident, ...], machine: Machine | None
) -> Host:
    address, last_hour = text_of(record["address"]), int(record["hour"])
    first_hour = max(int(record["first_time"] // HOUR), last_hour - TIMELINE_HOURS + 1)
    severities = [incident.severity for incident in incidents if not incident.accepted]
    held = [*machine.leases, *machine.links] if machine else []
    held += [address, *(incident.host for incident in incidents)]
    if machine and machine.leases and ":" in address:
        address = machine.leases[-1]
    return Host(
        address,
        machine.name if machine else None,
        max(severities, key=SEVERITIES.index, default=NO_SEVERITY),
        int(record["seen"]["flows"]),
        float(record["first_time"]),
        float(record["last_time"]),
        incidents,
        Profile(*record["seen"].item()),
        Profile(*record["usual"].item()) if record["usual"]["flows"] else None,
        ring.take(np.arange(first_hour, last_hour + 1), mode="wrap"),
        first_hour * HOUR,
        machine.mac if machine else None,
        tuple(other for other in dict.fromkeys(held) if other != address),
    )


def _notices(records: np.ndarray, site: np.void) -> list[Notice]:
    notices = []
    settled = site["baseline_end"] or site["first"] + DAY
    for record in records[(records["first"] > settled) & (records["seen"]["flows"] > 0)]:
        flows, before = int(record["seen"]["flows"]), "the baseline"
        if not site["baseline_end"]:
            before = "the log's first day"
        times = float(record["first_time"]), float(record["last_time"])
        evidence = f"A host that was not active in {before} opened {count_text(flows, 'flow')}."
        notices.append(Notice("new-host", text_of(record["address"]), flows, *times, evidence))
    alive = (records["last"] > 0) | (records["inbound"] > 0)
    for record in records[alive & (records["probes"] >= _FEWEST_PROBES)]:
        probes = int(record["probes"])
        times = float(record["first_probe_time"]), float(record["last_probe_time"])
        evidence = f"{count_text(probes, 'flow')} from outside went unanswered or were refused."
        notices.append(Notice("probed", text_of(record["address"]), probes, *times, evidence))
    return notices


def findings_of(context: Context, ledger: Ledger, machines: Machines, accepted: int) -> Findings:
    """Gather what a context and a ledger hold."""
    incidents = sorted(
        [*ledger.open_incidents(), *ledger.past], key=lambda i: (i.accepted, -i.strength, i.id)
    )
    by_host: dict[int, list[Incident]] = {}
    for incident in incidents:
        by_host.setdefault(incident.identity, []).append(incident)
    records, rings, site = rows_in_use(context.memory.hosts), context.memory.timelines, context.site
    rows = np.flatnonzero(records["seen"]["flows"])
    hosts = [
        _host(records[row], rings[1 + row], tuple(by_host.get(who, ())), machines.get(who))
        for row, who in zip(rows, records["identity"][rows].tolist(), strict=True)
    ]
    order = (NO_SEVERITY, *SEVERITIES)
    hosts.sort(key=lambda h: (-order.index(h.severity), -_suspicion(h.incidents), -h.flows, h.host))
    timed = bool(site["last_time"])
    return Findings(
        tuple(hosts),
        tuple(incidents),
        tuple(_notices(records, site)),
        flows=int(site["scopes"].sum()),
        foreign=int(site["scopes"][FOREIGN]),
        unusable=int(site["scopes"][UNUSABLE]),
        accepted=accepted,
        refused=ledger.refused,
        dropped=ledger.dropped,
        host_count=int(site["hosts"]),
        first_seen=float(site["first_time"]) if timed else None,
        last_seen=float(site["last_time"]) if timed else None,
        has_baseline=bool(site["baseline_end"]),
    )
