"""Connections as a packet capture, and that capture as real sensors see it.

    capture = write_capture(connections, folder / "traffic.pcap")
    files = {name: run(capture) for name, run in SENSORS.items()}

Each file can be given to `qaeguard.read` or to any command.
"""

import os
import shutil
import signal
import socket
import struct
import subprocess
import time
from dataclasses import dataclass
from importlib.util import find_spec
from ipaddress import ip_address
from operator import itemgetter
from pathlib import Path

import pytest

ICMP, TCP, UDP, ICMP6 = 1, 6, 17, 58
FIN, SYN, PSH, ACK = 1, 2, 8, 16
ETHERNET, RAW, SLL2 = 1, 101, 276
ARGUS_FIELDS = "stime dur proto saddr sport daddr dport spkts dpkts sbytes dbytes state"
_ECHO_REPLY = {8: 0, 128: 129}
_MSS = 1400


@dataclass(frozen=True)
class Connection:
    """What the source and the destination said to each other.

    `sent` and `received` are bytes of payload. With `received=None` nothing answers, so TCP is
    one SYN. ICMP has its type and code as `icmp`. The packets are spread evenly over `duration`;
    keep them under a minute apart, or sensors time the connection out.
    """

    time: float
    src_ip: str
    dest_ip: str
    src_port: int = 0
    dest_port: int = 0
    proto: int = TCP
    sent: int = 100
    received: int | None = 100
    duration: float = 0.1
    icmp: tuple[int, int] = (8, 0)

    def packets(self):
        """Give each packet's time, whether the source sent it, and its bytes from the IP header."""
        segments = list({TCP: self._tcp, UDP: self._udp}.get(self.proto, self._icmp)())
        step = self.duration / max(len(segments) - 1, 1)
        return [
            (self.time + place * step, forward, self._ip(forward, segment))
            for place, (forward, segment) in enumerate(segments)
        ]

    def _ports(self, forward):
        return (self.src_port, self.dest_port)[:: 1 if forward else -1]

    def _payloads(self):
        for forward, size in ((True, self.sent), (False, self.received or 0)):
            for start in range(0, size, _MSS):
                yield forward, min(size - start, _MSS)

    def _tcp(self):
        steps = [(True, SYN, 0)]
        if self.received is not None:
            steps += [(False, SYN | ACK, 0), (True, ACK, 0)]
            steps += [(forward, PSH | ACK, size) for forward, size in self._payloads()]
            steps += [(True, FIN | ACK, 0), (False, FIN | ACK, 0), (True, ACK, 0)]
        sequence = {True: 1000, False: 5000}
        for forward, flags, size in steps:
            numbers = sequence[forward], sequence[not forward] if flags & ACK else 0
            header = struct.pack(">HHIIBBH4x", *self._ports(forward), *numbers, 80, flags, 65_535)
            yield forward, header + bytes(size)
            sequence[forward] += size + bool(flags & (SYN | FIN))

    def _udp(self):
        for forward, size in self._payloads():
            yield forward, struct.pack(">HHH2x", *self._ports(forward), 8 + size) + bytes(size)

    def _icmp(self):
        kind, code = self.icmp
        for forward, size in self._payloads():
            header = struct.pack(">BB2xHH", kind if forward else _ECHO_REPLY[kind], code, 0x3EC5, 1)
            yield forward, header + bytes(size)

    def _ip(self, forward, segment):
        ends = [ip_address(self.src_ip).packed, ip_address(self.dest_ip).packed]
        addresses = b"".join(ends if forward else ends[::-1])
        if len(addresses) == 32:
            return struct.pack(">B3xHBB", 0x60, len(segment), self.proto, 64) + addresses + segment
        header = struct.pack(">BxH4xBB2x", 0x45, 20 + len(segment), 64, self.proto)
        return header + addresses + segment


def frame(packet, link=ETHERNET):
    """Put a link's header before an IP packet."""
    ethertype = b"\x86\xdd" if packet[0] >> 4 == 6 else b"\x08\x00"
    if link == SLL2:
        return ethertype + struct.pack(">2xIHBB8x", 2, 1, 0, 6) + packet
    return bytes.fromhex("020000000001020000000002") + ethertype + packet if link == 1 else packet


def write_capture(connections, path, link=ETHERNET):
    """Write the connections' packets, in order of time, as a pcap file; give its path."""
    packets = sorted(
        (p for connection in connections for p in connection.packets()), key=itemgetter(0)
    )
    with Path(path).open("wb") as file:
        file.write(struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 65_535, link))
        for moment, _, packet in packets:
            data = frame(packet, link)
            seconds = divmod(round(moment * 1e6), 1_000_000)
            file.write(struct.pack("<4I", *seconds, len(data), len(data)) + data)
    return Path(path)


def _program(name):
    """Give a program's path. Without it the test is skipped, except in CI."""
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def _run(name, *words, output=None):
    line = [_program(name), *map(str, words)]
    done = subprocess.run(line, capture_output=True, check=True, env=os.environ | {"TZ": "UTC"})
    if output:
        output.write_bytes(done.stdout)
    return output


def through_nfstream(capture):
    """Give the capture itself, which qaeguard meters with NFStream."""
    if find_spec("nfstream") is None:
        pytest.skip("NFStream is not installed")
    return capture


def through_argus(capture):
    """Give the CSV that Argus and its client `ra` make of a capture."""
    records = capture.with_suffix(".argus")
    records.unlink(missing_ok=True)
    # -X ignores the system's settings, and -S keeps a long connection in one record.
    _run("argus", "-X", "-S", 86_400, "-r", capture, "-w", records)
    words = ["-X", "-r", records, "-u", "-n", "-L", 0, "-p", 6, "-c", ",", "-s"]
    return _run("ra", *words, *ARGUS_FIELDS.split(), output=capture.with_suffix(".argus.csv"))


def collect_netflow(capture):
    """Give the nfcapd file of the IPFIX that softflowd exports, over loopback, for a capture."""
    folder = capture.with_suffix(".nfcapd")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    words = ["-b", "127.0.0.1", "-p", port, "-w", folder, "-t", 86_400, "-B", 4_000_000]
    line = [_program("nfcapd"), *map(str, words)]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as collector:
        try:
            _wait_until(lambda: any(folder.iterdir()) and _unread(port) == 0)
            words = ["-d", "-r", capture, "-n", f"127.0.0.1:{port}", "-v", 10, "-A", "milli", "-6"]
            _run("softflowd", *words, "-m", 1_000_000, "-c", "none", "-p", folder / "pid")
            _wait_until(lambda: _unread(port) == 0)
        finally:
            _stop(collector)
    return folder


def _unread(port):
    """Give the bytes that wait at a UDP port of loopback, or None if nothing listens there."""
    for row in map(str.split, Path("/proc/net/udp").read_text().splitlines()):
        if row[1] == f"0100007F:{port:04X}":
            return int(row[4].split(":")[1], 16)
    return None


def _wait_until(ready):
    deadline = time.monotonic() + 30
    while not ready():
        assert time.monotonic() < deadline, "nfcapd does not answer"
        time.sleep(0.02)


def _stop(collector):
    """Repeat the signal, since nfcapd misses one that comes just before it waits for a packet."""

    def stopped():
        collector.send_signal(signal.SIGTERM)
        return collector.poll() is not None

    _wait_until(stopped)


def through_nfdump(capture, form="json"):
    """Give what softflowd and nfdump make of a capture, as "json" or "csv"."""
    output = capture.with_suffix(f".nfdump.{form}")
    return _run("nfdump", "-R", collect_netflow(capture), "-o", form, output=output)


SENSORS = {"nfstream": through_nfstream, "argus": through_argus, "netflow": through_nfdump}
