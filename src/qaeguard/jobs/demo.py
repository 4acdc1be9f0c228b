"""The demo's files: seeded, synthetic Zeek logs."""

from collections import Counter
from pathlib import Path

import polars as pl

from qaeguard.files import replacing
from qaeguard.flows import synthetic_traffic, write_zeek
from qaeguard.sites.site import Site, generate
from qaeguard.sites.zeek import write_conn_log

_DAY = 86_400
_HOSTS = 16
_INFECTIONS = ("beacon", "scan", "upload")
_SERVER_NETWORK = "203.0.113."  # Reserved for documentation, so that no real server is accused.
_RESOLVER = "10.20.0.1"


def _write_json_log(records: list[dict[str, object]], path: Path) -> None:
    with replacing(path) as stream:
        pl.DataFrame(records).write_ndjson(stream)


def _leases(site: Site, time: float) -> list[dict[str, object]]:
    """Return a DHCP record for each host, which is named after its kind."""
    counts: Counter[str] = Counter()
    records: list[dict[str, object]] = []
    for number, (address, kind) in enumerate(site.kinds.items()):
        counts[kind] += 1
        names = {"mac": f"00:00:5e:00:53:{number:02x}", "host_name": f"{kind}-{counts[kind]}"}
        records.append({"ts": time, **names, "assigned_addr": address, "msg_types": ["ACK"]})
    return records


def write_site(folder: Path, seed: int) -> tuple[Path, Path, pl.DataFrame]:
    """Write a site's baseline, and a day with its DHCP and DNS logs.

    Returns:
        The two conn logs, and the infections that the day holds.
    """
    site = generate(seed, hosts=_HOSTS, hours=24, baseline_hours=24, behaviours=_INFECTIONS)
    infections, servers, answers = site.infections(), {}, []
    calls = infections.filter(pl.col("behaviour") != "scan").explode("peers").sort("peers")
    for number, (host, start, peer) in enumerate(calls["host", "start", "peers"].rows(), 1):
        servers[peer] = f"{_SERVER_NETWORK}{10 * number}"
        ends = {"id.orig_h": host, "id.resp_h": _RESOLVER, "id.resp_p": 53}
        query = {"query": f"sync{number}.example.net", "qtype": 1, "answers": [servers[peer]]}
        answers.append({"ts": start, **ends, **query})
    connections = site.connections.with_columns(pl.col("dest_ip").replace(servers))
    baseline, day = folder / "baseline.conn.log", folder / "day.conn.log"
    write_conn_log(connections[: site.baseline], baseline)
    dawn = connections["time"].head(site.baseline).sort()[-1]
    write_conn_log(connections.filter(pl.col("time") > dawn), day)
    _write_json_log(_leases(site, dawn), folder / "day.dhcp.log")
    _write_json_log(answers, folder / "day.dns.log")
    return baseline, day, infections


def write_logs(folder: Path, seed: int) -> tuple[Path, Path, Path]:
    """Write labelled logs to train and to test on, and an unlabelled, mostly benign one."""
    train, test, site = (folder / f"{name}.conn.log" for name in ("train", "test", "site"))
    flows = synthetic_traffic(40_000, seed=3 * seed, rate=0.5)
    start = flows["ts"].cast(float)[0]
    write_zeek(flows, train)
    write_zeek(synthetic_traffic(20_000, seed=3 * seed + 1, start=start + _DAY, rate=0.5), test)
    quiet = synthetic_traffic(
        20_000,
        seed=3 * seed + 2,
        labelled=False,
        attack_share=0.005,
        start=start + 2 * _DAY,
        rate=0.5,
    )
    write_zeek(quiet, site)
    return train, test, site
