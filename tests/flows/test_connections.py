"""The canonical columns, from every kind of source."""

import json
from datetime import UTC, datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sensors import ICMP, ICMP6, SENSORS, UDP, Connection, through_nfdump, write_capture

from qaeguard.errors import InputError
from qaeguard.flows import community_id, read
from qaeguard.flows.schema.connections import SCHEMA

T = 1_700_000_000.25
TRAFFIC = [
    Connection(T, "10.0.0.9", "10.0.0.2", 40_000, 443, sent=3000),
    Connection(T + 1, "10.0.0.1", "192.0.2.2", 40_001, 53, UDP),
    Connection(T + 2, "10.0.0.7", "10.0.0.2", 40_002, 23, received=None, duration=0),
    Connection(T + 3, "10.0.0.9", "10.0.0.3", proto=ICMP),
    Connection(T + 4, "10.0.0.9", "10.0.0.4", proto=ICMP, icmp=(3, 1), received=None, duration=0),
    Connection(T + 5, "fd00::9", "fd00::1", proto=ICMP6, icmp=(128, 0)),
    Connection(T + 6, "fd00::9", "fd00::1", 40_003, 8883, duration=200),
    Connection(T + 7, "fd00::9", "fd00::2", proto=ICMP6, icmp=(1, 4), received=None, duration=0),
    Connection(T + 8, "10.0.0.9", "10.0.0.4", 50_000, 5683, UDP, sent=5000, received=20),
]


def canonical(connection):
    sizes = [[len(p) for _, way, p in connection.packets() if way == w] for w in (True, False)]
    is_icmp = connection.proto in (ICMP, ICMP6)
    return (
        *(connection.time, connection.duration, connection.src_ip, connection.dest_ip),
        *((None, None) if is_icmp else (connection.src_port, connection.dest_port)),
        connection.proto,
        *(connection.icmp if is_icmp else (None, None)),
        *map(len, sizes),
        *map(sum, sizes),
    )


@pytest.mark.parametrize("sensor", [*SENSORS, "netflow as csv"])
def test_one_capture_gives_the_same_connections_through_every_sensor(sensor, tmp_path, load):
    capture = write_capture(TRAFFIC, tmp_path / "traffic.pcap")
    file = SENSORS[sensor](capture) if sensor in SENSORS else through_nfdump(capture, "csv")
    expected = pl.DataFrame(list(map(canonical, TRAFFIC)), SCHEMA, orient="row")
    found = load(file, features=False).connections.sort("time")
    timing = ["time", "duration"]
    assert_frame_equal(found.drop(timing), expected.drop(timing), check_exact=True)
    # nfdump's older CSV has whole seconds.
    tolerance = 0.002 if sensor in SENSORS else 1
    assert_frame_equal(found[timing], expected[timing], rel_tol=0, abs_tol=tolerance)


def test_zeek_gives_its_ip_bytes(save, zeek, traffic):
    connections = read(save(zeek)).connections
    assert connections.schema == SCHEMA
    ours = connections.select("time", "src_ip", "dest_ip", "src_packets", "dest_bytes")
    assert (
        ours.rows()
        == traffic.select("ts", "id.orig_h", "id.resp_h", "orig_pkts", "resp_ip_bytes").rows()
    )


def test_without_features_sensors_may_be_mixed(save, load, zeek):
    table = save(f"ts,src,dst,dport\n{T},10.0.0.1,10.0.0.2,80\n")
    flows = load(save(zeek, "conn.log"), table, features=False, labelled=False)
    assert (flows.features.width, flows.connections.height, flows.lacking) == (0, 61, None)
    assert flows.take([60]).connections.select("time", "dest_port").rows() == [(T, 80)]


def test_zeek_rows_of_other_protocols_without_a_header(save):
    row = "{}\tC1\t{}\t{}\t{}\t{}\t{}\t-\t1\t0\t0\tOTH\tF\tT\t0\t-\t4\t160\t0\t0\t-\t{}\n"
    rows = [
        ("10.0.0.1", 0, "224.0.0.22", 0, "unknown_transport", 2),
        ("fd00::1", 135, "fd00::2", 136, "icmp", 58),
        ("10.0.0.1", 3, "10.0.0.2", 13, "icmp", 1),
    ]
    flows = read(save("".join(row.format(T, *fields) for fields in rows)))
    found = flows.connections.select("proto", "dest_port", "icmp_type", "icmp_code").rows()
    assert found == [(2, None, None, None), (58, None, 135, 0), (1, None, 3, 13)]
    assert flows.identity["proto"][0] == "igmp"
    as_zeek = community_id("icmp", "fd00::1", "fd00::2", 135, 136)
    assert community_id(58, "fd00::1", "fd00::2", 135, 0) == as_zeek


EVE = {
    "timestamp": "2023-11-14T22:14:00.000000+0000",
    **{"flow_id": 1, "event_type": "flow", "src_ip": "10.0.0.1", "dest_ip": "10.0.0.2"},
    **{"proto": "ICMP", "icmp_type": 8, "icmp_code": 0},
    "flow": {
        **{"pkts_toserver": 2, "pkts_toclient": 1, "bytes_toserver": 196, "bytes_toclient": 98},
        **{"start": "2023-11-14T22:13:20.250000+0000", "end": "2023-11-14T22:13:21.250000+0000"},
    },
}


@pytest.mark.parametrize(
    "prefix",
    [
        "",
        "Nov 14 22:13:20 fw suricata[411]: ",
        '<174>1 2023-11-14T22:13:20+00:00 fw suricata 411 - [meta sequenceId="7"] ',
        "2023-11-14T22:13:20.1+00:00 fw suricata: @cee: ",
    ],
)
def test_eve_with_or_without_a_syslog_prefix(prefix, save, load):
    other = "Nov 14 22:13:19 fw cron[7]: job {daily} ran, well\n" if prefix else "\n"
    event = f"{prefix}{json.dumps(EVE)}\n"
    flows = load(save(other + event + event[:-30] + "\n" + event))
    expected = (T, 1, "10.0.0.1", "10.0.0.2", None, None, 1, 8, 0, 2, 1, 168, 84)
    assert (flows.sensor, flows.connections.rows()) == ("suricata", [expected] * 2)
    assert flows.identity["line"].to_list() == [2, 4]
    assert (flows.tally.skipped, flows.tally.damage[0].line) == (bool(prefix), 3)


SHARED = {"id.orig_h": "source.ip", "id.orig_p": "source.port", "id.resp_h": "destination.ip"}
SHARED |= {"id.resp_p": "destination.port", "proto": "network.transport"}
SHARED |= {"service": "network.protocol", "duration": "event.duration"}
FILEBEAT = SHARED | {
    **{"uid": "zeek.session_id", "conn_state": "zeek.connection.state"},
    **{"history": "zeek.connection.history", "missed_bytes": "zeek.connection.missed_bytes"},
    **{"orig_pkts": "source.packets", "orig_ip_bytes": "source.bytes"},
    **{"resp_pkts": "destination.packets", "resp_ip_bytes": "destination.bytes"},
}
SECURITY_ONION = SHARED | {
    **{"uid": "log.id.uid", "conn_state": "connection.state", "history": "connection.history"},
    **{"missed_bytes": "connection.bytes.missed", "orig_bytes": "client.bytes"},
    **{"orig_pkts": "client.packets", "orig_ip_bytes": "client.ip_bytes"},
    **{"resp_bytes": "server.bytes", "resp_pkts": "server.packets"},
    "resp_ip_bytes": "server.ip_bytes",
}


@pytest.mark.parametrize(("names", "unit"), [(FILEBEAT, 1e9), (SECURITY_ONION, 1)])
@pytest.mark.parametrize("nested", [True, False])
def test_zeek_renamed_to_ecs(names, unit, nested, save, traffic, zeek):
    lines = []
    for row in traffic.with_columns(pl.col("duration") * unit).iter_rows(named=True):
        event = {"@timestamp": datetime.fromtimestamp(row["ts"], UTC).isoformat()}
        for old, new in names.items():
            *path, last = new.split(".") if nested else [new]
            inner = event
            for step in path:
                inner = inner.setdefault(step, {})
            inner |= {} if row[old] is None else {last: row[old]}
        lines.append(json.dumps(event) + "\n")
    flows, clean = read(save("".join(lines))), read(save(zeek))
    assert flows.sensor == "zeek"
    assert flows.features.width == (11 if names is FILEBEAT else 13)
    assert_frame_equal(flows.features, clean.features.select(flows.features.columns))
    assert_frame_equal(flows.connections, clean.connections, rel_tol=0, abs_tol=1e-5)


def test_argus_with_times_of_day_an_echo_and_a_named_port(save, load):
    header = "StartTime,Proto,SrcAddr,Sport,DstAddr,Dport,TotPkts,TotBytes,SrcBytes\n"
    rows = "22:13:20.000000,icmp,10.0.0.1,0x0008,10.0.0.2,0x3ec5,1,42,42\n"
    flows = load(save(header + rows + "22:13:21.000000,udp,10.0.0.1,5,10.0.0.2,domain,2,200,100\n"))
    assert "ra -u" in flows.lacking
    assert flows.tally.notes == (flows.lacking,)
    found = flows.connections.select("dest_port", "icmp_type", "icmp_code", "src_bytes")
    assert found.rows() == [(None, 8, 0, 28), (53, None, None, 86)]
    assert flows.identity.select("src_port", "dest_port").row(0) == (8, 0)


def test_a_tables_columns_are_recognised_or_named(save, load):
    rows = "2023-11-14 22:13:20.25,10.0.0.1,5,10.0.0.2,80,TCP,7\n"
    usual = load(save(f"Timestamp,Source IP,sport,dst_addr,Dst Port,Protocol,bytes_sent\n{rows}"))
    assert usual.connections.row(0) == (
        T,
        None,
        "10.0.0.1",
        "10.0.0.2",
        5,
        80,
        6,
        *[None] * 4,
        7,
        None,
    )
    path = save(f"quand,de,p1,vers,p2,proto,bytes_sent\n{rows}")
    assert "--source-column, --destination-column" in load(path).lacking
    named = {"source_column": "de", "destination_column": "vers", "time_column": "quand"}
    flows = load(path, source_port_column="p1", destination_port_column="p2", **named)
    assert_frame_equal(flows.connections, usual.connections)
    assert flows.features.columns == ["p2", "proto", "bytes_sent"]
    with pytest.raises(InputError, match="no column 'when'"):
        load(path, time_column="when")


def test_a_table_without_times_or_addresses_says_so(save):
    flows = read(save("size,kind\n1,a\n"))
    assert flows.connections is None
    assert "has no times, source addresses or destination addresses" in flows.lacking
