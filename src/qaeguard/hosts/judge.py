"""Scores flows in their context with the shipped model, and weighs the alarms."""

from functools import cache
from pathlib import Path

import numpy as np

from qaeguard.hosts import behaviours
from qaeguard.hosts.accumulation import ALARM
from qaeguard.hosts.context import Batch
from qaeguard.hosts.packing import MULTICAST
from qaeguard.model import assessment
from qaeguard.model.model import Model

SHIPPED = Path(__file__).with_name("hunt.qae")

# An alarm weighs (exp(SHARPNESS × decision) − 1) / BAR, and a total of 1 opens an incident. So one
# flow far past the SVM's margin is enough, and one near its boundary needs many more. Both were
# chosen on synthetic sites, by `python -m qaeguard.sites.shipping --tune`.
SHARPNESS = 3.0
BAR = 100.0
_SUREST = 4.0  # Higher decision values weigh no more.
# A flow model's `attack` opens an incident alone. Its budget allows some `novel` flows on any host.
_ATTACK_WEIGHT, _NOVEL_WEIGHT = 1.0, 0.25


@cache
def shipped_model() -> Model:
    """Return the model that comes with the package."""
    return Model.load(SHIPPED)


class Judge:
    """Finds the alarms among flows that home hosts opened."""

    def __init__(self, model: Model, sharpness: float = SHARPNESS, bar: float = BAR) -> None:
        assert model.families
        self.model, self._sharpness, self._bar = model, sharpness, bar
        self._behaviours = np.array([behaviours.BEHAVIOURS.index(n) for n in model.families.names])

    def alarms(self, batch: Batch) -> np.ndarray:
        """Return `ALARM` records in the order of their rows; a flow model's come second."""
        judged = batch.flows["scope"] <= MULTICAST
        assessed = self.model.assess(batch.frame())
        assert assessed.family is not None
        rows = np.flatnonzero(judged & (assessed.verdict == assessment.ATTACK))
        flagged = np.flatnonzero(judged & (batch.flows["verdict"] != assessment.BENIGN))
        alarms = np.zeros(len(rows) + len(flagged), ALARM)
        own, others = alarms[: len(rows)], alarms[len(rows) :]
        if len(rows):
            own["row"], own["decision"] = rows, assessed.logit[rows]
            own["behaviour"] = self._behaviours[assessed.family.gather(rows).to_physical()]
            own["weight"] = (
                np.expm1(self._sharpness * own["decision"].clip(max=_SUREST)) / self._bar
            )
        if not len(flagged):
            return alarms
        attack = batch.flows["verdict"][flagged] == assessment.ATTACK
        others["row"] = flagged
        others["behaviour"] = np.where(attack, behaviours.ATTACK, behaviours.NOVEL)
        others["weight"] = np.where(attack, _ATTACK_WEIGHT, _NOVEL_WEIGHT)
        return alarms[np.argsort(alarms["row"], kind="stable")]
