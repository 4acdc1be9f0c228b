"""A stand-in for IBM's service that keeps its jobs in a folder, so that they outlive a process.

Signatures, statuses and errors follow qiskit-ibm-runtime. As a script, it runs `score`, or
the command that follows, and is killed at the point that its second argument names.
"""

import json
import os
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import qiskit_ibm_runtime
from qiskit.primitives import PrimitiveResult
from qiskit_ibm_runtime import RuntimeDecoder, RuntimeEncoder, SamplerV2
from qiskit_ibm_runtime.exceptions import (
    IBMRuntimeError,
    RuntimeInvalidStateError,
    RuntimeJobFailureError,
    RuntimeJobNotFound,
)
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

from qaeguard.devices import Device
from qaeguard.devices.backends import suppression
from qaeguard.devices.local import LocalSampler
from qaeguard.quantum import library

FAKE = FakeManilaV2()


class Job:
    def __init__(self, service, path):
        self.service, self.path, self.record = service, path, json.loads(path.read_text())

    def job_id(self):
        return self.path.stem

    def status(self):
        return self.record["status"]

    def usage(self):
        return self.record["usage"]

    def result(self):
        self.service.reach(f"result-{self.job_id()}")
        if self.status() == "ERROR":
            raise RuntimeJobFailureError("Unable to retrieve job result.")
        if self.status() == "CANCELLED":
            raise RuntimeInvalidStateError("Job was cancelled.")
        return json.loads(self.record["result"], cls=RuntimeDecoder)


class Service:
    """`fates` maps a job's number to its status, or to "QUOTA" if it is to be turned away."""

    def __init__(self, folder, *, fates=None, usage=0, kill=None):
        self.folder, self.fates, self.usage, self.kill = folder, fates or {}, usage, kill
        folder.mkdir(exist_ok=True)

    def reach(self, point):
        if point == self.kill:
            os.kill(os.getpid(), signal.SIGKILL)

    def job(self, job_id):
        if not (self.folder / f"{job_id}.json").exists():
            raise RuntimeJobNotFound(f"Job not found: {job_id}")
        return Job(self, self.folder / f"{job_id}.json")

    def jobs(self, limit=10, job_tags=()):
        every = [Job(self, path) for path in sorted(self.folder.glob("*.json"), reverse=True)]
        return [job for job in every if set(job_tags) <= set(job.record["tags"])][:limit]

    def submit(self, pubs, shots, options):
        number = len(self.jobs(None))
        self.reach(f"sending-{number}")
        if self.fates.get(number) == "QUOTA":
            raise IBMRuntimeError("Failed to run program: the usage limit is reached")
        result = PrimitiveResult(list(LocalSampler(FAKE, number).run(pubs, shots=shots).result()))
        record = {
            "status": self.fates.get(number, "DONE"),
            "tags": options.environment.job_tags,
            "limit": options.max_execution_time,
            "suppression": suppression(SimpleNamespace(options=options)),
            "usage": self.usage,
            "result": json.dumps(result, cls=RuntimeEncoder),
        }
        (self.folder / f"{number}.json").write_text(json.dumps(record))
        self.reach(f"sent-{number}")
        return self.job(number)


class Sampler:
    def __init__(self, service):
        self.service, self.options = service, SamplerV2(FAKE).options

    def backend(self):
        return SimpleNamespace(name="ibm_double", target=FAKE.target, service=self.service)

    def run(self, pubs, *, shots=None):
        return self.service.submit(pubs, shots, self.options)


def stand_in(service, patch):
    """Make every `ibm_*` name open this service; `patch` is a `setattr`."""
    account = SimpleNamespace(backend=lambda name: service)
    patch(qiskit_ibm_runtime, "QiskitRuntimeService", lambda: account)
    patch(qiskit_ibm_runtime, "SamplerV2", lambda mode: Sampler(mode))


def device(folder, service=None, **options):
    sampler = Sampler(service or Service(folder / "service"))
    return Device(sampler, **{"shots": 64, "journal": folder / "journal", **options})


def score(executor):
    """Score four rows in two stages, the second of which depends on the first."""
    random = np.random.default_rng(0)
    encoder, kernel = library.real_amplitudes(3, 1), library.affine_map(2, 4, 1)
    angles, amplitudes = random.normal(size=(1, 3)), random.normal(size=(4, 8))
    latent = executor.latent(encoder.circuit, angles, 2, amplitudes)
    basis = np.linalg.qr(random.normal(size=(4, 4)))[0]
    return executor.measure(kernel.circuit, kernel.angles(random.normal(size=10), latent), basis)


if __name__ == "__main__":
    from qaeguard.cli import main
    from qaeguard.devices import budget

    budget.JOB_CIRCUITS, folder = 2, Path(sys.argv[1])
    service = Service(folder / "service", kill=sys.argv[2])
    stand_in(service, setattr)
    del sys.argv[1:3]
    if sys.argv[1:]:
        main()
    device(folder, service, budget=60).run(score)
