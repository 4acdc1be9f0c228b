import json

import numpy as np
import polars as pl
import pytest

from qaeguard.errors import InputError
from qaeguard.flows import read

ROWS = [(1.5, "tcp"), (1200.0, "udp"), (None, "tcp")]
SAVED = {
    "plain": "size,kind,label\n1.5,tcp,0\n1200,udp,1\n,tcp,0\n",
    "decimal commas": "size;kind;label\n1,5;tcp;0\n1.200;udp;1\n;tcp;0\n",
    "thousands": 'size,kind,label\n1.5,tcp,0\n"1,200.0",udp,1\nN/A,tcp,0\n',
    "title and blank rows": "Flows,,\n\nsize,kind,Label\n1.5,tcp,0\n,,\n1200,udp,1\n\n,tcp,0\n",
    "quotes": '"size","kind","label"\r\n"1.5","tcp","0"\r\n"1200","udp","1"\r\n"","tcp","0"',
    "spaces": " size , kind , label\n 1.5 , tcp , 0.0\n1200 , udp, 1.0\n , tcp, 0\n",
    "carriage returns": "size,kind,label\r1.5,tcp,no\r1200,udp,yes\r,tcp,no\r",
    "trailing separators": "size,kind,label\n1.5,tcp,0,\n1200,udp,1,\n,tcp,0,\n",
    "an index": ",size,kind,label\n0,1.5,tcp,False\n1,1200,udp,True\n2,NaN,tcp,False\n",
    "infinity": "size\tkind\tclass\n1.5\ttcp\tnormal\n0x4b0\tudp\tdos\nInfinity\ttcp\tNORMAL\n",
    "arff": "% c\n@relation r\n@attribute size real\n@attribute 'kind' {tcp,udp}\n"
    "@attribute class {0,1}\n@data\n1.5,'tcp',0\n% c\n1200,udp,1\n?,tcp,0\n",
    "json": '{"size":1.5,"kind":"tcp","label":0}\n\n{"label":1,"kind":"udp","size":"1200"}\n'
    '{"size":NaN,"kind":"tcp","label":false}\n',
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_table(way, save):
    flows = read(save(SAVED[way]))
    assert (flows.features.columns, flows.features.rows()) == (["size", "kind"], ROWS)
    assert flows.labels.tolist() == [0, 1, 0]


def test_an_ambiguous_number_is_reported_and_not_guessed(save, load):
    flows = load(save("size;kind\n12;a\n1,200;b\n"))
    assert "line 3: 'size' should be a plain number, but is '1,200'" in str(flows.tally.damage[0])


def test_a_short_row_is_found_although_a_long_one_makes_up_for_it(save, load):
    flows = load(save("a,b,c\n1,2,3\n1,2\n1,2,3,4\n4,5,6\n7,8,9\n"))
    assert [damage.line for damage in flows.tally.damage] == [3, 4]
    assert flows.identity["line"].to_list() == [2, 5, 6]


def test_quoted_line_breaks_are_kept_and_a_stray_quote_spoils_one_line(save, load):
    flows = load(save('a,b\n1,"x\ny"\n"2\n3,"p,""q"""\n4,z\n5,z\n'))
    assert flows.features.rows() == [(1, "x\ny"), (3, 'p,"q"'), (4, "z"), (5, "z")]
    assert flows.identity["line"].to_list() == [2, 5, 6, 7]
    assert [damage.line for damage in flows.tally.damage] == [4]


@pytest.mark.parametrize("form", ["csv", "parquet", "ndjson"])
def test_what_identifies_a_flow_is_no_feature(form, tmp_path):
    rng, n = np.random.default_rng(0), 80
    attack = rng.random(n) < 0.5
    kept = {
        "idle_time": rng.random(n),
        "dst_port": rng.choice([53, 80], n),
        "state": rng.choice(["on", "off"], n),
    }
    by_name = dict.fromkeys(["Src Port", "device_id", "capture", "timestamp"], kept["dst_port"])
    by_content = {
        "a": rng.permutation(n),
        "b": 1.7e9 + rng.random(n),
        "c": [f"192.0.2.{i % 3}" for i in range(n)],
        "d": ["02:00:00:00:00:01"] * n,
        "e": ["2025-01-01 10:00"] * n,
        "f": [f"C{i}x" for i in range(n)],
    }
    labels = {
        "label": attack,
        "attack_cat": np.where(attack, "dos", "none"),
        "g": np.where(attack, "dos", "Normal"),
    }
    getattr(pl.DataFrame(kept | by_name | by_content | labels), f"write_{form}")(tmp_path / "t")
    flows = read(tmp_path / "t")
    assert flows.features.columns == list(kept)
    assert flows.identity.columns == ["file", "line", *by_name, *by_content]
    assert list(flows.left_out) == [*by_name, *by_content, *labels]
    assert flows.labels.tolist() == attack.tolist()
    assert flows.families.to_list() == ["dos" if a else None for a in attack]


def test_the_label_and_the_benign_value_can_be_named(save):
    path = save("size,state\n1,idle\n2,busy\n")
    assert read(path).labels is None
    assert read(path, label="state", benign="IDLE").labels.tolist() == [0, 1]
    with pytest.raises(InputError, match="no label column 'kind'"):
        read(path, label="kind")


def test_numbered_labels_without_a_zero_need_the_benign_value(save):
    path = save("size,label\n1,1\n2,-1\n")
    with pytest.raises(InputError, match="--benign"):
        read(path)
    assert read(path, benign="1").labels.tolist() == [0, 1]


def test_a_category_that_calls_no_row_benign_is_not_the_label(save):
    assert read(save("size,category\n1,camera\n2,plug\n")).labels is None


def test_a_header_with_an_unnamed_index_is_found_above_rows_of_text(save):
    flows = read(save(",kind,label\nx,tcp,normal\ny,udp,dos\n"))
    assert (flows.features.rows(), flows.labels.tolist()) == ([("tcp",), ("udp",)], [0, 1])


def test_the_first_file_fixes_the_types(save):
    flows = read(save("a,b\nx,1\n", "1.csv"), save("b,a,c\n2,7,3\n", "2.csv"))
    assert flows.features.rows() == [("x", 1), ("7", 2)]
    assert "c" in flows.left_out


def test_json_keys_may_be_nested_or_late(save):
    rows = [{"a": {"b": 1}}] * 500 + [{"a": {"b": 2}, "late": 3}]
    flows = read(save("".join(json.dumps(row) + "\n" for row in rows)))
    assert flows.features.row(-1, named=True) == {"a.b": 2, "late": 3}


def test_json_nested_without_end_is_damage(save, load):
    flows = load(save('{"a":1}\n{"a":' + "[" * 200_000 + "]" * 200_000 + '}\n{"a":2}\n'))
    assert (flows.features["a"].to_list(), flows.tally.rejected) == ([1, 2], 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,2,3\n4,5,6\n", "no header"),
        ("a,a\n1,2\n", "two columns named 'a'"),
        (bytes(range(9)) * 9, "not text"),
        ('[\n {"a": 1}\n]\n', "one object a line"),
        (b"PAR1 and nothing else", "Parquet"),
        (",".join(f"c{i}" for i in range(10_001)) + "\n", "limit is 10,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_is_refused_with_the_cause(content, message, save):
    with pytest.raises(InputError, match=message):
        read(save(content))
