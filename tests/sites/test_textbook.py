"""Plain cases that the generator did not write, which the shipped model must never miss."""

import pytest
from small_site import (
    ANSWERED,
    ATTACKER,
    HOUR,
    LOCK,
    UNANSWERED,
    connections,
    flows,
    habits,
    scan,
)

from qaeguard.hosts.home import Home
from qaeguard.hosts.hunter import Hunter
from qaeguard.hosts.packing import pack


def incidents(traffic, *, baseline):
    hunter = Hunter()
    if baseline:
        hunter.learn(pack(connections(habits(LOCK, -48 * HOUR, 48)), Home()))
    hunter.observe(pack(connections(habits(LOCK, 0, 12), traffic), Home()))
    return hunter.findings().incidents


def every(period, count=400):
    return [100 + period * n for n in range(count)]


@pytest.mark.parametrize("shape", [ANSWERED, UNANSWERED], ids=["answered", "dead"])
@pytest.mark.parametrize(
    ("port", "period", "baseline"),
    [
        *((6667, period, baseline) for period in (2, 10, 30, 60) for baseline in (False, True)),
        *((443, period, False) for period in (2, 10)),
        *((443, period, True) for period in (2, 10, 60)),
    ],
)
def test_a_beacon_is_one_incident_to_its_end(shape, port, period, baseline):
    [incident] = incidents(flows(LOCK, ATTACKER, port, every(period), shape), baseline=baseline)
    assert (incident.behaviour, incident.peers) == ("beacon", (ATTACKER,))
    assert incident.flows > 380


HUGE = {"duration": 600, "src_packets": 4e6, "dest_packets": 2e6, "src_bytes": 5e9}
HUGE |= {"dest_bytes": 1e8}
OTHERS = {
    "scan": scan(LOCK, 100),
    "flood": flows(LOCK, ATTACKER, 80, every(0.002, 5000), UNANSWERED),
    "brute-force": flows(LOCK, ATTACKER, 22, every(2), ANSWERED | {"duration": 2}),
    "upload": flows(LOCK, ATTACKER, 443, [2 * HOUR], HUGE),
}


@pytest.mark.parametrize("baseline", [False, True])
@pytest.mark.parametrize("behaviour", OTHERS)
def test_other_behaviours_are_found_and_named(behaviour, baseline):
    found = incidents(OTHERS[behaviour], baseline=baseline)
    assert [incident.behaviour for incident in found] == [behaviour]


def test_a_long_connection_to_a_stranger_is_found():
    held = {"duration": 10 * HOUR, "src_packets": 1300, "dest_packets": 700}
    held |= {"src_bytes": 90_000, "dest_bytes": 60_000}
    [incident] = incidents(flows(LOCK, ATTACKER, 4444, [HOUR], held), baseline=True)
    assert incident.behaviour == "long-connection"


@pytest.mark.parametrize("baseline", [False, True])
def test_habits_alone_raise_nothing(baseline):
    assert incidents([], baseline=baseline) == ()
