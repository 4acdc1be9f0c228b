import io
import json
from datetime import UTC, datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from qaeguard.errors import InputError
from qaeguard.flows import read, synthetic_traffic, write_zeek

FEATURES = """dest_port proto service duration orig_bytes resp_bytes conn_state missed_bytes history
    orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes"""


def tsv(frame):
    stream = io.BytesIO()
    write_zeek(frame, stream)
    return stream.getvalue().decode()


def iot23(log, separator="\t"):
    """Join the last three columns with spaces, as the original files do."""
    lines = [line.rsplit(separator, 2) for line in log.splitlines()]
    return "".join(("   " if len(c) == 3 else separator).join(c) + "\n" for c in lines)


def retimed(lines, spell):
    rows = map(json.loads, lines.splitlines())
    return "".join(json.dumps(row | {"ts": spell(row["ts"])}) + "\n" for row in rows)


def test_a_log_gives_back_what_was_written(save, zeek, traffic):
    flows = read(save(zeek))
    expected = traffic.rename({"id.resp_p": "dest_port"}).select(FEATURES.split())
    assert_frame_equal(flows.features, expected.cast({pl.Int64: pl.Float64}))
    assert flows.sensor == "zeek"
    assert flows.labels.tolist() == (traffic["label"] == "Malicious").to_list()
    assert flows.families.to_list() == traffic["detailed-label"].to_list()
    assert flows.identity["line"].to_list() == list(range(9, 69))
    assert flows.identity.row(0)[2:] == traffic.row(0)[:7]
    assert {"ts", "uid", "id.orig_p", "local_orig", "detailed-label"} <= set(flows.left_out)


FORMS = {
    "json": lambda t, z, j: j,
    "json with underscores": lambda t, z, j: j.replace('"id.', '"id_'),
    "json in milliseconds": lambda t, z, j: retimed(j, lambda ts: round(ts * 1000)),
    "json in ISO 8601": lambda t, z, j: retimed(
        j, lambda ts: datetime.fromtimestamp(ts, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    ),
    "csv": lambda t, z, j: t.write_csv(),
    "csv with bars": lambda t, z, j: t.write_csv(separator="|", null_value="-"),
    "csv reordered": lambda t, z, j: t.select(*t.columns[::-1], extra=1).write_csv(),
    "csv with joined labels": lambda t, z, j: iot23(t.write_csv(null_value="-"), ","),
    "label and family in one cell": lambda t, z, j: t.with_columns(
        label=pl.concat_str("label", "detailed-label", separator="   ", ignore_nulls=True),
        **{"detailed-label": None},
    ).write_csv(),
    "iot-23": lambda t, z, j: iot23(z) + "#close\t2025-01-01-00-00-00   Benign   -\n",
    "windows": lambda t, z, j: "\ufeff" + z.replace("\n", "\r\n"),
    "no header": lambda t, z, j: z.split("\n", 8)[-1],
    "no last line break": lambda t, z, j: z.rstrip(),
    "joined logs of two versions": lambda t, z, j: (
        tsv(t[:20].drop("local_resp")) + tsv(t[20:].insert_column(3, pl.lit(6).alias("ip_proto")))
    ),
    "joined csv, reordered": lambda t, z, j: (
        t[:20].write_csv() + t[20:40].write_csv() + t[40:, ::-1].write_csv()
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_log_gives_the_same_flows(form, save, traffic, zeek, zeek_json):
    clean = read(save(zeek, "conn.log"))
    flows = read(save(FORMS[form](traffic, zeek, zeek_json)))
    assert_frame_equal(flows.features, clean.features, check_exact=True)
    assert flows.labels.tolist() == clean.labels.tolist()
    assert flows.families.to_list() == clean.families.to_list()
    own = ("file", "line")
    assert_frame_equal(flows.identity.drop(own), clean.identity.drop(own), rel_tol=0, abs_tol=1e-3)


def test_a_hash_a_quote_and_an_escape_inside_a_field_are_data(save, traffic):
    values = ["a#b", '"x', "\\x2d", "(empty)"]
    flows = read(save(tsv(traffic[:4].with_columns(service=pl.Series(values)))))
    assert flows.features["service"].to_list() == ["a#b", '"x', "-", None]


@pytest.mark.parametrize(
    ("column", "written", "value"),
    [
        ("service", "unheard-of", "unheard-of"),
        ("resp_bytes", "1600000000", 1.6e9),
        ("duration", "Infinity", None),
        ("duration", "NaN", None),
        ("orig_pkts", "0", 0),
    ],
)
def test_an_unusual_value_is_kept_and_changes_no_other_row(column, written, value, save, traffic):
    odd = traffic.with_columns(traffic[column].cast(pl.String).scatter(7, written))
    flows, clean = read(save(tsv(odd))), read(save(tsv(traffic)))
    expected = clean.features.with_columns(clean.features[column].scatter(7, value))
    assert_frame_equal(flows.features, expected)


def test_an_empty_file_a_header_alone_and_one_line(save, load, zeek, zeek_json):
    assert len(read(save(""))) == 0
    assert load(save(""), expect=("zeek", {"proto": "category"})).features.schema == {
        "proto": pl.String
    }
    header = read(save("".join(zeek.splitlines(keepends=True)[:8])))
    assert header.features.shape == (0, 13)
    assert read(save(zeek_json.splitlines()[0])).features.shape == (1, 13)


def test_half_a_json_object_is_reported_once_and_the_rest_is_read(save, zeek_json):
    lines = zeek_json.splitlines(keepends=True)
    lines[4] = lines[4][:50]
    with pytest.warns(UserWarning, match="line 5"):
        flows = read(save("".join(lines)))
    assert [damage.line for damage in flows.tally.damage] == [5]
    assert (len(flows), flows.tally.read, flows.tally.rejected) == (58, 59, 1)


def test_a_label_of_neither_class_is_counted_unless_labels_are_ignored(save, load, zeek):
    path = save(zeek.replace("Benign", "Unknown", 3))
    assert (len(load(path)), load(path).tally.unlabelled) == (57, 3)
    assert (len(load(path, labelled=False)), load(path, labelled=False).labels) == (60, None)
    assert load(path, file_label=1).labels.tolist() == [1] * 60


def test_a_missing_feature_is_named(save, load, traffic):
    path = save(tsv(traffic.drop("history")))
    with pytest.raises(InputError, match=r"flows\.csv lacks the column 'history'"):
        load(path, expect=("zeek", {"proto": "category", "history": "category"}))


def test_a_model_of_another_sensor_is_refused(save, load, zeek):
    with pytest.raises(InputError, match=r"zeek flows.*kdd flows"):
        load(save(zeek), expect=("kdd", {"duration": "number"}))


def test_a_model_without_a_sensor_gets_its_own_columns_and_types(save, load, zeek, traffic):
    flows = load(save(zeek), expect=(None, {"id.resp_p": "category", "duration": "number"}))
    assert flows.features.schema == {"id.resp_p": pl.String, "duration": pl.Float64}
    assert flows.features["id.resp_p"].to_list() == traffic["id.resp_p"].cast(pl.String).to_list()


def test_rows_of_another_log_in_the_same_stream_are_skipped(save, zeek):
    other = "#separator \\x09\n#path\tdns\n#fields\tts\tquery\n1.0\texample.org\n"
    flows = read(save(zeek + other + zeek))
    assert (len(flows), flows.tally.skipped) == (120, 1)


def test_synthetic_traffic_is_seeded_marked_and_overlapping(zeek):
    flows = synthetic_traffic(20_000, seed=0)
    assert flows.equals(synthetic_traffic(20_000, seed=0))
    assert "synthetic" in zeek
    assert set(flows["detailed-label"]) == {None, "PortScan", "DDoS", "C&C"}
    assert (flows["label"] == "Malicious").mean() == pytest.approx(0.3, abs=0.02)
    kinds = flows.group_by("id.resp_p", "history").agg(pl.col("label").n_unique())
    assert kinds["label"].max() == 2
    site = synthetic_traffic(1000, seed=0, labelled=False, new_hosts=True)
    assert "label" not in site.columns
    assert site["id.orig_h"].n_unique() > 990
