"""IP addresses as two 64-bit words. An IPv4 address is mapped into IPv6, as ::ffff:a.b.c.d."""

import socket
from collections.abc import Iterable, Sequence
from ipaddress import IPv6Address

import numpy as np
import polars as pl

from qaeguard.quantum.jit import kernel, routine

MAPPED = 0xFFFF << 32
INVALID = (1 << 64) - 1  # In both words, for text that is no address.
_DOT, _ZERO = ord("."), ord("0")


@kernel
def _parse_ipv4(text: np.ndarray, lengths: np.ndarray, out: np.ndarray) -> None:
    """Read dotted quads that follow each other in `text`; any other text becomes `INVALID`."""
    end = 0
    for row in range(len(lengths)):
        start, end = end, end + lengths[row]
        address = octet = digits = dots = 0
        valid = True
        for at in range(start, end):
            character = int(text[np.uint64(at)])
            if character == _DOT:
                valid &= (digits > 0) & (octet < 256)
                address, octet, digits, dots = address << 8 | octet, 0, 0, dots + 1
            else:
                valid &= (character >= _ZERO) & (character <= _ZERO + 9) & (digits < 3)
                octet, digits = 10 * octet + character - _ZERO, digits + 1
        if valid and dots == 3 and digits > 0 and octet < 256:
            out[row, 0], out[row, 1] = 0, MAPPED | address << 8 | octet
        else:
            out[row, 0] = out[row, 1] = INVALID


def _parse_ipv6(text: str) -> bytes:
    try:
        return socket.inet_pton(socket.AF_INET6, text.strip("[]").partition("%")[0])
    except OSError, ValueError:
        return b"\xff" * 16


def parse(texts: pl.Series) -> np.ndarray:
    """Return the words (rows, 2) of addresses."""
    texts = texts.fill_null("")
    words = np.empty((len(texts), 2), np.uint64)
    joined = texts.str.join("").cast(pl.Binary).item()
    lengths = texts.str.len_bytes().to_numpy(writable=True)
    _parse_ipv4(np.frombuffer(joined, np.uint8), lengths, words)
    if len(rows := np.flatnonzero(words[:, 0])):
        others = texts.gather(rows)
        distinct = others.unique().sort()
        packed = np.frombuffer(b"".join(map(_parse_ipv6, distinct)), ">u8").reshape(-1, 2)
        words[rows] = packed[distinct.search_sorted(others).to_numpy()]
    return words


def text_of(words: Sequence[int] | np.ndarray) -> str:
    """Write one address as sensors do."""
    high, low = int(words[0]), int(words[1])
    if high == 0 and low >> 32 == MAPPED >> 32:
        return socket.inet_ntoa((low - MAPPED).to_bytes(4))
    return str(IPv6Address(high << 64 | low))


def texts_of(words: np.ndarray) -> pl.Series:
    """Write addresses (rows, 2), each distinct one only once."""
    frame = pl.DataFrame({"high": words[:, 0], "low": words[:, 1]})
    distinct = frame.unique()
    rows: Iterable[tuple[int, ...]] = distinct.rows()
    named = distinct.with_columns(text=pl.Series([text_of(row) for row in rows], dtype=pl.String))
    return frame.join(named, on=["high", "low"], maintain_order="left")["text"]


@routine
def is_ipv4(words: np.ndarray) -> bool:
    """Tell whether an address is a mapped one."""
    return words[0] == 0 and words[1] >> np.uint64(32) == MAPPED >> 32


@routine
def network_of(words: np.ndarray) -> np.uint64:
    """Return the /16 of an IPv4 address or the /32 of an IPv6 one: roughly, who runs it."""
    return words[1] >> np.uint64(16) if is_ipv4(words) else words[0] >> np.uint64(32)
