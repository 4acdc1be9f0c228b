"""Finds the attacks that hide in an unlabelled log, by its hosts and times."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from qaeguard.hosts.hunter import Hunter
from qaeguard.hosts.membership import in_incidents
from qaeguard.jobs.ordering import in_log_order

# The most of a log that one conversation, and one host, may weigh in the fit of what is usual.
_CONVERSATION_SHARE, _HOST_SHARE = 0.05, 0.25


def hunted(packed: Iterable[np.ndarray]) -> Hunter | None:
    """Return a hunter that has observed all the packed flows, if there were any."""
    hunter = None
    for rows in in_log_order(packed):
        hunter = hunter or Hunter()
        hunter.observe(rows)
    return hunter


def without_incidents(hunter: Hunter, packed: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weights (rows,) of some observed flows, with 0 for those in an incident."""
    return weights * ~in_incidents(hunter, packed)


def discounts(packed: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return factors (rows,) that bound what any one conversation, or host, weighs."""
    rows = pl.DataFrame(
        {"host": packed["identity"], "peer": packed["peer"][:, 1], "port": packed["port"]}
    ).with_columns(weight=weights, factor=1.0)
    weight = pl.col("weight") * pl.col("factor")
    for group, share in ((("host", "peer", "port"), _CONVERSATION_SHARE), (("host",), _HOST_SHARE)):
        most = weight.sum() * max(share, 1 / rows.n_unique(group))
        bounded = (most / weight.sum().over(group)).clip(upper_bound=1).fill_nan(1)
        rows = rows.with_columns(factor=pl.col("factor") * bounded)
    return rows["factor"].to_numpy()
