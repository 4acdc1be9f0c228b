"""NFStream in a process of its own, and the links that it cannot read."""

import os
import signal
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal
from sensors import RAW, SLL2, UDP, Connection, frame, write_capture

from qaeguard import errors
from qaeguard.errors import InputError
from qaeguard.flows import read
from qaeguard.flows.formats.captures import Meter

TRAFFIC = [Connection(1.7e9 + n, "10.0.0.1", "10.0.0.2", 40_000 + n, 53, UDP) for n in range(4)]


@pytest.fixture(scope="module")
def nfstream():
    if errors.find_spec("nfstream") is None:
        pytest.skip("NFStream is not installed")


def mixed_pcapng(path):
    """Write the traffic from two interfaces, one of them tcpdump's `any`."""

    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    blocks = [block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))]
    blocks += [block(1, struct.pack("<H2xI", link, 65_535)) for link in (RAW, SLL2)]
    for moment, forward, packet in (p for connection in TRAFFIC for p in connection.packets()):
        data, stamp = frame(packet, SLL2 if forward else RAW), divmod(round(moment * 1e6), 2**32)
        blocks.append(block(6, struct.pack("<5I", forward, *stamp, len(data), len(data)) + data))
    path.write_bytes(b"".join(blocks))
    return path


def test_other_links_give_the_same_connections_and_leave_the_caller_alone(
    nfstream, tmp_path, monkeypatch
):
    paths = [write_capture(TRAFFIC, tmp_path / str(link), link) for link in (1, SLL2, RAW)]
    cpus = os.sched_getaffinity(0)
    monkeypatch.delattr(os, "fork")
    flows = read(*paths, mixed_pcapng(tmp_path / "mixed"))
    assert os.sched_getaffinity(0) == cpus
    assert flows.connections.rows() == flows.connections.head(4).rows() * 4
    assert_frame_equal(flows.features[4:8], flows.features[:4])


def test_packets_without_flows_are_an_error_that_names_the_link(nfstream, tmp_path):
    with pytest.raises(InputError, match=r"8 packets but gives no flows.*195 \(IEEE 802.15.4\)"):
        read(write_capture(TRAFFIC, tmp_path / "zigbee.pcap", 195))


def children(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for task in tasks for child in task.read_text().split()]


def metering(pid):
    """Wait until a process has started its NFStream, and that has started a meter."""
    for _ in range(3000):
        for worker in children(pid):
            command = Path(f"/proc/{worker}/cmdline").read_bytes()
            for meter in children(worker) if b"meter.py" in command else ():
                if Path(f"/proc/{meter}/cmdline").read_bytes() == command:
                    time.sleep(0.05)  # A child that only waits for its exec looks the same.
                    if meter in children(worker):
                        return worker, meter
        time.sleep(0.02)
    pytest.fail("no meter started")


@pytest.fixture(scope="module")
def long_capture(tmp_path_factory):
    path = write_capture(TRAFFIC, tmp_path_factory.mktemp("long") / "long.pcap")
    data = path.read_bytes()
    path.write_bytes(data + data[24:] * 40_000)
    return path


@pytest.mark.parametrize("victim", [0, 1], ids=["NFStream", "its meter"])
def test_a_killed_process_is_an_error(victim, nfstream, long_capture):
    threading.Thread(target=lambda: os.kill(metering(os.getpid())[victim], signal.SIGKILL)).start()
    meter = Meter()
    with pytest.raises(InputError, match="NFStream died while it read long"):
        list(meter.batches("long", long_capture, ethernet=True))
    meter.close()


def test_ctrl_c_stops_the_run_and_its_meter(nfstream, long_capture):
    program = "import sys; from qaeguard.flows import read; print(len(read(sys.argv[1])))"
    line = [sys.executable, "-c", program, long_capture]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(line, start_new_session=True, **pipes) as run:
        worker, _ = metering(run.pid)
        os.killpg(run.pid, signal.SIGINT)
        assert (run.stdout.read(), run.wait()) == (b"", -signal.SIGINT)
    assert not Path(f"/proc/{worker}").exists()


@pytest.mark.parametrize(("module", "name"), [("nfstream", "NFStream"), ("onnxruntime", "ONNX")])
def test_a_library_without_a_build_for_python_315_says_so(module, name, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda _: None)
    monkeypatch.setattr(sys, "version_info", (3, 15, 0))
    with pytest.raises(
        InputError, match=f"needs {name}.* no build for Python 3.15. Use Python 3.14"
    ):
        errors.require(module, extra="extra", purpose="This")
