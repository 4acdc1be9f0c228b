"""Alerts as Suricata EVE records."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from qaeguard.flows import community_id
from qaeguard.flows.schema.protocols import NAMES

Event = dict[str, Any]
# Gives `describe` of some flows of a batch, by their rows.
Describe = Callable[[list[int]], list[Event]]

# For each kind of alert: its id, in the range that Suricata leaves to local rules, and its text.
SIGNATURES = {
    "attack": (1_990_001, "flow classified as an attack"),
    "novel": (1_990_002, "flow unlike the benign traffic"),
    "folded": (1_990_003, "more sources raised alarms than the alert limit allows"),
    "beacon": (1_990_011, "host calls a peer again and again"),
    "scan": (1_990_012, "host scans the network"),
    "flood": (1_990_013, "host floods a peer"),
    "brute-force": (1_990_014, "host guesses passwords"),
    "upload": (1_990_015, "host uploads unusually much"),
    "long-connection": (1_990_016, "host holds a connection open"),
    "new-peer": (1_990_017, "host keeps contacting a stranger"),
}
SEVERITIES = {"high": 1, "medium": 2, "low": 3}
MAX_TEXT = 200  # Characters kept of one value from a log.
_PROTOCOLS = {number: name.upper().replace("IPV6", "IPv6") for number, name in NAMES.items()}
_ENDS = ("src_ip", "src_port", "dest_ip", "dest_port", "icmp_type", "icmp_code")
_NUMERIC_ID = re.compile(r"[0-9]{1,18}")


def timestamp(seconds: float) -> str:
    """Write a time as EVE does."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")[:-6] + "+0000"


def describe(flow: Mapping[str, Any], **facts: object) -> Event:
    """Give the part of an alert that describes one flow, a row of `alarms.particulars`."""
    event: Event = {"timestamp": timestamp(flow["time"]), "event_type": "alert"}
    own_id, proto = flow["flow_id"], flow["proto"]
    if own_id is not None and _NUMERIC_ID.fullmatch(own_id):
        event["flow_id"] = int(own_id)
    ports = ("src_port", "dest_port") if flow["icmp_type"] is None else ("icmp_type", "icmp_code")
    hashed = community_id(proto, flow["src_ip"], flow["dest_ip"], *(flow[name] for name in ports))
    fields = {name: flow[name] for name in _ENDS} | {
        "proto": None if proto is None else _PROTOCOLS.get(proto, str(proto)),
        "community_id": flow["community_id"] or hashed,
    }
    for name, value in fields.items():
        if value is not None:
            event[name] = value[:MAX_TEXT] if isinstance(value, str) else value
    facts |= {"file": flow["file"], "line": flow["line"]}
    facts["sensor_flow_id"] = own_id and own_id[:MAX_TEXT]
    return event | {"alert": {"metadata": _metadata(facts)}}


def _metadata(facts: Mapping[str, object]) -> dict[str, list[str]]:
    lists = {
        k: v if isinstance(v, list | tuple) else [v] for k, v in facts.items() if v is not None
    }
    return {name: [str(value) for value in values] for name, values in lists.items() if values}


def alert(flow: Event, kind: str, severity: str, facts: Mapping[str, object]) -> Event:
    """Complete what `describe` gave. `kind` is a key of `SIGNATURES`."""
    number, signature = SIGNATURES[kind]
    return flow | {
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": number,
            "rev": 1,
            "signature": f"qaeguard: {signature}",
            "category": "Potentially Bad Traffic",
            "severity": SEVERITIES[severity],
            "metadata": flow["alert"]["metadata"] | _metadata(facts),
        }
    }


def fact(event: Event, name: str) -> str:
    """Give one of an alert's metadata as text, which is empty if the alert lacks it."""
    return "; ".join(event["alert"]["metadata"].get(name, ()))


def severity(event: Event) -> str:
    """Give an alert's severity as a word."""
    return next(word for word, level in SEVERITIES.items() if level == event["alert"]["severity"])


def behaviour(event: Event) -> str:
    """Give an incident's behaviour, or else the flow model's verdict."""
    return fact(event, "behaviour") or fact(event, "verdict")


def status(event: Event) -> str:
    """Tell why a record was written."""
    return fact(event, "status") or ("opened" if fact(event, "update") == "0" else "ongoing")


def source(event: Event) -> str:
    """Give the host that an alert is about, with its name if it has one."""
    if fact(event, "folded"):
        return "many hosts"
    address, name = event.get("src_ip", "unknown host"), fact(event, "host_name")
    return f"{address} ({name})" if name else address


def evidence(event: Event) -> str:
    """Give an incident's evidence, or else the flow model's family and reasons."""
    reasons = (fact(event, "family"), fact(event, "reasons"))
    return fact(event, "evidence") or "; ".join(filter(None, reasons))


def lines(events: Sequence[Event]) -> str:
    """Write alerts one a line, in ASCII, so that no text from a log acts on a terminal."""
    text = "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events)
    return text.replace("\x7f", "\\u007f")
