"""Finds the attacks that hide in an unlabelled log, by its hosts and times."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from qaeguard.hosts.hunter import Hunter
from qaeguard.hosts.membership import in_incidents
from qaeguard.hosts.repeats import Repeats
from qaeguard.jobs.ordering import in_log_order

# The most of a log that one conversation, and one host, may weigh in the fit of what is usual.
_CONVERSATION_SHARE, _HOST_SHARE = 0.05, 0.25
_MARGIN = 600.0  # Seconds before and after an incident.
_BURST, _LONG_STAY = 1800.0, 7200.0  # Seconds.


def hunted(packed: Iterable[np.ndarray]) -> Hunter | None:
    """Return a hunter that has observed all the packed flows, if there were any."""
    hunter = None
    for rows in in_log_order(map(Repeats().without, packed)):
        hunter = hunter or Hunter()
        hunter.observe(rows)
    return hunter


def without_incidents(hunter: Hunter, packed: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weights (rows,) of some observed flows, with 0 for those of an incident.

    An incident lists only the flows that raised alarms, and a few others would blind the model. So
    the peers that its host first contacted in its time count too.
    """
    rows = pl.DataFrame(
        {
            "host": packed["identity"],
            "peer": packed["peer"][:, 1],
            "time": packed["time"],
            "listed": in_incidents(hunter, packed),
        }
    )
    times = pl.when("listed").then("time")
    start, end = times.min().over("host") - _MARGIN, times.max().over("host") + _MARGIN
    met = pl.col("time").min().over("host", "peer")
    suspect = pl.col("listed") | met.is_between(start, end).fill_null(False)
    # If the incident began with the log, every peer is new, and that tells nothing.
    is_late = (start > pl.col("time").min().over("host")).fill_null(False)
    left_out = rows.select(pl.when(is_late).then(suspect).otherwise("listed")).to_series()
    return weights * ~left_out.to_numpy()


def without_bursts(packed: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weights (rows,) with 0 for the flows of one-off bursts.

    A burst is what a host sends to a service that it uses in one half hour only, with its other
    flows to the peers that it meets only then. That is no habit. It may be an attack that is too
    short for an incident, and a few flows of it would fill the budget and so set the threshold.
    """
    rows = pl.DataFrame(
        {name: packed[name] for name in ("identity", "protocol", "port", "time")}
        | {"answered": packed["packets_received"] > 0, "peer": packed["peer"][:, 1]}
        | {"weight": weights}
    ).with_columns(pl.when(pl.col("weight") > 0).then("time"))
    span = pl.col("time").max() - pl.col("time").min()
    # A row that stands for many flows has the time of only one.
    is_brief = (span < _BURST) & (pl.col("weight").max() <= 1)
    # Of a host that is seen only briefly, everything would be a burst.
    stays = span.over("identity") > _LONG_STAY
    rows = rows.with_columns(
        one_off=is_brief.over("identity", "protocol", "port", "answered") & stays
    )
    is_related = (pl.col("one_off").any() & is_brief).over("identity", "peer")
    left_out = rows.select((pl.col("one_off") | is_related).fill_null(False)).to_series()
    return weights * ~left_out.to_numpy()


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
