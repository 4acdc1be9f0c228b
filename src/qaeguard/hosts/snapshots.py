"""A hunter's memory as a stream: a line of JSON, the bytes of its arrays, and a CRC-32 of both.

It holds no pickle, and neither writing nor reading it copies a table. The records of `records` and
`accumulation`, the sizes of their tables and `table.mix` are the format. A change to any of them
needs a new version, and a migration in `load`.
"""

import json
import zlib
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import IO, Any

import numpy as np

from qaeguard.errors import InputError
from qaeguard.hosts.context import Context
from qaeguard.hosts.incidents import Incident
from qaeguard.hosts.ledger import Ledger
from qaeguard.hosts.table import Table

VERSION = 1
_PIECE = 1 << 20  # The bytes that are written or read at a time.


def _parts(context: Context, ledger: Ledger) -> dict[str, Table | np.ndarray]:
    return context.memory._asdict() | ledger.book._asdict()


def _layouts(parts: dict[str, Table | np.ndarray]) -> dict[str, str]:
    arrays = {name: part.rows if isinstance(part, Table) else part for name, part in parts.items()}
    return {name: f"{array.shape} {array.dtype.descr}" for name, array in arrays.items()}


def _pieces(array: np.ndarray) -> Iterator[memoryview]:
    content = array.reshape(-1).view(np.uint8).data
    return (content[at : at + _PIECE] for at in range(0, len(content), _PIECE))


def _content(parts: dict[str, Table | np.ndarray], lengths: dict[str, int]) -> Iterator[memoryview]:
    """Yield the rows in use. A table's are followed by their places in its index, and entries."""
    for name, part in parts.items():
        if isinstance(part, Table):
            places = np.flatnonzero(part.entries["row"]).astype(np.uint32)
            for array in (part.rows[1 : 1 + lengths[name]], places, part.entries.take(places)):
                yield from _pieces(array)
        else:
            yield from _pieces(part[: lengths[name]])


def save(stream: IO[bytes], context: Context, ledger: Ledger, extra: dict[str, Any]) -> None:
    """Write the rows in use of every table, and some `extra` JSON values."""
    parts = _parts(context, ledger)
    lengths = {n: int(p.used[0]) if isinstance(p, Table) else len(p) for n, p in parts.items()}
    lengths |= {"timelines": 1 + lengths["hosts"], "incidents": int(ledger.book.state["slots"][0])}
    document = {
        "version": VERSION,
        "layouts": _layouts(parts),
        "lengths": lengths,
        "past": [asdict(incident) for incident in ledger.past],
        "dropped": ledger.dropped,
        "extra": extra,
    }
    line = f"{json.dumps(document)}\n".encode()
    stream.write(line)
    checksum = zlib.crc32(line)
    for piece in _content(parts, lengths):
        stream.write(piece)
        checksum = zlib.crc32(piece, checksum)
    stream.write(checksum.to_bytes(4))


def load(
    stream: IO[bytes], context: Context, ledger: Ledger, take: Callable[[dict[str, Any]], None]
) -> None:
    """Fill a new context and ledger, and let `take` have the extra values."""
    try:
        line = stream.readline()
        document = json.loads(line)
        if document["version"] <= VERSION:
            checksum = _fill(stream, _parts(context, ledger), document, zlib.crc32(line))
            if stream.read(4) != checksum.to_bytes(4):
                raise ValueError("the checksum is wrong")
            _fill_ledger(ledger, document)
            take(document["extra"])
            return
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        raise InputError(f"the saved baselines and incidents are damaged ({error})") from error
    raise InputError("the baselines and incidents were saved by a newer qaeguard; upgrade")


def _fill(
    stream: IO[bytes], parts: dict[str, Table | np.ndarray], document: dict[str, Any], checksum: int
) -> int:
    """Read what `_content` gave, and return the checksum with it."""

    def read(array: np.ndarray) -> np.ndarray:
        nonlocal checksum
        for piece in _pieces(array):
            piece[:] = stream.read(len(piece))  # Too few bytes are a ValueError.
            checksum = zlib.crc32(piece, checksum)
        return array

    if document["layouts"] != _layouts(parts):
        raise ValueError("the tables have another layout")
    for name, part in parts.items():
        length = document["lengths"][name]
        if not isinstance(part, Table):
            read(part[:length])
            continue
        part.used[0] = length = len(read(part.rows[1 : 1 + length]))
        places = read(np.empty(length, np.uint32))
        entries = read(np.empty(length, part.entries.dtype))
        part.entries.reshape(-1)[places] = entries
        # Kernels check no bounds.
        if (
            entries["row"].max(initial=0) > length
            or np.count_nonzero(part.entries["row"]) != length
        ):
            raise ValueError(f"a row of the {name} is out of range")
    return checksum


def _fill_ledger(ledger: Ledger, document: dict[str, Any]) -> None:
    slots, room = ledger.book.state["slots"][0], len(ledger.book.incidents)
    places = ledger.book.cases.rows["slot"][: 1 + ledger.book.cases.used[0]]
    in_use = np.count_nonzero(ledger.book.incidents["serial"][:slots])
    counted = ledger.book.state["open"][0] == in_use < room
    if not (counted and 0 <= slots <= room and places.min() >= 0 and places.max() < room):
        raise ValueError("an incident is out of range")
    for fields in document["past"]:
        lists = {name: tuple(fields[name]) for name in ("peers", "ports")}
        ledger.past.append(Incident(**fields | lists))
    ledger.dropped = document["dropped"]
