"""Packet captures that are whole, cut or damaged."""

import struct
from importlib.util import find_spec
from itertools import accumulate, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qaeguard.flows.formats.packets import inspect


def packet(port):
    """An Ethernet frame of 44 bytes with a UDP datagram to `port`."""
    ip = struct.pack(">BxH4xBB2x8B", 0x45, 30, 64, 17, 192, 0, 2, 1, 192, 0, 2, 2)
    return bytes(12) + b"\x08\x00" + ip + struct.pack(">HHH4x", 40_000, port, 10)


def pcap(order, packets):
    yield struct.pack(f"{order}IHH8xII", 0xA1B2C3D4, 2, 4, 65_535, 1)
    for data in packets:
        yield struct.pack(f"{order}4I", 1_700_000_000, 0, len(data), len(data)) + data


def pcapng(order, packets):
    def block(kind, body):
        length = struct.pack(f"{order}I", len(body) + 12)
        return struct.pack(f"{order}I", kind) + length + body + length

    yield block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1))
    yield block(1, struct.pack(f"{order}H2xI", 1, 65_535))
    for data in packets:
        yield block(6, struct.pack(f"{order}5I", 0, 400_000, 0, len(data), len(data)) + data)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("records", [pcap, pcapng])
@given(cut=st.integers(4, 400))
def test_the_broken_bytes_are_those_after_the_last_whole_record(
    tmp_path_factory, records, order, cut
):
    pieces, path = list(records(order, map(packet, range(4)))), tmp_path_factory.mktemp("cut") / "c"
    size = path.write_bytes(b"".join(pieces)[:cut])
    ends = accumulate(map(len, pieces), initial=0)
    assert inspect(path).broken == size - max(end for end in ends if end <= size)


def test_a_broken_capture_gives_its_first_flows_and_says_so(tmp_path, load):
    if find_spec("nfstream") is None:
        pytest.skip("NFStream is not installed")
    lost = []
    for records, order, cut in product((pcap, pcapng), "<>", (True, False)):
        *first, last = records(order, map(packet, (53, 123, 161)))
        last = last[:-5] if cut else b"\xff" * len(last)
        (tmp_path / f"{len(lost)}.capture").write_bytes(b"".join([*first, last]))
        lost.append(f"the capture is cut short or damaged in its last {len(last)} bytes")
    flows = load(tmp_path)
    assert flows.features["dest_port"].to_list() == [53, 123] * 8
    assert [damage.reason for damage in flows.tally.damage] == lost
