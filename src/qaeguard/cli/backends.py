"""The options that take scoring off the exact simulator, declared once for every verb."""

import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from qaeguard.cli.console import say
from qaeguard.errors import InputError

if TYPE_CHECKING:
    from qaeguard.devices import CostEstimate
    from qaeguard.model.model import Model
    from qaeguard.quantum.executor import Executor

_REAL_ONLY = ("--dynamical-decoupling", "--twirling", "--budget")


def _option(*names: str, **details: Any) -> Any:
    return Option(*names, rich_help_panel="Shots and devices", **details)


Backend = Annotated[
    str | None,
    _option(metavar="NAME", help="aer, a simulated device such as fake_fez, or ibm_fez, …"),
]
Shots = Annotated[
    int | None, _option(min=1, max=10**9, help="Sample each circuit; on a backend, up to 1,024.")
]
FirstShots = Annotated[
    int | None,
    _option(help="What every flow gets, 64 on a device. Flows in doubt get more, up to --shots."),
]
Copies = Annotated[
    int | None, _option(min=1, help="The most flows in one circuit; by default, as many as fit.")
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


@dataclass(frozen=True)
class DeviceOptions:
    """Each field is a flag. All but `backend` are `open_device`'s options of the same name."""

    backend: Backend = None
    shots: Shots = None
    first_shots: FirstShots = None
    copies: Copies = None
    mitigate: Mitigate = False
    dynamical_decoupling: Decoupling = False
    twirling: Twirling = False
    budget: Budget = None
    journal: Journal = None

    def executor(self, model: Model, seed: int, cluster: str | None) -> Executor | None:
        """Return what runs the circuits, or None for exact scoring."""
        given = {
            name: value
            for name, value in asdict(self).items()
            if name != "backend" and value is not None and value is not False
        }
        flags = [f"--{name.replace('_', '-')}" for name in given if name != "shots"]
        if flags and self.backend is None:
            raise InputError(f"{flags[0]} needs --backend")
        if self.backend is None and self.shots is None:
            return None
        if cluster:
            raise InputError(
                "--cluster scores exactly; it does not combine with --backend or --shots"
            )
        noise = model.circuits.noise  # Refuses a benign-only model before any device is opened.
        if self.backend is None:
            from qaeguard.quantum.executor import Simulator

            return Simulator(noise, self.shots, seed)
        from qaeguard.devices import open_device

        device = open_device(self.backend, seed=seed, confirm=_confirm, **given)
        ignored = [flag for flag in flags if flag in _REAL_ONLY]
        if ignored and not device.real:
            say(f"{device.name} is simulated, so it ignores {' and '.join(ignored)}.")
        if model.novelty:
            say("A backend runs the classifier alone, so no flow will be called novel.")
        return device


def _confirm(cost: CostEstimate) -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise InputError(
            f"stopped before {cost}: there is no terminal to confirm it on; "
            "state the most to spend with --budget SECONDS"
        )
    # input() would write its prompt among the results, on standard output.
    question = f"Run it on {cost.device}, for at most {cost.limit:,} device seconds? [y/N] "
    print(question, end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
