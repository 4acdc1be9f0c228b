"""NetFlow from each collector, and the joining of its records into connections."""

import json
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pytest
from polars.testing import assert_frame_equal

from qaeguard.choices import Choices
from qaeguard.errors import InputError
from qaeguard.flows import ReadOptions, Splitter, concat, read
from qaeguard.flows.io import pairing

T = 1_700_000_000
HOST, SERVER = "10.0.0.9", "192.0.2.1"
FIN, SYN, ACK = 1, 2, 16
WHOLE = SYN | ACK | FIN


class Record(NamedTuple):
    start: float
    duration: float
    src: str
    sport: int
    dst: str
    dport: int
    proto: int = 6
    packets: int = 1
    size: int = 100
    flags: int = WHOLE

    def reply(self, **changes):
        turned = self._replace(src=self.dst, sport=self.dport, dst=self.src, dport=self.sport)
        return turned._replace(**changes)


def clock(seconds, gap=" "):
    return datetime.fromtimestamp(T + seconds, UTC).isoformat(gap, "milliseconds")[:-6]


def letters(flags):
    return "".join(c if flags & 128 >> bit else "." for bit, c in enumerate("CEUAPRSF"))


def old_csv(records):
    names = {1: "ICMP", 6: "TCP", 17: "UDP"}
    rows = (
        f"{clock(r.start)[:19]},{clock(r.start + r.duration)[:19]},{r.duration:.3f},{r.src},"
        f"{r.dst},{r.sport},{r.dport},{names[r.proto]},{letters(r.flags)},{r.packets},{r.size},0,0,1\n"
        for r in records
    )
    summary = "Summary\nflows,bytes,packets,avg_bps,avg_pps,avg_bpp\n9,9,9,9,9,9\n"
    return "ts,te,td,sa,da,sp,dp,pr,flg,ipkt,ibyt,opkt,obyt,exid\n" + "".join(rows) + summary


def new_csv(records):
    header = "firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets,bytes,flows\n"
    return header + "".join(
        f"{clock(r.start)},{r.duration:.3f},{r.proto},{r.src},{r.sport},{r.dst},"
        f"{f'{r.dport >> 8}.{r.dport & 255}' if r.proto == 1 else r.dport},{r.packets},{r.size},1\n"
        for r in records
    )


def nfdump_json(records):
    def text(r):
        version = 6 if ":" in r.src else 4
        fields = {"type": "FLOW", "export_sysid": 1, "first": clock(r.start, "T")}
        fields |= {"last": clock(r.start + r.duration, "T"), "in_packets": r.packets}
        fields |= {"in_bytes": r.size, "proto": r.proto, "label": "<none>"}
        fields |= {f"src{version}_addr": r.src, f"dst{version}_addr": r.dst}
        if r.proto == 1:
            fields |= {"icmp_type": r.dport >> 8, "icmp_code": r.dport & 255}
        else:
            fields |= {"tcp_flags": letters(r.flags), "src_port": r.sport, "dst_port": r.dport}
        return json.dumps(fields, indent="\t")

    return "[\n" + ",\n".join(map(text, records)) + "]\n"


def goflow2(records, rate=0):
    def fields(number, r):
        kind, code = divmod(r.dport, 256) if r.proto == 1 else (0, 0)
        return {
            **{"type": "IPFIX", "sequence_num": number, "sampling_rate": rate},
            "time_flow_start_ns": round((T + r.start) * 1e3) * 10**6,
            "time_flow_end_ns": round((T + r.start + r.duration) * 1e3) * 10**6,
            **{"bytes": r.size, "packets": r.packets, "src_addr": r.src, "dst_addr": r.dst},
            **{"proto": {1: "ICMP", 6: "TCP", 17: "UDP"}[r.proto], "tcp_flags": r.flags},
            **{"src_port": r.sport, "dst_port": r.dport * (r.proto != 1)},
            **{"icmp_type": kind, "icmp_code": code, "as_path": []},
        }

    return "".join(json.dumps(fields(*numbered)) + "\n" for numbered in enumerate(records))


def nprobe(records):
    header = "IPV4_SRC_ADDR|IPV4_DST_ADDR|IPV6_SRC_ADDR|IPV6_DST_ADDR|L4_SRC_PORT|L4_DST_PORT"
    header += "|PROTOCOL|IN_PKTS|IN_BYTES|FIRST_SWITCHED|LAST_SWITCHED|TCP_FLAGS|ICMP_TYPE\n"
    return header + "".join(
        (f"0.0.0.0|0.0.0.0|{r.src}|{r.dst}" if ":" in r.src else f"{r.src}|{r.dst}|::|::")
        + f"|{r.sport}|{r.dport * (r.proto != 1)}|{r.proto}|{r.packets}|{r.size}|{T + r.start}"
        f"|{T + r.start + r.duration}|{r.flags}|{r.dport * (r.proto == 1)}\n"
        for r in records
    )


WEB = Record(0, 2, HOST, 40_000, SERVER, 443, packets=7, size=900)
LONG = Record(3, 300, "fd00::9", 40_001, "fd00::1", 8883, flags=SYN | ACK)
PING = Record(4, 0, HOST, 0, SERVER, 8 << 8, proto=1, flags=0)
RECORDS = [
    WEB.reply(packets=5, size=4000),  # The reply comes first, with the same start.
    WEB,
    PING.reply(sport=0, dport=0),
    PING,
    Record(5, 0, HOST, 0, SERVER, 3 << 8 | 13, proto=1, flags=0),
    Record(6, 0, SERVER, 53, HOST, 40_002, proto=17, flags=0),  # A reply whose request was missed.
    Record(7, 0, HOST, 23, SERVER, 40_003, proto=6, flags=SYN).reply(),
    LONG,
    LONG.reply(),
    LONG._replace(start=310, duration=50, flags=ACK | FIN),
]
CONNECTIONS = [
    (T + 0, 2, HOST, SERVER, 40_000, 443, 6, None, None, 7, 5, 900, 4000),
    (T + 3, 357, "fd00::9", "fd00::1", 40_001, 8883, 6, None, None, 2, 1, 200, 100),
    (T + 4, 0, HOST, SERVER, None, None, 1, 8, 0, 1, 1, 100, 100),
    (T + 5, 0, HOST, SERVER, None, None, 1, 3, 13, 1, 0, 100, 0),
    (T + 6, 0, HOST, SERVER, 40_002, 53, 17, None, None, 0, 1, 0, 100),
    (T + 7, 0, SERVER, HOST, 40_003, 23, 6, None, None, 1, 0, 100, 0),
]


@pytest.mark.parametrize("collector", [old_csv, new_csv, nfdump_json, goflow2, nprobe])
def test_every_collector_gives_the_same_connections_and_features(collector, save):
    flows = read(save(collector(RECORDS)))
    assert flows.connections.sort("time").rows() == CONNECTIONS
    assert (flows.sensor, flows.labels, flows.lacking) == ("netflow", None, None)
    assert (flows.tally.kept, flows.tally.joined, flows.tally.rejected) == (6, 4, 0)
    assert (443, "tcp", 2, 7, 5, 900, 4000) in flows.features.rows()
    assert flows.identity.filter(dest_port=443).row(0)[2:] == (T, HOST, 40_000, SERVER, 443, "tcp")


def test_records_are_joined_across_files(save):
    flows = read(save(old_csv([WEB]), "1.csv"), save(goflow2([WEB.reply()]), "2.json"))
    assert flows.connections.select("src_packets", "dest_packets").rows() == [(7, 7)]


def test_endpoints_that_are_used_again_make_a_new_connection(save):
    dns = Record(0, 0, HOST, 5353, SERVER, 53, proto=17, flags=0)
    records = [WEB, dns, WEB._replace(start=20), dns._replace(start=30), dns._replace(start=200)]
    flows = read(save(old_csv(records))).connections.sort("proto", "time")
    assert flows.select("proto", "src_packets").rows() == [(6, 7), (6, 7), (17, 2), (17, 1)]


def test_a_syn_from_a_low_port_opens_its_connection(save):
    scan = Record(0, 0, SERVER, 53, HOST, 40_000, flags=SYN)
    flows = read(save(old_csv([scan.reply(flags=ACK | 4), scan])))
    assert flows.connections["src_ip"].to_list() == [SERVER]


@pytest.mark.parametrize(
    ("stated", "options", "packets"),
    [
        (100, {}, 700),
        (0, {"sampling_rate": 10}, 70),
        (100, {"sampling_rate": 10}, 70),
        (100, {"remembered": Choices(sampling_rate=10)}, 700),
    ],
)
def test_a_sampling_rate_scales_the_counts(stated, options, packets, save, load):
    flows = load(save(goflow2([WEB], stated)), **options)
    assert flows.connections["src_packets"][0] == flows.features["src_packets"][0] == packets


@pytest.mark.parametrize("collector", [old_csv, nfdump_json])
@pytest.mark.parametrize("seed", range(2))
def test_the_connections_do_not_depend_on_chunks_or_restarts(collector, seed, monkeypatch):
    monkeypatch.setattr(pairing, "MAX_HELD", 25)
    random, records = np.random.default_rng(seed), []
    for start in random.exponential(8, 150).cumsum().round() + random.integers(0, 200, 150):
        port, duration = random.integers(40_000, 40_006), random.choice([0, 2, 100])
        flags = random.choice([SYN, ACK, WHOLE])
        record = Record(int(start), int(duration), HOST, int(port), SERVER, 80, flags=flags)
        records.append(record.reply() if random.random() < 0.5 else record)
    log = collector(records).encode()

    def read_in(ends):
        state, chunks = None, []
        for end in ends:
            splitter = Splitter("log", ReadOptions(), state)
            chunks += splitter.feed(log[splitter.consumed : end])
            state = json.loads(json.dumps(splitter.state()))
        return concat(chunk.parse() for chunk in chunks + splitter.close())

    whole, parts = read_in([None]), read_in([*sorted(random.integers(0, len(log), 8)), None])
    assert_frame_equal(parts.connections, whole.connections)
    assert_frame_equal(parts.identity, whole.identity)
    assert parts.tally == whole.tally
    assert 20 < len(whole) < 130
    assert whole.connections.select("src_packets", "dest_packets").to_numpy().sum() == 150


def test_a_live_log_gives_a_connection_once_its_clock_has_moved_on():
    splitter = Splitter("log", ReadOptions(features=False))
    later = [WEB._replace(start=100, sport=port) for port in (1025, 1026)]
    counts = [
        sum(len(chunk.parse()) for chunk in splitter.feed(goflow2(records).encode()))
        for records in ([WEB], [WEB.reply()], later)
    ]
    assert counts == [0, 0, 1]
    assert [len(chunk.parse()) for chunk in splitter.flush()] == [2]


def test_a_labelled_data_set_in_nprobes_names_keeps_its_rows_and_measures(save):
    header = "FLOW_START_MILLISECONDS,IPV4_SRC_ADDR,L4_SRC_PORT,IPV4_DST_ADDR,L4_DST_PORT,PROTOCOL,"
    header += "IN_BYTES,IN_PKTS,OUT_BYTES,OUT_PKTS,MIN_TTL,DNS_QUERY_ID,Label,Attack\n"
    row = f"{T}000,{HOST},40000,{SERVER},53,17,60,1,90,1,64,7,"
    flows = read(save(f"{header}{row}0,Benign\n{row}1,DDoS\n"))
    assert flows.features.columns[-2:] == ["dest_bytes", "min_ttl"]
    assert flows.families.to_list() == [None, "DDoS"]
    assert flows.connections.row(0) == (
        T,
        None,
        HOST,
        SERVER,
        40_000,
        53,
        17,
        None,
        None,
        1,
        1,
        60,
        90,
    )


def test_nfdumps_printed_columns_with_labels(save):
    header = "Date first seen,Duration,Proto,Src IP Addr,Src Pt,Dst IP Addr,Dst Pt,Packets,Bytes,"
    rows = f"{clock(0)},1,TCP  ,{HOST},40000,{SERVER},80,9,   2.8 M,normal,---\n"
    rows += f"{clock(0)},1,TCP  ,{SERVER},80,{HOST},40000,9,     100,victim,dos\n"
    flows = read(save(f"{header}class,attackType\n{rows}"))
    assert flows.features.rows() == [(80, "tcp", 1, 9, 9, 2.8e6, 100)]
    assert (flows.labels.tolist(), flows.families.to_list()) == ([1], ["dos"])


def test_a_model_trained_on_netflow_as_a_table_still_gets_its_rows(save, load):
    flows = load(
        save(old_csv([WEB, WEB.reply()])), expect=("table", {"sp": "number", "pr": "category"})
    )
    assert flows.features.rows() == [(40_000, "TCP"), (443, "TCP")]


def test_a_binary_nfcapd_file_gets_the_command_to_run(save):
    with pytest.raises(InputError, match=r"nfdump -r \S+nfcapd.1 -o json"):
        read(save(b"\x0c\xa5\x02\x00" + bytes(60), "nfcapd.1"))
