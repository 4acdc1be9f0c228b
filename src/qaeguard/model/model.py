"""A trained detector as plain arrays: what the scoring commands load."""

import hashlib
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from qaeguard.choices import Choices
from qaeguard.errors import InputError
from qaeguard.features.checks import check_shape
from qaeguard.features.discretiser import Discretiser
from qaeguard.features.encoding import Lookup, Rows, ZScore, normalised, numbers_of
from qaeguard.files import replacing
from qaeguard.model import storage
from qaeguard.model.assessment import ATTACK, LOWEST_LOGIT, VERDICTS, Assessment, probability
from qaeguard.model.audit import Audit
from qaeguard.model.families import Families
from qaeguard.model.history import History
from qaeguard.model.known_attacks import KnownAttacks
from qaeguard.model.novelty import Novelty
from qaeguard.model.profile import Profile, Usual
from qaeguard.model.reasons import Explainer, Reason
from qaeguard.model.runtime.scorer import DECISION, FAMILY, Scorer
from qaeguard.model.score import Score
from qaeguard.model.settings import Settings
from qaeguard.model.stages import Classifier, Weights
from qaeguard.model.thresholds import Thresholds
from qaeguard.quantum.executor import Executor, Simulator
from qaeguard.quantum.jit import even_grain, spread

_FEWEST, _MOST = 2048, 80_000  # The rows that one thread takes at a time.


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A classifier, a novelty score or both, with the encoding and the thresholds.

    Features are a polars or pandas frame, matched by name, or a matrix in training order.

    Attributes:
        lookup: the classifier's encoding, unless it is the paper's, `zscore`.
        usual: the typical benign value of each column.
        profile: how rare each value is among benign flows; formats 1 to 3 lack it.
        sensor: the kind of sensor that made the training flows, if they came from files.
        classes: the labels that Python gave for benign and attack flows.
        known_attacks: tells a known attack from a flow that is merely strange.
        score: how the measurements are joined into one score.
        context: its features include the columns of context across flows.
        home: the subnets of the home network in training; none stands for the private ranges.
        choices: how the training files were read, which holds for later files too.
    """

    settings: Settings
    discretiser: Discretiser
    thresholds: Thresholds
    usual: tuple[Usual, ...]
    audit: Audit
    history: History
    lookup: Lookup | None = None
    zscore: ZScore | None = None
    classifier: Classifier | None = None
    families: Families | None = None
    novelty: Novelty | None = None
    sensor: str | None = None
    classes: tuple[object, ...] = (0, 1)
    known_attacks: KnownAttacks | None = None
    score: Score = field(default_factory=Score)
    profile: Profile | None = None
    context: bool = False
    home: tuple[str, ...] = ()
    choices: Choices = field(default_factory=Choices)

    def __post_init__(self) -> None:
        # The kernels check no bounds, so nothing from a file reaches them unchecked.
        for lookup in (self.lookup, self.novelty and self.novelty.lookup):
            if lookup:
                lookup.check(self.discretiser)
        if self.profile:
            self.profile.check(self.discretiser)
        if self.zscore:
            check_shape("the means", self.zscore.mean, len(self.discretiser.columns))
            check_shape("the deviations", self.zscore.deviation, len(self.discretiser.columns))
            if not self.zscore.deviation.all():
                raise InputError("the deviations must not be zero")
        if self.families:
            projector = self.families.projector
            check_shape("the families' projector", projector, len(projector), self._size)
        if self.known_attacks:
            self.known_attacks.check(self._size)
        encodings = bool(self.lookup) + bool(self.zscore)
        if (
            not (self.classifier or self.novelty)
            or len(self.usual) != len(self.discretiser.columns)
            or encodings != bool(self.classifier)
            or (self.classifier and self._size > self._register)
        ):
            raise InputError("the model's stages do not fit together")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Model:
        """Read a model file."""
        with Path(path).open("rb") as stream:
            model = storage.unpack(cls, stream, os.fspath(path))
            stream.seek(0)
            # An older file keeps its name in alerts, though it would pack otherwise.
            vars(model)["digest"] = hashlib.file_digest(stream, "sha256").hexdigest()
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file; a failure leaves any old one as it was."""
        with replacing(path) as stream:
            stream.write(storage.pack(self))

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the model's file."""
        return hashlib.sha256(storage.pack(self)).hexdigest()

    @property
    def features(self) -> dict[str, str]:
        """Each feature's name, and "number" or "category"."""
        return self.discretiser.kinds

    @property
    def flow_features(self) -> dict[str, str]:
        """The `features` that a flow has in its file: all but those of its context."""
        own = (name for name in self.features if not (self.context and name.startswith("context_")))
        return {name: self.features[name] for name in own}

    @property
    def _size(self) -> int:
        return len(self.lookup.columns if self.lookup else self.discretiser.columns)

    @cached_property
    def _loads_noisily(self) -> bool:
        """Then a row is a density matrix from the start, which the fused scorer cannot take."""
        return bool(self.classifier and self.classifier.noise and self.classifier.noise.loading)

    @property
    def _register(self) -> int:
        return 2**self.circuits.autoencoder.ansatz.circuit.n_qubits

    @property
    def circuits(self) -> Classifier:
        """The classifier, for uses that cannot do without one."""
        if self.classifier is None:
            raise InputError("this needs a classifier's circuits, and a benign-only model has none")
        return self.classifier

    @cached_property
    def _scorer(self) -> Scorer:
        lookup = self.lookup or self._size
        return Scorer(self.classifier, lookup, self.novelty, self.known_attacks, self.families)

    @cached_property
    def _decider(self) -> Scorer:
        return Scorer(self.circuits, self._size)

    @cached_property
    def _family_names(self) -> pl.Series:
        assert self.families
        return pl.Series([*self.families.names, None], dtype=pl.Enum(self.families.names))

    def judge(self, decision: Any, novelty: Any, similarity: Any = None) -> tuple[Any, Any]:
        """Return the score's log-odds and the verdict of some measurements."""
        return self.score.judge(self.thresholds, decision, novelty, similarity)

    def encode(self, frame: pl.DataFrame) -> Rows:
        """Return a frame of exactly the model's features as the scorer takes it."""
        bins = self.discretiser.bins(frame)
        return self.zscore.rows(bins, numbers_of(frame, bins)) if self.zscore else Rows.of(bins)

    def amplitudes(self, features: Any) -> np.ndarray:
        """Return the states (rows, 2ⁿ) that the classifier's encoder takes, in float64."""
        frame, size = self.discretiser.conform(features), self._register
        bins = self.discretiser.bins(frame)
        if self.zscore:
            return normalised(self.zscore.values(numbers_of(frame, bins)), size)
        assert self.lookup
        return normalised(self.lookup.values(bins).astype(np.float64), size)

    def decide(self, amplitudes: np.ndarray) -> np.ndarray:
        """Return the classifier's decision values (rows,) for amplitudes (rows, 2ⁿ)."""
        out = np.empty(len(amplitudes), np.float32)

        def work(start: int, stop: int) -> None:
            if self._loads_noisily:
                out[start:stop] = self.circuits.decide(amplitudes[start:stop])
                return
            given = np.ascontiguousarray(amplitudes[start:stop, : self._size].T, np.float32)
            out[start:stop] = self._decider(Rows(np.empty((0, stop - start), np.uint16), given))[
                DECISION
            ]

        check_shape("one row of amplitudes", amplitudes[:1].sum(axis=0), self._register)
        spread(work, len(out), grain=2 * _FEWEST)
        return out

    def latent(self, features: Any) -> np.ndarray:
        """Return the exact latent probabilities (rows, 2^n_latent)."""
        simulator = Simulator(self.circuits.noise)
        return self.circuits.autoencoder.latent(self.amplitudes(features), simulator)

    def gram(self, features: Any, others: Any = None) -> np.ndarray:
        """Return the exact kernel (rows, other rows) between flows, under the model's noise.

        Without `others` it is the Gram matrix of `features`.
        """
        classifier = self.circuits
        tables = [features] if others is None else [features, others]
        states = [classifier.states(self.amplitudes(table)) for table in tables]
        return classifier.feature_map.space(classifier.noise).gram(*states)

    @property
    def weights(self) -> Weights:
        """The classifier's trained `encoder`, `kernel`, `observable` and `bias`."""
        return self.circuits.weights

    def assess(
        self, features: Any, executor: Executor | None = None, *, families: bool = True
    ) -> Assessment:
        """Score flows exactly, under the noise of training, or else on an executor.

        A device runs the classifier alone. Families are always named by the simulator.
        """
        frame = self.discretiser.conform(features)
        size, named = frame.height, families and self.families is not None
        given = error = None  # Decision values that replace the fused scorer's.
        if executor is not None:
            measure, threshold = self.circuits.measure, self.thresholds.attack
            given, error = executor.decide(measure, self.amplitudes(frame), threshold)
        elif self._loads_noisily:
            given = self.decide(self.amplitudes(frame))
        floor = (self.thresholds.attack if given is None else -math.inf) if named else math.inf
        measured = np.empty((4, size), np.float32)
        decision, novelty, similarity = self._scorer.parts(measured)
        if not (executor is None or isinstance(executor, Simulator)):
            novelty = None
        parts = decision if given is None else given, novelty, similarity
        logit, verdict = np.empty(size), np.empty(size, np.uint8)

        def work(start: int, stop: int) -> None:
            rows = self.encode(frame if stop - start == size else frame.slice(start, stop - start))
            measured[:, start:stop] = self._scorer.measure_traffic(rows, floor)
            block = (part if part is None else part[start:stop] for part in parts)
            logit[start:stop], verdict[start:stop] = self.judge(*block)

        spread(work, size, grain=even_grain(size, _FEWEST, _MOST))
        names = None
        if named:
            places = measured[FAMILY].astype(np.uint32)
            places[verdict != ATTACK] = len(self._family_names) - 1
            names = self._family_names.gather(places)
        if error is None:
            return Assessment(logit, verdict, *parts[:2], names)
        low, high = (self.judge(given + e, *parts[1:])[0] for e in (-error, error))
        span = abs(probability(high) - probability(low))
        return Assessment(logit, verdict, *parts[:2], names, error, span / 2)

    def attacks(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the rows whose verdict is `attack`, their log-odds, and their families' places.

        It is `assess` without a frame, for a batch of numbers (features, rows).
        """
        if not (self.lookup and self.families) or self._loads_noisily:
            raise InputError("this needs a learned encoding with families, and no noisy loading")
        rows = Rows.of(self.discretiser.bins_of_numbers(columns))
        measured = self._scorer.measure_traffic(rows, self.thresholds.attack)
        logit, verdict = self.judge(*self._scorer.parts(measured))
        found = np.flatnonzero(verdict == ATTACK)
        return found, logit[found], measured[FAMILY, found].astype(np.intp)

    def score_one(self, flow: Mapping[str, Any]) -> tuple[float, str]:
        """Return the score and the verdict of one flow, given as feature names and values."""
        if self._loads_noisily:
            return self._score_as_frame(flow)
        try:
            numbers, bins = self.discretiser.few([self.discretiser.values_of(flow)])
        except KeyError as error:
            raise InputError(f"the model needs the feature {error}, which the flow lacks") from None
        except TypeError, ValueError:
            return self._score_as_frame(flow)
        rows = self.zscore.rows(bins, numbers.T) if self.zscore else Rows.of(bins)
        parts = self._scorer.parts(self._scorer.measure(rows)[:, 0].tolist())
        logit, verdict = self.judge(*parts)
        return 1 / (1 + math.exp(-max(logit, LOWEST_LOGIT))), VERDICTS[verdict]

    def _score_as_frame(self, flow: Mapping[str, Any]) -> tuple[float, str]:
        return self.assess(pl.DataFrame([dict(flow)])).frame().row(0)[:2]

    def explain(self, features: Any, count: int = 3) -> list[list[Reason]]:
        """Return for each flow up to `count` rare values or pairs that drove its score."""
        explainer = Explainer(self.discretiser, self.usual, self.profile, self.encode, self._logit)
        return explainer(self.discretiser.conform(features), count)

    def measure(self, rows: Rows) -> list[Any]:
        """Return the arguments of `judge` for encoded rows; None for those that the model lacks."""
        measured = self._scorer(rows)
        if self._loads_noisily:
            values = self.lookup.values(rows.bins) if self.lookup else rows.given.T
            measured[DECISION] = self.decide(normalised(values.astype(float), self._register))
        return measured

    def _logit(self, rows: Rows) -> np.ndarray:
        return self.judge(*self._scorer(rows))[0]

    def reason_texts(self, features: Any) -> pl.Series:
        """Return each flow's reasons as one line of text."""
        return pl.Series(
            ["; ".join(map(str, row)) for row in self.explain(features)], dtype=pl.String
        )

    def __repr__(self) -> str:
        parts = [f"{self.settings.preset} preset", f"{len(self.features)} features"]
        if self.classifier:
            encoder, kernel = self.classifier.autoencoder, self.classifier.feature_map
            parts.append(f"encoder {encoder.ansatz.circuit.n_qubits} to {encoder.n_latent} qubits")
            parts.append(f"kernel {kernel.ansatz.circuit.n_qubits} qubits")
        if self.novelty:
            parts.append(f"novelty {self.novelty.n_qubits} qubits")
        if self.families:
            parts.append(f"{len(self.families.names)} families")
        return f"<Model: {', '.join(parts)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy as the file's bytes, without the compiled scorers."""
        return storage.from_bytes, (Model, storage.pack(self))
