"""One run of one method: train, score, and return what the tables and figures need."""

import time
from dataclasses import asdict, astuple, replace
from typing import Any

import numpy as np
import polars as pl

from qaeguard.devices import open_device
from qaeguard.model.model import Model
from qaeguard.quantum.executor import Simulator
from qaeguard.report.metrics import Confusion
from qaeguard.study.controls import Alarms, fit_classical, fit_rival
from qaeguard.study.datasets import Table
from qaeguard.study.methods import DEVICE, SHOTS, Method
from qaeguard.training.pipeline import train as train_model

Outcome = dict[str, Any]

_MAX_TRAIN_SCORED = 5000  # Training accuracy is taken on a sample of a larger file.


def _counts(table: Table, alarms: np.ndarray) -> list[int]:
    return list(astuple(Confusion.of(table.labels, alarms)))


def _simulated(model: Model, seed: int) -> Alarms:
    """Score as the model was trained: under its noise, and from shots if it has any."""
    shots = model.settings.shots
    executor = Simulator(model.circuits.noise, shots, seed) if shots else None

    def alarms(features: pl.DataFrame) -> np.ndarray:
        return model.assess(features, executor, families=False).detected

    return alarms


def _on_device(model: Model, test: Table, seed: int) -> Outcome:
    device = open_device(DEVICE, shots=SHOTS, seed=seed)

    def work(executor: Any) -> np.ndarray:
        return model.assess(test.features, executor, families=False).detected

    plan, alarms = device.plan(work), device.run(work)
    edges, coordinates = device.coupling_map()
    return {
        "test": _counts(test, alarms),
        "exact": _counts(test, work(None)),
        "device_seconds": plan.seconds,
        "two_qubit_gates": [circuit.size.two_qubit_gates for circuit in device.circuits.values()],
        "qubits": device.qubits,
        "edges": edges,
        "coordinates": coordinates.tolist(),
    }


def run_experiment(method: Method, train: Table, test: Table, seed: int) -> Outcome:
    """Return the training time, the confusion counts and, for our models, the history."""
    started = time.perf_counter()
    outcome: Outcome = {}
    if method.settings is None:
        alarms = fit_classical(method.detector, train, seed, tuned=method.rows == "sample")
    else:
        settings = replace(method.settings, seed=seed, rows=None)  # The rows are drawn already.
        if method.detector == "rival":
            alarms = fit_rival(train, settings)
        else:
            model = train_model(*train, settings)
            alarms, outcome["history"] = _simulated(model, seed), asdict(model.history)
    outcome["seconds"] = time.perf_counter() - started
    if method.detector == "device":
        return outcome | _on_device(model, test, seed)
    for name, table in (("train", train.sample(_MAX_TRAIN_SCORED, seed)), ("test", test)):
        outcome[name] = _counts(table, alarms(table.features))
    return outcome
