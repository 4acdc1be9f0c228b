"""From paths, folders and globs to streams of decompressed bytes."""

import bz2
import codecs
import glob
import gzip
import io
import lzma
import os
import re
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from compression import zstd
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from qaeguard.errors import InputError
from qaeguard.flows.records import NotFlowsError

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

BLOCK = 8 << 20
_LINE = 4096  # How far past a block its last line's end is looked for.
_HEAD = 512  # Enough to tell every container.
MAX_MEMBERS = 100_000
MAX_LAYERS = 6
_MAX_TAR_HEADER = 1 << 16
_ZIP_METHODS = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED  # `zipfile` unpacks others without bound.
STDIN = "-"
ZIP_MAGIC = b"PK\x03\x04"
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_CODECS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18": zstd.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_CORRUPT = (
    OSError,
    zlib.error,
    zstd.ZstdError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
)


@dataclass(frozen=True)
class Source:
    """One file, or one member of an archive.

    Attributes:
        name: What messages call it.
        blocks: Its decompressed content.
        position: Gives how many bytes of the file on disk have been read.
        found: Whether it was found in a folder or an archive or by a glob, rather than named.
        path: Where a library can open the same content; None if it is compressed or piped.
        again: Gives the content anew from its start; None for a pipe or an archive's member.
    """

    name: str
    blocks: Iterator[bytes]
    position: Callable[[], int]
    found: bool
    path: Path | None = None
    again: Callable[[], Iterator[bytes]] | None = None

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """Give a path to the content, unpacking it to a temporary file if it has none."""
        if self.path is not None:
            yield self.path
            return
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "content")
            with path.open("wb") as file:
                file.writelines(self.blocks)
            yield path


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


def is_repeatable(file: str) -> bool:
    """Tell whether a file can be read more than once, as a pipe cannot."""
    return file != STDIN and Path(file).is_file()


def total_size(paths: Paths) -> int | None:
    """Give the bytes on disk that the chunks' sizes add up to, or None if some input is a pipe."""
    files = [name for name, _ in expand(paths)]
    if not all(map(is_repeatable, files)):
        return None
    return sum(Path(name).stat().st_size for name in files)


def compressed(head: bytes) -> bool:
    """Tell whether a file that starts with these bytes is one compressed stream."""
    return _codec(head) is not None


def _codec(head: bytes) -> Callable[[Any], Any] | None:
    return next((opener for magic, opener in _CODECS.items() if re.match(magic, head)), None)


class _Stream(io.BufferedIOBase):
    """Bytes whose start can be seen before they are read, and whose errors name their file.

    Attributes:
        head: The first bytes.
        position: How many bytes have been handed on.
    """

    def __init__(self, name: str, inner: IO[bytes]) -> None:
        self._name, self._inner, self.position = name, inner, 0
        self.head = self._read(_HEAD)

    def _read(self, size: int) -> bytes:
        try:
            return self._inner.read(size)
        except EOFError:
            raise InputError(f"{self._name} is cut short: its compressed data has no end") from None
        except _CORRUPT as error:
            raise InputError(f"{self._name} cannot be read: {error}") from error

    def read(self, size: int | None = BLOCK) -> bytes:
        assert size is not None and size >= 0
        data = self.head[self.position : self.position + size]
        data = data + self._read(size - len(data)) if data else self._read(size)
        self.position += len(data)
        return data

    def blocks(self) -> Iterator[bytes]:
        return iter(lambda: self.read(BLOCK), b"")

    def lines(self) -> Iterator[bytes]:
        """Read a file on disk in blocks that end with a line, so that no block is copied again."""
        while True:
            self._inner.seek(self.position + BLOCK)
            size = BLOCK + self._read(_LINE).find(b"\n") + 1
            self._inner.seek(self.position)
            if not (data := self._read(size)):
                return
            self.position += len(data)
            yield data


def open_sources(file: str, found: bool) -> Generator[Source]:
    """Open a file, or in turn each member of an archive."""
    # A name that is not in the locale's encoding holds surrogates, which results cannot.
    name = os.fsencode(file).decode(errors="replace")
    try:
        opened = nullcontext(sys.stdin.buffer) if file == STDIN else Path(file).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}") from error
    with opened as raw:
        stream = _Stream(name, raw)
        if not is_repeatable(file):
            yield from _unpack(Source(name, iter(()), lambda: stream.position, found), stream)
            return

        def again() -> Iterator[bytes]:
            for source in open_sources(file, found):
                yield from source.blocks

        source = Source(name, stream.lines(), lambda: stream.position, found, again=again)
        if stream.head.startswith(ZIP_MAGIC):
            yield from _zip_members(replace(source, position=raw.tell), raw, 1)
        elif compressed(stream.head) or _is_tar(stream) or stream.head.startswith(_UTF16_MARKS):
            yield from _unpack(source, stream)
        else:
            yield replace(source, path=Path(file).resolve())


def _is_tar(stream: _Stream) -> bool:
    return stream.head[257:263] in (b"ustar\0", b"ustar ")


def _unpack(source: Source, stream: _Stream, depth: int = 0) -> Iterator[Source]:
    """Take off one layer of compression or of archiving after another."""
    name = source.name
    if depth > MAX_LAYERS:
        raise InputError(f"{name} is packed more than {MAX_LAYERS} times over; unpack it")
    if opener := _codec(stream.head):
        with opener(stream) as content:
            yield from _unpack(source, _Stream(name, content), depth + 1)
    elif stream.head.startswith(ZIP_MAGIC):
        with tempfile.TemporaryFile() as copy:  # A zip's index is at its end.
            copy.writelines(stream.blocks())
            yield from _zip_members(source, copy, depth + 1)
    elif _is_tar(stream):
        yield from _tar_members(source, stream, depth + 1)
    elif stream.head.startswith(_UTF16_MARKS):
        text = codecs.iterdecode(stream.blocks(), "utf-16", errors="replace")
        yield replace(source, blocks=map(str.encode, text))
    else:
        yield replace(source, blocks=stream.blocks())


def _member(
    archive: Source, path: str, content: IO[bytes], found: bool, depth: int
) -> Iterator[Source]:
    name = f"{archive.name}/{path.removeprefix('./')}"
    with content:
        source = Source(name, iter(()), archive.position, found)
        yield from _unpack(source, _Stream(name, content), depth)


def _check_members(name: str, count: int) -> None:
    if count > MAX_MEMBERS:
        raise InputError(f"{name} has more than {MAX_MEMBERS:,} members; unpack it")


def _zip_members(source: Source, file: IO[bytes], depth: int) -> Iterator[Source]:
    try:
        with zipfile.ZipFile(file) as archive:
            if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
                raise NotFlowsError(f"{source.name} is a spreadsheet or a document; save it as CSV")
            members = [
                m for m in archive.infolist() if not (m.is_dir() or _hidden(Path(m.filename)))
            ]
            _check_members(source.name, len(members))
            if any(member.compress_type not in _ZIP_METHODS for member in members):
                raise zipfile.BadZipFile("it uses a rare method; unzip it, or zip it with Deflate")
            found = source.found or len(members) > 1
            for member in members:
                yield from _member(source, member.filename, archive.open(member), found, depth)
    except (zipfile.BadZipFile, RuntimeError) as error:  # RuntimeError: a password, or a method.
        raise InputError(f"{source.name} cannot be unpacked: {error}") from error


class _TarHeader(tarfile.TarInfo):
    """Refuses a huge name or list of attributes, which `tarfile` would read whole."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if not self.isfile() and self.size > _MAX_TAR_HEADER:
            raise tarfile.ReadError(f"a header has over {_MAX_TAR_HEADER >> 10} KiB")
        return super()._proc_member(archive)  # type: ignore[misc]


def _tar_members(source: Source, stream: _Stream, depth: int) -> Iterator[Source]:
    try:
        options: dict[str, Any] = {"tarinfo": _TarHeader, "stream": True, "errors": "replace"}
        with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16, **options) as archive:
            for count, member in enumerate(archive, 1):
                _check_members(source.name, count)
                if member.isfile() and not _hidden(Path(member.name)):
                    content = archive.extractfile(member)
                    assert content is not None
                    yield from _member(source, member.name, content, True, depth)
    except (tarfile.TarError, RecursionError) as error:
        raise InputError(f"{source.name} cannot be unpacked: {error}") from error
    deque(stream.blocks(), maxlen=0)  # A compressed stream's checksum is at its end.
