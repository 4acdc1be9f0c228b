"""The detectors that ours is compared with: classical ones, and the rival of Table IV."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, OneClassSVM

from qaeguard.features.encoding import normalised
from qaeguard.model.settings import Settings
from qaeguard.quantum.executor import Simulator
from qaeguard.study.datasets import MIN_CLASS_ROWS, Table
from qaeguard.training import svm
from qaeguard.training.initialisation import new_autoencoder, new_feature_map
from qaeguard.training.protocol import SCALES, Protocol

Alarms = Callable[[pl.DataFrame], np.ndarray]

_RIVAL_QUBITS = 4  # Sixteen principal components.
_RIVAL_NU = 0.1
# Six candidates each, as the paper preset has six scales for its kernel.
_GRIDS: dict[str, dict[str, list[Any]]] = {
    "logistic": {"C": [0.01, 0.1, 1, 10, 100, 1000]},
    "rbf": {"C": [1, 10, 100], "gamma": ["scale", 0.1]},
    "trees": {"min_samples_leaf": [2, 5, 20], "max_leaf_nodes": [4, 31]},
}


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


def fit_classical(name: str, train: Table, seed: int, *, tuned: bool) -> Alarms:
    """Fit a classical detector; a tuned one is chosen by cross-validation on the training rows."""
    estimator = {
        "majority": DummyClassifier(),
        "logistic": LogisticRegression(solver="newton-cholesky"),
        "rbf": SVC(),
        # Without a penalty, leaves of nearly pure classes overshoot and the fit can diverge.
        "trees": HistGradientBoostingClassifier(
            l2_regularization=1.0, early_stopping=False, random_state=seed
        ),
    }[name]
    if tuned and name in _GRIDS:
        folds = StratifiedKFold(MIN_CLASS_ROWS, shuffle=True, random_state=seed)
        estimator = GridSearchCV(estimator, _GRIDS[name], cv=folds)
    encode = _encoder(train.features)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        estimator.fit(encode(train.features), train.labels)
    return lambda features: estimator.predict(encode(features))


def fit_rival(train: Table, settings: Settings) -> Alarms:
    """Fit PCA, an autoencoder on the benign rows, and a one-class SVM on the quantum kernel.

    Circuits and shots are those of `settings`. The attacks among the training rows serve only to
    choose the kernel's scale, which a purely one-class method could not do.
    """
    random = np.random.default_rng(settings.seed)
    executor = Simulator(settings.gate_noise, settings.shots or None, random)
    encode, benign = _encoder(train.features), train.labels == 0
    matrix = encode(train.features)
    pca = PCA(min(2**_RIVAL_QUBITS, *matrix.shape), svd_solver="full").fit(matrix)

    def amplitudes(features: pl.DataFrame) -> np.ndarray:
        return normalised(pca.transform(encode(features)), 2**_RIVAL_QUBITS)

    seen = amplitudes(train.features)
    autoencoder = Protocol(settings, executor, random).fit_encoder(
        new_autoencoder(_RIVAL_QUBITS, settings, random), seen[benign], np.ones(benign.sum())
    )
    z = autoencoder.latent(seen, executor)
    start = new_feature_map(z.mean(axis=0), z.std(axis=0), settings, random)

    def one_class(scale: float) -> Callable[[np.ndarray], np.ndarray]:
        kernel = replace(start, weights=np.append(start.weights[:-1], scale))
        circuit, usual = kernel.ansatz.circuit, kernel.angles(z[benign])
        gram, _ = svm.repair(executor.fidelity(circuit, usual))
        fitted = OneClassSVM(kernel="precomputed", nu=_RIVAL_NU).fit(gram)

        def outside(latent: np.ndarray) -> np.ndarray:
            entries = executor.fidelity(circuit, kernel.angles(latent), usual[fitted.support_])
            return entries @ fitted.dual_coef_[0] + fitted.intercept_[0] < 0

        return outside

    best = max(map(one_class, SCALES), key=lambda outside: (outside(z) == train.labels).sum())
    return lambda features: best(autoencoder.latent(amplitudes(features), executor))
