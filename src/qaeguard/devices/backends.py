"""Samplers by name, and what can be told about a sampler that a user brings."""

from collections.abc import Iterable
from difflib import get_close_matches
from math import ceil
from typing import Any

import qiskit_ibm_runtime as runtime
from qiskit.circuit import QuantumCircuit
from qiskit.exceptions import QiskitError
from qiskit.primitives import BackendSamplerV2, StatevectorSampler
from qiskit.providers import BackendV2
from qiskit.providers.basic_provider import BasicSimulator
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_aer.primitives import SamplerV2 as AerSampler
from qiskit_ibm_runtime import fake_provider

from qaeguard.devices.budget import DeviceError
from qaeguard.devices.cost import TYPICAL_SHOT_SECONDS
from qaeguard.devices.local import LocalSampler, SimulatorSampler
from qaeguard.errors import InputError

_FAKES: dict[str, type] = {
    kind.backend_name: kind
    for kind in vars(fake_provider).values()
    if isinstance(getattr(kind, "backend_name", None), str)
}
# Backends that run on this computer, with no more noise than their target lists.
_LOCAL = (BasicSimulator, GenericBackendV2, *_FAKES.values())


def open_sampler(name: str, *, seed: int, decoupling: bool, twirling: bool) -> Any:
    """Return the sampler for `aer`, `fake_*` or `ibm_*`; only the last reaches the network."""
    name = name.strip().lower().replace("-", "_")
    if name == "aer":
        return LocalSampler(None, seed)
    if name in _FAKES:
        return LocalSampler(_FAKES[name](), seed)
    if not name.startswith("ibm_"):
        close = get_close_matches(name, ["aer", *_FAKES], n=1)
        raise InputError(
            f"there is no backend {name!r}{f' (did you mean {close[0]}?)' if close else ''}; "
            "use aer, a simulated device such as fake_fez, or a real one such as ibm_fez"
        )
    try:
        backend = runtime.QiskitRuntimeService().backend(name)
    except (QiskitError, OSError, ValueError) as error:  # Its text may quote the account.
        raise DeviceError(
            f"{name} cannot be opened ({type(error).__name__}): check the name, the connection, "
            "and the account saved by QiskitRuntimeService.save_account"
        ) from None
    sampler = runtime.SamplerV2(mode=backend)  # Job mode, since the open plan has no sessions.
    sampler.options.dynamical_decoupling.enable = decoupling
    sampler.options.twirling.enable_gates = sampler.options.twirling.enable_measure = twirling
    return sampler


def sampler_of(given: Any, seed: int) -> Any:
    """Return a sampler as it is, or the sampler for a Qiskit backend or an Aer noise model."""
    if isinstance(given, NoiseModel):
        given = AerSimulator(noise_model=given)
    if isinstance(given, AerSimulator):
        return SimulatorSampler(given, seed)
    if isinstance(given, _LOCAL):
        return LocalSampler(given, seed)
    if isinstance(given, runtime.IBMBackend):
        return runtime.SamplerV2(mode=given)
    if isinstance(given, BackendV2):
        return BackendSamplerV2(backend=given)
    if isinstance(given, type) or not hasattr(given, "run"):
        raise InputError(
            "a backend must be a name such as 'fake_fez', a Qiskit backend, a SamplerV2 or an "
            f"Aer NoiseModel, got {type(given).__name__}"
        )
    return given


def backend_of(sampler: Any) -> Any:
    """Return the backend that a sampler runs on, if it tells."""
    if isinstance(sampler, AerSampler):
        # Noise attaches by gate name, so the gate set matters, and after `from_backend` nothing
        # public tells it. This is why qiskit-aer has an upper bound.
        return sampler._backend
    backend = getattr(sampler, "backend", None)
    return backend() if callable(backend) else backend


def is_free(sampler: Any) -> bool:
    """Tell whether a sampler is known to run on this computer. Any other may cost money."""
    if isinstance(sampler, LocalSampler | AerSampler | StatevectorSampler):
        return True
    return isinstance(backend_of(sampler), (AerSimulator, *_LOCAL))


def suppression(sampler: Any) -> list[bool]:
    """Tell whether decoupling, gate twirling and measurement twirling are on."""
    options: Any = getattr(sampler, "options", None)
    if not hasattr(options, "twirling"):
        return [False] * 3
    twirling = options.twirling
    switches = options.dynamical_decoupling.enable, twirling.enable_gates, twirling.enable_measure
    return [switch is True for switch in switches]


def shots_sent(sampler: Any, shots: int) -> int:
    """Return the shots that a circuit really gets: twirling rounds them up to whole blocks."""
    if not any(suppression(sampler)[1:]):
        return shots
    twirling = sampler.options.twirling
    blocks, size = twirling.num_randomizations, twirling.shots_per_randomization
    if not isinstance(size, int):  # Either may be "auto"; these are the client's rules for that.
        size = ceil(shots / blocks) if isinstance(blocks, int) else max(64, ceil(shots / 32))
    return size * (blocks if isinstance(blocks, int) else ceil(shots / size))


def shot_seconds(sampler: Any, backend: Any, circuits: Iterable[QuantumCircuit]) -> float:
    """Return the device time of one shot of transpiled circuits that run side by side."""
    execution = getattr(getattr(sampler, "options", None), "execution", None)
    delay = getattr(execution, "rep_delay", None)
    if not isinstance(delay, int | float):
        configuration = backend.configuration() if hasattr(backend, "configuration") else None
        delay = getattr(configuration, "default_rep_delay", None)
    if delay is None:
        return TYPICAL_SHOT_SECONDS
    target = backend.target
    resets = target["reset"].values() if "reset" in target else ()
    reset = max((entry.duration or 0.0 for entry in resets if entry), default=0.0)
    return delay + reset + max(circuit.estimate_duration(target) for circuit in circuits)
