"""Training and calibrating on files of any size."""

from dataclasses import dataclass, replace

from qaeguard.errors import InputError
from qaeguard.flows import Flows
from qaeguard.jobs.inputs import Inputs, as_read
from qaeguard.jobs.sampling import Reservoir
from qaeguard.model.model import Model
from qaeguard.model.settings import Settings
from qaeguard.training.calibration import calibrate
from qaeguard.training.pipeline import train


@dataclass(frozen=True)
class Fitted:
    """A model, and what reading found.

    Attributes:
        left_out: for each column that is no feature, why.
        sample: the rows that stood for all, if there were too many to hold.
        benign_per_day: the rate of benign flows, if they have times.
    """

    model: Model
    left_out: dict[str, str]
    sample: int | None
    benign_per_day: float | None


def _collect(inputs: Inputs, model: Model | None, seed: int, *, need_labels: bool) -> Reservoir:
    reservoir = Reservoir(seed)
    flows: Flows
    for flows in inputs.map(as_read, model, labelled=True):
        if need_labels and flows.labels is None and len(flows):
            raise InputError(
                f"{flows.identity['file'][0]} has no label column; name one with --label, label "
                "whole files with --benign-file and --attack-file, or train with --benign-only"
            )
        reservoir.add(flows)
    inputs.check_mostly_sound()
    if not reservoir.rows:
        raise InputError(f"too little to fit on: no usable flows in {inputs.names}")
    return reservoir


def _fitted(model: Model, reservoir: Reservoir) -> Fitted:
    assert reservoir.first is not None
    sample = reservoir.marks.height if reservoir.sampled else None
    return Fitted(model, reservoir.first.left_out, sample, reservoir.traffic.benign_per_day)


def train_files(inputs: Inputs, settings: Settings) -> Fitted:
    """Train on files; a benign-only model takes their benign and unlabelled flows."""
    reservoir = _collect(inputs, None, settings.seed, need_labels=not settings.benign_only)
    assert reservoir.first is not None
    inputs.check_benign()
    try:
        model = train(
            reservoir.features,
            reservoir.marks["label"].to_numpy(),
            settings,
            weights=reservoir.marks["weight"].to_numpy(),
            families=reservoir.marks["family"],
            sensor=reservoir.first.sensor,
            progress=inputs.progress,
        )
    except InputError as error:
        raise InputError(f"cannot train on {inputs.names}: {error}") from None
    return _fitted(replace(model, choices=inputs.choices), reservoir)


def calibrate_files(
    model: Model, inputs: Inputs, false_alarms: float | None, trim: bool | None = None
) -> Fitted:
    """Reset a model's thresholds on the benign and unlabelled flows of files."""
    reservoir = _collect(inputs, model, model.settings.seed, need_labels=False)
    weights = reservoir.marks["weight"] * (reservoir.marks["label"] == 0)
    if trim is None:
        trim = not reservoir.marks["label"].max()
    model = calibrate(
        model, reservoir.features, false_alarms, weights=weights.to_numpy(), trim=trim
    )
    return _fitted(model, reservoir)
