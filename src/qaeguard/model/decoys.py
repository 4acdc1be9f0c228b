"""Decoys: benign flows with some columns set at random, which training treats as attacks.

Rotation angles wrap around, so a classifier that saw only real flows gives any value far from
them. Decoys teach it that leaving the benign flows, in any column, is suspect.
"""

import numpy as np

from qaeguard.model.grid import Grid

# With fewer distinct benign rows, the benign flows that training lacks would pass for decoys.
MIN_BENIGN_FOR_DECOYS = 4000
_DECOYS = 16_384
_CHANGED = 0.1, 0.8  # Each decoy draws, from this range, the chance that a column changes.


def make_decoys(
    grid: Grid,
    cells: np.ndarray,
    benign: np.ndarray,
    columns: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """Return the cells (columns, decoys) of decoys.

    Args:
        grid: the columns.
        cells: (columns, rows) the training rows.
        benign: (rows,) the weight of each as a benign flow.
        columns: those that may change, and a decoy draws at least one.
        random: draws the flows, the columns and their new cells.
    """
    decoys = cells.take(random.choice(len(benign), _DECOYS, p=benign / benign.sum()), axis=1)
    shares, surely = random.uniform(*_CHANGED, _DECOYS), random.choice(columns, _DECOYS)
    for column in columns:
        changed = np.flatnonzero((random.random(_DECOYS) < shares) | (surely == column))
        decoys[column, changed] = random.integers(grid.columns[column].size, size=len(changed))
    return decoys
