import io
import json
from dataclasses import replace

import jsonschema
import polars as pl
import pytest
from rich.console import Console
from rich.live import Live

from qaeguard.cli.table import Table
from qaeguard.errors import InputError
from qaeguard.flows import community_id
from qaeguard.jobs.inputs import Inputs
from qaeguard.jobs.training import train_files
from qaeguard.model.model import Model
from qaeguard.model.settings import Settings
from qaeguard.monitor import groups
from qaeguard.monitor.alarms import AllowList
from qaeguard.monitor.alerts import eve
from qaeguard.monitor.state import State


def row(time=1000, source="10.0.0.1", dest="192.0.2.9", port=23, proto="tcp", history="S"):
    cells = f"{time} C{time}x{port} {source} 40000 {dest} {port} {proto} - - - - S0 - - 0"
    return "\t".join([*cells.split(" "), history, "1", "40", "0", "0", "-\n"]).encode()


def test_an_alert_names_the_flow_and_the_model(site):
    site.add(site.zeek.header + row(time=1700000000.25))
    site.once()
    (alert,) = site.alerts()
    assert alert["timestamp"] == "2023-11-14T22:13:20.250000+0000"
    ends = [alert[name] for name in ("proto", "src_ip", "dest_ip", "src_port", "dest_port")]
    assert ends == ["TCP", "10.0.0.1", "192.0.2.9", 40000, 23]
    assert alert["community_id"] == community_id(*ends)
    assert site.facts("model") == [Model.load(site.model).digest]
    assert site.facts("verdict") == ["novel"]
    assert " (benign: " in site.facts("reasons")[0]


def test_alerts_pass_suricatas_schema(site, data):
    schema = json.loads((data / "spec" / "suricata-eve.schema.json").read_text())
    site.write(30)
    site.add(row(time="-", source="-") + row(time=1e300, port="-") + row(proto="icmp"))
    site.add(row(source="2001:db8::1", dest="2001:db8::2") + row(time=5))
    site.once()
    assert len(site.alerts()) == 35
    for alert in site.alerts():
        jsonschema.Draft202012Validator(schema).validate(alert)


def test_a_scan_is_one_alert_at_once_and_its_count_outlasts_a_crash(site):
    site.add(site.zeek.header + row(time=1190))
    with site.watcher(window=300) as watcher:
        site.settle(watcher)
        assert site.facts("count") == ["1"]
        site.add(b"".join(row(time=1190 + n, port=n) for n in range(1, 100)))
        site.add(row(source="10.0.0.2"))
        site.settle(watcher)
    site.add(row(time=900) + row(time=1490))
    site.once(window=300)
    ids = site.facts("id")
    assert site.facts("count") == ["1", "1", "101", "1"]
    assert ids[0] == ids[2] and len(set(ids)) == 3
    assert site.facts("update") == ["0", "0", "1", "0"]


def test_a_window_ends_on_a_silent_log(site, monkeypatch):
    site.add(site.zeek.header + row())
    with site.watcher(window=300) as watcher:
        site.settle(watcher)
        site.add(row(port=24))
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
        flow = dict.fromkeys(("flow_id", "src_port", "dest_ip", "dest_port", "proto", "family"))
        flow |= {"community_id": None, "file": "f", "line": 1, "time": 1.0, "timed": True}
        return pl.DataFrame([flow | {"src_ip": "10.0.0.1", "verdict": verdict, "score": score}])

    def describe(alarms):
        return [eve.describe(flow, [], "model") for flow in alarms.iter_rows(named=True)]

    table = groups.Groups(state := State(None))
    state.close()
    steps = [("novel", 0.9), ("novel", 0.95), ("attack", 0.6), ("attack", 0.7)]
    given = [table.add(alarm(*step), describe) for step in steps]
    assert [[e["alert"]["severity"] for e in events] for events in given] == [[2], [], [1], []]


def test_ever_new_hosts_fill_no_table_and_every_alarm_is_counted(site, monkeypatch):
    for name, value in (("MAX_GROUPS", 10), ("BURST", 30), ("RATE", 0)):
        monkeypatch.setattr(groups, name, value)
    site.add(site.zeek.header + b"".join(row(source=f"10.0.0.{n}") for n in range(200)))
    site.add(b"".join(row(source="10.9.9.9", port=n) for n in range(50)))
    with site.watcher(window=300) as watcher:
        watcher.run(once=True)
        assert len(watcher._groups) == 10
    assert watcher.health.folded == 171
    assert sorted(map(int, site.facts("count"))) == [1] * 29 + [50, 171]
    assert sum("folded" in alert["alert"]["metadata"] for alert in site.alerts()) == 1


def test_a_plain_table_is_grouped_by_its_own_source_column(site):
    lines = (f"2024-04-19 10:00:00,10.0.0.{n % 2},{n % 7},{n * n % 91}\n" for n in range(400))
    (table := site.folder / "flows.csv").write_text("Time,Src IP,Dst Port,Size\n" + "".join(lines))
    model = train_files(Inputs([table]), Settings.of(benign_only=True)).model
    replace(model, thresholds=Model.load(site.model).thresholds).save(site.folder / "table.qae")
    site.once(table, model=site.folder / "table.qae", window=300)
    assert sorted(alert["src_ip"] for alert in site.alerts()) == ["10.0.0.0", "10.0.0.1"]
    assert site.facts("count") == ["200", "200"]
    assert site.alerts()[0]["timestamp"].startswith("2024-04-19T10:00:00")
    assert site.alerts()[0]["dest_port"] in range(7)


def test_allow_lists(site):
    allowed = [row(source="10.1.2.3"), row(source="fd00::7"), row(dest="192.0.2.1"), row(port=8001)]
    others = [row(dest="10.1.2.3"), row(source="-"), row(port=0, proto="icmp"), row(port="-")]
    site.add(site.zeek.header + b"".join(allowed + others))
    allow = AllowList.parse(["10.1.0.0/16, FD00::/8"], ["192.0.2.1"], ["0", "8000-8080"])
    assert site.once(allow=allow).allowed == 4
    assert sorted(site.facts("line")) == ["13", "14", "15", "16"]


@pytest.mark.parametrize("lists", [(["10.0.0/8"],), ((), (), ["70000"]), ((), (), ["9-1"])])
def test_a_wrong_allow_list_is_refused(lists):
    with pytest.raises(InputError, match="expected"):
        AllowList.parse(*lists)


@pytest.mark.parametrize("width", [80, 200])
def test_log_text_stays_text(site, width):
    site.add(site.zeek.header + row(source="\x1b[2J[red]x:smile:\u202e\x7f", dest="[/b]\x9b"))
    site.once()
    assert site.output.read_text().replace("\n", "").isprintable()
    console = Console(file=(screen := io.StringIO()), width=width)
    Table(Live(console=console)).alerts(site.alerts())
    assert screen.getvalue().replace("\n", "").isprintable()
    assert r"\x1b[2J[red]x:smile:\u202e" in screen.getvalue()
    assert r"[/b]\x9b:23 tcp" in screen.getvalue()
