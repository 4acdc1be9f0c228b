"""Counts, durations and sizes as people write them."""

from datetime import UTC, datetime


def count_text(count: float, noun: str) -> str:
    """Write a count with its noun, such as "1,440 connections"."""
    plural = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,.0f} {noun}{plural}"


def number_text(value: float) -> str:
    """Write a number whole, or with two digits if it is under ten."""
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.2g}" if value >= 0.001 else "0"


def duration_text(seconds: float) -> str:
    """Write a duration, such as "90 s" or "2.5 h"."""
    for unit, length, least in (("days", 86_400, 2), ("h", 3600, 1.5), ("min", 60, 2)):
        if seconds >= least * length:
            return f"{number_text(seconds / length)} {unit}"
    return f"{number_text(seconds)} s"


def size_text(size: float) -> str:
    """Write a number of bytes, such as "24 MB"."""
    for unit, length in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= length:
            return f"{number_text(size / length)} {unit}"
    return count_text(size, "byte")


def endpoint_text(address: str, port: int | None) -> str:
    """Write an address with its port, if there is one."""
    if port is None:
        return address
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def time_text(seconds: float) -> str:
    """Write a time in ISO 8601, in UTC."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
