"""The diagnostics of a trained model's kernel, on a sample of some files' flows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from qaeguard.errors import InputError
from qaeguard.flows import Flows
from qaeguard.jobs.evaluating import labels_of, stratified
from qaeguard.jobs.inputs import Inputs
from qaeguard.model.model import Model
from qaeguard.quantum.diagnostics import KernelDiagnostics, diagnose


def diagnose_files(model: Model, inputs: Inputs, rows: int, seed: int) -> KernelDiagnostics:
    """Diagnose the kernel on a stratified sample. The alignment needs labels in every file."""
    _ = model.circuits  # A benign-only model is refused before anything is read.
    unlabelled = False

    def with_labels(_: Model, flows: Flows) -> Flows:
        nonlocal unlabelled
        if flows.labels is not None:
            return flows
        unlabelled |= bool(len(flows))
        return replace(flows, labels=np.zeros(len(flows), np.int8))

    def parts() -> Iterator[Flows]:
        yield from inputs.map(with_labels, model, labelled=True)
        inputs.check_mostly_sound()
        if inputs.tally.kept < 2:
            raise InputError(f"diagnostics need two flows or more, and {inputs.names} has fewer")

    sample = stratified(parts(), rows, seed)
    labels = labels_of(sample)
    known = None if unlabelled or labels.min() == labels.max() else labels
    return diagnose(model.gram(sample.features), known, model.amplitudes(sample.features))
