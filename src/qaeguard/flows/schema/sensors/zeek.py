"""Zeek's conn.log."""

import polars as pl

from qaeguard.flows.schema.connections import protocol_name
from qaeguard.flows.schema.layout import Layout, aliases, canonical_columns, kinds, words
from qaeguard.flows.schema.protocols import ICMP, ICMP6, ICMP_COUNTERPARTS, TCP, UDP

COLUMNS = words("""ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto service duration orig_bytes
    resp_bytes conn_state local_orig local_resp missed_bytes history orig_pkts orig_ip_bytes
    resp_pkts resp_ip_bytes tunnel_parents""")
# These describe the sensor's settings rather than the flow.
NO_FEATURES = words("local_orig local_resp tunnel_parents ip_proto path write_ts")
# Logs in the form of conn.log that report connections while they are still open.
INTERIM_LOGS = ("conn_long", "open_conn")


def sorted_services(services: str) -> str:
    """Give a connection's services in one order, which Zeek does not keep to."""
    return ",".join(sorted(services.lower().split(",")))


# Zeek says icmp for both versions, and has a name only for ICMP, TCP and UDP.
_named, _number = pl.col("proto"), pl.col("ip_proto")
_is_icmp6 = (_named == ICMP) & pl.col("src_ip").str.contains(":", literal=True)
_proto = pl.coalesce(pl.when(_is_icmp6).then(ICMP6), _named, _number)


def icmp_code(src_port: pl.Expr, dest_port: pl.Expr) -> pl.Expr:
    """Give ICMP's code, which is the second port unless that holds the type of a reply."""
    paired = [256 * proto + kind for proto, kind in ICMP_COUNTERPARTS]
    is_paired = (256 * _proto + src_port).cast(pl.Int32, strict=False).is_in(paired)
    return pl.when(is_paired).then(0).otherwise(dest_port)


ZEEK = Layout(
    "zeek",
    signatures=((4, "orig_bytes resp_bytes conn_state history orig_pkts resp_pkts orig_ip_bytes"),),
    features=kinds(
        words("""dest_port proto service duration orig_bytes resp_bytes conn_state missed_bytes
            history orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes"""),
        categories="proto service conn_state history",
    ),
    aliases=aliases(
        time="ts timestamp",
        flow_id="uid",
        src_ip="id_orig_h",
        src_port="id_orig_p",
        dest_ip="id_resp_h",
        dest_port="id_resp_p",
    ),
    connections=canonical_columns(
        duration="duration",
        proto=_proto,
        icmp_type="src_port",
        icmp_code=icmp_code(pl.col("src_port"), pl.col("dest_port")),
        src_packets="orig_pkts",
        dest_packets="resp_pkts",
        src_bytes="orig_ip_bytes",
        dest_bytes="resp_ip_bytes",
    ),
    identity={
        "proto": protocol_name(
            pl.when(~_number.cast(pl.Int32, strict=False).is_in([ICMP, TCP, UDP, ICMP6])).then(
                _number
            )
        )
    },
    # In `history`, letter case has meaning.
    cleaning={"proto": str.lower, "service": sorted_services, "conn_state": str.upper},
    is_flow={"path": ~pl.col("path").is_in(INTERIM_LOGS).fill_null(False)},
    json_marker="conn_state",
    sparse=COLUMNS[1:],
)
