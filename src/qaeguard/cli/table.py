"""Alerts on a terminal: rows that scroll, above a status line that stays."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from qaeguard.monitor.alerts import eve
from qaeguard.monitor.alerts.eve import Event
from qaeguard.text import printable

_ROW = "{:<16}  {:<9} {:<8} {:<15} {:>7}  {}"
_HEADER = _ROW.format("TIME (UTC)", "STATUS", "SEVERITY", "BEHAVIOUR", "FLOWS", "HOST")
_LINES_PER_ALERT = 3
_COLOURS = {"high": "red", "medium": "yellow", "low": "default"}


class Table:
    """Shows alerts and the status. Nothing from a log is taken for markup or a control."""

    batch = 1000

    def __init__(self, live: Live) -> None:
        self._live, self._shown = live, 0

    def __str__(self) -> str:
        return "the terminal"

    def send(self, events: Sequence[Event], *, again: bool = False) -> None:
        """Add a row for each alert, and repeat the header once it has scrolled away."""
        console, segments = self._live.console, []
        for event in events:
            if self._shown % max(console.height // _LINES_PER_ALERT, 5) == 0:
                segments += [Segment(_HEADER, Style(bold=True)), Segment.line()]
            self._shown += 1
            colour = "green" if eve.status(event) == "ended" else _COLOURS[eve.severity(event)]
            segments += [Segment(_row(event), Style(color=colour)), Segment.line()]
            for line in textwrap.wrap(_details(event), max(console.width - 2, 20)):
                segments += [Segment(f"  {line}", Style(dim=True)), Segment.line()]
        console.print(Segments(segments), end="", crop=False)

    def status(self, line: str) -> None:
        """Replace the status line."""
        self._live.update(Text(printable(line), "cyan"), refresh=True)


def _row(event: Event) -> str:
    when, flows = event["timestamp"][:16].replace("T", " "), f"{int(eve.fact(event, 'count')):,}"
    cells = eve.status(event), eve.severity(event), eve.behaviour(event), flows, eve.source(event)
    return printable(_ROW.format(when, *cells))


def _details(event: Event) -> str:
    details = eve.evidence(event)
    if not eve.fact(event, "evidence") and "dest_ip" in event:
        port = f" port {event['dest_port']}" if "dest_port" in event else ""
        details = f"To {event['dest_ip']}{port} {event.get('proto', '').lower()}; {details}"
    return printable(f"{details} ID {eve.fact(event, 'id')}")


@contextmanager
def live_table() -> Iterator[Table]:
    """Take over the foot of the terminal; messages appear above it."""
    console = Console(markup=False, emoji=False, highlight=False)
    shared = Console(stderr=True).is_terminal
    with Live(console=console, auto_refresh=False, transient=True, redirect_stderr=shared) as live:
        yield Table(live)
