"""Messages and progress on standard error, and tables of results on standard output."""

import io
import logging
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from qaeguard.text import printable


def escape_unencodable() -> None:
    """Make standard output spell out the characters that the locale lacks, and not fail."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def say(message: object) -> None:
    """Write one line to standard error."""
    print(printable(message), file=sys.stderr, flush=True)


class Messages(logging.Handler):
    """Shows the library's log as plain lines."""

    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def show(facts: Iterable[tuple[str, object]]) -> None:
    """Write named facts to standard output, in two columns."""
    rows = [(name, printable(value)) for name, value in facts]
    indent = 2 + max(len(name) for name, _ in rows)
    width = max(shutil.get_terminal_size((100, 24)).columns, indent + 30)
    for name, value in rows:
        first, rest = name.ljust(indent), " " * indent
        print(textwrap.fill(value, width, initial_indent=first, subsequent_indent=rest))
    sys.stdout.flush()


@contextmanager
def progress_bars(*, shown: bool = True) -> Iterator[Callable[[str, int, int], None]]:
    """Yield a `Progress` that draws a bar for each phase, if standard error is a terminal."""
    if not (shown and sys.stderr.isatty()):
        yield lambda phase, done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress, TaskID

    tasks: dict[str, TaskID] = {}
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:

        def update(phase: str, done: int, total: int) -> None:
            if phase not in tasks:
                tasks[phase] = bars.add_task(phase)
            bars.update(tasks[phase], completed=done, total=total or None)

        yield update
