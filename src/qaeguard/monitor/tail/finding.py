"""Where a log is now, and where rotation may have put its earlier files."""

import glob
import os
import re
import stat
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from enum import IntEnum
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

_PACKED = re.compile(r"\.(gz|zst|bz2|xz|lz4|zip)$")
_STAMP = r"[._-]+(\d[\d._:T+-]*|old)"
_EXTENSION = r"(?=\.[a-z]+$)"
# What rotation adds to a log's name. Where Zeek has several loggers, it adds the logger's too.
_STAMPED = tuple(
    re.compile(pattern)
    for pattern in (
        rf"{_STAMP}$",  # conn.log.1, conn.log-20240419
        rf"{_STAMP}{_EXTENSION}",  # conn.2024-04-19-00-00-00.log, conn.00:00:00-01:00:00.log
        rf"\.[\d:_-]{{17,}}-.+{_EXTENSION}",  # conn.00:00:00-01:00:00-logger-1.log
        rf"__[\d-]+__[\d-]+__.+{_EXTENSION}",  # conn__OPENED__CLOSED__log_suffix=logger-1__.log
    )
)
_DATED = re.compile(r"\d{4}-\d\d-\d\d")

Inode = tuple[int, int]


class Role(IntEnum):
    """Why a file is looked at."""

    NAMED = 0
    MATCHED = 1  # By a glob, or in a folder.
    ROTATED = 2  # Its name is that of a watched log after rotation.
    STRAY = 3  # It has the inode of a file that was being read.


class Found(NamedTuple):
    """A file on disk."""

    path: Path
    role: Role
    info: os.stat_result


def inode(info: os.stat_result) -> Inode:
    """Give what a file keeps when it is renamed."""
    return info.st_dev, info.st_ino


def signature(info: os.stat_result) -> tuple[int, ...]:
    """Give what changes when a file is written or replaced."""
    return info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns


def is_packed(path: Path) -> bool:
    """Tell whether a name is that of a compressed file."""
    return bool(_PACKED.search(path.name))


def find(
    path: Path, archives: Sequence[Path], since: float, inodes: Collection[int]
) -> Iterator[Found]:
    """List the files that an absolute path, folder or glob stands for, and their rotated kin.

    Args:
        path: what the user gave.
        archives: further folders that rotation moves files to.
        since: archives that have not changed since this time are left out.
        inodes: files to list under whatever name they have beside the log.
    """
    whole = os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises where access is denied.)
    named = not whole and (os.path.lexists(path) or not glob.has_magic(str(path)))
    pattern = glob.escape(str(path)) if whole or named else str(path)
    if whole or path.name == "**":
        pattern = pattern.removesuffix("/**") + "/**/*"
    above, name = os.path.split(pattern)
    folders = [Path(match) for match in glob.glob(above + "/", recursive=True)]  # noqa: PTH207
    elsewhere = {place for folder in folders for place in _archives(folder, archives, since)}
    for folder in (*folders, *elsewhere.difference(folders)):
        beside = folder not in elsewhere or folder in folders
        for entry in _entries(folder):
            hidden = entry.name.startswith(".") and not name.startswith(".")
            if beside and not hidden and fnmatchcase(entry.name, name):
                role = Role.NAMED if named else Role.MATCHED
            elif not hidden and any(fnmatchcase(old, name) for old in _former_names(entry.name)):
                role = Role.ROTATED
            elif entry.inode() in inodes:
                role = Role.STRAY
            else:
                continue
            with suppress(OSError):
                info = entry.stat()
                # A plain file beside the log may yet be compressed, and must be known by then.
                plain = beside and not is_packed(Path(entry.name))
                wanted = role != Role.ROTATED or plain or info.st_ctime >= since
                if wanted and stat.S_ISREG(info.st_mode):
                    yield Found(Path(entry.path), role, info)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _former_names(name: str) -> list[str]:
    name = _PACKED.sub("", name)
    return [name, *(stamp.sub("", name) for stamp in _STAMPED)]


def _archives(folder: Path, given: Sequence[Path], since: float) -> Iterator[Path]:
    """Give the folders that Zeek moves the logs of `folder` to, and the user's."""
    yield from given
    yield folder / "log-queue"
    roots = [folder, *given]
    if not _DATED.fullmatch(folder.name):
        roots.append(folder.parent)
    if (spool := folder.resolve().parent).name == "spool":
        roots.append(spool.parent / "logs")
        yield spool / "log-queue"
    for root in roots:
        for entry in _entries(root):
            with suppress(OSError):
                if _DATED.fullmatch(entry.name) and entry.stat().st_mtime >= since:
                    yield Path(entry.path)
