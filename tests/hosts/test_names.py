import gzip
import json
from datetime import UTC, datetime
from itertools import batched

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_site import (
    ATTACKER,
    CAMERA,
    CLOUD,
    HOUR,
    LOCK,
    RESOLVER,
    START,
    answer,
    as_json,
    as_tsv,
    beacon,
    connections,
    flows,
    habits,
    handshake,
    lease,
    scan,
)

from qaeguard.flows.io import sources
from qaeguard.hosts import machines, names
from qaeguard.hosts.home import Home
from qaeguard.hosts.hunter import Hunter
from qaeguard.hosts.membership import in_incidents
from qaeguard.hosts.namelogs import sightings_in
from qaeguard.hosts.packing import pack
from qaeguard.hosts.rules import Rule, Rules
from qaeguard.jobs.naming import logs_beside, read_names

MAC, OTHER_MAC = "02:00:5e:00:00:01", "02:00:5e:00:00:02"
formats = pytest.mark.parametrize("written", [as_tsv, as_json])


def named(data, rules=None):
    hunter = Hunter(rules)
    hunter.name(json.loads(json.dumps(sightings_in(data, Home()))))
    return hunter


def packed(*traffic):
    return pack(connections(*traffic), Home())


def said(data):
    return {(s.kind, s.address, s.name) for s in sightings_in(data, Home())}


def event(kind, source=(CAMERA, 40_000), destination=(RESOLVER, 53), **fields):
    ends = zip(("src_ip", "src_port", "dest_ip", "dest_port"), source + destination, strict=True)
    stamp = datetime.fromtimestamp(START, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f%z")
    return {"timestamp": stamp, "event_type": kind, **dict(ends), kind: fields}


@formats
def test_only_names_that_the_traffic_cannot_forge_are_confirmed(written):
    answers = [
        answer("API.Vendor.example.", "alias.example", CLOUD, "2001:DB8:0::1", "TXT 9 10.9.9.9"),
        answer("outside.example", "203.0.113.1", server=ATTACKER),
        answer("_cast._tcp.local", "10.0.0.9", server="224.0.0.251", port=5353),
        answer("unanswered.example"),
        answer("x" * 250 + ".vendor.example", "203.0.113.2"),
    ]
    assert said(written(answers)) == {
        ("confirmed", CLOUD, "api.vendor.example"),
        ("confirmed", "2001:db8::1", "api.vendor.example"),
        ("unconfirmed", "203.0.113.1", "outside.example"),
    }
    handshakes = [
        handshake("bare.example", "203.0.113.1"),
        handshake("self.example", "203.0.113.2", sni_matches_cert=True, validation_status="self"),
        handshake("other.example", "203.0.113.3", sni_matches_cert=False, validation_status="ok"),
        handshake("valid.example", "203.0.113.4", sni_matches_cert=True, validation_status="ok"),
        handshake("visitor.example", CAMERA, host=ATTACKER),
    ]
    assert said(written(handshakes)) == {
        ("unconfirmed", "203.0.113.1", "bare.example"),
        ("unconfirmed", "203.0.113.2", "self.example"),
        ("unconfirmed", "203.0.113.3", "other.example"),
        ("confirmed", "203.0.113.4", "valid.example"),
    }


@formats
def test_only_a_granted_lease_gives_an_address(written):
    records = [
        lease(MAC, CAMERA, name="Front door"),
        lease(OTHER_MAC, LOCK, messages=["DISCOVER", "OFFER"]),
        lease(OTHER_MAC, LOCK, messages=["REQUEST", "NAK"]),
        lease(OTHER_MAC, "0.0.0.0"),
        lease("no mac", LOCK),
    ]
    assert said(written(records)) == {("lease", CAMERA, "Front door")}


@pytest.mark.parametrize("prefix", [b"", b"<134>Jan 15 08:00:00 fw suricata[7]: "])
def test_every_version_of_eve(prefix):
    def record(address):
        return [{"rrname": "alias.example", "rrtype": "A", "rdata": address}]

    events = [
        event("dns", (RESOLVER, 53), (CAMERA, 40_000), rrname="v1.example", rdata="203.0.113.1"),
        event("dns", rrname="v2.example", answers=record("203.0.113.2")),
        event("dns", rrname="grouped.example", grouped={"AAAA": ["2001:0db8:0000::0003"]}),
        event("dns", queries=[{"rrname": "v3.example"}], answers=record("203.0.113.4")),
        event("dns", (CAMERA, 53), (ATTACKER, 99), rrname="trick.example", rdata="203.0.113.5"),
        event("tls", destination=(CLOUD, 443), sni="sni.example"),
        event("dhcp", client_mac=MAC, dhcp_type="request", assigned_ip="0.0.0.0", hostname="cam"),
        event("dhcp", client_mac=MAC, dhcp_type="ack", assigned_ip=CAMERA),
        event("flow", ("fd00::0005", 5)) | {"ether": {"src_macs": [MAC]}},
    ]
    lines = [b'{"event_type": "dns", "dns": {"answers": [\n', *as_json(events).splitlines(True)]
    assert said(b"".join(prefix + line for line in lines)) == {
        ("confirmed", "203.0.113.1", "v1.example"),
        ("confirmed", "203.0.113.2", "v2.example"),
        ("confirmed", "2001:db8::3", "grouped.example"),
        ("confirmed", "203.0.113.4", "v3.example"),
        ("unconfirmed", "203.0.113.5", "trick.example"),
        ("unconfirmed", CLOUD, "sni.example"),
        ("lease", None, "cam"),
        ("lease", CAMERA, None),
        ("link", "fd00::5", None),
    }


@given(st.integers(0, 400), st.integers(0, 40), st.binary(max_size=12), st.booleans())
def test_damage_never_raises(at, length, noise, tsv):
    records = [answer("a.example", CLOUD), lease(MAC, CAMERA), handshake("b.example", CLOUD)]
    data = (as_tsv if tsv else as_json)(records)
    assert len(sightings_in(data[:at] + noise + data[at + length :], Home())) <= 3


@pytest.mark.parametrize(
    ("records", "accepted", "shown"),
    [
        ([answer("a.vendor.example", ATTACKER), answer("cdn.example", ATTACKER, second=9)], 1, ""),
        ([answer("evil.example", ATTACKER)], 0, "(evil.example)"),
        ([answer("a.vendor.example", ATTACKER, server=ATTACKER)], 0, "example, unconfirmed)"),
        ([handshake("a.vendor.example", ATTACKER)], 0, "(a.vendor.example, unconfirmed)"),
    ],
)
def test_a_rule_about_a_domain_needs_a_confirmed_name(records, accepted, shown):
    rules = Rules((Rule.from_table({"peer": "*.vendor.example"}),))
    hunter = named(as_json(records), rules)
    hunter.observe(packed(beacon(CAMERA, 0)))
    hunter.rules = rules  # This closes the open incidents that the rules accept.
    findings = hunter.findings()
    assert bool(findings.accepted) == accepted
    assert [(shown in i.evidence, i.accepted) for i in findings.incidents] == (
        [] if accepted else [(True, False)]
    )


def test_a_shared_address_has_the_name_that_the_host_used():
    records = [answer("own.example", ATTACKER), answer("x.example", ATTACKER, second=9, host=LOCK)]
    hunter = named(as_json(records))
    hunter.observe(packed(beacon(CAMERA, 0)))
    assert hunter.findings().incidents[0].peer_names == {ATTACKER: "own.example"}


@settings(max_examples=8)
@given(st.lists(st.tuples(*[st.integers(0, 9)] * 3), min_size=9, max_size=30), st.integers(6, 20))
def test_names_are_bounded_whatever_the_batches(draws, size):
    records = [answer(f"{n}.example", f"203.0.113.{a}", second=s) for n, a, s in draws]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(names, "SETS", 2)
        patch.setattr(names, "WAYS", 3)
        whole, cut = named(as_json(records)), Hunter()
        for batch in batched(reversed(records), size, strict=False):
            cut.name(sightings_in(as_json(batch), Home()))
        assert sorted(cut.names.to_json()) == sorted(whole.names.to_json())
        assert 0 < len(whole.names.to_json()) <= 6


def test_a_host_keeps_its_baseline_and_its_incident_when_it_moves():
    moved, day = "10.0.0.77", 24 * HOUR
    leases = [
        lease(MAC, CAMERA, day, "camera"),
        lease(MAC, moved, day + HOUR),
        lease(OTHER_MAC, CAMERA, day + 2 * HOUR, "laptop"),
    ]
    log = packed(
        beacon(CAMERA, day + HOUR - 600, 300),
        beacon(moved, day + HOUR, 300),
        habits(CAMERA, day + 2 * HOUR, 2),
    )
    hunter = Hunter()
    hunter.learn(packed(habits(CAMERA, 0, 24)))
    hunter.name(sightings_in(as_tsv(leases), Home()))
    hunter.observe(log[:350])
    hunter = Hunter.restore(hunter.snapshot())
    hunter.observe(log[350:])
    findings = hunter.findings()
    camera, laptop = findings.hosts
    assert (camera.host, camera.name, camera.other_addresses) == (moved, "camera", (CAMERA,))
    assert camera.usual.flows == 96
    assert [incident.evidence[:15] for incident in camera.incidents] == ["600 connections"]
    assert (laptop.host, laptop.name, laptop.flows, laptop.usual) == (CAMERA, "laptop", 8, None)
    assert [(notice.kind, notice.host) for notice in findings.notices] == [("new-host", CAMERA)]
    assert hunter.host_name(camera.incidents[0].identity) == "camera"
    assert in_incidents(hunter, log).tolist() == [True] * 600 + [False] * 8


def test_ipv6_addresses_join_a_machine_with_a_lease_and_never_a_router():
    def link(address, mac):
        return {"ts": START, "id.orig_h": address, "orig_l2_addr": mac}

    own = ["fd00::5", "fe80::5eff:fe00:1"]  # The second is made of the MAC.
    routed = ["fd00:1::1", "fd00:1::2"]
    links = [link(own[0], MAC), *(link(address, OTHER_MAC) for address in routed)]
    hunter = named(as_tsv(links) + as_tsv([lease(MAC, CAMERA)]))
    sources = [CAMERA, *own, *routed]
    hunter.observe(packed(*(flows(host, CLOUD, 443, [n]) for n, host in enumerate(sources))))
    hosts = {host.host: (host.flows, host.other_addresses) for host in hunter.findings().hosts}
    assert hosts == {CAMERA: (3, tuple(own)), routed[0]: (1, ()), routed[1]: (1, ())}


def test_leases_are_bounded(monkeypatch):
    monkeypatch.setattr(machines, "MAX_HOSTS", 20)
    records = [lease(f"02:00:00:00:00:{n:02x}", f"10.0.0.{n % 7}", n, "x") for n in range(200)]
    identities, own_names, _, tenancies = named(as_json(records)).machines.to_json()
    assert len(identities) == len(own_names) == 20
    assert 0 < sum(len(held) for _, held in tenancies) <= 20


def test_flows_without_leases_are_not_copied():
    log = packed(habits(CAMERA, 0, 1))
    assert Hunter().machines.identify(log) is log
    assert named(as_json([lease(MAC, CAMERA)])).machines.identify(log) is log


def test_a_scan_holds_more_flows_than_those_to_the_peers_it_lists():
    usual, probes = habits(CAMERA, 0, 2) + habits(LOCK, 0, 2), scan(CAMERA, HOUR - 60)
    hunter, log = Hunter(), packed(usual, probes)
    hunter.observe(log)
    mask = in_incidents(hunter, log)
    assert not mask[log["port"] == 443].any()
    assert np.mean(mask[log["port"] == 23]) > 0.9


def test_the_logs_beside_a_conn_log(tmp_path):
    beside = ["dhcp.00:00:07-01:00:00.log.gz", "dns.log", "ssl.2027-01-15-00-00-00.json.zst"]
    for name in [*beside, "other.dns.log", "dns.other.log", "dnsmasq.log", "http.log"]:
        (tmp_path / name).touch()
    found = logs_beside(tmp_path / "conn.00:00:00-01:00:00.log.gz")
    assert [path.name for path in found] == beside
    assert logs_beside(tmp_path / "other.conn.log") == [tmp_path / "other.dns.log"]
    assert logs_beside(tmp_path / "flows.csv") == []


@formats
def test_files_give_the_same_names_in_blocks_of_any_size(written, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(sources, "BLOCK", 500)
    records = [answer(f"{n}.example", f"203.0.113.{n}") for n in range(40)]
    (tmp_path / "conn.log").touch()
    (tmp_path / "dns.log").write_bytes(written(records) + b'{"answers": [')
    (tmp_path / "dhcp.log.gz").write_bytes(gzip.compress(written([lease(MAC, CAMERA)])))
    (tmp_path / "ssl.log.gz").write_bytes(gzip.compress(written(records))[:50])
    hunter = Hunter()
    read = read_names(hunter, [tmp_path / "conn.log"], Home())
    assert read == {str(tmp_path / "dns.log"), str(tmp_path / "dhcp.log.gz")}
    assert dict(hunter.names) == {f"203.0.113.{n}": f"{n}.example" for n in range(40)}
    assert hunter.machines
    assert "ssl.log.gz is cut short" in caplog.text and "dns.log has 1 damaged row" in caplog.text
