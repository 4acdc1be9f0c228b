"""The whole pipeline as a scikit-learn classifier."""

import os
import warnings
from dataclasses import dataclass, fields, make_dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from qaeguard.choices import Choices
from qaeguard.errors import InputError
from qaeguard.estimators.base import Estimator, ansatz_of, executor_of, weights_of
from qaeguard.labels import ATTACK, BENIGN, meaning, require_benign
from qaeguard.model.assessment import Assessment, probability
from qaeguard.model.model import Model
from qaeguard.model.reasons import Reason
from qaeguard.model.settings import Settings
from qaeguard.training.calibration import calibrate
from qaeguard.training.initialisation import OwnCircuits
from qaeguard.training.pipeline import train


def _encoded(y: Any, benign: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the benign and the attack label, and the labels as 0 and 1."""
    y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) > 2:
        raise InputError(
            "Only binary classification is supported. Give y as 1 for an attack and 0 otherwise, "
            "and the attacks' names as `families`."
        )
    labels = classes.tolist()
    meanings = np.array([meaning(label, benign)[0] for label in labels])
    if len(classes) == 1:
        return np.arange(2), meanings[codes] == ATTACK
    if not benign and all(isinstance(label, int | float) and label > 0 for label in labels):
        return classes, codes  # As in scikit-learn, the greater number is the positive class.
    require_benign(labels, benign, "the parameter benign")
    if sorted(meanings) != [BENIGN, ATTACK]:
        raise InputError(f"the labels {labels} are not one benign label and one attack")
    return classes[meanings], meanings[codes]


# A parameter for each of the settings. None stands for the preset's value.
_SettingsParameters: Any = make_dataclass(
    "_SettingsParameters",
    [(field.name, field.type, None) for field in fields(Settings) if field.name != "seed"],
    repr=False,
    eq=False,
    kw_only=True,
)


@dataclass(repr=False, eq=False, kw_only=True)
class Detector(ClassifierMixin, Estimator, _SettingsParameters):
    """Encoding, quantum autoencoder, trainable kernel, SVM and novelty score in one.

    X is a polars or pandas frame of numbers and text, matched by column name, or a matrix.
    A parameter that is None takes the preset's value; docs/model.md describes them all.

    Args:
        ansatz: your own encoder, as a Qiskit circuit whose parameters are all weights.
        feature_map: "affine", "zz", or a Qiskit circuit with 2, 4, 8, … inputs, which take the
            latent probabilities.
        training_parameters: the parameters of that circuit which are weights, not inputs.
        benign: the label in y that means benign, if it is neither 0 nor a usual word.
        backend: a device's name, a `SamplerV2` or a `Device`. It runs the classifier when scoring,
            and the training too unless the optimiser is Adam.

    Attributes:
        model_: the fitted arrays and the scorer.
        classes_: the two labels, sorted as in scikit-learn.
    """

    preset: str = "default"
    random_state: Any = 0
    ansatz: Any = None
    feature_map: Any = None
    training_parameters: Any = None
    benign: Any = None
    backend: Any = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        tags.target_tags.required = not self.benign_only
        return tags

    def _circuits(self) -> OwnCircuits:
        ansatz = None if self.ansatz is None else ansatz_of(self.ansatz, inputs=())
        if isinstance(self.feature_map, str | None):
            return OwnCircuits(ansatz)
        return OwnCircuits(ansatz, ansatz_of(self.feature_map, weights=self.training_parameters))

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, families: Any = None) -> Self:
        """Train on flows with labels y (rows,), 1 for an attack; `benign_only` needs none.

        `families` (rows,) names each attack's family, so that alarms can name theirs.
        """
        circuits, frame = self._circuits(), self._table(X)
        settings = self._settings(feature_map=None) if circuits.feature_map else self._settings()
        choices = Choices(benign=self.benign)
        if y is None and not settings.benign_only:
            raise InputError(
                "Detector requires y to be passed, but the target y is None; "
                "without labels, set benign_only=True"
            )
        classes, labels = (np.arange(2), None) if y is None else _encoded(y, choices.benign)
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
            circuits=circuits,
            executor=executor_of(self.backend, settings) if on_device else None,
        )
        self.model_ = replace(model, classes=tuple(classes.tolist()), choices=choices)
        self.classes_ = np.sort(classes)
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
        """Return the log-odds (rows,) of `classes_[1]`; if that is the attack, of the score."""
        logit = self.assess(X, families=False).logit
        return logit if self.classes_[1] == self.model_.classes[1] else -logit

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return (rows, 2): the score in the attack's column, and one minus it in the other."""
        second = probability(self.decision_function(X))
        return np.stack([1 - second, second], axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """Return the attack label for any alarm; `assess` tells `attack` from `novel`."""
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(np.intp)]

    def explain(self, X: Any, count: int = 3) -> list[list[Reason]]:
        """Return for each flow up to `count` rare values or pairs that drove its score."""
        frame = self._features(X)
        return self.model_.explain(frame, count)

    def calibrate(
        self, X: Any, false_alarms: float | None = None, *, known_benign: bool = False
    ) -> Self:
        """Reset the thresholds on a site's own flows, so that any alarm fits the budget.

        A threshold rises only if the flows are `known_benign`. Otherwise, where the budget would
        silence many alarms, this warns and changes nothing.
        """
        frame = self._features(X)
        calibration = calibrate(self.model_, frame, false_alarms, known_benign=known_benign)
        if calibration.refused:
            causes = "; ".join(calibration.causes()["reason"].head(3))
            warnings.warn(
                f"nothing was changed: {calibration.flows:,} flows that raise an alarm would fall "
                f"silent, such as {causes}. If they are benign, pass known_benign=True",
                stacklevel=2,
            )
        self.model_ = calibration.model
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
    if model.settings.reps is None:
        changes["ansatz"] = model.circuits.autoencoder.ansatz
    if model.settings.feature_map is None:
        changes["feature_map"] = model.circuits.feature_map.ansatz
    changes["benign"] = model.choices.benign or None
    detector = Detector(preset=model.settings.preset, random_state=model.settings.seed, **changes)
    detector.model_, detector.classes_ = model, np.sort(np.array(model.classes))
    detector.n_features_in_ = len(model.features)
    if list(model.features) != [f"x{place}" for place in range(len(model.features))]:
        detector.feature_names_in_ = np.array(list(model.features), object)
    return detector
