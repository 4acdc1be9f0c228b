"""Alerts on a terminal: rows that scroll, above a status line that stays."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from qaeguard.monitor.alerts.eve import Event
from qaeguard.text import printable

_ROW = "{:<19} {:<7} {:>7}  {:<15} {:<26} "
_HEADER = _ROW.format("TIME (UTC)", "VERDICT", "FLOWS", "SOURCE", "DESTINATION")
_WIDE = 150  # From this many columns on, the reasons go on the same line.
_STYLES = {"attack": Style(color="red"), "novel": Style(color="yellow")}


class Table:
    """Shows alerts and the status. Nothing from a log is taken for markup or a control."""

    def __init__(self, live: Live) -> None:
        self._live, self._shown = live, 0

    def alerts(self, events: Sequence[Event]) -> None:
        """Add a row for each alert, and repeat the header once it has scrolled away."""
        console, segments = self._live.console, []
        wide = console.width >= _WIDE
        for event in events:
            if self._shown % max(console.height // (1 if wide else 3), 5) == 0:
                header = _HEADER + "WHY" if wide else _HEADER.rstrip()
                segments += [Segment(header, Style(bold=True)), Segment.line()]
            self._shown += 1
            verdict, row, why = _cells(event)
            indent = " " * (len(_HEADER) if wide else 2)
            lines = textwrap.wrap(why, max(console.width - len(indent), 20))
            why = f"\n{indent}".join(lines if wide else ["", *lines])
            segments.append(Segment(row if wide else row.rstrip(), _STYLES[verdict]))
            segments += [Segment(why, Style(dim=True)), Segment.line()]
        console.print(Segments(segments), end="", crop=False)

    def status(self, line: str) -> None:
        """Replace the status line."""
        self._live.update(Text(printable(line), "cyan"), refresh=True)


def _cells(event: Event) -> tuple[str, str, str]:
    facts = event["alert"]["metadata"]
    verdict, destination = facts["verdict"][0], event.get("dest_ip", "-")
    if "dest_port" in event:
        host = f"[{destination}]" if ":" in destination else destination
        destination = f"{host}:{event['dest_port']}"
    folded = "folded" in facts
    row = _ROW.format(
        event["timestamp"][:19].replace("T", " "),
        verdict,
        f"{int(facts['count'][0]):,}",
        "(many)" if folded else printable(event.get("src_ip", "-")),
        printable(f"{destination} {event.get('proto', '').lower()}"),
    )
    notes = ["new total of an earlier alert"] * (facts["update"] != ["0"])
    notes += ["past the alert limit"] * folded
    why = [*notes, *facts.get("family", ()), *facts.get("reasons", ())]
    return verdict, row, printable("; ".join(why))


@contextmanager
def live_table() -> Iterator[Table]:
    """Take over the foot of the terminal; messages appear above it."""
    console = Console(markup=False, emoji=False, highlight=False)
    shared = Console(stderr=True).is_terminal
    with Live(console=console, auto_refresh=False, transient=True, redirect_stderr=shared) as live:
        yield Table(live)
