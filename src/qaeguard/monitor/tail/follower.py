"""Following logs through rotation, by their content rather than their names."""

import logging
import time
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from qaeguard.errors import InputError
from qaeguard.flows import Chunk, NotFlowsError, ReadOptions
from qaeguard.flows.records import OtherLogError
from qaeguard.monitor.state import Changes, State
from qaeguard.monitor.tail.finding import Found, Inode, Role, find, inode, is_packed, signature
from qaeguard.monitor.tail.positions import HEAD, Position, inherited
from qaeguard.monitor.tail.tails import (
    LINGER,
    Packed,
    Plain,
    Tail,
    UnpackError,
    beginning,
    open_log,
)

log = logging.getLogger("qaeguard")

BATCH = 4 << 20  # Bytes that one poll reads.
MAX_OPEN = 200  # Further files wait their turn.
_DAY = 86_400.0
_SCAN_EVERY = 0.04  # Seconds; longer where listing the folders is slow.


class Follower:
    """Gives each line of some logs once, wherever rotation has put it.

    Attributes:
        resumed: an earlier run has seen some of the logs.
        behind: the last poll left something to read.
        absent: the paths that stand for no file now.
        queued: the files that cannot be opened yet.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        splitter: Callable[[str, Mapping[str, Any] | None, Role], object],
        state: State,
        *,
        options: ReadOptions | None = None,
        prefix: str = "",
        archives: Sequence[Path] = (),
        own: Collection[Path] = (),
    ) -> None:
        """Resume from a state.

        Args:
            paths: absolute paths, folders or globs.
            splitter: makes a file's splitter from its name, its saved state and its role.
            state: holds the positions.
            options: how to find the time of a file's first flows, if the logs have flows.
            prefix: sets the positions apart from another follower's.
            archives: further folders that rotation moves files to.
            own: files that are never read.
        """
        self._paths, self._archives, self._own = paths, archives, own
        self._splitter, self._options, self._prefix = splitter, options, prefix
        self.tails: dict[Position, Tail] = {}
        self.behind = False
        self.absent: set[Path] = set()
        self.queued: list[Found] = []
        self._positions = list(state.load(f"{prefix}log", Position.restored).values())
        self.resumed = bool(self._positions)
        # Rotated files from before the horizon are history, or have been read.
        horizon = state.load(f"{prefix}follower").get("horizon")
        self._first, self._horizon = horizon is None, horizon or time.time() - LINGER
        self._changed: dict[str, Position | None] = {}
        self._horizon_changed = self._first
        # The files that need no second look until they change, and the log that each holds.
        self._passed: dict[Inode, tuple[tuple[int, ...], Position | None]] = {}
        self._beginnings: dict[tuple[int, ...], float] = {}  # Of the files that wait their turn.
        self._said: set[str] = set()
        self._next_scan = 0.0

    @property
    def backlog(self) -> int:
        """The bytes on disk that wait to be read."""
        unopened = sum(found.info.st_size for found in self.queued)
        return unopened + sum(tail.left for tail in self.tails.values())

    def changes(self) -> Changes:
        """Give what must be saved so that the chunks given so far are not given again."""
        changes: Changes = {
            (f"{self._prefix}log", key): p and p.saved() for key, p in self._changed.items()
        }
        if self._horizon_changed:
            changes[f"{self._prefix}follower", "horizon"] = self._horizon
        self._changed, self._horizon_changed = {}, False
        return changes

    def poll(self) -> list[Chunk]:
        """Give the next whole lines, from the oldest file that has any."""
        if time.monotonic() >= self._next_scan:
            self.scan()
        chunks: list[Chunk] = []
        budget, self.behind = BATCH, False
        for tail in sorted(self.tails.values(), key=_turn):
            before = tail.offset
            chunks += self._read(tail, budget)
            budget -= tail.offset - before
            self.behind |= not tail.ended or tail.position not in self.tails
            if budget <= 0 or isinstance(tail.file, Packed):
                break
        return chunks

    def flush(self) -> list[Chunk]:
        """Give the NetFlow connections that the open files are holding back."""
        return [chunk for tail in self.tails.values() for chunk in self._flush(tail)]

    def _flush(self, tail: Tail) -> list[Chunk]:
        if chunks := tail.flush():
            self._changed[tail.position.key] = tail.position
        return chunks

    def close(self) -> None:
        """Close every file."""
        for tail in list(self.tails.values()):
            self._release(tail)

    def _read(self, tail: Tail, size: int) -> list[Chunk]:
        position, file = tail.position, tail.file
        try:
            chunks = tail.read(size)
            if chunks is None:
                self._release(tail)
                return []
            if not tail.ended:
                self._changed[position.key] = position
                return chunks
            packed = isinstance(file, Packed)
            if _quiet(file.info.st_mtime):
                chunks += self._flush(tail)
            in_the_way = bool(self.queued) and tail.offset == position.consumed
            in_the_way &= len(self.tails) >= MAX_OPEN
            if packed or (tail.role != Role.NAMED and _quiet(file.info.st_mtime)):
                final = packed or file.info.st_nlink == 0
                chunks += tail.finish() if final or tail.role > Role.MATCHED else []
                position.status = "done" if final else "settled"
                self._put_aside(tail)
            elif in_the_way:
                chunks += self._flush(tail)
                position.status = "settled"
                self._put_aside(tail)
            return chunks
        except UnpackError as error:
            self._say(f"{error}. The rest is read if the file changes.")
        except NotFlowsError as error:
            # A shell's * brings Zeek's other logs along.
            other = isinstance(error, OtherLogError)
            if tail.role == Role.NAMED and not (other and len(self._paths) > 1):
                raise
            if not other or tail.role == Role.NAMED:
                self._say(f"Skipped: {error}")
            position.status = "foreign"
        self._put_aside(tail)
        return []

    def _release(self, tail: Tail) -> None:
        """Close a file, and look again at those that were taken for its copies."""
        tail.file.close()
        del self.tails[tail.position]
        self._passed = {k: seen for k, seen in self._passed.items() if seen[1] is not tail.position}
        self._next_scan = 0.0

    def _put_aside(self, tail: Tail) -> None:
        position, info = tail.position, tail.file.info
        self._changed[position.key] = position
        others = self._passed if position.status == "settled" else {}
        self._release(tail)
        self._passed |= others | {inode(info): (signature(info), position)}

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.warning("%s", message)

    def scan(self) -> None:
        """Look for new, renamed and changed files."""
        started = time.monotonic()
        for truncated in [tail for tail in self.tails.values() if not tail.intact()]:
            self._release(truncated)
        files = self._list()
        self._passed = {key: seen for key, seen in self._passed.items() if key in files}
        opened = {inode(tail.file.info): tail for tail in self.tails.values()}
        for key, tail in opened.items():
            tail.role = files[key].role if key in files else Role.STRAY
        new = [
            found
            for key, found in files.items()
            if key not in opened
            and not (key in self._passed and self._passed[key][0] == signature(found.info))
        ]
        self._beginnings = {signature(found.info): self._beginning(found) for found in new}
        self.queued = [
            found for found in sorted(new, key=self._urgency) if not self._examine(found)
        ]
        self._first = False
        if not self.queued:
            self._take_stock()
        self._next_scan = started + min(max(_SCAN_EVERY, 20 * (time.monotonic() - started)), 2)

    def _beginning(self, found: Found) -> float:
        if signature(found.info) in self._beginnings:
            return self._beginnings[signature(found.info)]
        if self._options and not (self._first and found.role == Role.ROTATED):
            with suppress(OSError, InputError):
                if file := open_log(found.path, unpack=True):
                    with closing(file):
                        return beginning(file, self._options, self._positions)
        return found.info.st_mtime

    def _urgency(self, found: Found) -> tuple[bool, bool, float, float]:
        """Put a log before its copies, and older files before newer."""
        began = self._beginnings[signature(found.info)]
        return found.role != Role.NAMED, is_packed(found.path), began, found.info.st_mtime

    def _list(self) -> dict[Inode, Found]:
        inodes = {p.inode for p in self._positions if p.status == "reading"}
        files: dict[Inode, Found] = {}
        for path in self._paths:
            here = list(find(path, self._archives, self._horizon, inodes))
            if any(found.role <= Role.MATCHED for found in here):
                self.absent.discard(path)
            else:
                self.absent.add(path)
            for found in here:
                key = inode(found.info)
                if found.path not in self._own and found.role <= files.get(key, found).role:
                    files[key] = found
        return files

    def _examine(self, found: Found) -> bool:
        """Start to read a file, or pass it over; False if that cannot be decided yet."""
        history = self._first and found.role == Role.ROTATED
        if len(self.tails) >= MAX_OPEN and not history:
            return False
        unpack = history or not any(isinstance(t.file, Packed) for t in self.tails.values())
        try:
            file = open_log(found.path, unpack=unpack)
        except FileNotFoundError:
            return False
        except OSError as error:
            self._say(f"{found.path} cannot be read: {error.strerror}")
            return history
        except InputError as error:
            if _quiet(found.info.st_mtime):  # Otherwise it is still being compressed.
                self._say(f"Skipped: {error}")
                self._passed[inode(found.info)] = signature(found.info), None
            return history or _quiet(found.info.st_mtime)
        if file is None:
            return False
        # Until a live file has one whole line, nothing tells what it is.
        begun = len(file.head) == HEAD or b"\n" in file.head or b"\r" in file.head
        begun |= bool(file.head) and found.role > Role.MATCHED
        position, resume = self._identify(file, found.role) if begun else (None, False)
        old = found.role == Role.ROTATED and file.info.st_mtime < self._horizon
        if position is None and begun and found.role != Role.STRAY:
            resume = not (history or old)
            position = Position(uuid.uuid4().hex, str(found.path), 0, file.head, status="ignored")
            if resume:
                position.splitter = inherited(file.head, file.info.st_ino, self._positions)
            self._positions.append(position)
            self._changed[position.key] = position
        if position is None or not resume:
            file.close()
            self._passed[inode(file.info)] = signature(file.info), position
            return True
        if found.role > Role.MATCHED and position.status != "settled":
            log.info("Catching up from %s.", found.path)
        position.path, position.inode = str(found.path), file.info.st_ino
        position.head, position.status = file.head, "reading"
        self._changed[position.key] = position
        splitter = self._splitter(position.path, position.splitter, found.role)
        self.tails[position] = Tail(file, position, splitter, found.role, self._beginning(found))
        return True

    def _identify(self, file: Plain | Packed, role: Role) -> tuple[Position | None, bool]:
        """Find the log that a file holds, and tell whether to go on reading it from this file."""
        head = file.head
        kin = (p for p in self._positions if head.startswith(p.head) or p.head.startswith(head))
        for position in sorted(kin, key=lambda p: (p.head != head, -len(p.head), -p.consumed)):
            tail, within = self.tails.get(position), position.head.startswith(head)
            if tail and not tail.intact():
                self._release(tail)
                tail = None
            if position.status in ("ignored", "foreign"):
                if within and (role != Role.NAMED or position.status == "foreign"):
                    return position, False
            elif isinstance(file, Packed):
                if tail is None:
                    short = len(head) < HEAD and len(head) <= position.consumed
                    return position, not (short or (within and position.status == "done"))
                if tail.covers(head):
                    return position, False
            elif file.size < position.consumed:
                if role != Role.NAMED:  # A copy that lacks the last lines.
                    return position, False
            elif file.holds(position.consumed, position.mark):
                if tail and _replaced(tail, file):
                    self._release(tail)
                    tail = None
                if tail is None or tail.covers(head):
                    return position, tail is None
        return None, False

    def _take_stock(self) -> None:
        """Report logs that are nowhere to be found, and forget those long gone."""
        now = time.time()
        present = {position for _, position in self._passed.values()}.union(self.tails)
        rotated = (t.file.info.st_mtime for t in self.tails.values() if t.role > Role.MATCHED)
        catching_up = min(rotated, default=now) < now - _DAY / 2
        if now - _DAY > self._horizon + _DAY / 24 and not catching_up:
            self._horizon, self._horizon_changed = now - _DAY, True
        for position in list(self._positions):
            if (position in present) != (position.gone is None):
                position.gone = None if position in present else now
                self._changed[position.key] = position
            if position.gone and position.status == "reading":
                position.status = "missing"
                log.warning(
                    "Cannot find the file that was %s; anything after its line %s is not "
                    "read. If rotation moves files to another folder, name it with --archive.",
                    position.path,
                    f"{position.splitter['line'] if position.splitter else 0:,}",
                )
            elif position.gone and position.gone < self._horizon - _DAY:
                self._positions.remove(position)
                self._changed[position.key] = None


def _quiet(modified: float) -> bool:
    return time.time() - modified > LINGER


def _turn(tail: Tail) -> tuple[bool, float, float]:
    """Put older files before newer, and a live log after all that was rotated."""
    live = tail.role == Role.NAMED and isinstance(tail.file, Plain)
    return live, tail.began, tail.file.info.st_mtime


def _replaced(tail: Tail, file: Plain) -> bool:
    """Tell whether a file has taken the place of a deleted one, as rsync's does."""
    if isinstance(tail.file, Packed):
        return False
    return tail.file.stat().st_nlink == 0 and file.size >= tail.file.size
