"""The picture of a chip, with the lines of qubits that each measurement uses."""

from collections.abc import Sequence

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import FigureBase

from qaeguard.devices.cost import Lines

_USED, _IDLE, _COUPLER, _TEXT = "#c2410c", "#e7ecf2", "#d0d5dd", "#475467"


def draw_lines(
    figure: FigureBase, edges: Sequence[Sequence[int]], coordinates: np.ndarray, lines: Lines
) -> None:
    """Draw the chip once for each measurement; about 5 inches a panel suit 156 qubits."""
    places, couplers = np.asarray(coordinates), np.asarray(edges)
    panels = figure.subplots(1, len(lines), squeeze=False)[0]
    for panel, (name, copies) in zip(panels, lines.items(), strict=True):
        owners = np.full(len(places), -1)
        for index, line in enumerate(copies):
            owners[list(line)] = index
        used = owners >= 0
        within = used[couplers[:, 0]] & (owners[couplers[:, 0]] == owners[couplers[:, 1]])
        colours, widths = np.where(within, _USED, _COUPLER).tolist(), np.where(within, 4, 1.5)
        panel.add_collection(LineCollection(list(places[couplers]), colors=colours, lw=widths))
        panel.scatter(*places.T, s=170, c=np.where(used, _USED, _IDLE).tolist(), zorder=2)
        for qubit, (x, y) in enumerate(places):
            colour = "white" if used[qubit] else _TEXT
            panel.text(x, y, str(qubit), ha="center", va="center_baseline", size=5.5, color=colour)
        rows = f"{len(copies)} row{'s' * (len(copies) != 1)}"
        panel.set_title(f"{name}: {rows} a circuit, on {used.sum()} of {len(places)} qubits")
        panel.invert_yaxis()
        panel.set_axis_off()
