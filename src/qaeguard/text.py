"""Writing for people: users' text stays text, and shares are written one way."""

import math

UNDEFINED = "n/a"
# Controls, and the marks that reverse the direction of what follows them.
UNPRINTABLE = "\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069"


def printable(text: object) -> str:
    """Return one line in which every control character is spelled out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def decimals(share: float, least: int) -> int:
    """Return enough decimals that a share short of 0 or 1 is never rounded to it."""
    gap = min(share, 1 - share)
    return max(least, 1 - math.floor(math.log10(gap))) if gap > 1e-12 else least


def percent(share: float | None, *, brief: bool = False) -> str:
    """Write a share, such as 99.966%; if `brief`, without zeros at the end, such as 0.1%."""
    if share is None:
        return UNDEFINED
    digits = f"{100 * share:.{decimals(share, 4) - 2}f}"
    return (digits.rstrip("0").rstrip(".") if brief else digits) + "%"
