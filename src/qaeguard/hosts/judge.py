"""Scores flows in their context with the shipped model, and weighs the alarms."""

from functools import cache
from pathlib import Path

import numpy as np

from qaeguard.hosts.accumulation import ALARM
from qaeguard.hosts.behaviours import ATTACK, BEHAVIOURS, NOVEL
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
# These two often show in a single flow, and benign flows are seldom taken for them.
_EMPHASIS = np.array([10.0 if name in ("flood", "long-connection") else 1.0 for name in BEHAVIOURS])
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
        self.model, self._sharpness, self._bar, self._surest = model, sharpness, bar, _SUREST
        self._behaviours = np.array([BEHAVIOURS.index(name) for name in model.families.names])

    def _flagged(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the rows that the model flags, their decision values and their behaviours."""
        rows, decisions, families = self.model.attacks(batch.columns)
        return rows, decisions, self._behaviours[families]

    def alarms(self, batch: Batch) -> np.ndarray:
        """Return `ALARM` records in the order of their rows; a flow model's come second."""
        rows, decisions, behaviours = self._flagged(batch)
        flagged = np.flatnonzero(batch.flows["verdict"] != assessment.BENIGN)
        alarms = np.zeros(len(rows) + len(flagged), ALARM)
        own, others = alarms[: len(rows)], alarms[len(rows) :]
        own["row"], own["decision"], own["behaviour"] = rows, decisions, behaviours
        own["weight"] = np.expm1(self._sharpness * decisions.clip(max=self._surest)) / self._bar
        own["weight"] *= _EMPHASIS[behaviours]
        if len(flagged):
            attack = batch.flows["verdict"][flagged] == assessment.ATTACK
            others["row"], others["behaviour"] = flagged, np.where(attack, ATTACK, NOVEL)
            others["weight"] = np.where(attack, _ATTACK_WEIGHT, _NOVEL_WEIGHT)
            alarms = alarms[np.argsort(alarms["row"], kind="stable")]
        return alarms[batch.flows["scope"][alarms["row"]] <= MULTICAST]
