"""The lines of live logs that give names to addresses: DNS, TLS and DHCP records."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from qaeguard.flows import Chunk, ReadOptions, Splitter
from qaeguard.flows.io.splitter import MAX_LINE
from qaeguard.hosts.namelogs import last_header
from qaeguard.jobs.naming import NAME_LOGS

# Is given whole lines, after the `#fields` line that they need.
type Listener = Callable[[bytes], None]


def name_logs(path: Path) -> list[Path]:
    """Give the paths or globs of the logs with names that go with a path, folder or glob."""
    if os.path.isdir(path) or path.name == "**":  # noqa: PTH112 (It never raises.)
        return [path / "**" / f"{kind}.*" for kind in NAME_LOGS]
    before, conn, after = path.name.rpartition("conn")
    if conn:
        return [path.with_name(before + kind + after) for kind in NAME_LOGS]
    return [path.with_name(f"{kind}.log") for kind in NAME_LOGS if path.name.startswith("*")]


class NameSplitter:
    """Stands in for a `Splitter` on a log without flows, and passes its lines to a listener."""

    def __init__(self, listener: Listener, state: Mapping[str, Any] | None = None) -> None:
        self._listener, self._held = listener, b""
        self.consumed: int = state["consumed"] if state else 0
        self._line: int = state["line"] if state else 0
        self._fields: list[str] = state["header"]["names"] if state and state["header"] else []

    def state(self) -> dict[str, Any]:
        """Give the position and the header, as a `Splitter` would."""
        header = {"separator": "\t", "names": self._fields} if self._fields else None
        return {"consumed": self.consumed, "line": self._line, "header": header}

    def feed(self, data: bytes) -> list[Chunk]:
        """Take the next bytes."""
        data = self._held + data
        end = data.rfind(b"\n") + 1
        if len(data) - end > MAX_LINE:
            end = len(data)
        lines, self._held = data[:end], data[end:]
        if lines:
            header = "\t".join(["#fields", *self._fields]) + "\n" if self._fields else ""
            self._listener(header.encode() + lines)
            if latest := last_header(lines):
                self._fields = latest.decode(errors="replace").split()[1:]
            self.consumed += end
            self._line += lines.count(b"\n")
        return []

    def flush(self) -> list[Chunk]:
        """Do nothing, since no whole line is held back."""
        return []

    close = flush


class OverheardSplitter(Splitter):
    """A `Splitter` that also passes JSON to a listener, since EVE has names among its flows."""

    def __init__(
        self,
        name: str,
        options: ReadOptions,
        state: Mapping[str, Any] | None,
        listener: Listener,
        *,
        tables: bool = True,
    ) -> None:
        super().__init__(name, options, state, tables=tables)
        self._names = NameSplitter(listener)

    def feed(self, data: bytes) -> list[Chunk]:
        """Take the next bytes, and give the chunks that they complete."""
        chunks = super().feed(data)
        if self.mapping is None or self.mapping.header.syntax == "json":
            self._names.feed(data)
        return chunks
