"""What a column holds, summed up over any number of rows, and the kind that follows from it."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from qaeguard.flows.schema.layout import CATEGORY, NUMBER, TIME
from qaeguard.flows.schema.values import FAILED_FORMULAS, plain_numbers, to_number
from qaeguard.labels import ATTACK, BENIGN, NEITHER, is_placeholder, plain
from qaeguard.missing import is_missing

# The kinds that a profile can give, beside NUMBER, CATEGORY and TIME.
EMPTY, NESTED_VALUES, ADDRESS, IDENTIFIER = "empty", "nested", "address", "id"
EPOCH, SERIAL = "epoch", "serial"  # Numbers that are times, and numbers that count the rows.
LABEL, PLACEHOLDER = "label", "placeholder"

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WORD = "word"
# What text can be, in the order in which it is tried.
_SHAPES = {
    ADDRESS: r"\d{1,3}(\.\d{1,3}){3}([:/]\d+)?|([0-9a-f]{2}[:-]){5}[0-9a-f]{2}|\w+_(\w\w:){2}\w\w"
    r"|[0-9a-f:]*::[0-9a-f:.]*|([0-9a-f]{1,4}:){7}[0-9a-f]{1,4}",
    # With dots, a version such as 1.3.11 must not pass for a date.
    TIME: r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d{2,4}|\d\d?\.\d\d?\.(\d{4}|\d\d \d+:\d+)"
    rf"|\d\d\.\d\d\.\d\d$|(\d{{4}} )?\d\d?:\d\d|(\w+,? )?(\d\d?[- ])?{_MONTH}[-. ]+\d+)(\b|t).*",
    # This includes numbers that `to_number` refuses, such as 12%: they are errors, not categories.
    NUMBER: r"[-+−(]?[$€£]? ?[.,]?\d[\d,'’\s]*(\.[\d,]*)?(e[-+]?\d+)?([%)$€£-]| [kmgt])?"
    r"|[-+]?\d{1,3}(\.\d{3})+(,\d+)?|[-+]?inf(inity)?|0x[0-9a-f]+|true|false",
}
_SHAPE = re.compile("|".join(f"(?P<{name}>{form})" for name, form in _SHAPES.items()))
_SAYS_BENIGN = re.compile(r"(benign|normal|legit(imate)?|no[-_ ]?attack)([-_ ]?traffic)?")
_SAYS_ATTACK = re.compile(
    r"attack|malic|malware|anomal|(\b|_)d?dos|scan|flood|brute|botnet|mirai|spoof|inject|exploit"
    r"|backdoor|ransom|xss|mitm|recon|c&c"
)
# Seconds since 1970 of the years 1995 to 2040.
_EPOCH = (0.8e9, 2.2e9)
# A column with more distinct numbers than this is a measurement, and one with fewer may be codes.
_MAX_CODES = 20
_MAX_WORDS = 500
# A measurement stays a number if at most one cell in this many is a word.
_STRAY = 1000
_FEW_CELLS = 2000  # Up to here, Python counts faster than polars starts.

# A word, its rows' class, their number, and how many such words it stands for.
type _Count = tuple[str | None, int, int, int]


def _shape(text: str) -> str:
    if is_missing(text) or text.lower() in FAILED_FORMULAS:
        return EMPTY
    found = _SHAPE.fullmatch(text.lower()[:100])
    return (found and found.lastgroup) or _WORD


def _count_words(text: pl.Series, classes: np.ndarray) -> Iterator[Iterable[_Count]]:
    """Count the words of each class, in some parts. Of many rare words, a sample stands for all."""
    if len(text) <= _FEW_CELLS:
        counter = Counter(zip(text.to_list(), classes.tolist(), strict=True))
        yield ((word, cls, count, 1) for (word, cls), count in counter.items())
        return
    counts = (
        pl.DataFrame({"word": text, "cls": classes})
        .group_by("word", "cls", maintain_order=True)
        .len()
    )
    parts = [counts]
    if counts.height > _MAX_WORDS:  # Numbers in an unusual spelling must not hide a few words.
        is_number = pl.col("word").str.contains(rf"(?i)^\s*({_SHAPES[NUMBER]})\s*$")
        counts = counts.sort("len", descending=True, maintain_order=True)
        parts = [counts.filter(is_number), counts.remove(is_number)]
    for part in parts:
        yield ((word, cls, count, 1) for word, cls, count in part.head(_MAX_WORDS).rows())
        if (step := math.ceil(part.height / _MAX_WORDS) - 1) > 0:
            yield (
                (word, cls, count, step)
                for word, cls, count in part.gather_every(step, _MAX_WORDS).rows()
            )


@dataclass(frozen=True)
class Span:
    """The range of some numbers, and whether they count the rows. Spans add in order."""

    count: int = 0
    low: float = math.inf
    high: float = -math.inf
    total: float = 0.0
    whole: bool = True
    rising: bool = True

    @classmethod
    def of(cls, values: np.ndarray) -> Span:
        """Measure the finite ones of some numbers."""
        values = values[np.isfinite(values)]
        if not len(values):
            return cls()
        whole, rising = (values == values.round()).all(), (values[1:] > values[:-1]).all()
        return cls(
            len(values),
            values.min(),
            values.max(),
            float(values.sum(dtype=np.longdouble)),
            bool(whole),
            bool(rising),
        )

    def __add__(self, later: Span) -> Span:
        return Span(
            self.count + later.count,
            min(self.low, later.low),
            max(self.high, later.high),
            self.total + later.total,
            self.whole and later.whole,
            self.rising and later.rising and self.high < later.low,
        )

    def kind(self) -> str:
        """Say whether the numbers are times, row numbers or plain numbers."""
        units = (1, 1e3, 1e6, 1e9)
        if self.count >= 5 and any(
            _EPOCH[0] * unit < self.low and self.high < _EPOCH[1] * unit for unit in units
        ):
            return EPOCH
        if self.count < 20 or not self.whole:
            return NUMBER
        # Row numbers in any order fill their range, and have the sum of that range.
        fills = self.high - self.low + 1 == self.count
        shuffled = fills and 2 * self.total == self.count * (self.low + self.high)
        return SERIAL if self.rising or shuffled else NUMBER


@dataclass(frozen=True)
class Profile:
    """Counts of what a column's cells are, in bounded memory. Profiles add in order.

    Attributes:
        typed: The kind that the column's data type settles, if it does.
        numbers: The cells that are numbers.
        codes: Some of the distinct numbers.
        span: Their range, if it was measured.
        texts: The cells that are neither numbers nor missing.
        distinct: About how many of these differ.
        addresses: How many of them are addresses.
        times: How many of them are times.
        words: The rows of the commonest texts, and of missing values as "", in each class.
    """

    typed: str = ""
    numbers: int = 0
    codes: frozenset[float | str] = frozenset()
    span: Span = field(default_factory=Span)
    texts: int = 0
    distinct: int = 0
    addresses: int = 0
    times: int = 0
    words: Counter[tuple[str, int]] = field(default_factory=Counter)

    @classmethod
    def of(
        cls,
        cells: pl.Series,
        commas: str = "",
        classes: np.ndarray | None = None,
        *,
        measure: bool = True,
    ) -> Profile:
        """Profile cells whose rows have `classes`. Without `measure`, the span is left out."""
        if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
            return cls(NESTED_VALUES)
        if cells.dtype in (pl.Datetime, pl.Date, pl.Time):
            return cls(TIME)
        if cells.dtype == pl.Float64 and not measure and not cells.has_nulls():
            return cls(numbers=len(cells), codes=frozenset(cells.head(4 * _MAX_CODES).to_list()))
        is_text = not (cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Duration))
        if is_text:
            cells = cells.cast(pl.String)
        values = (plain_numbers(cells, commas) if is_text else to_number(cells)[0]).to_numpy()
        is_other = np.isnan(values)
        numbers = values[~is_other] if is_other.any() else values
        profile = cls(
            numbers=len(numbers),
            codes=frozenset(numbers[:: len(numbers) // (10 * _MAX_CODES) + 1].tolist()),
            span=Span.of(numbers) if measure else Span(),
        )
        if not is_text or not is_other.any():
            return profile
        rows = np.flatnonzero(is_other)
        classes = np.full(len(rows), NEITHER) if classes is None else classes[rows]
        for counts in _count_words(cells.gather(rows), classes):
            profile += cls._of_counts(counts)
        return profile

    @classmethod
    def _of_counts(cls, counts: Iterable[_Count]) -> Profile:
        """Profile the cells that are no plain numbers."""
        shapes: Counter[str] = Counter()
        words: Counter[tuple[str, int]] = Counter()
        codes, distinct = set(), Counter[str]()
        for word, class_, count, weight in counts:
            shape = _shape(word := (word or "").strip())
            shapes[shape] += count * weight
            if shape == NUMBER:
                codes.add(word)
            else:
                words["" if shape == EMPTY else word, class_] += count
                distinct[word] = weight * (shape != EMPTY)
        return cls(
            numbers=shapes[NUMBER],
            codes=frozenset(codes),
            texts=shapes[ADDRESS] + shapes[TIME] + shapes[_WORD],
            distinct=distinct.total(),
            addresses=shapes[ADDRESS],
            times=shapes[TIME],
            words=words,
        )

    def __add__(self, later: Profile) -> Profile:
        return Profile(
            self.typed or later.typed,
            self.numbers + later.numbers,
            self.codes if len(self.codes) > _MAX_CODES else self.codes | later.codes,
            self.span + later.span,
            self.texts + later.texts,
            self.distinct + later.distinct,
            self.addresses + later.addresses,
            self.times + later.times,
            Counter(dict((self.words + later.words).most_common(_MAX_WORDS))),
        )

    def without(self, missing: tuple[str, ...]) -> Profile:
        """Count these words as missing values."""
        absent = {word.strip().lower() for word in missing} - {""}
        gone = Counter({pair: n for pair, n in self.words.items() if pair[0].lower() in absent})
        return replace(self, texts=self.texts - gone.total(), words=self.words - gone)

    @property
    def vocabulary(self) -> list[str]:
        """The commonest texts."""
        return list(dict.fromkeys(word for (word, _), _ in self.words.most_common() if word))

    @property
    def is_measurement(self) -> bool:
        """Whether the column has too many distinct numbers for them to be codes."""
        return len(self.codes) > _MAX_CODES

    def kind(self, *, doubtful: bool = False, benign: tuple[str, ...] = ()) -> str:
        """Say what the column holds.

        Args:
            doubtful: The column's name may be a label's.
            benign: The labels that the user called benign.
        """
        cells = self.numbers + self.texts
        if self.typed or not cells:
            return self.typed or EMPTY
        if not self.texts or (self.is_measurement and self.texts <= max(cells // _STRAY, 1)):
            return self.span.kind() if 2 * self.span.count > self.numbers else NUMBER
        # Captures mix addresses with resolved names, and with 0 where a packet has none.
        if 10 * self.addresses >= self.texts:
            return ADDRESS
        # A few cells of another kind are damage, and do not change the column's.
        if self.times and cells - self.times <= max(cells // 10, cells > 2):
            return TIME
        if cells >= 50 and self.distinct > 0.95 * cells:
            return IDENTIFIER
        if not self.numbers and all(map(is_placeholder, self.vocabulary)):
            return PLACEHOLDER
        return LABEL if self._repeats_label(doubtful, benign) else CATEGORY

    def _repeats_label(self, doubtful: bool, benign: tuple[str, ...]) -> bool:
        """Tell whether the words are a label, by what they say and how they follow the classes."""
        said = {plain(word) for word in self.vocabulary}
        calm = {w for w in said if _SAYS_BENIGN.fullmatch(w)} | (said & set(map(plain, benign)))
        if said & {"benign", "malicious"}:
            return True
        usual, hostile = self._of_class(BENIGN), self._of_class(ATTACK)
        if not usual and not hostile:
            return doubtful and bool(calm)
        if self.numbers:
            return False
        if usual and hostile and not usual.keys() & hostile.keys():
            several = doubtful and len(usual) == 1 < len(hostile)
            if several or any(map(_SAYS_ATTACK.search, hostile)):
                return True

        def quiet(words: Counter[str]) -> int:
            return sum(count for word, count in words.items() if word in calm or is_missing(word))

        if not usual or quiet(usual) < 0.98 * usual.total():
            return False
        if calm:
            return 2 * quiet(hostile) <= hostile.total()
        # A column that only attacks fill in names them, if there are enough rows to show it.
        return min(usual.total(), hostile.total()) >= 10 and quiet(hostile) <= 0.1 * hostile.total()

    def _of_class(self, wanted: int) -> Counter[str]:
        words: Counter[str] = Counter()
        for (word, cls), count in self.words.items():
            if cls == wanted:
                words[plain(word)] += count
        return words
