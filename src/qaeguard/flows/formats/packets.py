"""The framing of pcap and pcapng files. NFStream says nothing when it cannot follow it."""

import mmap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from struct import Struct, pack, unpack_from

_PCAPNG = bytes.fromhex("0a0d0d0a")
CAPTURE_MAGICS = (*map(bytes.fromhex, ("d4c3b2a1", "a1b2c3d4", "4d3cb2a1", "a1b23c4d")), _PCAPNG)
_PCAP_HEADER, _PACKET_HEADER = 24, 16
_INTERFACE_BLOCK, _PACKET_BLOCK = 1, 6
_ALL_PACKET_BLOCKS = (2, 3, _PACKET_BLOCK)
_SNAP_LENGTH = 1 << 18

ETHERNET, SLL2 = 1, 276
# The bytes before the IP header, for each type of link that has a fixed number of them.
LINK_HEADERS = {0: 4, ETHERNET: 14, 9: 4, 12: 0, 50: 4, 101: 0, 104: 4, 113: 16, SLL2: 20}
LINK_HEADERS |= {228: 0, 229: 0}
_ETHERTYPE_AT = {ETHERNET: 12, 113: 14, SLL2: 0}
_LINK_NAMES = {
    **{0: "loopback", ETHERNET: "Ethernet", 101: "raw IP", 105: "IEEE 802.11", 113: "Linux SLL"},
    **{117: "pflog", 127: "IEEE 802.11 with radiotap", 187: "Bluetooth", 189: "USB", 220: "USB"},
    **{195: "IEEE 802.15.4", 230: "IEEE 802.15.4", 201: "Bluetooth", 227: "CAN", 239: "NFLOG"},
    **{251: "Bluetooth LE", 256: "Bluetooth LE", SLL2: "Linux SLL2"},
}


@dataclass(frozen=True)
class Capture:
    """What a capture's framing says.

    Attributes:
        links: The types of its interfaces' links.
        packets: The number of whole packets.
        broken: The bytes from the first cut or misframed packet to the end.
    """

    links: frozenset[int]
    packets: int
    broken: int

    @property
    def link_names(self) -> str:
        """The link types, for messages."""
        named = (
            f"{n} ({_LINK_NAMES[n]})" if n in _LINK_NAMES else str(n) for n in sorted(self.links)
        )
        return " and ".join(named)


def _mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _byte_order(data: mmap.mmap) -> str:
    return ">" if data[0] == 0xA1 or data[:4] + data[8:9] == _PCAPNG + b"\x1a" else "<"


def _records(data: mmap.mmap) -> Iterator[tuple[int, int]]:
    """Give where each whole packet of pcap, or block of pcapng, starts and ends."""
    size, order = len(data), _byte_order(data)
    if data[:4] == _PCAPNG:  # A block's length counts its header too.
        start, header, least, length = 0, 0, 12, Struct(order + "4xI")
    else:
        start, header, least, length = _PCAP_HEADER, _PACKET_HEADER, 16, Struct(order + "8xI")
    while start + length.size <= size:
        step = header + length.unpack_from(data, start)[0]
        if not least <= step <= size - start:
            return
        yield start, start + step
        start += step


def inspect(path: Path) -> Capture:
    """Walk through a capture."""
    with _mapped(path) as data:
        order, links, packets, end = _byte_order(data), set(), 0, 0
        if data[:4] == _PCAPNG:
            for start, end in _records(data):  # noqa: B007
                kind, link = unpack_from(order + "I4xH", data, start)
                packets += kind in _ALL_PACKET_BLOCKS
                if kind == _INTERFACE_BLOCK:
                    links.add(link)
        elif len(data) >= _PCAP_HEADER:
            links.add(unpack_from(order + "20xI", data)[0] & 0xFFFF)
            end = _PCAP_HEADER
            for _, end in _records(data):  # noqa: B007
                packets += 1
        return Capture(frozenset(links), packets, len(data) - end)


def _on_ethernet(frame: bytes, link: int) -> bytes:
    if link == ETHERNET:
        return frame
    packet = frame[LINK_HEADERS[link] :]
    if link in _ETHERTYPE_AT:
        return bytes(12) + frame[_ETHERTYPE_AT[link] :][:2] + packet
    return bytes(12) + (b"\x86\xdd" if packet[:1] >= b"\x60" else b"\x08\x00") + packet


def write_as_ethernet(path: Path, target: Path) -> None:
    """Copy a capture's whole packets, each with Ethernet's header in place of its link's own."""
    with _mapped(path) as data, target.open("wb") as file:
        file.writelines((_pcapng_on_ethernet if data[:4] == _PCAPNG else _pcap_on_ethernet)(data))


def _lengths_and_frame(data: mmap.mmap, at: int, link: int, order: str) -> bytes:
    """Convert a packet's two lengths, which both formats put right before it, and the packet."""
    captured, original = unpack_from(order + "II", data, at)
    frame = _on_ethernet(data[at + 8 : at + 8 + captured], link)
    original = max(original + len(frame) - captured, 0) & 0xFFFF_FFFF
    return pack(order + "II", len(frame), original) + frame


def _pcap_on_ethernet(data: mmap.mmap) -> Iterator[bytes]:
    order = _byte_order(data)
    link = unpack_from(order + "20xI", data)[0] & 0xFFFF
    yield data[:16] + pack(order + "II", _SNAP_LENGTH, ETHERNET)
    for start, _ in _records(data):
        yield data[start : start + 8] + _lengths_and_frame(data, start + 8, link, order)


def _pcapng_on_ethernet(data: mmap.mmap) -> Iterator[bytes]:
    order = _byte_order(data)
    links: list[int] = []
    for start, end in _records(data):
        kind, interface = unpack_from(order + "I4xI", data, start)
        body = data[start + 8 : end - 4]
        if data[start : start + 4] == _PCAPNG:  # A new section numbers its interfaces anew.
            links = []
        elif kind == _INTERFACE_BLOCK:
            links.append(unpack_from(order + "8xH", data, start)[0])
            body = pack(order + "H2xI", ETHERNET, _SNAP_LENGTH) + body[8:]
        elif kind == _PACKET_BLOCK and interface < len(links) and len(body) >= 20:
            body = body[:12] + _lengths_and_frame(data, start + 20, links[interface], order)
            body += bytes(-len(body) % 4)
        length = pack(order + "I", len(body) + 12)
        yield data[start : start + 4] + length + body + length
