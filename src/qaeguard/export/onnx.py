"""The whole scoring path as ONNX, from features to verdicts. Matrices have one column a flow."""

import json
from functools import reduce
from operator import mul
from typing import TYPE_CHECKING, Any

import numpy as np

from qaeguard.errors import InputError, require
from qaeguard.model.assessment import ATTACK, BENIGN, NOVEL, VERDICTS, probability
from qaeguard.model.encoding import Lookup, ZScore
from qaeguard.model.grid import MISSING, UNSEEN, Column
from qaeguard.model.model import Model
from qaeguard.model.scorer import classifier_arrays
from qaeguard.quantum.program import Program

if TYPE_CHECKING:
    from qaeguard.export.graph import Graph

VERSION = 1
_OUTPUTS = ("score", "verdict", "family")
# A threshold set by a budget is the very value of some benign flow, maybe a common one. Summed in
# another order, that value must not pass it.
_ROUNDING = 1e-4
Tensor = Any  # A `graph.Tensor`, which NumPy's annotations do not know.


def _unused(name: str, taken: set[str]) -> str:
    """Append underscores until a name is not taken."""
    while name in taken:
        name += "_"
    return name


def _look_up(tables: Tensor, places: Tensor) -> Tensor:
    """Return tables[i, places[i, flow]]."""
    return tables.then("GatherElements", places, axis=1)


def _number_cells(columns: list[Column], numbers: Tensor) -> Tensor:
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


class _Features:
    """The graph's inputs, and the encodings of them."""

    def __init__(self, graph: "Graph", columns: tuple[Column, ...]) -> None:
        self._columns, names = columns, {column.name for column in columns}
        self._rows: list[Tensor] = []  # Each column as (1, flows): numbers, or a category's cells.
        self._cells: Tensor = None
        self.described: list[dict[str, str]] = []
        for column in columns:
            name = column.name
            if name in ("", *_OUTPUTS):
                names.add(name := _unused(name, names))
            self.described.append({"input": name, "feature": column.name})
            if column.edges is not None:
                self._rows.append(graph.input(name, np.float64).as_row())
                continue
            self.described[-1]["missing"] = missing = _unused("", set(column.vocabulary))
            cells = graph.input(name, object).then(
                "LabelEncoder",
                dtype=np.int64,
                domain="ai.onnx.ml",
                keys_strings=[missing if value is None else value for value in column.codes],
                values_int64s=list(column.codes.values()),
                default_int64=UNSEEN,
            )
            self._rows.append(cells.astype(np.int32).as_row())

    def looked_up(self, lookup: Lookup) -> Tensor:
        """Return the amplitudes of a look-up, before normalisation."""
        numeric = [i for i, column in enumerate(self._columns) if column.edges is not None]
        others = [i for i, column in enumerate(self._columns) if column.edges is None]
        if self._cells is None:
            parts = [self._rows[place] for place in others]
            if numeric:
                numbers = np.concatenate([self._rows[place] for place in numeric])
                parts.append(_number_cells([self._columns[place] for place in numeric], numbers))
            self._cells = np.concatenate(parts)
        rows = np.argsort([*others, *numeric])[lookup.columns]
        return _look_up(self._cells.graph.tensor(lookup.tables, np.float32), self._cells[rows])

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
    """Run a program whose turns have these angles (turns, flows), and return its slots.

    Each turn moves the slots that it touches to the top. All untouched empty slots share one row.
    """
    filled = np.flatnonzero(initial)
    row = np.full(len(initial), len(filled))
    row[filled] = np.arange(len(filled))
    state = np.append(initial[filled], 0)[:, None] * ones
    cosines, sines = np.cos(angles), np.sin(angles)
    ends = program.turns[:, 1]
    for turn, (start, stop) in enumerate(zip([0, *ends], ends, strict=False)):
        pairs, scales = program.pairs[start:stop].T, program.scales[start:stop].T
        a, b = (_scaled(state[row[pairs[side]]], scales[side]) for side in (0, 1))
        c, s = cosines[turn], sines[turn]
        parts = [c * a - s * b, s * a + c * b]
        if len(others := np.setdiff1d(np.arange(len(row)), pairs)):
            kept, places = np.unique(row[others], return_inverse=True)
            parts.append(state[kept])
            row[others] = pairs.size + places
        row[pairs.ravel()] = np.arange(pairs.size)
        state = np.concatenate(parts)
    return state[row]


def _expectations(model: Model, features: _Features) -> Tensor:
    """Return the expectations of the classifier's observable and then of each family's."""
    if model.zscore:
        x, size = features.standardised(model.zscore), len(model.zscore.mean)
    else:
        assert model.lookup
        x, size = features.looked_up(model.lookup), len(model.lookup.columns)
    observables = [
        model.circuits.observable,
        *(model.families.observables if model.families else ()),
    ]
    plan, program = classifier_arrays(model.circuits, size, np.array(observables))
    readout = (plan.owners == np.arange(plan.standard.shape[1])[:, None]) * plan.shares
    projected = plan.projector @ x
    z = readout @ (projected * projected) / _squared_norm(x)
    ones = z[[0]] * 0 + 1
    inputs = np.concatenate([z * plan.standard[0, :, None] + plan.standard[1, :, None], ones])
    monomials = reduce(mul, (inputs[factors] for factors in plan.factors.T))
    coefficients = plan.coefficients[program.turns[:, 0]] * program.rates[:, :1]
    angles = coefficients @ monomials + program.rates[:, 1:]
    state = _advance(program, angles, plan.initial, ones)
    if plan.linear:
        return plan.forms[0, : len(observables)] @ state
    return (plan.forms @ state * state).sum(1)


def _squared_norm(x: Tensor) -> Tensor:
    return (x * x).sum(0) + 1e-35


def _settled(values: Tensor, threshold: float, rounding: float) -> Tensor:
    """Return values in double precision, with those just past the threshold put back on it."""
    values = values.astype(np.float64)
    return np.where(values > threshold + rounding, values, np.minimum(values, threshold))


def to_onnx(model: Model) -> bytes:
    """Return an ONNX model with one input a feature, and the outputs of `Assessment.frame`."""
    require("onnx", extra="onnx", purpose="Writing ONNX")
    from qaeguard.export.graph import Graph

    if model.classifier and model.classifier.noise and model.classifier.noise.loading:
        raise InputError(
            "a model with noisy loading needs a density matrix for each flow, which the ONNX "
            "export does not compute; train it again without noisy loading"
        )
    graph, limits = Graph(model.features), model.thresholds
    features = _Features(graph, model.grid.columns)
    decision = novelty = family = None
    verdict: Tensor = np.int64(BENIGN)
    if model.novelty:
        x = features.looked_up(model.novelty.lookup)
        novelty = (model.novelty.observable @ x * x).sum(0) / _squared_norm(x)
        novelty = _settled(novelty, limits.novel, _ROUNDING * limits.novel)
        verdict = np.where(novelty > limits.novel, NOVEL, verdict)
    if model.classifier:
        expectations = _expectations(model, features)
        decision = expectations[0] + model.classifier.bias
        decision = _settled(decision, limits.attack, _ROUNDING * limits.shared)
        attack = decision > limits.attack
        verdict = np.where(attack, ATTACK, verdict)
        if model.families:
            names = model.families.names
            best = expectations[1 + np.arange(len(names))].then(
                "ArgMax", dtype=np.int64, keepdims=0
            )
            family = graph.tensor([*names, ""], object)[np.where(attack, best, len(names))]
    score = probability(limits.logit(decision, novelty))
    values = zip(_OUTPUTS, (score, graph.tensor(VERDICTS, object)[verdict], family), strict=True)
    metadata = {
        "version": str(VERSION),
        "sha256": model.digest,
        "inputs": json.dumps(features.described),
    }
    outputs = {name: value for name, value in values if value is not None}
    return graph.model(outputs, metadata).SerializeToString()
