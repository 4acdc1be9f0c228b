"""NFStream's flows, from a packet capture or from its own CSV."""

import polars as pl

from qaeguard.flows.schema.layout import (
    ETHERNET_HEADER,
    Layout,
    aliases,
    canonical_columns,
    ip_bytes,
    kinds,
    words,
)

_MEASURES = words("""packets bytes duration_ms mean_ps stddev_ps max_ps mean_piat_ms stddev_piat_ms
    syn_packets ack_packets psh_packets rst_packets fin_packets""")
_VLAN_TAG = 4
_header = pl.col("link_header").fill_null(ETHERNET_HEADER)
_header += _VLAN_TAG * (pl.col("vlan_id") > 0).fill_null(False)

NFSTREAM = Layout(
    "nfstream",
    signatures=((3, "src2dst_packets dst2src_packets src2dst_bytes bidirectional_duration_ms"),),
    features=kinds(
        (
            *words("dest_port proto application_name bidirectional_duration_ms"),
            *(f"{way}_{measure}" for way in ("src2dst", "dst2src") for measure in _MEASURES),
        ),
        categories="proto application_name",
    ),
    aliases=aliases(
        time="bidirectional_first_seen_ms",
        flow_id="id",
        dest_ip="dst_ip",
        dest_port="dst_port",
        proto="protocol",
    ),
    connections=canonical_columns(
        duration=pl.col("bidirectional_duration_ms") / 1000,
        icmp_type="icmp_type",
        icmp_code="icmp_code",
        src_packets="src2dst_packets",
        dest_packets="dst2src_packets",
        src_bytes=ip_bytes("src2dst_bytes", "src2dst_packets", _header),
        dest_bytes=ip_bytes("dst2src_bytes", "dst2src_packets", _header),
    ),
)
