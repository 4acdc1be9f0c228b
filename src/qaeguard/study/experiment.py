"""One run of one method: train, score, and return what the tables and figures need."""

import time
from dataclasses import asdict, astuple, replace
from typing import Any

import numpy as np
import polars as pl

from qaeguard.devices import open_device
from qaeguard.devices.synthesis import load_states, rotate_real_basis
from qaeguard.model.model import Model
from qaeguard.quantum.executor import Simulator
from qaeguard.report.metrics import Confusion
from qaeguard.study.controls import Alarms, Fitted, fit_classical, fit_head, fit_rival
from qaeguard.study.datasets import Table
from qaeguard.study.methods import DEVICE, SHOTS, Method
from qaeguard.training.pipeline import train as train_model

type Outcome = dict[str, Any]

SCORING_SHOTS = (16, 64, 256, 1024)
_MAX_TRAIN_SCORED = 5000  # Training accuracy is taken on a sample of a larger file.


def _counts(table: Table, alarms: np.ndarray) -> list[int]:
    return list(astuple(Confusion.of(table.labels, alarms)))


def _simulated(model: Model, shots: int) -> Alarms:
    """Score under the noise of training, from so many shots or, with none, exactly."""
    executor = Simulator(model.circuits.noise, shots, model.settings.seed) if shots else None

    def alarms(features: pl.DataFrame) -> np.ndarray:
        return model.assess(features, executor, families=False).detected

    return alarms


def _two_qubit_gates(model: Model, features: pl.DataFrame) -> int:
    """Count the gates of a flow's two circuits, as they run on a line of a device's qubits."""
    classifier = model.circuits
    loader, _ = load_states(model.amplitudes(features[:1]), fit=True)
    rotation = rotate_real_basis(np.linalg.eigh(classifier.observable.real)[1])
    assert rotation, "every real basis of up to three qubits has a short rotation"
    trained = (stage.ansatz.circuit for stage in (classifier.autoencoder, classifier.feature_map))
    circuits = (loader, *trained, rotation[0])
    return sum(len(gate.qubits) == 2 for circuit in circuits for gate in circuit.gates)


def _at_each_budget(model: Model, test: Table) -> Outcome:
    counts = {n: _counts(test, _simulated(model, n)(test.features)) for n in (0, *SCORING_SHOTS)}
    return {
        "test": counts.pop(0),
        **{f"shots-{shots}": sampled for shots, sampled in counts.items()},
        "two_qubit_gates": [_two_qubit_gates(model, test.features)],
    }


def _on_device(model: Model, test: Table) -> Outcome:
    """Give every flow all its shots, as the paper does, and run circuits however deep they are."""
    options: dict[str, Any] = {"shots": SHOTS, "first_shots": SHOTS, "min_signal": 0}
    if model.settings.preset == "paper":
        options["copies"] = 1  # Its deep circuits need the device's best qubits.
    device = open_device(DEVICE, seed=model.settings.seed, **options)

    def work(executor: Any) -> np.ndarray:
        return model.assess(test.features, executor, families=False).detected

    plan, alarms = device.plan(work), device.run(work)
    edges, coordinates = device.coupling_map()
    return {
        "test": _counts(test, alarms),
        "exact": _counts(test, work(None)),
        "device_seconds": plan.seconds,
        "two_qubit_gates": [circuit.size.two_qubit_gates for circuit in device.circuits.values()],
        "lines": device.lines,
        "edges": edges,
        "coordinates": coordinates.tolist(),
    }


def run_experiment(method: Method, train: Table, test: Table, seed: int) -> Outcome:
    """Return the CPU time of training, the confusion counts and, for our models, the history."""
    started, detector = time.process_time(), method.detector
    outcome: Outcome = {}
    if method.settings is None:
        fitted = fit_classical(detector, train, seed, tuned=method.rows == "sample")
    else:
        settings = replace(method.settings, seed=seed, rows=None)  # The rows are drawn already.
        if detector.startswith("rival"):
            fitted = fit_rival(train, settings, pca=detector == "rival")
        else:
            model = train_model(*train, settings)
            outcome["history"] = asdict(model.history)
            fitted = Fitted(_simulated(model, settings.shots), model.history.cross_validation)
            if detector == "head":
                fitted = fit_head(model, train)
    outcome |= {"seconds": time.process_time() - started, "validation": fitted.validation}
    if detector == "device":
        return outcome | _on_device(model, test)
    if detector == "shots":
        return outcome | _at_each_budget(model, test)
    for name, table in (("train", train.sample(_MAX_TRAIN_SCORED, seed)), ("test", test)):
        outcome[name] = _counts(table, fitted.alarms(table.features))
    return outcome
