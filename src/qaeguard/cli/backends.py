"""The options that take scoring off the exact simulator."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from qaeguard.errors import InputError

if TYPE_CHECKING:
    from qaeguard.model.model import Model
    from qaeguard.quantum.executor import Executor

_PANEL = "Shots and devices"
Backend = Annotated[
    str | None,
    Option(metavar="NAME", help="aer, fake_fez, ibm_fez, …", rich_help_panel=_PANEL),
]
Shots = Annotated[
    int | None,
    Option(min=1, help="Sample each circuit; 1,024 on a backend.", rich_help_panel=_PANEL),
]


def executor(
    model: "Model", backend: str | None, shots: int | None, seed: int, cluster: str | None
) -> "Executor | None":
    """Return what runs the circuits, or None for exact scoring."""
    from qaeguard.quantum.executor import Simulator

    if backend is None and shots is None:
        return None
    if cluster:
        raise InputError("--cluster scores exactly; it does not combine with --backend or --shots")
    if backend is None:
        return Simulator(model.circuits.noise, shots, seed)
    from qaeguard.devices import open_device

    return open_device(backend, shots=shots or 1024, seed=seed)
