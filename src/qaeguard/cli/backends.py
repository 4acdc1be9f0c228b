"""The options that take scoring off the exact simulator."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from qaeguard.cli.console import say
from qaeguard.errors import InputError

if TYPE_CHECKING:
    from qaeguard.devices import Plan
    from qaeguard.model.model import Model
    from qaeguard.quantum.executor import Executor


def _option(*names: str, **details: Any) -> Any:
    return Option(*names, rich_help_panel="Shots and devices", **details)


Backend = Annotated[
    str | None,
    _option(metavar="NAME", help="aer, a simulated device such as fake_fez, or ibm_fez, …"),
]
Shots = Annotated[
    int | None, _option(min=1, max=10**9, help="Sample each circuit; 1,024 on a backend.")
]
Mitigate = Annotated[bool, _option("--mitigate", help="Measure and undo readout errors.")]
Decoupling = Annotated[
    bool, _option("--dynamical-decoupling", help="Echo idle qubits on a real device.")
]
Twirling = Annotated[
    bool, _option("--twirling", help="Twirl gates and measurements on a real device.")
]
Budget = Annotated[
    float | None,
    _option(metavar="SECONDS", min=0, help="Spend up to this much device time without asking."),
]
Journal = Annotated[
    Path | None,
    _option(metavar="DIR", help="Record jobs here; for a real device, in your state folder."),
]


def _confirm(plan: Plan) -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise InputError(
            f"stopped before {plan}: there is no terminal to confirm it on; "
            "state the most to spend with --budget SECONDS"
        )
    # input() would write its prompt among the results, on standard output.
    question = f"Spend about {plan.seconds:,.0f} device seconds on {plan.device}? [y/N] "
    print(question, end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def executor(
    model: Model,
    backend: str | None,
    shots: int | None,
    seed: int,
    cluster: str | None,
    **device_options: Any,
) -> Executor | None:
    """Return what runs the circuits, or None for exact scoring.

    The `device_options` are `open_device`'s, and each has a flag of the same name.
    """
    given = [name for name, value in device_options.items() if value is not None]
    flags = [f"--{name.replace('_', '-')}" for name in given if device_options[name] is not False]
    if flags and backend is None:
        raise InputError(f"{flags[0]} needs --backend")
    if backend is None and shots is None:
        return None
    if cluster:
        raise InputError("--cluster scores exactly; it does not combine with --backend or --shots")
    noise = model.circuits.noise  # Refuses a benign-only model before any device is opened.
    if backend is None:
        from qaeguard.quantum.executor import Simulator

        return Simulator(noise, shots, seed)
    from qaeguard.devices import open_device

    device = open_device(
        backend, shots=shots or 1024, seed=seed, confirm=_confirm, **device_options
    )
    idle = [flag for flag in flags if flag in ("--dynamical-decoupling", "--twirling", "--budget")]
    if idle and not device.real:
        say(f"{device.name} is simulated, so it ignores {' and '.join(idle)}.")
    if model.novelty:
        say("A backend runs the classifier alone, so no flow will be called novel.")
    return device
