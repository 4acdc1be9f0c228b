"""The pipeline's four measurements on any SamplerV2."""

import logging
import os
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from qaeguard.devices import backends, fitting, readout
from qaeguard.devices.budget import Budget, CostEstimate, circuits_per_job
from qaeguard.devices.fitting import CouplingMap, Transpiled
from qaeguard.devices.journal import Journal, default_folder, job_key
from qaeguard.devices.runner import Runner
from qaeguard.devices.synthesis import load_states
from qaeguard.devices.translate import basis_rotation
from qaeguard.errors import InputError
from qaeguard.quantum import library
from qaeguard.quantum.circuit import Circuit
from qaeguard.quantum.executor import Measurement

MAX_SHOTS = 100_000  # IBM's limit for one circuit.
MAX_PAIRS = 1_000_000
MAX_BITS = 14  # Outcomes are counted in a table with 2^bits columns.
_log = logging.getLogger(__name__)


class _Task(NamedTuple):
    """One circuit to run for many rows. `build` gives it and its angles for some of the rows."""

    name: str
    circuit: Circuit
    shared: np.ndarray
    rows: np.ndarray
    measured: range
    build: Callable[[np.ndarray], tuple[Circuit, np.ndarray]]


class Device:
    """An `Executor` that samples every circuit, within a budget and with a journal if it is real.

    Args:
        sampler: a SamplerV2, a Qiskit backend or an Aer `NoiseModel`. A sampler that is
            not known to run locally is treated as real.
        backend: the device to transpile for; by default the sampler's own.
        seed: of the transpiler. Runs that differ in it share no job.
        mitigate: undo readout errors, measured by a few more circuits in each job.
        direct_trash: read the trash qubits in place of the SWAP test, for the same quantity.
        layout: the physical qubits to start on; by default those with the least error.
        min_signal: refuse a circuit in which a smaller share of shots is free of errors.
        budget: the most device seconds to spend, over all jobs of this object.
        confirm: is asked about each plan where no budget is stated.
        journal: the folder of job records; for a real device, by default the user's state folder.

    Attributes:
        real: whether jobs cost device time.
        circuits: the latest transpiled circuit of each measurement, by its name.
    """

    def __init__(
        self,
        sampler: Any,
        backend: Any = None,
        *,
        shots: int = 1024,
        seed: int = 0,
        mitigate: bool = False,
        direct_trash: bool = False,
        layout: Sequence[int] | None = None,
        min_signal: float = 0.25,
        budget: float | None = None,
        confirm: Callable[[CostEstimate], bool] | None = None,
        journal: str | os.PathLike[str] | None = None,
    ) -> None:
        if not 1 <= shots <= MAX_SHOTS or shots % 1:
            raise InputError(f"shots must be a whole number from 1 to {MAX_SHOTS:,}, got {shots}")
        sampler = backends.sampler_of(sampler, seed)
        own = backends.backend_of(sampler)
        self.backend = own if backend is None else backend
        self.name: str = getattr(self.backend, "name", type(sampler).__name__)
        if own is None and isinstance(sampler, backends.LocalSampler):
            self.name = "aer"
        self.shots: int | None = int(shots)
        self.real = not backends.is_free(sampler)
        self.budget = Budget(budget, confirm)
        self.circuits: dict[str, Transpiled] = {}
        if journal is None and self.real:
            journal = default_folder()
        self._runner = Runner(
            sampler,
            getattr(own, "service", None) if self.real else None,
            None if journal is None else Journal(journal),
            self.budget if self.real else None,
        )
        self._target = getattr(self.backend, "target", None)
        self._layout = None if layout is None else [int(qubit) for qubit in layout]
        self._seed, self._direct_trash, self._min_signal = int(seed), direct_trash, min_signal
        self._calibrations = readout.n_calibrations(int(shots)) if mitigate else 0
        self._nothing = CostEstimate(self.name, int(shots))
        self._transpiled: dict[tuple[Circuit, range], Transpiled] = {}
        self._rehearsed: CostEstimate | None = None
        self._running = False

    def plan(self, work: Callable[[Device], object]) -> CostEstimate:
        """Return what `work(device)` would still cost, and refuse circuits that are too deep.

        Nothing is sent: `work` gets the journal's results and, for the rest, even probabilities.
        """
        rehearsal = copy(self)
        rehearsal._rehearsed = self._nothing
        work(rehearsal)
        return rehearsal._rehearsed

    def __deepcopy__(self, memo: dict[int, Any]) -> Device:
        """Stay one device, so that scikit-learn's clones of an estimator share one budget."""
        return self

    def run[T](self, work: Callable[[Device], T]) -> T:
        """Plan all of `work`, get consent for it at once, then return `work(device)`.

        A run within another, or within a plan, is part of that one.
        """
        if self._running or self._rehearsed is not None:
            return work(self)
        plan = self.plan(work)
        if self.real:
            _log.info("Plan: %s.", plan)
            self.budget.approve(plan)
        else:
            _log.info("Simulating, at no cost, %s.", plan)
        self._running = True
        try:
            return work(self)
        finally:
            self._running = False
            self.budget.withdraw()

    def decide(
        self, measurement: Measurement, amplitudes: np.ndarray, threshold: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's decision value and its standard error."""
        return self.run(partial(measurement, amplitudes))

    def describe(self) -> str:
        """Say in a sentence what runs the circuits."""
        kind = "real" if self.real else "simulated"
        return f"Run on {self.name}, a {kind} device, with {self.shots:,} shots a circuit."

    @property
    def qubits(self) -> list[int]:
        """The physical qubits that `circuits` use."""
        return sorted({qubit for circuit in self.circuits.values() for qubit in circuit.qubits})

    def coupling_map(self) -> CouplingMap:
        """Return the device's couplers and where to draw its qubits."""
        return fitting.coupling_map(self.backend)

    def swap_test(
        self, encoder: Circuit, angles: np.ndarray, n_latent: int, amplitudes: np.ndarray
    ) -> np.ndarray:
        """Return P(1) (rows,) for amplitudes (rows, 2ⁿ) and one row of angles (1, n_angles)."""
        if self._direct_trash and (trash := range(n_latent, encoder.n_qubits)):
            return (1 - self._encode("trash", encoder, angles, amplitudes, trash)[:, 0]) / 2
        circuit = library.swap_test(encoder, n_latent)
        last = range(circuit.n_qubits - 1, circuit.n_qubits)
        return self._encode("swap_test", circuit, angles, amplitudes, last)[:, 1]

    def latent(
        self, encoder: Circuit, angles: np.ndarray, n_latent: int, amplitudes: np.ndarray
    ) -> np.ndarray:
        """Return the probabilities (rows, 2^n_latent) of the encoder's lowest qubits."""
        return self._encode("latent", encoder, angles, amplitudes, range(n_latent))

    def fidelity(
        self, feature_map: Circuit, a: np.ndarray, b: np.ndarray | None = None
    ) -> np.ndarray:
        """Return compute-uncompute's P(0…0) (len(a), len(b)); without `b`, each pair runs once."""
        others = a if b is None else b
        if len(a) * len(others) > MAX_PAIRS:
            raise InputError(
                f"a sampled kernel takes {MAX_PAIRS:,} entries, got {len(a):,} × {len(others):,}"
            )
        gram = np.empty((len(a), len(others)))
        i, j = np.triu_indices(len(a)) if b is None else np.indices(gram.shape).reshape(2, -1)
        circuit, pairs = library.compute_uncompute(feature_map), np.hstack([a[i], others[j]])
        qubits = range(circuit.n_qubits)
        task = _Task("fidelity", circuit, np.empty(0), pairs, qubits, lambda rows: (circuit, rows))
        gram[i, j] = self._sample(task, outcomes=1)[:, 0]
        if b is None:
            gram[j, i] = gram[i, j]
        return gram

    def measure(self, feature_map: Circuit, angles: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """Return the probabilities (rows, 2ⁿ) of finding each state in each column of `basis`."""
        rotation, fixed = basis_rotation(basis, feature_map.n_qubits)
        circuit, qubits = feature_map.then(rotation), range(feature_map.n_qubits)

        def build(rows: np.ndarray) -> tuple[Circuit, np.ndarray]:
            return circuit, np.hstack([rows, fixed.repeat(len(rows), axis=0)])

        return self._sample(_Task("measure", feature_map, basis, angles, qubits, build))

    def _encode(
        self, name: str, circuit: Circuit, angles: np.ndarray, amplitudes: np.ndarray, read: range
    ) -> np.ndarray:
        def build(rows: np.ndarray) -> tuple[Circuit, np.ndarray]:
            loader, loads = load_states(rows, fit=self._target is not None)
            return loader.then(circuit), np.hstack([loads, angles.repeat(len(rows), axis=0)])

        if not amplitudes.any(axis=1).all():
            raise InputError("a row of amplitudes is all zeros, which is no state")
        return self._sample(_Task(name, circuit, angles, amplitudes, read, build))

    def _sample(self, task: _Task, outcomes: int | None = None) -> np.ndarray:
        """Return the probabilities of each row's first `outcomes`, job by job."""
        if not (np.isfinite(task.rows).all() and np.isfinite(task.shared).all()):
            raise InputError("angles and amplitudes must be finite")
        if len(task.measured) > MAX_BITS:
            raise InputError(f"a circuit may measure {MAX_BITS} qubits, got {len(task.measured)}")
        size = 2 ** len(task.measured)
        result = np.full((len(task.rows), outcomes or size), 1 / size)
        settings = [self.name, self.real, self.shots, self._seed, self._layout, self._calibrations]
        settings += [backends.suppression(self._runner.sampler), task.name, task.circuit.gates]
        step, missing, plan = circuits_per_job(self._nothing.shots), [], self._nothing
        for start in range(0, len(task.rows), step):
            rows, out = task.rows[start : start + step].astype(float), result[start : start + step]
            key = job_key([*settings, list(task.measured), start], task.shared, rows)
            cost = replace(self._nothing, circuits=len(rows) + self._calibrations, jobs=1)
            if (counts := self._runner.stored(key)) is None:
                missing.append((key, cost, rows, out))
            else:
                out[:] = readout.frequencies(counts, len(rows))[:, :outcomes]
            unpaid = counts is None and not self._runner.sent(key)
            plan += cost if unpaid else replace(self._nothing, paid=cost.circuits)
        if len(task.rows):  # Only what is still to pay for is held to today's error rates.
            self._transpile(task, task.build(task.rows[:1].astype(float))[0], bool(plan.jobs))
        if self._rehearsed is not None:
            self._rehearsed += plan
            return result
        if self.real:
            self.budget.approve(plan)
        for key, cost, rows, out in missing:
            counts = self._runner.counts(key, cost, partial(self._pubs, task, rows))
            out[:] = readout.frequencies(counts, len(rows))[:, :outcomes]
        return result

    def _pubs(self, task: _Task, rows: np.ndarray) -> list[Any]:
        circuit, angles = task.build(rows)
        transpiled = self._transpile(task, circuit, check=True)
        pubs: list[Any] = [transpiled.pub(angles)]
        if self._calibrations:
            width = transpiled.circuit.num_qubits
            pubs += [
                readout.calibration(transpiled.readout, width, self._calibrations, self._target)
            ]
        return pubs

    def _transpile(self, task: _Task, circuit: Circuit, check: bool) -> Transpiled:
        if (key := (circuit, task.measured)) not in self._transpiled:
            self._transpiled[key] = fitting.transpile(
                *key, self._target, seed=self._seed, layout=self._layout
            )
        self.circuits[task.name] = transpiled = self._transpiled[key]
        if check and transpiled.signal < self._min_signal:
            raise InputError(
                f"the {task.name!r} circuit is too deep for {self.name}: after its "
                f"{transpiled.size.two_qubit_gates:,} two-qubit gates about "
                f"{transpiled.signal:.0%} of the signal is left, and {self._min_signal:.0%} is "
                "needed; train a shallow model with --preset hardware"
            )
        return transpiled
