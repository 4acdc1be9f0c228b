"""Seeded, synthetic IoT traffic in Zeek's conn.log layout, for the demo, tests and benchmarks.

The profiles are invented, not measured, so a score on this traffic says nothing about a real
network. Every address is private or reserved for documentation.
"""

import os
from collections.abc import Iterable
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from qaeguard.files import replacing
from qaeguard.flows.schema.sensors import zeek

# 2025-01-01 00:00 UTC.
START = 1_735_689_600.0
_ZEEK_TYPES = (
    "time string addr port addr port enum string interval count count string bool bool count "
    "string count count count count set[string] string string"
)
_DEVICES = ("camera", "thermostat", "plug", "speaker", "hub", "infected")
_HOSTS_PER_DEVICE = 8


class _Profile(NamedTuple):
    """One kind of flow. Seconds and bytes are the medians of log-normal distributions."""

    family: str | None
    share: float
    device: str
    proto: str
    port: int  # 0 draws a port at random.
    service: str | None
    state: str
    history: str
    seconds: float
    sent: int
    received: int
    spread: float


_SCAN, _FLOOD, _BEACON = "PortScan", "DDoS", "C&C"
_PROFILES = (
    _Profile(None, 16, "hub", "udp", 53, "dns", "SF", "Dd", 0.02, 40, 110, 0.3),
    _Profile(None, 4, "infected", "udp", 53, "dns", "SF", "Dd", 0.02, 40, 110, 0.3),
    _Profile(None, 10, "plug", "udp", 123, "ntp", "SF", "Dd", 0.03, 48, 48, 0.0),
    _Profile(None, 16, "thermostat", "tcp", 8883, "ssl", "SF", "ShADadFf", 4, 900, 3500, 0.5),
    _Profile(None, 10, "plug", "tcp", 1883, "mqtt", "SF", "ShADadFf", 1, 160, 40, 0.4),
    _Profile(None, 10, "camera", "tcp", 443, "ssl", "SF", "ShADadFf", 30, 400_000, 6000, 1.0),
    _Profile(None, 4, "camera", "tcp", 554, None, "RSTO", "ShADadR", 120, 3_000_000, 900, 0.8),
    _Profile(None, 12, "speaker", "tcp", 443, "ssl", "SF", "ShADadFf", 3, 1800, 30_000, 0.9),
    _Profile(None, 5, "hub", "tcp", 80, "http", "SF", "ShADadfF", 0.3, 320, 1400, 0.6),
    _Profile(None, 6, "speaker", "udp", 5353, "dns", "S0", "D", 2, 240, 0, 0.5),
    _Profile(None, 3, "hub", "udp", 1900, None, "S0", "D", 3, 700, 0, 0.4),
    _Profile(None, 2, "hub", "icmp", 0, None, "OTH", "", 1, 56, 56, 0.0),
    # Failed connections, which look like a scan's.
    _Profile(None, 1.5, "thermostat", "tcp", 8883, None, "S0", "S", 3, 0, 0, 0.4),
    _Profile(None, 0.5, "hub", "tcp", 80, None, "REJ", "Sr", 0.002, 0, 0, 0.6),
    _Profile(_SCAN, 25, "infected", "tcp", 23, None, "S0", "S", 0, 0, 0, 0.0),
    _Profile(_SCAN, 8, "infected", "tcp", 2323, None, "S0", "S", 3, 0, 0, 0.2),
    _Profile(_SCAN, 12, "infected", "tcp", 0, None, "REJ", "Sr", 0.002, 0, 0, 0.6),
    _Profile(_SCAN, 0.5, "infected", "tcp", 80, None, "REJ", "Sr", 0.002, 0, 0, 0.6),
    _Profile(_FLOOD, 18, "infected", "tcp", 80, None, "S0", "S", 0, 0, 0, 0.0),
    _Profile(_FLOOD, 14, "infected", "udp", 0, None, "S0", "D", 8, 600_000, 0, 0.8),
    _Profile(_FLOOD, 5, "infected", "tcp", 80, "http", "RSTO", "ShADR", 0.1, 420, 0, 0.4),
    _Profile(_BEACON, 10, "infected", "tcp", 6667, "irc", "S3", "ShAdDaf", 30, 80, 260, 0.3),
    # Beacons inside TLS, which look like a speaker's shortest requests.
    _Profile(_BEACON, 7.5, "infected", "tcp", 443, "ssl", "SF", "ShADadFf", 0.8, 600, 2800, 0.3),
)


def synthetic_traffic(
    rows: int,
    *,
    seed: int,
    labelled: bool = True,
    attack_share: float = 0.3,
    new_hosts: bool = False,
    start: float = START,
    rate: float = 50.0,
) -> pl.DataFrame:
    """Generate flows with the columns of a Zeek conn.log; `write_zeek` saves them.

    Args:
        rows: How many flows.
        seed: The same seed gives the same flows.
        labelled: Add `label` and `detailed-label`, as IoT-23 has them.
        attack_share: The expected fraction of scans, floods and beacons.
        new_hosts: Draw each flow's source from all of 10.0.0.0/8, not from 48 devices.
        start: The time before the first flow, in seconds since 1970.
        rate: The mean number of flows a second.
    """
    rng = np.random.default_rng(seed)
    profiles = pl.DataFrame(
        _PROFILES, schema=_Profile._fields, orient="row", infer_schema_length=None
    )
    attack, share = profiles["family"].is_not_null().to_numpy(), profiles["share"].to_numpy()
    scale = np.where(
        attack, attack_share / share[attack].sum(), (1 - attack_share) / share[~attack].sum()
    )
    draws = profiles[rng.choice(len(profiles), rows, p=share * scale)].with_columns(
        ts=pl.Series(start + rng.exponential(1 / rate, rows).cumsum()).round(6),
        uid=pl.Series(rng.integers(10**16, 10**17, rows)),
        host=pl.Series(rng.integers(0, 1 << 24, rows)),
        peer=pl.Series(rng.integers(1, 255, rows)),
        source_port=pl.Series(rng.integers(32768, 61000, rows)),
        any_port=pl.Series(rng.integers(1, 65536, rows)),
        **{f"z{i}": pl.Series(rng.standard_normal(rows)) for i in range(3)},
    )
    flows = draws.lazy().with_columns(_endpoints(new_hosts)).with_columns(_volumes())
    names = [*zeek.COLUMNS, *(("label", "detailed-label") if labelled else ())]
    return flows.select(names).collect()


def _endpoints(new_hosts: bool) -> list[pl.Expr]:
    host, peer, family = pl.col("host"), pl.col("peer"), pl.col("family")
    icmp = pl.col("proto") == "icmp"
    device = pl.col("device").cast(pl.Enum(_DEVICES)).to_physical().cast(pl.Int64)
    source = pl.format("192.168.1.{}", 10 * (device + 1) + host % _HOSTS_PER_DEVICE)
    if new_hosts:
        source = pl.format("10.{}.{}.{}", host // 65536, host // 256 % 256, host % 256)
    dest = (
        pl.when(family == _SCAN)
        .then(pl.format("203.0.113.{}", peer))
        .when(family == _FLOOD)
        .then(pl.lit("192.0.2.80"))
        .when(family == _BEACON)
        .then(pl.lit("192.0.2.66"))
        .otherwise(pl.format("198.51.100.{}", 10 * device + peer % 6 + 1))
    )
    port = pl.when(icmp | (pl.col("port") > 0)).then("port").otherwise("any_port")
    return [
        pl.format("C{}", "uid").alias("uid"),
        source.alias("id.orig_h"),
        pl.when(icmp).then(8).otherwise("source_port").alias("id.orig_p"),
        dest.alias("id.resp_h"),
        port.alias("id.resp_p"),
        pl.when(family.is_null())
        .then(pl.lit("Benign"))
        .otherwise(pl.lit("Malicious"))
        .alias("label"),
        family.alias("detailed-label"),
        *(pl.lit(None, pl.String).alias(n) for n in ("local_orig", "local_resp", "tunnel_parents")),
    ]


def _volumes() -> list[pl.Expr]:
    def vary(median: str, noise: str) -> pl.Expr:
        # z0 is shared, so that long flows also carry more.
        return (
            pl.col(median) * (pl.col("spread") * (0.6 * pl.col("z0") + 0.8 * pl.col(noise))).exp()
        )

    tcp, timed = pl.col("proto") == "tcp", pl.col("seconds") > 0
    sent, received = vary("sent", "z1").cast(pl.Int64), vary("received", "z2").cast(pl.Int64)
    duration = pl.col("seconds") * ((pl.col("spread") + 0.2) * pl.col("z0")).exp()
    opened = pl.col("history").str.starts_with("Sh").cast(pl.Int64)
    retries = (pl.col("history") == "S") & timed
    out = (sent + 1199) // 1200 + tcp + opened * (3 + received // 2400) + 2 * retries.cast(pl.Int64)
    back = (received + 1199) // 1200 + opened * (3 + sent // 2400) + (pl.col("state") == "REJ")
    overhead = pl.when(tcp).then(52).otherwise(28)
    return [
        # Zeek leaves these three unset for a flow of one packet.
        pl.when(timed).then(duration.round(6)).alias("duration"),
        pl.when(timed).then(sent).alias("orig_bytes"),
        pl.when(timed).then(received).alias("resp_bytes"),
        pl.col("state").alias("conn_state"),
        pl.lit(0, pl.Int64).alias("missed_bytes"),
        pl.col("history").replace("", None),
        out.alias("orig_pkts"),
        (sent + out * overhead).alias("orig_ip_bytes"),
        back.alias("resp_pkts"),
        (received + back * overhead).alias("resp_ip_bytes"),
    ]


def write_zeek(
    flows: pl.DataFrame | Iterable[pl.DataFrame],
    target: str | os.PathLike[str] | IO[bytes],
    *,
    header: bool = True,
) -> None:
    """Write synthetic flows, whole or in batches, as a Zeek TSV log marked as synthetic.

    A path is replaced atomically. To append to an open log, pass it with `header=False`.
    """
    if isinstance(target, str | os.PathLike):
        with replacing(target) as file:
            write_zeek(flows, file, header=header)
        return
    for number, batch in enumerate([flows] if isinstance(flows, pl.DataFrame) else flows):
        if header and number == 0:
            directives = (
                "#separator \\x09",
                "#set_separator\t,",
                "#empty_field\t(empty)",
                "#unset_field\t-",
                "#path\tconn",
                "#note\tsynthetic traffic generated by qaeguard",
                "\t".join(["#fields", *batch.columns]),
                "\t".join(["#types", *_ZEEK_TYPES.split()[: batch.width]]),
            )
            target.write("".join(f"{line}\n" for line in directives).encode())
        target.flush()
        batch.write_csv(
            target,
            include_header=False,
            separator="\t",
            null_value="-",
            quote_style="never",
            float_precision=6,
        )
