"""Guesses about columns and labels, and the choices that overrule them."""

import io
import json
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from qaeguard.choices import Choices
from qaeguard.errors import InputError
from qaeguard.flows import read
from qaeguard.flows.formats import sample, sniff
from qaeguard.flows.io import sources, survey
from qaeguard.jobs.inputs import Inputs, as_read

N = 200
RANDOM = np.random.default_rng(0)
SIZES = RANDOM.integers(40, 1500, N)
ATTACK = np.arange(N) % 3 == 0


def table(**columns):
    return pl.DataFrame({"size": SIZES, **columns, "label": ATTACK.astype(int)}, strict=False)


@pytest.fixture
def short_sample(monkeypatch):
    """Make the first guess on a few rows, and cut a small file into several chunks."""
    for module in (sample, sniff):
        monkeypatch.setattr(module, "SAMPLE_BYTES", 400)
    monkeypatch.setattr(sniff, "HEAD_LINES", 10)
    monkeypatch.setattr(sources, "BLOCK", 2500)


LATE = {
    "rtt": [None] * 150 + [str(size / 7) for size in SIZES[150:]],
    "method": ["0"] * 190 + ["GET"] * 10,
    "level": [str(n) for n in range(100)] + ["3"] * 100,
    "peer": [None] * 150 + ["192.0.2.1"] * 50,
}


@pytest.mark.parametrize("way", ["csv", "json", "pipe", "too large to keep", "two files"])
def test_a_type_comes_from_all_the_rows(way, save, load, short_sample, monkeypatch):
    late = table(**LATE)
    paths = [save(late.write_csv())]
    if way == "json":
        rows = ({k: v for k, v in row.items() if v is not None} for row in late.to_dicts())
        paths = [save("".join(json.dumps(row) + "\n" for row in rows))]
    elif way == "pipe":
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(paths[0].read_bytes())))
        paths = ["-"]
    elif way == "two files":
        paths = [save(late[:100].write_csv(), "1.csv"), save(late[100:].write_csv(), "2.csv")]
    else:
        monkeypatch.setattr(survey, "MAX_KEPT", 0 if way != "csv" else survey.MAX_KEPT)
    flows = load(*paths)
    expected = late.select(pl.col("size", "rtt", "level").cast(pl.Float64), "method")
    assert_frame_equal(flows.features, expected, check_column_order=False)
    assert flows.left_out["peer"] == "an address"


def test_a_model_finds_a_json_key_that_comes_late(save, load, short_sample):
    path = save('{"a":1}\n' * 200 + '{"a":1,"tcp":{"rtt":3}}\n')
    assert load(path, expect=("table", {"tcp.rtt": "number"})).features["tcp.rtt"][-1] == 3
    with pytest.raises(InputError, match="lacks the column 'ttl'"):
        load(path, expect=("table", {"ttl": "number"}))


def test_a_measurement_with_many_words_is_a_category_unless_they_mean_missing(save, load):
    path = save(table(rtt=["timeout"] * 9 + [str(size / 7) for size in SIZES[9:]]).write_csv())
    flows = load(path)
    assert (len(flows), flows.features["rtt"].dtype) == (N, pl.String)
    assert "--missing" in flows.tally.notes[0]
    assert load(path, missing="Timeout").features["rtt"].null_count() == 9


def test_one_stray_word_costs_neither_its_row_nor_the_column(save):
    inputs = Inputs([save(table(rtt=["oops", *(str(size / 7) for size in SIZES[1:])]).write_csv())])
    (flows,) = inputs.map(as_read, labelled=True)
    assert (len(flows), flows.features["rtt"].dtype) == (N, pl.Float64)
    assert inputs.choices.missing == ("oops",)


def test_real_features_are_not_taken_for_labels_or_times(save):
    real = {
        "qos": RANDOM.choice(["low", "normal", "high"], N),
        "type": np.where(ATTACK, "CON", RANDOM.choice(["NON", "ACK"], N)),
        "category": RANDOM.choice(["camera", "plug"], N),
        "fw": RANDOM.choice(["1.3.11", "1.2.10"], N),
        "duration_ns": RANDOM.integers(10**9, 2 * 10**9, N),
        "total_bytes": SIZES.cumsum(),
        **{axis: RANDOM.random(N) for axis in "xy"},
        "id.resp_p": RANDOM.choice([53, 80], N),
    }
    flows = read(save(table(**real, **{"id.orig_p": SIZES}).write_csv()))
    assert flows.features.columns == ["size", *real]


@pytest.mark.parametrize("name", ["Source", "talker"])
def test_addresses_mixed_with_names_are_left_out(name, save):
    mixed = RANDOM.choice(["Broadcast", "printer.local", "Acme_1a:2b:3c", "192.0.2.7"], N)
    assert read(save(table(**{name: mixed}).write_csv())).left_out[name] == "an address"


@pytest.mark.parametrize(
    ("name", "benign"),
    [
        ("Attack Name", "-"),
        ("threat", "clean"),
        ("kind", "Normal"),
        ("what", None),
        ("note", "usual"),
    ],
)
def test_a_further_column_that_names_the_attack_gives_the_families(name, benign, save):
    named = [
        ["PortScan", "Okiru"][row % 2] if attack else None for row, attack in enumerate(ATTACK)
    ]
    flows = read(save(table(**{name: [family or benign for family in named]}).write_csv()))
    assert (flows.features.columns, flows.families.to_list()) == (["size"], named)


def test_any_column_can_be_used_dropped_or_retyped(save, load, zeek):
    path = save(table(port=SIZES % 3, device_id=SIZES % 2, ttl=SIZES).write_csv())
    flows = load(path, use="device_id", drop="TTL", as_category="port")
    assert flows.features.schema == {"size": pl.Float64, "port": pl.String, "device_id": pl.Float64}
    assert flows.left_out["ttl"] == "dropped"
    features = load(save(zeek), use=["id.orig_p", "id.resp_h"], drop="id.resp_p").features
    assert features.dtypes[-2:] == [pl.Float64, pl.String]
    assert (features.columns[0], *features.columns[-2:]) == ("proto", "src_port", "dest_ip")
    with pytest.raises(InputError, match="no column 'tll'; it has 'ts'"):
        load(save(zeek), drop="tll")


def test_several_labels_can_mean_benign(save):
    path = save("size,Attack_type\n1,Bulb\n2,Publish\n3,Scan\n")
    assert read(path, benign=["bulb", "Publish"]).labels.tolist() == [0, 0, 1]
    inputs = Inputs([path])
    list(inputs.map(as_read, labelled=True))
    with pytest.raises(InputError, match=r"'Bulb', 'Publish', 'Scan'.*--benign"):
        inputs.check_benign()


def test_an_unknown_word_beside_attack_is_refused_with_the_labels(save):
    with pytest.raises(InputError, match=r"'Attack', 'Safe'.*--benign"):
        read(save("size,label\n1,Attack\n2,Safe\n"))


@pytest.mark.parametrize("placeholder", ["NeedManualLabel", "No Label"])
def test_a_placeholder_is_no_label(placeholder, save, load, short_sample):
    rows = (
        "Flow Duration,Flow IAT Mean,Flow IAT Std,Fwd IAT Mean,Label\n"
        + f"1,1,1,1,{placeholder}\n" * 50
    )
    flows = load(save(rows))
    assert (len(flows), flows.labels, flows.features.width) == (50, None, 4)
    assert load(save(rows + "1,1,1,1,DDoS\n")).labels.tolist() == [1]


def test_iot23s_three_cells_in_a_column_named_label(save, traffic):
    joined = pl.format("-   {}   {}", "label", pl.col("detailed-label").fill_null("-"))
    copy = traffic.with_columns(label=joined).drop("tunnel_parents", "detailed-label")
    flows = read(save(copy.write_csv()))
    assert flows.labels.tolist() == (traffic["label"] == "Malicious").to_list()
    assert flows.families.to_list() == traffic["detailed-label"].to_list()


@pytest.mark.parametrize("form", ["csv", "ndjson"])
def test_zeeks_columns_renamed_or_one_hot_are_all_features(form, save, traffic):
    edited = traffic.rename({"proto": "protocol"}).to_dummies("conn_state")
    edited = edited.with_columns(conn_state_SH=0, history_d=0, history_D=1)
    flows = read(save(getattr(edited, f"write_{form}")()))
    assert flows.features.width == 11 + edited.width - traffic.width + 2
    assert flows.features["protocol"].to_list() == traffic["proto"].to_list()
    assert flows.connections["proto"].null_count() == 0


def test_a_connections_services_have_one_order_except_for_an_older_model(save, load, traffic):
    path = save(traffic[:2].with_columns(service=pl.Series(["ssl,quic", "quic,ssl"])).write_csv())
    assert load(path).features["service"].to_list() == ["quic,ssl"] * 2
    assert load(path, legacy=True).features["service"].to_list() == ["ssl,quic", "quic,ssl"]


def test_numbers_as_nfdump_shortens_them(save):
    flows = read(save("bytes,band\n2.8 M,5G\n  1.5 G,2.4G\n70,5G\n"))
    assert flows.features.rows() == [(2.8e6, "5G"), (1.5e9, "2.4G"), (70, "5G")]


@pytest.mark.parametrize(
    ("above", "below"),
    [
        (",bytes,,\n", ""),
        ("-,[B],-,-\n", "Total,9000,,\n"),
        ("", ",9000,,\n"),
        ("", ",9000,Grand total:,\nAverage,300,,\n"),
        ("", "TOTAL,9000,,\ncam,1,tcp,0\n"),
    ],
)
def test_a_row_of_units_or_totals_is_no_flow(above, below, save, load):
    rows = "".join(f"cam,{size},tcp,0\n" for size in SIZES[:30])
    flows = load(save(f"device,size,proto,label\n{above}{rows}{below}"), labelled=False)
    flow_rows = 30 + below.count("cam")
    assert (len(flows), flows.features["size"].dtype) == (flow_rows, pl.Float64)
    assert flows.tally.skipped == (above + rows + below).count("\n") - flow_rows


def test_a_last_row_with_the_category_average_is_a_flow(save):
    assert len(read(save("signal,size\n" + "weak,1\n" * 30 + "average,2\n"))) == 31


def test_text_in_another_encoding_is_refused_until_it_is_named(save, load):
    text = "device,size\nCaméra,1\nCamèra,2\n"
    path = save(text.encode("cp1252"))
    with pytest.raises(InputError, match=r"line 2: 'device' is not UTF-8.*--text-encoding.*cp1252"):
        load(path)
    with pytest.raises(InputError, match="the header of"):
        load(save("durée,size\n1,1\n".encode("cp1252"), "header.csv"))
    remembered = Choices(text_encoding="cp1252")
    for flows in (
        load(path, text_encoding="cp1252"),
        load(save(text, "8.csv"), remembered=remembered),
    ):
        assert flows.features["device"].to_list() == ["Caméra", "Camèra"]
    assert load(path, legacy=True).features["device"].to_list() == ["Cam\ufffdra"] * 2


def test_choices_survive_json_and_are_checked():
    choices = Choices(benign=[0, "Safe"], drop="a", sampling_rate=5)
    assert Choices.from_json(json.loads(json.dumps(choices.to_json()))) == choices
    assert Choices(drop="b").over(choices) == Choices(
        benign=["0", "Safe"], drop="b", sampling_rate=5
    )
    for wrong in ({"text_encoding": "hex"}, {"date_order": "ymd"}, {"sampling_rate": 0}, {"x": 1}):
        with pytest.raises(InputError):
            Choices.from_json(wrong)
