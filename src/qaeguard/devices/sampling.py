"""Running one circuit for many rows: what that would cost, and the probabilities that it gives."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from qaeguard.devices import backends, readout
from qaeguard.devices.adaptive import Round
from qaeguard.devices.cost import (
    JOB_EXECUTIONS,
    TYPICAL_SHOT_SECONDS,
    CostEstimate,
    Lines,
    circuits_per_job,
    widest,
)
from qaeguard.devices.fitting import Transpiled
from qaeguard.devices.packing import Packed, Packer
from qaeguard.devices.runner import Runner
from qaeguard.devices.schedule import Blocks, Job, hash_blocks
from qaeguard.errors import InputError
from qaeguard.quantum.circuit import Circuit

MAX_BITS = 14  # Outcomes are counted in a table with 2^bits columns.
_FULL_JOB_SECONDS = JOB_EXECUTIONS * TYPICAL_SHOT_SECONDS


class Task(NamedTuple):
    """One circuit to run for many rows.

    Attributes:
        circuit, shared, rows: what defines the results, and so names the jobs in the journal.
        outcomes: how many of the first outcomes are wanted.
        build: gives the whole circuit, and its angles, for some of the rows.
    """

    name: str
    circuit: Circuit
    shared: np.ndarray
    rows: np.ndarray
    measured: range
    outcomes: int
    build: Callable[[np.ndarray], tuple[Circuit, np.ndarray]]


@dataclass
class Rehearsal:
    """What a rehearsed run would cost so far, and whether it had to make any result up."""

    cost: CostEstimate
    guessed: bool = False


@dataclass
class Sampling:
    """Packs a task's rows into circuits and jobs, and gets their results from a runner.

    Attributes:
        on_chip: whether the backend has a coupling map, so that its qubits are worth naming.
        circuits: one copy of the latest transpiled circuit of each measurement.
        lines: for each measurement, the physical qubits of each copy.
    """

    name: str
    backend: Any
    runner: Runner
    packer: Packer
    mitigate: bool
    on_chip: bool
    circuits: dict[str, Transpiled] = field(default_factory=dict)
    lines: Lines = field(default_factory=dict)

    def rehearse(self, task: Task, round_: Round, rehearsal: Rehearsal) -> np.ndarray:
        """Add the task's cost, and return the journal's results or else even probabilities."""
        jobs, cost = self._plan(task, round_)
        rehearsal.cost += replace(cost, optional_seconds=cost.seconds if round_.number else 0)
        result = np.full((len(task.rows), task.outcomes), 0.5 ** len(task.measured))
        for job in jobs:
            if (counts := self.runner.stored(job.key)) is None:
                rehearsal.guessed = True
            else:
                _fill(result[job.rows], counts)
        return result

    def sample(self, task: Task, round_: Round) -> np.ndarray:
        """Return the probabilities (rows, outcomes), job by job."""
        jobs, cost = self._plan(task, round_)
        self.runner.approve(cost)
        result = np.empty((len(task.rows), task.outcomes))
        for job in jobs:
            if job.paid:
                counts = self.runner.resume(job.key, len(task.measured))
            else:
                counts = self._run(task, job, round_)
            _fill(result[job.rows], counts)
        return result

    def _plan(self, task: Task, round_: Round) -> tuple[list[Job], CostEstimate]:
        if not (np.isfinite(task.rows).all() and np.isfinite(task.shared).all()):
            raise InputError("angles and amplitudes must be finite")
        if len(task.measured) > MAX_BITS:
            raise InputError(f"a circuit may measure {MAX_BITS} qubits, got {len(task.measured)}")
        cost = CostEstimate(self.name)
        if not len(task.rows):
            return [], cost
        packed = self.packer.pack(task.build(task.rows[:1])[0], task.measured)
        jobs = list(self._jobs(task, round_, packed))
        self._note(task, packed.trimmed(len(task.rows[jobs[0].rows])))
        for job in jobs:
            rows = len(task.rows[job.rows])
            if job.paid:
                cost += CostEstimate(self.name, paid=rows)
            else:
                cost += self._cost(task, round_, packed.trimmed(rows), rows)
        return jobs, cost

    def _jobs(self, task: Task, round_: Round, packed: Packed) -> Iterator[Job]:
        packer, runner, shots = self.packer, self.runner, round_.shots
        # Journals of format 1 are found by this very list, so nothing may be added to it.
        definition = [self.name, runner.budget is not None, shots, packer.seed, packer.layout]
        definition += [self._calibrations(shots), backends.suppression(runner.sampler)]
        definition += [task.name, task.circuit.gates, list(task.measured)]
        size = circuits_per_job(shots)
        blocks = Blocks(
            hash_blocks(definition, task.shared, task.rows, size),
            size,
            variant=[packer.copies, round_.number],
            takes_format_1=packer.copies in (None, 1) and round_.number == 0,
        )
        # A job takes a block for each copy, or fewer on a device whose shots are slow.
        seconds = size * backends.shots_sent(runner.sampler, shots) * self._shot_seconds(packed)
        per_job = max(1, int(len(packed.copies) * min(1, _FULL_JOB_SECONDS / seconds)))
        return blocks.jobs(per_job, runner.is_paid if runner.journal else None)

    def _cost(self, task: Task, round_: Round, packed: Packed, rows: int) -> CostEstimate:
        """Return a new job's cost, and refuse it if its circuit is too deep for today's errors."""
        if (best := packed.copies[0]).signal < self.packer.min_signal:
            raise InputError(
                f"the {task.name!r} circuit is too deep for {self.name}: after its "
                f"{best.size.two_qubit_gates:,} two-qubit gates about {best.signal:.0%} of the "
                f"signal is left, and {self.packer.min_signal:.0%} is needed; train a shallow "
                "model with --preset hardware"
            )
        circuits = packed.circuits_for(rows) + self._calibrations(round_.shots)
        shots = backends.shots_sent(self.runner.sampler, round_.shots)
        cost = CostEstimate.of_job(self.name, circuits, shots, self._shot_seconds(packed))
        return replace(cost, lines={task.name: packed.lines} if self.on_chip else {})

    def _run(self, task: Task, job: Job, round_: Round) -> np.ndarray:
        circuit, angles = task.build(task.rows[job.rows])
        packed = self.packer.pack(circuit, task.measured).trimmed(len(angles))
        cost = self._cost(task, round_, packed, len(angles))
        self._note(task, packed)
        pubs = [packed.pub(angles)]
        if repeats := self._calibrations(round_.shots):
            width = pubs[0][0].num_qubits
            pubs.append(readout.calibration(packed.readout, width, repeats, self.packer.target))
        return self.runner.run(job.key, cost, pubs, round_.shots, len(task.measured))

    def _note(self, task: Task, packed: Packed) -> None:
        self.circuits[task.name] = packed.copies[0]
        self.lines = widest(self.lines, {task.name: packed.lines})

    def _calibrations(self, shots: int) -> int:
        return readout.n_calibrations(shots) if self.mitigate else 0

    def _shot_seconds(self, packed: Packed) -> float:
        circuits = (copy.circuit for copy in packed.copies)
        return backends.shot_seconds(self.runner.sampler, self.backend, circuits)


def _fill(result: np.ndarray, counts: np.ndarray) -> None:
    result[:] = readout.frequencies(counts, len(result))[:, : result.shape[1]]
