"""Why a flow scored high: its rare values, or rare pairs of values, that raise the score most.

Only a flow's few rarest columns are tried, so the time grows in step with the columns.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from qaeguard.features.discretiser import Discretiser
from qaeguard.features.encoding import Rows
from qaeguard.model.profile import Profile, Usual
from qaeguard.text import percent

RARE = 0.02  # A value or a pair is rare if at most this share of benign flows are as unusual.
_CANDIDATES = 10
_WORTH_SAYING = 0.1  # A further reason must lower the log-odds by this share of all before it.
_BLOCK = 2000  # Flows that are explained at a time.
_ALONE = -1  # The partner of a value that is cited without one.

type Value = float | str | None


def _shown(value: Value) -> str:
    if value is None or value != value:
        return "unset"
    if isinstance(value, str):
        return value
    return f"{value:.0f}" if abs(value) >= 1e5 else f"{value:g}"


class Reason(NamedTuple):
    """One cause of an alarm.

    Attributes:
        feature: the feature's name.
        value: its value in the flow.
        benign: how rare that value is among benign flows, alone or with another feature's.
        weight: how far the log-odds fall when the feature takes its typical benign value.
    """

    feature: str
    value: Value
    benign: str
    weight: float

    def __str__(self) -> str:
        return f"{self.feature} = {_shown(self.value)} ({self.benign})"


@dataclass(frozen=True, eq=False)
class Explainer:
    """Finds the reasons of one model.

    Attributes:
        profile: the benign counts, which models of formats 1 to 3 lack.
        rows_of: encodes a frame.
        logit: scores encoded rows.
    """

    discretiser: Discretiser
    usual: tuple[Usual, ...]
    profile: Profile | None
    rows_of: Callable[[pl.DataFrame], Rows]
    logit: Callable[[Rows], np.ndarray]

    def __call__(self, frame: pl.DataFrame, count: int) -> list[list[Reason]]:
        """Return for each flow up to `count` reasons, the weightiest first."""
        values = [[usual.value for usual in self.usual]]
        typical = self.rows_of(pl.DataFrame(values, frame.schema, orient="row"))
        blocks = frame.iter_slices(_BLOCK)
        return [reasons for block in blocks for reasons in self._explain(block, typical, count)]

    def _explain(self, frame: pl.DataFrame, typical: Rows, count: int) -> list[list[Reason]]:
        rows = self.rows_of(frame)
        rarity, partners, shares = self._rarity(rows.bins)
        candidates = rows.bins != typical.bins
        if self.profile:
            candidates = _rarest(np.where(candidates, rarity, np.inf))
        chosen, falls = _greedy_resets(self.logit, rows, typical, candidates, count)
        names, columns = frame.columns, frame.get_columns()
        found: list[list[Reason]] = [[] for _ in range(frame.height)]
        for flow, turn in np.argwhere(chosen >= 0).tolist():
            column = chosen[flow, turn]
            value, partner = columns[column][flow], partners[column, flow]
            if partner == _ALONE:
                text = self._value_text(column, rows.bins[column, flow], value)
            elif partner in chosen[flow, :turn] and partners[partner, flow] == column:
                continue  # This pair has been named already.
            else:
                other = f"{names[partner]} = {_shown(columns[partner][flow])}"
                text = f"with {other}, {self._share_text(shares[column, flow], exact=False)}"
            found[flow].append(Reason(names[column], value, text, float(falls[flow, turn])))
        return found

    def _rarity(self, bins: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return, as (columns, rows), how rare each value is, its partner, and their joint share.

        A value that is not rare alone is paired with the common value that it least goes with.
        """
        partners, joint = np.full(bins.shape, _ALONE), np.ones(bins.shape)
        if self.profile is None:
            return joint, partners, joint
        rarity, paired = np.take_along_axis(self.profile.rarity, bins, axis=1), self.profile.paired
        common = rarity[paired] > RARE
        pairs = np.where(common & common[:, None], self.profile.pair_shares(bins), 1)
        joint[paired] = pairs.min(axis=1)
        partners[paired] = paired[pairs.argmin(axis=1)]
        partners[joint >= np.take_along_axis(self.profile.shares, bins, axis=1)] = _ALONE
        # A flow has many pairs, so a pair ranks after any value that is rare alone.
        return np.where(partners == _ALONE, rarity, RARE + joint), partners, joint

    def _value_text(self, column: int, bin: int, value: Value) -> str:
        usual, profile = self.usual[column], self.profile
        if profile is None:
            return f"the typical benign value is {_shown(usual.value)}"
        if isinstance(value, float) and not profile.counts[column, bin]:
            if usual.highest is not None and value > usual.highest:
                return f"over the benign maximum, {_shown(usual.highest)}"
            if usual.lowest is not None and value < usual.lowest:
                return f"under the benign minimum, {_shown(usual.lowest)}"
        for tail, word in zip(profile.tails, ("low", "high"), strict=True):
            if 0 < tail[column, bin] <= RARE:
                return f"as {word} in at most {_rounded_up(tail[column, bin])} of benign flows"
        exact = bool(self.discretiser.columns[column].exact[bin])
        return self._share_text(profile.shares[column, bin], exact=exact)

    def _share_text(self, share: float, *, exact: bool) -> str:
        assert self.profile
        if not share:
            return f"never seen in {self.profile.flows:,.0f} benign flows"
        amount = percent(float(f"{share:.2g}"), brief=True)
        return f"in {amount if exact else f'at most {_rounded_up(share)}'} of benign flows"


def _rounded_up(share: float) -> str:
    """Write an upper bound on a share, with two digits."""
    unit = 10 ** (np.floor(np.log10(share)) - 1)
    return percent(min(float(np.ceil(share / unit) * unit), 1.0), brief=True)


def _rarest(rarity: np.ndarray) -> np.ndarray:
    """Mark each flow's few rarest columns (columns, rows): the rare ones, or else the nearest."""
    order = np.argsort(rarity, axis=0, kind="stable")[:_CANDIDATES]
    lowest = np.take_along_axis(rarity, order, axis=0)
    marks = np.zeros(rarity.shape, bool)
    chosen = np.isfinite(lowest) & (lowest <= np.maximum(2 * RARE, lowest[0]))
    np.put_along_axis(marks, order, chosen, axis=0)
    return marks


def _greedy_resets(
    logit: Callable[[Rows], np.ndarray],
    rows: Rows,
    typical: Rows,
    candidates: np.ndarray,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Reset each row's `candidates` one by one, always the one that lowers its score most.

    Returns:
        The columns (rows, count) in that order, −1 where no more are worth saying, and the fall
        in log-odds that each gave.
    """
    width, size = rows.bins.shape
    chosen, falls = np.full((size, count), -1), np.zeros((size, count))
    live = np.arange(size)
    now, level = rows.take(live), logit(rows)
    for turn in range(count):
        flows, columns = np.nonzero((candidates[:, live] & (now.bins != typical.bins)).T)
        levels = np.full((len(live), width), np.inf)
        for start in range(0, len(flows), 4 * _BLOCK):
            tried, changed = flows[start : start + 4 * _BLOCK], columns[start : start + 4 * _BLOCK]
            levels[tried, changed] = logit(_reset(now.take(tried), changed, typical))
        best, fall = levels.argmin(axis=1), level - levels.min(axis=1)
        floor = _WORTH_SAYING * falls[live].sum(axis=1).clip(0) if turn else -np.inf
        worth = np.flatnonzero(fall > floor)
        live, level = live[worth], (level - fall)[worth]
        chosen[live, turn], falls[live, turn] = best[worth], fall[worth]
        now = _reset(now.take(worth), best[worth], typical)
    return chosen, falls


def _reset(rows: Rows, columns: np.ndarray, typical: Rows) -> Rows:
    """Give each row the typical value in its one column of `columns`, in place."""
    for part, usual in zip(rows, typical, strict=True):
        if len(part):
            part[columns, np.arange(len(columns))] = usual[columns, 0]
    return rows
