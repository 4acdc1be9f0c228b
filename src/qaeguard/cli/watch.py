"""`qaeguard watch`."""

import math
import signal
import sys
import time
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from qaeguard.choices import Choices
from qaeguard.cli import hunting_options as shared
from qaeguard.cli import options
from qaeguard.cli.console import say
from qaeguard.errors import InputError


def _destination(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Destinations")


def _allow(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Allow-lists (repeat, or use commas)")


@options.reading()
def watch(
    paths: Annotated[
        list[str],
        Argument(
            metavar="[MODEL] PATH",
            help="Live logs, folders or quoted globs; - is standard input. "
            "A model from train may come first.",
        ),
    ],
    baseline: shared.Baseline = None,
    home: shared.HomeSubnets = None,
    config: shared.ConfigFile = None,
    alerts: Annotated[
        Path | None, _destination("FILE", "Append alerts here, as Suricata EVE JSON.")
    ] = None,
    syslog: Annotated[
        str | None, _destination("ADDRESS", "Send alerts to HOST[:PORT], or to /dev/log.")
    ] = None,
    webhook: Annotated[str | None, _destination("URL", "Post each alert here, as JSON.")] = None,
    once: Annotated[bool, Option("--once", help="Stop when all has been read.")] = False,
    state: Annotated[
        Path | None, Option(metavar="FILE", help="Keep the state here, not in the home folder.")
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
    window: Annotated[
        float | None,
        Option(
            min=0,
            metavar="SECONDS",
            help="Keep MODEL's alarms out of incidents, and alert once a host in this time.",
        ),
    ] = None,
    allow_source: Annotated[list[str] | None, _allow("SUBNET", "No alerts from here.")] = None,
    allow_dest: Annotated[list[str] | None, _allow("SUBNET", "None for flows to here.")] = None,
    allow_port: Annotated[list[str] | None, _allow("PORT", "None to this port or range.")] = None,
    *,
    choices: Choices,
) -> None:
    """Follow live logs and raise incidents. A restart goes on where the last run stopped."""
    from qaeguard.hosts.destinations import Destinations, SyslogAddress, WebhookAddress
    from qaeguard.monitor.settings import Watch, allow_lists
    from qaeguard.monitor.watcher import Watcher

    model = Path(paths.pop(0)) if _is_model(paths[0]) else None
    if not paths:
        raise InputError(f"name the log to watch after the model {model}")
    if window is not None and not math.isfinite(window):
        raise InputError(f"--window expects a number of seconds, got {window}")
    if window is not None and model is None:
        raise InputError("--window groups a flow model's alarms; name the model before the log")
    alerts = None if alerts == Path("-") else alerts
    options.check_output(alerts, filter(None, [model, state, config, *paths, *(baseline or ())]))
    destinations = Destinations(
        alerts,
        None if syslog is None else SyslogAddress.parse(syslog),
        None if webhook is None else WebhookAddress.parse(webhook),
    )
    plan = Watch(
        paths=paths,
        model=model,
        baseline=baseline or (),
        home=home or (),
        config=config,
        destinations=destinations,
        state=state,
        archives=archive or (),
        window=window,
        allowed=allow_lists(allow_source or (), allow_dest or (), allow_port or ()),
        choices=choices,
    )
    with ExitStack() as stack:
        table = None
        if sys.stdout.isatty():
            from qaeguard.cli.table import live_table

            table = stack.enter_context(live_table())
        watcher = stack.enter_context(Watcher(plan, table))
        health = watcher.health
        if metrics is not None:
            from qaeguard.monitor.metrics import serving

            stack.enter_context(serving(health, metrics))
        stack.callback(lambda: say(health.summary()))
        tick = _every(status, lambda: say(health.status()))
        if table and sys.stderr.isatty():
            tick = _every(1, lambda: table.status(health.status()))

        def stop(number: int, frame: object) -> None:
            watcher.stopping = True
            signal.signal(number, signal.SIG_DFL)  # A second one ends the process at once.

        for number in (signal.SIGTERM, signal.SIGINT):
            stack.callback(signal.signal, number, signal.signal(number, stop))
        watcher.run(once=once, tick=tick)


def _is_model(name: str) -> bool:
    """Tell a model from a log. Python can save one under any name, and it is a zip file."""
    return name.endswith(".qae") or (Path(name).is_file() and zipfile.is_zipfile(name))


def _every(seconds: float, action: Callable[[], None]) -> Callable[[], None]:
    """Give a function that does `action` if that many seconds have passed since it last did."""
    last = time.monotonic()

    def tick() -> None:
        nonlocal last
        if time.monotonic() - last >= seconds:
            last = time.monotonic()
            action()

    return tick
