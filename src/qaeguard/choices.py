"""What a user can say about how to read flows. A model remembers it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from qaeguard.errors import InputError

DAY_FIRST, MONTH_FIRST = "dmy", "mdy"


@dataclass(frozen=True, kw_only=True)
class Choices:
    """Choices that overrule the reader's guesses. Where several values fit, one may stand alone.

    Attributes:
        label: The label column, if it has no usual name.
        benign: The labels that mean benign, if they are no usual words.
        use: Columns to use as features, although they would be left out.
        drop: Columns to leave out.
        as_number: Columns to use as numbers.
        as_category: Columns to use as categories.
        missing: Further words that stand for a missing number.
        time_column: The column of each flow's start.
        source_column: The column of the address that opened the connection.
        destination_column: The column of the other address.
        source_port_column: The column of the source's port.
        destination_port_column: The column of the destination's port.
        text_encoding: The encoding of text that is not UTF-8, such as cp1252.
        date_order: "dmy" or "mdy", for dates such as 03/08/2024.
        sampling_rate: The exporter counted one packet in this many.
        legacy: Give the values on which models of formats 1 to 3 were trained: Zeek's services in
            the order written, and U+FFFD for bytes that are not UTF-8.
    """

    label: str | None = None
    benign: tuple[str, ...] = ()
    use: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    as_number: tuple[str, ...] = ()
    as_category: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    time_column: str | None = None
    source_column: str | None = None
    destination_column: str | None = None
    source_port_column: str | None = None
    destination_port_column: str | None = None
    text_encoding: str | None = None
    date_order: str | None = None
    sampling_rate: int | None = None
    legacy: bool = False

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.default == ():
                several = isinstance(value, list | tuple | set | frozenset)
                values = value if several else [] if value is None else [value]
                object.__setattr__(self, field.name, tuple(map(str, values)))
            elif field.type == str | None and not isinstance(value, str | None):
                raise InputError(f"{field.name} must be text, got {value!r}")
        if self.date_order not in (None, DAY_FIRST, MONTH_FIRST):
            raise InputError(f"the date order must be dmy or mdy, got {self.date_order!r}")
        rate = self.sampling_rate
        if rate is not None and not (isinstance(rate, int) and 1 <= rate <= 2**32):
            raise InputError(f"the sampling rate must be a whole number from 1 up, got {rate!r}")
        try:
            "text".encode(self.text_encoding or "utf-8")
        except LookupError, ValueError:
            raise InputError(f"{self.text_encoding!r} is no known text encoding") from None

    def to_json(self) -> dict[str, Any]:
        """Give the choices that were made, as JSON data."""
        return {name: value for name, value in asdict(self).items() if value}

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Choices:
        """Undo `to_json`."""
        if unknown := sorted(set(document) - {field.name for field in fields(cls)}):
            raise InputError(f"{unknown[0]!r} is no reading option")
        return cls(**document)

    def over(self, earlier: Choices) -> Choices:
        """Give these choices, and the `earlier` ones wherever these say nothing."""
        return replace(earlier, **self.to_json())
