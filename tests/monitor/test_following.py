import gzip
import json
import os
import shutil
from contextlib import ExitStack

import polars as pl
import pytest

from qaeguard.errors import InputError
from qaeguard.monitor.tail import follower


def pack(path, target=None):
    target = target or path.with_name(path.name + ".gz")
    target.parent.mkdir(exist_ok=True)
    target.write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


def rename(log, n):
    log.rename(f"{log}.{n}")


def copy_truncate(log, n):
    shutil.copy(log, f"{log}.{n}")
    os.truncate(log, 0)


def rename_and_gzip(log, n):
    pack(log.rename(f"{log}-2024041{n}"))


def zeek_archive(log, n):
    pack(log, log.parents[1] / "2024-04-19" / f"conn.0{n}:00:00-0{n + 1}:00:00.log.gz")


ROTATIONS = [rename, copy_truncate, rename_and_gzip, zeek_archive]


@pytest.mark.parametrize("rows", [2, 100])
@pytest.mark.parametrize("glob", [False, True])
@pytest.mark.parametrize("rotate", ROTATIONS)
def test_rows_just_before_a_rotation_are_scored_once(site, said, rotate, glob, rows):
    site.write(rows)
    with site.watcher(f"{site.log}*" if glob else site.log) as watcher:
        for n in (1, 2):
            site.settle(watcher)
            site.write(rows)
            rotate(site.log, n)
            site.write(3 * rows)
        site.settle(watcher)
    site.check_each_once()
    assert "Cannot find" not in said.text


@pytest.mark.parametrize("rows", [2, 100])
@pytest.mark.parametrize("rotate", ROTATIONS)
def test_a_restart_catches_up_from_several_rotations(site, said, rotate, rows):
    site.write(rows)
    site.once()
    for n, count in enumerate((rows, 0, rows), 1):
        site.write(count)
        rotate(site.log, n)
    site.write(rows)
    site.once()
    assert site.once().tally.read == 0
    site.check_each_once()
    assert "Catching up" in said.text
    assert "Cannot find" not in said.text


def test_a_file_renamed_to_anything_is_found(site):
    site.write(5)
    site.once()
    site.write(5)
    site.log.rename(site.log.with_name("yesterday"))
    site.once()
    site.check_each_once()


def test_a_named_archive_folder_is_searched(site):
    old = site.folder / "old"
    site.write(5)
    site.once(archives=[old])
    site.write(5)
    pack(site.log, old / "conn.log.1.gz")
    site.once(archives=[old])
    site.check_each_once()


def test_a_lost_file_is_reported_once(site, said):
    site.write(5)
    site.once()
    site.log.unlink()
    site.write(5)
    site.once()
    site.once()
    assert said.text.count("Cannot find") == 1
    assert "after its line 13" in said.text
    site.check_each_once()


def test_history_is_left_alone_even_when_it_is_compressed_later(site):
    old = site.log.with_name("conn.log.1")
    old.write_bytes(site.zeek.header + b"".join(site.zeek.rows[-200:]))
    site.write(5)
    site.once()
    pack(old, old.with_name("conn.log.2.gz"))
    site.once()
    site.check_each_once()


def test_a_missing_path_is_waited_for(site):
    shutil.rmtree(site.log.parent)
    with site.watcher() as watcher:
        site.settle(watcher)
        site.log.parent.mkdir()
        site.write(5)
        site.settle(watcher)
    site.check_each_once()


def test_a_single_pass_refuses_a_missing_path_every_time(site):
    for _ in range(2):
        with pytest.raises(InputError, match="no such file"):
            site.once()


def test_half_a_line_waits_across_a_restart(site, said):
    site.write(3)
    row = site.rows(1)
    site.add(row[:70])
    assert site.once().tally.read == 3
    assert "unfinished line" in said.text
    site.add(row[70:])
    assert site.once().tally.rejected == 0
    site.check_each_once()


def test_a_renamed_file_is_read_on_and_its_last_line_comes_once_it_is_quiet(site, monkeypatch):
    site.write(3)
    with site.watcher() as watcher:
        site.settle(watcher)
        old = site.log.rename(f"{site.log}.1")
        site.write(3)
        site.settle(watcher)
        site.add(site.rows(2)[:-1], old)
        site.settle(watcher)
        assert len(site.alerts()) == 7
        monkeypatch.setattr(follower, "LINGER", -1)
        site.settle(watcher)
        assert len(watcher.sources.logs.tails) == 1
    site.check_each_once()


def reordered(text):
    rows = [line.split(b"\t") for line in text.splitlines()]
    for row in rows:
        if len(row) > 20:
            row[-4], row[-3] = row[-3], row[-4]
    return b"".join(b"\t".join(row) + b"\n" for row in rows)


def test_a_changed_header_holds_across_a_restart_and_a_truncation(site):
    rows = b"".join(site.zeek.rows[:20])
    site.add(site.zeek.header + rows + reordered(site.zeek.header))
    site.once()
    site.add(reordered(rows))
    site.once()
    copy_truncate(site.log, 1)
    site.add(reordered(rows))
    site.once()
    scores = site.facts("score")
    assert scores[:20] == scores[20:40] == scores[40:]


def test_a_log_replaced_by_a_longer_copy_goes_on(site):
    site.write(5)
    with site.watcher() as watcher:
        site.settle(watcher)
        draft = site.folder / "draft"
        draft.write_bytes(site.log.read_bytes() + site.rows(5))
        draft.replace(site.log)
        site.settle(watcher)
    site.check_each_once()


def test_an_archive_still_being_written_is_read_when_whole(site, said):
    site.write(5)
    site.once()
    site.write(100)
    packed, archive = gzip.compress(site.log.read_bytes()), site.log.with_name("conn.log.1.gz")
    site.log.unlink()
    archive.write_bytes(packed[:-20])
    site.once()
    assert "left for the next run" in said.text
    archive.write_bytes(packed)
    site.once()
    site.check_each_once()


@pytest.mark.parametrize("how", ["folder", "shell"])
def test_other_logs_are_passed_over(site, how):
    dns = site.log.with_name("dns.log")
    dns.write_text("#separator \\x09\n#fields\tts\tuid\tquery\n1.0\tC1\texample.org\n")
    site.write(5)
    site.once(*([site.log.parent] if how == "folder" else [site.log, dns]))
    site.check_each_once()
    with pytest.raises(InputError, match="not a conn log"):
        site.once(dns)


def test_a_table_without_addresses_in_a_folder_is_passed_over(site, said):
    site.log.with_name("stock.csv").write_text("item,count\nlock,3\ncamera,5\n")
    site.write(5)
    assert site.once(site.log.parent, model=None, window=None).tally.kept == 5
    assert "stock.csv" in said.text


def test_more_files_than_may_be_open_take_turns(site, monkeypatch):
    monkeypatch.setattr(follower, "MAX_OPEN", 2)
    for name in "abcde":
        site.write(3, site.log.with_name(f"{name}.log"))
    site.once(site.log.with_name("*.log"))
    site.check_each_once()


def test_a_damaged_line_is_reported_once(site, said):
    site.write(2)
    site.add(b"1.0\tCbroken\n")
    site.write(2)
    assert site.once().summary().startswith("5 rows read, 4 scored, 1 rejected.")
    site.once()
    assert said.text.count("conn.log, line 11:") == 1
    site.check_each_once()


def test_json_logs_give_the_same_scores(site):
    site.write(10)
    site.once()
    names = site.zeek.header.decode().split("#fields\t")[1].split("\n")[0].split("\t")
    other = site.folder / "conn.json"
    for row in site.zeek.rows[:10]:
        cells = zip(names, row.decode().split(), strict=True)
        site.add(json.dumps({k: v for k, v in cells if v != "-"}).encode() + b"\n", other)
    site.once(other)
    assert site.facts("score")[:10] == site.facts("score")[10:]


def test_a_crash_while_catching_up_on_old_archives_loses_nothing(site, monkeypatch):
    site.write(5)
    site.once()
    for n in (1, 2):
        site.write(5)
        zeek_archive(site.log, n)
    later = follower.time.time() + 5 * 86_400
    monkeypatch.setattr(follower.time, "time", lambda: later)
    with site.watcher() as watcher:
        while len(site.alerts()) < 10 or watcher.sources.logs.queued:
            watcher.sources.scan()
            if watcher.sources.logs.queued:
                watcher.step()
                watcher.outbox.drain()
        watcher._save([])
    site.once()
    site.check_each_once()


def test_a_file_that_cannot_be_followed_is_sent_to_score(site):
    pl.DataFrame({"size": range(9000)}).write_parquet(site.log)
    with pytest.raises(InputError, match="qaeguard hunt or score"):
        site.once()


@pytest.mark.parametrize("running", [False, True])
@pytest.mark.parametrize("packed", [False, True])
def test_copy_truncate_under_a_writer_that_does_not_append(site, said, running, packed):
    """Such a writer goes on at its old offset, after as many zeros as the log had bytes."""
    with site.log.open("wb", buffering=0) as writer, ExitStack() as stack:
        writer.write(site.zeek.header + site.rows(300))
        watcher = stack.enter_context(site.watcher()) if running else None
        for n in (1, 2, 3):
            site.settle(watcher) if watcher else site.once()
            writer.write(site.rows(100))
            copy_truncate(site.log, n)
            if packed:
                pack(site.log.with_name(f"conn.log.{n}"))
            writer.write(site.rows(100))
        health = site.settle(watcher) or watcher.health if watcher else site.once()
    assert site.log.read_bytes().startswith(bytes(20_000))
    assert health.tally.rejected == 0
    assert "Cannot find" not in said.text
    site.check_each_once()


def test_copy_truncate_in_the_middle_of_a_line_loses_only_that_line(site):
    torn = site.zeek.rows[-1]
    site.write(100)
    site.add(torn[:60])
    site.once()
    copy_truncate(site.log, 1)
    site.add(torn[60:] + site.rows(100))
    assert site.once().tally.rejected == 1
    site.check_each_once()


@pytest.mark.parametrize("watched", ["logs/current/conn.log", "spool/*/conn.log"])
@pytest.mark.parametrize(
    "archive",
    [
        "logs/2024-04-19/conn.0{hour}:00:00-0{end}:00:00-{logger}.log.gz",
        "spool/log-queue/conn__2024-04-19-0{hour}-00-00__2024-04-19-0{end}-00-00__"
        "log_suffix={logger}__.log",
    ],
)
def test_zeeks_several_loggers_rotated_while_the_watcher_is_down(site, archive, watched):
    logs = [site.folder / "spool" / logger / "conn.log" for logger in ("logger-1", "logger-2")]
    for log in logs:
        log.parent.mkdir(parents=True)
    site.log.parent.rmdir()
    site.log.parent.symlink_to(logs[0].parent)
    site.write(50, logs[0])
    site.once(site.folder / watched)
    for hour in range(3):
        for log in logs:
            site.write(50, log)
            target = site.folder / archive.format(hour=hour, end=hour + 1, logger=log.parent.name)
            target.parent.mkdir(exist_ok=True)
            pack(log, target) if target.suffix == ".gz" else log.rename(target)
    for log in logs if "*" in watched else logs[:1]:
        site.write(50, log)
    site.once(site.folder / watched)
    site.check_each_once()


def test_rotated_files_are_read_in_the_order_of_their_flows(site):
    site.write(5)
    site.once()
    for n in (1, 2, 3):
        site.write(80)
        rename(site.log, n)
    site.write(5)
    for n in (2, 1):  # Compressing makes the oldest file the newest.
        pack(site.log.with_name(f"conn.log.{n}"))
    site.once()
    order = [
        site.facts("sensor_flow_id").index(r.split()[1].decode()) for r in site.zeek.rows[:250]
    ]
    assert max(order[:85]) < min(order[85:165]) <= max(order[85:165]) < min(order[165:245])
    assert max(order[:245]) < min(order[245:])
