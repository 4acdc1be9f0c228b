"""The alert file and standard output: no failure, signal or crash tears or repeats a line."""

import os
import select
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from qaeguard.monitor.alerts import eve
from qaeguard.monitor.alerts.eve import Event
from qaeguard.monitor.alerts.outbox import DeliveryError


@dataclass(frozen=True)
class AlertFile:
    """A file, or a named pipe, of EVE records."""

    path: Path
    batch = 10_000

    def __str__(self) -> str:
        return str(self.path)

    def send(self, events: Sequence[Event], *, again: bool) -> None:
        """Append the alerts that the file lacks."""
        try:
            append(self.path, eve.lines(events).encode(), again=again)
        except OSError as error:
            raise DeliveryError(error.strerror) from error


class StandardOutput:
    """EVE records on standard output. If its reader leaves, the run ends."""

    batch = 100

    def __str__(self) -> str:
        return "standard output"

    def send(self, events: Sequence[Event], *, again: bool) -> None:
        """Write the alerts, however long the reader takes."""
        _write_lines(sys.stdout.fileno(), eve.lines(events).encode())


def _write_lines(descriptor: int, lines: bytes) -> None:
    """Write to what may be a pipe. It takes a short line whole, but a signal can cut a long one."""
    for line in lines.splitlines(keepends=True):
        while line:
            select.select([], [descriptor], [])
            with suppress(BlockingIOError):
                line = line[os.write(descriptor, line) :]


def append(path: Path, lines: bytes, *, again: bool = False) -> None:
    """Append lines durably. The file is opened each time, so that it can be rotated.

    With `again`, an earlier attempt may have written some of them, and only the rest is added.
    """
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK  # A pipe may have no reader.
    with os.fdopen(os.open(path, flags, 0o640), "ab") as file:
        info = os.fstat(file.fileno())
        if not stat.S_ISREG(info.st_mode):
            _write_lines(file.fileno(), lines)
            return
        file.write(_unwritten(path, info.st_size, lines) if again and lines else lines)
        file.flush()
        os.fsync(file.fileno())


def _unwritten(path: Path, size: int, lines: bytes) -> bytes:
    with path.open("rb") as file:
        file.seek(max(size - len(lines), 0))
        end = file.read()
    start = end.rfind(lines[: lines.index(b"\n") + 1])
    for written in (end[start:] if start >= 0 else None, end[end.rfind(b"\n") + 1 :]):
        if written is not None and lines.startswith(written):
            return lines[len(written) :]
    return b"\n" + lines  # Another writer left half a line.
