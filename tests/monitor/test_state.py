import gzip
import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from qaeguard.errors import InputError
from qaeguard.hosts.judge import Judge
from qaeguard.monitor.migrations import VERSION
from qaeguard.monitor.watched import Watched

HERE = Path(__file__).parent


@pytest.fixture
def path(site):
    return site.folder / "state.db"


def execute(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def test_two_watchers_never_share_a_state(site):
    site.write(1)
    for _ in range(2):  # A new state, then one that exists.
        with site.watcher(), pytest.raises(InputError, match="in use by another watcher"):
            site.watcher()
    with site.watcher() as one, site.watcher(alerts=site.folder / "other.json") as two:
        assert one.state.path != two.state.path


def test_only_the_owner_can_read_the_state(site, path):
    path.touch(0o644)
    site.write(5)
    with site.watcher(state=path) as watcher:
        site.settle(watcher)
        modes = [file.stat().st_mode & 0o777 for file in site.folder.glob("state.db*")]
    assert modes == [0o600] * 4


def test_a_newer_state_or_another_file_is_refused_and_left_alone(site, path):
    site.write(1)
    site.once(state=path)
    execute(path, f"PRAGMA user_version = {VERSION + 1}")
    with pytest.raises(InputError, match="upgrade qaeguard"):
        site.watcher(state=path)
    path.write_text(text := "my notes\n" * 100)
    with pytest.raises(InputError, match="not a state file"):
        site.watcher(state=path)
    assert path.read_text() == text


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE state SET value = '{' WHERE kind = 'log'",
        "UPDATE state SET value = replace(value, 'consumed\": ', 'consumed\": 1')",
        "UPDATE state SET value = '[]' WHERE kind = 'history'",
        "UPDATE state SET value = x'ff00' WHERE kind = 'follower'",
        "UPDATE queues SET content = substr(content, 2)",
        "DELETE FROM queues",
        "DROP TABLE queues",
    ],
)
def test_a_damaged_value_gets_a_message(site, path, damage):
    site.write(5)
    site.once(state=path)
    execute(path, damage)
    with pytest.raises(InputError, match=r"state\.db is damaged"):
        site.once(state=path)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("log", "'{'"),
        ("log", "'[]'"),
        ("log", "replace(value, '391', '\"x\"')"),
        ("log", "replace(value, '\"header\"', '\"heeder\"')"),
        ("follower", "'\"x\"'"),
        ("group", "replace(value, '1700000002.0', 'null')"),
        ("alerts", "'[7]'"),
    ],
)
def test_a_damaged_value_of_version_1_gets_a_message(site, path, kind, value):
    change = f"UPDATE state SET value = {value} WHERE kind = '{kind}'"
    execute(path, (HERE / "state-v1.sql").read_text() + change)
    shutil.copy(HERE / "state-v1.conn.txt", site.log)
    with pytest.raises(InputError, match=r"state\.db is damaged"):
        site.once(state=path)


@pytest.mark.parametrize(("window", "counts"), [(300, ["1", "3"]), (None, ["1", "2"])])
def test_a_version_1_state_opens_whole(site, path, window, counts):
    """It is two flows into the log, with one alarm not yet reported and one alert unwritten."""
    execute(path, (HERE / "state-v1.sql").read_text())
    shutil.copy(HERE / "state-v1.conn.txt", site.log)
    with pytest.raises(InputError, match="no incidents yet"):
        Watched.read(path)
    assert site.once(state=path, window=window).tally.read == 1
    assert site.facts("id") == ["856d097c923b836718b7"] * 2
    assert site.facts("count") == counts


def test_a_version_1_position_after_zeros_is_kept(site, path):
    execute(path, (HERE / "state-v1.sql").read_text())
    rows = (HERE / "state-v1.conn.txt").read_bytes().splitlines(keepends=True)[2:]
    site.log.write_bytes(bytes(9000) + b"".join(rows))
    with closing(sqlite3.connect(path)) as database, database:
        (text,) = database.execute("SELECT value FROM state WHERE kind = 'log'").fetchone()
        saved, read = json.loads(text), bytes(9000) + rows[0] + rows[1]
        saved |= {"path": os.fspath(site.log), "head": "\0" * 8192, "mark": read[-256:].decode()}
        saved["splitter"]["consumed"] = len(read)
        database.execute("UPDATE state SET value = ? WHERE kind = 'log'", [json.dumps(saved)])
    assert site.once(state=path).tally.read == 1


def test_a_version_2_state_opens_whole(site, path, monkeypatch):
    """Every later release must open it, so never replace it.

    Its snapshot has one host's incident. Its watcher was killed with a rule and another host's
    flows in the journal, and with that host's alert unwritten.
    """
    # A flow model raised both. The shipped one, which a release may change, adds nothing here.
    monkeypatch.setattr(Judge, "_flagged", lambda judge, batch: (np.empty(0, int),) * 3)
    path.write_bytes(gzip.decompress((HERE / "state-v2.db.gz").read_bytes()))
    site.log.write_bytes((HERE / "state-v2.conn.txt").read_bytes() + site.row(1_700_000_099))
    assert site.once(state=path, model=None, window=None).tally.read == 1
    assert [record["src_ip"] for record in site.records()] == ["10.0.0.2"]
    findings = Watched.read(path).findings
    assert findings.flows == 13
    assert {i.host: i.accepted for i in findings.incidents} == {"10.0.0.1": True, "10.0.0.2": False}
