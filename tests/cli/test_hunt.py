"""`qaeguard hunt` and `qaeguard.hunt`, on infections that any sound model must find."""

import gzip
import json
import re
from dataclasses import replace
from datetime import UTC, datetime

import polars as pl
import pytest
from distributed import LocalCluster
from sensors import SENSORS, Connection, write_capture
from small_site import (
    ATTACKER,
    CAMERA,
    CLOUD,
    HOUR,
    LOCK,
    START,
    UNANSWERED,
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
from typer.testing import CliRunner

import qaeguard
from qaeguard.cli import app
from qaeguard.errors import InputError
from qaeguard.flows.io import sources
from qaeguard.hosts.behaviours import BEHAVIOURS, SEVERITIES
from qaeguard.sites.zeek import write_conn_log

QUIET, MAC = "10.0.0.7", "02:00:5e:00:00:01"
USUAL = [flow for host in (CAMERA, LOCK, QUIET) for flow in habits(host, 0, 6)]
INFECTED = [*USUAL, *beacon(CAMERA, HOUR), *scan(LOCK, 2 * HOUR)]


def hunt(*arguments):
    return CliRunner().invoke(app, ["hunt", *map(str, arguments)], catch_exceptions=False).stdout


def found(*arguments):
    return json.loads(hunt(*arguments, "--json"))


def written(path, *traffic):
    write_conn_log(connections(*traffic), path)
    return path


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return written(tmp_path_factory.mktemp("hunt") / "conn.log", INFECTED)


@pytest.fixture(scope="module")
def baseline(log):
    earlier = (habits(host, -24 * HOUR, 24) for host in (CAMERA, LOCK, QUIET))
    return written(log.with_name("baseline.conn.log"), *earlier)


def test_the_json_keeps_its_contract(run, log, baseline, tmp_path):
    page = tmp_path / "page.html"
    result = json.loads(run("hunt", log, "--baseline", baseline, "--json", "--report", page).stdout)
    hosts, incidents = result["hosts"], {i["host"]: i for i in result["incidents"]}
    assert {h["host"]: h["flows"] for h in hosts} == {CAMERA: 624, LOCK: 1024, QUIET: 24}
    assert (hosts[-1]["host"], hosts[-1]["severity"], result["notices"]) == (QUIET, "none", [])
    assert incidents.keys() == {CAMERA, LOCK}
    for incident in result["incidents"]:
        times = (incident[name] for name in ("first_seen", "detected", "last_seen"))
        first, detected, last = map(datetime.fromisoformat, times)
        assert first.tzinfo and first <= detected <= last
        assert incident["behaviour"] in BEHAVIOURS and incident["severity"] in SEVERITIES
        assert incident["id"] in page.read_text()
    assert (incidents[CAMERA]["peers"], incidents[CAMERA]["ports"]) == ([ATTACKER], [6667])
    assert (incidents[CAMERA]["behaviour"], incidents[LOCK]["behaviour"]) == ("beacon", "scan")


def test_python_gives_the_same_as_frames(log, baseline):
    frames, printed = qaeguard.hunt(log, baseline=baseline), found(log, "--baseline", baseline)
    for name in ("hosts", "incidents"):
        rows = getattr(frames, name).with_columns(pl.col(pl.Datetime).dt.to_string("%FT%T%:z"))
        for row, expected in zip(rows.iter_rows(named=True), printed[name], strict=True):
            for field in ("peer_names", "unconfirmed_names"):
                if field in row:
                    row[field] = {pair["address"]: pair["name"] for pair in row[field]}
            assert row == expected
    assert frames.notices.is_empty() and "evidence" in frames.notices.columns


def test_evidence_of_a_beacon_is_true_of_the_log(log, baseline):
    (incident,) = (
        i for i in found(log, "--baseline", baseline)["incidents"] if i["host"] == CAMERA
    )
    assert incident["evidence"].startswith(
        f"600 connections to {ATTACKER}:6667 in 20 min, every 2.0 s ± 0.0, all unanswered or "
        "refused; this host had not contacted it in the 25 h before, and no other host has"
    )
    assert datetime.fromisoformat(incident["first_seen"]).timestamp() == START + HOUR
    assert datetime.fromisoformat(incident["last_seen"]).timestamp() == START + HOUR + 1198


def test_evidence_of_a_scan_is_true_of_the_log(log):
    (incident,) = (i for i in found(log)["incidents"] if i["host"] == LOCK)
    pattern = r"At least ([\d,]+) flows to ([\d,]+) or more addresses on TCP port 23 in (\d+) s"
    figures = re.match(pattern, incident["evidence"]).groups()
    count, peers, seconds = (int(figure.replace(",", "")) for figure in figures)
    assert 900 < peers <= count == incident["flows"] <= 1000
    assert peers == incident["peer_count"] and 90 <= seconds <= 100


def test_evidence_never_counts_a_flow_twice(tmp_path):
    flood = flows(LOCK, ATTACKER, 80, [HOUR + n / 500 for n in range(3000)], UNANSWERED)
    result = found(written(tmp_path / "conn.log", USUAL, beacon(CAMERA, HOUR), flood))
    for host, count in ((CAMERA, 600), (LOCK, 3000)):
        counts = [i["flows"] for i in result["incidents"] if i["host"] == host]
        assert 0.9 * count < max(counts) <= count


def test_a_quiet_log_says_what_was_examined_and_what_was_not(tmp_path):
    strangers = flows(CLOUD, ATTACKER, 443, [1, 2, 3]) + flows("nonsense", CLOUD, 443, [4])
    text = " ".join(hunt(written(tmp_path / "conn.log", USUAL, strangers)).split())
    assert text.startswith("No incidents. Examined 3 hosts and 76 flows in 5.8 h from 15 Jan")
    assert "3 flows with no home address and 1 flow without a valid time or address" in text


def test_probes_from_outside_are_a_notice_and_make_no_suspect(tmp_path):
    probes = flows(ATTACKER, CAMERA, 23, range(500), UNANSWERED)
    result = found(written(tmp_path / "conn.log", USUAL, probes))
    assert result["incidents"] == []
    assert [(n["kind"], n["host"], n["flows"]) for n in result["notices"]] == [
        ("probed", CAMERA, 500)
    ]


@pytest.mark.parametrize(
    ("content", "missing"),
    [
        ("src_ip,dst_ip,bytes\n10.0.0.1,10.0.0.2,5\n", "time"),
        ("timestamp,duration,bytes\n2027-01-15 08:00:00,1,5\n", "address"),
    ],
)
def test_a_log_without_times_or_addresses_is_told_so(tmp_path, content, missing):
    (tmp_path / "flows.csv").write_text(content)
    with pytest.raises(InputError, match=f"flows.csv.*{missing}"):
        hunt(tmp_path / "flows.csv")


def test_a_log_with_no_home_host_gets_a_subnet_that_works(run, tmp_path):
    log = written(tmp_path / "conn.log", habits("192.0.2.5", 0, 2), beacon("192.0.2.6", 0))
    assert "add --home 192.0.2.0/24" in run("hunt", log, status=1).stderr
    assert found(log, "--home", "192.0.2.0/24")["hosts"][0]["host"] == "192.0.2.6"


def test_a_flow_models_alarms_become_incidents(demo, tmp_path):
    log = demo / "site.conn.log"
    plain, with_model = (found(log, *more) for more in ([], ["--model", demo / "demo.qae"]))
    assert "attack" not in {incident["behaviour"] for incident in plain["incidents"]}
    flagged = [i for i in with_model["incidents"] if i["behaviour"] == "attack"]
    assert flagged and all("the flow model" in incident["evidence"] for incident in flagged)


def test_a_model_with_context_is_refused(demo, log):
    model = replace(qaeguard.Model.load(demo / "demo.qae"), context=True)
    with pytest.raises(InputError, match="--context"):
        qaeguard.hunt(log, model=model)


def test_the_demo_opens_with_a_hunt_that_finds_its_infections(demo):
    result = found(demo / "day.conn.log", "--baseline", demo / "baseline.conn.log")
    assert {"beacon", "scan"} <= {incident["behaviour"] for incident in result["incidents"]}
    assert result["hosts"][0]["name"] in (demo / "hunt.html").read_text()


def test_the_settings_name_hosts_and_accept_traffic(log, tmp_path):
    config = tmp_path / "settings.toml"
    config.write_text(
        f'home = ["10.0.0.0/24"]\n[names]\n"{LOCK}" = "Back door"\n'
        f'[[accept]]\nhost = "{CAMERA}"\npeer = "{ATTACKER}"\n'
    )
    result = found(log, "--config", config)
    assert {incident["host"] for incident in result["incidents"]} == {LOCK}
    assert result["hosts"][0]["name"] == "Back door"
    accepted = result["examined"]["accepted"]
    assert 0 < accepted <= 600
    assert f"{accepted} alarms that rules accept" in " ".join(hunt(log, "--config", config).split())


def test_a_report_never_replaces_a_log(log, tmp_path):
    (tmp_path / "conn.log").write_bytes(log.read_bytes())
    (tmp_path / "dns.log").touch()
    for name in ("conn.log", "dns.log"):
        with pytest.raises(InputError, match="would replace an input"):
            hunt(tmp_path / "conn.log", "--report", tmp_path / name)


def test_a_cluster_and_small_chunks_give_the_same(log, baseline, tmp_path, monkeypatch):
    expected = found(log, "--baseline", baseline)
    monkeypatch.setattr(sources, "BLOCK", 40_000)
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with LocalCluster(n_workers=2, processes=False, protocol="tcp://", **options) as cluster:
        address = cluster.scheduler_address
        assert found(log, "--baseline", baseline, "--cluster", address) == expected


@pytest.mark.parametrize("sensor", SENSORS)
def test_every_sensor_gives_the_same_incidents_for_one_capture(sensor, tmp_path):
    traffic = [*USUAL, *beacon(CAMERA, HOUR, 300), *scan(LOCK, 2 * HOUR, 400)]
    ends = ("time", "src_ip", "dest_ip", "src_port", "dest_port")
    talks = [
        Connection(*map(flow.get, ends), sent=600, received=3800 if flow["dest_packets"] else None)
        for flow in traffic
    ]
    capture = write_capture(talks, tmp_path / "site.pcap")

    def as_captured(flow, talk):
        times, forward, packets = zip(*talk.packets(), strict=True)
        counts = {"duration": times[-1] - times[0]}
        for end, sender in (("src", True), ("dest", False)):
            sizes = [len(p) for way, p in zip(forward, packets, strict=True) if way == sender]
            counts |= {f"{end}_packets": len(sizes), f"{end}_bytes": sum(sizes)}
        return flow | counts

    def incidents(path):
        fields = ("host", "behaviour", "severity", "ports", "flows", "peer_count", "first_seen")
        return sorted([incident[name] for name in fields] for incident in found(path)["incidents"])

    expected = incidents(
        written(tmp_path / "conn.log", map(as_captured, traffic, talks, strict=True))
    )
    assert [incident[:2] for incident in expected] == [[CAMERA, "beacon"], [LOCK, "scan"]]
    assert incidents(SENSORS[sensor](capture)) == expected


def test_names_beside_rotated_logs(run, log, tmp_path):
    conn = tmp_path / "conn.08:00:00-14:00:00.log.gz"
    conn.write_bytes(gzip.compress(log.read_bytes()))
    dns = gzip.compress(as_tsv([answer("evil.example", ATTACKER)]))
    (tmp_path / "dns.08:00:02-14:00:00.log.gz").write_bytes(dns)
    (tmp_path / "dhcp.log").write_bytes(as_json([lease(MAC, CAMERA, name="porch")]))
    done = run("hunt", tmp_path)
    assert f"{CAMERA}  porch" in done.stdout and "(evil.example)" in done.stdout
    assert "Skipped" not in done.stderr
    assert hunt(conn) == hunt(*tmp_path.iterdir()) == done.stdout


def test_names_among_the_flows_of_eve(tmp_path):
    def stamp(time):
        return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f%z")

    def flow_event(flow):
        counts = {"pkts_toserver": 1, "pkts_toclient": 0, "bytes_toserver": 74, "bytes_toclient": 0}
        times = dict.fromkeys(("start", "end"), stamp(flow["time"]))
        ends = {name: flow[name] for name in ("src_ip", "src_port", "dest_ip", "dest_port")}
        event = {"timestamp": times["end"], "flow_id": 1, "event_type": "flow", "proto": "TCP"}
        return event | ends | {"flow": counts | times}

    events = [flow_event(flow) for flow in beacon(CAMERA, 0)]
    events.append(events[0] | {"event_type": "tls", "tls": {"sni": "bank.example"}})
    (tmp_path / "eve.json").write_bytes(as_json(events))
    (incident,) = found(tmp_path / "eve.json")["incidents"]
    assert (incident["peer_names"], incident["unconfirmed_names"]) == (
        {},
        {ATTACKER: "bank.example"},
    )


def test_hostile_names_stay_text(log, tmp_path):
    hostile = '"><script>x()</script>{{7*7}}\x1b[2J\x9b\u202e\nhigh'
    (tmp_path / "conn.log").write_bytes(log.read_bytes())
    (tmp_path / "ssl.log").write_bytes(as_json([handshake(hostile, ATTACKER)]))
    (tmp_path / "dhcp.log").write_bytes(as_json([lease(MAC, CAMERA, name=hostile)]))
    page = tmp_path / "page.html"
    for text in hunt(tmp_path / "conn.log", "--report", page), page.read_text():
        assert text.count(r"{{7*7}}\x1b[2") >= 2
        assert not re.search("[\x1b\x9b\u202e]|\nhigh", text)
    assert "<script" not in page.read_text()
    assert hostile in {host["name"] for host in found(tmp_path / "conn.log")["hosts"]}


def test_flows_that_come_twice_count_once(run, log, tmp_path):
    (tmp_path / "conn.log").write_bytes(log.read_bytes())
    (tmp_path / "conn.log.gz").write_bytes(gzip.compress(log.read_bytes()))
    done = run("hunt", tmp_path, "--json")
    assert f"Left out {len(INFECTED):,} exact repeats" in done.stderr
    assert json.loads(done.stdout) == found(log, log) == found(log)
    rows = connections(INFECTED)
    write_conn_log(rows[:700], first := tmp_path / "a.log")
    write_conn_log(rows[650:], second := tmp_path / "b.log")
    assert found(first, second) == found(log)


def test_the_examined_log_is_no_part_of_its_own_baseline(log, baseline):
    assert found(log, "--baseline", log.parent) == found(log, "--baseline", baseline)
    assert found(log, "--baseline", log) == found(log)


@pytest.mark.parametrize("step", [60, 10_000])
def test_times_that_a_spreadsheet_has_rounded_are_named(run, log, tmp_path, step):
    rounded = connections(INFECTED).with_columns(pl.col("time") // step * step)
    write_conn_log(rounded, tmp_path / "conn.log")
    assert "times go in steps of" in run("hunt", tmp_path / "conn.log").stderr
    assert not run("hunt", log).stderr


def test_public_ipv6_hosts_that_are_not_examined_are_named(run, tmp_path):
    calls = beacon("2001:db8:7::5", HOUR, count=30, peer="2001:db8:ffff::1")
    log = written(tmp_path / "conn.log", USUAL, calls)
    assert "If 2001:db8:7::/64 is yours" in run("hunt", log).stderr
    assert not run("hunt", log, "--home", "10.0.0.0/8,2001:db8:7::/64").stderr


@pytest.mark.parametrize("separator", "\t,;")
def test_name_logs_saved_as_tables_in_any_letter_case_give_the_same(log, tmp_path, separator):
    records = {"DNS": answer("evil.example", ATTACKER, CLOUD), "DHCP": lease(MAC, CAMERA, name="a")}
    for folder in ("zeek", "saved"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "Conn.log").write_bytes(log.read_bytes())
    for kind, record in records.items():
        (tmp_path / "zeek" / f"{kind.lower()}.log").write_bytes(as_tsv([record]))
        table = pl.DataFrame([record]).with_columns(pl.col(pl.List(pl.String)).list.join(","))
        text = table.rename(str.upper).write_csv(separator=separator, line_terminator="\r\n")
        (tmp_path / "saved" / f"{kind}.csv").write_text(f"Export\r\n\r\n{text}")
    clean = found(tmp_path / "zeek" / "Conn.log")
    assert "evil.example" in str(clean) and MAC in str(clean)
    assert found(tmp_path / "saved" / "Conn.log") == found(tmp_path / "saved") == clean


@pytest.mark.parametrize(
    "header",
    [
        "srcip,srcport,dstip,dstport,proto,duration,sentbyte,rcvdbyte,sentpkt,rcvdpkt",
        "Source address,Source Port,Destination address,Destination Port,IP Protocol,"
        "Elapsed Time (sec),Bytes Sent,Bytes Received,Packets Sent,Packets Received",
        "src,src_port,dest,dest_port,transport,duration,bytes_out,bytes_in,packets_out,packets_in",
    ],
)
def test_a_firewalls_table_gives_the_connections_of_its_flows(run, header, tmp_path):
    own = "src_ip src_port dest_ip dest_port proto duration src_bytes dest_bytes src_packets"
    names = dict(zip([*own.split(), "dest_packets"], header.split(","), strict=True))
    rows = connections(USUAL, beacon(CAMERA, HOUR))
    moment = pl.from_epoch(pl.col("time").cast(pl.Int64))
    stamps = moment.dt.strftime("%F").alias("date"), moment.dt.strftime("%T").alias("time")
    table = rows.select(*stamps, *names).rename(names)
    table.write_csv(path := tmp_path / "firewall.csv")
    assert qaeguard.read(path).connections["time", *names].equals(rows["time", *names])
    assert not run("hunt", path).stderr
    table.drop(names["duration"]).write_csv(path)
    assert "has no column for duration," in run("hunt", path).stderr


def test_two_sensors_that_cover_the_same_time_are_named(run, log, tmp_path):
    rows = connections(USUAL).drop("icmp_type", "icmp_code")
    rows.write_csv(table := tmp_path / "flows.csv")
    assert "zeek and table logs cover the same time" in run("hunt", log, table).stderr
    rows.with_columns(pl.col("time") + 6 * HOUR).write_csv(table)
    assert "same time" not in run("hunt", log, table).stderr


def test_a_late_flow_does_not_shorten_a_beacon(tmp_path):
    rows = connections(beacon(CAMERA, HOUR))
    write_conn_log(pl.concat([rows[:450], rows[451:], rows[450]]), tmp_path / "conn.log")
    (incident,) = found(tmp_path / "conn.log")["incidents"]
    assert f"600 connections to {ATTACKER}:6667 in 20 min" in incident["evidence"]
