"""The flow events of Suricata's EVE log."""

import polars as pl

from qaeguard.flows.schema.layout import Layout, canonical_columns, ip_bytes, kinds, words

_COUNTS = words("pkts_toserver pkts_toclient bytes_toserver bytes_toclient state reason")
_TCP = words("tcp_flags_ts tcp_flags_tc")
# `flow.age` has only whole seconds.
_duration = (pl.col("end") - pl.col("time")).round(6)

SURICATA = Layout(
    "suricata",
    signatures=((3, "event_type flow_pkts_toserver flow_bytes_toserver flow_start"),),
    features=kinds(
        ("dest_port", "proto", "app_proto", "duration", *_COUNTS, *_TCP),
        categories="proto app_proto state reason tcp_flags_ts tcp_flags_tc",
    ),
    aliases={"flow_start": "time", "flow_end": "end"}
    | {f"flow_{name}": name for name in _COUNTS}
    | {f"tcp_{name}": name for name in _TCP},
    connections=canonical_columns(
        duration=_duration,
        icmp_type="icmp_type",
        icmp_code="icmp_code",
        src_packets="pkts_toserver",
        dest_packets="pkts_toclient",
        src_bytes=ip_bytes("bytes_toserver", "pkts_toserver"),
        dest_bytes=ip_bytes("bytes_toclient", "pkts_toclient"),
    ),
    derived={"duration": _duration},
    cleaning={"proto": str.lower},
    is_flow={"event_type": pl.col("event_type") == "flow"},
    sparse=(
        *words("event_type flow_id src_ip src_port dest_ip dest_port proto app_proto"),
        *words("icmp_type icmp_code"),
        *(f"flow.{name}" for name in ("start", "end", *_COUNTS)),
        *(f"tcp.{name}" for name in _TCP),
    ),
)
