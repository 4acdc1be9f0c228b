"""Lays a hunt's findings out as lines of text, and leaves out the least that fits a screen."""

import math
import textwrap
from collections.abc import Iterator
from typing import Any

from typer import style

from qaeguard.hosts import wording
from qaeguard.hosts.behaviours import SEVERITIES
from qaeguard.hosts.findings import Findings, Host
from qaeguard.hosts.incidents import Incident
from qaeguard.hosts.units import count_text
from qaeguard.text import printable

_STYLES: dict[str, dict[str, Any]] = {
    "high": {"fg": "red", "bold": True},
    "medium": {"fg": "yellow"},
    "low": {"fg": "cyan"},
}
_NOTICES = {"new-host": "new to the network", "probed": "probed from outside"}
_NAMED_NOTICES = 3  # The hosts that a line of notices names.
_SEVERITY = 8  # The width of its column.
_INDENT = " " * (2 + _SEVERITY)
_HOW_TO_SEE = 'See all with "| less" or --report.'


class Screen:
    """The suspects in order, each with a row for each incident and the evidence under it."""

    def __init__(self, findings: Findings, width: int) -> None:
        self._findings, self._width = findings, width
        self._suspects = {
            host: [incident for incident in host.incidents if not incident.accepted]
            for host in findings.suspects
        }

    def lines(self, height: float = math.inf) -> list[str]:
        """Return at most `height` lines, with colours; but the worst incident is always whole."""
        top, bottom = self._top(), self._bottom()
        room = height - len(top) - len(bottom)
        rows, explained = self._choose(room)
        if self._left_out(rows, explained):
            rows, explained = self._choose(room - len(self._left_out(set(), set())))
        body = list(self._body(rows, explained))
        return [*top, *body, *bottom, *self._left_out(rows, explained)]

    def _wrapped(self, text: str, indent: str = "") -> list[str]:
        return textwrap.wrap(
            printable(text),
            self._width,
            initial_indent=indent,
            subsequent_indent=indent,
            break_on_hyphens=False,
        )

    def _top(self) -> list[str]:
        findings = self._findings
        severities = f": {wording.severities_text(findings)}" if self._suspects else ""
        lines = self._wrapped(f"{wording.headline(findings)}{severities}.")
        return [style(line, bold=True) for line in lines] + [""] * bool(self._suspects)

    def _bottom(self) -> list[str]:
        findings = self._findings
        texts = wording.examined_text(findings), wording.set_aside_text(findings), self._notices()
        return [""] * bool(self._suspects) + [line for t in texts for line in self._wrapped(t)]

    def _notices(self) -> str:
        parts = []
        for kind, meaning in _NOTICES.items():
            hosts = [notice.host for notice in self._findings.notices if notice.kind == kind]
            if len(hosts) > _NAMED_NOTICES:
                hosts = [count_text(len(hosts), "host")]
            if hosts:
                parts.append(f"{wording.joined(hosts)} {meaning}")
        return f"Notices: {'; '.join(parts)}." if parts else ""

    def _left_out(self, rows: set[str], explained: set[str]) -> list[str]:
        hidden = sum(not incident.accepted for incident in self._findings.incidents) - len(rows)
        hosts = sum(own[0].id not in rows for own in self._suspects.values())
        parts = [count_text(n, noun) for n, noun in ((hosts, "host"), (hidden, "incident")) if n]
        if not parts and (bare := len(rows - explained)):
            parts = [f"the evidence of {count_text(bare, 'incident')}"]
        return self._wrapped(f"Left out: {wording.joined(parts)}. {_HOW_TO_SEE}") if parts else []

    def _by_importance(self) -> list[Incident]:
        """Return the incidents by severity, with each host's worst before any host's second."""
        ranked = sorted(
            (-SEVERITIES.index(incident.severity), place, rank, incident)
            for rank, own in enumerate(self._suspects.values())
            for place, incident in enumerate(own)
        )
        return [incident for *_, incident in ranked]

    def _choose(self, room: float) -> tuple[set[str], set[str]]:
        """Return the ids of the incidents that get a row, and of those that get their evidence."""
        rows: set[str] = set()
        explained: set[str] = set()
        ranked, firsts = self._by_importance(), {own[0].id for own in self._suspects.values()}
        # The worst incident comes whole, then the others' rows, and then their evidence.
        steps = [
            (incident, evidence)
            for incidents in (ranked[:1], ranked[1:])
            for evidence in (False, True)
            for incident in incidents
        ]
        for incident, evidence in steps:
            # A host's first row needs the host's own line, and its evidence a blank line after.
            lines = self._evidence(incident) if evidence else self._row(incident, 0, 0)
            room -= len(lines) + (incident.id in firsts)
            if room < 0 and incident is not ranked[0]:
                break
            (explained if evidence else rows).add(incident.id)
        return rows, explained

    def _body(self, rows: set[str], explained: set[str]) -> Iterator[str]:
        shown = [i for own in self._suspects.values() for i in own if i.id in rows]
        what = max((len(_what(incident)) for incident in shown), default=0)
        when = max((len(wording.period_text(incident)) for incident in shown), default=0)
        spaced = False
        for host, own in self._suspects.items():
            if own[0].id not in rows:
                continue
            yield from [""] * spaced
            yield self._host(host, sum(incident.id not in rows for incident in own))
            for incident in (incident for incident in own if incident.id in rows):
                yield from self._row(incident, what, when)
                if incident.id in explained:
                    yield from self._evidence(incident)
            spaced = own[0].id in explained

    def _host(self, host: Host, hidden: int) -> str:
        more = f"  ({count_text(hidden, 'more incident')})" if hidden else ""
        name = f"  {printable(host.name)}" if host.name else ""
        room = max(self._width - len(host.host) - len(more), 3)
        name = name if len(name) <= room else f"{name[: room - 1]}…"
        return style(host.host, bold=True) + name + more

    def _row(self, incident: Incident, what_width: int, when_width: int) -> list[str]:
        """Return an incident's line, in columns as far as they fit; two lines, if it is long."""
        severity = "  " + style(incident.severity.ljust(_SEVERITY), **_STYLES[incident.severity])
        what, when = _what(incident), wording.period_text(incident)
        room, key = self._width - len(_INDENT) - len(incident.id) - 4, style(incident.id, dim=True)
        if len(what) + len(when) > room:
            return [severity + what, f"{_INDENT}{when}  {key}"]
        what = what.ljust(min(what_width, room - when_width))
        return [f"{severity}{what}  {when.ljust(min(when_width, room - len(what)))}  {key}"]

    def _evidence(self, incident: Incident) -> list[str]:
        return self._wrapped(incident.evidence, _INDENT)


def _what(incident: Incident) -> str:
    return f"{incident.behaviour} {wording.target_text(incident)}"
