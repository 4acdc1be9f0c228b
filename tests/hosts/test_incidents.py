"""From alarms to incidents: when they open, grow and end, and what they count."""

from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qaeguard import InputError
from qaeguard.hosts.accumulation import ALARM, MAX_OPEN
from qaeguard.hosts.behaviours import BEHAVIOURS
from qaeguard.hosts.clock import DAY, HOUR
from qaeguard.hosts.hunter import Hunter
from qaeguard.hosts.rules import Rule, Rules

C2, START = "203.0.113.9", 1_800_000_000.0


class Oracle:
    """Stands in for the model: flags the flows to some ports, with a behaviour and a weight."""

    def __init__(self, **ports):
        self.ports = {int(port[1:]): alarm for port, alarm in ports.items()}

    def alarms(self, batch):
        found = [
            (row, BEHAVIOURS.index(self.ports[port][0]), 0, self.ports[port][1], 1.0)
            for row, port in enumerate(batch.flows["port"].tolist())
            if port in self.ports
        ]
        return np.array(found, ALARM)


def beacon(count, period=60.0, start=0.0, **fields):
    return [{"time": start + period * n} | fields for n in range(count)]


def test_evidence_adds_up_and_the_incident_counts_the_whole_conversation(flows):
    hunter = Hunter(judge=Oracle(p443=("beacon", 0.3)))
    [opened] = hunter.observe(flows(beacon(50)))
    assert (opened.reason, opened.row, opened.incident.flows) == ("opened", 3, 4)
    [incident] = hunter.findings().incidents
    assert (incident.id, incident.flows, incident.peers) == (opened.incident.id, 50, (C2,))
    assert incident.first_seen == START and incident.detected == pytest.approx(START + 180.2)


def test_an_incident_lasts_while_its_conversation_does(flows):
    hunter = Hunter(judge=(oracle := Oracle(p443=("beacon", 1.0))))
    log = flows(beacon(1000))
    hunter.observe(log[:10])
    oracle.ports = {}
    assert hunter.observe(log[10:]) == []
    assert [(i.flows, i.open) for i in hunter.findings().incidents] == [(1000, True)]


def test_scattered_weak_alarms_open_nothing(flows):
    hunter = Hunter(judge=Oracle(p443=("beacon", 0.3)))
    assert hunter.observe(flows(beacon(50, period=4 * HOUR))) == []


def test_a_long_incident_is_reported_a_few_times(flows):
    hunter = Hunter(judge=Oracle(p443=("beacon", 200.0)))
    updates = hunter.observe(flows(beacon(3600) + beacon(9, HOUR, 3600 * 60.0, dest_port=80)))
    assert [(u.reason, u.incident.severity) for u in updates] == [
        ("opened", "medium"),
        ("escalated", "high"),
        ("ongoing", "high"),
        ("ongoing", "high"),
        ("ended", "high"),
    ]
    assert len({update.incident.id for update in updates}) == 1


def test_silence_ends_an_incident_and_a_return_opens_another(flows):
    hunter = Hunter(judge=Oracle(p443=("beacon", 1.0)))
    hunter.observe(flows(beacon(5)))
    assert hunter.advance(HOUR) == []
    assert [update.reason for update in hunter.advance(7 * HOUR)] == ["ended"]
    hunter.observe(flows(beacon(7, start=DAY)))
    assert sorted((i.flows, i.open) for i in hunter.findings().incidents) == [(5, False), (7, True)]


def test_one_host_has_one_incident_for_each_behaviour(flows):
    hunter = Hunter(judge=Oracle(p443=("beacon", 1.0), p23=("scan", 1.0)))
    sweep = [{"dest_ip": f"10.1.{n // 250}.{n % 250}", "dest_port": 23} for n in range(600)]
    sweep += sweep[-1:] * 3
    hunter.observe(flows(beacon(4, 1) + beacon(9, 1, dest_ip="198.51.100.1") + sweep))
    found = {incident.behaviour: incident for incident in hunter.findings().incidents}
    assert (found["beacon"].peers, found["beacon"].flows) == (("198.51.100.1", C2), 13)
    scan = found["scan"]
    assert (scan.peer_count, scan.flows, scan.ports, scan.peers[0]) == (
        591,  # Those from the tenth probe on, which opened it.
        603,
        (23,),
        "10.1.2.99",
    )


@given(st.lists(st.sampled_from(["beacon", "scan", "flood", "attack", None]), max_size=60))
def test_no_flow_counts_twice_whatever_its_alarms_are_named(flows, names):
    names += ["beacon"] * 70
    hunter = Hunter(judge=(oracle := Oracle()))
    for flow, name in zip(flows(beacon(len(names))), names, strict=True):
        oracle.ports = {443: (name, 1.0)} if name else {}
        hunter.observe(flow[None])
    counted = sum(incident.flows for incident in hunter.findings().incidents)
    assert len(names) - sum(n not in ("beacon", None) for n in names) <= counted <= len(names)


def test_an_infection_in_the_baseline_is_reported_from_the_log_alone(flows):
    hunter = Hunter(judge=Oracle(p443=("beacon", 1.0)))
    hunter.learn(flows(beacon(100)))
    hunter.observe(flows(beacon(10, start=6000.0)))
    [incident] = hunter.findings().incidents
    assert (incident.flows, incident.first_seen) == (10, START + 6000)
    assert "already contacted it in the baseline" in incident.evidence


def test_accepted_traffic_is_reported_again_when_its_rule_ends(flows):
    usual = beacon(600, period=900.0, dest_ip="198.51.100.7")
    calls = beacon(4 * 24 * 60, start=2 * DAY, dest_port=4444)
    until = datetime.fromtimestamp(START + 5 * DAY, UTC)
    hunter = Hunter(Rules((Rule.from_table({"peer": C2, "until": until}),)))
    hunter.observe(flows(sorted(usual + calls, key=lambda flow: flow["time"])))
    [incident] = hunter.findings().incidents
    assert START + 5 * DAY <= incident.detected < START + 5 * DAY + HOUR
    assert hunter.accepted > 2 * 24 * 60


def test_open_incidents_are_bounded(flows):
    hunter = Hunter(judge=Oracle(p443=("upload", 1.0)))
    count = MAX_OPEN + 50
    hunter.observe(flows([{"src_ip": f"10.1.{n // 250}.{n % 250}"} for n in range(count)]))
    incidents = hunter.findings().incidents
    assert (len(incidents), hunter.ledger.refused) == (MAX_OPEN, 50)
    updates = hunter.observe(flows(beacon(3, 1, src_ip="10.2.0.1")))
    assert [(u.reason, u.incident.host[:4]) for u in updates] == [
        ("opened", "10.2"),
        ("ended", "10.1"),
    ]


def test_probes_from_outside_are_a_notice_and_no_incident(flows):
    probe = {"dest_ip": "10.0.0.5", "dest_packets": 0.0, "src_packets": 1.0, "src_bytes": 60.0}
    probes = [probe | {"src_ip": "203.0.113.1", "dest_port": port} for port in range(1, 3000)]
    hunter = Hunter()
    hunter.observe(flows([{}, *probes]))
    findings = hunter.findings()
    assert [(n.kind, n.host, n.flows) for n in findings.notices] == [("probed", "10.0.0.5", 2999)]
    assert findings.incidents == ()


@pytest.fixture(scope="module")
def whole(site):
    hunter = Hunter()
    hunter.learn(site[0])
    updates = [update[:2] for update in hunter.observe(site[1])]
    assert len(updates) > 3
    return updates, hunter.findings().to_json()


@settings(max_examples=5)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=6))
def test_batches_and_restarts_change_nothing(site, whole, shares):
    hunter, updates = Hunter(), []
    for flows, learning in zip(site, (True, False), strict=True):
        for part in np.split(flows, sorted(int(share * len(flows)) for share in shares)):
            updates += hunter.learn(part) or [] if learning else hunter.observe(part)
            hunter = Hunter.restore(hunter.snapshot())
    assert ([update[:2] for update in updates], hunter.findings().to_json()) == whole


@given(st.floats(0, 1, exclude_max=True))
def test_a_cut_snapshot_is_refused(flows, share):
    hunter = Hunter()
    hunter.observe(flows(beacon(3)))
    content = hunter.snapshot()
    with pytest.raises(InputError, match="damaged"):
        Hunter.restore(content[: int(share * len(content))])
