import polars as pl
import pytest

from qaeguard.hosts.home import Home
from qaeguard.hosts.packing import pack
from qaeguard.sites.site import generate

START = 1_800_000_000.0
ANSWERED = {
    "time": 0.0,
    "duration": 0.2,
    "src_ip": "10.0.0.5",
    "src_port": 40_000,
    "dest_ip": "203.0.113.9",
    "dest_port": 443,
    "proto": 6,
    "icmp_type": None,
    "icmp_code": None,
    "src_packets": 8.0,
    "dest_packets": 7.0,
    "src_bytes": 900.0,
    "dest_bytes": 2500.0,
}
SCHEMA = {
    name: {float: pl.Float64, str: pl.String}.get(type(value), pl.Int32)
    for name, value in ANSWERED.items()
}


@pytest.fixture(scope="session")
def flows():
    """Pack flows from the fields in which each differs from an answered HTTPS request."""

    def packed(rows, home=()):
        whole = [ANSWERED | {"src_port": 40_000 + n % 20_000} | row for n, row in enumerate(rows)]
        frame = pl.DataFrame(whole, SCHEMA).with_columns(pl.col("time") + START)
        return pack(frame, Home.parse(home))

    return packed


@pytest.fixture(scope="session")
def site():
    """A baseline and a log of a small, infected, synthetic site."""
    made = generate(7, hosts=8, hours=30, baseline_hours=12, infected=1.5)
    packed = pack(made.connections, Home())
    return packed[: made.baseline], packed[made.baseline :]
