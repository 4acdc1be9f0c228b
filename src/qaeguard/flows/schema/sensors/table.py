"""Any other table, whose canonical columns are found by their usual names."""

import polars as pl

from qaeguard.flows.schema.layout import Layout, canonical_columns

_SOURCE, _DESTINATION = "(src|source|orig|client)", "(dst|dest|destination|resp|server)"
_ADDRESS = "(ip|ipv[46]|(ip_?)?addr(ess)?|h|host)"


def _address(end: str, letter: str) -> str:
    return rf"(id_|ipv[46]_)?{end}(_?{_ADDRESS})?|{letter}_?(ip|addr)|ip(v6)?_{end}(_host)?"


def _port(end: str, letter: str) -> str:
    return rf"(id_|tcp_|l4_)?{end}_?(port|pt|p)|{letter}_?port|port_{end}"


def _count(unit: str, side: str, letter: str, way: str) -> str:
    """`way` must follow the unit: `bytes_out` means sent, but NetFlow's `out_bytes` does not."""
    return rf"({side}|{letter})_?{unit}|{unit}_?({side}|{way})"


_SENT = f"({_SOURCE}|sent|fwd|tx)", "s", "out"
_RECEIVED = f"({_DESTINATION}|received|recv|rcvd|bwd|rx)", "d", "in"
_PACKETS, _BYTES = "(packets?|pkts?)", "bytes?"
# For each field, patterns for the keys of the columns that may hold it, the best first. They also
# find the columns that a user has renamed in a sensor's file.
FIELD_NAMES = {
    "time": (
        r"(flow_)?(start|first|begin)(_?(time|seen|ts|timestamp))?(_(ms|us|ns|s|utc))?|stime",
        r"ts|(frame_|event_|unix_)?(time(_?stamp)?|date_?time|epoch)(_(epoch|ms|us|ns|s|utc))?",
    ),
    "src_ip": (_address(_SOURCE, "s"),),
    "dest_ip": (_address(_DESTINATION, "d"),),
    "src_port": (_port(_SOURCE, "s"),),
    "dest_port": (_port(_DESTINATION, "d"), "port"),
    "proto": ("proto|ip_proto(col)?|(network_)?transport|l4_proto", "protocol(_(type|name))?"),
    "duration": ("dur|((session_|conn_)?duration|elapsed(_time)?)(_(s|sec|secs|seconds))?",),
    "duration_ms": ("duration_ms",),
    "src_packets": (_count(_PACKETS, *_SENT),),
    "dest_packets": (_count(_PACKETS, *_RECEIVED),),
    "src_bytes": (f"{_SOURCE}_ip_bytes", _count(_BYTES, *_SENT)),
    "dest_bytes": (f"{_DESTINATION}_ip_bytes", _count(_BYTES, *_RECEIVED)),
}


def sampled(count: pl.Expr) -> pl.Expr:
    """Scale a count of sampled packets or bytes up to the whole traffic."""
    return count * pl.col("sampling_rate").fill_null(1).clip(lower_bound=1)


TABLE = Layout(
    "table",
    connections=canonical_columns(
        duration=pl.coalesce("duration", pl.col("duration_ms") / 1000),
        src_packets=sampled(pl.col("src_packets")),
        dest_packets=sampled(pl.col("dest_packets")),
        src_bytes=sampled(pl.col("src_bytes")),
        dest_bytes=sampled(pl.col("dest_bytes")),
    ),
    open=True,
)
