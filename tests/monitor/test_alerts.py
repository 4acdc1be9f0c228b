import io
import json

import jsonschema
import polars as pl
import pytest
from rich.console import Console
from rich.live import Live

from qaeguard.cli.table import Table
from qaeguard.errors import InputError
from qaeguard.flows import community_id
from qaeguard.model.model import Model
from qaeguard.monitor.alerts import groups
from qaeguard.monitor.settings import allow_lists
from qaeguard.monitor.state import State


def test_an_alert_names_the_flow_and_the_model(site):
    site.add(site.zeek.header + site.row(time=1700000000.25))
    site.once()
    (alert,) = site.alerts()
    assert alert["timestamp"] == "2023-11-14T22:13:20.250000+0000"
    ends = [alert[name] for name in ("proto", "src_ip", "dest_ip", "src_port", "dest_port")]
    assert ends == ["TCP", "10.0.0.1", "192.0.2.9", 40000, 23]
    assert alert["community_id"] == community_id(*ends)
    assert site.facts("model") == [Model.load(site.model).digest]
    assert site.facts("verdict") == ["novel"]
    assert "dest_port = 23" in site.facts("reasons")[0]


def test_alerts_pass_suricatas_schema(site, data):
    schema = json.loads((data / "spec" / "suricata-eve.schema.json").read_text())
    site.write(30)
    site.add(
        site.row(time="-", source="-") + site.row(time=1e300, port="-") + site.row(proto="icmp")
    )
    site.add(site.row(source="2001:db8::1", dest="2001:db8::2") + site.row(time=5))
    site.once()
    site.add(b"".join(site.row(time=2000 + n) for n in range(9)))
    site.once(window=None)
    assert len(site.alerts()) >= 35 and site.incidents("id")
    for alert in site.records():
        jsonschema.Draft202012Validator(schema).validate(alert)


def test_a_scan_is_one_alert_at_once_and_its_count_outlasts_a_crash(site):
    site.add(site.zeek.header + site.row(time=1190))
    with site.watcher(window=300) as watcher:
        site.settle(watcher)
        assert site.facts("count") == ["1"]
        site.add(b"".join(site.row(time=1190 + n, port=n) for n in range(1, 100)))
        site.add(site.row(source="10.0.0.2"))
        site.settle(watcher)
    site.add(site.row(time=900) + site.row(time=1490))
    site.once(window=300)
    ids = site.facts("id")
    assert site.facts("count") == ["1", "1", "101", "1"]
    assert ids[0] == ids[2] and len(set(ids)) == 3
    assert site.facts("update") == ["0", "0", "1", "0"]


def test_a_window_ends_on_a_silent_log(site, monkeypatch):
    site.add(site.zeek.header + site.row())
    with site.watcher(window=300) as watcher:
        site.settle(watcher)
        site.add(site.row(port=24))
        site.settle(watcher)
        later = groups.time.monotonic() + 301
        monkeypatch.setattr(groups.time, "monotonic", lambda: later)
        site.settle(watcher)
    assert site.facts("count") == ["1", "2"]


def test_ids_do_not_depend_on_the_run_or_on_how_lines_arrive(site):
    with site.watcher(window=2, state=site.folder / "one.db") as watcher:
        for _ in range(3):
            site.write(60)
            site.settle(watcher)
    live = set(site.facts("id"))
    site.output.unlink()
    site.once(window=2, state=site.folder / "two.db")
    assert set(site.facts("id")) == live


def test_an_attack_does_not_wait_behind_a_novel_flow():
    def alarm(verdict, score):
        flow = dict.fromkeys(("flow_id", "src_port", "dest_ip", "dest_port", "proto"))
        flow |= {"line": 1, "time": 1.0, "timed": True, "row": int(verdict == "attack")}
        return pl.DataFrame([flow | {"src_ip": "10.0.0.1", "verdict": verdict, "score": score}])

    def describe(rows):
        return [{"alert": {"metadata": {"verdict": [("novel", "attack")[row]]}}} for row in rows]

    with State(None) as state:
        table = groups.Groups(state)
    steps = [("novel", 0.9), ("novel", 0.95), ("attack", 0.6), ("attack", 0.7)]
    given = [table.add(alarm(*step), describe) for step in steps]
    assert [[e["alert"]["severity"] for e in events] for events in given] == [[2], [], [1], []]


def test_ever_new_hosts_fill_no_table_and_every_alarm_is_counted(site, monkeypatch):
    for name, value in (("MAX_GROUPS", 10), ("BURST", 30), ("RATE", 0)):
        monkeypatch.setattr(groups, name, value)
    site.add(site.zeek.header + b"".join(site.row(source=f"10.0.0.{n}") for n in range(200)))
    site.add(b"".join(site.row(source="10.9.9.9", port=n) for n in range(50)))
    with site.watcher(window=300) as watcher:
        watcher.run(once=True)
        assert len(watcher.detection.groups) == 10
    assert watcher.health.folded == 171
    assert sorted(map(int, site.facts("count"))) == [1] * 29 + [50, 171]
    assert sum("folded" in alert["alert"]["metadata"] for alert in site.alerts()) == 1


def test_a_plain_table_is_grouped_by_its_own_source_column(site):
    lines = (f"2024-04-19 10:00:00,10.0.0.{n % 2},{1 + n % 7},{n * n % 91}\n" for n in range(400))
    (table := site.folder / "flows.csv").write_text("Time,Src IP,Dst Port,Size\n" + "".join(lines))
    site.once(table, model=site.wary_model_of(table), window=300)
    assert sorted(alert["src_ip"] for alert in site.alerts()) == ["10.0.0.0", "10.0.0.1"]
    assert site.facts("count") == ["200", "200"]
    assert site.alerts()[0]["timestamp"].startswith("2024-04-19T10:00:00")
    assert site.alerts()[0]["dest_port"] in range(1, 8)


def test_allow_lists(site):
    allowed = [
        site.row(source="10.1.2.3"),
        site.row(source="fd00::7"),
        site.row(dest="192.0.2.1"),
        site.row(port=8001),
    ]
    others = [
        site.row(dest="10.1.2.3"),
        site.row(source="-"),
        site.row(port=0, proto="icmp"),
        site.row(port="-"),
    ]
    site.add(site.zeek.header + b"".join(allowed + others))
    allow = allow_lists(["10.1.0.0/16, FD00::/8"], ["192.0.2.1"], ["0", "8000-8080"])
    assert site.once(allowed=allow).allowed == 4
    assert sorted(site.facts("line")) == ["13", "14", "15", "16"]


@pytest.mark.parametrize("lists", [(["10.0.0/8"],), ((), (), ["70000"]), ((), (), ["9-1"])])
def test_a_wrong_allow_list_is_refused(lists):
    with pytest.raises(InputError, match="expected"):
        allow_lists(*lists)


@pytest.mark.parametrize("width", [80, 200])
def test_log_text_stays_text(site, width):
    site.add(site.zeek.header + site.row(source="\x1b[2J[red]x:smile:\u202e\x7f", dest="[/b]\x9b"))
    site.once()
    assert site.output.read_text().replace("\n", "").isprintable()
    console = Console(file=(screen := io.StringIO()), width=width)
    Table(Live(console=console)).send(site.alerts())
    assert screen.getvalue().replace("\n", "").isprintable()
    assert r"\x1b[2J[red]x:smile:\u202e" in screen.getvalue()
    assert r"[/b]\x9b port 23 tcp" in screen.getvalue()


@pytest.mark.parametrize("sensor", ["zeek", "suricata"])
@pytest.mark.parametrize(
    ("source", "dest", "proto", "number", "kind"),
    [("10.0.0.1", "192.0.2.9", "ICMP", 1, 8), ("fd00::1", "2001:db8::9", "IPv6-ICMP", 58, 128)],
)
def test_icmp_is_written_as_suricata_writes_it(site, sensor, source, dest, proto, number, kind):
    def line(time):
        if sensor == "zeek":  # It calls both protocols icmp, and has the reply's type for a code.
            return site.row(time, source, dest, 0 if kind == 8 else 129, "icmp", sport=kind)
        stamp = f"2024-04-19T10:00:{time % 60:02}.000000+0000"
        flow = {"pkts_toserver": 1 + time % 3, "pkts_toclient": 0, "bytes_toserver": 60 + time}
        flow |= {"bytes_toclient": 0, "start": stamp, "end": stamp, "state": "new"}
        event = {"timestamp": stamp, "event_type": "flow", "src_ip": source, "dest_ip": dest}
        event |= {"proto": proto, "icmp_type": kind, "icmp_code": 0, "flow": flow}
        return json.dumps(event).encode() + b"\n"

    model = site.model
    if sensor == "suricata":
        others = (line(n).replace(source.encode(), b"10.1.0.%d" % (n % 200)) for n in range(400))
        (earlier := site.folder / "eve.json").write_bytes(b"".join(others))
        model = site.wary_model_of(earlier)
    site.add(site.zeek.header * (sensor == "zeek") + line(5000))
    site.once(model=model)
    (alert,) = site.alerts()
    assert (alert["proto"], alert["icmp_type"], alert["icmp_code"]) == (proto, kind, 0)
    assert not {"src_port", "dest_port"} & alert.keys()
    assert alert["community_id"] == community_id(number, source, dest, kind, 0) is not None


def test_alarms_from_outside_and_from_unknown_sources_alert_once_a_day(site):
    hours = range(0, 30 * 3600, 3600)
    rows = [
        site.row(1000 + at, source, "10.0.0.5") for at in hours for source in ("192.0.2.9", "-")
    ]
    site.add(site.zeek.header + b"".join(rows))
    site.once(window=None)
    assert not site.incidents("id")
    counts = zip((a.get("src_ip", "") for a in site.alerts()), site.facts("count"), strict=True)
    assert sorted(counts) == [("", "24"), ("", "6"), ("192.0.2.9", "24"), ("192.0.2.9", "6")]


def test_flows_without_times_or_addresses_need_a_model(site):
    lines = (f"{n % 7},{n * n % 91}\n" for n in range(400))
    (table := site.folder / "flows.csv").write_text("Size,Count\n" + "".join(lines))
    with pytest.raises(InputError, match="address"):
        site.once(table, model=None, window=None)
    site.once(table, model=site.wary_model_of(table), window=None)
    assert site.facts("count") == ["400"]
