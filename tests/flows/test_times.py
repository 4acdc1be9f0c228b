"""Times in the ways that people and sensors write them."""

import gzip

import polars as pl
import pytest

from qaeguard.choices import Choices
from qaeguard.flows.formats import sample, sniff
from qaeguard.flows.schema.times import to_time

AFTERNOON = 1_710_335_100  # 13 March 2024, 13:05 UTC.
DAY = 86_400
SPELLINGS = [
    *("1710335100", "1710335100000", "2024-03-13T13:05:00Z", "2024-03-13T14:05:00.000+0100"),
    *("2024-03-13 08:05:00-05:00", "2024/03/13 13:05:00.0", "2024-03-13 13:05", "13.03.2024 13:05"),
    *("3/13/2024 1:05:00 PM", "13/03/24 13:05", "Mar 13, 2024 @ 13:05:00.000", "13-Mar-2024 13:05"),
]


def test_every_spelling_gives_the_same_time_even_in_one_column():
    cells = pl.Series(["never", *SPELLINGS, None])
    assert to_time(cells).to_list() == [None, *[AFTERNOON] * len(SPELLINGS), None]


@pytest.mark.parametrize("spelling", [*SPELLINGS, "2024-03-13T09:35:00.000000-0330"])
def test_a_column_in_one_spelling_gives_that_time_too(spelling):
    assert to_time(pl.Series([spelling, None, spelling])).to_list() == [AFTERNOON, None, AFTERNOON]


def cic(*dates):
    header = "Timestamp,Flow Duration,Flow IAT Mean,Flow IAT Std,Fwd IAT Mean\n"
    return header + "".join(f"{date},1,1,1,1\n" for date in dates)


@pytest.mark.parametrize(("early", "late"), [("3/8/2024", "3/13/2024"), ("8.3.2024", "13.3.2024")])
def test_a_late_row_shows_the_order_of_day_and_month(early, late, save, load, monkeypatch):
    for module in (sample, sniff):
        monkeypatch.setattr(module, "SAMPLE_BYTES", 200)
    path = save(gzip.compress(cic(*[f"{early} 13:05"] * 50, f"{late} 13:05").encode()))
    flows = load(path, remembered=Choices(date_order="dmy"))
    assert flows.identity["time"].to_list() == [AFTERNOON - 5 * DAY] * 50 + [AFTERNOON]
    assert flows.tally.notes == ()


def test_ambiguous_dates_are_not_guessed(save, load):
    path = save(cic("3/8/2024 13:05"))
    flows = load(path)
    assert flows.identity["time"].to_list() == [None]
    assert "--date-order" in flows.tally.notes[0]
    assert load(path, date_order="mdy").identity["time"][0] == AFTERNOON - 5 * DAY


def test_cicflowmeters_own_dates_are_day_first_and_say_so(save, load):
    flows = load(save(cic("08/03/2024 01:05:00 PM")))
    assert flows.identity["time"][0] == AFTERNOON - 5 * DAY
    assert "--date-order mdy" in flows.tally.notes[0]


def test_a_spreadsheets_numbers_of_days_are_not_taken_for_seconds(save, load):
    flows = load(save(cic("45364.545", "45364.546")))
    assert flows.identity["time"].to_list() == [None, None]
    assert "spreadsheet" in flows.tally.notes[0]
