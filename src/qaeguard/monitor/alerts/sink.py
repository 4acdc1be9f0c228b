"""Appending to the alert file, so that neither a failure nor a crash tears or repeats a line."""

import os
import stat
from pathlib import Path


def append(path: Path, lines: bytes, *, again: bool = False) -> None:
    """Append lines durably. The file is opened each time, so that it can be rotated.

    With `again`, an earlier attempt may have written some of them, and only the rest is added.
    """
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK  # A pipe may have no reader.
    with os.fdopen(os.open(path, flags, 0o640), "ab") as file:
        os.set_blocking(file.fileno(), True)
        info = os.fstat(file.fileno())
        regular = stat.S_ISREG(info.st_mode)
        if regular and again and lines:
            lines = _unwritten(path, info.st_size, lines)
        file.write(lines)
        file.flush()
        if regular:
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
