"""The canonical columns, which mean the same whichever sensor wrote the flows."""

from collections.abc import Mapping

import polars as pl

from qaeguard.flows.schema.values import to_number, to_time

SCHEMA = pl.Schema(
    {"time": pl.Float64, "duration": pl.Float64, "src_ip": pl.String, "dest_ip": pl.String}
    | dict.fromkeys(("src_port", "dest_port", "proto", "icmp_type", "icmp_code"), pl.Int32)
    | dict.fromkeys(("src_packets", "dest_packets", "src_bytes", "dest_bytes"), pl.Float64)
)
_PROTOCOLS = {"icmp": 1, "igmp": 2, "tcp": 6, "udp": 17, "ipv6-icmp": 58, "sctp": 132}


def connections_of(
    fields: Mapping[str, pl.Series], expressions: Mapping[str, pl.Expr]
) -> pl.DataFrame:
    """Evaluate a sensor's expressions on its columns."""
    typed = {}
    for name, values in fields.items():
        if name == "proto":
            values = values.str.to_lowercase().replace_strict(_PROTOCOLS, default=None)
        elif name == "duration" and "pkts_toserver" in fields:
            values = to_time(values)
        elif not name.endswith("_ip"):
            values = to_number(values)[0]
        typed[name] = values
    absent = {n for value in expressions.values() for n in value.meta.root_names()} - set(typed)
    frame = pl.DataFrame(typed).with_columns(pl.lit(None, pl.Float64).alias(n) for n in absent)
    frame = frame.with_columns(
        expressions.get(name, pl.lit(None)).cast(dtype, strict=False).alias(name)
        for name, dtype in SCHEMA.items()
    )
    icmp = pl.col("proto").is_in([1, 58])
    return frame.with_columns(
        pl.when(pl.col("proto").is_in([6, 17, 132])).then(pl.col("src_port", "dest_port")),
        pl.when(icmp).then(pl.col("icmp_type", "icmp_code")),
    ).select(*SCHEMA)
