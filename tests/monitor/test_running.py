import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import polars as pl
import pytest

from qaeguard.errors import InputError
from qaeguard.model.model import Model
from qaeguard.monitor.health import AlarmRate
from qaeguard.monitor.metrics import serving

HERE = Path(__file__).parent


def test_standard_input_gives_alerts_on_standard_output(site):
    process = site.start("-", "--window", "0", stdin=subprocess.PIPE)
    output, errors = process.communicate(site.zeek.header + b"oops\n" + site.rows(600)[:-1])
    assert process.returncode == 0
    assert errors.decode().splitlines()[-1].startswith("601 rows read, 600 scored, 1 rejected.")
    site.output.write_bytes(output)
    site.check_each_once()
    assert not (site.folder / "state").exists()


def test_a_replaced_model_is_taken_up_and_a_damaged_one_is_not(site, models, said):
    path = Path(shutil.copy(models.wary, site.folder / "site.qae"))
    with site.watcher(model=path) as watcher:
        for content in (models.wary.read_bytes(), models.usual.read_bytes()[:900]):
            path.write_bytes(content)
            site.write(50)
            site.settle(watcher)
        site.check_each_once()
        assert said.text.count("Keeping the model in use") == 1
        Model.load(models.usual).save(path)
        site.write(50)
        site.settle(watcher)
        assert len(site.alerts()) < 150
        replace(wary := Model.load(models.wary), classes=("no", "yes")).save(path)
        site.write(1)
        site.settle(watcher)
    assert site.facts("model")[0] == wary.digest != site.facts("model")[-1]
    assert site.facts("model")[-1] == Model.load(path).digest


def test_reading_pauses_while_alerts_cannot_be_written(site, said):
    site.write(5)
    with site.watcher() as watcher:
        site.output.unlink()
        site.output.mkdir()
        site.settle(watcher)
        site.write(5)
        site.settle(watcher)
        assert watcher.health.tally.read == 5
        assert "Paused" in watcher.health.status()
        site.output.rmdir()
        site.settle(watcher)
    site.check_each_once()
    assert said.text.count("cannot be written") == 1


def test_unwritten_alerts_outlast_a_stop(site):
    site.write(5)
    with site.watcher() as watcher:
        site.output.unlink()
        site.output.mkdir()
        with pytest.raises(InputError, match="5 alerts could not be written; they are kept"):
            watcher.run(once=True)
    site.output.rmdir()
    site.once()
    site.check_each_once()


def test_the_alert_file_can_be_rotated(site):
    with site.watcher() as watcher:
        for n, rotate in enumerate((lambda p: p.rename(f"{p}.1"), lambda p: os.truncate(p, 0)), 1):
            site.write(n)
            site.settle(watcher)
            assert len(site.alerts()) == n
            rotate(site.output)
        site.write(3)
        site.settle(watcher)
    assert len(site.alerts()) == 3


def test_two_watchers_never_share_a_state(site):
    site.write(1)
    for _ in range(2):  # A new state, then one that exists.
        with site.watcher(), pytest.raises(InputError, match="in use by another watcher"):
            site.watcher()
    with site.watcher() as one, site.watcher(alerts=site.folder / "other.json") as two:
        assert one.state.path != two.state.path


def test_a_newer_or_damaged_state_is_refused_and_left_alone(site):
    site.write(1)
    site.once(state=(path := site.folder / "state.db"))
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="upgrade qaeguard"):
        site.watcher(state=path)
    path.write_text(text := "my notes\n" * 100)
    with pytest.raises(InputError, match="not a state file"):
        site.watcher(state=path)
    assert path.read_text() == text


def test_a_version_1_state_opens_whole(site):
    """It is two flows into the log, with one alarm not yet reported and one alert unwritten."""
    with closing(sqlite3.connect(path := site.folder / "state.db")) as database:
        database.executescript((HERE / "state-v1.sql").read_text())
    shutil.copy(HERE / "state-v1.conn.txt", site.log)
    assert site.once(state=path, window=300).tally.read == 1
    assert site.facts("id") == ["856d097c923b836718b7"] * 2
    assert site.facts("count") == ["1", "3"]


def test_metrics_are_served_on_loopback(site, said):
    site.write(7)
    health = site.once()
    with serving(health, "0") as port:
        assert f"http://127.0.0.1:{port}/metrics" in said.text
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as reply:
            lines = reply.read().decode().splitlines()
        with pytest.raises(InputError, match="cannot serve"), serving(health, str(port)):
            pass
    assert {"qaeguard_flows_scored_total 7.0", "qaeguard_alarm_rate 1.0"} <= set(lines)
    assert 'qaeguard_alarms_total{verdict="novel"} 7.0' in lines
    assert "7 scored" in health.status()
    assert "0 rejected, 7 alerts, alarm rate 100% (budget " in health.status()


@pytest.mark.parametrize(
    ("alarms", "hosts", "advice"), [(12, 12, ""), (500, 1, "a few hosts"), (500, 50, "calibrate")]
)
def test_drift_is_told_from_chance_and_from_a_loud_host(models, alarms, hosts, advice):
    model = Model.load(models.usual)
    rate = AlarmRate(replace(model, thresholds=replace(model.thresholds, false_alarms=0.001)))
    sources = [f"10.0.0.{n % hosts}" for n in range(alarms)]
    rate.add(10_000, pl.DataFrame({"src_ip": sources, "verdict": "novel"}))
    assert rate.value == alarms / 10_000
    assert advice in rate.advice and bool(advice) == bool(rate.advice)
    assert rate.drifted == (advice == "calibrate")
    rate.add(1_000_000, None)
    assert rate.advice == ""
