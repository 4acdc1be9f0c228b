"""`qaeguard inspect`."""

import shutil
from typing import TYPE_CHECKING, Annotated

from typer import Option

from qaeguard.cli import options
from qaeguard.cli.console import say, show
from qaeguard.cli.summary import budget_summary, circuit_summary, data_summary
from qaeguard.errors import InputError, require

if TYPE_CHECKING:
    from qaeguard.model.stages import Classifier
    from qaeguard.quantum.circuit import Circuit

_BLOCKS = ["loading", "encoder", "feature-map"]  # Every other circuit starts with one of these.


def _show_sizes(classifier: Classifier) -> None:
    from qaeguard.devices.translate import size
    from qaeguard.export.circuits import CIRCUITS

    row = "{:<17}  {:>6}  {:>6}  {:>15}  {}".format
    print("", row("Circuit", "Qubits", "Depth", "Two-qubit gates", "Meaning"), sep="\n")
    for name, build in CIRCUITS.items():
        try:
            trained = build(classifier)
            print(row(name, *(f"{n:,}" for n in size(trained.circuit)), trained.meaning))
        except InputError as error:
            print(row(name, "", "", "", error))
    print("Sizes are before transpiling. Latent, then measurement, scores a flow.")


def _draw(name: str, circuit: Circuit, *, whole: bool) -> None:
    from qaeguard.devices.translate import draw

    drawing = draw(circuit, width=max(shutil.get_terminal_size((100, 24)).columns, 40))
    start, folded, _ = drawing.partition("\n«")
    cut = f" (its start; --circuit {name} draws all)" if folded and not whole else ""
    print("", f"{name}, with its angles a[i]{cut}", drawing if whole else start, sep="\n")


def inspect(
    model: options.ModelFile,
    circuit: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Draw all of this circuit of the table, and nothing else."),
    ] = None,
) -> None:
    """Show what a model was trained on, its circuits and its thresholds."""
    from qaeguard.export.circuits import trained_circuits
    from qaeguard.model.model import Model

    loaded = Model.load(model)
    if not circuit:
        facts = [*data_summary(loaded), *circuit_summary(loaded), *budget_summary(loaded)]
        show([*facts, ("SHA-256", loaded.digest)])
        if not loaded.classifier:
            return
    try:
        require("qiskit", extra="ibm", purpose="Drawing and sizing the circuits")
    except InputError as error:
        if circuit:
            raise
        say(error)
        return
    if not circuit:
        _show_sizes(loaded.circuits)
    for name, trained in trained_circuits(loaded.circuits, circuit or _BLOCKS).items():
        _draw(name, trained.circuit, whole=bool(circuit))
