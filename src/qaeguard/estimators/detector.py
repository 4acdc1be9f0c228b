"""The whole pipeline as a scikit-learn classifier."""

import os
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from qaeguard.errors import InputError
from qaeguard.estimators.base import Estimator, executor_of, weights_of
from qaeguard.model.assessment import Assessment
from qaeguard.model.model import Model
from qaeguard.model.reasons import Reason
from qaeguard.model.settings import Settings
from qaeguard.training.pipeline import train


def _encoded(y: Any, *, benign_only: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the benign and the attack label, and the labels as 0 and 1."""
    y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
    check_classification_targets(y)
    classes, labels = np.unique(y, return_inverse=True)
    if len(classes) > 2:
        raise InputError(
            "Only binary classification is supported. Give y as 1 for an attack and 0 otherwise, "
            "and the attacks' names as `families`."
        )
    if len(classes) == 2 and str(classes[1]).lower().rstrip(".") in ("benign", "normal"):
        raise InputError(f"the later label is the attack, here {classes[1]!r}; give y as 0 and 1")
    if len(classes) == 1 and (classes[0] in (0, 1) or benign_only):
        return np.arange(2), labels + (classes[0] == 1)
    return classes, labels


@dataclass(repr=False, eq=False, kw_only=True)
class Detector(ClassifierMixin, Estimator):
    """Encoding, quantum autoencoder, trainable kernel, SVM and novelty score in one.

    X is a polars or pandas frame of numbers and text, matched by column name, or a matrix.
    A parameter that is None takes the preset's value; docs/model.md describes them all.
    `backend` is a device's name, a `SamplerV2` or a `Device`: it runs the classifier when scoring,
    and the training too unless the optimiser is Adam.

    Attributes:
        model_: the fitted arrays and the scorer.
        classes_: the benign label, then the attack's.
    """

    preset: str = "default"
    random_state: Any = 0
    rows: int | None = None
    benign_only: bool | None = None
    trim: bool | None = None
    novelty: bool | None = None
    habits: bool | None = None
    false_alarms: float | None = None
    encoding: str | None = None
    qubits: int | None = None
    latent_qubits: int | None = None
    reps: int | None = None
    feature_map: str | None = None
    kernel_qubits: int | None = None
    kernel_reps: int | None = None
    entangle: bool | None = None
    optimizer: str | None = None
    steps: int | None = None
    encoder_steps: int | None = None
    batch_size: int | None = None
    batches: int | None = None
    train_encoder: bool | None = None
    train_kernel: bool | None = None
    C: float | None = None
    spsa_a: float | None = None
    spsa_c: float | None = None
    spsa_alpha: float | None = None
    spsa_gamma: float | None = None
    spsa_stability: float | None = None
    noise: float | None = None
    two_qubit_noise: float | None = None
    noisy_loading: bool | None = None
    shots: int | None = None
    unit_diagonal: bool | None = None
    device_noise: float | None = None
    backend: Any = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        tags.target_tags.required = not self.benign_only
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, families: Any = None) -> Self:
        """Train on flows with labels y (rows,), 1 for an attack; `benign_only` needs none.

        `families` (rows,) names each attack's family, so that alarms can name theirs.
        """
        settings, frame = self._settings(), self._table(X)
        if y is None and not settings.benign_only:
            raise InputError(
                "Detector requires y to be passed, but the target y is None; "
                "without labels, set benign_only=True"
            )
        classes, labels = (
            (np.arange(2), None) if y is None else _encoded(y, benign_only=settings.benign_only)
        )
        if families is not None and not isinstance(families, pl.Series):
            families = pl.Series(
                [f if isinstance(f, str) else None for f in families], dtype=pl.String
            )
        on_device = self.backend is not None and settings.optimizer != "adam"
        model = train(
            frame,
            labels,
            settings,
            weights=weights_of(sample_weight, frame.height),
            families=families,
            executor=executor_of(self.backend, settings) if on_device else None,
        )
        self.model_, self.classes_ = replace(model, classes=tuple(classes.tolist())), classes
        return self

    def _features(self, X: Any) -> pl.DataFrame:
        check_is_fitted(self)
        return self._table(X, self.model_.discretiser)

    def assess(self, X: Any, *, families: bool = True) -> Assessment:
        """Return each flow's score, verdict and family, and the parts of the score."""
        frame, executor = self._features(X), None
        if self.backend is not None:
            executor = executor_of(self.backend, Settings.of(shots=self.shots))
        return self.model_.assess(frame, executor, families=families)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the log-odds (rows,) of the score."""
        return self.assess(X, families=False).logit

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return (rows, 2): one minus the score, and the score."""
        score = self.assess(X, families=False).score
        return np.stack([1 - score, score], axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """Return the attack label for the verdict `attack` or, if benign-only, `novel`."""
        detected = self.assess(X, families=False).detected
        return self.classes_[detected.astype(np.intp)]

    def explain(self, X: Any, count: int = 3) -> list[list[Reason]]:
        """Return for each flow up to `count` features that drove its score."""
        frame = self._features(X)
        return self.model_.explain(frame, count)

    def calibrate(self, X: Any, false_alarms: float | None = None) -> Self:
        """Reset the thresholds on a site's own, mostly benign flows."""
        frame = self._features(X)
        self.model_ = self.model_.calibrate(frame, false_alarms)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file."""
        check_is_fitted(self)
        self.model_.save(path)


def load(path: str | os.PathLike[str]) -> Detector:
    """Return the fitted detector of a model file."""
    model = Model.load(path)
    settings, preset = vars(model.settings), vars(Settings.of(model.settings.preset))
    changes = {k: v for k, v in settings.items() if v != preset[k] and k != "seed"}
    detector = Detector(preset=model.settings.preset, random_state=model.settings.seed, **changes)
    detector.model_, detector.classes_ = model, np.array(model.classes)
    detector.n_features_in_ = len(model.features)
    if list(model.features) != [f"x{place}" for place in range(len(model.features))]:
        detector.feature_names_in_ = np.array(list(model.features), object)
    return detector
