"""A stand-in for IBM's server, under the installed client.

The service, backend, sampler and job objects are the client's own, so requests are encoded, and
results and errors decoded, as they are for a real device. Only its HTTP client is replaced. Jobs
are kept in a folder, so that they outlive a process. As a script, this runs the command that
follows its first two arguments, and is killed at the point that the second one names.
"""

import json
import os
import signal
import sys
from copy import deepcopy
from functools import cache
from pathlib import Path

import numpy as np
import qiskit_ibm_runtime
from ibm_quantum_schemas.common import CompressedTensorModel
from ibm_quantum_schemas.executor.version_2_0 import QuantumProgramResultModel
from qiskit_ibm_runtime import IBMBackend, QiskitRuntimeService, SamplerV2, fake_provider
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from qiskit_ibm_runtime.quantum_program.params_converters import QUANTUM_PROGRAM_PARAMS_CONVERTERS

from qaeguard.devices import Device
from qaeguard.devices.local import LocalSampler
from qaeguard.quantum import library

INSTANCE = "crn:double"


@cache
def chip(name):
    return getattr(fake_provider, name)()


def decode(request):
    """Return the program in a request's parameters."""
    converter = QUANTUM_PROGRAM_PARAMS_CONVERTERS[request["schema_version"]]
    return converter.decoder(converter.model.model_validate(request))[0]


def encode(registers, request):
    """Return the server's answer that holds these bits for each item of a request."""
    items = [
        {
            "results": {
                name: CompressedTensorModel.from_numpy(bits) for name, bits in item.items()
            },
            "metadata": {},
        }
        for item in registers
    ]
    program = request["quantum_program"]
    return QuantumProgramResultModel(
        data=items,
        metadata={"chunk_timing": []},
        passthrough_data=program["passthrough_data"],
        semantic_role=program["semantic_role"],
    ).model_dump_json()


class Server:
    """Answers the calls that the client makes over HTTP.

    Args:
        fates: maps a job's number to "Failed", "Cancelled", or "Refused" at submission.
        delay: the repetition delay, in seconds.
        dearer: how many times IBM's formula a job really takes.
        billing: whether bills arrive; until then they are pending.
        quota: the seconds that the account has. Past them a job stays queued.
        stages: the statuses that a job shows, one for each poll, before it ends.
    """

    _instance = INSTANCE

    def __init__(
        self,
        folder,
        *,
        fake="FakeManilaV2",
        fates=None,
        delay=250e-6,
        dearer=1,
        billing=True,
        quota=600,
        stages=(),
        kill=None,
    ):
        self.folder, self.chip, self.fates, self.kill = folder, chip(fake), fates or {}, kill
        self.delay, self.dearer, self.billing, self.quota = delay, dearer, billing, quota
        self.stages = iter(stages)
        folder.mkdir(exist_ok=True)

    @property
    def jobs(self):
        return [self.job(number) for number in range(len(list(self.folder.iterdir())))]

    def job(self, job_id):
        if not (path := self.folder / f"{job_id}.json").exists():
            raise RequestsApiError("Not found", 404)
        return json.loads(path.read_text())

    def save(self, job):
        (self.folder / f"{job['id']}.json").write_text(json.dumps(job))

    def reach(self, point):
        if point == self.kill:
            os.kill(os.getpid(), signal.SIGKILL)

    def backend_status(self, name):
        status = {"operational": True, "pending_jobs": 0, "status_msg": "active"}
        return {"backend_name": name, "backend_version": "1.0.0", **status}

    def cloud_usage(self):
        used = sum(job["seconds"] for job in self.jobs) if self.billing else 0
        return {
            "usage_limit_seconds": self.quota,
            "usage_consumed_seconds": used,
            "usage_limit_reached": used >= self.quota,
        }

    def program_run(self, *, backend_name, params, job_tags, max_execution_time, **_):
        number = len(self.jobs)
        self.reach(f"sending-{number}")
        if (fate := self.fates.get(number, "Completed")) == "Refused":
            raise RequestsApiError("Service unavailable", 503)
        program = decode(params)
        executions = program.shots * sum(item.size() for item in program.items)
        seconds, state = self.dearer * (2 + self.delay * executions), {"status": fate}
        if self.cloud_usage()["usage_limit_reached"]:
            seconds, state = 0, {"status": "Queued"}
        elif max_execution_time and seconds > max_execution_time:
            seconds = max_execution_time
            state = {"status": "Cancelled", "reason": "Ran too long", "reason_code": 1305}
        job = {"id": str(number), "backend": backend_name, "program": {"id": "executor"}}
        job |= {"tags": job_tags, "state": state, "params": params, "limit": max_execution_time}
        self.save(job | {"executions": executions, "seconds": seconds})
        self.reach(f"sent-{number}")
        return job

    def job_get(self, job_id, exclude_params=True):
        job = self.job(job_id)
        if (stage := next(self.stages, None)) is KeyboardInterrupt:
            raise KeyboardInterrupt
        return job | {"state": {"status": stage}} if stage else job

    def jobs_get(self, *, job_tags, **_):
        jobs = [job for job in self.jobs if set(job_tags) <= set(job["tags"])]
        return {"jobs": jobs, "count": len(jobs)}

    def job_metadata(self, job_id):
        status = "complete" if self.billing else "pending"
        return {"usage": {"status": status, "qpu_charge_time_seconds": self.job(job_id)["seconds"]}}

    def job_results(self, job_id):
        self.reach(f"result-{job_id}")
        job = self.job(job_id)
        if job["state"]["status"] != "Completed":
            return ""
        program, sampler = decode(job["params"]), LocalSampler(self.chip, int(job_id))
        return encode(
            [_execute(item, program.shots, sampler) for item in program.items], job["params"]
        )


def _execute(item, shots, sampler):
    """Return an item's bits. A twirled one has random angles, and flips that undo them."""
    flips = {}
    if hasattr(item, "samplex"):
        blocks, rows = item.shape
        item.samplex.finalize()
        draws = [
            item.samplex.sample(item.samplex_arguments[row], num_randomizations=blocks, rng=row)
            for row in range(rows)
        ]
        flips = {name: np.stack([draw[name] for draw in draws], axis=1) for name in draws[0]}
        values = flips.pop("parameter_values")
    else:
        values = item.circuit_arguments
    (result,) = sampler.run([(item.circuit, values.reshape(item.size(), -1))], shots=shots).result()
    return {"c": result.data.c.to_bool_array("little").reshape(*item.shape, shots, -1), **flips}


class Backend(IBMBackend):
    @property
    def target(self):
        return self._api_client.chip.target

    def properties(self, refresh=False, datetime=None):
        return self._api_client.chip.properties()


class Service(QiskitRuntimeService):
    """The client's service, with no account and one backend."""

    def __init__(self, server):
        self._active_api_client, self._api_clients = server, {INSTANCE: server}
        self._channel, self._backend_instance_groups = "ibm_quantum_platform", []

    def backend(self, name, **_):
        server = self._active_api_client
        configuration = deepcopy(server.chip.configuration())
        configuration.backend_name, configuration.default_rep_delay = name, server.delay
        return Backend(configuration, self, server, INSTANCE)

    _create_backend_obj = backend


def stand_in(server, patch):
    """Make every `ibm_*` name open a backend on this server; `patch` is a `setattr`."""
    patch(qiskit_ibm_runtime, "QiskitRuntimeService", lambda: Service(server))


def sampler(server, **options):
    return SamplerV2(Service(server).backend("ibm_double"), options)


def device(folder, server=None, *, client=None, **options):
    """Return a real device as qaeguard sees it; `client` holds the sampler's options."""
    given = sampler(server or Server(folder / "server"), **client or {})
    return Device(given, **{"shots": 64, "journal": folder / "journal", **options})


def two_stages(amplitudes, executor):
    """Measure rows of 8 amplitudes in two stages, the second of which depends on the first."""
    random = np.random.default_rng(0)
    encoder, kernel = library.real_amplitudes(3, 1), library.affine_map(2, 4, 1)
    latent = executor.latent(encoder.circuit, random.normal(size=(1, 3)), 2, amplitudes)
    basis = np.linalg.qr(random.normal(size=(4, 4)))[0]
    return executor.measure(kernel.circuit, kernel.angles(random.normal(size=10), latent), basis)


def rows(count):
    amplitudes = np.random.default_rng(1).normal(size=(count, 8))
    return amplitudes / np.linalg.norm(amplitudes, axis=1, keepdims=True)


def score(executor):
    return two_stages(rows(4), executor)


def decisions(amplitudes, executor):
    """A measurement for `decide`: the chance of the first outcome, and its standard error."""
    chance = two_stages(amplitudes, executor)[:, 0]
    return chance, np.sqrt(chance * (1 - chance) / executor.shots)


if __name__ == "__main__":
    from qaeguard.cli import main
    from qaeguard.devices import cost

    cost.JOB_CIRCUITS = 2
    stand_in(Server(Path(sys.argv[1]), kill=sys.argv[2]), setattr)
    del sys.argv[1:3]
    main()
