"""NetFlow and IPFIX records, as nfdump, goflow2 and nProbe write them.

Features come from the canonical columns, so a model serves every collector.
"""

from dataclasses import replace

import polars as pl

from qaeguard.flows.schema.connections import COUNTS
from qaeguard.flows.schema.layout import Layout, aliases, canonical_columns, kinds, words
from qaeguard.flows.schema.sensors.table import sampled


def _stated(name: str) -> pl.Expr:
    """Collectors write 0 for a value that the exporter did not send."""
    return pl.when(pl.col(name) > 0).then(name)


def _address(name: str) -> pl.Expr:
    """Take the IPv6 column where it is set."""
    return pl.when(pl.col(f"{name}6") != "::").then(f"{name}6").otherwise(name)


_start = pl.coalesce(_stated("time"), _stated("end") - pl.col("duration"), _stated("received"))
_duration = pl.coalesce(
    "duration", (_stated("end") - _start).round(6), pl.col("flow_duration_milliseconds") / 1000
)
# ICMP's type and code come in columns of their own, or as 256 × type + code in `icmp_type` or in
# the destination port, where nfdump may print them as type.code.
_port, _packed = pl.col("dest_port"), pl.coalesce(_stated("icmp_type"), "dest_port", "icmp_type")
_is_apart = pl.col("icmp_code").is_not_null() & (_port.fill_null(0) == 0)
_is_dotted = (_packed < 256) & (_packed > 0)
_tenths = (_packed % 1 * 10).round(6)
_dotted_code = pl.when(_tenths % 1 == 0).then(_tenths).otherwise((10 * _tenths).round())

NETFLOW = Layout(
    "netflow",
    signatures=(
        (6, "sa da sp dp pr ipkt ibyt"),
        (5, "firstseen srcaddr dstaddr packets bytes"),
        (4, "date_first_seen src_ip_addr dst_ip_addr src_pt dst_pt"),
        (4, "in_packets in_bytes export_sysid src4_addr src6_addr dst4_addr dst6_addr"),
        (5, "src_addr dst_addr packets bytes sampler_address time_flow_start_ns sequence_num"),
        (5, "srcaddr dstaddr packets bytes sampleraddress timeflowstart sequencenum"),
        (4, "in_bytes in_pkts ipv4_src_addr ipv6_src_addr l4_src_port l4_dst_port"),
    ),
    features=kinds(("dest_port", "proto", "duration", *COUNTS), categories="proto"),
    aliases=aliases(
        time="""ts firstseen first t_first date_first_seen time_flow_start_ns time_flow_start_ms
            time_flow_start timeflowstart flow_start_milliseconds first_switched""",
        end="""te lastseen last t_last time_flow_end_ns time_flow_end_ms time_flow_end timeflowend
            flow_end_milliseconds last_switched""",
        received="time_received_ns time_received timereceived t_event",
        duration="td",
        src_ip="sa srcaddr src_addr src4_addr src_ip_addr ipv4_src_addr",
        src_ip6="src6_addr ipv6_src_addr",
        dest_ip="da dstaddr dst_addr dst4_addr dst_ip_addr ipv4_dst_addr",
        dest_ip6="dst6_addr ipv6_dst_addr",
        src_port="sp srcport src_pt l4_src_port",
        dest_port="dp dstport dst_port dst_pt l4_dst_port",
        proto="pr protocol",
        packets="ipkt in_packets in_pkts inpackets",
        bytes="ibyt in_bytes inbytes",
        out_packets="opkt out_pkts outpackets",
        out_bytes="obyt outbytes",
        tcp_flags="flg flags tcpflags",
        icmp_type="icmptype",
        icmp_code="icmpcode",
        sampling_rate="samplingrate sampling_interval",
    ),
    connections=canonical_columns(
        time=_start,
        duration=_duration.clip(lower_bound=0),
        src_ip=_address("src_ip"),
        dest_ip=_address("dest_ip"),
        icmp_type=pl.when(_is_apart)
        .then("icmp_type")
        .when(_is_dotted)
        .then(_packed.floor())
        .otherwise(_packed // 256),
        icmp_code=pl.when(_is_apart)
        .then("icmp_code")
        .when(_is_dotted)
        .then(_dotted_code)
        .otherwise(_packed % 256),
        src_packets=sampled(pl.col("packets")),
        dest_packets=sampled(pl.col("out_packets").fill_null(0)),
        src_bytes=sampled(pl.col("bytes")),
        dest_bytes=sampled(pl.col("out_bytes").fill_null(0)),
    ),
    sparse=words("""src4_addr dst4_addr src6_addr dst6_addr src_port dst_port icmp_type icmp_code
        tcp_flags out_packets out_bytes"""),
    by_connection=True,
)

# nProbe can count both directions in one record, with whatever measures its user chose.
NPROBE = replace(
    NETFLOW,
    signatures=((5, "in_bytes in_pkts out_bytes out_pkts l4_dst_port ipv4_src_addr"),),
    sparse=(),
    open=True,
)
