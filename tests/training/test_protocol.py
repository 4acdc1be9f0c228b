"""The paper's protocol, step for step."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.svm import SVC

from qaeguard.errors import InputError
from qaeguard.model.model import Model
from qaeguard.model.settings import Settings
from qaeguard.quantum.executor import Simulator
from qaeguard.training import svm
from qaeguard.training.initialisation import new_feature_map
from qaeguard.training.kernel import Problem
from qaeguard.training.optimizers import spsa
from qaeguard.training.pipeline import train
from qaeguard.training.protocol import COSTS, SCALES, Protocol, with_scale


class Recorder(Simulator):
    """Keeps what each measurement gave."""

    def __init__(self, settings):
        super().__init__(settings.gate_noise, settings.shots or None)
        self.calls = []

    def _keep(self, name, result):
        self.calls.append((name, result.copy()))
        return result

    def swap_test(self, *arguments):
        return self._keep("swap", super().swap_test(*arguments))

    def latent(self, *arguments):
        return self._keep("latent", super().latent(*arguments))

    def fidelity(self, *arguments):
        return self._keep("gram", super().fidelity(*arguments))

    def of(self, name):
        return [result for kind, result in self.calls if kind == name]


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    labels = np.arange(60) % 2
    values = random.normal(size=(60, 7)) * 0.3 + 5
    values[:, :2] += random.choice([-3, 3], (60, 1)) * np.eye(2)[labels]
    return values, labels


def fit(table, **changes):
    settings = Settings.of(
        "paper", **{"steps": 6, "encoder_steps": 40, "latent_qubits": 2, **changes}
    )
    recorder = Recorder(settings)
    return train(*table, settings, executor=recorder), recorder


@pytest.fixture(scope="module")
def run(table):
    return fit(table)


def test_rows_are_standardised_normalised_and_padded(table, run):
    scores = (table[0] - table[0].mean(axis=0)) / table[0].std(axis=0)
    expected = np.pad(scores / np.linalg.norm(scores, axis=1, keepdims=True), ((0, 0), (0, 1)))
    np.testing.assert_allclose(run[0].amplitudes(table[0]), expected, atol=1e-6)
    assert run[0].circuits.autoencoder.weights.shape == (5 * 3,)


def test_the_stages_run_in_the_papers_order(run):
    model, recorder = run
    grams = 6 + 50 + 2 * 6 + 1  # The scales, calibration, two probes a step, and the final SVM.
    assert [name for name, _ in recorder.calls] == ["swap"] * 40 + ["latent"] + ["gram"] * grams
    assert model.history.kernel_evaluations == grams
    for _, result in recorder.calls:
        np.testing.assert_array_equal(result * 1024, np.round(result * 1024))


def test_the_history_has_the_batches_mean_deviation_and_bounds(run, tmp_path):
    run[0].save(tmp_path / "paper.qae")
    curve = Model.load(tmp_path / "paper.qae").history.autoencoder
    means = np.array(run[1].of("swap")).reshape(40, 5, 16).mean(axis=2)
    mean, sigma = means.mean(axis=1), means.std(axis=1, ddof=1)
    np.testing.assert_allclose(curve.bounds, [mean - 1.96 * sigma, mean + 1.96 * sigma])
    np.testing.assert_allclose(curve.variation, sigma / mean)
    assert run[0].history.best_swap_loss < run[0].history.swap_loss


def test_cobyla_lowers_the_swap_loss(table):
    # The first point's batches are a random estimate, so compare exact losses.
    untrained, trained = (
        fit(table, steps=0, shots=0, batch_size=200, encoder_steps=n)[0].history for n in (0, 80)
    )
    assert trained.swap_loss < untrained.swap_loss


def test_the_repair_of_the_last_gram_matrix_is_reported(table):
    run = fit(table, shots=16)  # So few make it indefinite wherever the optimiser ends.
    history, values = run[0].history, np.linalg.eigvalsh(run[1].of("gram")[-1])
    assert history.lowest_eigenvalue == pytest.approx(values[0])
    assert history.repair == pytest.approx(
        np.linalg.norm(values.clip(max=0)) / np.hypot.reduce(values)
    )
    assert history.repair > 0


def test_the_observable_decides_as_libsvm_does_on_the_pairwise_kernel():
    protocol, kernel, (z, signs, costs) = kernel_problem(noise=0.003)
    dual, observable = protocol.solve(kernel, z, signs, costs)
    gram = protocol.executor.fidelity(kernel.ansatz.circuit, kernel.angles(z))
    space = kernel.space(protocol.settings.gate_noise)
    ours = space.expectation(space.states(kernel.angles(z)), observable) + dual.bias
    theirs = SVC(kernel="precomputed", tol=1e-8).fit(gram, signs).decision_function(gram)
    np.testing.assert_allclose(ours, theirs, atol=5e-3)


def test_repeated_rows_get_shots_of_their_own(table):
    values, labels = (part[np.r_[:30, [0] * 30]] for part in table)
    _, recorder = fit((values, labels), steps=0)
    (z,), gram = recorder.of("latent"), recorder.of("gram")[-1]
    assert len(np.unique(z, axis=0)) > 45  # Merged, there would be 30.
    assert gram.shape == (60, 60)


def test_copies_keep_their_weight_and_an_exact_kernel_keeps_them_merged():
    benign, attack = np.array([2.5, 0, 1]), np.array([0, 2.0, 1])
    rows, signs, weights = kernel_problem(shots=64)[0].rows(benign, attack)
    np.testing.assert_array_equal(rows, [0, 0, 0, 1, 1, 2, 2])
    np.testing.assert_allclose(np.bincount(rows, signs * weights), attack - benign)
    assert len(kernel_problem()[0].rows(benign, attack)[0]) == 4
    with pytest.raises(InputError, match="at most 4,000 rows"):
        kernel_problem(shots=64)[0].rows(1e12 * benign, attack)


def test_the_noisy_diagonal_is_kept_unless_forced(table):
    measured, forced = (fit(table, noise=0.001, unit_diagonal=on)[0] for on in (False, True))
    assert 0.7 < measured.history.kernel_diagonal < 0.9
    assert forced.history.kernel_diagonal == 1


def kernel_problem(shots=0, **changes):
    settings = Settings.of("paper", shots=shots, **changes)
    random = np.random.default_rng(1)
    z = random.dirichlet(np.ones(4), 40)
    kernel = new_feature_map(z[0], z[0], settings, random)
    protocol = Protocol(settings, Simulator(settings.gate_noise, shots or None), random)
    return protocol, kernel, (z, np.sign(z[:, 0] - 0.2), np.ones(40))


@pytest.mark.parametrize("noise", [0.0, 0.003])
def test_spsa_lowers_the_svc_loss_and_logs_its_exact_gradient(noise):
    # With small gains, every step goes downhill whichever direction is drawn.
    protocol, start, (z, signs, costs) = kernel_problem(noise=noise, spsa_a=0.01, spsa_c=0.01)
    fitted = protocol.fit_spsa(start, [Problem(z, signs, costs)], 25)

    def loss(weights):
        angles = replace(start, weights=weights).angles(z)
        gram = protocol.executor.fidelity(start.ansatz.circuit, angles)
        return svm.solve_gram(gram, signs, costs, tolerance=1e-10).loss

    assert loss(fitted.weights) < loss(start.weights)
    slopes = [
        (loss(fitted.weights + h) - loss(fitted.weights - h)) / 2e-5 for h in 1e-5 * np.eye(5)
    ]
    logged = protocol.history.kernel.gradient_norm[-1]
    assert logged == pytest.approx(np.linalg.norm(slopes), rel=0.02)


def test_spsas_gains_are_the_settings():
    gains = Settings(spsa_a=0.1, spsa_c=0.3, spsa_alpha=1, spsa_gamma=0.5, spsa_stability=1)
    steps = spsa(lambda x: 2 * x[0], np.zeros(1), 3, gains, np.random.default_rng(0))
    points, probes = map(np.array, zip(*steps, strict=True))
    k = np.arange(1, 4)
    np.testing.assert_allclose(points[:, 0], -np.cumsum(2 * 0.1 / (k + 1)))
    np.testing.assert_allclose(np.ptp(probes, axis=1), 4 * 0.3 / k**0.5)


@pytest.mark.parametrize("optimizer", ["cobyla+spsa", "spsa"])
def test_only_the_stages_that_are_asked_for_move(table, optimizer):
    def weights(encoder, kernel):
        switches = {"train_encoder": encoder, "train_kernel": kernel}
        circuits = fit(table, optimizer=optimizer, spsa_a=0.05, **switches)[0].circuits
        return circuits.autoencoder.weights, circuits.feature_map.weights[:-1]

    start = weights(False, False)
    for trained in ((True, False), (False, True), (True, True)):
        moved = [not np.array_equal(a, b) for a, b in zip(weights(*trained), start, strict=True)]
        assert tuple(moved) == trained


@pytest.mark.parametrize("seed", range(3))
def test_it_learns_classes_that_its_encoding_keeps_apart(seed):
    """Each class is one state, orthogonal to the other's, and neither is wide enough to overlap.

    Whatever the encoder and the shots do, the latent probabilities then form two tight clusters.
    """
    random = np.random.default_rng(seed)
    labels, sides = np.arange(60) % 2, np.arange(60) // 2 % 2 * 2 - 1
    patterns = np.array([[1, 1, 1, 1, 1, 1, 1, 1], [1, -1, 1, -1, 1, -1, 1, -1]])
    values = sides[:, None] * patterns[labels] + random.normal(0, 0.01, (60, 8))
    model, _ = fit((values, labels), seed=seed, shots=65_536)
    np.testing.assert_array_equal(model.assess(values).detected, labels)


def test_the_search_is_scikit_learns_cross_validation():
    protocol, start, (z, signs, weights) = kernel_problem()
    signs[::5] *= -1
    z, signs = z[signs.argsort()], np.sort(signs)
    folds, scores = PredefinedSplit(np.arange(40) % 3), {}
    for scale in SCALES:
        gram = protocol.measure(with_scale(start, scale), z)
        for cost in COSTS:
            guesses = cross_val_predict(SVC(kernel="precomputed", C=cost), gram, signs, cv=folds)
            scores[scale, cost] = np.mean(guesses == signs)
    chosen, cost = protocol.search(start, z, signs, weights)
    assert cost == protocol.history.C
    # A row within the solvers' tolerance of the boundary may fall on either side.
    best = pytest.approx(max(scores.values()), abs=1.01 / 40)
    assert protocol.history.cross_validation == best
    assert scores[chosen.weights[-1], cost] == best
    assert np.ptp(list(scores.values())) > 4 / 40


def test_the_search_deals_the_copies_of_a_merged_row_to_all_folds():
    protocol, start, (z, _, _) = kernel_problem()
    protocol.search(start, z[:2], np.array([-1.0, 1.0]), np.array([30.0, 60.0]))
    assert protocol.history.cross_validation == 1


def test_a_given_cost_is_kept_and_too_few_rows_are_not_searched():
    protocol, start, problem = kernel_problem(C=0.3)
    assert protocol.search(start, *problem)[1] == 0.3
    protocol, start, (z, _, _) = kernel_problem()
    protocol.search(start, z[:4], np.array([-1.0, -1, -1, 1]), np.ones(4))
    assert (protocol.history.C, protocol.history.cross_validation) == (1, None)


def test_a_calibrated_spsa_does_not_leap_off_a_plateau():
    def loss(x):
        return 1e-6 * x[0] + 100 * min(x[0] + 0.5, 0) ** 2

    steps = spsa(loss, np.zeros(1), 10, Settings(), np.random.default_rng(0))
    assert np.abs(np.diff([point[0] for point, _ in steps])).max() <= 1 + 1e-12
