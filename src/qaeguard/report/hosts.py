"""The page of a hunt: the hosts in order, each with its timeline, incidents and habits."""

import os
from collections.abc import Callable
from typing import NamedTuple

from qaeguard.files import replacing
from qaeguard.hosts import units, wording
from qaeguard.hosts.findings import Findings, Host, Profile
from qaeguard.report.rendering import render
from qaeguard.report.timeline import HEIGHT, Axis

MAX_LISTED = 2000  # Of suspects, of other hosts and of notices, each. A browser slows past it.
_NOTABLE = 3.0  # A rate this many times its usual stands out.
_NOTABLE_SHARE = 0.25  # So does a share that is this much over its usual.


class Habit(NamedTuple):
    """A row of a host's figures. `change` is given where it stands out."""

    name: str
    usual: str
    seen: str
    change: str = ""


def _rate(name: str, usual: float | None, seen: float, text: Callable[[float], str]) -> Habit:
    if usual is None:
        return Habit(name, "", text(seen))
    change = f"×{units.number_text(seen / usual)}" if 0 < _NOTABLE * usual < seen else ""
    return Habit(name, text(usual), text(seen), change)


def _share(name: str, usual: float | None, seen: float) -> Habit:
    if usual is None:
        return Habit(name, "", f"{seen:.0%}")
    change = f"+{100 * (seen - usual):.0f} points" if seen - usual > _NOTABLE_SHARE else ""
    return Habit(name, f"{usual:.0%}", f"{seen:.0%}", change)


def _habits(host: Host, has_baseline: bool) -> list[Habit]:
    def both(figure: Callable[[Profile], float]) -> tuple[float | None, float]:
        return figure(host.usual) if host.usual else None, figure(host.seen)

    peers = f"{host.seen.new_peers:,.0f}" + " new" * bool(has_baseline and host.usual)
    return [
        _rate("Flows an hour", *both(lambda p: p.hourly(p.flows)), units.number_text),
        _rate("Sent an hour", *both(lambda p: p.hourly(p.bytes_sent)), units.size_text),
        _share("Failed flows", *both(lambda p: p.failed / p.flows)),
        Habit("Peers", f"{host.usual.new_peers:,.0f}" if host.usual else "", peers),
    ]


def hosts_page(findings: Findings) -> str:
    """Return the page, which has no script and fetches nothing."""
    return render(
        "hosts.html",
        findings=findings,
        others=findings.hosts[len(findings.suspects) :],
        names={host.host: host.name for host in findings.hosts if host.name},
        axis=Axis.of(findings),
        habits=lambda host: _habits(host, findings.has_baseline),
        height=HEIGHT,
        most=MAX_LISTED,
        units=units,
        wording=wording,
    )


def write_hosts_page(findings: Findings, path: str | os.PathLike[str]) -> None:
    """Write the page; a failure leaves any old one as it was."""
    with replacing(path) as stream:
        stream.write(hosts_page(findings).encode())
