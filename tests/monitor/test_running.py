import os
import re
import shutil
import signal
import subprocess
import time
import zipfile
from dataclasses import replace
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import polars as pl
import pytest

from qaeguard.errors import InputError
from qaeguard.model.model import Model
from qaeguard.monitor.health import AlarmRate
from qaeguard.monitor.metrics import serving


def test_standard_input_gives_alerts_on_standard_output(site):
    process = site.start("-", "--window", "0", stdin=subprocess.PIPE)
    output, errors = process.communicate(site.zeek.header + b"oops\n" + site.rows(600)[:-1])
    assert process.returncode == 0
    assert errors.decode().splitlines()[-1].startswith("601 rows read, 600 scored, 1 rejected.")
    site.output.write_bytes(output)
    site.check_each_once()
    assert not (site.folder / "state").exists()


def test_a_slow_reader_and_a_signal_lose_and_tear_no_alert(site):
    site.write(600)  # Many times what a pipe holds.
    process = site.start(site.log, "--window", "0", env=os.environ | {"PYTHONUNBUFFERED": "1"})
    output = os.read(process.stdout.fileno(), 100)
    time.sleep(0.1)
    process.send_signal(signal.SIGTERM)
    time.sleep(0.1)
    site.output.write_bytes(output + process.communicate()[0])
    assert process.returncode == 0
    site.check_each_once()


def test_alerts_that_a_closed_pipe_did_not_take_come_in_the_next_run(site, monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    site.write(5)
    state = site.folder / "state.db"
    with os.fdopen(writing, "w") as pipe, pytest.raises(BrokenPipeError):
        monkeypatch.setattr("sys.stdout", pipe)
        site.once(alerts=None, state=state)
    site.once(state=state)
    site.check_each_once()


def test_a_model_with_impossible_numbers_is_not_taken_up(site, said):
    path = Path(shutil.copy(site.model, site.folder / "site.qae"))
    with site.watcher(model=path) as watcher:
        with zipfile.ZipFile(site.model) as good, zipfile.ZipFile(path, "w") as bad:
            for name in good.namelist():
                content = good.read(name)
                if name == "model.json":
                    content, changed = re.subn(rb'"novel": 1e-07', b'"novel": 0.0', content)
                bad.writestr(name, content)
        site.write(20)
        site.settle(watcher)
    assert changed == 1
    assert said.text.count("Keeping the model in use") == 1
    assert set(site.facts("model")) == {Model.load(site.model).digest}
    site.check_each_once()


def test_a_model_of_context_is_refused(site):
    replace(Model.load(site.model), context=True).save(path := site.folder / "context.qae")
    with pytest.raises(InputError, match="trained with --context"):
        site.watcher(model=path)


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


def test_scoring_goes_on_while_alerts_cannot_be_written(site, said):
    site.write(5)
    with site.watcher() as watcher:
        site.output.unlink()
        site.output.mkdir()
        site.settle(watcher)
        site.write(5)
        site.settle(watcher)
        assert watcher.health.tally.read == 10
        assert f"alerts wait for {site.output}" in watcher.health.status()
        site.output.rmdir()
        site.settle(watcher)
    site.check_each_once()
    assert said.text.count("cannot reach") == 1


def test_unwritten_alerts_outlast_a_stop(site):
    site.write(5)
    with site.watcher() as watcher:
        site.output.unlink()
        site.output.mkdir()
        with pytest.raises(InputError, match=r"alerts could not be written to .*; they are kept"):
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
    assert " alerts, alarm rate 100% (budget " in health.status()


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
