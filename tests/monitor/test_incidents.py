"""Live incidents: their records, `incidents`, `accept` and the settings."""

import json
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from ipaddress import ip_network

import numpy as np
import polars as pl
import pytest
import small_site
import typer
from typer.testing import CliRunner

from qaeguard.cli.accept import accept
from qaeguard.cli.incidents import incidents
from qaeguard.errors import InputError
from qaeguard.flows import community_id
from qaeguard.hosts.accumulation import MAX_OPEN
from qaeguard.hosts.addresses import texts_of
from qaeguard.hosts.behaviours import BEACON, BEHAVIOURS
from qaeguard.hosts.config import Config, usual_path
from qaeguard.hosts.incidents import Incident
from qaeguard.hosts.judge import Judge
from qaeguard.jobs.hunting import hunt
from qaeguard.monitor import detection, history
from qaeguard.monitor.accepting import rule_for
from qaeguard.monitor.alerts import eve
from qaeguard.monitor.watched import Watched, latest
from qaeguard.sites.site import generate
from qaeguard.sites.zeek import write_conn_log

LOCK, CLOUD, VENDOR, ATTACKER = "10.0.0.7", "198.51.100.10", "198.51.100.77", "203.0.113.66"
HOUR, DAY, START = 3600, 86_400, 1_700_000_000
PLAIN = {"model": None, "window": None}


def calls(start, hours, peer, port, every):
    """The times and rows of the lock's short, answered connections."""
    cells = "tcp - 0.2 300 500 SF - - 0 ShADadFf 6 612 5 760 -"
    for at in range(START + int(start * HOUR), START + int((start + hours) * HOUR), every):
        row = f"{at}.0 C{at}x{port} {LOCK} {30_000 + at % 9973} {peer} {port} {cells}"
        yield at, row.replace(" ", "\t").encode() + b"\n"


def traffic(start, hours, *others):
    """The lock's usual calls to its cloud, and to other peers, each with a port and a period."""
    habits = [(CLOUD, 443, 601), *others]
    rows = sorted(call for habit in habits for call in calls(start, hours, *habit))
    return b"".join(row for _, row in rows)


FIRMWARE, INFECTION = (VENDOR, 9543, 30), (ATTACKER, 6667, 30)


@pytest.fixture
def strict(monkeypatch):
    """Take every call to the vendor or the attacker for a beacon, whatever the model would say."""

    def flagged(judge, batch):
        peers = texts_of(batch.flows["peer"])
        rows = np.flatnonzero(peers.str.starts_with(VENDOR[:-1]) | (peers == ATTACKER))
        return rows, np.full(len(rows), 1.5), np.full(len(rows), BEACON)

    monkeypatch.setattr(Judge, "_flagged", flagged)


@pytest.fixture
def plain(site, strict):
    """The options of a watcher without a flow model, which knows two days of the lock."""
    (baseline := site.folder / "baseline.log").write_bytes(site.zeek.header + traffic(-48, 48))
    site.add(site.zeek.header)
    return PLAIN | {"baseline": [str(baseline)]}


def command(verb, *arguments):
    app = typer.Typer()
    app.command()(verb)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_an_incident_is_written_at_once_then_daily_and_when_it_ends(site, plain):
    with site.watcher(**plain) as watcher:
        site.add(traffic(0, 2, INFECTION))
        site.settle(watcher)
        first = site.records()[0]
        site.add(traffic(2, 58, INFECTION) + traffic(60, 24))
        site.settle(watcher)
    assert len(set(site.incidents("id"))) == 1
    statuses = [status for (status,) in site.incidents("status") if status != "escalated"]
    assert statuses == ["opened", "ongoing", "ongoing", "ended"]
    assert len(site.records()) <= len(statuses) + 2
    assert site.incidents("count")[-1] == (str(60 * HOUR // 30),)
    ends = [first[name] for name in ("proto", "src_ip", "dest_ip", "src_port", "dest_port")]
    assert ends[:3] + ends[4:] == ["TCP", LOCK, ATTACKER, 6667]
    assert first["community_id"] == community_id(*ends)
    line = site.log.read_text().splitlines()[int(eve.fact(first, "line")) - 1]
    assert eve.fact(first, "sensor_flow_id") == line.split()[1]
    for record in site.records():
        assert record["alert"]["signature_id"] == eve.SIGNATURES[eve.behaviour(record)][0]
        assert eve.severity(record) == eve.fact(record, "severity")
        assert all(eve.fact(record, name) for name in ("score", "verdict", "reasons", "model"))


def test_each_behaviour_has_its_own_signature():
    assert len({eve.SIGNATURES[behaviour][0] for behaviour in BEHAVIOURS}) == len(BEHAVIOURS)


def test_an_incident_ends_on_a_silent_log_and_stays_ended_after_a_kill(site, plain, monkeypatch):
    site.add(traffic(0, 2, INFECTION))
    with site.watcher(**plain) as watcher:
        site.settle(watcher)
        later = time.monotonic() + DAY / 2
        monkeypatch.setattr(detection.time, "monotonic", lambda: later)
        site.settle(watcher)
    assert site.incidents("status")[-1] == ("ended",)
    before = site.records()
    assert site.once(**plain).open_incidents == 0
    assert site.records() == before


def test_an_accepted_firmware_change_is_quiet_and_an_infection_is_still_found(site, plain):
    site.add(traffic(0, 3, FIRMWARE))
    with site.watcher(**plain) as watcher:
        site.settle(watcher)
        (listed,) = json.loads(command(incidents, "--json"))["incidents"]
        assert listed["open"] and listed["peers"] == [VENDOR]
        assert listed["evidence"].split()[0] in command(incidents, listed["id"][:6])
        command(accept, listed["id"], "--note", "Firmware 2.1")
        before = site.records()
        site.add(traffic(3, 48, FIRMWARE))
        site.settle(watcher)
        assert site.records() == before
        assert watcher.health.accepted > 0
    site.add(traffic(51, 3, FIRMWARE, INFECTION))
    site.once(**plain)  # The watcher above was killed, so this one replays the change of rules.
    assert {record["dest_ip"] for record in site.records()[len(before) :]} == {ATTACKER}
    (rule,) = Config.load().rules.rules
    narrow = {"host": LOCK, "peer": VENDOR, "port": 9543, "behaviour": listed["behaviour"]}
    assert rule.to_table() == narrow | {"note": "Firmware 2.1"}
    found = json.loads(command(incidents, "--json"))["incidents"]
    assert [(i["peers"], i["accepted"]) for i in found] == [([ATTACKER], False), ([VENDOR], True)]
    assert hunt(site.log, baseline=plain["baseline"]).incidents["peers"].to_list() == [[ATTACKER]]


def test_the_shipped_model_stays_quiet_after_accept_and_finds_what_else_the_host_does(site):
    """A generated beacon stands for a firmware change, and later its host starts to scan."""
    world = generate(3, hosts=12, hours=24, baseline_hours=24, behaviours=("beacon",) * 4)
    flows, baseline = world.connections[world.baseline :], site.folder / "baseline.log"
    write_conn_log(world.connections[: world.baseline], baseline)
    episode, host = world.infections().sort(pl.col("peers").list.len())["episode", "host"].row(0)
    cut = int((flows["episode"] == episode).arg_true().median())
    options = PLAIN | {"baseline": [str(baseline)]}
    write_conn_log(flows[:cut], site.log)
    site.once(**options)
    (change,) = (i for i in latest(None).findings.incidents if i.host == host)
    command(accept, change.id)
    start = flows["time"].max() - small_site.START
    scan = small_site.connections(small_site.scan(change.host, start))
    write_conn_log(pl.concat([flows[cut:], scan], how="diagonal"), later := site.folder / "later")
    before = len(site.records())
    site.add(later.read_bytes())
    assert site.once(**options).accepted > 0
    about_it = [record for record in site.records()[before:] if record["src_ip"] == change.host]
    assert {eve.behaviour(record) for record in about_it} == {"scan"}


def test_accept_writes_to_the_watchers_own_settings_and_can_expire(site, plain):
    (config := site.folder / "site.toml").write_text(
        text := f'[names]\n"{LOCK}" = "lock"  # Front\n'
    )
    site.add(traffic(0, 3, FIRMWARE))
    site.once(config=config, state=(state := site.folder / "state.db"), **plain)
    key, name = site.incidents("id", "host_name")[0]
    assert name == "lock"
    assert f"{LOCK} (lock)" in command(incidents, key, "--state", state)
    with pytest.raises(InputError, match="name the file with --state"):
        command(accept, key)
    with pytest.raises(InputError, match="no incident has the id"):
        command(accept, "nonesuch", "--state", state)
    with pytest.raises(InputError, match="duration like"):
        command(accept, key, "--state", state, "--for", "3 months")
    command(accept, key, "--state", state, "--for", "7d")
    (rule,) = Config.load(config).rules.rules
    assert abs(rule.until - datetime.now(UTC) - timedelta(days=7)) < timedelta(hours=1)
    assert config.read_text().startswith(text)
    assert not usual_path().exists()


def test_an_alert_from_outside_can_be_accepted(site):
    site.add(site.zeek.header + site.row(1000, ATTACKER, LOCK, 22))
    site.once(window=None)
    command(accept, site.facts("id")[0])
    site.add(
        site.row(1000 + 2 * DAY, ATTACKER, LOCK, 22) + site.row(1000 + 2 * DAY, ATTACKER, LOCK)
    )
    assert site.once(window=None).allowed == 1
    assert [alert["dest_port"] for alert in site.alerts()] == [22, 23]


SCAN = Incident("1", LOCK, "scan", "high", ("10.0.1.1",), (22,), "tcp", 900, 0, 0, 0, "")


@pytest.mark.parametrize(
    ("changes", "peer", "port"),
    [
        ({"peer_count": 900}, "10.0.0.0/16", 22),
        ({"peer_count": 900, "peers": ("10.0.1.1", ATTACKER)}, None, 22),
        ({"port_count": 900}, "10.0.1.1", None),
        ({"ports": (), "protocol": "icmp"}, "10.0.1.1", "none"),
        ({"behaviour": "beacon", "peer_count": 900, "port_count": 900}, "10.0.1.1", 22),
        ({"peer_names": {"10.0.1.1": "nas.example.com"}}, ["10.0.1.1", "nas.example.com"], 22),
        ({"peer_names": {"10.0.1.1": "*.com"}}, "10.0.1.1", 22),
    ],
)
def test_a_rule_is_wider_than_the_incidents_lists_only_for_a_scan(changes, peer, port):
    table = rule_for(replace(SCAN, **changes), [ip_network("10.0.0.0/16")]).to_table()
    assert (table["host"], table.get("peer"), table.get("port")) == (LOCK, peer, port)


def test_a_mistake_in_the_settings_leaves_the_last_good_ones_running(site, plain, said):
    good = f'[destinations]\nalerts = "{site.output.name}"\n[[accept]]\npeer = "{VENDOR}"\n'
    (config := site.folder / "site.toml").write_text(good)
    with site.watcher(config=config, alerts=None, **plain) as watcher:
        for hour, text in enumerate(("", good + "port = 99999\n")):
            config.write_text(text)  # An editor empties a file before it writes it.
            site.add(traffic(3 * hour, 3, FIRMWARE, INFECTION))
            site.settle(watcher)
        assert f"Keeping the settings in use: {config}, line 5" in said.text
        assert {record["dest_ip"] for record in site.records()} == {ATTACKER}
        config.write_text(good.replace(site.output.name, "other.json"))
        site.add(traffic(6, 24, INFECTION))
        site.settle(watcher)
    assert "ongoing" in (site.folder / "other.json").read_text()
    assert ("ongoing",) not in site.incidents("status")


def test_a_baseline_is_learnt_once_and_may_then_be_deleted(site, plain, said):
    site.once(**plain)
    (site.folder / "baseline.log").unlink()
    site.once(**plain)
    assert said.text.count("Baseline: ") == 1
    site.once(**PLAIN, baseline=[str(site.log)])
    assert "--baseline is not used" in said.text


def test_a_wrong_home_network_is_refused_before_any_flow_is_used_up(site):
    site.add(site.zeek.header + traffic(0, 3, INFECTION).replace(LOCK.encode(), b"147.32.1.7"))
    with pytest.raises(InputError, match=r"--home 147\.32\."):
        site.once(**PLAIN)
    assert site.once(**PLAIN, home=["147.32.0.0/16"]).tally.read > 360


def test_a_log_with_its_newest_flows_first_is_named(site, said):
    site.add(site.zeek.header + b"".join(traffic(0, 3, INFECTION).splitlines(True)[::-1]))
    site.once(**PLAIN)
    assert "not in the order of time" in said.text


def test_the_journal_gives_way_to_snapshots_while_the_state_is_read(site, plain, monkeypatch):
    monkeypatch.setattr(history, "MIN_JOURNAL", 1)
    monkeypatch.setattr(history, "_MIN_ENTRY", 1 << 30)
    monkeypatch.setattr(history, "_PART", 1 << 10)
    monkeypatch.setattr("qaeguard.monitor.watcher._SAVE_EVERY", 0)
    with site.watcher(**plain) as watcher:
        for hour in range(4):
            site.add(traffic(hour, 1, INFECTION))
            watcher._next_save = 0
            watcher.step()
            assert Watched.read(watcher.state.path).findings.flows == watcher.health.tally.read
        while not watcher.detection.history.compacted:
            watcher.step()
        assert "journal" not in watcher.state.lengths()
        assert Watched.read(watcher.state.path).findings.flows == watcher.health.tally.read


def test_an_incident_that_a_replay_finds_anew_is_written(site, plain):
    """As when a release with another model replays the journal of a watcher that was killed."""
    site.add(traffic(0, 2, INFECTION))
    with site.watcher(**plain) as watcher:
        site.settle(watcher)
        watcher.state.store({("incident", site.incidents("id")[0][0]): None})
    site.output.unlink()
    site.once(**plain)
    assert site.incidents("status", "peers") == [("opened", ATTACKER)]


def answer(second, name, address):
    """The lock's resolver gives an address for a name."""
    return f"{START + second}\t{LOCK}\t40000\t10.0.0.1\t53\t{name}\t{address}\n".encode()


def test_a_rule_follows_a_domain_to_its_new_address(site, plain):
    dns, moved = site.log.with_name("dns.log"), "198.51.100.78"
    fields = "#fields ts id.orig_h id.orig_p id.resp_h id.resp_p query answers\n".replace(" ", "\t")
    site.add(fields.encode() + answer(0, "iot.example.com", VENDOR), dns)
    site.add(traffic(0, 3, FIRMWARE))
    site.once(**plain)
    key, name = site.incidents("id", "peer_name")[0]
    assert name == "iot.example.com"
    command(accept, key)
    before = site.records()
    site.add(answer(3 * HOUR, "iot.example.com", moved), dns)
    dns.rename(dns.with_name("dns.log.1"))
    site.add(traffic(3, 3, (moved, *FIRMWARE[1:])))
    assert site.once(**plain).accepted > 0
    assert site.records() == before


def test_eve_names_its_own_peers(site, strict):
    def event(second, kind, peer, port, content):
        ends = {"src_ip": LOCK, "src_port": 30_000 + second, "dest_ip": peer, "dest_port": port}
        stamp = eve.timestamp(START + second)
        if kind == "flow":
            content = content | {"start": stamp, "end": stamp}
        record = {"timestamp": stamp, "event_type": kind, "proto": "TCP", kind: content}
        return json.dumps(record | ends).encode() + b"\n"

    dead = {"pkts_toserver": 1, "pkts_toclient": 0, "bytes_toserver": 74, "bytes_toclient": 0}
    named = {"type": "answer", "rrname": "c2.example.net", "grouped": {"A": [ATTACKER]}}
    log = site.folder / "eve.json"
    site.add(event(0, "dns", "10.0.0.1", 53, named), log)
    site.add(b"".join(event(10 * n, "flow", ATTACKER, 6667, dead) for n in range(600)), log)
    site.once(log, **PLAIN)
    assert site.incidents("peer_name")[0] == ("c2.example.net",)


def test_netflow_records_are_paired_across_a_kill_and_none_is_held_back(site):
    def record(second, source, dest, ports):
        times = {f"time_flow_{end}_ns": (START + second) * 10**9 for end in ("start", "end")}
        ends = {"src_addr": source, "dst_addr": dest, "src_port": ports[0], "dst_port": ports[1]}
        counts = {"type": "NETFLOW_V9", "proto": "TCP", "bytes": 600, "packets": 6}
        return json.dumps(times | ends | counts | {"sampling_rate": 1}).encode() + b"\n"

    log, records = site.folder / "goflow2.json", []
    for n in range(40):
        records += [record(n, LOCK, CLOUD, (40_000 + n, 443))]
        records += [record(n, CLOUD, LOCK, (443, 40_000 + n))]
    site.add(b"".join(records[:41]), log)
    with site.watcher(log, **PLAIN) as watcher:
        site.settle(watcher)
    site.add(b"".join(records[41:]), log)
    site.once(log, **PLAIN)
    assert [(host.host, host.flows) for host in latest(None).findings.hosts] == [(LOCK, 40)]


def test_more_incidents_than_may_be_open_are_counted_and_said_once(site, strict):
    hosts = [f"10.1.{n // 250}.{1 + n % 250}" for n in range(MAX_OPEN + 50)]
    rows = [site.row(START + n, host) for host in hosts for n in range(5)]
    with site.watcher(window=None) as watcher:
        for part in (rows[:-100], rows[-100:]):
            site.add(site.zeek.header + b"".join(part))
            site.settle(watcher)
    assert watcher.health.open_incidents == MAX_OPEN
    assert watcher.health.folded >= 50
    assert [alert["alert"]["signature_id"] for alert in site.alerts()] == [1_990_003]
