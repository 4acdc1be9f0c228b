"""Self-contained HTML pages, with no scripts and nothing to fetch. All text is escaped."""

import base64
import io
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.rcsetup
from matplotlib.figure import Figure

from qaeguard.files import replacing
from qaeguard.report.rendering import render
from qaeguard.text import printable

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#3b4252", "#999999")
_INK, _RULE = "#475467", "#d0d5dd"
_STYLE: Any = {
    "axes.prop_cycle": matplotlib.rcsetup.cycler(color=COLOURS),
    "axes.edgecolor": _RULE,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.labelcolor": _INK,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "font.size": 9,
    "grid.color": "#eef0f3",
    "legend.frameon": False,
    "svg.hashsalt": "qaeguard",  # The same figure gives the same bytes.
    "text.color": "#1d2939",
    "text.usetex": False,
    **{f"{axis}tick.color": _RULE for axis in "xy"},
    **{f"{axis}tick.labelcolor": _INK for axis in "xy"},
}


def literal(text: object) -> str:
    """Return a user's text as matplotlib must be given it, never to be read as a formula."""
    return printable(text).replace("$", r"\$")


@dataclass(frozen=True)
class Cell:
    """A table's cell with more than text.

    Attributes:
        text: what it says.
        note: small print after that.
        tag: a word that stands out after that.
        bar: from 0 to 1, the length of a bar before it.
    """

    text: object
    note: str = ""
    tag: str = ""
    bar: float | None = None


class Page:
    """A page that grows block by block, from the top."""

    def __init__(self, title: str, subtitle: str = "") -> None:
        self._title, self._subtitle = title, subtitle
        self._blocks: list[dict[str, Any]] = []

    def _add(self, kind: str, **content: Any) -> None:
        self._blocks.append({"kind": kind, **content})

    def heading(self, text: str) -> None:
        """Start a section."""
        self._add("heading", text=text)

    def text(self, text: str, *, warning: bool = False) -> None:
        """Add a paragraph."""
        self._add("text", text=text, warning=warning)

    def tiles(self, tiles: Iterable[tuple[str, str, str]]) -> None:
        """Add a row of headline figures, each a name, a value and small print."""
        self._add("tiles", tiles=list(tiles))

    def table(
        self,
        header: Sequence[str],
        rows: Iterable[Sequence[object]],
        *,
        caption: str = "",
        text_columns: int = 1,
    ) -> None:
        """Add a table of values or `Cell`s; columns after the first `text_columns` align right."""
        cells = [[c if isinstance(c, Cell) else Cell(c) for c in row] for row in rows]
        self._add("table", header=header, rows=cells, caption=caption, left=text_columns)

    @contextmanager
    def figure(self, caption: str, *, height: float = 3.4) -> Iterator[Figure]:
        """Yield an empty figure as wide as the page, and add it once it is drawn.

        Args:
            caption: stands below it.
            height: in inches, of which the width has 9.
        """
        image = io.BytesIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = Figure(figsize=(9, height), dpi=160, layout="constrained")
            yield figure
            figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
        self._add("figure", caption=caption, image=base64.b64encode(image.getvalue()).decode())

    def html(self) -> str:
        """Return the whole page."""
        return render("page.html", title=self._title, subtitle=self._subtitle, blocks=self._blocks)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page; a failure leaves any old one as it was."""
        with replacing(path) as stream:
            stream.write(self.html().encode())
