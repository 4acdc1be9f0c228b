"""Training and calibrating on files of any size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from qaeguard.errors import InputError
from qaeguard.flows import Flows
from qaeguard.jobs.inputs import Inputs, as_read
from qaeguard.jobs.sampling import Reservoir
from qaeguard.model.model import Model
from qaeguard.model.settings import Settings
from qaeguard.training.calibration import Calibration, calibrate
from qaeguard.training.pipeline import train, trims


@dataclass(frozen=True)
class Fitted:
    """A model, and what reading found.

    Attributes:
        left_out: for each column that is no feature, why.
        sample: the rows that stood for all, if there were too many to hold.
        benign_per_day: the rate of benign flows, if they have times.
        suspect: the flows that were left out as part of an incident or of a burst.
    """

    model: Model
    left_out: dict[str, str]
    sample: int | None
    benign_per_day: float | None
    suspect: int


@dataclass(frozen=True, eq=False)
class _Collected:
    """The flows that are held, and their weights (rows,) once incidents are left out.

    Attributes:
        discounts: (rows,) bounds on each conversation and host, if the hosts were examined.
    """

    reservoir: Reservoir
    weights: np.ndarray
    discounts: np.ndarray | None = None

    def fitted(self, model: Model) -> Fitted:
        reservoir = self.reservoir
        assert reservoir.first is not None
        return Fitted(
            model,
            reservoir.first.left_out,
            reservoir.marks.height if reservoir.sampled else None,
            reservoir.traffic.benign_per_day,
            round((reservoir.marks["weight"].to_numpy() - self.weights).sum()),
        )


def _read(inputs: Inputs, model: Model | None, home: Sequence[str] | None) -> Iterator[Flows]:
    """Yield labelled flows; with the subnets of a `home`, in their context."""
    if home is None:
        yield from inputs.map(as_read, model, labelled=True)
    else:
        from qaeguard.jobs.context import with_context

        yield from with_context(inputs, model, home, labelled=True)
    inputs.check_mostly_sound()


def _labelled(parts: Iterator[Flows]) -> Iterator[Flows]:
    for flows in parts:
        if flows.labels is None and len(flows):
            raise InputError(
                f"{flows.identity['file'][0]} has no label column; name one with --label, label "
                "whole files with --benign-file and --attack-file, or train with --benign-only"
            )
        yield flows


def _collect(parts: Iterator[Flows], seed: int) -> _Collected:
    reservoir = Reservoir(seed)
    for flows in parts:
        reservoir.add(flows)
    return _Collected(reservoir, reservoir.weights)


def _collect_hunting(parts: Iterator[Flows], seed: int, subnets: Sequence[str]) -> _Collected:
    """Collect flows and, if they have hosts and times, leave out those in `hunt`'s incidents."""
    from qaeguard.hosts.home import Home
    from qaeguard.hosts.packing import FLOW, MULTICAST, UNUSABLE, pack
    from qaeguard.jobs import hidden

    reservoir, home = Reservoir(seed), Home.parse(subnets)

    def packed() -> Iterator[np.ndarray]:
        for flows in parts:
            if flows.lacking or flows.connections is None:
                rows = np.zeros(len(flows), FLOW)
                rows["scope"] = UNUSABLE
            else:
                rows = pack(flows.connections, home)
            reservoir.add(flows, rows)
            yield rows[rows["scope"] != UNUSABLE]

    hunter, held = hidden.hunted(packed()), reservoir.packed
    if hunter is None or not (held["scope"] <= MULTICAST).any():
        return _Collected(reservoir, reservoir.weights)
    weights = hidden.without_incidents(hunter, held, reservoir.weights)
    weights = hidden.without_bursts(held, weights)
    return _Collected(reservoir, weights, hidden.discounts(held, weights))


def _check_any(collected: _Collected, inputs: Inputs) -> None:
    if not collected.reservoir.rows:
        raise InputError(f"too little to fit on: no usable flows in {inputs.names}")


def train_files(
    inputs: Inputs, settings: Settings, *, context: bool = False, home: Sequence[str] = ()
) -> Fitted:
    """Train on files; a benign-only model takes their benign and unlabelled flows.

    Args:
        inputs: the files.
        settings: the preset and its changes.
        context: add the columns of each flow's context across flows.
        home: the subnets whose hosts are ours; by default, the private ranges.
    """
    parts = _read(inputs, None, home if context else None)
    if settings.benign_only and settings.trim is not False:
        collected = _collect_hunting(parts, settings.seed, home)
    else:
        collected = _collect(parts if settings.benign_only else _labelled(parts), settings.seed)
    _check_any(collected, inputs)
    inputs.check_benign()
    reservoir = collected.reservoir
    assert reservoir.first is not None
    labels = reservoir.marks["label"].to_numpy()
    if not trims(settings, labels):
        collected = _Collected(reservoir, reservoir.weights)
    try:
        model = train(
            reservoir.features,
            labels,
            settings,
            weights=collected.weights,
            discounts=collected.discounts,
            families=reservoir.marks["family"],
            sensor=reservoir.first.sensor,
            progress=inputs.progress,
        )
    except InputError as error:
        raise InputError(f"cannot train on {inputs.names}: {error}") from None
    model = replace(model, choices=inputs.choices, context=context, home=tuple(home))
    return collected.fitted(model)


def calibrate_files(
    model: Model,
    inputs: Inputs,
    false_alarms: float | None,
    *,
    known_benign: bool = False,
    home: Sequence[str] = (),
) -> tuple[Fitted, Calibration]:
    """Reset a model's thresholds on the benign and unlabelled flows of files.

    Flows are known to be benign if all have labels, or if `known_benign` says so.
    """
    home = home or model.home
    parts = _read(inputs, model, home if model.context else None)
    if known_benign or not inputs.paths:
        collected = _collect(parts, model.settings.seed)
    else:
        collected = _collect_hunting(parts, model.settings.seed, home)
    _check_any(collected, inputs)
    reservoir = collected.reservoir
    if known_benign := known_benign or reservoir.labelled:
        collected = _Collected(reservoir, reservoir.weights)
    weights = collected.weights * (reservoir.marks["label"].to_numpy() == 0)
    calibration = calibrate(
        model, reservoir.features, false_alarms, weights=weights, known_benign=known_benign
    )
    choices = inputs.choices.over(model.choices)
    return collected.fitted(replace(calibration.model, choices=choices)), calibration
