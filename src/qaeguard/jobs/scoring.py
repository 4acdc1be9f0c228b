"""Scoring files: one row out for each flow in."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from qaeguard.errors import InputError
from qaeguard.flows import Flows, concat
from qaeguard.jobs.inputs import Inputs, as_read
from qaeguard.jobs.writing import write
from qaeguard.model.assessment import BENIGN
from qaeguard.model.model import Model

if TYPE_CHECKING:
    from qaeguard.quantum.executor import Executor

# A sampled run holds its flows, so that a device's whole cost is known before its first job.
MAX_SAMPLED_ROWS = 2_000_000


def map_for[T](
    model: Model,
    inputs: Inputs,
    work: Callable[[Any, Flows], T],
    *,
    labelled: bool,
    cluster: str | None = None,
) -> Iterator[T]:
    """Yield work(model, flows) for each chunk in order, with all the features that a model has."""
    if not model.context:
        return inputs.map(work, model, labelled=labelled, cluster=cluster)
    from qaeguard.jobs.context import map_in_context

    return map_in_context(inputs, work, model, labelled=labelled, cluster=cluster)


def gathered(parts: Iterator[Flows]) -> Flows:
    """Join the flows of a sampled run."""
    held, rows = [], 0
    for flows in parts:
        held.append(flows)
        if (rows := rows + len(flows)) > MAX_SAMPLED_ROWS:
            raise InputError(f"a run with shots takes at most {MAX_SAMPLED_ROWS:,} flows")
    return concat(held)


def scored(
    model: Model, flows: Flows, executor: Executor | None = None, *, reasons: bool = False
) -> pl.DataFrame:
    """Return the flows' identities beside their scores and verdicts."""
    assessment = model.assess(flows.features, executor)
    frame = flows.identity.hstack(assessment.frame())
    if reasons:
        alarms = np.flatnonzero(assessment.verdict != BENIGN)
        column = pl.Series("reasons", dtype=pl.String).extend_constant(None, frame.height)
        if len(alarms):
            column = column.scatter(alarms, model.reason_texts(flows.features[alarms]))
        frame = frame.with_columns(column)
    return frame


def score_files(
    model: Model,
    inputs: Inputs,
    output: Path | None,
    *,
    executor: Executor | None = None,
    cluster: str | None = None,
    reasons: bool = False,
) -> Counter[str]:
    """Write the scores of all flows, in input order, and return the count of each verdict."""
    verdicts: Counter[str] = Counter()

    def frames() -> Iterator[pl.DataFrame]:
        if executor is None:
            work = partial(scored, reasons=reasons)
            results = map_for(model, inputs, work, labelled=False, cluster=cluster)
        else:
            flows = gathered(map_for(model, inputs, as_read, labelled=False))
            results = iter([scored(model, flows, executor, reasons=reasons)])
        for frame in results:
            verdicts.update(dict(frame["verdict"].value_counts().rows()))
            yield frame

    write(frames(), output)
    return verdicts
