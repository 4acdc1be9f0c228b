import re

import pytest

import qaeguard
from qaeguard.cli.inspect import inspect
from qaeguard.quantum.diagnostics import diagnose


@pytest.fixture(scope="module")
def trained(tmp_path_factory, write_capture):
    log = write_capture(tmp_path_factory.mktemp("diagnosing") / "conn.log", rows=200)
    flows = qaeguard.read(log)
    detector = qaeguard.Detector(preset="hardware", steps=50).fit(flows.features, flows.labels)
    detector.save(path := log.with_name("model.qae"))
    return path, log, flows


def test_inspect_prints_what_python_gives(trained, capsys):
    path, log, flows = trained
    model = qaeguard.Model.load(path)
    found = diagnose(model.gram(flows.features), flows.labels, model.amplitudes(flows.features))
    inspect(path, [str(log)])
    text = " ".join(capsys.readouterr().out.split())
    assert f"Target alignment {found.alignment:.3f}" in text
    assert "{:.3f} ± {:.3f}".format(*found.concentration) in text
    assert f"effective rank {found.effective_rank:.1f}" in text
    assert f"Geometric difference {found.geometric_difference:.2f}" in text


def test_flows_without_labels_get_all_but_the_alignment(trained, write_capture, tmp_path, capsys):
    unlabelled = write_capture(tmp_path / "conn.log", rows=200, labelled=False)
    inspect(trained[0], [str(unlabelled)], rows=50)
    assert re.search(r"sample of 50.*needs flows with labels.*rank", capsys.readouterr().out, re.S)


def test_what_cannot_be_diagnosed_is_refused(trained, tmp_path):
    path, log, flows = trained
    qaeguard.Detector(benign_only=True).fit(flows.features).save(tmp_path / "benign.qae")
    with pytest.raises(qaeguard.InputError, match="benign-only"):
        inspect(tmp_path / "benign.qae", [str(log)])
    header = [line for line in log.read_text().splitlines(True) if line.startswith("#")]
    (tmp_path / "conn.log").write_text("".join(header))
    with pytest.raises(qaeguard.InputError, match="two flows or more"):
        inspect(path, [str(tmp_path / "conn.log")])
