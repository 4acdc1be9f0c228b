"""Finds the logs that name hosts and peers, beside or among the flows, and reads them."""

import csv
import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path

from qaeguard.errors import InputError
from qaeguard.flows.io.sources import STDIN, expand, open_sources
from qaeguard.hosts.home import Home
from qaeguard.hosts.hunter import Hunter
from qaeguard.hosts.units import count_text

log = logging.getLogger("qaeguard")

NAME_LOGS = ("dns", "ssl", "dhcp")
_LOG_NAME = re.compile(rf"(.*[._-]|)(conn|{'|'.join(NAME_LOGS)})([._-].*|)")
_DATES_AND_ENDINGS = re.compile(r"log|json|[ct]sv|gz|zst|[\W\d_]")
_LONGEST_LINE = 1 << 20
# What the first block of a file holds if it is one of those logs, in TSV or in JSON.
_NAMING = (
    b"\tanswers",
    b"\tserver_name",
    b"\tassigned_",
    b'"qtype"',
    b'"server_name"',
    b'"msg_types"',
)
# The header of one that zeek-cut or a spreadsheet saved as a table, and its separator.
_TABLE_HEADER = re.compile(rb'^(?:\xef\xbb\xbf)?"?ts"?([\t,;|])', re.MULTILINE | re.IGNORECASE)
_MIXING = (b'"event_type"', b'"_path"')  # Any kind of record may follow.
_FLOWS = (b"conn_state", b'"event_type"')
_LINKING = (b"orig_l2_addr",)


def _kind_and_family(name: str) -> tuple[str, tuple[str, str]] | None:
    """Split a Zeek log's name into its kind, and what the logs of one sensor have in common."""
    if not (found := _LOG_NAME.fullmatch(name.lower())):
        return None
    return found[2], (found[1], _DATES_AND_ENDINGS.sub("", found[3]))


def _kind(file: str) -> str | None:
    parts = _kind_and_family(Path(file).name)
    return parts[0] if parts else None


def logs_beside(*paths: str | os.PathLike[str]) -> list[Path]:
    """Return the DNS, TLS and DHCP logs in the folders of some conn logs, rotated ones too.

    Beside `site.conn.log`, they are named like `site.dns.log` or `site.dhcp.00:00-01:00.log.gz`.
    """
    families: dict[Path, set[tuple[str, str]]] = {}
    for path in map(Path, paths):
        if (parts := _kind_and_family(path.name)) and parts[0] == "conn":
            families.setdefault(path.parent, set()).add(parts[1])
    return [
        path
        for folder, wanted in families.items()
        for path in sorted(folder.glob("*"))
        if (parts := _kind_and_family(path.name))
        and parts[0] in NAME_LOGS
        and parts[1] in wanted
        and path.is_file()
    ]


def _whole_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for block in blocks:
        end = block.rfind(b"\n") + 1
        if end:
            yield rest + block[:end]
        rest = block[end:] if end else (rest + block)[:_LONGEST_LINE]
    yield rest


def _as_zeek(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Yield the whole lines of a log; those of a table, in Zeek's TSV."""
    first = next(pieces)
    if not (header := _TABLE_HEADER.search(first)):
        yield from chain([first], pieces)
        return
    names, _, rest = first[header.end() :].partition(b"\n")
    for piece in chain([b"#fields\tts" + header[1] + names.lower() + b"\n" + rest], pieces):
        rows = csv.reader(piece.decode(errors="replace").split("\n"), delimiter=header[1].decode())
        yield "".join("\t".join(row) + "\n" for row in rows if any(row)).encode()


def _holds(block: bytes, markers: tuple[bytes, ...]) -> bool:
    return any(marker in block for marker in markers)


def _read(name: str, blocks: Iterable[bytes], hunter: Hunter, home: Home) -> None:
    from qaeguard.hosts.namelogs import last_header, read_sightings

    header, damaged = b"", 0
    for lines in _as_zeek(_whole_lines(blocks)):
        sightings, rejected = read_sightings(header + lines, home)
        hunter.name(sightings)
        header, damaged = last_header(lines) or header, damaged + rejected
    if damaged:
        log.warning("Some names are missing: %s has %s.", name, count_text(damaged, "damaged row"))


def _read_file(file: str, markers: tuple[bytes, ...], hunter: Hunter, home: Home) -> bool:
    """Read a file if its start holds a marker. Tell whether it was read and has no flows there."""
    only_names = True
    with closing(open_sources(file, True)) as sources:
        for source in sources:
            head = next(source.blocks, b"")
            is_table = _kind(source.name) in NAME_LOGS and _TABLE_HEADER.search(head) is not None
            if wanted := is_table or _holds(head, markers):
                _read(source.name, chain([head], source.blocks), hunter, home)
            only_names &= wanted and not _holds(head, _FLOWS)
    return only_names


def read_names(hunter: Hunter, paths: Iterable[str | os.PathLike[str]], home: Home) -> set[str]:
    """Give a hunter the names beside and among some flows, ahead of the flows themselves.

    Returns:
        The files that were read for their names alone.
    """
    files = [file for file, _ in expand(paths) if file != STDIN and Path(file).is_file()]
    conn_logs = dict.fromkeys(file for file in files if _kind(file) == "conn")
    others = [
        f for f in dict.fromkeys([*map(str, logs_beside(*files)), *files]) if f not in conn_logs
    ]
    only_names = set()
    # A conn log adds only MACs, and those count only for machines that have a lease.
    for file in chain(others, (file for file in conn_logs if hunter.machines)):
        markers = _LINKING if file in conn_logs else _NAMING + _MIXING + _LINKING
        try:
            if _read_file(file, markers, hunter, home) and _kind(file) in NAME_LOGS:
                only_names.add(file)
        except csv.Error as error:
            log.warning("Some names are missing: %s: %s", file, error)
        except InputError as error:
            if file not in files:  # The reader of flows reports the others.
                log.warning("Some names are missing: %s", error)
    return only_names
