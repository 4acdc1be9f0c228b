import io
import json
import logging
import subprocess
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import polars as pl
import pytest

from qaeguard.flows import synthetic_traffic, write_zeek
from qaeguard.hosts.destinations import Destinations
from qaeguard.jobs.inputs import Inputs
from qaeguard.jobs.training import train_files
from qaeguard.model.settings import Settings
from qaeguard.monitor.alerts import eve
from qaeguard.monitor.settings import Watch
from qaeguard.monitor.watcher import Watcher


@pytest.fixture(scope="session")
def zeek():
    """The header and the rows of a synthetic log, as bytes."""
    flows = synthetic_traffic(4000, seed=5, labelled=False)
    ended = flows.sort(pl.col("ts") + pl.col("duration").fill_null(0))  # As Zeek logs them.
    write_zeek(ended, text := io.BytesIO())
    lines = text.getvalue().splitlines(keepends=True)
    rows = [line for line in lines if not line.startswith(b"#")]
    return SimpleNamespace(header=b"".join(lines[: -len(rows)]), rows=rows)


def wary(model):
    return replace(model, thresholds=replace(model.thresholds, novel=1e-7, spread=40.0))


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Model files: `usual` is trained on benign flows, and `wary` finds every flow novel."""
    folder = tmp_path_factory.mktemp("models")
    write_zeek(synthetic_traffic(6000, seed=1, attack_share=0), folder / "conn.log")
    settings = Settings.of(benign_only=True)
    model = train_files(Inputs([folder / "conn.log"]), settings).model
    model.save(folder / "usual.qae")
    wary(model).save(folder / "wary.qae")
    return SimpleNamespace(usual=folder / "usual.qae", wary=folder / "wary.qae")


class Site:
    """A sensor's folder, an alert file, and watchers that by default give each flow an alert."""

    def __init__(self, folder, zeek, model):
        self.folder, self.zeek, self.model = folder, zeek, model
        self.log, self.output = folder / "logs" / "current" / "conn.log", folder / "alerts.json"
        self.log.parent.mkdir(parents=True)
        self.written, self.processes = 0, []

    def rows(self, count):
        self.written += count
        return b"".join(self.zeek.rows[self.written - count : self.written])

    def add(self, data, path=None):
        with (path or self.log).open("ab") as file:
            file.write(data)

    def write(self, count, path=None):
        path = path or self.log
        fresh = not (path.exists() and path.stat().st_size)
        self.add(self.zeek.header * fresh + self.rows(count), path)

    @staticmethod
    def row(time=1000, source="10.0.0.1", dest="192.0.2.9", port=23, proto="tcp", sport=40000):
        """One unanswered flow."""
        cells = f"{time} C{time}x{port} {source} {sport} {dest} {port} {proto} - - - - S0 - - 0 S"
        return "\t".join([*cells.split(" "), "1", "40", "0", "0", "-\n"]).encode()

    def wary_model_of(self, log):
        """A model of another kind of log that finds every flow novel."""
        model = train_files(Inputs([log]), Settings.of(benign_only=True)).model
        wary(model).save(path := self.folder / "other.qae")
        return path

    def watcher(self, *paths, syslog=None, webhook=None, **options):
        places = Destinations(options.pop("alerts", self.output), syslog, webhook)
        options = {"model": self.model, "window": 0, "destinations": places} | options
        return Watcher(Watch(paths=[str(path) for path in paths or [self.log]], **options))

    def once(self, *paths, **options):
        with self.watcher(*paths, **options) as watcher:
            watcher.run(once=True)
        return watcher.health

    def settle(self, watcher):
        """Let a running watcher see what has changed."""
        watcher.sources.scan()
        while watcher.step():
            pass
        watcher.outbox.drain()
        watcher.step()

    def records(self):
        text = self.output.read_text() if self.output.exists() else ""
        return [json.loads(line) for line in text.split("\n")[:-1]]

    def alerts(self):
        """The records of the flow model's alarms that joined no incident."""
        return [record for record in self.records() if not eve.fact(record, "status")]

    def facts(self, name):
        return [eve.fact(alert, name) for alert in self.alerts()]

    def incidents(self, *names):
        """Some metadata of each record of an incident."""
        records = [record for record in self.records() if eve.fact(record, "status")]
        return [tuple(eve.fact(record, name) for name in names) for record in records]

    def check_each_once(self):
        ids = [row.split(b"\t")[1].decode() for row in self.zeek.rows[: self.written]]
        assert sorted(self.facts("sensor_flow_id")) == sorted(ids)

    def start(self, *arguments, **streams):
        command = [sys.executable, "-m", "qaeguard", "watch", self.model, *arguments]
        streams = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE) | streams
        self.processes.append(subprocess.Popen(command, **streams))
        return self.processes[-1]

    def wait_for(self, alerts):
        deadline = time.monotonic() + 120
        while len(self.alerts()) < alerts:
            assert time.monotonic() < deadline
            assert self.processes[-1].poll() is None, self.processes[-1].communicate()
            time.sleep(0.02)


@pytest.fixture
def site(tmp_path, zeek, models, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setattr("platformdirs.user_state_path", lambda name: tmp_path / "state" / name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setattr("platformdirs.user_config_path", lambda name: tmp_path / "config" / name)
    site = Site(tmp_path, zeek, models.wary)
    yield site
    for process in site.processes:
        with process:
            process.kill()


@pytest.fixture
def said(caplog, monkeypatch):
    """The log's messages, whatever the command line has done to the logger."""
    monkeypatch.setattr(logging.getLogger("qaeguard"), "propagate", True)
    caplog.set_level(logging.INFO, "qaeguard")
    return caplog
