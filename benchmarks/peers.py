"""Two published rule-based detectors, reimplemented here to compare `hunt` with.

This is a reimplementation, written from RITA v5's published formulas and default settings and from
the description of Slips 1.1's scan rule. Neither program is run, and both do more than this. RITA
also reads DNS, TLS and HTTP logs and threat feeds, and adjusts a score by how common and how new
its peer is; Slips has many more modules, among them a neural network for beacons.

To be fair to them, RITA is run every hour on the log's last 24, or on as many as it has by then,
which lets it find beacons that last only a few hours. One host's results for one peer, or all of
its scans, are one incident. Neither tool has a baseline, so what they also report in the baseline
is taken to be on an allow-list.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from qaeguard.hosts.behaviours import SEVERITIES
from qaeguard.hosts.clock import DAY, HOUR
from qaeguard.hosts.home import Home
from qaeguard.hosts.incidents import Incident
from qaeguard.hosts.packing import LOCAL, OUTBOUND, TCP, UDP, pack

# The least of RITA's low, medium and high bands: a beacon's score, and a pair's connected hours.
BEACON_BANDS = (0.5, 0.7, 0.9)
HOUR_BANDS = (1, 4, 8)
_FEWEST_CONNECTIONS = 4
_STROBE = 86_400  # So many connections in a day are reported as they are.
_BINS = 24
_FEWEST_BINS, _IDEAL_RUN, _FEWEST_BINS_FOR_MODES = 6, 12, 11
_MODE_WIDTH = 0.05  # Of the fullest bin.
_SCAN_TARGETS = 5  # Slips reports more ports or hosts than this in an hour.


def _regularity(values: np.ndarray, *, if_tiny: float) -> float:
    """Return the mean of 1 − |Bowley's skewness| and 1 − MAD / median."""
    values = np.sort(values)
    half = len(values) // 2
    low, median, high = np.median(values[:half]), np.median(values), np.median(values[-half:])
    skewed = high - low >= 10 and low != median != high
    skewness = (low + high - 2 * median) / (high - low) if skewed else 0
    deviation = np.median(np.abs(values - median))
    tightness = max(1 - deviation / median, 0) if median >= 1 else if_tiny
    return (1 - abs(skewness) + tightness) / 2


def _flatness(counts: np.ndarray) -> float:
    """Score a histogram by its coefficient of variation, or by its fit to two levels."""
    flatness, filled = max(1 - counts.std() / counts.mean(), 0), counts[counts > 0]
    if len(filled) < _FEWEST_BINS_FOR_MODES:
        return flatness
    levels = np.bincount(filled // int(np.ceil(_MODE_WIDTH * filled.max())))
    return max(flatness, min(np.sort(levels)[-2:].sum() / (len(filled) - 1), 1))


def _persistence(counts: np.ndarray, coverage: float) -> float:
    """Score the share of the window that is spanned, or the longest run of bins, which may wrap."""
    if np.count_nonzero(counts) < _FEWEST_BINS:
        return 0
    gaps = np.flatnonzero(np.concatenate([[0], counts, counts, [0]]) == 0)
    return min(max(coverage, (np.diff(gaps).max() - 1) / _IDEAL_RUN), 1)


def beacon_score(times: np.ndarray, sizes: np.ndarray, window: tuple[float, float]) -> float:
    """Return RITA's score, from 0 to 1, for one pair's connections within a window of time."""
    seconds = np.unique(np.floor(times))
    if len(seconds) < _FEWEST_CONNECTIONS:
        return 0
    counts = np.histogram(times, _BINS, window)[0]
    parts = (
        _regularity(np.diff(seconds), if_tiny=1),
        _regularity(sizes, if_tiny=0),
        _flatness(counts),
        _persistence(counts, (seconds[-1] - seconds[0]) / (window[1] - window[0])),
    )
    return float(np.mean(parts))


def _incident(flows: pl.DataFrame, behaviour: str, band: int, when: float, why: str) -> Incident:
    host, peers = flows["src_ip"][0], flows["dest_ip"].value_counts(sort=True)["dest_ip"]
    ports = flows["dest_port"].drop_nulls().unique().sort()
    return Incident(
        id=f"{host} {'scan' if behaviour == 'scan' else peers[0]}",
        host=host,
        behaviour=behaviour,
        severity=SEVERITIES[band],
        peers=tuple(peers),
        ports=tuple(ports),
        protocol={TCP: "tcp", UDP: "udp"}.get(flows["proto"][0], "icmp"),
        flows=flows.height,
        first_seen=flows.select(pl.min("time")).item(),
        detected=when,
        last_seen=flows.select(pl.max("end")).item(),
        evidence=why,
        peer_count=len(peers),
        port_count=len(ports),
    )


def _rita_on_pair(pair: pl.DataFrame, log: tuple[float, float], band: int) -> Incident | None:
    """Return the first hourly result that reaches a band, for one source and destination."""
    times, ends, sizes = (pair[name].to_numpy() for name in ("time", "end", "src_bytes"))
    runs = np.append(np.arange(log[0] + HOUR, log[1], HOUR), log[1])
    for now in runs[runs >= ends.min()].tolist():
        hours = (ends - times)[(now - DAY <= ends) & (ends <= now)].sum() / HOUR
        window = max(log[0], now - DAY), now
        logged = (window[0] <= times) & (ends <= now)
        if np.count_nonzero(logged) >= _STROBE:
            return _incident(pair, "beacon", 2, now, "RITA: a strobe")
        score = beacon_score(times[logged], sizes[logged], window)
        for behaviour, value, bands in (
            ("beacon", score, BEACON_BANDS),
            ("long-connection", hours, HOUR_BANDS),
        ):
            if (reached := sum(value >= least for least in bands) - 1) >= band:
                return _incident(pair, behaviour, reached, now, f"RITA: {behaviour} {value:.2f}")
    return None


def _rita(flows: pl.DataFrame, band: int) -> Iterator[Incident]:
    """Judge the pairs of a home host and an outside address, as RITA does by default."""
    log = flows.select(pl.min("time"), pl.max("end")).row(0)
    pair = "src_ip", "dest_ip"
    enough = (pl.len() >= _FEWEST_CONNECTIONS) | (pl.sum("duration") >= HOUR_BANDS[0] * HOUR)
    outbound = flows.filter(pl.col("scope") == OUTBOUND).filter(enough.over(pair))
    for rows in outbound.partition_by(pair):
        if incident := _rita_on_pair(rows, log, band):
            yield incident


def _scans(flows: pl.DataFrame) -> pl.DataFrame:
    """Return the unestablished flows of each hour's scans, each `due` when its scan was noticed."""
    failed = flows.filter(
        pl.col("scope").is_in([OUTBOUND, LOCAL]), pl.col("proto").is_in([TCP, UDP]), "failed"
    ).sort("end")
    scans = []
    for same, varied in (("dest_port", "dest_ip"), ("dest_ip", "dest_port")):
        group = "src_ip", "proto", same, pl.col("time") // HOUR
        targets = pl.col(varied).is_first_distinct().cum_sum()
        due = pl.col("end").filter(targets > _SCAN_TARGETS).min().over(group)
        scans.append(failed.with_columns(due=due, what=pl.col(same).cast(pl.String)))
    return pl.concat(scans).drop_nulls("due")


def _prepared(connections: pl.DataFrame, home: Home) -> pl.DataFrame:
    duration, replies = pl.col("duration").fill_null(0), pl.col("dest_packets")
    reset = (pl.col("proto") == TCP) & (pl.col("dest_bytes") <= 40 * replies)
    return connections.with_columns(
        pl.col("src_bytes").fill_null(0),
        duration=duration,
        end=pl.col("time") + duration,
        scope=pack(connections, home)["scope"],
        failed=(replies == 0) | reset,
    ).drop_nulls("time")


def rita_and_slips(
    baseline: pl.DataFrame | None,
    connections: pl.DataFrame,
    home: Home | None = None,
    *,
    severity: str = "medium",
) -> list[Incident]:
    """Return what RITA's beacon and long-connection scores and Slips' scan rule report.

    Args:
        baseline: earlier connections, or None. A host and peer that RITA reports there are allowed,
            as is a host's scan of a port or an address that Slips reports there.
        connections: the canonical columns of the log.
        home: the internal subnets; by default, the private ranges.
        severity: RITA's lowest band that counts.
    """
    home, band = home or Home(), SEVERITIES.index(severity)
    flows = _prepared(connections, home)
    incidents, scans = list(_rita(flows, band)) if flows.height else [], _scans(flows)
    if baseline is not None and baseline.height:
        earlier = _prepared(baseline, home)
        allowed = {incident.id for incident in _rita(earlier, band)}
        incidents = [incident for incident in incidents if incident.id not in allowed]
        scans = scans.join(_scans(earlier), on=["src_ip", "proto", "what"], how="anti")
    for rows in scans.partition_by("src_ip"):
        detected = rows.select(pl.min("due")).item()
        incidents.append(_incident(rows.drop("due", "what").unique(), "scan", 1, detected, "Slips"))
    return sorted(incidents, key=lambda incident: (incident.detected, incident.id))
