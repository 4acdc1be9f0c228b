"""Zeek's conn.log, as Filebeat and Security Onion rename it to the Elastic Common Schema."""

from dataclasses import replace

import polars as pl

from qaeguard.flows.schema.layout import aliases, words
from qaeguard.flows.schema.sensors.zeek import ZEEK, icmp_code

_SHARED = aliases(
    time="timestamp ts",
    src_ip="source_ip source_address",
    src_port="source_port",
    dest_ip="destination_ip destination_address",
    dest_port="destination_port",
    proto="network_transport",
    service="network_protocol network_application",
    duration="event_duration",
    community_id="network_community_id",
)
_SPARSE = words("source.port destination.port network.protocol event.duration")

# Filebeat has durations in nanoseconds, moves ICMP's type and code out of the ports, and by
# default drops the counts of payload bytes.
_seconds = pl.col("duration") / 1e9
_src_port = pl.coalesce("src_port", "icmp_type")
_dest_port = pl.coalesce("dest_port", "icmp_code")
FILEBEAT = replace(
    ZEEK,
    signatures=((1, "zeek_connection_state"),),
    aliases=_SHARED
    | {f"zeek_connection_{name}": name for name in (*ZEEK.features, "icmp_type", "icmp_code")}
    | aliases(
        flow_id="zeek_session_id",
        conn_state="zeek_connection_state",
        orig_pkts="source_packets",
        orig_ip_bytes="source_bytes",
        resp_pkts="destination_packets",
        resp_ip_bytes="destination_bytes",
    ),
    connections={
        **ZEEK.connections,
        "duration": _seconds,
        "icmp_type": _src_port,
        "icmp_code": icmp_code(_src_port, _dest_port),
    },
    derived={"duration": _seconds, "dest_port": _dest_port},
    identity={"src_port": pl.col("icmp_type")},
    is_flow={},
    sparse=_SPARSE
    + tuple(f"zeek.connection.{name}" for name in words("history icmp.type icmp.code")),
)

# Security Onion only renames, so its durations are Zeek's seconds.
SECURITY_ONION = replace(
    ZEEK,
    signatures=((3, "connection_state connection_history client_ip_bytes server_ip_bytes"),),
    aliases=_SHARED
    | aliases(
        flow_id="log_id_uid",
        conn_state="connection_state",
        history="connection_history",
        missed_bytes="connection_bytes_missed",
        orig_bytes="client_bytes",
        orig_pkts="client_packets",
        orig_ip_bytes="client_ip_bytes",
        resp_bytes="server_bytes",
        resp_pkts="server_packets",
        resp_ip_bytes="server_ip_bytes",
    ),
    is_flow={},
    sparse=_SPARSE + words("connection.history client.bytes server.bytes"),
)
