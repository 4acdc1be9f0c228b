import gzip
import io
import pickle
import sys
import zipfile
from compression import zstd

import pytest
from polars.testing import assert_frame_equal

from qaeguard.errors import InputError
from qaeguard.flows import ReadOptions, concat, read, scan, total_size
from qaeguard.flows.formats import frames
from qaeguard.flows.io import sources


def zipped(data):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("day/conn.log.gz", gzip.compress(data))
        archive.writestr("__MACOSX/._conn.log", b"\0\1")
    return stream.getvalue()


PACKERS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "joined gzip": lambda data: gzip.compress(data[:999]) + gzip.compress(data[999:]),
    "zstd": lambda data: zstd.compress(data[:999]) + zstd.compress(data[999:]),
    "zip": zipped,
}


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("form", ["zeek", "parquet"])
def test_packed_files_and_pipes_are_read_in_parts(packer, form, save, zeek, traffic, monkeypatch):
    clean = read(save(zeek, "conn.log"))
    monkeypatch.setattr(sources, "BLOCK", 1000)
    monkeypatch.setattr(frames, "_CELLS_PER_PART", 300)
    parquet = io.BytesIO()
    traffic.write_parquet(parquet)
    path = save(PACKERS[packer](zeek.encode() if form == "zeek" else parquet.getvalue()))
    chunks = pickle.loads(pickle.dumps(list(scan([path], ReadOptions()))))
    assert_frame_equal(concat(chunk.parse() for chunk in chunks).features, clean.features)
    assert 0.6 * total_size([path]) < sum(chunk.size for chunk in chunks) <= total_size([path])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert_frame_equal(read("-").features, clean.features)


@pytest.mark.parametrize("packer", ["gzip", "zstd", "zip"])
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
