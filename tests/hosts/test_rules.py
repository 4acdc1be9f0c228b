from datetime import UTC, datetime
from ipaddress import ip_address, ip_network

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qaeguard.hosts.rules import Rule, Rules

ALARM = {
    "time": 1000.0,
    "host": "10.0.0.7",
    "peer": "203.0.113.9",
    "peer_name": "eu.updates.example.com",
    "port": 443,
    "behaviour": "beacon",
}
NARROW = {"host": "10.0.0.7", "peer": "203.0.113.9", "port": 443, "behaviour": "beacon"}


def covers(table, **changes):
    return Rules((Rule.from_table(table),)).covers(pl.DataFrame([ALARM | changes]))[0]


@pytest.mark.parametrize(
    "change",
    [
        {"host": "10.0.0.8"},
        {"host": None},
        {"peer": "203.0.113.10"},
        {"peer": "not an address"},
        {"port": 444},
        {"port": None},
        {"behaviour": "upload"},
    ],
)
def test_a_rule_covers_nothing_but_what_it_names(change):
    assert covers(NARROW)
    assert not covers(NARROW, **change)


def test_one_conversation_is_covered_under_each_of_its_names():
    assert covers(NARROW, behaviour="new-peer")
    assert covers(NARROW, behaviour="long-connection")
    assert not covers(NARROW | {"behaviour": "novel"}, behaviour="attack")


@pytest.mark.parametrize(
    ("domain", "name", "covered"),
    [
        ("Updates.Example.com.", "updates.EXAMPLE.com", True),
        ("example.com", "updates.example.com", False),
        ("*.example.com", "eu.updates.example.com", True),
        ("*.example.com", "badexample.com", False),
        ("*.example.com", "example.com.example.net", False),
        ("*.example.com", None, False),
    ],
)
def test_domains(domain, name, covered):
    assert covers({"peer": domain}, peer_name=name) == covered


def test_a_rule_ends_by_the_time_of_the_flow():
    table = NARROW | {"until": datetime.fromtimestamp(2000, UTC)}
    assert covers(table, time=1999.0)
    assert not covers(table, time=2000.0)


@given(st.lists(st.ip_addresses(), min_size=1, max_size=8), st.integers(1, 32))
def test_subnets_hold_what_ipaddress_says_they_hold(addresses, prefix):
    addresses = [getattr(address, "ipv4_mapped", None) or address for address in addresses]
    network = ip_network((addresses[0], prefix + 96 * (addresses[0].version == 6)), strict=False)
    addresses += [network[0], network[-1], ip_address("10.0.0.0")]
    alarms = pl.DataFrame([ALARM | {"host": str(address)} for address in addresses])
    covered = Rules((Rule(host=(network,)),)).covers(alarms)
    assert covered.tolist() == [address in network for address in addresses]


def test_a_rule_survives_being_written():
    table = {
        "host": ["10.0.0.7", "fd00::/8"],
        "peer": ["203.0.113.0/24", "*.example.com"],
        "port": [53, "8000-8080"],
        "behaviour": "scan",
        "until": datetime(2027, 3, 1, tzinfo=UTC),
        "note": "The inventory job",
    }
    assert Rule.from_table(table).to_table() == table
