"""The ways in which files spell a missing value."""

# In lower case, without surrounding spaces.
MISSING = ("", "-", "?", "(empty)", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n")


def is_missing(text: str) -> bool:
    """Tell whether text stands for a missing value, in any letter case."""
    return text.strip().lower() in MISSING
