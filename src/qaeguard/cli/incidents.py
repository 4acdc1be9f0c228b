"""`qaeguard incidents`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from qaeguard.cli import hunting_options as shared
from qaeguard.cli import options
from qaeguard.cli.console import say, show
from qaeguard.cli.findings import present
from qaeguard.errors import InputError

if TYPE_CHECKING:
    from qaeguard.hosts.findings import Findings
    from qaeguard.hosts.incidents import Incident

StateFile = Annotated[
    Path | None,
    Option("--state", metavar="FILE", help="The watcher's state, if it was given one."),
]


def incidents(
    wanted: Annotated[
        str | None, Argument(metavar="[ID]", help="Show this incident in full.")
    ] = None,
    state: StateFile = None,
    as_json: shared.Json = False,
    report: shared.Report = None,
) -> None:
    """List a watcher's open and past incidents. It can be running."""
    from qaeguard.hosts.findings import incident_json
    from qaeguard.hosts.incidents import Incident
    from qaeguard.monitor.watched import find, latest

    if wanted is None:
        watched = latest(state)
        options.check_output(report, [watched.path, watched.config])
        present(watched.findings, as_json=as_json, report=report)
        if watched.groups:
            say(f"The flow model has also raised {len(watched.groups):,} alerts outside incidents.")
        return
    if report:
        raise InputError("--report covers every incident; leave out the id")
    watched, found = find(wanted, state)
    if not isinstance(found, Incident):
        raise InputError(f"{found.id} is a flow model's alert, and its record holds all of it")
    if as_json:
        print(json.dumps(incident_json(found), indent=2))
    else:
        show(_facts(found, watched.findings))


def _facts(incident: Incident, findings: Findings) -> list[tuple[str, object]]:
    from qaeguard.hosts.units import time_text

    def named(address: str, name: str | None) -> str:
        return f"{address} ({name})" if name else address

    def listed(items: list[str], count: int) -> str:
        more = f", and {count - len(items):,} more" if count > len(items) > 0 else ""
        return (", ".join(items) or "none") + more

    name = next((host.name for host in findings.hosts if incident in host.incidents), None)
    peers = [named(peer, incident.peer_names.get(peer)) for peer in incident.peers]
    return [
        ("Id", incident.id),
        ("Host", named(incident.host, name)),
        ("Behaviour", incident.behaviour),
        ("Severity", incident.severity),
        ("Status", "accepted" if incident.accepted else "open" if incident.open else "ended"),
        ("Evidence", incident.evidence),
        ("Peers", listed(peers, incident.peer_count)),
        ("Ports", listed([str(port) for port in incident.ports], incident.port_count)),
        ("Protocol", incident.protocol),
        ("Flows", f"{incident.flows:,}"),
        ("First seen", time_text(incident.first_seen)),
        ("Detected", time_text(incident.detected)),
        ("Last seen", time_text(incident.last_seen)),
    ]
