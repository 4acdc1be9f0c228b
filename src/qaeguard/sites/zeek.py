"""Synthetic connections as Zeek's conn.log."""

import os
from collections.abc import Iterable
from typing import IO

import polars as pl

from qaeguard.flows import write_zeek
from qaeguard.hosts.packing import ICMP, TCP, UDP

_PROTOCOLS = {ICMP: "icmp", TCP: "tcp", UDP: "udp"}
_SERVICES = {22: "ssh", 53: "dns", 67: "dhcp", 80: "http", 123: "ntp", 443: "ssl", 1883: "mqtt"}
_ECHO_REQUEST, _ECHO_REPLY = 8, 0


def _payload(side: str) -> pl.Expr:
    headers = pl.when(pl.col("proto") == TCP).then(52).otherwise(28) * pl.col(f"{side}_packets")
    return (pl.col(f"{side}_bytes") - headers).clip(0).cast(pl.Int64)


def conn_log(connections: pl.DataFrame) -> pl.DataFrame:
    """Return Zeek's columns for the canonical ones. Those that these lack are plausible guesses."""
    tcp, silent = pl.col("proto") == TCP, pl.col("dest_packets") == 0
    refused = tcp & (pl.col("dest_bytes") <= 40 * pl.col("dest_packets"))
    outcome = pl.when(silent).then(0).when(refused).then(1).otherwise(2)
    histories = outcome.replace_strict({0: "S", 1: "Sr", 2: "ShADadFf"})
    # For ICMP, Zeek's ports hold the type, and the type of a reply or else the code.
    echo = pl.col("icmp_type") == _ECHO_REQUEST
    icmp_port = pl.when(echo).then(_ECHO_REPLY).otherwise("icmp_code")
    serial = pl.struct("time", "src_port", "dest_port").hash().cast(pl.String)
    service = pl.col("dest_port").replace_strict(_SERVICES, default=None)
    return connections.select(
        ts="time",
        uid="C" + serial.str.head(17),
        **{
            "id.orig_h": pl.col("src_ip"),
            "id.orig_p": pl.coalesce("src_port", "icmp_type", 0),
            "id.resp_h": pl.col("dest_ip"),
            "id.resp_p": pl.coalesce("dest_port", icmp_port, 0),
        },
        proto=pl.col("proto").replace_strict(_PROTOCOLS, default="unknown_transport"),
        service=pl.when(outcome == 2).then(service),
        duration="duration",
        orig_bytes=_payload("src"),
        resp_bytes=_payload("dest"),
        conn_state=outcome.replace_strict({0: "S0", 1: "REJ", 2: "SF"}),
        local_orig=pl.lit(None, pl.String),
        local_resp=pl.lit(None, pl.String),
        missed_bytes=0,
        history=pl.when(tcp).then(histories).when(silent).then(pl.lit("D")).otherwise(pl.lit("Dd")),
        orig_pkts=pl.col("src_packets").cast(pl.Int64),
        orig_ip_bytes=pl.col("src_bytes").cast(pl.Int64),
        resp_pkts=pl.col("dest_packets").cast(pl.Int64),
        resp_ip_bytes=pl.col("dest_bytes").cast(pl.Int64),
        tunnel_parents=pl.lit(None, pl.String),
        ip_proto="proto",
    )


def write_conn_log(
    connections: pl.DataFrame | Iterable[pl.DataFrame],
    target: str | os.PathLike[str] | IO[bytes],
    *,
    header: bool = True,
) -> None:
    """Write canonical columns, whole or in batches, as `flows.write_zeek` writes its own."""
    batches = [connections] if isinstance(connections, pl.DataFrame) else connections
    write_zeek(map(conn_log, batches), target, header=header)
