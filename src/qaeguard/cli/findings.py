"""Shows a hunt's findings."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from qaeguard.text import printable

if TYPE_CHECKING:
    from qaeguard.hosts.findings import Findings


def present(findings: Findings, *, as_json: bool = False, report: Path | None = None) -> None:
    """Print the findings, and write the page if one is asked for."""
    if as_json:
        print(json.dumps(findings.to_json(), indent=2))
        return
    print(f"Examined {findings.host_count:,} hosts and {findings.flows:,} flows.")
    for incident in findings.incidents:
        words = incident.host, incident.severity, incident.behaviour, incident.evidence
        print(printable("  ".join(words)))
