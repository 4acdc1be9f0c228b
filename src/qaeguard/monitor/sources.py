"""All that a watcher reads: logs of flows, pipes, and the logs that name addresses."""

import logging
import stat
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

from qaeguard.errors import InputError
from qaeguard.flows import Chunk, ReadOptions, Splitter
from qaeguard.monitor.state import Changes, State
from qaeguard.monitor.tail.finding import Role
from qaeguard.monitor.tail.follower import BATCH, Follower
from qaeguard.monitor.tail.names import NameSplitter, OverheardSplitter, name_logs
from qaeguard.monitor.tail.tails import Pipe

log = logging.getLogger("qaeguard")


class Reading(NamedTuple):
    """What one look at the sources gave.

    Attributes:
        names: blocks of lines that may name addresses.
        positions: what must be saved so that none of this is read again.
        more: whether something is left to read.
    """

    chunks: list[Chunk]
    names: list[bytes]
    positions: Changes
    more: bool

    @property
    def size(self) -> int:
        """The bytes of its flows."""
        return sum(chunk.size for chunk in self.chunks)

    @property
    def large(self) -> bool:
        """Whether it has as many flows as only a backlog gives."""
        return self.size >= BATCH // 2


def is_pipe(name: str) -> bool:
    """Tell whether a path is standard input or a named pipe."""
    try:
        return name == "-" or stat.S_ISFIFO(Path(name).stat().st_mode)
    except OSError:
        return False


class Sources(ExitStack):
    """Gives each line of the sources once. As a context, it closes them at the end."""

    def __init__(
        self,
        paths: Sequence[Path],
        pipes: Sequence[str],
        options: ReadOptions,
        state: State,
        *,
        archives: Sequence[Path],
        own: Collection[Path],
    ) -> None:
        """Resume from `state`. Paths are absolute; the files in `own` are never read."""
        super().__init__()
        self._paths, self._options = paths, options
        self._heard: list[bytes] = []
        places: dict[str, Any] = {"archives": archives, "own": own}
        with ExitStack() as opened:
            self.logs = Follower(paths, self._splitter, state, options=options, **places)
            self._names = Follower(
                list(dict.fromkeys(other for path in paths for other in name_logs(path))),
                lambda name, saved, role: NameSplitter(self._heard.append, saved),
                state,
                prefix="name ",
                **places,
            )
            opened.callback(self.logs.close)
            opened.callback(self._names.close)
            self._pipes = [
                opened.enter_context(closing(Pipe(name, self._splitter(name, None, Role.NAMED))))
                for name in pipes
            ]
            self.push(opened.pop_all())

    def _splitter(self, name: str, saved: Mapping[str, Any] | None, role: Role) -> Splitter:
        # Any text with commas looks like a table, so a glob's match must be expected to be one.
        expect = self._options.expect
        tables = role != Role.MATCHED or not expect or expect[0] in (None, "table")
        return OverheardSplitter(name, self._options, saved, self._heard.append, tables=tables)

    def begin(self, *, once: bool) -> None:
        """Look for the logs, and say which are missing."""
        self.scan()
        for path in sorted(self.logs.absent):
            if once and not self.logs.resumed:
                raise InputError(f"{path}: no such file")
            log.warning("%s matches no file%s.", path, "" if once else " yet; waiting for it")

    def scan(self) -> None:
        """Look for new and rotated files now."""
        self._names.scan()
        self.logs.scan()

    @property
    def pipes_ended(self) -> bool:
        """Whether no pipe can give more."""
        return all(pipe.ended for pipe in self._pipes)

    def poll(self) -> Reading:
        """Read on. Names come before the flows that they may be about."""
        self._names.poll()
        while self._names.behind and sum(map(len, self._heard)) < BATCH:
            self._names.poll()
        chunks = [] if self._names.behind else self.logs.poll()
        for pipe in self._pipes:
            chunks += [] if pipe.ended else pipe.read(BATCH)
        return self._reading(chunks)

    def flush(self, *, logs: bool) -> Reading:
        """Give the NetFlow connections that pipes, and perhaps logs too, are holding back."""
        chunks = self.logs.flush() if logs else []
        return self._reading(chunks + [c for pipe in self._pipes for c in pipe.splitter.flush()])

    def _reading(self, chunks: list[Chunk]) -> Reading:
        names, self._heard[:] = self._heard[:], []
        more = self._names.behind or self.logs.behind or bool(chunks)
        return Reading(chunks, names, self._names.changes() | self.logs.changes(), more)

    def adopt(self, options: ReadOptions) -> None:
        """Read on with a new model's options, unless one of the open logs does not fit them."""
        opened = [pipe.splitter for pipe in self._pipes]
        opened += [tail.splitter for tail in self.logs.tails.values()]
        adopted: list[tuple[Splitter, ReadOptions]] = []
        try:
            for splitter in opened:
                adopted.append((splitter, splitter.options))
                splitter.adopt(options)
        except InputError:
            for splitter, earlier in adopted:
                splitter.adopt(earlier)
            raise
        self._options = options

    def say_what_is_left(self) -> None:
        """Name what the next run will have to read."""
        if queued := self.logs.queued:
            log.warning(
                "%d files are left for the next run, first %s.", len(queued), queued[0].path
            )
        for tail in self.logs.tails.values():
            if tail.ended and tail.offset > tail.position.consumed:
                log.info(
                    "%s ends in an unfinished line, left for the next run.", tail.position.path
                )
