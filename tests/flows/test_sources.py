import bz2
import gzip
import io
import lzma
import pickle
import sys
import tarfile
import tracemalloc
import zipfile
from compression import zstd

import pytest
from polars.testing import assert_frame_equal

from qaeguard.errors import InputError
from qaeguard.flows import ReadOptions, concat, read, scan, total_size
from qaeguard.flows.formats import frames
from qaeguard.flows.io import sources, splitter


def zipped(data):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("day/conn.log.gz", gzip.compress(data))
        archive.writestr("__MACOSX/._conn.log", b"\0\1")
    return stream.getvalue()


def tarred(data, mode="w:gz", others=()):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=mode) as archive:
        for name, content in [*others, ("./day/conn.log", data)]:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


PACKERS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "joined gzip": lambda data: gzip.compress(data[:999]) + gzip.compress(data[999:]),
    "zstd": lambda data: zstd.compress(data[:999]) + zstd.compress(data[999:]),
    "zip": zipped,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "tar.gz": tarred,
    "tar of xz": lambda data: tarred(lzma.compress(data), "w"),
}


@pytest.mark.parametrize(
    ("packer", "form"),
    [
        *((packer, "zeek") for packer in PACKERS),
        *((p, "parquet") for p in ("plain", "gzip", "zip")),
    ],
)
def test_packed_files_and_pipes_are_read_in_parts(packer, form, save, zeek, traffic, monkeypatch):
    clean = read(save(zeek, "conn.log"))
    monkeypatch.setattr(sources, "BLOCK", 3000)
    monkeypatch.setattr(frames, "_CELLS_PER_PART", 300)
    parquet = io.BytesIO()
    traffic.write_parquet(parquet)
    path = save(PACKERS[packer](zeek.encode() if form == "zeek" else parquet.getvalue()))
    chunks = pickle.loads(pickle.dumps(list(scan([path], ReadOptions()))))
    assert_frame_equal(concat(chunk.parse() for chunk in chunks).features, clean.features)
    assert 0.3 * total_size([path]) < sum(chunk.size for chunk in chunks) <= total_size([path])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert_frame_equal(read("-").features, clean.features)


@pytest.mark.parametrize("packer", ["gzip", "zstd", "zip", "bzip2", "xz", "tar.gz"])
def test_a_cut_archive_is_an_error(packer, save, zeek):
    with pytest.raises(InputError, match=r"flows\.csv"):
        read(save(PACKERS[packer](zeek.encode())[:-30]))


def test_other_logs_in_a_folder_are_skipped_aloud(save, load, zeek, zeek_json, tmp_path):
    save(gzip.compress(zeek.encode()), "day/conn.00:00:00-01:00:00.log.gz")
    save(zeek_json, "day/conn.log")
    save("Connections, 5\nPorts, 2\n", "day/conn-summary.log")
    save('{"ts":1.0,"peer":"zeek","gaps":0}\n', "day/capture_loss.log")
    save("name,size\nx,1\n", "README.txt")
    dns = save("#separator \\x09\n#path\tdns\n#fields\tts\tquery\n1.0\tx\n", "day/dns.log")
    flows = load(tmp_path)
    assert (len(flows), len(flows.tally.notes)) == (120, 4)
    assert "dns.log" in flows.tally.notes[-1]
    assert len(load(tmp_path / "**" / "conn.*")) == 120
    with pytest.raises(InputError, match="not a conn log"):
        load(dns)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.log: no such file"):
        read(tmp_path / "absent.log")


def test_labelled_and_unlabelled_files_do_not_mix(save):
    with pytest.raises(InputError, match=r"1\.csv has labels, but .*2\.csv has none"):
        read(save("a,label\n1,0\n", "1.csv"), save("a,b\n1,0\n", "2.csv"))


def test_a_tar_of_a_days_logs_gives_its_flows_and_names_the_rest(save, load, zeek):
    flows = load(save(tarred(zeek.encode(), "w:bz2", [("README", b"a,b\n1,2\n")]), "day.tbz"))
    assert (len(flows), len(flows.tally.notes)) == (60, 1)
    assert flows.identity["file"][0].endswith("day.tbz/day/conn.log")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_utf16_with_its_mark_is_read(encoding, pack, save):
    path = save(pack("\ufeffsize,device\r\n1,Caméra\r\n".encode(encoding)))
    assert read(path).features.rows() == [(1, "Caméra")]


def test_a_file_packed_over_and_over_is_refused(save, zeek):
    data = zeek.encode()
    for _ in range(sources.MAX_LAYERS + 2):
        data = gzip.compress(data)
    with pytest.raises(InputError, match="packed more than"):
        read(save(data))


@pytest.mark.parametrize("where", [0, 8, 40])
def test_a_bomb_of_blank_lines_takes_little_memory(where, save, zeek, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK", 1 << 18)
    lines, blank = zeek.encode().splitlines(keepends=True), 20_000_000
    path = save(zstd.compress(b"".join([*lines[:where], b"\n" * blank, *lines[where:]])))
    monkeypatch.setattr(splitter, "_MAX_CELLS", 100_000)
    tracemalloc.start()
    chunks = list(scan([path], ReadOptions()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < blank / 4
    assert max(chunk.load.lines for chunk in chunks) * 23 <= 100_000
    assert concat(chunk.parse() for chunk in chunks).identity["line"][-1] == 68 + blank


def test_archives_that_would_be_unpacked_without_bound_are_refused(tmp_path):
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("n" * 1_000_000))
    with pytest.raises(InputError, match="a header has over 64 KiB"):
        read(tmp_path / "a.tar.gz")
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("conn.log", "\n" * 1000)
    with pytest.raises(InputError, match="rare method"):
        read(tmp_path / "a.zip")


def test_the_path_never_decides_the_format(save):
    row = '{"timestamp": 1700000000, "event_type": "login", "ts": 1, "size": 3}\n'
    assert len(read(save(row * 3, "events/seven.log"))) == 3


@pytest.mark.parametrize("form", ["tsv", "json"])
def test_interim_logs_of_open_connections_are_not_counted(
    form, save, load, zeek, zeek_json, tmp_path
):
    for log in ("conn", "conn_long", "open_conn"):
        text = zeek.replace("#path\tconn", f"#path\t{log}") if form == "tsv" else zeek_json
        save(text, f"{log}.log")
    for flows in (load(tmp_path), load(*sorted(tmp_path.iterdir()))):
        assert (len(flows), len(flows.tally.notes)) == (60, 2)
    interim = zeek.replace("#path\tconn", "#path\tconn_long")
    assert len(load(save(zeek + interim + zeek))) == 120
