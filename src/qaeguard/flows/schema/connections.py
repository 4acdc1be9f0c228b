"""The canonical columns, which mean the same whichever sensor wrote the flows."""

import polars as pl

from qaeguard.flows.schema.layout import Expressions
from qaeguard.flows.schema.protocols import ICMP, ICMP6, NAMES, WITH_PORTS

COUNTS = ("src_packets", "dest_packets", "src_bytes", "dest_bytes")
SCHEMA = pl.Schema(
    {"time": pl.Float64, "duration": pl.Float64, "src_ip": pl.String, "dest_ip": pl.String}
    | dict.fromkeys(("src_port", "dest_port", "proto", "icmp_type", "icmp_code"), pl.Int32)
    | dict.fromkeys(COUNTS, pl.Float64)
)

IS_ICMP = (pl.col("proto") == ICMP) | (pl.col("proto") == ICMP6)
_HAS_PORTS = pl.any_horizontal(pl.col("proto") == number for number in WITH_PORTS)
_PORTS, _ICMP = pl.col("src_port", "dest_port"), pl.col("icmp_type", "icmp_code")
_IN_RANGE = (
    # Sensors write 0 for the ports of a protocol that has none.
    pl.when(
        ~IS_ICMP.fill_null(False) & (_HAS_PORTS | (_PORTS > 0)) & _PORTS.is_between(0, 65_535)
    ).then(_PORTS),
    pl.when(IS_ICMP & _ICMP.is_between(0, 255)).then(_ICMP),
)


def connections_of(fields: pl.DataFrame, expressions: Expressions) -> pl.DataFrame:
    """Evaluate a sensor's expressions. Ports and ICMP's codes are kept only where they apply."""
    columns = {
        name: expressions.get(name, pl.lit(None)).cast(dtype, strict=False)
        for name, dtype in SCHEMA.items()
    }
    return fields.lazy().with_columns(**columns).select(*SCHEMA).with_columns(_IN_RANGE).collect()


def protocol_name(number: pl.Expr) -> pl.Expr:
    """Name protocols as sensors do; one without a usual name keeps its number."""
    names = pl.Series([NAMES.get(protocol, str(protocol)) for protocol in range(256)])
    return pl.lit(names).gather(number.cast(pl.UInt8, strict=False))


def described(connections: pl.DataFrame) -> pl.DataFrame:
    """Give connections as results show them: protocols by name, and ICMP's codes as ports."""
    return connections.with_columns(
        proto=protocol_name(pl.col("proto")),
        src_port=pl.coalesce("src_port", "icmp_type"),
        dest_port=pl.coalesce("dest_port", "icmp_code"),
    )
