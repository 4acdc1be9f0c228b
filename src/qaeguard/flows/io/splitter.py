"""Cutting a stream of text into chunks, whether it is a finished file or a live log."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any

from qaeguard.errors import InputError
from qaeguard.flows.chunks import Chunk
from qaeguard.flows.formats.delimited import DelimitedRows, count
from qaeguard.flows.formats.jsonlines import ARRAY, JsonRows, with_keys
from qaeguard.flows.formats.sample import examine_text, look_ahead
from qaeguard.flows.formats.sniff import (
    refuse_binary,
    sniff,
    split_names,
    with_sparse_keys,
    zeek_directive,
)
from qaeguard.flows.formats.text import as_utf8
from qaeguard.flows.io.pairing import Pairing
from qaeguard.flows.records import NotFlowsError, ReadOptions, Tally, rejection
from qaeguard.flows.schema.conversion import undecoded
from qaeguard.flows.schema.header import Header, key
from qaeguard.flows.schema.mapping import ColumnMapping, is_other_log, map_columns
from qaeguard.flows.schema.sensors import recognise

MAX_LINE = 8 << 20
# A quoted field is kept whole across this many line breaks.
MAX_QUOTED_LINES = 20
# Short lines under a wide header would take far more memory than their bytes suggest.
_MAX_CELLS, _LEAST_WIDTH = 8_000_000, 16
# Version 1 had no open NetFlow connections, and fewer fields in its header.
STATE_VERSION = 2
_BOM = "\ufeff".encode()


class Splitter:
    """Cuts the bytes of one file, as they come, into chunks of whole records.

    A half-written last line is held back until its end comes. To resume a file, pass an earlier
    `state()` and feed the bytes from offset `consumed` on.

    Args:
        name: What messages call the file.
        options: How to read it.
        state: Where an earlier splitter stopped.
        tables: If false, only a known sensor's layout is accepted.
        pair: Join NetFlow's records into connections, which are held back until they are over.
        whole: Gives the whole file, if it is finished and its first rows leave a doubt.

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
        pair: bool = True,
        whole: Callable[[], Iterator[bytes]] | None = None,
    ) -> None:
        self.name, self.options, self._tables = name, options, tables
        self._pairing, self._whole = Pairing() if pair else None, whole
        self.consumed = self.line = 0
        self.mapping: ColumnMapping | None = None
        self._header: Header | None = None
        self._held = b""
        self._overlong = self._carriage = False
        self._reported = 0
        if state is not None:
            try:
                self._restore(state)
            except InputError:
                raise
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                raise InputError(f"the saved position in {name} is damaged: {error!r}") from None

    def state(self) -> dict[str, Any]:
        """Give the position, the current header and the open connections, as JSON data."""
        return {
            "version": STATE_VERSION,
            "consumed": self.consumed,
            "line": self.line,
            "header": asdict(self._header) if self._header else None,
            "overlong": self._overlong,
            "carriage": self._carriage,
            "pairing": self._pairing and self._pairing.state(),
        }

    def _restore(self, state: Mapping[str, Any]) -> None:
        if state["version"] > STATE_VERSION:
            raise InputError(f"the position in {self.name} was saved by a newer qaeguard; upgrade")
        self.consumed = self._reported = int(state["consumed"])
        self.line = int(state["line"])
        self._overlong, self._carriage = state["overlong"], state["carriage"]
        self._pairing = Pairing(state.get("pairing"))
        if saved := state["header"]:
            fields: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in saved.items()}
            header = Header(**fields)
            self._header = header = with_sparse_keys(header) if header.syntax == "json" else header
            if not is_other_log(header):
                self._take_header(header)

    def adopt(self, options: ReadOptions) -> None:
        """Read on with other options, such as a new model's, unless they do not fit the file."""
        self.mapping = self.mapping and map_columns(self.name, self.mapping.header, options)
        self.options = options

    def flush(self) -> list[Chunk]:
        """Give the NetFlow connections that are held back, as when a live log has gone silent."""
        if self._pairing is None or self.mapping is None:
            return []
        return self._pairing.flush(self._chunk())

    def feed(self, data: bytes) -> list[Chunk]:
        """Take the next bytes, and give the chunks that they complete."""
        if self._header is None and not self.consumed and not self._held:
            refuse_binary(self.name, data)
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
        return chunks + self.flush()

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
        """Turn whole lines into chunks, one for each run of rows between headers."""
        if self._header is None and (block := self._start(block, final=final)) == b"":
            return []
        assert self._header is not None
        if not final:
            end = _last_record_end(block, self._header)
            if end < len(block):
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
        if text[:1].isspace() and (
            blank := text.rfind(b"\n", 0, len(text) - len(text.lstrip())) + 1
        ):
            self.line += count(text[:blank], "\n")
            self.consumed += len(block) - len(text) + blank
            block = text = text[blank:]
        found = sniff(self.name, text, self.options, final=final)
        if found is None:
            self._held = block + self._held
            return b""
        header, skip = found
        if header.syntax != "zeek" and recognise(header.names).is_table:
            self._check_table(header)
            header = with_keys(header, self.options.keys) if header.syntax == "json" else header
        if self._whole is not None:
            header = look_ahead(header, self._whole, self.options)
        self._take_header(header)
        rows = text.split(b"\n", skip)[-1]
        self.line += skip
        self.consumed += len(block) - len(rows)
        return rows

    def _check_table(self, header: Header) -> None:
        if not self._tables:
            raise NotFlowsError(f"{self.name} is in no known layout of flows")
        choices = self.options.chosen
        if any("\ufffd" in name for name in header.names) and not choices.legacy:
            raise undecoded(f"the header of {self.name}", choices.text_encoding)

    def _text(self, line: bytes) -> str:
        return as_utf8(line, self.options.chosen.text_encoding)[0].decode("utf-8-sig")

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
            cells = split_names(self._text(block[start : at - 1]), header.separator)
            if 2 * len({*map(key, cells)} & {*map(key, header.names)} - {""}) > len(header.names):
                return start, at
        return len(block), len(block)

    def _read_header(self, block: bytes, start: int, end: int) -> None:
        header = self._header
        assert header is not None
        line = self._text(block[start : end - 1])
        self.line += 1
        self.consumed += end - start
        if header.syntax == "zeek":
            self._take_header(zeek_directive(header, line))
        elif (names := tuple(split_names(line, header.separator))) != header.names:
            rows = as_utf8(block[end:], self.options.chosen.text_encoding)[0]
            self._take_header(examine_text(replace(header, names=names, marker=line), rows))

    def _take_header(self, header: Header) -> None:
        # In joined Zeek logs, the rows of another log are skipped, and the mapping stays.
        if header.names and not (self.mapping and is_other_log(header)):
            self.mapping = map_columns(self.name, header, self.options)
        self._header = header

    def _rows(self, data: bytes) -> list[Chunk]:
        mapping, header, lines = self.mapping, self._header, count(data, "\n")
        assert header is not None
        if not data.isspace() and (middle := _divide(data, lines, header)):
            return self._rows(data[:middle]) + self._rows(data[middle:])
        first = self.line + 1
        self.line += lines
        self.consumed += len(data)
        if data.isspace():
            return []
        if mapping is None:
            raise InputError(f"{self.name}, line {first}: a Zeek row comes before any #fields line")
        if not header.names:
            reasons = ("comes before its #fields line" for _ in range(lines))
            return [self._chunk(tally=rejection(self.name, range(first, first + lines), reasons))]
        if is_other_log(header):
            return [self._chunk(tally=Tally(read=lines, skipped=lines))]
        self.options = self.options.fixed_by(mapping.sensor, mapping.types)
        rows = JsonRows if header.syntax == "json" else DelimitedRows
        encoding = self.options.chosen.text_encoding
        chunk = self._chunk(load=rows(self.name, data, first, lines, encoding))
        return [
            self._pairing.add(chunk, chunk.parse()) if self._pairing and mapping.pairs else chunk
        ]

    def _chunk(self, **content: Any) -> Chunk:
        assert self.mapping is not None
        size, self._reported = self.consumed - self._reported, self.consumed
        return Chunk(self.name, self.mapping, self.options, size=size, **content)


def _divide(data: bytes, lines: int, header: Header) -> int:
    """Find where whole records should become two chunks; 0 if they should stay one."""
    # nfdump's summary would send all the rows before it through the slow parser.
    if header.syntax == "csv" and (summary := data.find(b"\nSummary", -1000)) >= 0:
        return summary + 1
    width = _LEAST_WIDTH if header.framing == ARRAY else max(len(header.names), _LEAST_WIDTH)
    if lines * width <= _MAX_CELLS:
        return 0
    half = data[: data.rfind(b"\n", 0, len(data) // 2) + 1 or data.find(b"\n") + 1]
    return _last_record_end(half, header) or len(half)


def _last_record_end(block: bytes, header: Header) -> int:
    """Find the last line break that is outside quotes and objects."""
    if header.framing == ARRAY:
        close = block.rfind(b"\n}")
        return block.index(b"\n", close + 1) + 1 if close >= 0 else 0
    if header.syntax != "csv" or b'"' not in block:
        return len(block)
    # A quote that is left open for long is damage.
    end, quotes = len(block), count(block, '"')
    for _ in range(MAX_QUOTED_LINES):
        if quotes % 2 == 0:
            return end
        start = block.rfind(b"\n", 0, end - 1) + 1
        end, quotes = start, quotes - block.count(b'"', start, end)
    return len(block)
