"""The pipeline's four measurements on any SamplerV2."""

import logging
import os
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qaeguard.devices import adaptive, backends, fitting
from qaeguard.devices.adaptive import Round
from qaeguard.devices.budget import Budget
from qaeguard.devices.cost import CostEstimate, Lines
from qaeguard.devices.fitting import CouplingMap, Transpiled
from qaeguard.devices.journal import Journal, default_folder
from qaeguard.devices.local import LocalSampler
from qaeguard.devices.packing import Packer
from qaeguard.devices.runner import Runner
from qaeguard.devices.sampling import Rehearsal, Sampling, Task
from qaeguard.devices.synthesis import load_states
from qaeguard.devices.translate import basis_rotation
from qaeguard.errors import InputError
from qaeguard.files import replacing
from qaeguard.quantum import library
from qaeguard.quantum.circuit import Circuit
from qaeguard.quantum.executor import Measurement

MAX_SHOTS = 100_000
MAX_PAIRS = 1_000_000
_log = logging.getLogger(__name__)


def _whole(name: str, value: float, least: int) -> int:
    if not least <= value <= MAX_SHOTS or value % 1:
        raise InputError(
            f"{name} must be a whole number from {least} to {MAX_SHOTS:,}, got {value}"
        )
    return int(value)


class Device:
    """An `Executor` that samples every circuit, within a budget and with a journal if it is real.

    Args:
        sampler: a SamplerV2, a Qiskit backend or an Aer `NoiseModel`. A sampler that is not known
            to run locally is treated as real.
        backend: the device to transpile for; by default the sampler's own.
        shots: for each circuit. In scoring, only flows whose verdict is in doubt get them all.
        first_shots: what every flow gets in scoring; by default 64 on a chip, and else all.
        copies: the most rows in one circuit; by default as many as the chip has good lines for.
        seed: of the transpiler. Runs that differ in it share no job.
        mitigate: undo readout errors, measured by a few more circuits in each job.
        direct_trash: read the trash qubits in place of the SWAP test, for the same quantity.
        layout: the physical qubits on which a single copy starts.
        min_signal: refuse a circuit in which a smaller share of shots is free of errors.
        budget: the most device seconds to spend, over all jobs of this object.
        confirm: is asked about each plan where no budget is stated.
        journal: the folder of job records; for a real device, by default the user's state folder.

    Attributes:
        real: whether jobs cost device time.
    """

    def __init__(
        self,
        sampler: Any,
        backend: Any = None,
        *,
        shots: int = 1024,
        first_shots: int | None = None,
        copies: int | None = None,
        seed: int = 0,
        mitigate: bool = False,
        direct_trash: bool = False,
        layout: Sequence[int] | None = None,
        min_signal: float = 0.25,
        budget: float | None = None,
        confirm: Callable[[CostEstimate], bool] | None = None,
        journal: str | os.PathLike[str] | None = None,
    ) -> None:
        sampler = backends.sampler_of(sampler, seed)
        own = backends.backend_of(sampler)
        self.backend = own if backend is None else backend
        self.name: str = getattr(self.backend, "name", type(sampler).__name__)
        if own is None and isinstance(sampler, LocalSampler):
            self.name = "aer"
        self.real = not backends.is_free(sampler)
        self.budget = Budget(budget, confirm)
        on_chip = getattr(self.backend, "coupling_map", None) is not None

        self._round = Round(0, _whole("shots", shots, 1), 1.0)
        self.shots: int | None = backends.shots_sent(sampler, self._round.shots)
        if first_shots is None:
            first_shots = adaptive.FIRST_SHOTS if on_chip else MAX_SHOTS
        self._first_shots = _whole("first_shots", first_shots, adaptive.FEWEST_SHOTS)

        if copies is not None:
            copies = _whole("copies", copies, 1)
        # Any other simulator would take a packed circuit as one state of a hundred qubits.
        if layout is not None or not (on_chip and (self.real or isinstance(sampler, LocalSampler))):
            if copies not in (None, 1):
                raise InputError(
                    "copies need a device such as fake_fez or ibm_fez, and no fixed layout"
                )
            copies = 1
        packer = Packer(
            getattr(self.backend, "target", None),
            copies=copies,
            min_signal=min_signal,
            seed=int(seed),
            layout=None if layout is None else [int(qubit) for qubit in layout],
        )
        if journal is None and self.real:
            journal = default_folder()
        self._runner = Runner(
            sampler,
            getattr(own, "service", None) if self.real else None,
            None if journal is None else Journal(journal),
            self.budget if self.real else None,
        )
        self._sampling = Sampling(self.name, self.backend, self._runner, packer, mitigate, on_chip)
        self._direct_trash = direct_trash
        self._rehearsal: Rehearsal | None = None
        self._running = False

    def plan(self, work: Callable[[Device], object]) -> CostEstimate:
        """Return what `work(device)` would still cost, and refuse circuits that are too deep.

        Nothing is sent: `work` gets the journal's results and, for the rest, even probabilities.
        """
        rehearsing = copy(self)
        rehearsing._rehearsal = rehearsal = Rehearsal(CostEstimate(self.name))
        work(rehearsing)
        return rehearsal.cost

    def __deepcopy__(self, memo: dict[int, Any]) -> Device:
        """Stay one device, so that scikit-learn's clones of an estimator share one budget."""
        return self

    def run[T](self, work: Callable[[Device], T]) -> T:
        """Plan all of `work`, get consent for it at once, then return `work(device)`.

        A run within another, or within a plan, is part of that one.
        """
        if self._running or self._rehearsal:
            return work(self)
        cost = self.plan(work)
        _log.info("%s: %s.", "Plan" if self.real else "Simulating, at no cost", cost)
        for sentence in cost.describe_lines():
            _log.info(sentence)
        self._runner.approve(cost)
        self._running = True
        try:
            return work(self)
        finally:
            self._running = False
            self.budget.withdraw()

    def decide(
        self, measurement: Measurement, amplitudes: np.ndarray, threshold: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's decision value and its standard error, with adaptive shots.

        All rows get all shots at once if that costs no more, as in a small run. A run that was
        partly paid for goes on in the way that it began.
        """

        def at_once(device: Device) -> tuple[np.ndarray, np.ndarray]:
            return measurement(amplitudes, device)

        def in_rounds(device: Device) -> tuple[np.ndarray, np.ndarray]:
            schedule = adaptive.rounds(self._first_shots, self._round.shots)
            measure = partial(device._measure_round, measurement)
            return adaptive.measure_in_rounds(measure, amplitudes, threshold, schedule)

        def preference(work: Callable[[Device], object]) -> tuple[bool, float]:
            cost = self.plan(work)
            return not cost.paid, cost.seconds

        if self._first_shots >= self._round.shots:
            return self.run(at_once)
        decisions, errors = self.run(min(at_once, in_rounds, key=preference))
        if not self._rehearsal:
            doubtful = len(adaptive.in_doubt(decisions, errors, threshold))
            _log.info("Verdicts still in doubt: %s of %s.", f"{doubtful:,}", f"{len(errors):,}")
        return decisions, errors

    def _measure_round(
        self, measurement: Measurement, amplitudes: np.ndarray, round_: Round
    ) -> tuple[np.ndarray, np.ndarray]:
        device = copy(self)
        device._round = round_
        device.shots = backends.shots_sent(self._runner.sampler, round_.shots)
        decisions, errors = measurement(amplitudes, device)
        if self._rehearsal and self._rehearsal.guessed:  # Any row may turn out to be in doubt.
            errors = np.full(len(errors), np.inf)
        return decisions, errors

    def describe(self) -> str:
        """Say in a sentence what runs the circuits."""
        kind = "real" if self.real else "simulated"
        shots = f"{'up to ' * (self._first_shots < self._round.shots)}{self.shots:,} shots"
        return f"Run on {self.name}, a {kind} device, with {shots} a circuit."

    @property
    def circuits(self) -> dict[str, Transpiled]:
        """For each measurement so far, by its name, one copy of its transpiled circuit."""
        return self._sampling.circuits

    @property
    def lines(self) -> Lines:
        """For each measurement so far, by its name, the physical qubits of each copy."""
        return self._sampling.lines

    @property
    def qubits(self) -> list[int]:
        """The physical qubits of all `lines`."""
        return sorted({qubit for lines in self.lines.values() for line in lines for qubit in line})

    def draw(self, path: str | os.PathLike[str]) -> None:
        """Save a picture of the chip with its `lines`, in the format that the name ends in."""
        from matplotlib.figure import Figure

        from qaeguard.devices.drawing import draw_lines

        if not self.lines:
            raise InputError("no lines are in use yet; plan or run something first")
        figure = Figure((5.4 * len(self.lines), 5), layout="constrained")
        draw_lines(figure, *self.coupling_map(), self.lines)
        with replacing(path) as stream:
            figure.savefig(stream, format=Path(path).suffix[1:] or "png", dpi=130)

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
        task = Task(
            "fidelity", circuit, np.empty(0), pairs, qubits, 1, lambda rows: (circuit, rows)
        )
        gram[i, j] = self._sample(task)[:, 0]
        if b is None:
            gram[j, i] = gram[i, j]
        return gram

    def measure(self, feature_map: Circuit, angles: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """Return the probabilities (rows, 2ⁿ) of finding each state in each column of `basis`."""
        rotation, fixed = basis_rotation(basis, feature_map.n_qubits)
        circuit, qubits = feature_map.then(rotation), range(feature_map.n_qubits)

        def build(rows: np.ndarray) -> tuple[Circuit, np.ndarray]:
            return circuit, np.hstack([rows, fixed.repeat(len(rows), axis=0)])

        return self._sample(Task("measure", feature_map, basis, angles, qubits, len(basis), build))

    def _encode(
        self, name: str, circuit: Circuit, angles: np.ndarray, amplitudes: np.ndarray, read: range
    ) -> np.ndarray:
        def build(rows: np.ndarray) -> tuple[Circuit, np.ndarray]:
            loader, loads = load_states(rows, fit=self._sampling.packer.target is not None)
            return loader.then(circuit), np.hstack([loads, angles.repeat(len(rows), axis=0)])

        if not amplitudes.any(axis=1).all():
            raise InputError("a row of amplitudes is all zeros, which is no state")
        return self._sample(Task(name, circuit, angles, amplitudes, read, 2 ** len(read), build))

    def _sample(self, task: Task) -> np.ndarray:
        task = task._replace(rows=np.asarray(task.rows, float))
        if self._rehearsal:
            return self._sampling.rehearse(task, self._round, self._rehearsal)
        if self._running:
            return self._sampling.sample(task, self._round)
        return self.run(lambda device: device._sample(task))
