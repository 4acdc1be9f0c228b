"""Hunting in files: chunks are parsed in parallel, and judged in the order of the log."""

import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from qaeguard.choices import Choices
from qaeguard.errors import InputError
from qaeguard.flows import Flows
from qaeguard.flows.io.sources import expand
from qaeguard.hosts.config import Config
from qaeguard.hosts.findings import Findings
from qaeguard.hosts.home import Home
from qaeguard.hosts.hunter import Hunter
from qaeguard.hosts.packing import FLOW, FOREIGN, pack
from qaeguard.jobs.doubts import Doubts, doubting_sensors, home_advice
from qaeguard.jobs.inputs import Inputs
from qaeguard.jobs.naming import read_names
from qaeguard.jobs.ordering import each_once, in_log_order
from qaeguard.model.model import Model

log = logging.getLogger("qaeguard")

type Path = str | os.PathLike[str]
_SAMPLE = 20_000  # The flows outside the home network from which a subnet is suggested.


def _packed(model: Model | None, flows: Flows, home: Home) -> tuple[str, np.ndarray]:
    """Return the sensor, and its flows as the hunter takes them, with a flow model's verdicts."""
    if not len(flows):
        return flows.sensor, np.empty(0, FLOW)
    if flows.lacking or flows.connections is None:
        raise InputError(f"hosts cannot be followed: {flows.lacking}")
    verdicts = model.assess(flows.features, families=False).verdict if model else None
    return flows.sensor, pack(flows.connections, home, verdicts)


def _read(
    inputs: Inputs, home: Home, model: Model | None = None, cluster: str | None = None
) -> Iterator[np.ndarray]:
    work, features = partial(_packed, home=home), model is not None
    parts = inputs.map(work, model, labelled=False, features=features, cluster=cluster)
    yield from in_log_order(each_once(doubting_sensors(parts)))
    inputs.check_mostly_sound()


def learn(hunter: Hunter, baseline: Inputs, home: Home) -> None:
    """Give a hunter its baseline, and the names that lie beside or among it."""
    _take_names(hunter, home, baseline)
    _learn_flows(hunter, baseline, home)


def _take_names(hunter: Hunter, home: Home, *several: Inputs) -> None:
    """Read the names for some inputs, and stop those from reading name logs as flows."""
    named = read_names(hunter, [path for inputs in several for path in inputs.every_path], home)
    for inputs in several:
        inputs.used_otherwise = named


def _learn_flows(hunter: Hunter, baseline: Inputs, home: Home, cluster: str | None = None) -> None:
    for flows in _read(baseline, home, cluster=cluster):
        hunter.learn(flows)
    if not baseline.tally.kept:
        raise InputError(f"the baseline {baseline.names} holds no flows")


def _is_outside(files: frozenset[str], flows: Flows) -> np.ndarray:
    """Mark the flows (rows,) that come from none of some files, given by their real paths."""
    names = flows.identity["file"]
    others = [name for name in names.unique() if os.path.realpath(name) not in files]
    return names.is_in(others).to_numpy()


def _earlier(baseline: Inputs, inputs: Inputs) -> bool:
    """Keep the examined files out of the baseline, and tell whether any file is left in it."""
    examined, named = (
        frozenset(os.path.realpath(file) for file, _ in expand(paths)) if paths else frozenset()
        for paths in (inputs.every_path, baseline.every_path)
    )
    if named & examined:
        baseline.keep = partial(_is_outside, examined)
        log.warning("The files that are examined are left out of the baseline.")
    return bool(named - examined)


def hunt_files(
    inputs: Inputs,
    baseline: Inputs,
    home: Home,
    config: Config,
    *,
    model: Model | None = None,
    cluster: str | None = None,
    hunter: Hunter | None = None,
) -> Findings:
    """Hunt in a log, after learning from a baseline that may name no file."""
    if model is not None and model.context:
        raise InputError(
            "hunt has its own context, and cannot add a model that was trained with --context; "
            "use that model in score or evaluate"
        )
    hunter = hunter or Hunter(config.rules)
    # All names come first, since the log's leases can join the baseline's IPv6 addresses.
    _take_names(hunter, home, baseline, inputs)
    if _earlier(baseline, inputs):
        _learn_flows(hunter, baseline, home, cluster)
    foreign, doubts = np.empty(0, FLOW), Doubts()
    for flows in _read(inputs, home, model, cluster):
        hunter.observe(flows)
        doubts.check(flows)
        if len(foreign) < _SAMPLE:
            rows = np.flatnonzero(flows["scope"] == FOREIGN)[:_SAMPLE]
            foreign = np.concatenate([foreign, flows.take(rows)])
    findings = hunter.findings().named(config.names)
    if findings.flows == findings.unusable:
        lack = "no flow with a valid time and addresses" if findings.flows else "no flows"
        raise InputError(f"there is nothing to examine: {inputs.names} holds {lack}")
    if 2 * findings.foreign > findings.flows or (findings.foreign and not findings.host_count):
        if not findings.host_count:
            raise InputError(f"no flow comes from a home host: {home_advice(home, foreign)}")
        log.warning("Most flows have no home host at either end: %s.", home_advice(home, foreign))
    return findings


class Hunt(NamedTuple):
    """What `hunt` found, as frames with the fields of `qaeguard hunt --json`."""

    hosts: pl.DataFrame
    incidents: pl.DataFrame
    notices: pl.DataFrame


_TIME = pl.Datetime("us", "UTC")
_NAMES = pl.List(pl.Struct({"address": pl.String, "name": pl.String}))
_SEEN = {"first_seen": _TIME, "last_seen": _TIME}
_SCHEMAS: dict[str, dict[str, Any]] = {
    "hosts": {"host": str, "name": str, "severity": str, "flows": int}
    | _SEEN
    | {"mac": str, "other_addresses": list[str], "incidents": list[str]},
    "incidents": {"id": str, "host": str, "behaviour": str, "severity": str}
    | {"peers": list[str], "ports": list[int], "protocol": str, "flows": int}
    | {"first_seen": _TIME, "detected": _TIME, "last_seen": _TIME, "evidence": str}
    | {"peer_count": int, "port_count": int, "score": float, "strength": float}
    | {"open": bool, "accepted": bool, "peer_names": _NAMES, "unconfirmed_names": _NAMES},
    "notices": {"kind": str, "host": str, "flows": int} | _SEEN | {"evidence": str},
}


def _frame(rows: list[dict[str, Any]], schema: dict[str, Any]) -> pl.DataFrame:
    times = [name for name, kind in schema.items() if kind is _TIME]
    for name in (name for name, kind in schema.items() if kind is _NAMES):
        for row in rows:
            row[name] = [{"address": key, "name": value} for key, value in row[name].items()]
    frame = pl.DataFrame(rows, schema | dict.fromkeys(times, str))
    return frame.with_columns(pl.col(times).str.to_datetime("%+", time_unit="us", time_zone="UTC"))


def _listed(one_or_more: Any) -> list[Any]:
    several = isinstance(one_or_more, list | tuple | set | Iterator)
    return list(one_or_more) if several else [one_or_more]


def hunt(
    *paths: Path | Iterable[Path],
    baseline: Path | Iterable[Path] = (),
    home: str | Iterable[str] = (),
    model: Model | Path | None = None,
    config: Path | None = None,
    cluster: str | None = None,
    **choices: Any,
) -> Hunt:
    """Find compromised hosts in flow logs, as `qaeguard hunt` does. It needs no training.

    Args:
        paths: files, folders or globs of flows.
        baseline: earlier traffic, to learn from and not to report on.
        home: the subnets whose hosts are judged; by default, the private ranges.
        model: a flow model or its file, whose alarms become evidence too.
        config: a settings file with home subnets, names and rules; by default, the user's own.
        cluster: the address of a Dask scheduler whose workers parse the files.
        choices: how to read the files, as for `read`.

    Returns:
        The hosts, the most suspect first; their incidents; and notices.
    """
    settings, reading = Config.load(config), Choices(**choices)
    if isinstance(model, str | os.PathLike):
        model = Model.load(model)
    inputs = Inputs([path for item in paths for path in _listed(item)], choices=reading)
    findings = hunt_files(
        inputs,
        replace(inputs, paths=_listed(baseline)),
        Home.parse(_listed(home) or settings.home),
        settings,
        model=getattr(model, "model_", model),
        cluster=cluster,
    )
    found = findings.to_json()
    return Hunt(**{name: _frame(found[name], schema) for name, schema in _SCHEMAS.items()})
