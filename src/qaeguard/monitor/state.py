"""What a watcher keeps between runs: a SQLite file of JSON values, changed all at once or not."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from qaeguard.errors import InputError

VERSION = 1
APPLICATION = int.from_bytes(b"qaew")
_SCHEMA = f"""BEGIN;
CREATE TABLE state (kind TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (kind, key));
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {VERSION};
COMMIT;"""

# New values by kind and key; None deletes.
Changes = dict[tuple[str, str], Any]


def default_path(paths: Iterable[str], alerts: Path | None) -> Path:
    """Give the state file for these absolute paths and this alert file."""
    identity = json.dumps([sorted(set(paths)), alerts and str(alerts.absolute())])
    name = f"watch-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.db"
    return platformdirs.user_state_path("qaeguard") / name


class State:
    """An open state file, which no other watcher can open. Without a path, it is in memory."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        if path is not None and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o600)  # It holds pieces of the logs.
        with self._explained():
            self._db = sqlite3.connect(path or ":memory:", timeout=0.5)
            try:
                self._claim()
            except BaseException:
                self._db.close()
                raise

    def _claim(self) -> None:
        run = self._db.execute
        self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
        if not run("SELECT 1 FROM sqlite_master").fetchone():
            self._db.executescript(_SCHEMA)
        if run("PRAGMA application_id").fetchone()[0] != APPLICATION:
            raise InputError(f"{self.path} is not a qaeguard state file")
        if (version := run("PRAGMA user_version").fetchone()[0]) > VERSION:
            raise InputError(
                f"{self.path} has state format {version}, and this release reads up to "
                f"{VERSION}; upgrade qaeguard"
            )
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                problem = "is in use by another watcher; stop it, or give this one its own --state"
            elif isinstance(error, sqlite3.OperationalError):
                problem = f"cannot be written ({error})"
            else:
                problem = f"is damaged or not a state file ({error}); move it away to start afresh"
            raise InputError(f"{self.path} {problem}") from error

    def load(self, kind: str) -> dict[str, Any]:
        """Give all values of one kind, by key, in the order of their first writing."""
        with self._explained():
            query = "SELECT key, value FROM state WHERE kind = ? ORDER BY rowid"
            return {key: json.loads(value) for key, value in self._db.execute(query, [kind])}

    def commit(self, changes: Mapping[tuple[str, str], Any]) -> None:
        """Make the changes durable, all or none."""
        gone = [key for key, value in changes.items() if value is None]
        kept = [(*key, json.dumps(value)) for key, value in changes.items() if value is not None]
        with self._explained(), self._db:
            self._db.executemany("DELETE FROM state WHERE kind = ? AND key = ?", gone)
            self._db.executemany(
                "INSERT INTO state VALUES (?, ?, ?) "
                "ON CONFLICT (kind, key) DO UPDATE SET value = excluded.value",
                kept,
            )

    def close(self) -> None:
        """Let another watcher have the file."""
        self._db.close()
