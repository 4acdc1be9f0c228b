"""A bounded, weighted sample of a stream of flows, which keeps rare classes whole."""

import numpy as np
import polars as pl

from qaeguard.errors import InputError
from qaeguard.flows import Flows
from qaeguard.jobs.traffic import Traffic
from qaeguard.training.sampling import merge_repeats

MAX_ROWS = 1_000_000
MAX_VALUES = 40_000_000  # Rows × columns, which is what takes the memory.
_MAX_STRATA = 200


def _quota(sizes: np.ndarray, capacity: int) -> int:
    """Return the most rows that each stratum may keep, so that all fit; small ones stay whole."""
    rising = np.sort(sizes)
    level = (capacity - (rising.cumsum() - rising)) // np.arange(len(rising), 0, -1)
    return max(int(level.max()), 1)


class Reservoir:
    """Holds flows as they come; past its capacity it merges repeats, then samples by priority.

    Each class and family is sampled apart. A kept row's weight stands for those dropped, so sums
    of weights are unbiased, and a much-repeated row is always kept.

    Attributes:
        features: the rows held.
        marks: their `label`, `family` and `weight`.
        sampled: whether any distinct row was dropped.
        traffic: when all the flows came.
        labelled: whether all the flows had labels.
    """

    def __init__(self, seed: int, capacity: int | None = None) -> None:
        self._random, self._capacity = np.random.default_rng(seed), capacity
        self.features, self.marks = pl.DataFrame(), pl.DataFrame()
        self.first: Flows | None = None
        self.sampled = False
        self.traffic = Traffic()
        self.labelled = True
        self.rows = 0
        self._packed: list[np.ndarray] = []

    @property
    def weights(self) -> np.ndarray:
        """(rows,) the flows that each row stands for."""
        return self.marks["weight"].to_numpy() if self.rows else np.empty(0)

    @property
    def packed(self) -> np.ndarray:
        """(rows,) the packed connections of the rows, if they came with them."""
        return np.concatenate(self._packed or [np.empty(0)])

    def add(self, flows: Flows, packed: np.ndarray | None = None) -> None:
        """Take in a part of the stream. Flows without labels count as benign.

        With their `packed` connections, only the repeats within a conversation are merged.
        """
        if not len(flows):
            return
        self.first = self.first or flows.take([0])
        labels = np.zeros(len(flows), np.int8) if flows.labels is None else flows.labels
        marks = pl.DataFrame({"label": labels, "weight": np.ones(len(flows))}).with_columns(
            family=pl.lit(None, pl.String) if flows.families is None else flows.families
        )
        self.labelled &= flows.labels is not None
        if packed is not None:
            self._packed.append(packed)
            marks = marks.with_columns(host=packed["identity"], peer=packed["peer"][:, 1])
        self.features = pl.concat([self.features, flows.features]) if self.rows else flows.features
        self.marks = pl.concat([self.marks, marks]) if self.rows else marks
        self.rows += len(flows)
        self.traffic += Traffic.of(flows)
        if not self.features.width:
            raise InputError(f"{flows.identity['file'][0]} has no column that can be a feature")
        capacity = self._capacity or min(MAX_ROWS, MAX_VALUES // self.features.width)
        if self.features.height > 1.5 * capacity:
            self._shrink(capacity)

    def _shrink(self, capacity: int) -> None:
        merged = merge_repeats(self.marks.with_columns(key=self.features.hash_rows()))
        if merged.height > capacity:
            self.sampled = True
            # A column of thousands of "families" is none, and only the classes are kept apart.
            strata = ["label", "family"][: 1 + (merged["family"].n_unique() <= _MAX_STRATA)]
            quota = _quota(merged.group_by(strata).len()["len"].to_numpy().astype(int), capacity)
            priority = pl.col("priority")
            cut = priority.top_k(quota + 1).min() * (pl.len() > quota)
            merged = (
                merged.with_columns(priority=merged["weight"] / self._random.random(merged.height))
                .with_columns(cut=cut.over(strata))
                .filter(priority > pl.col("cut"))
                .with_columns(weight=pl.max_horizontal("weight", "cut"))
            )
        self.features = self.features[merged["row"]].rechunk()
        self._packed = [self.packed[merged["row"].to_numpy()]] if self._packed else []
        self.marks = merged.select(self.marks.columns)
