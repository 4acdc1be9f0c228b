"""The learned encoding: each amplitude is a trainable function of one column.

For a number it is piecewise linear in signed log1p, plus an offset for each common exact value;
for a category it is one weight a value. Training ends with a plain table for each amplitude.
"""

import numpy as np

from qaeguard.features.discretiser import MISSING, Column, Discretiser
from qaeguard.features.encoding import Lookup
from qaeguard.quantum.jit import kernel
from qaeguard.training.examples import COMMON
from qaeguard.training.optimizers import Adam

CONSTANT = 3.0  # Amplitude 0. It keeps a row's distance from the mean, which normalising loses.
_KNOTS = 12
_OFFSETS = 128
_COPIES = 5  # The most amplitudes that one column gets.
_CLIP = 6.0


@kernel
def _gather(
    bins: np.ndarray,
    columns: np.ndarray,
    places: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    for k in range(len(columns)):
        column = columns[k]
        for row in range(len(bins)):
            place, own = places[column, bins[row, column]], offsets[column, bins[row, column]]
            knot = np.uint32(place)
            low, high = weights[k, knot], weights[k, np.uint32(knot + 1)]
            out[k, row] = low + (place - np.float32(knot)) * (high - low) + weights[k, own]


@kernel
def _scatter(
    bins: np.ndarray,
    columns: np.ndarray,
    places: np.ndarray,
    offsets: np.ndarray,
    d_weights: np.ndarray,
    d_out: np.ndarray,
) -> None:
    for row in range(len(bins)):
        for k in range(len(columns)):
            column = columns[k]
            place, own = places[column, bins[row, column]], offsets[column, bins[row, column]]
            knot = np.uint32(place)
            upper = (place - np.float32(knot)) * d_out[k, row]
            d_weights[k, knot] += d_out[k, row] - upper
            d_weights[k, np.uint32(knot + 1)] += upper
            d_weights[k, own] += d_out[k, row]


def _knots(column: Column, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each bin's place among the knots, and the knots' z-scores."""
    if column.edges is None or not counts[1:].any():
        return np.zeros(column.size), np.zeros(1)
    centers, counts = column.centers[1:], counts[1:]
    mass = np.sqrt(counts).cumsum()
    knots = np.unique(centers[mass.searchsorted(np.linspace(1, mass[-1], _KNOTS))])
    mean = np.average(centers, weights=counts)
    deviation = np.sqrt(np.average((centers - mean) ** 2, weights=counts))
    scores = ((knots - mean) / (deviation or 1.0)).clip(-_CLIP, _CLIP)
    return np.append(0.0, np.interp(centers, knots, np.arange(len(knots)))), scores


class LearnedEncoding:
    """Trainable tables for at most `size` amplitudes.

    Args:
        discretiser: the columns.
        bins: (columns, rows) the distinct training rows.
        votes: (rows,) how often each counts.
        merit: (columns,) decides which columns come first when amplitudes are short.
        size: the number of amplitudes.
        random: draws the categories' first weights.
    """

    def __init__(
        self,
        discretiser: Discretiser,
        bins: np.ndarray,
        votes: np.ndarray,
        merit: np.ndarray,
        size: int,
        random: np.random.Generator,
    ) -> None:
        # Weights, by place: the knots, one that is always zero, the missing value, the offsets.
        spare, missing = _KNOTS + 1, _KNOTS + 2
        self._places = np.zeros((len(discretiser.columns), discretiser.width), np.float32)
        self._offsets = np.full(self._places.shape, spare, np.uint16)
        self._spare = spare
        starts, variety = [], []
        for place, column in enumerate(discretiser.columns):
            counts = np.bincount(bins[place], votes, column.size)
            self._places[place, : column.size], scores = _knots(column, counts)
            common = np.argsort(-counts * column.exact, kind="stable")[:_OFFSETS]
            common = common[column.exact[common] & (counts[common] >= COMMON)]
            self._offsets[place, common] = missing + 1 + np.arange(len(common))
            self._offsets[place, MISSING] = missing
            starts.append(scores)
            variety.append(np.count_nonzero(counts))

        varied = [place for place in np.argsort(-merit, kind="stable") if variety[place] > 1]
        rich = [place for place in varied if variety[place] > 2]
        rich.sort(
            key=lambda place: (discretiser.columns[place].edges is not None, -len(starts[place]))
        )
        wanted = [(place, copy) for copy in range(_COPIES) for place in (rich if copy else varied)]
        chosen = wanted[: size - 1]
        self.columns = np.array([place for place, _ in chosen], np.uint32)
        self._weights = np.zeros((len(chosen), missing + 1 + _OFFSETS), np.float32)
        for weights, (place, copy) in zip(self._weights, chosen, strict=True):
            scores = starts[place]
            if discretiser.columns[place].edges is None:
                weights[missing:] = random.normal(0, 0.5, 1 + _OFFSETS)
            else:
                wave = 0.5 * np.cos(np.pi * copy * np.linspace(0, 1, len(scores)))
                weights[: len(scores)], weights[missing] = wave if copy else scores, -1.0
        self._adam = Adam(self._weights)

    def values(self, bins: np.ndarray) -> np.ndarray:
        """Return the amplitudes (1 + len(columns), rows) of C-ordered bins (rows, columns)."""
        out = np.empty((1 + len(self.columns), len(bins)), np.float32)
        out[0] = CONSTANT
        _gather(bins, self.columns, self._places, self._offsets, self._weights, out[1:])
        return out

    def gradient(self, bins: np.ndarray, d_values: np.ndarray) -> np.ndarray:
        """Carry a gradient by `values` on to the weights."""
        d_weights = np.zeros_like(self._weights)
        _scatter(bins, self.columns, self._places, self._offsets, d_weights, d_values[1:])
        d_weights[:, self._spare] = 0
        return d_weights

    def step(self, bins: np.ndarray, d_values: np.ndarray, rate: float) -> None:
        """Move the weights against a gradient by `values`."""
        self._adam.step(self.gradient(bins, d_values), rate)

    def lookup(self) -> Lookup:
        """Return the present tables."""
        every_bin = np.indices(self._places.T.shape, np.uint16)[0]
        return Lookup(np.insert(self.columns, 0, 0), self.values(every_bin))
