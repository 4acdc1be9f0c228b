"""`qaeguard export` and `qaeguard inspect`."""

from pathlib import Path

import onnx
import pytest
from qiskit import qasm3


@pytest.fixture
def no_extras(monkeypatch):
    monkeypatch.setattr("qaeguard.errors.find_spec", lambda module: None)


def test_export_writes_both_formats(command, flows):
    assert command("export", "default", "-o", "m.ONNX")[:2] == (0, "")
    assert [i.name for i in onnx.load("m.ONNX").graph.input] == flows.features.columns
    command("export", "hardware", "-o", "m.qasm", "--circuit", "trash,latent", "--circuit", "trash")
    assert [register.name for register in qasm3.load("m.qasm").cregs] == ["trash", "latent"]


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        ("hardware", ["m.txt"], "must end in .qasm or .onnx"),
        ("hardware", ["m.qasm", "--circuit", "kernel"], "no circuit 'kernel'; use latent"),
        ("hardware", ["m.onnx", "--circuit", "latent"], "--circuit is for .qasm"),
        ("benign-only", ["m.qasm"], "benign-only model has none"),
    ],
)
def test_a_refused_export_keeps_the_old_file(command, kind, arguments, message):
    Path(arguments[0]).write_text("old")
    status, _, errors = command("export", kind, "-o", *arguments)
    assert status == 1 and message in errors
    assert Path(arguments[0]).read_text() == "old"


@pytest.mark.parametrize(("name", "extra"), [("m.qasm", "[ibm]"), ("m.onnx", "[onnx]")])
def test_export_names_the_missing_extra(command, no_extras, name, extra):
    assert extra in command("export", "hardware", "-o", name)[2]


def test_inspect_sizes_every_circuit_and_draws_their_starts(command, trained):
    status, output, _ = command("inspect", "default")
    rows = {line.split()[0]: line.split()[1:4] for line in output.splitlines() if line.strip()}
    reps = trained("default").settings.reps
    assert status == 0 and rows["loading"][::2] == ["6", "62"]
    assert rows["encoder"][::2] == ["6", str(5 * reps)]
    last = f"Ry(a[{6 * reps - 1}])"
    assert "Ry(a[0])" in output and last not in output
    assert last in command("inspect", "default", "--circuit", "encoder")[1]


@pytest.mark.parametrize("kind", ["hardware", "benign-only"])
def test_inspect_without_qiskit_shows_the_rest(command, no_extras, kind):
    status, output, errors = command("inspect", kind)
    assert status == 0 and "SHA-256" in output
    assert ("qaeguard[ibm]" in errors) == (kind == "hardware")
