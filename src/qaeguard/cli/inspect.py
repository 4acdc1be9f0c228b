"""`qaeguard inspect`."""

import shutil
from typing import TYPE_CHECKING, Annotated

from typer import Option

from qaeguard.cli import options
from qaeguard.cli.console import say, show
from qaeguard.cli.summary import budget_summary, circuit_summary, data_summary
from qaeguard.errors import InputError, require

if TYPE_CHECKING:
    from qaeguard.model.model import Model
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


def _show_diagnostics(model: Model, files: list[str], rows: int, seed: int) -> None:
    from qaeguard.jobs.inputs import Inputs
    from qaeguard.study.diagnosing import diagnose_files

    inputs = Inputs(files)
    found = diagnose_files(model, inputs, rows, seed)
    sampled, (mean, deviation) = len(found.spectrum), found.concentration
    alignment = "needs flows with labels of both classes"
    if found.alignment is not None:
        alignment = f"{found.alignment:.3f}, centered; 1 is a perfect fit to the labels"
    state = "so the kernel has concentrated" if found.concentrated else "not concentrated"
    leading = ", ".join(f"{value:.3f}" for value in found.spectrum[:5].clip(0))
    difference = (
        f"{found.geometric_difference:.2f} from the nearest RBF kernel on the amplitudes; "
        f"if that is far below √flows = {sampled**0.5:.1f}, the RBF kernel learns as well"
    )
    show(
        [
            ("Flows", f"a sample of {sampled:,}, with the exact kernel"),
            ("Target alignment", alignment),
            (
                "Concentration",
                f"entries off the diagonal are {mean:.3f} ± {deviation:.3f}, {state}",
            ),
            ("Spectrum", f"{leading}, …; effective rank {found.effective_rank:.1f}"),
            ("Geometric difference", difference),
        ]
    )
    say(inputs.summary("used"))


def inspect(
    model: options.ModelFile,
    files: options.MaybeFiles = None,
    circuit: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Draw all of this circuit of the table, and nothing else."),
    ] = None,
    rows: Annotated[
        int, Option(metavar="N", min=10, max=4000, help="The flows that the diagnostics sample.")
    ] = 500,
    seed: options.Seed = 0,
) -> None:
    """Show a model's training, circuits and thresholds or, given flows, diagnose its kernel."""
    from qaeguard.export.circuits import trained_circuits
    from qaeguard.model.model import Model

    loaded = Model.load(model)
    if files:
        if circuit:
            raise InputError("give flows to diagnose the kernel or --circuit to draw, not both")
        _show_diagnostics(loaded, files, rows, seed)
        return
    if not circuit:
        facts = [*data_summary(loaded), *circuit_summary(loaded), *budget_summary(loaded)]
        if loaded.classifier:
            facts.append(("Diagnostics", f"of the kernel, on flows: qaeguard inspect {model} FILE"))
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
