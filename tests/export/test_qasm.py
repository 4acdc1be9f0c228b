"""Exported circuits, loaded back by Qiskit, against the model's own numbers."""

import json

import numpy as np
import pytest
from qiskit import qasm3
from qiskit.quantum_info import Statevector

from qaeguard.export.qasm import to_qasm
from qaeguard.quantum.executor import Simulator
from qaeguard.quantum.library import loading_angles

pytestmark = pytest.mark.parametrize("kind", ["hardware", "paper"])


def simulate(circuit, inputs):
    """Return the state, and the probabilities of each register's outcomes."""
    reads = {s.clbits[0]: circuit.find_bit(s.qubits[0]).index for s in circuit.data if s.clbits}
    unitary = circuit.assign_parameters(inputs).remove_final_measurements(inplace=False)
    state = Statevector(unitary)
    return state, {r.name: state.probabilities([reads[bit] for bit in r]) for r in circuit.cregs}


def test_the_file_alone_turns_counts_into_the_decision(trained, flows, kind):
    model, features = trained(kind), flows.features[:4]
    text = to_qasm(model)
    program = qasm3.loads(text)
    numbers = json.loads(text.split("// decision: ")[1].splitlines()[0])
    decisions = []
    for a in loading_angles(model.amplitudes(features)):
        z = simulate(program, [*a, *np.zeros(program.num_parameters - len(a))])[1]["latent"]
        shares = simulate(program, [*a, *z])[1]["measurement"]
        decisions.append(shares @ numbers["values"] + numbers["bias"])
    np.testing.assert_allclose(decisions, model.assess(features).decision, atol=2e-4)
    assert numbers["threshold"] == model.thresholds.attack


def test_every_other_circuit(trained, flows, kind):
    model, features = trained(kind), flows.features[:2]
    classifier, x, z = model.circuits, model.amplitudes(features), model.latent(features)
    a = loading_angles(x)[0]

    def load(name):
        return qasm3.loads(to_qasm(model, [name]))

    np.testing.assert_allclose(simulate(load("loading"), a)[0].data, x[0], atol=1e-9)
    encoded = Statevector(x[0]).evolve(load("encoder"))
    latent = encoded.probabilities(range(classifier.autoencoder.n_latent))
    np.testing.assert_allclose(latent, z[0], atol=1e-9)
    loss = classifier.autoencoder.swap_test(x, Simulator())[0]
    assert simulate(load("SWAP_test"), a)[1]["swap_test"][1] == pytest.approx(loss)
    assert (1 - simulate(load("trash"), a)[1]["trash"][0]) / 2 == pytest.approx(loss)
    states = classifier.states(x)
    assert simulate(load("feature-map"), z[0])[0].equiv(Statevector(states[0]))
    overlap = simulate(load("compute-uncompute"), z.ravel())[1]["compute_uncompute"][0]
    assert overlap == pytest.approx(abs(np.vdot(*states)) ** 2)
