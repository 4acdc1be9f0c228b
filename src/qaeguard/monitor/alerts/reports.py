"""The records of incidents: what has been said of each open one, and what to say next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from qaeguard.hosts.clock import DAY
from qaeguard.hosts.hunter import Hunter
from qaeguard.hosts.incidents import Update
from qaeguard.model.assessment import VERDICTS
from qaeguard.monitor.alerts import eve
from qaeguard.monitor.alerts.eve import Describe, Event
from qaeguard.monitor.state import Changes, State


@dataclass
class Report:
    """What has been said of an open incident. The field names are part of the state's format.

    Attributes:
        flow: the flow that opened it, described.
        updates: the records written.
    """

    flow: Event
    updates: int = 0


class Reports:
    """Turns the hunter's updates into alerts.

    Attributes:
        names: what people call each host, by its address.
        opened: the incidents that opened in this run.
    """

    def __init__(self, state: State, hunter: Hunter) -> None:
        self._hunter = hunter
        self._open: dict[str, Report] = state.load("incident", lambda saved: Report(**saved))
        self._changed: set[str] = set()
        # The log's time and the count of refused alarms, as of the last alert about them.
        self._limit: list[float] = state.load("limit").get("reported", [-DAY, 0])
        self._limit_changed = False
        self.names: Mapping[str, str] = {}
        self.opened = 0

    def __len__(self) -> int:
        return len(self._open)

    def changes(self) -> Changes:
        """Give what must be saved with the position."""
        changed, self._changed = self._changed, set()
        held = self._open
        changes: Changes = {("incident", k): vars(held[k]) if k in held else None for k in changed}
        if self._limit_changed:
            changes["limit", "reported"], self._limit_changed = self._limit, False
        return changes

    def alerts(self, updates: Sequence[Update], describe: Describe | None = None) -> list[Event]:
        """Give one record for each update."""
        rows = [update.row for update in updates if update.row is not None]
        flows = dict(zip(rows, describe(rows), strict=True)) if rows and describe else {}
        events = []
        for update in updates:
            key = update.incident.id
            if key not in self._open:
                flow = _blank(update.incident.detected) if update.row is None else flows[update.row]
                self._open[key] = Report(flow)
                self.opened += 1
            report = self._open.pop(key) if update.reason == "ended" else self._open[key]
            events.append(self._record(update, report))
            report.updates += 1
            self._changed.add(key)
        return events

    def past_the_limit(self, time: float) -> list[Event]:
        """Say, at most once a day by the log's time, that alarms found no room for an incident."""
        reported_at, reported = self._limit
        count = int(self._hunter.ledger.refused - reported)
        if count <= 0 or abs(time - reported_at) < DAY:
            return []
        self._limit, self._limit_changed = [time, reported + count], True
        evidence = f"So many incidents are open that {count:,} weaker alarms could open none."
        facts = {"id": f"limit-{time:.0f}", "update": 0, "count": count, "folded": "true"}
        facts |= {"verdict": "attack", "reasons": evidence}
        facts |= dict.fromkeys(("first_seen", "last_seen"), eve.timestamp(time))
        return [eve.alert(_blank(time), "folded", "high", facts)]

    def reconcile(self) -> list[Event]:
        """Forget the incidents that rules have closed, and give the records that are owed.

        None is owed unless a new release has replayed a journal, and judged it differently.
        """
        ledger = self._hunter.ledger
        going_on = {incident.id: incident for incident in ledger.open_incidents()}
        over = self._open.keys() - going_on.keys()
        owed = [Update("ended", i) for i in ledger.past if i.id in over and not i.accepted]
        owed += [Update("opened", i) for key, i in going_on.items() if key not in self._open]
        events = self.alerts(owed)
        self._open = {key: report for key, report in self._open.items() if key not in over}
        self._changed |= over
        return events

    def _record(self, update: Update, report: Report) -> Event:
        incident = update.incident
        facts: dict[str, object] = {
            "id": incident.id,
            "update": report.updates,
            "status": update.reason,
            "behaviour": incident.behaviour,
            "severity": incident.severity,
            "evidence": incident.evidence,
            "count": incident.flows,
            "first_seen": eve.timestamp(incident.first_seen),
            "detected": eve.timestamp(incident.detected),
            "last_seen": eve.timestamp(incident.last_seen),
            "peers": incident.peers,
            "ports": incident.ports,
            "host_name": self.names.get(incident.host) or self._hunter.host_name(incident.identity),
            "peer_name": incident.peer_names.get(report.flow.get("dest_ip", "")),
        }
        flagged = incident.behaviour in VERDICTS and eve.fact(report.flow, "verdict")
        if not flagged:
            facts |= {"verdict": "attack", "score": incident.score, "reasons": incident.evidence}
            facts["model"] = self._hunter.model.digest
        flow = report.flow | {"src_ip": incident.host}
        if report.updates:
            flow["timestamp"] = eve.timestamp(incident.last_seen)
        return eve.alert(flow, incident.behaviour, incident.severity, facts)


def _blank(time: float) -> Event:
    """Stand in for a described flow, where none is at hand."""
    return {"timestamp": eve.timestamp(time), "event_type": "alert", "alert": {"metadata": {}}}
