"""`qaeguard accept`."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from qaeguard.cli.console import say, show
from qaeguard.cli.incidents import StateFile
from qaeguard.errors import InputError

# A unit may be cut short anywhere, as in 30m, 30 min and 30 minutes.
_UNITS = ("seconds", "minutes", "hours", "days", "weeks")
_LONGEST = timedelta(days=36_500)


def accept(
    incident: Annotated[str, Argument(metavar="ID", help="The incident's id, or its start.")],
    state: StateFile = None,
    note: Annotated[str, Option(metavar="TEXT", help="Why this is fine.")] = "",
    duration: Annotated[
        str | None, Option("--for", metavar="DURATION", help="End the rule after 12h, 7d or 2w.")
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="Add the rule here, not to the watcher's file.")
    ] = None,
) -> None:
    """Say that an incident is fine. All else that its host does still alerts."""
    from qaeguard.hosts.config import add_rule
    from qaeguard.hosts.incidents import Incident
    from qaeguard.monitor.accepting import rule_for, rule_for_group
    from qaeguard.monitor.watched import find

    until = None
    if duration is not None:
        until = (datetime.now(UTC) + _parse_duration(duration)).replace(microsecond=0)
    watched, found = find(incident, state)
    rule = rule_for(found, watched.home) if isinstance(found, Incident) else rule_for_group(found)
    note = note.encode(errors="replace").decode()
    rule, file = replace(rule, note=note, until=until), config or watched.config
    added = add_rule(file, rule)
    table = {"host": "any", "peer": "any", "port": "any"} | rule.to_table()
    show((key, ", ".join(map(str, v)) if isinstance(v, list) else v) for key, v in table.items())
    say(f"Added this rule to {file}." if added else f"{file} has this rule already.")
    partly_listed = isinstance(found, Incident) and found.peer_count > len(found.peers)
    if partly_listed and "scan" not in rule.behaviour:
        say("The incident has more peers than it lists. To cover them, put a subnet in the rule.")


def _parse_duration(text: str) -> timedelta:
    if found := re.fullmatch(r"([0-9]{1,8}(?:\.[0-9]+)?) *([a-z]+)", text.strip()):
        for unit in _UNITS:
            if unit.startswith(found[2]):
                length = timedelta(**{unit: float(found[1])})
                if timedelta() < length <= _LONGEST:
                    return length
    raise InputError(f"--for expects a duration like 30m, 12h, 7d or 2w, got {text}")
