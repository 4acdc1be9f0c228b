"""The framing of pcap and pcapng files. NFStream stops at a broken packet without a word."""

from pathlib import Path
from struct import Struct

_PCAPNG = bytes.fromhex("0a0d0d0a")
CAPTURE_MAGICS = (*map(bytes.fromhex, ("d4c3b2a1", "a1b2c3d4", "4d3cb2a1", "a1b23c4d")), _PCAPNG)


def broken_bytes(path: Path) -> int:
    """Return the bytes from a capture's first cut or misframed packet to its end."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(12)
        if head.startswith(_PCAPNG):  # A block's length counts its header too.
            start, header, least = 0, 0, 12
            length = Struct(">4xI" if head[8:9] == b"\x1a" else "<4xI")
        else:
            start, header, least = 24, 16, 16
            length = Struct(">8xI" if head[0] == 0xA1 else "<8xI")
        while start + length.size <= size:
            file.seek(start)
            step = header + length.unpack(file.read(length.size))[0]
            if not least <= step <= size - start:
                break
            start += step
    return size - start if start <= size else size
