import json

import pytest
from polars.testing import assert_frame_equal

from qaeguard.flows import community_id, read
from qaeguard.flows.schema.sensors.argus import BOT_IOT_COLUMNS

KDD_ROW = "0,tcp,http,SF," + "1," * 37
ARGUS_ROW = (
    "{n},1700000000.5, e s ,{proto},192.0.2.1,{port},192.0.2.2,{port},4,600,CON,1700000001.5,7,1.0,"
    "0.1,0.1,,,0.2,0.0,0.2,,,,,2,2,200,400,3.0,1.0,1.0,1,DoS,UDP\n"
)


def argus(*ports, proto="udp"):
    return "".join(ARGUS_ROW.format(n=n, port=port, proto=proto) for n, port in enumerate(ports))


def test_kdd99_and_nsl_kdd_are_one_sensor(save):
    old = read(save(f"{KDD_ROW}normal.\n{KDD_ROW}smurf.\n"))
    new = read(save(f"{KDD_ROW}normal,21\n{KDD_ROW}smurf,3\n"))
    assert_frame_equal(old.features, new.features)
    for flows in (old, new):
        assert (flows.sensor, flows.features.width) == ("kdd", 41)
        assert (flows.labels.tolist(), flows.families.to_list()) == ([0, 1], [None, "smurf"])


def test_a_hex_port_after_thousands_of_decimal_ones(save):
    flows = read(save(argus(*[53] * 5000, "0x0303", "80.0", "") + argus(0, proto="man")))
    assert flows.features["dest_port"].to_list()[-4:] == [53, 771, 80, None]
    assert flows.identity["src_port"].to_list()[-4:] == [53, 771, 80, None]
    assert (flows.sensor, flows.tally.skipped, flows.families[0]) == ("argus", 1, "DoS")


def test_bot_iot_with_semicolons_and_quotes_is_the_same(save):
    lines = [",".join(BOT_IOT_COLUMNS) + " ", *argus(53, 80).splitlines()]
    quoted = "".join('"' + line.replace(",", '";"') + '"\n' for line in lines)
    assert_frame_equal(read(save(quoted)).features, read(save(argus(53, 80))).features)


def test_bot_iot_ten_best(save):
    flows = read(
        save(
            "pkSeqID,proto,saddr,sport,daddr,dport,seq,stddev,N_IN_Conn_P_SrcIP,min,state_number,"
            "mean,N_IN_Conn_P_DstIP,drate,srate,max,attack,category,subcategory\n"
            "1,udp,192.0.2.1,5,192.0.2.2,80,9,0.1,100,0.0,4,0.1,90,0.0,0.5,0.2,0,Normal,Normal\n"
        )
    )
    assert (flows.sensor, flows.features.width, flows.labels.tolist()) == ("argus", 11, [0])
    assert flows.features["n_in_conn_p_srcip"].to_list() == [100]


def test_suricata_flows_among_other_events(save):
    counts = {"pkts_toserver": 3, "bytes_toserver": 180, "start": "2025-01-01T01:00:00.25+0100"}
    alert = {"timestamp": counts["start"], "flow_id": 2**60 + 1, "event_type": "alert"}
    alert |= {"proto": "TCP", "dest_port": 23, "flow": counts}
    flow = alert | {"event_type": "flow", "flow": counts | {"end": "2025-01-01T00:00:01.0+0000"}}
    flows = read(save("".join(json.dumps(event) + "\n" for event in [alert] * 300 + [flow])))
    assert (flows.sensor, flows.tally.skipped) == ("suricata", 300)
    assert flows.features.select("proto", "duration", "pkts_toserver").rows() == [("tcp", 0.75, 3)]
    assert flows.identity.row(0)[1:4] == (301, 1735689600.25, str(2**60 + 1))


def test_cicflowmeter_with_its_flaws(save):
    header = b" Dst Port, Timestamp, Flow Duration,Flow Bytes/s, Flow IAT Mean, Flow IAT Std,"
    header += b"Fwd IAT Mean, Fwd Header Length, Fwd Header Length, Label\r\n"
    row = b"80,02/03/2018 08:47:38,1,%s,1,1,1,20,20,%s\r\n"
    rows = row % (b"Infinity", b"BENIGN") + header + row % (b"1.6e9", b"Web Attack \x96 XSS")
    flows = read(save(header + rows))
    assert (flows.sensor, flows.features.width) == ("cicflowmeter", 7)
    assert flows.features["flow_bytes_s"].to_list() == [None, 1.6e9]
    assert flows.families.to_list() == [None, "Web Attack - XSS"]
    assert flows.identity.row(1)[1:] == (4, 1519980458.0, 80)


@pytest.mark.parametrize(
    ("name", "sensor", "rows"),
    [
        ("bot-iot/t*.csv.gz", "argus", 35_890),
        ("iot23/t*.csv.gz", "zeek", 89_927),
        ("iot23/logs", "zeek", 452 + 3209 + 3286 + 23_145),
        ("kdd99/kddcup.data_10_percent.gz", "kdd", 494_021),
        ("kdd99/corrected.gz", "kdd", 311_029),
        ("kdd99/distinct-*", "kdd", 145_586),
        ("nsl-kdd", "kdd", 125_973 + 2 * 22_544),
        ("logs/cicids2017-head.csv.gz", "cicflowmeter", 9998),
        ("logs/suricata.eve.json", "suricata", 1473),
        ("logs/zeek-*", "zeek", 1357 + 50),
        ("logs/http*", "nfstream", 3 + 1),
    ],
)
def test_real_files_are_read_whole(name, sensor, rows, data):
    if sensor == "nfstream":
        pytest.importorskip("nfstream")
    flows = read(data / name)
    assert (flows.sensor, len(flows), flows.tally.rejected) == (sensor, rows, 0)


def test_community_ids_match_the_official_vectors(data):
    vectors = json.loads((data / "spec" / "community-id-vectors.json").read_text())
    ids = [
        community_id(v["proto"], v["saddr"], v["daddr"], v["sport"], v["dport"]) for v in vectors
    ]
    assert ids == [vector["communityid"] for vector in vectors]


def test_a_community_id_is_the_same_both_ways_and_absent_without_a_flow():
    one, two = "192.0.2.1", "192.0.2.2"
    assert community_id("TCP", one, two, 1, 2) == community_id(6, two, one, 2, 1) is not None
    assert community_id("tcp", one, two) is None
    assert community_id("tcp", "a host", two, 1, 2) is None
