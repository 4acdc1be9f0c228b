"""The state file's tables. A new file takes every step, and an older one those that it lacks."""

import json
import sqlite3
import zlib
from pathlib import Path
from typing import Any


def checksum(content: str | bytes) -> int:
    """Give what is stored beside a value, to show later that it is unchanged."""
    return zlib.crc32(content.encode() if isinstance(content, str) else content)


def _to_version_1(db: sqlite3.Connection) -> None:
    db.execute(
        "CREATE TABLE state (kind TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (kind, key))"
    )


# Version 1 had no checksums, so its values are checked against these before they get one.
_HEADER_1 = {"syntax": str, "names": [str], "separator": str}
_SPLITTER_1 = {"version": int, "consumed": int, "line": int, "header": (None, _HEADER_1)}
_EVENT_1 = {"timestamp": str, "alert": {"metadata": {"verdict": [str]}}}
_SHAPES_1 = {
    "follower": float,
    "alerts": [_EVENT_1],
    "log": dict.fromkeys(("key", "path", "head", "mark", "status"), str)
    | {"inode": int, "gone": (None, float)}
    | {"splitter": (None, _SPLITTER_1 | {"overlong": bool, "carriage": bool})},
    "group": dict.fromkeys(("end", "first", "last", "rank"), float)
    | dict.fromkeys(("count", "reported", "updates"), int)
    | {"key": str, "id": str, "flow": _EVENT_1},
}


def _check(value: Any, shape: Any) -> None:
    match shape:
        case (None, inner):
            if value is not None:
                _check(value, inner)
        case [inner]:
            for item in value:
                _check(item, inner)
        case dict():
            for key, inner in shape.items():
                _check(value[key], inner)
        case _ if not isinstance(value, int | float if shape is float else shape):
            raise TypeError(f"expected {shape.__name__}, got {type(value).__name__}")


def _to_version_2(db: sqlite3.Connection) -> None:
    """Add checksums and queues, and move the unwritten alerts into the alert file's queue."""
    db.execute("ALTER TABLE state ADD COLUMN checksum INTEGER")
    db.execute(
        "CREATE TABLE queues (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, "
        "checksum INTEGER NOT NULL, content BLOB NOT NULL)"
    )
    db.execute("CREATE INDEX queue_order ON queues (name, id)")
    for row, kind, text in db.execute("SELECT rowid, kind, value FROM state").fetchall():
        _check(value := json.loads(text), _SHAPES_1[kind])
        if kind == "alerts":
            for content in (json.dumps(event).encode() for event in value):
                entry = "outbox alerts", checksum(content), content
                db.execute("INSERT INTO queues (name, checksum, content) VALUES (?, ?, ?)", entry)
            db.execute("DELETE FROM state WHERE rowid = ?", [row])
        else:
            text = json.dumps(_after_zeros(value) if kind == "log" else value)
            change = text, checksum(text), row
            db.execute("UPDATE state SET value = ?, checksum = ? WHERE rowid = ?", change)


def _after_zeros(position: dict[str, Any]) -> dict[str, Any]:
    """Count a position from the end of the zeros that copy-truncate left at a log's start."""
    if not (position["head"].startswith("\0") and position["splitter"]):
        return position
    try:
        with Path(position["path"]).open("rb") as file:
            zeros = 0
            while (block := file.read(1 << 20)) and not block.strip(b"\0"):
                zeros += len(block)
            zeros += len(block) - len(block.lstrip(b"\0"))
            file.seek(zeros)
            head = file.read(8192)
    except OSError:
        return position
    consumed = max(position["splitter"]["consumed"] - zeros, 0)
    return position | {
        "head": head.decode("latin-1"),
        "mark": position["mark"].lstrip("\0"),
        "splitter": position["splitter"] | {"consumed": consumed},
    }


_STEPS = (_to_version_1, _to_version_2)
VERSION = len(_STEPS)


def migrate(db: sqlite3.Connection, version: int) -> None:
    """Bring a file of an older version, or an empty one of version 0, up to date."""
    for step in _STEPS[version:]:
        step(db)
    db.execute(f"PRAGMA user_version = {VERSION}")
