"""What a watcher keeps between runs: a SQLite file, changed all at once or not at all.

It holds JSON values by kind and key, and named queues of bytes. Each has a checksum.
"""

import fcntl
import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from qaeguard.errors import InputError
from qaeguard.monitor.migrations import VERSION, checksum, migrate

APPLICATION = int.from_bytes(b"qaew")
LAST_ID = (1 << 63) - 1
_PATIENCE = 2.0  # Seconds to wait for a lock that another process holds.
_IN_USE = "is in use by another watcher; stop it, or give this one its own --state"

# New values by kind and key; None deletes.
Changes = dict[tuple[str, str], Any]


def default_path(paths: Iterable[str], alerts: Path | None) -> Path:
    """Give the state file for these absolute paths and this alert file."""
    identity = json.dumps([sorted(set(paths)), alerts and str(alerts.absolute())])
    name = f"watch-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.db"
    return platformdirs.user_state_path("qaeguard") / name


def usual_states() -> list[Path]:
    """List the state files in the usual place, the most recently written first."""
    folder = platformdirs.user_state_path("qaeguard")
    if not (states := list(folder.glob("watch-*.db"))):
        raise InputError(f"no watcher has kept its state in {folder}; name the file with --state")
    return sorted(states, key=_last_written, reverse=True)


def _last_written(path: Path) -> float:
    return max(file.stat().st_mtime for file in files_of(path) if file.exists())


def files_of(path: Path) -> list[Path]:
    """Give a state file and those that lie beside it while it is in use."""
    return [Path(f"{path}{suffix}") for suffix in ("", "-wal", "-shm", "-lock")]


class State(ExitStack):
    """An open state file. One watcher can write it, while any number of commands read it."""

    def __init__(self, path: Path | None, *, writing: bool = True) -> None:
        """Open a state or, for writing, make one. Without a path, it lasts until it is closed."""
        super().__init__()
        self.path = path
        if path is not None and writing and not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(0o600)  # It is an inventory of the network.
        if path is not None:
            path.stat()  # SQLite would not say why it cannot open a file.
        with ExitStack() as opened, self._explained():
            address = f"{path.absolute().as_uri()}?mode=rw" if path else ""
            self._db = sqlite3.connect(address, timeout=_PATIENCE, uri=True, autocommit=True)
            opened.callback(self._db.close)
            version = self._version()
            if writing:
                if path is not None:
                    opened.enter_context(_locked(path))
                    path.chmod(0o600)
                self._prepare()
            elif version < VERSION:
                raise InputError(f"{path} holds no incidents yet; run qaeguard watch with it first")
            self.push(opened.pop_all())

    def _version(self) -> int:
        """Give the format's version, or 0 for an empty file."""
        run = self._db.execute
        if not run("SELECT 1 FROM sqlite_master").fetchall():
            return 0
        if run("PRAGMA application_id").fetchall()[0][0] != APPLICATION:
            raise InputError(f"{self.path} is not a qaeguard state file")
        if (version := run("PRAGMA user_version").fetchall()[0][0]) > VERSION:
            raise InputError(
                f"{self.path} has state format {version}, and this release reads up to "
                f"{VERSION}; upgrade qaeguard"
            )
        return version

    def _prepare(self) -> None:
        self._db.executescript(
            "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "PRAGMA secure_delete = OFF; PRAGMA journal_size_limit = 33554432;"
        )
        if (version := self._version()) < VERSION:
            with self.transaction(), self.decoding():
                migrate(self._db, version)
                self._db.execute(f"PRAGMA application_id = {APPLICATION}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            name = getattr(error, "sqlite_errorname", "")
            if name.startswith("SQLITE_BUSY"):
                raise InputError(f"{self.path} {_IN_USE}") from error
            if name.startswith(
                ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")
            ):
                raise InputError(f"{self.path} cannot be opened or written ({error})") from error
            raise self._damage(error) from error

    @contextmanager
    def decoding(self) -> Iterator[None]:
        """Report an error in making sense of stored values as damage to the file."""
        try:
            yield
        except InputError:
            raise
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise self._damage(error) from error

    def _damage(self, cause: object) -> InputError:
        return InputError(
            f"{self.path} is damaged or not a state file ({cause}); move it away to start afresh"
        )

    def _checked[T](self, content: T, expected: int) -> T:
        if not isinstance(content, str | bytes) or checksum(content) != expected:
            raise self._damage("a value has changed on disk")
        return content

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make a block's changes durable, all or none, and let it read one version of the file."""
        if self._db.in_transaction:
            yield
            return
        with self._explained():
            self._db.execute("BEGIN")
            try:
                yield
                self._db.execute("COMMIT")
            finally:
                if self._db.in_transaction:
                    self._db.execute("ROLLBACK")

    def _select(self, query: str, *arguments: object) -> list[Any]:
        with self._explained():
            return self._db.execute(query, arguments).fetchall()

    def load(self, kind: str, build: Callable[[Any], Any] = lambda value: value) -> dict[str, Any]:
        """Give all values of one kind, by key, in the order of their first writing."""
        query = "SELECT key, value, checksum FROM state WHERE kind = ? ORDER BY rowid"
        with self.decoding():
            return {
                key: build(json.loads(self._checked(value, expected)))
                for key, value, expected in self._select(query, kind)
            }

    def store(self, changes: Mapping[tuple[str, str], Any]) -> None:
        """Set or delete values."""
        gone = [key for key, value in changes.items() if value is None]
        kept = {key: json.dumps(value) for key, value in changes.items() if value is not None}
        with self.transaction():
            self._db.executemany("DELETE FROM state WHERE kind = ? AND key = ?", gone)
            self._db.executemany(
                "INSERT INTO state VALUES (?, ?, ?, ?) ON CONFLICT (kind, key) "
                "DO UPDATE SET value = excluded.value, checksum = excluded.checksum",
                [(*key, text, checksum(text)) for key, text in kept.items()],
            )

    def append(self, queue: str, content: bytes) -> int:
        """Add an entry to a queue, and give its id. Ids only grow, over all queues."""
        query = "INSERT INTO queues (name, checksum, content) VALUES (?, ?, ?) RETURNING id"
        return self._select(query, queue, checksum(content), content)[0][0]

    def entries(
        self, queue: str, after: int = 0, through: int = LAST_ID, *, limit: int = -1
    ) -> list[tuple[int, bytes]]:
        """Give the ids and contents of a queue's first entries in a range of ids."""
        rows = self._select(
            "SELECT id, content, checksum FROM queues WHERE name = ? AND id > ? AND id <= ? "
            "ORDER BY id LIMIT ?",
            *(queue, after, through, limit),
        )
        return [(number, self._checked(content, expected)) for number, content, expected in rows]

    def remove(self, queue: str, after: int = 0, through: int = LAST_ID, *, limit: int = -1) -> int:
        """Remove what `entries` would give, and tell how many that were."""
        rows = self._select(
            "DELETE FROM queues WHERE id IN (SELECT id FROM queues "
            "WHERE name = ? AND id > ? AND id <= ? ORDER BY id LIMIT ?) RETURNING id",
            *(queue, after, through, limit),
        )
        return len(rows)

    def lengths(self) -> dict[str, int]:
        """Give the number of entries in each queue that has any."""
        return dict(self._select("SELECT name, count(*) FROM queues GROUP BY name"))


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Keep other watchers out. A lock on the state itself would disturb SQLite's own."""
    descriptor = os.open(files_of(path.resolve())[-1], os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{path} {_IN_USE}") from None
        yield
    finally:
        os.close(descriptor)
