"""What jobs cost in device time, by IBM's formula for a workload's usage.

seconds = overhead + (repetition delay + reset + circuit duration) × circuits × shots
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil

JOB_SECONDS = 2.0
TYPICAL_SHOT_SECONDS = 0.35e-3  # IBM's rule of thumb, for a device whose timing is not known.
HEADROOM = 2  # A confirmed run may cost up to this many times its estimate.
# A failed job is lost whole, so one holds about 90 s: far below IBM's ten million executions.
JOB_EXECUTIONS = 2**18
JOB_CIRCUITS = 4096

# For each measurement, the physical qubits of each copy.
type Lines = Mapping[str, Sequence[Sequence[int]]]


def circuits_per_job(shots: int) -> int:
    """Return the most circuits that go into one job. Journals depend on this number."""
    return min(JOB_CIRCUITS, JOB_EXECUTIONS // shots)


def widest(first: Lines, second: Lines) -> Lines:
    """Return, for each measurement, the use that has more lines."""
    longer = {name: max(first.get(name, ()), lines, key=len) for name, lines in second.items()}
    return {**first, **longer}


@dataclass(frozen=True)
class CostEstimate:
    """The jobs that a run has still to pay for, if it measures again every flow that it may.

    Attributes:
        executions: the shots of all circuits together, as the client sends them.
        seconds: the estimated device time.
        optional_seconds: the part of `seconds` that is spent only on flows in doubt.
        whole_seconds: the same with each job rounded up, since time limits are whole seconds.
        paid: the rows, counted once in each measurement, that earlier jobs cover.
        lines: for each measurement, the physical qubits of each copy.
    """

    device: str
    circuits: int = 0
    jobs: int = 0
    executions: int = 0
    seconds: float = 0.0
    optional_seconds: float = 0.0
    whole_seconds: int = 0
    paid: int = 0
    lines: Lines = field(default_factory=dict)

    @classmethod
    def of_job(cls, device: str, circuits: int, shots: int, shot_seconds: float) -> CostEstimate:
        """Return the cost of one job."""
        seconds = JOB_SECONDS + circuits * shots * shot_seconds
        return cls(device, circuits, 1, circuits * shots, seconds, whole_seconds=ceil(seconds))

    @property
    def limit(self) -> int:
        """The most device seconds that confirming this estimate allows."""
        return HEADROOM * self.whole_seconds

    def __add__(self, other: CostEstimate) -> CostEstimate:
        totals = {
            name: value + getattr(other, name)
            for name, value in vars(self).items()
            if name not in ("device", "lines")
        }
        return CostEstimate(self.device, **totals, lines=widest(self.lines, other.lines))

    def __str__(self) -> str:
        seconds = f"{self.seconds:,.0f}"
        if self.optional_seconds:
            seconds = f"{self.seconds - self.optional_seconds:,.0f} to {seconds}"
        return (
            f"{'up to ' if self.optional_seconds else ''}"
            f"{self.circuits:,} circuit{'s' * (self.circuits != 1)} and {self.executions:,} shots "
            f"in {self.jobs:,} job{'s' * (self.jobs != 1)} on {self.device}, "
            f"about {seconds} device seconds"
            + (f" ({self.paid:,} measurements are already paid for)" if self.paid else "")
        )

    def describe_lines(self) -> list[str]:
        """Return a sentence for each measurement, which lists its lines of qubits."""
        return [
            f"The {name!r} circuit runs on {len(lines)} line{'s' * (len(lines) != 1)} of qubits: "
            f"{', '.join('-'.join(map(str, line)) for line in lines)}."
            for name, lines in self.lines.items()
        ]


def estimate(stages: Sequence[int], shots: int = 1024, device: str = "a device") -> CostEstimate:
    """Return the cost of stages of so many circuits each, by IBM's rule of thumb.

    This needs no backend. `Device.plan` uses a device's own timing, and packs rows into circuits.
    """
    step = circuits_per_job(shots)
    jobs = (
        CostEstimate.of_job(device, min(step, circuits - start), shots, TYPICAL_SHOT_SECONDS)
        for circuits in stages
        for start in range(0, circuits, step)
    )
    return sum(jobs, CostEstimate(device))
