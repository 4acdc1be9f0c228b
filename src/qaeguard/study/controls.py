"""The detectors that ours is compared with: classical ones, and the rival of Table IV."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, OneClassSVM

from qaeguard.features.encoding import n_qubits_for, normalised
from qaeguard.model.model import Model
from qaeguard.model.settings import Settings
from qaeguard.quantum.executor import Simulator
from qaeguard.study.datasets import Table
from qaeguard.training.initialisation import new_autoencoder, new_feature_map
from qaeguard.training.protocol import COSTS, FOLDS, SCALES, Protocol, with_scale

# The settings among which every tuned method chooses, as the paper preset does.
CANDIDATES = len(SCALES) * len(COSTS)
GRIDS: dict[str, dict[str, list[Any]]] = {
    "logistic": {"alpha": np.logspace(2, -4, CANDIDATES).tolist()},
    "rbf": {"C": [1, 10, 100], "gamma": [0.003, 0.01, 0.03, 0.1, 0.3, 1]},
    "trees": {"min_samples_leaf": [2, 5, 20], "max_leaf_nodes": [4, 31], "max_iter": [10, 30, 100]},
    "network": {"hidden_layer_sizes": [(4,), (8,), (16,)], "alpha": np.logspace(-4, 1, 6).tolist()},
}
_RIVAL_COMPONENTS = 16  # The fewest that leave the preset's three latent qubits some trash.
_RIVAL_NUS = (0.02, 0.1, 0.3)

type Alarms = Callable[[pl.DataFrame], np.ndarray]


class Fitted(NamedTuple):
    """A trained detector, and its cross-validated accuracy on the training rows if it was tuned."""

    alarms: Alarms
    validation: float | None = None


def _folds(seed: int) -> StratifiedKFold:
    return StratifiedKFold(FOLDS, shuffle=True, random_state=seed)


def _encoder(train: pl.DataFrame) -> Callable[[pl.DataFrame], np.ndarray]:
    """Return the usual preparation: numbers by signed log and z-score, categories one-hot."""

    def numbers(frame: pl.DataFrame) -> np.ndarray:
        values = frame.select(cs.numeric().fill_null(0)).to_numpy()
        return np.sign(values) * np.log1p(np.abs(values))

    def categories(frame: pl.DataFrame) -> np.ndarray:
        return frame.select(cs.string().fill_null("")).to_numpy()

    scaler = StandardScaler().fit(numbers(train))
    if not categories(train).size:
        return lambda frame: scaler.transform(numbers(frame))
    hot = OneHotEncoder(handle_unknown="ignore", max_categories=32, sparse_output=False)
    hot.fit(categories(train))
    return lambda frame: np.hstack(
        [scaler.transform(numbers(frame)), hot.transform(categories(frame))]
    )


def _estimator(name: str, seed: int) -> Any:
    return {
        "majority": DummyClassifier(),
        "logistic": LogisticRegression(solver="newton-cholesky"),
        "rbf": SVC(),
        # Without a penalty, leaves of nearly pure classes overshoot and the fit can diverge.
        "trees": HistGradientBoostingClassifier(
            l2_regularization=1.0, early_stopping=False, random_state=seed
        ),
        "network": MLPClassifier(solver="lbfgs", max_iter=100, random_state=seed),
    }[name]


def fit_classical(name: str, train: Table, seed: int, *, tuned: bool) -> Fitted:
    """Fit a classical detector; a tuned one is chosen by cross-validation on the training rows."""
    estimator, encode = _estimator(name, seed), _encoder(train.features)
    if tuned and name in GRIDS:
        estimator = GridSearchCV(estimator, GRIDS[name], cv=_folds(seed))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        estimator.fit(encode(train.features), train.labels)
    validation = getattr(estimator, "best_score_", None)
    return Fitted(lambda features: estimator.predict(encode(features)), validation)


def fit_head(model: Model, train: Table) -> Fitted:
    """Fit logistic regression on a trained model's amplitudes, in place of its quantum stages."""
    head = make_pipeline(StandardScaler(), _estimator("logistic", model.settings.seed))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        head.fit(model.amplitudes(train.features), train.labels)
    return Fitted(lambda features: head.predict(model.amplitudes(features)))


def _one_class(gram: np.ndarray, nu: float) -> tuple[np.ndarray, Callable[..., np.ndarray]]:
    """Return the support vectors, and what tells outliers by their kernel with those."""
    fitted = OneClassSVM(kernel="precomputed", nu=nu).fit(gram)
    return fitted.support_, lambda entries: entries @ fitted.dual_coef_[0] < -fitted.intercept_[0]


def fit_rival(train: Table, settings: Settings, *, pca: bool) -> Fitted:
    """Fit an autoencoder on the benign rows, and a one-class SVM on the quantum kernel.

    Circuits and shots are those of `settings`. The attacks among the training rows serve only to
    choose the kernel's scale and ν, which a purely one-class method could not do.
    """
    random = np.random.default_rng(settings.seed)
    executor = Simulator(settings.gate_noise, settings.shots or None, random)
    protocol = Protocol(settings, executor, random)
    encode, benign = _encoder(train.features), np.flatnonzero(train.labels == 0)
    matrix = encode(train.features)
    reduction = PCA(min(_RIVAL_COMPONENTS, *matrix.shape), svd_solver="full").fit(matrix)
    n_qubits = n_qubits_for(max(_RIVAL_COMPONENTS, 0 if pca else matrix.shape[1]))

    def amplitudes(features: pl.DataFrame) -> np.ndarray:
        values = encode(features)
        return normalised(reduction.transform(values) if pca else values, 2**n_qubits)

    seen = amplitudes(train.features)
    autoencoder = protocol.fit_encoder(
        new_autoencoder(n_qubits, settings, random), seen[benign], np.ones(len(benign))
    )
    z = autoencoder.latent(seen, executor)
    start = new_feature_map(z.mean(axis=0), z.std(axis=0), settings, random)
    correct = np.zeros((len(SCALES), len(_RIVAL_NUS)))
    for hits, scale in zip(correct, SCALES, strict=True):
        gram = protocol.measure(with_scale(start, scale), z)
        for kept, held in _folds(settings.seed).split(z, train.labels):
            usual = np.intersect1d(kept, benign)
            known = protocol.repaired(gram[np.ix_(usual, usual)])
            for place, nu in enumerate(_RIVAL_NUS):
                support, outside = _one_class(known, nu)
                hits[place] += (outside(gram[held][:, usual[support]]) == train.labels[held]).sum()
    best_scale, best_nu = np.unravel_index(correct.argmax(), correct.shape)
    kernel = with_scale(start, SCALES[best_scale])
    gram = protocol.repaired(protocol.measure(kernel, z[benign]))
    support, outside = _one_class(gram, _RIVAL_NUS[best_nu])

    def alarms(features: pl.DataFrame) -> np.ndarray:
        angles = kernel.angles(autoencoder.latent(amplitudes(features), executor))
        vectors = kernel.angles(z[benign[support]])
        return outside(executor.fidelity(kernel.ansatz.circuit, angles, vectors))

    return Fitted(alarms, float(correct.max() / len(z)))
