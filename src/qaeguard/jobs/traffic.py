"""How many benign flows a day the input holds, which turns a false-alarm rate into a workload."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from qaeguard.flows import Flows

_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Traffic:
    """When flows came. Adds.

    Attributes:
        days: each `day` that has flows, with its `first` and `last` time and its `benign` flows.
    """

    days: pl.DataFrame | None = None

    @classmethod
    def of(cls, flows: Flows) -> Traffic:
        """Take the flows that have times; those without labels count as benign."""
        if flows.connections is None:
            return cls()
        times = flows.connections["time"]
        benign = np.ones(len(flows), np.int64) - (0 if flows.labels is None else flows.labels)
        rows = pl.DataFrame({"day": times // _DAY, "first": times, "last": times, "benign": benign})
        return cls(_by_day(rows.drop_nulls()) if times.count() else None)

    def __add__(self, other: Traffic) -> Traffic:
        known = [days for days in (self.days, other.days) if days is not None]
        return Traffic(_by_day(pl.concat(known)) if known else None)

    @property
    def benign_per_day(self) -> float | None:
        """The rate of benign flows. A silence of over a day is taken as time between captures."""
        if self.days is None:
            return None
        gaps = np.diff(self.days.sort("day").select("first", "last").to_numpy().ravel())
        seconds = float(gaps[gaps <= _DAY].sum())
        return float(self.days["benign"].sum()) * _DAY / seconds if seconds else None


def _by_day(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.group_by("day").agg(pl.min("first"), pl.max("last"), pl.sum("benign"))
