"""Synthetic Zeek flows, written as other sensors and collectors would write them."""

from pathlib import Path

import polars as pl

_START = pl.col("ts")
_DURATION = pl.col("duration").fill_null(0)
_NUMBER = pl.col("proto").replace_strict({"tcp": 6, "udp": 17, "icmp": 1})
_FLAGS = pl.when(pl.col("proto") == "tcp").then(pl.lit("...AP.SF")).otherwise(pl.lit("........"))


def _clock(seconds: pl.Expr, form: str) -> pl.Expr:
    return (seconds * 1e6).cast(pl.Int64).cast(pl.Datetime("us")).dt.to_string(form)


def _ecs(flows: pl.DataFrame) -> pl.DataFrame:
    return flows.select(
        _clock(_START, "%FT%T%.3fZ").alias("@timestamp"),
        source=pl.struct(
            ip="id.orig_h", port="id.orig_p", packets="orig_pkts", bytes="orig_ip_bytes"
        ),
        destination=pl.struct(
            ip="id.resp_h", port="id.resp_p", packets="resp_pkts", bytes="resp_ip_bytes"
        ),
        network=pl.struct(transport="proto", protocol="service"),
        event=pl.struct(duration=(pl.col("duration") * 1e9).cast(pl.Int64)),
        zeek=pl.struct(
            session_id="uid", connection=pl.struct(state="conn_state", history="history")
        ),
    )


def _eve(flows: pl.DataFrame) -> pl.DataFrame:
    start, end = (_clock(time, "%FT%T%.6f+0000") for time in (_START, _START + _DURATION))
    return flows.select(
        timestamp=end,
        flow_id=pl.int_range(pl.len()),
        event_type=pl.lit("flow"),
        src_ip="id.orig_h",
        src_port="id.orig_p",
        dest_ip="id.resp_h",
        dest_port="id.resp_p",
        proto=pl.col("proto").str.to_uppercase(),
        app_proto="service",
        flow=pl.struct(
            pkts_toserver="orig_pkts",
            pkts_toclient="resp_pkts",
            bytes_toserver="orig_ip_bytes",
            bytes_toclient="resp_ip_bytes",
            start=start,
            end=end,
            state=pl.lit("closed"),
            reason=pl.lit("timeout"),
        ),
    )


def _one_way(flows: pl.DataFrame) -> pl.DataFrame:
    """Give as many one-way records as there are flows, each reply right after its request."""
    ways = [
        flows.with_row_index().select(
            "index",
            "ts",
            "duration",
            "proto",
            **{"sa": f"id.{one}_h", "sp": f"id.{one}_p", "da": f"id.{two}_h", "dp": f"id.{two}_p"},
            packets=f"{one}_pkts",
            bytes=f"{one}_ip_bytes",
        )
        for one, two in (("orig", "resp"), ("resp", "orig"))
    ]
    records = pl.concat(ways).filter(pl.col("packets") > 0)
    return records.sort("index", maintain_order=True).head(flows.height)


def _nfdump_old(records: pl.DataFrame) -> pl.DataFrame:
    return records.select(
        _clock(_START, "%F %T"),
        _clock(_START + _DURATION, "%F %T").alias("te"),
        _DURATION.round(3).alias("td"),
        *("sa", "da", "sp", "dp"),
        pr=pl.col("proto").str.to_uppercase(),
        flg=_FLAGS,
        ipkt="packets",
        ibyt="bytes",
        **dict.fromkeys(
            ["opkt", "obyt", "fwd", "stos", "in", "out", "sas", "das", "smk", "dmk"], 0
        ),
        **{f"mpls{n}": pl.lit("0-0-0") for n in range(1, 11)},
        **dict.fromkeys(["ismc", "odmc", "idmc", "osmc"], pl.lit("00:00:00:00:00:00")),
    )


def _nfdump(records: pl.DataFrame) -> pl.DataFrame:
    return records.select(
        firstSeen=_clock(_START, "%F %T%.3f"),
        duration=_DURATION.round(3),
        proto=_NUMBER,
        **{"srcAddr": "sa", "srcPort": "sp", "dstAddr": "da", "dstPort": "dp"},
        **{"packets": "packets", "bytes": "bytes", "flows": 1},
    )


def _nfdump_json(records: pl.DataFrame) -> pl.DataFrame:
    return records.select(
        export_sysid=1,
        first=_clock(_START, "%FT%T%.3f"),
        last=_clock(_START + _DURATION, "%FT%T%.3f"),
        **{"in_packets": "packets", "in_bytes": "bytes", "proto": _NUMBER, "tcp_flags": _FLAGS},
        **{"src_port": "sp", "dst_port": "dp", "src4_addr": "sa", "dst4_addr": "da"},
    )


def _goflow2(records: pl.DataFrame) -> pl.DataFrame:
    return records.select(
        *("bytes", "packets", pl.col("proto").str.to_uppercase()),
        **{"sequence_num": "index", "sampling_rate": 1, "sampler_address": pl.lit("192.0.2.1")},
        time_flow_start_ns=(_START * 1e9).cast(pl.Int64),
        time_flow_end_ns=((_START + _DURATION) * 1e9).cast(pl.Int64),
        **{"src_addr": "sa", "dst_addr": "da", "src_port": "sp", "dst_port": "dp", "tcp_flags": 27},
    )


def _nprobe(flows: pl.DataFrame) -> pl.DataFrame:
    return flows.select(
        FLOW_START_MILLISECONDS=(_START * 1e3).cast(pl.Int64),
        FLOW_END_MILLISECONDS=((_START + _DURATION) * 1e3).cast(pl.Int64),
        **{"IPV4_SRC_ADDR": "id.orig_h", "L4_SRC_PORT": "id.orig_p", "PROTOCOL": _NUMBER},
        **{"IPV4_DST_ADDR": "id.resp_h", "L4_DST_PORT": "id.resp_p"},
        **{"IN_BYTES": "orig_ip_bytes", "IN_PKTS": "orig_pkts"},
        **{"OUT_BYTES": "resp_ip_bytes", "OUT_PKTS": "resp_pkts", "Label": "label"},
    )


def _write_array(records: pl.DataFrame, path: Path) -> None:
    text = records.write_ndjson().strip().replace(',"', ',\n\t"').replace("{", "{\n\t")
    path.write_text("[\n" + text.replace("}\n", "},\n").replace("}", "\n}") + "]\n")


def _write_syslog(events: pl.DataFrame, path: Path) -> None:
    prefix = "Jan  1 00:00:00 firewall suricata[411]: "
    path.write_text("".join(prefix + line for line in events.write_ndjson().splitlines(True)))


WRITERS = {
    "ecs.json": lambda flows, path: _ecs(flows).write_ndjson(path),
    "eve.json": lambda flows, path: _eve(flows).write_ndjson(path),
    "eve.syslog": lambda flows, path: _write_syslog(_eve(flows), path),
    "nfdump-old.csv": lambda flows, path: _nfdump_old(_one_way(flows)).write_csv(path),
    "nfdump.csv": lambda flows, path: _nfdump(_one_way(flows)).write_csv(path),
    "nfdump.json": lambda flows, path: _write_array(_nfdump_json(_one_way(flows)), path),
    "goflow2.json": lambda flows, path: _goflow2(_one_way(flows)).write_ndjson(path),
    "nprobe.csv": lambda flows, path: _nprobe(flows).write_csv(path),
}
