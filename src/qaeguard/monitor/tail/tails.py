"""Reading one file or pipe from a position on, as it grows."""

import math
import os
import select
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from qaeguard.errors import InputError
from qaeguard.flows import Chunk, NotFlowsError, ReadOptions, Splitter
from qaeguard.flows.formats.frames import PARQUET_MAGIC
from qaeguard.flows.formats.packets import CAPTURE_MAGICS
from qaeguard.flows.io.sources import ZIP_MAGIC, compressed, open_sources
from qaeguard.monitor.tail.finding import Role
from qaeguard.monitor.tail.positions import HEAD, MARK, Position, inherited

LINGER = 60.0  # Seconds without a write after which a log is taken to have no more to say.
_ZEROS_BLOCK = 64 << 10
_PIPE_PAUSE = 0.002  # A pipe holds little, so its writer gets this many seconds to refill it.


class UnpackError(InputError):
    """A compressed file is corrupt, or not yet written to its end."""


class Plain:
    """An open, uncompressed file. It stays readable when it is renamed or deleted.

    After copy-truncate rotation, a writer that does not append leaves zeros in the place of its
    old lines. They are no part of the log, so offsets count from their end.

    Attributes:
        zeros: how many of them there are.
    """

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb", buffering=0)
        self.info = self.stat()
        self.zeros = self._count_zeros()
        self.head = self.at(0, HEAD)

    def _count_zeros(self) -> int:
        try:
            start = self._file.seek(0, os.SEEK_DATA)
        except OSError:  # The file is empty, or the file system keeps no holes.
            start = 0
        while block := os.pread(self._file.fileno(), _ZEROS_BLOCK, start):
            start += len(block) - len(text := block.lstrip(b"\0"))
            if text:
                break
        return start

    def stat(self) -> os.stat_result:
        """Give the file's present size, times and links."""
        return os.fstat(self._file.fileno())

    @property
    def size(self) -> int:
        """The bytes that the log has now."""
        return max(self.stat().st_size - self.zeros, 0)

    def at(self, offset: int, size: int) -> bytes:
        """Read up to `size` bytes."""
        return os.pread(self._file.fileno(), size, self.zeros + offset)

    def holds(self, end: int, content: bytes) -> bool:
        """Tell whether the bytes before offset `end` are `content`."""
        return self.at(end - len(content), len(content)) == content

    def close(self) -> None:
        """Close the file."""
        self._file.close()


class Packed:
    """An open, compressed file, which is read forwards only."""

    def __init__(self, path: Path, info: os.stat_result) -> None:
        self.info, self._sources = info, open_sources(str(path), found=True)
        self._source = next(self._sources)
        first = next(filter(None, (block.lstrip(b"\0") for block in self._source.blocks)), b"")
        self.head, self._end = first[:HEAD], 0
        self._blocks: Iterator[bytes] = chain([first], self._source.blocks)

    def after(self, offset: int) -> bytes | None:
        """Give what the next block holds from `offset` on, or None at the end."""
        try:
            block = next(self._blocks, None)
        except InputError as error:
            raise UnpackError(str(error)) from error
        if block is None:
            return None
        start, self._end = self._end, self._end + len(block)
        return block[max(offset - start, 0) :]

    @property
    def left(self) -> int:
        """The compressed bytes not yet read."""
        return max(self.info.st_size - self._source.position(), 0)

    def close(self) -> None:
        """Close the file."""
        self._sources.close()


def open_log(path: Path, *, unpack: bool) -> Plain | Packed | None:
    """Open a file; if it is compressed, only with `unpack`."""
    file = Plain(path)
    if not compressed(file.head):
        return file
    file.close()
    return Packed(path, file.info) if unpack else None


def beginning(file: Plain | Packed, options: ReadOptions, earlier: Iterable[Position]) -> float:
    """Give the time of a file's first flows or, if they have none, the file's own.

    Files are read in this order, since copying and compressing change a file's own time.
    """
    with suppress(InputError):
        state = inherited(file.head, file.info.st_ino, earlier)
        splitter = Splitter("", replace(options, features=False, expect=None), state, pair=False)
        for chunk in splitter.feed(file.head):
            if (connections := chunk.parse().connections) is not None:
                ends = connections["time"] + connections["duration"].fill_null(0)
                if (middle := ends.quantile(0.5)) is not None:
                    return middle
    return file.info.st_mtime


class Tail:
    """An open file that is being cut into chunks. Its position follows the chunks given.

    Attributes:
        splitter: a `Splitter`, or a `NameSplitter`.
        role: what its present name makes it.
        began: the time of its first flows.
        ended: the last read met the end of the file.
    """

    def __init__(
        self, file: Plain | Packed, position: Position, splitter: Any, role: Role, began: float
    ) -> None:
        self.file, self.position, self.splitter = file, position, splitter
        self.role, self.began, self.ended = role, began, False
        self._flushed = False
        self.offset = position.consumed
        self._recent = position.mark  # From the start of the mark to `offset`.

    def intact(self) -> bool:
        """Tell whether the file still holds what was read from it."""
        file = self.file
        return isinstance(file, Packed) or (
            file.holds(len(self.position.head), self.position.head)
            and file.holds(self.offset, self._recent[-MARK:])
        )

    def covers(self, head: bytes) -> bool:
        """Tell whether a file that starts with `head` may be a copy of this one."""
        own = self.file.at(0, HEAD) if isinstance(self.file, Plain) else self.file.head
        return own.startswith(head)

    @property
    def left(self) -> int:
        """The bytes on disk that are not yet read."""
        file = self.file
        return file.left if isinstance(file, Packed) else max(file.size - self.offset, 0)

    def read(self, size: int) -> list[Chunk] | None:
        """Give the chunks that about `size` more bytes complete; None if the file was truncated."""
        file, position = self.file, self.position
        if isinstance(file, Packed):
            block = file.after(self.offset)
            data, self.ended = block or b"", block is None
        else:
            file.info = file.stat()
            data = file.at(self.offset, min(size, max(file.size - self.offset, 0)))
            head = file.at(0, HEAD)
            if not self.intact():  # Checked last, so that it vouches for both reads.
                return None
            position.head, self.ended = max(position.head, head, key=len), not data
        if not data:
            return []
        if not self.offset and data.startswith((PARQUET_MAGIC, *CAPTURE_MAGICS, ZIP_MAGIC)):
            raise NotFlowsError(
                f"{position.path} is no text log; use qaeguard hunt or score for it"
            )
        self.offset += len(data)
        self._recent += data
        self._flushed = False
        return self._advance(self.splitter.feed(data))

    def flush(self) -> list[Chunk]:
        """Give the NetFlow connections that are held back for records that may yet come."""
        flushed, self._flushed = self._flushed, True
        return [] if flushed else self._advance(self.splitter.flush())

    def finish(self) -> list[Chunk]:
        """Give the last line, even without a line break."""
        return self._advance(self.splitter.close())

    def _advance(self, chunks: list[Chunk]) -> list[Chunk]:
        held = self.offset - self.splitter.consumed
        self._recent = self._recent[-(held + MARK) :]
        self.position.mark = self._recent[: len(self._recent) - held]
        self.position.splitter = self.splitter.state()
        return chunks


class Pipe:
    """Standard input or a named pipe. It has no position."""

    def __init__(self, name: str, splitter: Splitter) -> None:
        self._descriptor = os.dup(0) if name == "-" else os.open(name, os.O_RDONLY | os.O_NONBLOCK)
        self.splitter, self.ended = splitter, False
        self._flush_at = math.inf

    def read(self, size: int) -> list[Chunk]:
        """Give the chunks that the bytes now ready complete."""
        data = _read_ready(self._descriptor, size)
        self.ended = data is None
        if data is None:
            return self.splitter.close()
        if data:
            self._flush_at = time.monotonic() + LINGER
            return self.splitter.feed(data)
        if time.monotonic() < self._flush_at:
            return []
        self._flush_at = math.inf
        return self.splitter.flush()

    def close(self) -> None:
        """Close the pipe."""
        os.close(self._descriptor)


def _read_ready(descriptor: int, size: int) -> bytes | None:
    """Give up to `size` bytes that are ready, or None at the end of the stream."""
    pieces: list[bytes] = []
    while size > 0 and select.select([descriptor], [], [], _PIPE_PAUSE if pieces else 0)[0]:
        if not (piece := os.read(descriptor, size)):
            return b"".join(pieces) or None
        pieces.append(piece)
        size -= len(piece)
        if len(piece) < select.PIPE_BUF:  # A trickle is scored at once.
            break
    return b"".join(pieces)
