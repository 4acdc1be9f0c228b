"""What a file's start says about its rows."""

import re
from dataclasses import dataclass
from functools import lru_cache

# Joins the keys of nested JSON objects. A dot would not do: Zeek's flat keys hold dots.
NESTED = "\x1f"
MAX_COLUMNS = 10_000


@dataclass(frozen=True)
class Header:
    """The syntax and the columns of the rows that follow. Every field is plain JSON data.

    Attributes:
        syntax: zeek, csv, arff, json, or frame for rows that come already typed.
        names: The columns, as the file spells them.
        kinds: What each column was seen to hold (see `Profile.kind`); empty if not examined.
        separator: The character between fields.
        nulls: The spellings of a missing value that the file is known to use.
        commas: What a comma in a number is: "decimal", "thousands", or "" if not known.
        marker: Text found in a CSV header and not in its rows, by which a later header is found.
        epoch: Whether the flows' times are written as numbers.
        framing: How JSON objects are set out: "" for one a line, "syslog" for one behind each
            line's prefix, or "array" for nfdump's list of objects that span lines.
        log: The name that a Zeek log gives itself, such as conn.
        date: A date of the file that starts with a day or a month, if it has one.
        date_order: "dmy" or "mdy", if the file shows which.
        day_numbers: The columns of times that look like a spreadsheet's numbers of days.
    """

    syntax: str
    names: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    separator: str = "\t"
    nulls: tuple[str, ...] = ("-",)
    commas: str = ""
    marker: str = ""
    epoch: bool = False
    framing: str = ""
    log: str = ""
    date: str = ""
    date_order: str = ""
    day_numbers: tuple[int, ...] = ()

    @property
    def quote(self) -> str | None:
        """The character that quotes a field."""
        return {"csv": '"', "arff": "'"}.get(self.syntax)


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """Reduce a column's name to what its spellings share: ` Dst Port` gives `dst_port`."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def shown(name: str) -> str:
    """Give a column's name as users see and type it."""
    return name.replace(NESTED, ".").strip()
