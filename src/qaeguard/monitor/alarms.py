"""Batches of live flows, and a flow model's alarms among them, in one shape for every sensor."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from qaeguard.errors import InputError
from qaeguard.flows import Chunk, Flows
from qaeguard.flows.schema.connections import SCHEMA
from qaeguard.hosts.home import Home
from qaeguard.hosts.packing import pack
from qaeguard.hosts.rules import Rules
from qaeguard.model.assessment import BENIGN, Assessment
from qaeguard.model.model import Model
from qaeguard.monitor.alerts import eve
from qaeguard.monitor.alerts.eve import Event

_LAST_TIME = 253_402_300_799.0  # The end of the year 9999.
_IDENTITY = {"file": pl.String, "line": pl.Int64, "flow_id": pl.String, "community_id": pl.String}


def load_model(path: Path) -> Model:
    """Load a model and run it once, so that the first flow does not wait for its kernels."""
    model = Model.load(path)
    if model.context:
        raise InputError(
            f"{path} was trained with --context, which works in score and evaluate. watch judges "
            "flows in their context already: give it no model, or one trained without --context"
        )
    kinds = {n: pl.Float64 if kind == "number" else pl.String for n, kind in model.features.items()}
    blank = pl.DataFrame(schema=kinds).clear(1)
    model.assess(blank)
    model.explain(blank)
    return model


def log_clock(flows: Flows) -> float | None:
    """Give a time that most of the flows have passed, so that no stray time moves it."""
    return None if flows.connections is None else flows.connections["time"].quantile(0.1)


def particulars(flows: Flows, rows: np.ndarray | list[int]) -> pl.DataFrame:
    """Give the canonical columns of some flows, where each was read, and its `row`.

    A flow that is not `timed` gets the present time.
    """
    identity = flows.identity[rows]
    if flows.connections is None:
        connections = SCHEMA.to_frame().clear(identity.height)
    else:
        connections = flows.connections[rows]
    timed = pl.col("time").is_between(0, _LAST_TIME).fill_null(False)
    return connections.with_columns(
        *(
            identity[name].cast(kind) if name in identity else pl.lit(None, kind).alias(name)
            for name, kind in _IDENTITY.items()
        ),
        time=pl.when(timed).then("time").otherwise(time.time()),
        timed=timed,
        row=pl.Series(rows, dtype=pl.Int64),
    )


@dataclass(frozen=True, eq=False)
class Batch:
    """Some flows, ready to be judged in order.

    Attributes:
        assessment: the flow model's, if there is one.
        packed: the flows as the hunter takes them, if they have times and addresses.
    """

    flows: Flows
    model: Model | None
    assessment: Assessment | None
    packed: np.ndarray | None

    @classmethod
    def of(cls, chunk: Chunk, model: Model | None, home: Home, *, joining: bool) -> Batch:
        """Parse, score and pack a chunk, on any thread. If `joining`, verdicts are packed too."""
        flows, assessment, packed = chunk.parse(), None, None
        if len(flows) and model:
            assessment = model.assess(flows.features)
        if len(flows) and flows.connections is not None and not flows.lacking:
            verdicts = assessment.verdict if assessment and joining else None
            packed = pack(flows.connections, home, verdicts)
        return cls(flows, model, assessment, packed)

    def alarms(self) -> pl.DataFrame | None:
        """Give the `particulars`, score and verdict of each flow that is not benign, if any is."""
        if self.assessment is None or not self.assessment.verdict.any():
            return None
        rows = np.flatnonzero(self.assessment.verdict != BENIGN)
        return particulars(self.flows, rows).hstack(self.assessment.frame()[rows])

    def describe(self, rows: list[int]) -> list[Event]:
        """Describe flows for alerts, and give the alarms among them a verdict and reasons."""
        facts: dict[int, dict[str, object]] = {}
        if self.model and self.assessment:
            alarms = [row for row in rows if self.assessment.verdict[row] != BENIGN]
            verdicts = self.assessment.frame()[alarms].iter_rows(named=True)
            reasons = self.model.explain(self.flows.features[alarms]) if alarms else []
            for row, verdict, why in zip(alarms, verdicts, reasons, strict=True):
                texts = [str(reason)[: eve.MAX_TEXT] for reason in why]
                facts[row] = verdict | {"model": self.model.digest, "reasons": texts}
        flows = particulars(self.flows, rows).iter_rows(named=True)
        return [eve.describe(flow, **facts.get(flow["row"], {})) for flow in flows]


def not_accepted(alarms: pl.DataFrame, rules: Rules, names: Mapping[str, str]) -> pl.DataFrame:
    """Leave out the alarms that rules cover. `names` are those of addresses."""
    if not rules:
        return alarms
    named = {peer: names[peer] for peer in alarms["dest_ip"].unique() if peer in names}
    columns = alarms.select(
        "time",
        host="src_ip",
        peer="dest_ip",
        peer_name=pl.col("dest_ip").replace_strict(named, default=None, return_dtype=pl.String),
        port="dest_port",
        behaviour="verdict",
    )
    return alarms.filter(~rules.covers(columns))
