import contextlib
import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from qaeguard.errors import InputError
from qaeguard.flows import ReadOptions, Splitter, concat
from qaeguard.flows.io import splitter


def parse(*pieces, **options):
    cutter = Splitter("log", ReadOptions(**options))
    chunks = [chunk for piece in pieces for chunk in cutter.feed(piece)] + cutter.close()
    return concat(chunk.parse() for chunk in chunks) if chunks else None


@pytest.fixture(scope="session", params=["zeek", "json", "csv"])
def log(request, zeek, zeek_json, traffic):
    return {"zeek": zeek, "json": zeek_json, "csv": traffic.write_csv()}[request.param].encode()


@given(cuts=st.lists(st.floats(0, 1), max_size=5))
def test_a_log_stopped_and_resumed_anywhere_gives_the_same_flows(log, cuts):
    log += log
    state, chunks = None, []
    for end in [*sorted(int(cut * len(log)) for cut in cuts), len(log)]:
        cutter = Splitter("log", ReadOptions(), state)
        chunks += cutter.feed(log[cutter.consumed : end])
        state = json.loads(json.dumps(cutter.state()))
    flows, whole = concat(chunk.parse() for chunk in chunks), parse(log)
    assert (len(flows), state["consumed"]) == (120, len(log))
    assert_frame_equal(flows.features, whole.features)
    assert_frame_equal(flows.identity, whole.identity)


def test_a_log_fed_a_few_bytes_at_a_time_gives_the_same_flows(log):
    log = log.replace(b"\n", b"\r\n")
    flows = parse(*(log[at : at + 7] for at in range(0, len(log), 7)))
    assert_frame_equal(flows.features, parse(log).features)


@given(cut=st.dictionaries(st.integers(10, 55), st.floats(0.05, 0.5), max_size=6))
def test_exactly_the_cut_lines_are_rejected(log, cut):
    lines = log.splitlines()
    for at, share in cut.items():
        lines[at] = lines[at][: int(share * len(lines[at]))]
    flows, whole = parse(b"\n".join(lines)), parse(log)
    assert [damage.line for damage in flows.tally.damage] == sorted(at + 1 for at in cut)
    sound = ~whole.identity["line"].is_in([at + 1 for at in cut])
    assert_frame_equal(flows.features, whole.features.filter(sound))


@given(junk=st.binary(max_size=40), at=st.floats(0.3, 0.9))
def test_junk_spoils_only_its_own_lines(log, junk, at):
    at = int(at * len(log))
    flows = parse(log[:at], junk + log[at:], labelled=False)
    assert len(flows) == flows.tally.kept >= 59


@given(st.text('ab1.,;\t"\n\r {}[]:#-@', max_size=60))
def test_any_text_is_read_or_refused(text):
    with contextlib.suppress(InputError):
        flows = parse(text.encode())
        assert flows is None or len(flows) == flows.tally.kept


WORDS = st.text('xé ,;"\n#', max_size=6).map(lambda text: f"<{text}>")
NUMBERS = st.floats(allow_nan=False, allow_infinity=False)


@given(st.lists(st.tuples(NUMBERS, WORDS), min_size=1), st.sampled_from(",;\t"), st.floats(0, 1))
def test_what_the_csv_module_writes_is_read_back(rows, separator, cut):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("size", "kind"), *rows])
    data, expect = text.getvalue().encode(), (None, {"size": "number", "kind": "category"})
    at = int(cut * len(data))
    assert parse(data[:at], data[at:], expect=expect).features.rows() == rows


def test_an_endless_line_is_rejected_once(zeek, monkeypatch):
    monkeypatch.setattr(splitter, "MAX_LINE", 1000)
    row = zeek.splitlines(keepends=True)[-1].encode()
    flows = parse(zeek.encode(), *[b"x" * 600] * 9, b"\n" + row)
    assert [damage.line for damage in flows.tally.damage] == [69]
    assert flows.identity["line"][-1] == 70


def test_a_state_from_a_newer_release_is_refused():
    with pytest.raises(InputError, match="newer"):
        Splitter("log", ReadOptions(), {"version": 99})


def test_a_state_of_version_1_resumes(zeek):
    *head, row = zeek.splitlines(keepends=True)[:9]
    header = {"syntax": "zeek", "names": head[6].split()[1:], "kinds": [], "separator": "\t"}
    header |= {"nulls": ["-"], "commas": "", "marker": "", "epoch": False}
    state = {"version": 1, "consumed": 500, "line": 8, "header": header}
    resumed = Splitter("log", ReadOptions(), state | {"overlong": False, "carriage": False})
    (chunk,) = resumed.feed(row.encode())
    assert_frame_equal(chunk.parse().features, parse(zeek.encode()).features.head(1))
    assert (resumed.line, resumed.consumed) == (9, 500 + len(row))
