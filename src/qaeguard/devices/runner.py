"""Getting one job's counts at the least cost: from the journal, from the service, or anew."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import inf
from typing import Any

import numpy as np
from qiskit.exceptions import QiskitError
from qiskit_ibm_runtime.exceptions import RuntimeJobMaxTimeoutError, RuntimeJobTimeoutError

from qaeguard.devices.budget import Budget, DeviceError
from qaeguard.devices.cost import CostEstimate
from qaeguard.devices.fitting import Pub
from qaeguard.devices.journal import Journal, Record
from qaeguard.devices.readout import count_outcomes

_FAILED = ("ERROR", "CANCELLED")
_LONGEST_JOB = 10_800  # Seconds; the service takes no higher limit.
_POLL_SECONDS = 10  # How soon a change from queued to running is reported.
_LEFT_BEHIND = (
    "where it still runs and is billed. Run the same again to collect it, or cancel it on "
    "IBM's Workloads page."
)
_log = logging.getLogger(__name__)


class Runner:
    """Sends jobs one at a time, so that a failure costs one job at most.

    Without a `budget` the sampler is free; without a `service` only finished jobs are resumed.
    """

    def __init__(
        self, sampler: Any, service: Any, journal: Journal | None, budget: Budget | None
    ) -> None:
        self.sampler, self.service, self.journal, self.budget = sampler, service, journal, budget

    def approve(self, cost: CostEstimate) -> None:
        """Raise unless the account's quota covers the cost and, after that, the user agrees."""
        if not (self.budget and cost.jobs):
            return
        if self.service:
            with self._reporting("the account's usage cannot be read"):
                self.budget.collect_bills()
                usage = self.service.usage()
            # The service would take a job past the quota, and hold it until time returns.
            left = (
                0 if usage.get("usage_limit_reached") else usage.get("usage_remaining_seconds", inf)
            )
            left = max(0, left - sum(charge.estimate for charge in self.budget.pending))
            if cost.seconds > left:
                raise DeviceError(
                    f"stopped before {cost}: only {left:,.0f} s of the account's quota are left; "
                    "use fewer rows or shots, or wait until the quota is renewed"
                )
        self.budget.approve(cost)

    def is_paid(self, key: str) -> bool:
        """Tell whether an earlier run finished the job, or sent it and it has not failed."""
        return self.stored(key) is not None or self._sent(key) is not None

    def stored(self, key: str) -> np.ndarray | None:
        """Return a job's counts if the journal holds them."""
        record = self.journal.read(key) if self.journal else None
        return None if record is None else record.counts

    def resume(self, key: str, bits: int) -> np.ndarray:
        """Return the counts of a job that is paid for, whose copies each read so many bits."""
        if (counts := self.stored(key)) is not None:
            return counts
        if (job := self._sent(key)) is None:
            raise DeviceError("a job of an earlier run has just failed; run the same again")
        return self._collect(key, job, bits)

    def run(
        self, key: str, cost: CostEstimate, pubs: list[Pub], shots: int, bits: int
    ) -> np.ndarray:
        """Send a new job, and return its counts."""
        self.approve(cost)
        record = Record(f"qaeguard-{secrets.token_hex(12)}")
        if self.journal:
            self.journal.write(key, record)
        charge = self.budget.charge(cost, limited=bool(self.service)) if self.budget else None
        with self._reporting(f"{cost.device} did not take a job"):
            if charge and self.service:
                _log.info("Sending %s, with a time limit of %d s.", cost, charge.seconds)
                with self._marked(record.tag, int(charge.seconds)):
                    job = self.sampler.run(pubs, shots=shots)
                charge.bill = job.usage
            else:
                _log.info("%s %s.", "Sending" if charge else "Simulating", cost)
                job = self.sampler.run(pubs, shots=shots)
        if self.journal:
            self.journal.write(key, record._replace(job_id=job.job_id()))
        return self._collect(key, job, bits)

    def _sent(self, key: str) -> Any:
        """Return the job that an earlier run sent and did not collect, unless it failed."""
        if not (self.service and self.journal and (record := self.journal.read(key))):
            return None
        with self._reporting(f"the job recorded in {self.journal.path(key)} cannot be looked up"):
            if record.job_id:
                jobs = [self.service.job(record.job_id)]
            else:  # The run ended while it was sending the job.
                jobs = self.service.jobs(job_tags=[record.tag])
            return next((job for job in jobs if job.status() not in _FAILED), None)

    def _collect(self, key: str, job: Any, bits: int) -> np.ndarray:
        with self._reporting(f"job {job.job_id()} gave no result"):
            if self.service:
                _wait_for(job)
            if (result := job.result()) is None:  # As for a private job that was read before.
                raise QiskitError("the service no longer holds it")
        counts = count_outcomes(result, bits)
        if self.journal and (record := self.journal.read(key)):
            self.journal.write(key, Record(record.tag, job.job_id(), counts))
        return counts

    @contextmanager
    def _marked(self, tag: str, seconds: int) -> Iterator[None]:
        """Give the next job a tag and a time limit; then restore the sampler's options."""
        options = self.sampler.options
        tags, limit = options.environment.job_tags, options.max_execution_time
        options.environment.job_tags = [*(tags or ()), tag]
        options.max_execution_time = min(seconds, limit or _LONGEST_JOB)
        try:
            yield
        finally:
            options.environment.job_tags, options.max_execution_time = tags, limit

    @contextmanager
    def _reporting(self, what: str) -> Iterator[None]:
        try:
            yield
        except (QiskitError, OSError) as error:
            advice = "; run the same again to go on from here" if self.journal else ""
            if isinstance(error, RuntimeJobMaxTimeoutError):
                advice = "; it reached its time limit, so run the same again with a larger budget"
            raise DeviceError(f"{what}: {error}{advice}") from error


def _wait_for(job: Any) -> None:
    """Wait until a job on the service has ended, and say what it is doing meanwhile."""
    reported = None
    try:
        while not job.in_final_state():
            if (status := job.status()) != reported:
                reported = status
                if status == "QUEUED":
                    message = "Job %s is queued. Ctrl-C leaves it with IBM, %s"
                    _log.info(message, job.job_id(), _LEFT_BEHIND)
                elif status == "RUNNING":
                    _log.info("Job %s is running.", job.job_id())
            with suppress(RuntimeJobTimeoutError):
                job.wait_for_final_state(timeout=_POLL_SECONDS)
    except KeyboardInterrupt:
        _log.warning("Job %s stays with IBM, %s", job.job_id(), _LEFT_BEHIND)
        raise
