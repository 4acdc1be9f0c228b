"""Random appends, rotations and kills."""

import gzip
import os
import random
import shutil
import signal
import time
from collections import Counter
from types import SimpleNamespace

import polars as pl
import pytest

from qaeguard.hosts.config import Config
from qaeguard.hosts.home import Home
from qaeguard.jobs.hunting import hunt_files
from qaeguard.jobs.inputs import Inputs
from qaeguard.jobs.scoring import score_files
from qaeguard.model.model import Model
from qaeguard.monitor import history
from qaeguard.monitor.alerts import files
from qaeguard.monitor.state import State
from qaeguard.monitor.tail import follower
from qaeguard.monitor.watched import Watched


class Sensor:
    """Writes a log in pieces that cut lines anywhere, and rotates it in every way."""

    def __init__(self, site, seed, piece=70):
        self.piece = piece
        self.site, self.random, self.pending, self.turn = site, random.Random(seed), b"", 0
        site.write(1)

    def act(self):
        self.random.choices([self.append, self.rotate, self.compress], [6, 2, 1])[0]()

    def append(self):
        if not self.site.log.exists():
            self.pending += self.site.zeek.header
        self.pending += self.site.rows(self.random.choice([0, 1, 5, self.piece]))
        cut = self.random.randint(0, len(self.pending))
        self.site.add(self.pending[:cut])
        self.pending = self.pending[cut:]

    def flush(self):
        if self.pending:
            self.site.add(self.pending)
        self.pending = b""

    def rotate(self):
        self.flush()
        log, self.turn = self.site.log, self.turn + 1
        if not log.exists():
            return
        if self.random.random() < 0.5:
            log.rename(f"{log}.{self.turn}")
        else:
            shutil.copy(log, f"{log}.{self.turn}")
            os.truncate(log, 0)
            self.pending = self.random.choice([b"", self.site.zeek.header])

    def compress(self):
        for old in sorted(self.site.log.parent.glob("conn.log.*[0-9]"))[:1]:
            dated = old.parents[1] / "2024-04-19" / f"conn{old.suffix}.log.gz"
            dated.parent.mkdir(exist_ok=True)
            target = self.random.choice([dated, old.with_name(f"{old.name}.gz")])
            target.write_bytes(gzip.compress(old.read_bytes()))
            old.unlink()


class Killed(BaseException):
    """Ends a watcher with nothing saved or flushed."""


def run_with_faults(site, monkeypatch, seed, piece=70, whole=False, **options):
    sensor = Sensor(site, seed, piece)
    chance, store, append = sensor.random.random, State.store, files.append
    tearing = random.Random(seed)  # Alerts are written on another thread.

    def dying_store(state, changes):
        store(state, changes)
        if chance() < 0.05:
            raise Killed

    def torn_append(path, lines, *, again=False):
        size = path.stat().st_size
        append(path, lines, again=again)
        if lines and tearing.random() < 0.1:
            os.truncate(path, tearing.randint(size, path.stat().st_size))
            raise Killed

    site.once(**options)
    with monkeypatch.context() as patch:
        patch.setattr(State, "store", dying_store)
        patch.setattr(files, "append", torn_append)
        patch.setattr(follower, "BATCH", 40 * piece)
        patch.setattr(follower, "_SCAN_EVERY", 0)
        patch.setattr(history, "MIN_JOURNAL", 20_000)
        patch.setattr(history, "_PART", 1 << 12)
        for _ in range(8):
            with pytest.raises(Killed), site.watcher(**options) as watcher:
                for _ in range(8):
                    sensor.act()
                    for _ in range(sensor.random.randint(0, 3)):
                        watcher.step()
                raise Killed
            for _ in range(sensor.random.randint(0, 6)):
                sensor.act()
    sensor.flush()
    site.write(len(site.zeek.rows) - site.written if whole else 0)
    site.once(**options)


def check_scores(site):
    whole, scores = site.folder / "whole.log", site.folder / "scores.parquet"
    whole.write_bytes(site.zeek.header + b"".join(site.zeek.rows[: site.written]))
    score_files(Model.load(site.model), Inputs([whole]), scores)
    expected = pl.read_parquet(scores).select("flow_id", "score").rows()
    found = zip(site.facts("sensor_flow_id"), map(float, site.facts("score")), strict=True)
    assert sorted(found) == sorted(expected)
    assert len({score for _, score in expected}) > 10


@pytest.mark.parametrize("seed", range(8))
def test_every_flow_is_scored_once_as_score_scores_it(site, monkeypatch, seed):
    run_with_faults(site, monkeypatch, seed)
    check_scores(site)


@pytest.mark.parametrize("seed", range(8, 11))
def test_no_count_is_lost_or_doubled(site, monkeypatch, seed):
    run_with_faults(site, monkeypatch, seed, window=2)
    final = dict(zip(site.facts("id"), map(int, site.facts("count")), strict=True))
    hosts = dict(zip(site.facts("id"), (a["src_ip"] for a in site.alerts()), strict=True))
    counted = Counter()
    for alert, count in final.items():
        counted[hosts[alert]] += count
    assert counted == Counter(r.split(b"\t")[2].decode() for r in site.zeek.rows[: site.written])


def check_incidents(site, path, **options):
    """See that the watcher's incidents and records are those of `hunt`; give the incidents."""
    (whole := site.folder / "whole.log").write_bytes(site.zeek.header + b"".join(site.zeek.rows))
    baseline, model = Inputs(options.get("baseline", ())), options["model"]
    hunted = hunt_files(
        Inputs([whole]), baseline, Home(), Config(), model=model and Model.load(model)
    )
    assert Watched.read(path).findings.to_json() == hunted.to_json()
    for incident in hunted.incidents:
        records = [r[1:] for r in site.incidents("id", "update", "status") if r[0] == incident.id]
        assert [int(update) for update, _ in records] == list(range(len(records)))
        assert records[0][1] == "opened"
        assert (records[-1][1] == "ended") != incident.open
    assert len(set(site.incidents("id"))) == len(hunted.incidents) > 0
    return hunted.incidents


@pytest.mark.parametrize("seed", range(2))
def test_kills_and_rotations_change_no_incident(site, monkeypatch, seed):
    options = {"model": site.model, "window": None, "state": site.folder / "state.db"}
    run_with_faults(site, monkeypatch, seed, whole=True, **options)
    check_incidents(site, options["state"], **options)


@pytest.mark.parametrize("number", range(1, 1 + int(os.environ.get("INFECTED_LOGS", "1"))))
def test_a_real_site_gives_hunts_incidents_in_few_records(site, data, monkeypatch, number):
    folder = data / "hosts" / "site"
    text = gzip.decompress((folder / f"infected-{number}.conn.log.gz").read_bytes())
    lines = text.splitlines(keepends=True)
    rows = [line for line in lines if not line.startswith(b"#")]
    site.zeek = SimpleNamespace(header=b"".join(lines[: lines.index(rows[0])]), rows=rows)
    options = {"model": None, "window": None, "state": site.folder / "state.db"}
    options["baseline"] = [str(folder / "baseline.conn.log.gz")]
    run_with_faults(site, monkeypatch, number, len(rows) // 20, whole=True, **options)
    incidents = check_incidents(site, options["state"], **options)
    print(f"{len(incidents)} incidents in {len(site.records())} records")
    assert len(site.records()) <= 4 * len(incidents)


def test_a_real_process_survives_sigkill_and_stops_on_sigterm(site):
    sensor = Sensor(site, 0)
    for number in (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM):
        sensor.flush()
        site.write(1)
        process = site.start(site.log, "--alerts", site.output, "--window", "0")
        site.wait_for(site.written)
        for _ in range(25):
            sensor.act()
            time.sleep(sensor.random.random() / 50)
        if number == signal.SIGTERM:
            sensor.flush()
            site.wait_for(site.written)
        process.send_signal(number)
        errors = process.communicate()[1].decode()
    assert process.returncode == 0
    assert " scored, 0 rejected." in errors.splitlines()[-1]
    check_scores(site)
