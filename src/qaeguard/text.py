"""Keeping users' text as text, in a terminal or a spreadsheet."""

# Controls, and the marks that reverse the direction of what follows them.
UNPRINTABLE = "\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069"


def printable(text: object) -> str:
    """Return one line in which every control character is spelled out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))
