"""An intrusion detector for IoT traffic, on an exactly simulated quantum model.

Names are imported on first use, so that a command pays only for the libraries that it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qaeguard.choices import Choices as Choices
    from qaeguard.errors import InputError as InputError
    from qaeguard.estimators.detector import Detector as Detector
    from qaeguard.estimators.detector import load as load
    from qaeguard.estimators.kernels import ProjectedQuantumKernel as ProjectedQuantumKernel
    from qaeguard.estimators.kernels import TrainableQuantumKernel as TrainableQuantumKernel
    from qaeguard.estimators.qsvc import QSVC as QSVC
    from qaeguard.estimators.transformers import AmplitudeEncoder as AmplitudeEncoder
    from qaeguard.estimators.transformers import QuantumAutoencoder as QuantumAutoencoder
    from qaeguard.flows import Flows as Flows
    from qaeguard.flows import read as read
    from qaeguard.jobs.hunting import hunt as hunt
    from qaeguard.model.model import Model as Model
    from qaeguard.quantum.diagnostics import KernelDiagnostics as KernelDiagnostics
    from qaeguard.quantum.diagnostics import diagnose as diagnose

_HOMES = {
    "AmplitudeEncoder": "estimators.transformers",
    "Choices": "choices",
    "Detector": "estimators.detector",
    "Flows": "flows",
    "InputError": "errors",
    "KernelDiagnostics": "quantum.diagnostics",
    "Model": "model.model",
    "ProjectedQuantumKernel": "estimators.kernels",
    "QSVC": "estimators.qsvc",
    "QuantumAutoencoder": "estimators.transformers",
    "TrainableQuantumKernel": "estimators.kernels",
    "diagnose": "quantum.diagnostics",
    "hunt": "jobs.hunting",
    "load": "estimators.detector",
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
