"""The whole scoring path as ONNX, from features to verdicts. Matrices have one column a flow."""

import json
from functools import reduce
from operator import mul
from typing import TYPE_CHECKING, Any

import numpy as np

from qaeguard.errors import InputError, require
from qaeguard.features.discretiser import MISSING, UNSEEN, Column, Discretiser
from qaeguard.features.encoding import Lookup, ZScore
from qaeguard.model.assessment import ATTACK, VERDICTS, probability
from qaeguard.model.families import Families
from qaeguard.model.model import Model
from qaeguard.model.novelty import Novelty
from qaeguard.model.runtime.lowering import TINY, classifier_arrays
from qaeguard.model.stages import Classifier
from qaeguard.quantum.program import Program

if TYPE_CHECKING:
    from qaeguard.export.graph import Graph

VERSION = 1
_OUTPUTS = ("score", "verdict", "family")
Tensor = Any  # A `graph.Tensor`, which NumPy's annotations do not know.


def _unused(name: str, taken: set[str]) -> str:
    """Append underscores until a name is not taken."""
    while name in taken:
        name += "_"
    return name


def _look_up(tables: Tensor, places: Tensor) -> Tensor:
    """Return tables[i, places[i, flow]]."""
    return tables.then("GatherElements", places, axis=1)


def _number_bins(columns: list[Column], numbers: Tensor) -> Tensor:
    """Bisect all columns' edges at once, in double precision."""
    edges = [column.edges for column in columns if column.edges is not None]
    bits = max(map(len, edges)).bit_length()
    table = np.full((len(edges), 2**bits), np.inf)
    for row, own in zip(table, edges, strict=True):
        row[1 : 1 + len(own)] = own
    finite, table = abs(numbers) < np.inf, numbers.graph.tensor(table, np.float64)
    count = finite.astype(np.int32) * 0
    for stride in 2 ** np.arange(bits)[::-1]:
        count = count + (_look_up(table, count + stride) <= numbers).astype(np.int32) * stride
    return np.where(finite, count + 1, MISSING)


def _encoded(texts: Tensor, bins: dict[str, int]) -> Tensor:
    return texts.then(
        "LabelEncoder",
        dtype=np.int64,
        domain="ai.onnx.ml",
        keys_strings=list(bins),
        values_int64s=list(bins.values()),
        default_int64=UNSEEN,
    )


def _category_bins(discretiser: Discretiser, place: int, texts: Tensor, missing: str) -> Tensor:
    """Look each text up as it is and, failing that, in lower case."""
    column, graph = discretiser.columns[place], texts.graph
    exact = {missing if value is None else value: bin for value, bin in column.codes.items()}
    # In the locale that every machine has, only ASCII is lowered; other letters are listed.
    lowered = {
        spelling.encode().lower().decode(): bin
        for value, bin in column.lower_codes.items()
        for spelling in (value, value.upper(), value.title(), value.capitalize())
        if spelling.lower() == value
    }
    lowered |= dict.fromkeys(discretiser.missing, MISSING)
    # The operator gives one text for none, so it gets one more, which is dropped afterwards.
    padded: Tensor = np.concatenate([graph.tensor(["a"], object), texts])
    lower = padded.then("StringNormalizer", case_change_action="LOWER", locale="C")
    bounds = (graph.tensor([bound], np.int64) for bound in (1, 2**62))
    first, second = _encoded(texts, exact), _encoded(lower, lowered).then("Slice", *bounds)
    unseen = first.then("Equal", graph.tensor(UNSEEN, np.int64), dtype=bool)
    return np.where(unseen, second, first)


class _Features:
    """The graph's inputs, and the encodings of them."""

    def __init__(self, graph: Graph, discretiser: Discretiser) -> None:
        columns = discretiser.columns
        self._columns, names = columns, {column.name for column in columns}
        self._rows: list[Tensor] = []  # Each column as (1, flows): numbers, or a category's bins.
        self._bins: Tensor = None
        self.described: list[dict[str, str]] = []
        for place, column in enumerate(columns):
            name = column.name
            if name in ("", *_OUTPUTS):
                names.add(name := _unused(name, names))
            self.described.append({"input": name, "feature": column.name})
            if column.edges is not None:
                self._rows.append(graph.input(name, np.float64).as_row())
                continue
            self.described[-1]["missing"] = missing = _unused("", set(column.vocabulary))
            bins = _category_bins(discretiser, place, graph.input(name, object), missing)
            self._rows.append(bins.astype(np.int32).as_row())

    def looked_up(self, lookup: Lookup) -> Tensor:
        """Return the amplitudes of a look-up, before normalisation."""
        numeric = [i for i, column in enumerate(self._columns) if column.edges is not None]
        others = [i for i, column in enumerate(self._columns) if column.edges is None]
        if self._bins is None:
            parts = [self._rows[place] for place in others]
            if numeric:
                numbers = np.concatenate([self._rows[place] for place in numeric])
                parts.append(_number_bins([self._columns[place] for place in numeric], numbers))
            self._bins = np.concatenate(parts)
        rows = np.argsort([*others, *numeric])[lookup.columns]
        return _look_up(self._bins.graph.tensor(lookup.tables, np.float32), self._bins[rows])

    def standardised(self, zscore: ZScore) -> Tensor:
        """Return the amplitudes of the paper's encoding, before normalisation."""
        numbers: Tensor = np.concatenate([row.astype(np.float64) for row in self._rows])
        scores: Tensor = (numbers - zscore.mean[:, None]) / zscore.deviation[:, None]
        scores = np.clip(np.where(abs(numbers) < np.inf, scores, 0), -zscore.LIMIT, zscore.LIMIT)
        empty = abs(scores).then("ReduceMax", axes=[0]) < 1 / zscore.LIMIT
        return np.where(empty, np.eye(len(self._rows), 1), scores).astype(np.float32)


def _scaled(rows: Tensor, factors: np.ndarray) -> Tensor:
    return rows if (factors == 1).all() else rows * factors[:, None]


def _advance(program: Program, angles: Tensor, initial: np.ndarray, ones: Tensor) -> Tensor:
    """Run a program whose rotations have these angles (rotations, flows), and return its slots.

    Each rotation moves the slots that it touches to the top. Untouched empty slots share one row.
    """
    filled = np.flatnonzero(initial)
    row = np.full(len(initial), len(filled))
    row[filled] = np.arange(len(filled))
    state = np.append(initial[filled], 0)[:, None] * ones
    cosines, sines = np.cos(angles), np.sin(angles)
    ends = program.rotations[:, 1]
    for rotation, (start, stop) in enumerate(zip([0, *ends], ends, strict=False)):
        pairs, scales = program.pairs[start:stop].T, program.scales[start:stop].T
        a, b = (_scaled(state[row[pairs[side]]], scales[side]) for side in (0, 1))
        c, s = cosines[rotation], sines[rotation]
        parts = [c * a - s * b, s * a + c * b]
        if len(others := np.setdiff1d(np.arange(len(row)), pairs)):
            kept, places = np.unique(row[others], return_inverse=True)
            parts.append(state[kept])
            row[others] = pairs.size + places
        row[pairs.ravel()] = np.arange(pairs.size)
        state = np.concatenate(parts)
    return state[row]


def _decision(classifier: Classifier, x: Tensor, size: int) -> Tensor:
    """Return the decision values of `size` amplitudes before normalisation."""
    plan, program = classifier_arrays(classifier, size)
    readout = (plan.owners == np.arange(plan.standard.shape[1])[:, None]) * plan.shares
    projected = plan.projector @ x
    z = readout @ (projected * projected) / _squared_norm(x)
    ones = z[[0]] * 0 + 1
    inputs = np.concatenate([z * plan.standard[0, :, None] + plan.standard[1, :, None], ones])
    monomials = reduce(mul, (inputs[factors] for factors in plan.factors.T))
    coefficients = plan.coefficients[program.rotations[:, 0]] * program.rates[:, :1]
    angles = coefficients @ monomials + program.rates[:, 1:]
    state = _advance(program, angles, plan.initial, ones)
    terms = plan.form @ state if plan.linear else plan.form @ state * state
    return terms.sum(0) + classifier.bias


def _family(families: Families, x: Tensor, attack: Tensor) -> Tensor:
    """Return each attack's family, and the empty string for other flows."""
    projected = families.projector @ x
    expectations = (families.observables @ projected * projected).sum(1)
    best = expectations.then("ArgMax", dtype=np.int64, keepdims=0)
    names = x.graph.tensor([*families.names, ""], object)
    return names[np.where(attack, best, len(families.names))]


def _squared_norm(x: Tensor) -> Tensor:
    return (x * x).sum(0) + TINY


def _form(observable: np.ndarray, x: Tensor) -> Tensor:
    return (observable @ x * x).sum(0)


def _nearest(states: np.ndarray, x: Tensor) -> Tensor:
    overlaps = states @ x
    return (overlaps * overlaps).then("ReduceMax", axes=[0], keepdims=0)


def _novelty(novelty: Novelty, x: Tensor) -> Tensor:
    used = x[np.arange(novelty.matrix.shape[1])]
    if novelty.habits is None:
        trash = _form(novelty.matrix, used)
        if len(others := np.arange(len(novelty.matrix), len(novelty.lookup.columns))):
            trash = trash + _squared_norm(x[others])
        return trash / _squared_norm(x)
    return 1 - _nearest(novelty.habits, used) / _squared_norm(x)


def to_onnx(model: Model) -> bytes:
    """Return an ONNX model with one input a feature, and the outputs of `Assessment.frame`."""
    require("onnx", extra="onnx", purpose="Writing ONNX")
    from qaeguard.export.graph import Graph

    if model.classifier and model.classifier.noise and model.classifier.noise.loading:
        raise InputError(
            "a model with noisy loading needs a density matrix for each flow, which the ONNX "
            "export does not compute; train it again without noisy loading"
        )
    graph = Graph(model.features)
    features = _Features(graph, model.discretiser)
    decision = novelty = similarity = None
    if model.novelty:
        novelty = _novelty(model.novelty, features.looked_up(model.novelty.lookup))
    if model.zscore:
        x = features.standardised(model.zscore)
        decision = _decision(model.circuits, x, len(model.zscore.mean))
    elif model.lookup:
        x = features.looked_up(model.lookup)
        decision = _decision(model.circuits, x, len(model.lookup.columns))
    if known := model.known_attacks:
        measured = _nearest(known.matrix, x) if known.covering else _form(known.matrix, x)
        similarity = measured / _squared_norm(x)
    logit, verdict = model.judge(decision, novelty, similarity)
    verdict = verdict.astype(np.int64)
    outputs = {"score": probability(logit), "verdict": graph.tensor(VERDICTS, object)[verdict]}
    if model.families:
        attack = verdict.then("Equal", graph.tensor(ATTACK, np.int64), dtype=bool)
        outputs["family"] = _family(model.families, x, attack)
    metadata = {
        "version": str(VERSION),
        "sha256": model.digest,
        "inputs": json.dumps(features.described),
    }
    return graph.model(outputs, metadata).SerializeToString()
