"""From paths, folders and globs to streams of decompressed bytes."""

import glob
import io
import os
import sys
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from compression import zstd
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any

from qaeguard.errors import InputError
from qaeguard.flows.records import NotFlowsError

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

BLOCK = 8 << 20
_LINE = 4096  # How far past a block its last line's end is looked for.
MAX_ZIP_MEMBERS = 10_000
STDIN = "-"
ZIP_MAGIC = b"PK\x03\x04"
# For each magic number, a decompressor and how many bytes to give it at a time. The steps keep
# one call's output under 64 MiB even at the format's highest ratio.
_CODECS: dict[bytes, tuple[Callable[[], Any], int]] = {
    b"\x1f\x8b": (lambda: zlib.decompressobj(wbits=31), 16 << 10),
    b"\x28\xb5\x2f\xfd": (zstd.ZstdDecompressor, 2 << 10),
}


@dataclass(frozen=True)
class Source:
    """One file, or one member of a zip archive.

    Attributes:
        name: What messages call it.
        blocks: Its decompressed content.
        position: Gives how many bytes of the file on disk have been read.
        found: Whether it was found in a folder or an archive or by a glob, rather than named.
        path: Where a library can open the same content; None if it is compressed or piped.
    """

    name: str
    blocks: Iterator[bytes]
    position: Callable[[], int]
    found: bool
    path: Path | None = None


def expand(paths: Paths) -> list[tuple[str, bool]]:
    """List the files that `paths` stand for, each with whether it was found rather than named."""
    files = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        name = os.fspath(given)
        path = Path(name).expanduser()
        if name == STDIN or (path.exists() and not path.is_dir()):
            files.append((name if name == STDIN else str(path), False))
            continue
        matches = [str(path)] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
        if not matches:
            raise InputError(f"{name}: no such file or folder")
        inside = {str(file) for match in matches for file in _files_under(Path(match))}
        if not inside:
            raise InputError(f"{name} holds no files")
        files += [(file, True) for file in sorted(inside)]
    if not files:
        raise InputError("no file to read was given")
    return files


def _files_under(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for file in path.rglob("*"):
        if file.is_file() and not _hidden(file.relative_to(path)):
            yield file


def _hidden(path: Path) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in path.parts)


def total_size(paths: Paths) -> int | None:
    """Give the bytes on disk that the chunks' sizes add up to, or None if some input is a pipe."""
    files = [name for name, _ in expand(paths)]
    if STDIN in files or not all(Path(name).is_file() for name in files):
        return None
    return sum(Path(name).stat().st_size for name in files)


def compressed(head: bytes) -> bool:
    """Tell whether a file that starts with these bytes is one compressed stream."""
    return head.startswith(tuple(_CODECS))


class _Meter:
    """Reads a stream in steps, and counts the bytes handed on."""

    def __init__(self, name: str, stream: IO[bytes]) -> None:
        self.name, self.stream, self.position = name, stream, 0
        self.magic = self._read(4)

    def _read(self, size: int) -> bytes:
        try:
            return self.stream.read(size)
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"{self.name} cannot be read: {error}") from error

    def steps(self, size: int) -> Iterator[bytes]:
        for data in chain([self.magic + self._read(size)], iter(lambda: self._read(size), b"")):
            self.position += len(data)
            yield data

    def codec(self) -> tuple[Callable[[], Any], int] | None:
        return next((c for magic, c in _CODECS.items() if self.magic.startswith(magic)), None)

    def lines(self) -> Iterator[bytes]:
        """Read a file on disk in blocks that end with a line, so that no block is copied again."""
        while True:
            self.stream.seek(self.position + BLOCK)
            size = BLOCK + self._read(_LINE).find(b"\n") + 1
            self.stream.seek(self.position)
            if not (data := self._read(size)):
                return
            self.position += len(data)
            yield data

    def blocks(self) -> Iterator[bytes]:
        codec = self.codec()
        return (
            _decompress(self.name, codec[0], self.steps(codec[1])) if codec else self.steps(BLOCK)
        )


def _decompress(name: str, make: Callable[[], Any], steps: Iterator[bytes]) -> Iterator[bytes]:
    decompressor, pieces, size = make(), [], 0
    for data in steps:
        while data:
            if decompressor.eof:  # Streams may be joined, and padded with zeros.
                if not (data := data.lstrip(b"\0")):
                    break
                decompressor = make()
            try:
                pieces.append(decompressor.decompress(data))
            except (zlib.error, zstd.ZstdError) as error:
                raise InputError(f"{name} is corrupt: {error}") from error
            size += len(pieces[-1])
            data = decompressor.unused_data if decompressor.eof else b""
        if size >= BLOCK:
            yield b"".join(pieces)
            pieces, size = [], 0
    if not decompressor.eof:
        raise InputError(f"{name} is cut short: its compressed data has no end")
    yield b"".join(pieces)


def open_sources(file: str, found: bool) -> Generator[Source]:
    """Open a file, or in turn each member of a zip archive."""
    try:
        opened = nullcontext(sys.stdin.buffer) if file == STDIN else Path(file).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}") from error
    with opened as stream:
        meter = _Meter(file, stream)
        on_disk = file != STDIN and Path(file).is_file()
        if meter.magic == ZIP_MAGIC:
            yield from _members(file, stream if on_disk else io.BytesIO(b"".join(meter.blocks())))
        else:
            path = Path(file).resolve() if on_disk and not meter.codec() else None
            yield Source(
                file, meter.lines() if path else meter.blocks(), lambda: meter.position, found, path
            )


def _members(file: str, stream: IO[bytes]) -> Iterator[Source]:
    try:
        with zipfile.ZipFile(stream) as archive:
            if "[Content_Types].xml" in archive.namelist() or "mimetype" in archive.namelist():
                raise NotFlowsError(f"{file} is a spreadsheet or a document; save it as CSV")
            members = [
                m for m in archive.infolist() if not (m.is_dir() or _hidden(Path(m.filename)))
            ]
            if len(members) > MAX_ZIP_MEMBERS:
                raise InputError(f"{file} has more than {MAX_ZIP_MEMBERS:,} members; unpack it")
            for member in members:
                name = f"{file}/{member.filename}"
                with archive.open(member) as content:
                    yield Source(
                        name, _Meter(name, content).blocks(), stream.tell, len(members) > 1
                    )
    except (zipfile.BadZipFile, RuntimeError) as error:  # RuntimeError: a password, or a method.
        raise InputError(f"{file} cannot be unpacked: {error}") from error
