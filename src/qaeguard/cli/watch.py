"""`qaeguard watch`."""

import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from qaeguard.cli import options
from qaeguard.cli.console import say
from qaeguard.errors import InputError


def _allow(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Allow-lists (repeat, or use commas)")


def watch(
    model: options.ModelFile,
    paths: Annotated[
        list[str],
        Argument(metavar="PATH", help="Live logs, folders or quoted globs; - is standard input."),
    ],
    alerts: Annotated[
        Path | None, Option(metavar="FILE", help="Append alerts here, as Suricata EVE JSON.")
    ] = None,
    window: Annotated[
        float,
        Option(min=0, metavar="SECONDS", help="A host's alarms in this time are one alert."),
    ] = 300,
    once: Annotated[bool, Option("--once", help="Stop when all has been read.")] = False,
    state: Annotated[
        Path | None, Option(metavar="FILE", help="Keep the position here, not in the home folder.")
    ] = None,
    archive: Annotated[
        list[Path] | None,
        Option(metavar="DIR", exists=True, file_okay=False, help="Rotation moves files here too."),
    ] = None,
    status: Annotated[
        float, Option(min=0.1, metavar="SECONDS", help="The time between status lines.")
    ] = 60,
    metrics: Annotated[
        str | None,
        Option(metavar="PORT", help="Serve Prometheus metrics on loopback, or at HOST:PORT."),
    ] = None,
    allow_source: Annotated[list[str] | None, _allow("SUBNET", "No alerts from here.")] = None,
    allow_dest: Annotated[list[str] | None, _allow("SUBNET", "None for flows to here.")] = None,
    allow_port: Annotated[list[str] | None, _allow("PORT", "None to this port or range.")] = None,
) -> None:
    """Follow live logs and raise alerts. A restart goes on where the last run stopped."""
    from qaeguard.monitor.alarms import AllowList
    from qaeguard.monitor.alerts import eve
    from qaeguard.monitor.watcher import Watch, Watcher

    if not window < float("inf"):
        raise InputError(f"--window expects a number of seconds, got {window}")
    alerts = None if alerts == Path("-") else alerts
    options.check_output(alerts, [model, *paths, *([state] if state else [])])
    allow = AllowList.parse(allow_source or (), allow_dest or (), allow_port or ())
    with Watcher(Watch(model, paths, alerts, state, archive or (), window, allow)) as watcher:
        health = watcher.health
        if metrics is not None:
            from qaeguard.monitor.metrics import serving

            watcher.enter_context(serving(health, metrics))
        watcher.callback(lambda: say(health.summary()))
        tick = _every(status, lambda: say(health.status()))
        if sys.stdout.isatty():
            from qaeguard.cli.table import live_table

            table = watcher.enter_context(live_table())
            watcher.show = table.alerts
            if sys.stderr.isatty():
                tick = _every(1, lambda: table.status(health.status()))
        elif alerts is None:
            watcher.show = lambda events: print(eve.lines(events), end="", flush=True)

        def stop(number: int, frame: object) -> None:
            watcher.stopping = True
            signal.signal(number, signal.SIG_DFL)  # A second one ends the process at once.

        for number in (signal.SIGTERM, signal.SIGINT):
            watcher.callback(signal.signal, number, signal.signal(number, stop))
        watcher.run(once=once, tick=tick)


def _every(seconds: float, action: Callable[[], None]) -> Callable[[], None]:
    """Give a function that does `action` if that many seconds have passed since it last did."""
    last = time.monotonic()

    def tick() -> None:
        nonlocal last
        if time.monotonic() - last >= seconds:
            last = time.monotonic()
            action()

    return tick
