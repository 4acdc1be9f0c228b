"""Shows a hunt's findings: on the terminal or as JSON, and on a page."""

import json
import math
import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from typer import echo

from qaeguard.cli.console import say

if TYPE_CHECKING:
    from qaeguard.hosts.findings import Findings

_NARROWEST, _WIDEST = 40, 100  # Columns. Longer lines are hard to read.
_PROMPTS = 2  # The lines of the screen that the command and the next prompt take.


def present(findings: Findings, *, as_json: bool = False, report: Path | None = None) -> None:
    """Write the page if one is asked for, and print the findings.

    A terminal gets as much as fits its screen, and a pipe or a file gets all.
    """
    if report:
        from qaeguard.report.hosts import write_hosts_page

        write_hosts_page(findings, report)
    if as_json:
        print(json.dumps(findings.to_json(), indent=2), flush=True)
    else:
        from qaeguard.cli.screen import Screen

        columns, rows = shutil.get_terminal_size()
        height = rows - _PROMPTS - bool(report) if sys.stdout.isatty() else math.inf
        lines = Screen(findings, min(max(columns, _NARROWEST), _WIDEST)).lines(height)
        echo("\n".join(lines), color=False if os.environ.get("NO_COLOR") else None)
    if report:
        say(f"Wrote {report}.")
