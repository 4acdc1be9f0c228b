"""The screen and the page, on findings that are made up so that no model decides them."""

import os
import pty
import re
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_site import CAMERA, HOUR, START, beacon, connections

from qaeguard.cli.screen import Screen
from qaeguard.hosts.behaviours import BEHAVIOURS, SEVERITIES
from qaeguard.hosts.findings import Findings, Host, Profile
from qaeguard.hosts.incidents import Incident, Notice
from qaeguard.report import hosts as page
from qaeguard.report.timeline import Axis
from qaeguard.sites.zeek import write_conn_log


def host_with(number, severities, peer="203.0.113.9"):
    address = f"10.0.{number // 250}.{1 + number % 250}"
    incidents = tuple(
        Incident(
            f"{number:06x}{place:04x}",
            address,
            BEHAVIOURS[(number + place) % len(BEHAVIOURS)],
            severity,
            (peer,),
            (443,),
            "tcp",
            500,
            *(START + hours * HOUR for hours in (6, 9, 12)),
            f"Evidence{number}x{place}" + " and more words" * 10,
            open=bool(place % 2),
        )
        for place, severity in enumerate(severities)
    )
    seen, usual = Profile(2400, 5e6, 1200, 3, 24), Profile(240, 5e6, 0, 4, 24)
    hourly = np.array([100] * 23 + [400])
    period = START, START + 24 * HOUR
    worst = severities[0] if severities else "none"
    return Host(address, "n" * number, worst, 2400, *period, incidents, seen, usual, hourly, START)


def findings_of(severities, peer="203.0.113.9"):
    """Make findings from each host's list of severities."""
    ranks = [sorted(map(SEVERITIES.index, own), reverse=True) for own in severities]
    ranks.sort(reverse=True)
    hosts = tuple(host_with(n, [SEVERITIES[r] for r in own], peer) for n, own in enumerate(ranks))
    incidents = tuple(incident for host in hosts for incident in host.incidents)
    notices = (Notice("probed", "10.0.0.1", 12, START, START, "Twelve probes."),)
    counts = 2400 * len(hosts), 5, 0, 0, 0, 0, len(hosts)
    return Findings(hosts, incidents, notices, *counts, START, START + 24 * HOUR, True)


def screen(findings, width=80, *height):
    return [re.sub(r"\x1b\[\d+m", "", line) for line in Screen(findings, width).lines(*height)]


@given(
    st.lists(st.lists(st.sampled_from(SEVERITIES), max_size=4), min_size=1, max_size=40),
    st.integers(70, 100),
    st.integers(20, 60),
    st.sampled_from(["203.0.113.9", "2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff"]),
)
def test_the_screen_fits_and_counts_what_it_leaves_out(severities, width, height, peer):
    findings = findings_of(severities, peer)
    lines = screen(findings, width, height)
    assert len(lines) <= height and max(map(len, lines)) <= width
    text = " ".join(lines)
    shown = [incident for incident in findings.incidents if incident.id in text]
    hidden = [incident for incident in findings.incidents if incident not in shown]
    counted = re.search(r"Left out: (?:\d+ hosts? and )?(\d+) incident", text)
    assert len(hidden) == (int(counted[1]) if counted else 0)
    assert ("Left out" in text) == (text.count("Evidence") < len(findings.incidents))
    worst_hidden = max((SEVERITIES.index(incident.severity) for incident in hidden), default=0)
    assert all(SEVERITIES.index(incident.severity) >= worst_hidden for incident in shown)
    assert ("Evidence0x0" in text) == bool(findings.incidents)


def test_without_a_height_nothing_is_left_out():
    findings = findings_of([["high", "low"]] * 100 + [[]] * 400)
    lines = screen(findings)
    assert lines[0] == "100 of 500 hosts have incidents: 100 high."
    assert sum("Evidence" in line for line in lines) == 200
    assert lines[-2:] == [
        "Set aside: 5 flows with no home address.",
        "Notices: 10.0.0.1 probed from outside.",
    ]


def test_a_terminal_gets_one_screen_in_colour_and_no_plotting_library_loads(tmp_path):
    attacks = (beacon(f"{CAMERA}{n}", 0, 200, f"203.0.113.{n}") for n in range(10))
    write_conn_log(connections(*attacks), tmp_path / "conn.log")
    reader, terminal = pty.openpty()
    words = [sys.executable, "-X", "importtime", "-m", "qaeguard", "hunt", tmp_path / "conn.log"]
    environment = os.environ | {"COLUMNS": "80", "LINES": "24", "NO_COLOR": ""}
    done = subprocess.run(
        [*words, "--report", tmp_path / "page.html"],
        stdout=terminal,
        stderr=subprocess.PIPE,
        env=environment,
        text=True,
        check=True,
    )
    text = os.read(reader, 1 << 16).decode()
    for end in (reader, terminal):
        os.close(end)
    assert "\x1b[1m" in text and "Left out" in text and text.count("\n") <= 21
    assert not re.search(r"\| +(matplotlib|sklearn|pandas|qiskit)\b", done.stderr)


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def all(self, name):
        return [attributes[name] for _, attributes in self.elements if name in attributes]


def test_the_page_has_every_host_in_order_and_needs_nothing_else():
    findings = findings_of([["low"], ["high", "medium"], [], []])
    html = page.hosts_page(findings)
    parsed = Parsed(html)
    places = [html.index(f"<b>{host.host}</b>") for host in findings.suspects]
    assert places == sorted(places)
    assert all(f"<b>{host.host}</b>" in html for host in findings.hosts)
    assert all(incident.evidence in html for incident in findings.incidents)
    assert "Twelve probes." in html
    assert html.count("<mark>×10</mark> 100") == html.count("<mark>+50 points</mark> 50%") == 4
    assert {link.removeprefix("#") for link in parsed.all("href")} <= set(parsed.all("id"))
    assert not parsed.all("src") and "<script" not in html and "url(" not in html


def test_a_page_says_what_it_leaves_out(monkeypatch):
    monkeypatch.setattr(page, "MAX_LISTED", 2)
    html = page.hosts_page(findings_of([["low"]] * 3 + [[]] * 4))
    assert "leaves out 1 more suspect;" in html and "leaves out 2 more hosts;" in html


def test_findings_without_hosts_have_a_page_and_a_screen():
    nothing = replace(findings_of([]), first_seen=None, last_seen=None)
    assert "No incidents" in page.hosts_page(nothing)
    assert screen(nothing)[:2] == [
        "No incidents.",
        "Examined 0 hosts and 0 flows.",
    ]


def test_an_accepted_incident_is_counted_and_makes_no_suspect():
    findings = findings_of([["high"]])
    accepted = (replace(findings.incidents[0], accepted=True),)
    host = replace(findings.hosts[0], incidents=accepted, severity="none")
    findings = replace(findings, hosts=(host,), incidents=accepted)
    text = " ".join(screen(findings))
    assert text.startswith("No incidents.") and "1 incident that rules accept" in text
    assert "1 accepted incident" in page.hosts_page(findings)


def test_a_timeline_puts_bars_and_incidents_at_their_hours():
    findings = findings_of([["high"]])
    axis, host = Axis.of(findings), findings.hosts[0]
    assert axis == (START, 24, False)
    assert axis.span(host.incidents[0]) == (25, 25, 37.5)
    assert axis.ticks() == [(16.67, "12:00"), (41.67, "18:00"), (66.67, "16 Jan"), (91.67, "06:00")]
    chart = axis.chart(host)
    assert chart.paths["high"] == "".join(f"M{hour}.5 0v-50" for hour in range(6, 13))
    assert chart.paths["none"].endswith("M23.5 0v-100")
    assert chart.usual == pytest.approx(100 * (10 / 400) ** 0.5, abs=0.1)
