"""An incident's record in words: figures that can be checked against the log."""

import math
from collections.abc import Mapping

import numpy as np

from qaeguard.hosts.accumulation import TOP
from qaeguard.hosts.addresses import text_of
from qaeguard.hosts.behaviours import BEHAVIOURS, SEVERITIES
from qaeguard.hosts.clock import HOUR
from qaeguard.hosts.enrichment import KNOWN
from qaeguard.hosts.incidents import Incident
from qaeguard.hosts.names import Names
from qaeguard.hosts.packing import ICMP, ICMPV6, TCP, UDP
from qaeguard.hosts.records import BYTES_RECEIVED, BYTES_SENT, FAILED, FLOWS, PACKETS_SENT, SECONDS
from qaeguard.hosts.units import count_text, duration_text, endpoint_text, number_text, size_text
from qaeguard.model.assessment import probability

_PROTOCOLS = {ICMP: "icmp", TCP: "tcp", UDP: "udp", ICMPV6: "icmpv6"}
_LEAST_HISTORY = 0.5  # Hours, under which it says little that a host never contacted a peer.


def _ranked(ranking: np.void, favourite: np.ndarray | None = None) -> np.ndarray:
    """Return a ranking's keys, the busiest first. A favourite wins a tie."""
    keys = ranking["keys"][: min(ranking["distinct"], TOP)]
    return keys[np.lexsort([(keys != favourite).any(axis=1), -ranking["flows"][: len(keys)]])]


def _protocol(service: int) -> str:
    return _PROTOCOLS.get(service >> 16, f"protocol {service >> 16}")


def _has_port(service: int) -> bool:
    return service >> 16 in (TCP, UDP)


def _endpoint(peer: str, service: int | None, names: Mapping[str, str]) -> str:
    """Write a peer, with its service if there is one, and with its name."""
    text = peer
    if service is not None and _has_port(service):
        text = endpoint_text(peer, service & 0xFFFF) + "/udp" * (service >> 16 == UDP)
    elif service is not None:
        text = f"{peer} by {_protocol(service).upper()}"
    return f"{text} ({names[peer]})" if peer in names else text


def _failures(totals: np.ndarray) -> str:
    failed = int(totals[FAILED])
    if failed == totals[FLOWS]:
        return "all unanswered or refused" if failed > 1 else "unanswered"
    return f"{failed:,} unanswered or refused" if failed else ""


def _within(seconds: float) -> str:
    return f" in {duration_text(seconds)}" if seconds >= 0.001 else ""


def _rhythm(lead: np.void) -> str:
    """Give the mean gap between a whole conversation's flows, and its deviation if it is small."""
    gaps = lead["totals"][FLOWS] - 1
    span = lead["last_time"] - lead["first_time"]
    if gaps < 2 or span < 1 or not lead["whole"]:
        return ""
    mean = span / gaps
    deviation = math.sqrt(max(lead["gap_squares"] / gaps - mean * mean, 0))
    if mean < 1:
        return f"{number_text(1 / mean)} a second"
    if deviation > mean:
        return f"one every {duration_text(mean)} on average"
    if mean < HOUR:
        return f"every {mean:.{int(mean < 10)}f} s ± {deviation:.{int(mean < 10)}f}"
    return f"every {duration_text(mean)} ± {duration_text(deviation)}"


def _acquaintance(lead: np.void) -> str:
    others = int(lead["other_hosts"])
    site = f"{count_text(others, 'other host') if others else 'no other host'} "
    site += "have" if others > 1 else "has"
    if lead["history"] == KNOWN:
        return f"this host has contacted it before, and {site}"
    if lead["in_baseline"]:
        return f"this host already contacted it in the baseline, and {site}"
    if lead["history"] < _LEAST_HISTORY:
        return f"{site} contacted it"
    watched = duration_text(lead["history"] * HOUR)
    return f"this host had not contacted it in the {watched} before, and {site}"


def _conversation(record: np.void, behaviour: str, names: Mapping[str, str]) -> list[str]:
    """Describe the busiest conversation of an incident."""
    lead, totals = record["lead"], record["lead"]["totals"]
    service = int(lead["service"])
    noun = "connection" if service >> 16 == TCP else "flow"
    flows = ("" if lead["whole"] else "At least ") + count_text(totals[FLOWS], noun)
    target = _endpoint(text_of(lead["peer"]), service, names)
    span = lead["last_time"] - lead["first_time"]
    facts = [f"{flows} to {target}{_within(span)}"]
    if behaviour == "upload":
        sent, received = size_text(totals[BYTES_SENT]), size_text(totals[BYTES_RECEIVED])
        facts.append(f"which sent {sent} and received {received}")
    elif behaviour == "long-connection":
        facts.append(f"open for {duration_text(totals[SECONDS])}" + " in all" * bool(span))
    else:
        facts += [_rhythm(lead), _failures(totals)]
    clauses = [", ".join(filter(None, facts)), _acquaintance(lead)]
    if (total := record["totals"][FLOWS]) > totals[FLOWS]:
        peers = record["peers"]["distinct"]
        where = count_text(peers, "peer") if peers > 1 else "it"
        clauses.append(f"in all, the incident has {count_text(total, 'flow')} to {where}")
    return clauses


def _spread(record: np.void, behaviour: str, names: Mapping[str, str]) -> list[str]:
    """Describe an incident whose flows may go to many peers and ports."""
    totals, peers, services = record["totals"], record["peers"], record["services"]
    service = int(_ranked(services)[0, 1])
    if peers["distinct"] == 1:
        single = service if services["distinct"] == 1 else None
        target = _endpoint(text_of(peers["keys"][0]), single, names)
    else:
        target = f"{peers['distinct']:,} or more addresses"
    if services["distinct"] > 1:
        target += f" on {count_text(services['distinct'], 'port')}"
    elif peers["distinct"] > 1:
        port = f" port {service & 0xFFFF}" * _has_port(service)
        target += f" {'on' if port else 'by'} {_protocol(service).upper()}{port}"
    span = _within(record["last_time"] - record["first_time"])
    facts = [f"At least {count_text(totals[FLOWS], 'flow')} to {target}{span}"]
    if behaviour == "flood" and totals[PACKETS_SENT]:
        packets = count_text(totals[PACKETS_SENT], "packet")
        facts.append(f"with {packets} and {size_text(totals[BYTES_SENT])} sent")
    clauses = [", ".join(filter(None, [*facts, _failures(totals)]))]
    if behaviour in ("attack", "novel"):
        clauses.append(f"the flow model gave them the verdict {behaviour}")
    return clauses


def incident_of(record: np.void, names: Names) -> Incident:
    """Return the incident of an `accumulation.INCIDENT`."""
    behaviour = BEHAVIOURS[record["votes"].argmax()]
    peers = tuple(map(text_of, _ranked(record["peers"], record["lead"]["peer"])))
    host = text_of(record["host"])
    confirmed = names.best(peers, host, confirmed=True)
    unconfirmed = names.best((p for p in peers if p not in confirmed), host, confirmed=False)
    shown = confirmed | {peer: f"{name}, unconfirmed" for peer, name in unconfirmed.items()}
    services = _ranked(record["services"])[:, 1].tolist()
    ports = tuple(dict.fromkeys(service & 0xFFFF for service in services if _has_port(service)))
    describe = _spread if behaviour in ("scan", "flood", "attack", "novel") else _conversation
    return Incident(
        id=f"{int(record['id']) >> 24:010x}",
        host=host,
        behaviour=behaviour,
        severity=SEVERITIES[record["severity"]],
        peers=peers,
        ports=ports,
        protocol=_protocol(services[0]),
        flows=int(record["totals"][FLOWS]),
        first_seen=float(record["first_time"]),
        detected=float(record["detected_time"]),
        last_seen=float(record["last_time"]),
        evidence="; ".join(describe(record, behaviour, shown)) + ".",
        peer_count=int(record["peers"]["distinct"]),
        port_count=int(record["services"]["distinct"]) if len(services) == TOP else len(ports),
        score=float(probability(record["decision"])),
        strength=float(record["peak"]),
        identity=int(record["identity"]),
        peer_names=confirmed,
        unconfirmed_names=unconfirmed,
    )
