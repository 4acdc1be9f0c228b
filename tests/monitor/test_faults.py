"""Random appends, rotations and kills."""

import gzip
import os
import random
import shutil
import signal
import time
from collections import Counter

import polars as pl
import pytest

from qaeguard.jobs.inputs import Inputs
from qaeguard.jobs.scoring import score_files
from qaeguard.model.model import Model
from qaeguard.monitor.alerts import sink
from qaeguard.monitor.state import State
from qaeguard.monitor.tail import follower


class Sensor:
    """Writes a log in pieces that cut lines anywhere, and rotates it in every way."""

    def __init__(self, site, seed):
        self.site, self.random, self.pending, self.turn = site, random.Random(seed), b"", 0
        site.write(1)

    def act(self):
        self.random.choices([self.append, self.rotate, self.compress], [6, 2, 1])[0]()

    def append(self):
        if not self.site.log.exists():
            self.pending += self.site.zeek.header
        self.pending += self.site.rows(self.random.choice([0, 1, 5, 70]))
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


def run_with_faults(site, monkeypatch, seed, **options):
    sensor = Sensor(site, seed)
    chance, commit, append = sensor.random.random, State.commit, sink.append

    def dying_commit(state, changes):
        if chance() < 0.1:
            raise Killed
        commit(state, changes)

    def torn_append(path, lines, *, again=False):
        size = path.stat().st_size
        append(path, lines, again=again)
        if lines and chance() < 0.1:
            os.truncate(path, sensor.random.randint(size, path.stat().st_size))
            raise Killed

    site.once(**options)
    with monkeypatch.context() as patch:
        patch.setattr(State, "commit", dying_commit)
        patch.setattr(sink, "append", torn_append)
        patch.setattr(follower, "BATCH", 3000)
        patch.setattr(follower, "_SCAN_EVERY", 0)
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
