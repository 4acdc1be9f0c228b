"""Alerts as Suricata EVE records."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from qaeguard.flows import community_id
from qaeguard.model.reasons import Reason

Event = dict[str, Any]

# For each kind: the id, in the range that Suricata leaves to local rules, the text and severity.
_SIGNATURES = {
    "attack": (1_990_001, "qaeguard: flow classified as an attack", 1),
    "novel": (1_990_002, "qaeguard: flow unlike the benign traffic", 2),
    "folded": (1_990_003, "qaeguard: more sources raised alarms than the alert limit allows", 1),
}
_PROTOCOLS = {"1": "ICMP", "6": "TCP", "17": "UDP", "58": "IPv6-ICMP", "132": "SCTP"}
_MAX_TEXT = 200  # Characters kept of one value from a log.
_NUMERIC_ID = re.compile(r"[0-9]{1,18}")


def timestamp(seconds: float) -> str:
    """Write a time as EVE does."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")[:-6] + "+0000"


def describe(flow: Mapping[str, Any], reasons: Sequence[Reason], model: str) -> Event:
    """Give the part of an alert that describes one flow, a row of `alarms.alarms_of`."""
    event: Event = {"timestamp": timestamp(flow["time"]), "event_type": "alert"}
    own_id = flow["flow_id"]
    if own_id is not None and _NUMERIC_ID.fullmatch(own_id):
        event["flow_id"] = int(own_id)
    ends = {name: flow[name] for name in ("src_ip", "src_port", "dest_ip", "dest_port")}
    hashed = flow["community_id"] or community_id(flow["proto"], **ends)
    proto = flow["proto"] and _PROTOCOLS.get(flow["proto"], flow["proto"].upper())
    if proto and "ICMP" in proto:
        ends["icmp_type"], ends["icmp_code"] = ends.pop("src_port"), ends.pop("dest_port")
    for name, value in (ends | {"proto": proto, "community_id": hashed}).items():
        if value is not None:
            event[name] = value[:_MAX_TEXT] if isinstance(value, str) else value
    facts = {name: flow[name] for name in ("score", "verdict", "family", "file", "line")}
    facts |= {"sensor_flow_id": own_id and own_id[:_MAX_TEXT], "model": model}
    metadata = {name: [str(value)] for name, value in facts.items() if value is not None}
    if reasons:
        metadata["reasons"] = [str(reason)[:_MAX_TEXT] for reason in reasons]
    return event | {"alert": {"metadata": metadata}}


def alert_id(flow: Mapping[str, Any]) -> str:
    """Name an alert after its first flow, wherever and whenever that is read."""
    names = ("flow_id", "src_ip", "src_port", "dest_ip", "dest_port", "proto", "line")
    chunks = [flow[name] for name in (*names, "time" if flow["timed"] else "score")]
    return hashlib.sha256(repr(chunks).encode()).hexdigest()[:20]


def alert(flow: Event, facts: Mapping[str, object], *, folded: bool) -> Event:
    """Complete what `describe` gave with the facts of its group."""
    metadata = flow["alert"]["metadata"] | ({"folded": ["true"]} if folded else {})
    number, signature, severity = _SIGNATURES["folded" if folded else metadata["verdict"][0]]
    return flow | {
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": number,
            "rev": 1,
            "signature": signature,
            "category": "Potentially Bad Traffic",
            "severity": severity,
            "metadata": {name: [str(value)] for name, value in facts.items()} | metadata,
        }
    }


def lines(events: Sequence[Event]) -> str:
    """Write alerts one a line, in ASCII, so that no text from a log acts on a terminal."""
    text = "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events)
    return text.replace("\x7f", "\\u007f")
