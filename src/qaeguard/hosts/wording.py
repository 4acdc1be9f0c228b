"""A hunt's findings in words, the same on a terminal and on the page."""

from collections import Counter
from datetime import UTC, datetime

from qaeguard.hosts.behaviours import SEVERITIES
from qaeguard.hosts.findings import Findings
from qaeguard.hosts.incidents import Incident
from qaeguard.hosts.units import count_text, duration_text, endpoint_text

MEANINGS = {
    "beacon": "It calls a server again and again, as malware does to ask for orders.",
    "scan": "It probes many addresses or ports, as a worm does to find victims.",
    "flood": "It sends a target far more than any service needs, as a botnet does.",
    "brute-force": "It keeps trying a login service, as if to guess a password.",
    "upload": "It sends much data to a peer, as a thief would.",
    "long-connection": "It holds a connection open for hours, as a remote shell does.",
    "new-peer": "It has narrow habits, yet keeps contacting a stranger.",
    "attack": "The flow model finds its flows like the attacks that it was trained on.",
    "novel": "The flow model finds its flows unlike any that it was trained on.",
}


def joined(items: list[str]) -> str:
    """Write a list as in a sentence: "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def moment_text(seconds: float, *, year: bool = False) -> str:
    """Write a time to the minute, in UTC, such as "6 Jul 12:45"."""
    time = datetime.fromtimestamp(seconds, UTC)
    return f"{time.day} {time:%b %Y %H:%M}" if year else f"{time.day} {time:%b %H:%M}"


def headline(findings: Findings) -> str:
    """Say how many hosts have incidents."""
    if not (count := len(findings.suspects)):
        return "No incidents"
    verb = "has" if count == 1 else "have"
    return f"{count:,} of {count_text(findings.host_count, 'host')} {verb} incidents"


def severities_text(findings: Findings) -> str:
    """Count the suspects by severity, such as "2 high and 1 low"."""
    counts = Counter(host.severity for host in findings.suspects)
    return joined([f"{counts[name]:,} {name}" for name in reversed(SEVERITIES) if counts[name]])


def examined_text(findings: Findings) -> str:
    """Say what was examined."""
    counts = f"{count_text(findings.host_count, 'host')} and {count_text(findings.flows, 'flow')}"
    period = ""
    if findings.first_seen is not None and findings.last_seen is not None:
        span = duration_text(findings.last_seen - findings.first_seen)
        period = f" in {span} from {moment_text(findings.first_seen, year=True)} UTC"
    baseline = "" if findings.has_baseline else ", without a baseline"
    return f"Examined {counts}{period}{baseline}."


def set_aside_text(findings: Findings) -> str:
    """Count what could raise no incident, or is no longer listed. Empty if there is nothing."""
    accepted_incidents = sum(incident.accepted for incident in findings.incidents)
    counts = (
        (findings.foreign, "flow", "with no home address"),
        (findings.unusable, "flow", "without a valid time or address"),
        (findings.accepted, "alarm", "that rules accept"),
        (accepted_incidents, "incident", "that rules accept"),
        (findings.refused, "alarm", "that found no room among the open incidents"),
        (findings.dropped, "old incident", "no longer kept"),
    )
    parts = [f"{count_text(count, noun)} {why}" for count, noun, why in counts if count]
    return f"Set aside: {joined(parts)}." if parts else ""


def target_text(incident: Incident) -> str:
    """Say in a few characters where an incident's flows went."""
    port = incident.ports[0] if incident.port_count == 1 and incident.ports else None
    if incident.behaviour == "scan" and incident.peer_count > 1:
        return f"{incident.peer_count:,}+ addresses"
    more = f" +{incident.peer_count - 1:,}" if incident.peer_count > 1 else ""
    return endpoint_text(incident.peers[0], port) + more


def period_text(incident: Incident) -> str:
    """Say since when an incident has gone on, or when it began and how long it lasted."""
    start = moment_text(incident.first_seen)
    if incident.open:
        return f"since {start}"
    return f"{start} for {duration_text(incident.last_seen - incident.first_seen)}"
