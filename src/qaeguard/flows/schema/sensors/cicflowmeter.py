"""CICFlowMeter's CSV, whose versions name their columns differently."""

import polars as pl

from qaeguard.flows.schema.layout import Layout, aliases, canonical_columns, kinds, words

_IPV4_HEADER = 20


def _first(names: str) -> pl.Expr:
    return pl.coalesce(*names.split())


def _ip_bytes(packets: pl.Expr, payload: str, headers: str) -> pl.Expr:
    """Add the transport's headers, whose count overflows in some versions, and IP's."""
    return _first(payload) + _first(headers).clip(0, 60 * packets) + _IPV4_HEADER * packets


_sent = _first("total_fwd_packets total_fwd_packet tot_fwd_pkts")
_received = _first("total_backward_packets total_bwd_packets tot_bwd_pkts")

CICFLOWMETER = Layout(
    "cicflowmeter",
    signatures=((4, "flow_duration flow_iat_mean flow_iat_std fwd_iat_mean bwd_iat_mean"),),
    features=kinds(
        words("dest_port proto flow_duration flow_bytes_s flow_packets_s"), categories="proto"
    ),
    aliases=aliases(
        time="timestamp",
        src_ip="source_ip",
        src_port="source_port",
        dest_ip="destination_ip dst_ip",
        dest_port="destination_port dst_port",
        proto="protocol",
    ),
    connections=canonical_columns(
        duration=pl.col("flow_duration").clip(lower_bound=0) / 1e6,
        src_packets=_sent,
        dest_packets=_received,
        src_bytes=_ip_bytes(
            _sent,
            "total_length_of_fwd_packets total_length_of_fwd_packet totlen_fwd_pkts",
            "fwd_header_length fwd_header_len",
        ),
        dest_bytes=_ip_bytes(
            _received,
            "total_length_of_bwd_packets total_length_of_bwd_packet totlen_bwd_pkts",
            "bwd_header_length bwd_header_len",
        ),
    ),
    cleaning={"proto": str.lower},
    open=True,
    own_dates=r"\d\d/\d\d/\d{4} \d\d:\d\d:\d\d( [AP]M)?",
)
