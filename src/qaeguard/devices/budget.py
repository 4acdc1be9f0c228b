"""The consent without which no job is sent, and the account that keeps a run within it."""

from collections.abc import Callable
from dataclasses import dataclass
from math import floor, inf

from qaeguard.devices.cost import CostEstimate
from qaeguard.errors import InputError

# A job's time limit is at most this many times its estimate, so that one job's pending bill does
# not hold a large budget whole.
_WIDEST_LIMIT = 4


class DeviceError(InputError):
    """A run stopped for want of consent, budget or quota, or because a job failed."""


@dataclass
class Charge:
    """One job's part of the budget.

    Attributes:
        seconds: the most that the job can cost, until its bill takes that place.
        bill: asks the service for a pending bill, and gives 0 until there is one.
    """

    estimate: float
    seconds: float
    bill: Callable[[], float | None] | None = None


class Budget:
    """Lets jobs through within `seconds` or, where none are stated, once `confirm` says yes."""

    def __init__(
        self, seconds: float | None, confirm: Callable[[CostEstimate], bool] | None
    ) -> None:
        if seconds is not None and not 0 <= seconds < inf:
            raise InputError(f"the budget must be a number of seconds from 0 up, got {seconds}")
        self.seconds, self._confirm = seconds, confirm
        self._charges: list[Charge] = []
        self._allowed = seconds or 0.0
        self._first = 0  # The first charge that counts against what is allowed.
        self._planned = 0  # The whole seconds of the approved jobs that are still to be sent.

    @property
    def spent(self) -> float:
        """The device seconds of all jobs sent: each one's bill or, until then, its time limit."""
        return sum(charge.seconds for charge in self._charges)

    @property
    def left(self) -> float:
        """The seconds that remain of the budget, or of the last confirmation."""
        used = sum(charge.seconds for charge in self._charges[self._first :])
        return max(0.0, self._allowed - used)

    @property
    def pending(self) -> list[Charge]:
        """The jobs that the service has not billed yet."""
        return [charge for charge in self._charges if charge.bill]

    def collect_bills(self) -> None:
        """Put each bill that has arrived in the place of its job's time limit."""
        for charge in self._charges:
            if charge.bill and (billed := charge.bill()):
                charge.seconds, charge.bill = billed, None

    def approve(self, cost: CostEstimate) -> None:
        """Raise unless the cost is within the budget, was confirmed, or is confirmed now."""
        if cost.whole_seconds > self.left:
            if self.seconds is not None:
                raise DeviceError(f"stopped before {cost}: {self._shortfall(cost)}")
            if self._confirm is None:
                raise DeviceError(
                    f"stopped before {cost}: confirm it, or state a budget in seconds"
                )
            if not self._confirm(cost):
                raise DeviceError(f"stopped before {cost}: it was not confirmed")
            self._allowed, self._first = cost.limit, len(self._charges)
        self._planned = max(self._planned, cost.whole_seconds)

    def _shortfall(self, cost: CostEstimate) -> str:
        held = sum(charge.seconds for charge in self.pending)
        return (
            f"its time limits need {cost.whole_seconds:,} s, "
            f"and only {floor(self.left):,} s of the budget are left"
            f"{f' while {held:,.0f} s are held for pending bills' if held else ''}; "
            "raise it, or use fewer rows or shots"
        )

    def withdraw(self) -> None:
        """End a run, so that what is left of its confirmation does not cover other work."""
        self._planned = 0
        if self.seconds is None:
            self._allowed = 0.0

    def charge(self, job: CostEstimate, *, limited: bool) -> Charge:
        """Count an approved job as spent: at its time limit if it can be `limited`.

        The limit is the job's share of what is left, so the later jobs fit whatever it is billed.
        """
        share = floor(self.left * job.whole_seconds / self._planned)
        limit = min(max(share, job.whole_seconds), _WIDEST_LIMIT * job.whole_seconds)
        self._planned -= job.whole_seconds
        self._charges.append(Charge(job.seconds, limit if limited else job.seconds))
        return self._charges[-1]
