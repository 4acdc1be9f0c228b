"""Lines of a text file that wait to be parsed."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import polars as pl

from qaeguard.flows.chunks import Cells
from qaeguard.flows.schema.mapping import ColumnMapping


def as_utf8(data: bytes, encoding: str | None) -> tuple[bytes, bool]:
    """Give text in UTF-8, and say whether some of its bytes had to become U+FFFD.

    `encoding` is that of text which is not UTF-8, so a model that remembers one still reads both.
    """
    if data.isascii():
        return data, False
    try:
        data.decode()
    except UnicodeDecodeError:
        text = data.decode(encoding or "utf-8", errors="replace")
        return text.encode(), "\ufffd" in text
    return data, False


@dataclass(frozen=True)
class TextRows(ABC):
    """A `Chunk.load` for `lines` whole lines of a file, numbered from `first`."""

    file: str
    data: bytes
    first: int
    lines: int
    encoding: str | None

    def __call__(self, mapping: ColumnMapping) -> Cells:
        data, undecoded = self.utf8()
        cells, tally = self.parse(data, mapping)
        return cells.with_columns(undecoded=pl.lit(None)) if undecoded else cells, tally

    def utf8(self) -> tuple[bytes, bool]:
        """Give the lines as `as_utf8` does."""
        return as_utf8(self.data, self.encoding)

    @abstractmethod
    def parse(self, data: bytes, mapping: ColumnMapping) -> Cells:
        """Parse the lines, given in UTF-8, for the columns that the mapping uses."""
