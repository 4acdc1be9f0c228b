"""How far each log has been read. The field names are part of the state's format."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

# A file is known by this many of its first bytes, which outlast renaming, copying and compressing.
HEAD = 8192
# The bytes before the position, which show that a file was not rewritten under the same head.
MARK = 256
_BYTES = ("head", "mark")
_NUMBER = re.compile(r"[\d.]+")


@dataclass(eq=False)
class Position:
    """How far one log has been read, whichever file holds it now.

    Attributes:
        key: its key in the state.
        path: where it was last read.
        inode: that file's number.
        head: its first `HEAD` bytes, or all that it had.
        mark: the `MARK` bytes before `consumed`.
        splitter: the splitter's state; None before the first read.
        status: `reading`; `missing` once its loss was reported; `settled` if it was read to its
            end and went quiet; `done` if it can grow no more; `ignored` if it is from before
            the first run; `foreign` if it holds no flows.
        gone: since when no file has held it.
    """

    key: str
    path: str
    inode: int
    head: bytes
    mark: bytes = b""
    splitter: dict[str, Any] | None = None
    status: Literal["reading", "missing", "settled", "done", "ignored", "foreign"] = "reading"
    gone: float | None = None

    @property
    def consumed(self) -> int:
        """The bytes that have become flows."""
        return self.splitter["consumed"] if self.splitter else 0

    def saved(self) -> dict[str, Any]:
        """Give it as JSON data."""
        return vars(self) | {name: getattr(self, name).decode("latin-1") for name in _BYTES}

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Position:
        """Undo `saved`."""
        return cls(**saved | {name: saved[name].encode("latin-1") for name in _BYTES})


def inherited(head: bytes, inode: int, earlier: Iterable[Position]) -> dict[str, Any] | None:
    """Give the splitter's state for a file that goes on under an earlier file's header.

    A writer does not notice copy-truncate rotation, so it writes no new header. If it was in the
    middle of a line, the file starts with the rest of that line.
    """
    lines = head.decode(errors="replace").split("\n")
    first, second = lines[0], lines[1] if len(lines) > 2 else None
    for position in sorted(earlier, key=lambda position: position.inode == inode)[::-1]:
        state = position.splitter
        if not state or not (header := state["header"]):
            continue
        short = len(first.split(header["separator"])) < len(header["names"])
        goes_on = position.inode == inode if second is None else _is_row(second, header)
        if _is_row(first, header) or (short and goes_on and not first.startswith("#")):
            return state | {"consumed": 0, "line": 0, "overlong": False, "pairing": None}
    return None


def _is_row(line: str, header: dict[str, Any]) -> bool:
    cells = line.split(header["separator"])
    return len(cells) == len(header["names"]) and any(map(_NUMBER.fullmatch, cells))
