"""Getting one job's counts at the least cost: from the journal, from the service, or anew."""

import logging
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import ceil
from typing import Any

import numpy as np
from qiskit.exceptions import QiskitError

from qaeguard.devices.budget import Budget, CostEstimate, DeviceError
from qaeguard.devices.journal import Journal, Record
from qaeguard.devices.readout import count_outcomes

_FAILED = ("ERROR", "CANCELLED")
_LONGEST_JOB = 10_800  # Seconds; the service takes no higher limit.
_log = logging.getLogger(__name__)


class Runner:
    """Sends jobs one at a time, so that a failure or a spent quota costs one job at most.

    Without a `budget` the sampler is free; without a `service` only finished jobs are resumed.
    """

    def __init__(
        self, sampler: Any, service: Any, journal: Journal | None, budget: Budget | None
    ) -> None:
        self.sampler, self.service, self.journal, self.budget = sampler, service, journal, budget

    def stored(self, key: str) -> np.ndarray | None:
        """Return a job's counts if the journal holds them."""
        record = self.journal and self.journal.read(key)
        return np.array(record.counts) if record and record.counts else None

    def sent(self, key: str) -> Any:
        """Return the job that an earlier run sent and did not collect, unless it failed."""
        if not (self.service and self.journal and (record := self.journal.read(key))):
            return None
        with self._reporting(f"the job recorded in {self.journal.path(key)} cannot be looked up"):
            if record.job_id:
                jobs = [self.service.job(record.job_id)]
            else:  # The run ended while it was sending the job.
                jobs = self.service.jobs(job_tags=[record.tag])
            return next((job for job in jobs if job.status() not in _FAILED), None)

    def counts(self, key: str, cost: CostEstimate, pubs: Callable[[], list[Any]]) -> np.ndarray:
        """Return a job's counts; `pubs` is called only if it has to be sent."""
        if (counts := self.stored(key)) is not None:
            return counts
        earlier = self.sent(key)
        job = earlier or self._send(key, cost, pubs())
        if self.budget:
            _log.info("Waiting for job %s: %s.", job.job_id(), cost)
        else:
            _log.info("Simulating a job of %s circuits.", f"{cost.circuits:,}")
        with self._reporting(f"job {job.job_id()} gave no result"):
            if (result := job.result()) is None:  # As for a private job that was read before.
                raise QiskitError("the service no longer holds it")
        counts = count_outcomes(result)
        if self.journal and (record := self.journal.read(key)):
            self.journal.write(key, Record(record.tag, job.job_id(), counts.tolist()))
        if self.budget and self.service and not earlier:
            with self._reporting(f"the usage of job {job.job_id()} cannot be read"):
                self.budget.settle(cost, job.usage())
        return counts

    def _send(self, key: str, cost: CostEstimate, pubs: list[Any]) -> Any:
        left = self.budget.left if self.budget else None
        if self.budget:
            self.budget.charge(cost)
        record = Record(f"qaeguard-{secrets.token_hex(12)}")
        if self.journal:
            self.journal.write(key, record)
        with self._marked(record.tag, left), self._reporting(f"{cost.device} did not take a job"):
            job = self.sampler.run(pubs, shots=cost.shots)
        if self.journal:
            self.journal.write(key, record._replace(job_id=job.job_id()))
        return job

    @contextmanager
    def _marked(self, tag: str, seconds: float | None) -> Iterator[None]:
        """Tag the next job, and have the service end it at the budget; then restore the options."""
        if not self.service:
            yield
            return
        options = self.sampler.options
        tags, limit = options.environment.job_tags, options.max_execution_time
        options.environment.job_tags = [*(tags or ()), tag]
        if seconds is not None:
            options.max_execution_time = min(ceil(seconds), limit or _LONGEST_JOB)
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
            raise DeviceError(f"{what}: {error}{advice}") from error
