import gzip
import hashlib
import http.server
import logging
import threading
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qaeguard.errors import InputError
from qaeguard.study import datasets
from qaeguard.study.datasets import Download, Table, load

BOT_IOT, IOT_23, KDD_99 = (replace(source, downloads=()) for source in datasets.SOURCES)


@pytest.fixture
def server(tmp_path, write_capture, monkeypatch):
    """A publisher on this machine, with one capture: its address and its hash."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    capture = write_capture(tmp_path / "served" / "capture")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=capture.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        digest = hashlib.sha256(capture.read_bytes()).hexdigest()
        yield f"http://127.0.0.1:{httpd.server_port}/capture", digest
        httpd.shutdown()


@pytest.fixture(autouse=True)
def messages(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("qaeguard"), "propagate", True)
    caplog.set_level(logging.INFO, "qaeguard")


def fetching(*downloads):
    return replace(IOT_23, downloads=tuple(Download(*download) for download in downloads))


def size(dataset):
    return len(dataset.train.labels), len(dataset.test.labels)


def test_downloads_happen_only_on_request_and_once(server, tmp_path, caplog):
    source, folder = fetching(("a.conn.log.labeled", *server)), tmp_path / "data"
    assert load(source, folder) is None
    first, second = (load(source, folder, download=True) for _ in range(2))
    assert size(first) == (320, 80)
    assert first.digest == second.digest
    assert caplog.text.count("Downloading") == 1


def test_a_failed_download_leaves_no_file_and_stops_no_other(server, tmp_path, caplog):
    url, _ = server
    source = fetching(
        ("a.conn.log.labeled", url, "0" * 64),
        ("b.conn.log.labeled", f"{url}-absent"),
        ("c.conn.log.labeled", url),
    )
    assert size(load(source, tmp_path / "data", download=True)) == (320, 80)
    assert [path.name for path in (tmp_path / "data/iot23").iterdir()] == ["c.conn.log.labeled"]
    assert "SHA256" in caplog.text
    assert "404" in caplog.text


def test_the_users_own_copy_is_not_doubled_by_a_download(server, tmp_path, write_capture):
    write_capture(tmp_path / "data/Capture-1/bro/conn.log.labeled")
    source = fetching(("a.conn.log.labeled", *server))
    assert size(load(source, tmp_path / "data", download=True)) == (320, 80)


def test_the_digest_follows_the_rows_and_not_their_place(tmp_path, write_capture):
    digests = []
    for folder, seed in (("a", 0), ("b", 0), ("c", 1)):
        write_capture(tmp_path / folder / "conn.log.labeled", seed=seed)
        digests.append(load(IOT_23, tmp_path / folder).digest)
    assert digests[0] == digests[1] != digests[2]


def test_a_large_class_is_sampled_and_counted(tmp_path, write_capture, monkeypatch, caplog):
    monkeypatch.setattr(datasets, "MAX_CLASS_ROWS", 100)
    for seed in range(3):
        write_capture(tmp_path / f"{seed}/conn.log.labeled", seed=seed)
    assert size(load(IOT_23, tmp_path)) == (160, 40)
    assert "kept 200 of 1,200 rows" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [({"labelled": False}, "has no labels"), ({"attack_share": 0}, "rows of each class")],
)
def test_unusable_files_are_named(tmp_path, write_capture, options, message):
    write_capture(tmp_path / "conn.log.labeled", **options)
    with pytest.raises(InputError, match=message):
        load(IOT_23, tmp_path)


def test_the_publishers_kdd_file_is_split_without_shared_rows(data, tmp_path):
    with gzip.open(data / "kdd99/kddcup.data_10_percent.gz") as stream:
        lines = stream.readlines(2_000_000)
    (tmp_path / "kddcup.data_10_percent").write_bytes(b"".join(lines))
    dataset = load(KDD_99, tmp_path)
    assert sum(size(dataset)) == len(set(lines)) < len(lines)
    assert not set(dataset.train.features.rows()) & set(dataset.test.features.rows())


def test_a_folders_own_split_is_used_as_it_is(data):
    assert size(load(BOT_IOT, data)) == (28_712, 7_178)


@given(st.integers(3, 300), st.integers(3, 300), st.integers(20, 700), st.integers(0, 9))
def test_samples_are_stratified_and_keep_both_classes(benign, attacks, rows, seed):
    labels = np.repeat([0, 1], [benign, attacks])
    sample = Table(pl.DataFrame({"row": range(len(labels))}), labels).sample(rows, seed)
    assert sample.features["row"].n_unique() == len(sample.labels) == min(rows, len(labels))
    assert np.bincount(sample.labels, minlength=2).min() >= 3
    assert abs(sample.labels.sum() - labels.mean() * len(sample.labels)) <= 3
