"""Qiskit at the edge: translation both ways, and sampling on Aer and on IBM's devices.

Importing this package, or `translate`, does not import Qiskit; using them does.
"""

from typing import TYPE_CHECKING, Any

from qaeguard.devices.budget import DeviceError
from qaeguard.devices.cost import CostEstimate, estimate
from qaeguard.errors import require

if TYPE_CHECKING:
    from qaeguard.devices.device import Device

__all__ = ["CostEstimate", "Device", "DeviceError", "estimate", "open_device"]


def _device_class() -> type[Device]:
    for module in ("qiskit", "qiskit_aer", "qiskit_ibm_runtime"):
        require(module, extra="ibm", purpose="Running on a backend")
    from qaeguard.devices.device import Device

    return Device


def __getattr__(name: str) -> Any:
    if name == "Device":
        return _device_class()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def open_device(
    name: str,
    *,
    shots: int = 1024,
    seed: int = 0,
    dynamical_decoupling: bool = False,
    twirling: bool = False,
    **options: Any,
) -> Device:
    """Open `aer`, a simulated device such as `fake_fez`, or a real one such as `ibm_fez`.

    Decoupling and twirling act on real devices only: Aer's noise has no idle or coherent error
    for them to remove. The other `options` are `Device`'s.
    """
    device = _device_class()
    from qaeguard.devices.backends import open_sampler

    sampler = open_sampler(name, seed=seed, decoupling=dynamical_decoupling, twirling=twirling)
    return device(sampler, shots=shots, seed=seed, **options)
