"""An intrusion detector for IoT traffic, on an exactly simulated quantum model.

Names are imported on first use, so that a command pays only for the libraries that it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qaeguard.errors import InputError as InputError
    from qaeguard.flows import Flows as Flows
    from qaeguard.flows import read as read
    from qaeguard.model.detector import Detector as Detector
    from qaeguard.model.detector import load as load
    from qaeguard.model.model import Model as Model
    from qaeguard.model.qsvc import QSVC as QSVC
    from qaeguard.model.qsvc import TrainableQuantumKernel as TrainableQuantumKernel
    from qaeguard.model.transformers import AmplitudeEncoder as AmplitudeEncoder
    from qaeguard.model.transformers import QuantumAutoencoder as QuantumAutoencoder

_HOMES = {
    "AmplitudeEncoder": "model.transformers",
    "Detector": "model.detector",
    "Flows": "flows",
    "InputError": "errors",
    "Model": "model.model",
    "QSVC": "model.qsvc",
    "QuantumAutoencoder": "model.transformers",
    "TrainableQuantumKernel": "model.qsvc",
    "load": "model.detector",
    "read": "flows",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
