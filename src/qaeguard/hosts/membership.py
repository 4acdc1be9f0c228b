"""Which flows belong to the incidents that a hunter found."""

import numpy as np
import polars as pl

from qaeguard.hosts import addresses
from qaeguard.hosts.hunter import Hunter
from qaeguard.hosts.incidents import Incident
from qaeguard.hosts.packing import MULTICAST, TCP, UDP


def _belong(flows: np.ndarray, incident: Incident) -> np.ndarray:
    """Return a mask of one host's flows. A list that was cut short stands for any peer or port."""
    mask = (incident.first_seen <= flows["time"]) & (flows["time"] <= incident.last_seen)
    if incident.peer_count <= len(incident.peers):
        peers = addresses.parse(pl.Series(incident.peers, dtype=pl.String))
        mask &= (flows["peer"][:, None] == peers).all(axis=2).any(axis=1)
    any_port = incident.port_count > len(incident.ports) > 0
    on_port = np.isin(flows["port"], incident.ports) | any_port
    has_port = np.isin(flows["protocol"], (TCP, UDP))
    return mask & np.where(has_port, on_port, incident.protocol not in ("tcp", "udp"))


def in_incidents(hunter: Hunter, flows: np.ndarray) -> np.ndarray:
    """Return a mask of the packed flows that match an incident's host, times, peers and ports.

    The flows may be any of those that the hunter has observed, in any order. Incidents that a
    rule has accepted do not count.
    """
    flows, mask = hunter.machines.identify(flows), np.zeros(len(flows), bool)
    opened = np.flatnonzero(flows["scope"] <= MULTICAST)
    by_host = opened[np.argsort(flows["identity"][opened])]
    identities = flows["identity"][by_host]
    for incident in (*hunter.ledger.open_incidents(), *hunter.ledger.past):
        if not incident.accepted:
            identity = np.uint64(incident.identity)
            rows = by_host[
                identities.searchsorted(identity) : identities.searchsorted(identity, "right")
            ]
            mask[rows] |= _belong(flows[rows], incident)
    return mask
