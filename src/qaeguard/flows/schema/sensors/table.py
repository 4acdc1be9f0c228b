"""Any other table, whose canonical columns are found by their usual names."""

import polars as pl

from qaeguard.flows.schema.layout import Layout, canonical_columns

_SOURCE, _DESTINATION = "(src|source|orig|client)", "(dst|dest|destination|resp|server)"
_ADDRESS = "(ip|ipv[46]|(ip_?)?addr(ess)?|h|host)"


def _address(end: str, letter: str) -> str:
    return rf"(id_|ipv[46]_)?{end}(_?{_ADDRESS})?|{letter}_?(ip|addr)|ip(v6)?_{end}(_host)?"


def _port(end: str, letter: str) -> str:
    return rf"(id_|tcp_|l4_)?{end}_?(port|pt|p)|{letter}_?port|port_{end}"


def _count(unit: str, end: str, letter: str, verb: str) -> str:
    return rf"({end}|{letter}|{verb})_?{unit}|{unit}_({end}|{verb})"


_PACKETS, _SENT, _RECEIVED = "(packets|pkts)", "(sent|fwd|tx)", "(received|recv|rcvd|bwd|rx)"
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
    "duration": ("dur|duration(_(s|sec|secs|seconds))?",),
    "duration_ms": ("duration_ms",),
    "src_packets": (_count(_PACKETS, _SOURCE, "s", _SENT),),
    "dest_packets": (_count(_PACKETS, _DESTINATION, "d", _RECEIVED),),
    "src_bytes": (f"{_SOURCE}_ip_bytes", _count("bytes", _SOURCE, "s", _SENT)),
    "dest_bytes": (f"{_DESTINATION}_ip_bytes", _count("bytes", _DESTINATION, "d", _RECEIVED)),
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
