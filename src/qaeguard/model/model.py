"""A trained detector as plain arrays: what the scoring commands load."""

import hashlib
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from qaeguard.errors import InputError
from qaeguard.files import replacing
from qaeguard.model import storage
from qaeguard.model.assessment import ATTACK, LOWEST_LOGIT, VERDICTS, Assessment, probability
from qaeguard.model.calibration import MIN_BENIGN, Thresholds, unsuspected
from qaeguard.model.encoding import Lookup, Rows, ZScore, normalised, numbers_of
from qaeguard.model.examples import Audit, Examples
from qaeguard.model.families import Families
from qaeguard.model.grid import Grid
from qaeguard.model.history import History
from qaeguard.model.novelty import Novelty
from qaeguard.model.reasons import Reason, Usual, greedy_resets
from qaeguard.model.scorer import Scorer, classifier_scorer, observable_scorer
from qaeguard.model.settings import Settings
from qaeguard.model.stages import Classifier, check_shape
from qaeguard.quantum.executor import Executor, Simulator
from qaeguard.quantum.jit import spread

_BLOCK = 32_768  # Rows that one thread takes at a time.


@dataclass(frozen=True, eq=False)
class Model:
    """A classifier, a novelty score or both, with the encoding and the thresholds.

    Features are a polars or pandas frame, matched by name, or a matrix in training order.

    Attributes:
        lookup: the classifier's encoding, unless it is the paper's, `zscore`.
        usual: what benign flows hold in each column.
        sensor: the kind of sensor that made the training flows, if they came from files.
        attack_trash: the observable, on the classifier's amplitudes, of an autoencoder of attacks.
        classes: the labels that Python gave for benign and attack flows.
    """

    settings: Settings
    grid: Grid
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
    attack_trash: np.ndarray | None = None

    def __post_init__(self) -> None:
        # The kernels check no bounds, so nothing from a file reaches them unchecked.
        for lookup in (self.lookup, self.novelty and self.novelty.lookup):
            if lookup:
                lookup.check(self.grid)
        if self.zscore:
            check_shape("the means", self.zscore.mean, len(self.grid.columns))
        if self.families:
            projector = self.families.projector
            check_shape("the families' projector", projector, len(projector), self._size)
        if self.attack_trash is not None:
            check_shape("the attacks' observable", self.attack_trash, self._size, self._size)
        if not (self.classifier or self.novelty) or (
            self.classifier and (self._size > self._register or not (self.lookup or self.zscore))
        ):
            raise InputError("the model's stages do not fit together")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Model":
        """Read a model file."""
        with Path(path).open("rb") as stream:
            model = storage.unpack(cls, stream, os.fspath(path))
            stream.seek(
                0
            )  # An older file keeps its name in alerts, though it would pack otherwise.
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
        return self.grid.kinds

    @property
    def _size(self) -> int:
        return len(self.lookup.columns if self.lookup else self.grid.columns)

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
        return classifier_scorer(self.circuits, self.lookup, self._size, self.attack_trash)

    @cached_property
    def _decider(self) -> Scorer:
        return classifier_scorer(self.circuits, None, self._size)

    @cached_property
    def _family_scorer(self) -> Scorer:
        assert self.families
        return observable_scorer(self.lookup, self.families.observables, self.families.projector)

    def _rows(self, frame: pl.DataFrame) -> Rows:
        cells = self.grid.cells(frame)
        return self.zscore.rows(cells, numbers_of(frame, cells)) if self.zscore else Rows.of(cells)

    def _observe(self, rows: Rows) -> tuple[Any, Any, Any]:
        novelty = self.novelty(rows) if self.novelty else None
        if not self.classifier:
            return None, novelty, None
        measured = self._scorer(rows)
        return measured[0], novelty, measured[1] if len(measured) > 1 else None

    def amplitudes(self, features: Any) -> np.ndarray:
        """Return the states (rows, 2ⁿ) that the classifier's encoder takes, in float64."""
        frame, size = self.grid.conform(features), self._register
        cells = self.grid.cells(frame)
        if self.zscore:
            return normalised(self.zscore.values(numbers_of(frame, cells)), size)
        assert self.lookup
        return normalised(self.lookup.values(cells).astype(np.float64), size)

    def decide(self, amplitudes: np.ndarray) -> np.ndarray:
        """Return the classifier's decision values (rows,) for amplitudes (rows, 2ⁿ)."""
        out = np.empty(len(amplitudes), np.float32)

        def work(start: int, stop: int) -> None:
            if self._loads_noisily:
                out[start:stop] = self.circuits.decide(amplitudes[start:stop])
                return
            given = np.ascontiguousarray(amplitudes[start:stop, : self._size].T, np.float32)
            out[start:stop] = self._decider(Rows(np.empty((0, stop - start), np.uint16), given))[0]

        check_shape("one row of amplitudes", amplitudes[:1].sum(axis=0), self._register)
        spread(work, len(out), grain=_BLOCK // 8)
        return out

    def latent(self, features: Any) -> np.ndarray:
        """Return the exact latent probabilities (rows, 2^n_latent)."""
        simulator = Simulator(self.circuits.noise)
        return self.circuits.autoencoder.latent(self.amplitudes(features), simulator)

    def assess(
        self, features: Any, executor: Executor | None = None, *, families: bool = True
    ) -> Assessment:
        """Score flows exactly, under the noise of training, or else on an executor.

        A device runs the classifier alone. Families are always named by the simulator.
        """
        frame = self.grid.conform(features)
        named = self.families if families else None
        decision, novelty, attack_trash = np.empty((3, frame.height), np.float32)
        family = np.full(frame.height if named else 0, 0, np.uint8)
        # The fused scorer's decisions are then replaced, so any flow may turn out an attack.
        replaced = executor is not None or self._loads_noisily

        def work(start: int, stop: int) -> None:
            rows = self._rows(frame.slice(start, stop - start))
            block = self._observe(rows)
            for out, values in zip((decision, novelty, attack_trash), block, strict=True):
                out[start:stop] = 1 if values is None else values
            if named:
                suspects = np.flatnonzero((block[0] > self.thresholds.attack) | replaced)
                family[start + suspects] = self._family_scorer(rows.take(suspects)).argmax(axis=0)

        spread(work, frame.height, grain=_BLOCK)
        error = None
        if executor is not None:
            decision, error = executor.run(partial(self.circuits.measure, self.amplitudes(frame)))
        elif self._loads_noisily:
            decision = self.decide(self.amplitudes(frame))
        simulated = executor is None or isinstance(executor, Simulator)
        parts = (
            decision if self.classifier else None,
            novelty if self.novelty and simulated else None,
        )
        (logit, verdict), names = self.thresholds.judge(*parts, attack_trash), None
        if named:
            names = pl.Series([*named.names, None], dtype=pl.Enum(named.names))
            names = names.gather(np.where(verdict == ATTACK, family, len(named.names)))
        if error is None:
            return Assessment(logit, verdict, *parts, names)
        low, high = (
            self.thresholds.judge(decision + e, parts[1], attack_trash)[0] for e in (-error, error)
        )
        span = abs(probability(high) - probability(low))
        return Assessment(logit, verdict, *parts, names, error, span / 2)

    def score_one(self, flow: Mapping[str, Any]) -> tuple[float, str]:
        """Return the score and the verdict of one flow, given as feature names and values."""
        if self._loads_noisily:
            return self._score_as_frame(flow)
        try:
            numbers, cells = self.grid.few([list(map(flow.__getitem__, self.grid.kinds))])
        except KeyError as error:
            raise InputError(f"the model needs the feature {error}, which the flow lacks") from None
        except (TypeError, ValueError):
            return self._score_as_frame(flow)
        parts = self._observe(self.zscore.rows(cells, numbers.T) if self.zscore else Rows.of(cells))
        logit, verdict = self.thresholds.judge(*[p if p is None else p.item() for p in parts])
        return 1 / (1 + math.exp(-max(logit, LOWEST_LOGIT))), VERDICTS[verdict]

    def _score_as_frame(self, flow: Mapping[str, Any]) -> tuple[float, str]:
        return self.assess(pl.DataFrame([dict(flow)])).frame().row(0)[:2]

    def explain(self, features: Any, count: int = 3) -> list[list[Reason]]:
        """Return for each flow up to `count` features that drove its score, in order."""
        frame = self.grid.conform(features)
        typical = pl.DataFrame([[usual.value for usual in self.usual]], frame.schema, orient="row")
        columns, falls = greedy_resets(
            lambda rows: self.thresholds.judge(*self._observe(rows))[0],
            self._rows(frame),
            self._rows(typical),
            count,
        )
        names = frame.columns
        return [
            [
                Reason(names[column], values[column], self.usual[column].range, fall)
                for column, fall in zip(*steps, strict=True)
                if column >= 0
            ]
            for values, *steps in zip(frame.rows(), columns.tolist(), falls.tolist(), strict=True)
        ]

    def reason_texts(self, features: Any) -> pl.Series:
        """Return each flow's reasons as one line of text."""
        return pl.Series(
            ["; ".join(map(str, row)) for row in self.explain(features)], dtype=pl.String
        )

    def calibrate(
        self,
        features: Any,
        false_alarms: float | None = None,
        *,
        weights: np.ndarray | None = None,
        trim: bool = True,
    ) -> "Model":
        """Return the model with both thresholds reset on benign flows of a site.

        With `trim`, about 1% of the flows may be hidden attacks.
        """
        frame = self.grid.conform(features)
        weights = np.ones(frame.height) if weights is None else weights
        examples = Examples.merge(frame, np.zeros(frame.height), weights)
        if (count := round(weights.sum())) < MIN_BENIGN:
            raise InputError(
                f"too little to calibrate on: {count} benign flows, under {MIN_BENIGN}"
            )
        rate = self.thresholds.false_alarms if false_alarms is None else false_alarms
        settings = replace(self.settings, false_alarms=rate)
        seen = self.assess(examples.frame, families=False)
        counts = examples.benign
        if trim and self.novelty:
            counts = counts * unsuspected(self.grid, self.grid.cells(examples.frame), counts)
        thresholds = Thresholds.fit(
            seen.decision,
            seen.novelty,
            counts,
            rate=rate,
            shared=True,
            held_out=count,
            trim=trim,
        )
        audit = replace(self.audit, trimmed=round(count - counts.sum()))
        return replace(self, settings=settings, thresholds=thresholds, audit=audit)

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy as the file's bytes, without the compiled scorers."""
        return storage.from_bytes, (Model, storage.pack(self))
