"""What a run would cost in device time, and the consent without which no job is sent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from qaeguard.errors import InputError

# A second-hand formula for IBM's usage: a cost for each job, and one for each shot of a circuit.
JOB_SECONDS = 2.0
SHOT_SECONDS = 0.35e-3
# A failed job is lost whole, so one holds about 90 s: far below IBM's ten million executions.
JOB_EXECUTIONS = 2**18
JOB_CIRCUITS = 4096
_ROUNDING = 1e-6


class DeviceError(InputError):
    """A run stopped for want of consent, budget or quota, or because a job failed."""


def circuits_per_job(shots: int) -> int:
    """Return the most rows that go into one job."""
    return min(JOB_CIRCUITS, JOB_EXECUTIONS // shots)


@dataclass(frozen=True)
class CostEstimate:
    """The jobs still to pay for; `paid` counts the circuits that earlier jobs cover."""

    device: str
    shots: int
    circuits: int = 0
    jobs: int = 0
    paid: int = 0

    @property
    def seconds(self) -> float:
        """The estimated device time."""
        return self.jobs * JOB_SECONDS + self.circuits * self.shots * SHOT_SECONDS

    def __add__(self, other: CostEstimate) -> CostEstimate:
        totals = self.circuits + other.circuits, self.jobs + other.jobs, self.paid + other.paid
        return CostEstimate(self.device, self.shots, *totals)

    def __str__(self) -> str:
        return (
            f"{self.circuits:,} circuit{'s' * (self.circuits != 1)} of {self.shots:,} shots "
            f"in {self.jobs:,} job{'s' * (self.jobs != 1)} on {self.device}, "
            f"about {self.seconds:,.0f} device seconds"
            + (f" ({self.paid:,} more circuits are paid for)" if self.paid else "")
        )


def estimate(stages: Sequence[int], shots: int = 1024, device: str = "a device") -> CostEstimate:
    """Return the cost of stages of so many circuits each: `[n, n]` scores n flows."""
    jobs = sum(-(-circuits // circuits_per_job(shots)) for circuits in stages)
    return CostEstimate(device, shots, sum(stages), jobs)


class Budget:
    """Lets jobs through within `seconds` or, where none are stated, once `confirm` says yes.

    Attributes:
        spent: the device seconds of the jobs sent so far, as billed or else as estimated.
    """

    def __init__(
        self, seconds: float | None, confirm: Callable[[CostEstimate], bool] | None
    ) -> None:
        if seconds is not None and not 0 <= seconds < float("inf"):
            raise InputError(f"the budget must be a number of seconds from 0 up, got {seconds}")
        self.seconds, self.spent = seconds, 0.0
        self._confirm, self._confirmed = confirm, 0.0

    @property
    def left(self) -> float | None:
        """The seconds that remain of a stated budget."""
        return None if self.seconds is None else max(0.0, self.seconds - self.spent)

    def approve(self, plan: CostEstimate) -> None:
        """Raise unless the plan is within the budget, was confirmed, or is confirmed now."""
        if self.left is not None:
            if plan.seconds > self.left + _ROUNDING:
                raise DeviceError(
                    f"stopped before {plan}: only {self.left:,.0f} s of the budget are left; "
                    "raise it, or use fewer rows or shots"
                )
        elif plan.seconds > self._confirmed + _ROUNDING:
            if self._confirm is None:
                raise DeviceError(
                    f"stopped before {plan}: confirm it, or state a budget in seconds"
                )
            if not self._confirm(plan):
                raise DeviceError(f"stopped before {plan}: it was not confirmed")
            self._confirmed = plan.seconds

    def withdraw(self) -> None:
        """Drop what is left of a confirmation, so that it does not cover other work."""
        self._confirmed = 0.0

    def charge(self, job: CostEstimate) -> None:
        """Approve one job and count it as spent."""
        self.approve(job)
        self._confirmed = max(0.0, self._confirmed - job.seconds)
        self.spent += job.seconds

    def settle(self, job: CostEstimate, billed: float | None) -> None:
        """Put what the service billed in the place of a job's estimate, if it has billed yet."""
        if billed:
            self.spent += billed - job.seconds
