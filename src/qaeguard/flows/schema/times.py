"""From times as people and sensors write them to seconds since 1970."""

import re
from collections.abc import Iterable

import polars as pl

from qaeguard.choices import DAY_FIRST, MONTH_FIRST
from qaeguard.flows.schema.values import plain_numbers, to_number

# A date whose first two numbers are the day and the month, in some order.
DAY_AND_MONTH = re.compile(r"\d\d?([-/.])\d\d?\1(\d{4}|\d\d)\b")
TIME_OF_DAY = r"^\s*\d\d?:\d\d"
_DATES = {
    r"\d{4}([-/.])\d\d?\1\d\d?": "%Y{0}%m{0}%d",
    r"\d\d?([-/.])\d\d?\1\d{4}": "{first}{0}{second}{0}%Y",
    r"\d\d?([-/.])\d\d?\1\d\d": "{first}{0}{second}{0}%y",
    r"[A-Za-z]{3} +\d\d?(,?) \d{4}": "%b %d{0} %Y",
    r"\d\d?([- ])[A-Za-z]{3}\1\d{4}": "%d{0}%b{0}%Y",
}
_CLOCK = re.compile(
    r"(?:(?P<gap>T|,? +(?:@ )?)\d\d?:\d\d(?P<seconds>:\d\d(?P<fraction>\.\d+)?)?"
    r"(?P<half> ?[AaPp][Mm])?(?:(?P<space> ?)(?:(?P<utc>Z|UTC|GMT)|(?P<zone>[-+][\d:]+)))?)?"
)
# One column may mix this many ways of writing a time.
_MAX_FORMS = 16


def to_time(cells: pl.Series, commas: str = "", order: str = "") -> pl.Series:
    """Convert to seconds since 1970, or null. A time without a zone is taken as UTC.

    Without an `order` of day and month, a date that could be read both ways is null.
    """
    if cells.dtype in (pl.Datetime, pl.Date):
        return cells.dt.epoch("us") / 1e6
    if cells.dtype.is_numeric():
        return _seconds(to_number(cells)[0])
    text = cells.cast(pl.String)
    if len(text) and (uniform := _parse_uniform(text, order)) is not None:
        return uniform
    text = text.str.strip_chars()
    seconds = pl.repeat(None, len(text), dtype=pl.Float64, eager=True).alias(cells.name)
    rows = text.is_not_null().arg_true()
    text = text.drop_nulls()
    for _ in range(_MAX_FORMS):
        if text.is_empty():
            break
        parsed = _parse_like(text[0], text, commas, order)
        seconds = seconds.scatter(rows, parsed)
        rest = parsed.is_null()
        if parsed[0] is None:  # Others of the same shape have failed too, so they need no new try.
            shapes = text.str.replace_all(r"\d+", "0")
            rest &= shapes != shapes[0]
        rows, text = rows.filter(rest), text.filter(rest)
    return seconds


def _parse_uniform(text: pl.Series, order: str) -> pl.Series | None:
    """Parse times that all have the first one's format, digits and zone, as a sensor's do.

    polars is many times faster with a format of fixed widths and without a zone.
    """
    example = text[0] or ""
    if not (form := _format(example, order)) or (DAY_AND_MONTH.match(example) and not order):
        return None
    if fraction := re.search(r":\d\d\.(\d{9}|\d{6}|\d{3})(?!\d)", example):
        form = form.replace("%.f", f".%{len(fraction[1])}f")
    offset = 0
    if form.endswith("%#z") and (zone := re.search(r"([-+]\d\d):?(\d\d)$", example)):
        form = form.removesuffix("%#z") + zone[0]
        offset = 3600 * int(zone[1]) + 60 * int(zone[1][0] + zone[2])
    seconds = _parse(text, form, offset)
    return seconds if seconds.null_count() == text.null_count() else None


def _parse_like(example: str, text: pl.Series, commas: str, order: str) -> pl.Series:
    """Parse the cells that are written as `example` is."""
    if not DAY_AND_MONTH.match(example) or order:
        form = _format(example, order)
        return _parse(text, form) if form else _seconds(to_number(plain_numbers(text, commas))[0])
    one, other = (_parse_like(example, text, commas, way) for way in (DAY_FIRST, MONTH_FIRST))
    return one.fill_null(other).set((one != other).fill_null(False), None)


def _format(example: str, order: str) -> str | None:
    """Give the strptime format in which a time is written, or None if it is in no known one."""
    first, second = ("%m", "%d") if order == MONTH_FIRST else ("%d", "%m")
    for pattern, form in _DATES.items():
        if (date := re.match(pattern, example)) and (
            clock := _CLOCK.fullmatch(example, date.end())
        ):
            return form.format(date[1], first=first, second=second) + _clock_format(clock)
    return None


def _clock_format(clock: re.Match[str]) -> str:
    if not clock["gap"]:
        return ""
    form = clock["gap"] + ("%I:%M" if clock["half"] else "%H:%M")
    if clock["seconds"]:
        form += ":%S%.f" if clock["fraction"] else ":%S"
    if clock["half"]:
        form += clock["half"][:-2] + "%p"
    if clock["utc"] or clock["zone"]:
        form += clock["space"] + (clock["utc"] or "%#z")
    return form


def _parse(text: pl.Series, form: str, offset: int = 0) -> pl.Series:
    parsed = text.str.to_datetime(form, time_unit="us", strict=False, cache=False)
    return (parsed.to_physical() - offset * 1_000_000) / 1e6


def _seconds(times: pl.Series) -> pl.Series:
    """Bring milli-, micro- and nanoseconds to seconds: 1e11 s is past the year 5000."""
    for _ in range(3):
        if not (late := times > 1e11).any():
            break
        times = (times / 1000).zip_with(late.fill_null(False), times)
    return times


def date_order(example: str, blocks: Iterable[bytes]) -> str:
    """Find in text a date like `example` that shows the order of day and month; "" if none does."""
    date = DAY_AND_MONTH.match(example)
    assert date is not None
    gap, day = re.escape(date[1]), r"(?:1[3-9]|2\d|3[01])"
    # Starting at the first separator makes the search many times faster.
    day_first = rf"(?<=[^\w./-]{day}{gap})(?:0?[1-9]|1[012])"
    month_first = rf"(?:(?<=[^\w./-]\d{gap})|(?<=[^\w./-][01]\d{gap}))({day})"
    year = rf"{gap}\d{{{len(date[2])}}}(?![\d./-])"
    shows = re.compile(f"{gap}(?:{day_first}|{month_first}){year}".encode())
    for block in blocks:
        if found := shows.search(b"\n" + block):
            return MONTH_FIRST if found[1] else DAY_FIRST
    return ""
