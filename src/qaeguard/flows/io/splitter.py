"""Cutting a stream of text into chunks, whether it is a finished file or a live log."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from qaeguard.errors import InputError
from qaeguard.flows.formats.delimited import count, parse_delimited
from qaeguard.flows.formats.jsonlines import parse_json, parse_json_table
from qaeguard.flows.formats.sample import examine_text
from qaeguard.flows.formats.sniff import sniff, split_names, zeek_directive
from qaeguard.flows.io.chunks import Cells, Chunk
from qaeguard.flows.records import NotFlowsError, ReadOptions, Tally, rejection
from qaeguard.flows.schema.header import Header, key
from qaeguard.flows.schema.layouts import TABLE, recognise
from qaeguard.flows.schema.mapping import ColumnMapping, map_columns

MAX_LINE = 8 << 20
# A quoted field is kept whole across this many line breaks.
MAX_QUOTED_LINES = 20
STATE_VERSION = 1
_BOM = "\ufeff".encode()


class Splitter:
    """Cuts the bytes of one file, as they come, into chunks of whole records.

    A half-written last line is held back until its end comes. To resume a file, pass an earlier
    `state()` and feed the bytes from offset `consumed` on. Without `tables`, only a known sensor's
    layout is accepted.

    Attributes:
        consumed: The bytes that the chunks given so far account for.
        line: The number of lines in those bytes.
        mapping: What the columns of the latest header are; None before a header.
        options: Those given, with `expect` fixed by the first rows so that all chunks agree.
    """

    def __init__(
        self,
        name: str,
        options: ReadOptions,
        state: Mapping[str, Any] | None = None,
        *,
        tables: bool = True,
    ) -> None:
        self.name, self.options, self._tables = name, options, tables
        self.consumed = self.line = 0
        self.mapping: ColumnMapping | None = None
        self._header: Header | None = None
        self._held = b""
        self._overlong = self._carriage = False
        self._reported = 0
        if state is not None:
            self._restore(state)

    def state(self) -> dict[str, Any]:
        """Give the position and the current header, as JSON data."""
        return {
            "version": STATE_VERSION,
            "consumed": self.consumed,
            "line": self.line,
            "header": asdict(self._header) if self._header else None,
            "overlong": self._overlong,
            "carriage": self._carriage,
        }

    def _restore(self, state: Mapping[str, Any]) -> None:
        if state["version"] > STATE_VERSION:
            raise InputError(f"the position in {self.name} was saved by a newer qaeguard; upgrade")
        self.consumed = self._reported = state["consumed"]
        self.line = state["line"]
        self._overlong, self._carriage = state["overlong"], state["carriage"]
        if saved := state["header"]:
            fields: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in saved.items()}
            self._header = header = Header(**fields)
            if header.syntax != "zeek" or recognise(header.names) is not TABLE:
                self._adopt(header)

    def feed(self, data: bytes) -> list[Chunk]:
        """Take the next bytes, and give the chunks that they complete."""
        if self._header is None and b"\n" not in data and b"\n" not in self._held:
            self._carriage |= b"\r" in (self._held + data).rstrip(b"\r")
        if self._carriage:
            data, self._held = (self._held + data).replace(b"\r", b"\n"), b""
        chunks = []
        if self._overlong:
            end = data.find(b"\n") + 1
            self.consumed += end or len(data)
            if not end:
                return []
            data, self._overlong = data[end:], False
            self.line += 1
        if end := data.rfind(b"\n") + 1:
            block = b"".join((self._held, memoryview(data)[:end])) if self._held else data[:end]
            self._held = data[end:]
            chunks = self._cut(block, final=False)
        else:
            self._held += data
        if len(self._held) > MAX_LINE:
            chunks += self._drop_overlong()
        return chunks

    def close(self) -> list[Chunk]:
        """End the file, and give its last line even if no line break follows it."""
        block, self._held = self._held, b""
        end = self.consumed + len(block)
        chunks = self._cut(block + b"\n", final=True) if block else []
        self.consumed = end
        return chunks

    def _drop_overlong(self) -> list[Chunk]:
        reason = f"is longer than the limit of {MAX_LINE >> 20} MiB"
        if self.mapping is None:
            raise NotFlowsError(f"{self.name} starts with a line that {reason}")
        start = self._held.rfind(b"\n") + 1
        held, self._held, self._overlong = self._held, b"", True
        chunks = self._cut(held[:start], final=True) if start else []
        self.consumed += len(held) - start
        return [*chunks, self._chunk(tally=rejection(self.name, [self.line + 1], [reason]))]

    def _cut(self, block: bytes, *, final: bool) -> list[Chunk]:
        """PauliRotation whole lines into chunks, one for each run of rows between headers."""
        if self._header is None and (block := self._start(block, final=final)) == b"":
            return []
        assert self._header is not None
        if not final and self._header.syntax == "csv" and b'"' in block:
            end = _last_record_end(block)
            block, self._held = block[:end], block[end:] + self._held
        chunks, at = [], 0
        while at < len(block):
            start, end = self._next_header(block, at)
            if start > at:
                chunks += self._rows(block[at:start])
            if end > start:
                self._read_header(block, start, end)
            at = end
        return chunks

    def _start(self, block: bytes, *, final: bool) -> bytes:
        """Recognise the file, and give what follows its header."""
        text = block.removeprefix(_BOM)
        sensor = self.options.expect[0] if self.options.expect else None
        found = sniff(self.name, text, sensor, final=final)
        if found is None:
            self._held = block + self._held
            return b""
        header, skip = found
        if not self._tables and header.syntax != "zeek" and recognise(header.names) is TABLE:
            raise NotFlowsError(f"{self.name} is in no known layout of flows")
        self._adopt(header)
        rows = text.split(b"\n", skip)[-1]
        self.line += skip
        self.consumed += len(block) - len(rows)
        return rows

    def _next_header(self, block: bytes, at: int) -> tuple[int, int]:
        """Find the next line that is a header or a Zeek directive; failing that, the end."""
        header = self._header
        assert header is not None
        marker = b"#" if header.syntax == "zeek" else header.marker.encode()
        # Looking for one byte is many times faster than looking for a word.
        possible = marker and all(block.find(byte, at) >= 0 for byte in set(marker))
        while possible and (hit := block.find(marker, at)) >= 0:
            start, at = block.rfind(b"\n", 0, hit) + 1, block.index(b"\n", hit) + 1
            if header.syntax == "zeek":
                if block[start:hit] in (b"", _BOM):
                    return start, at
                continue
            cells = split_names(block[start : at - 1].decode(errors="replace"), header.separator)
            if 2 * len({*map(key, cells)} & {*map(key, header.names)} - {""}) > len(header.names):
                return start, at
        return len(block), len(block)

    def _read_header(self, block: bytes, start: int, end: int) -> None:
        header = self._header
        assert header is not None
        line = block[start : end - 1].decode("utf-8-sig", errors="replace")
        self.line += 1
        self.consumed += end - start
        if header.syntax == "zeek":
            self._adopt(zeek_directive(header, line))
        elif (names := tuple(split_names(line, header.separator))) != header.names:
            self._adopt(examine_text(replace(header, names=names, marker=line), block[end:]))

    def _adopt(self, header: Header) -> None:
        # In joined Zeek logs, the rows of another log are skipped, and the mapping stays.
        foreign = header.syntax == "zeek" and recognise(header.names) is TABLE
        if header.names and not (foreign and self.mapping):
            self.mapping = map_columns(self.name, header, self.options)
        self._header = header

    def _rows(self, data: bytes) -> list[Chunk]:
        first, lines = self.line + 1, count(data, "\n")
        self.line += lines
        self.consumed += len(data)
        mapping, header = self.mapping, self._header
        assert header is not None
        if not header.names and not data.strip():
            return []
        if mapping is None:
            raise InputError(f"{self.name}, line {first}: a Zeek row comes before any #fields line")
        if not header.names:
            reasons = ("comes before its #fields line" for _ in range(lines))
            return [self._chunk(tally=rejection(self.name, range(first, first + lines), reasons))]
        if header.names != mapping.header.names:
            return [self._chunk(tally=Tally(read=lines, skipped=lines))]
        if self.options.expect is None:
            self.options = replace(self.options, expect=(mapping.sensor, mapping.types))
        parse: Callable[..., Cells] = parse_delimited
        if header.syntax == "json":
            learning = mapping.sensor == TABLE.sensor and self.options.labelled
            parse = parse_json_table if learning else parse_json
        load = partial(parse, self.name, data, first, lines, header, mapping.used, mapping.numeric)
        return [self._chunk(load=load)]

    def _chunk(self, **content: Any) -> Chunk:
        assert self.mapping is not None
        size, self._reported = self.consumed - self._reported, self.consumed
        return Chunk(self.name, self.mapping, self.options, size=size, **content)


def _last_record_end(block: bytes) -> int:
    """Find the last line break that is outside quotes. A quote left open for long is damage."""
    end, quotes = len(block), count(block, '"')
    for _ in range(MAX_QUOTED_LINES):
        if quotes % 2 == 0:
            return end
        start = block.rfind(b"\n", 0, end - 1) + 1
        end, quotes = start, quotes - block.count(b'"', start, end)
    return len(block)
