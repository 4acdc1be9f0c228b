"""`qaeguard export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from qaeguard.cli import options
from qaeguard.cli.console import say
from qaeguard.errors import InputError
from qaeguard.files import replacing

_CIRCUITS = (
    "For OpenQASM, and as often as you like: latent and measurement (the default pair, which "
    "scores a flow), loading, encoder, swap-test, trash, feature-map or compute-uncompute."
)


def export(
    model: options.ModelFile,
    output: Annotated[Path, Option("-o", "--output", metavar="OUT", help="A .qasm or .onnx file.")],
    circuit: Annotated[list[str] | None, Option(metavar="NAME", help=_CIRCUITS)] = None,
) -> None:
    """Write a model's circuits as OpenQASM 3, or its whole scoring path as ONNX."""
    suffix = output.suffix.lower()
    if suffix not in (".qasm", ".onnx"):
        raise InputError(f"{output} must end in .qasm or .onnx")
    if circuit and suffix == ".onnx":
        raise InputError("--circuit is for .qasm; an .onnx file holds the whole scoring path")
    options.check_output(output, [model])
    from qaeguard.export.circuits import SCORING
    from qaeguard.export.onnx import to_onnx
    from qaeguard.export.qasm import to_qasm
    from qaeguard.model.model import Model

    loaded = Model.load(model)
    content = to_onnx(loaded) if suffix == ".onnx" else to_qasm(loaded, circuit or SCORING).encode()
    with replacing(output) as stream:
        stream.write(content)
    say(f"Wrote {output} ({len(content):,} bytes).")
