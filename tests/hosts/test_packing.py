"""Addresses, scopes and the values that a sensor leaves out."""

from ipaddress import IPv6Address, ip_address, ip_network

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qaeguard.hosts import addresses, packing


def reference(text):
    try:
        address = ip_address(text)
    except ValueError:
        return [addresses.INVALID] * 2
    number = int(address) | (addresses.MAPPED if address.version == 4 else 0)
    return list(divmod(number, 1 << 64))


NEARLY = st.lists(st.integers(0, 300).map(str) | st.sampled_from(["", "x", "1111"]), max_size=5)


@given(st.lists(st.ip_addresses().map(str) | NEARLY.map(".".join) | st.text("é\n:", max_size=3)))
def test_addresses_are_read_as_the_standard_library_reads_them(texts):
    words = addresses.parse(pl.Series(texts, dtype=pl.String))
    assert words.tolist() == [reference(text) for text in texts]


@given(st.lists(st.ip_addresses(), min_size=1))
def test_addresses_are_written_as_they_were_read(given_addresses):
    plain = [(isinstance(a, IPv6Address) and a.ipv4_mapped) or a for a in given_addresses]
    words = addresses.parse(pl.Series(list(map(str, given_addresses))))
    assert addresses.texts_of(words).to_list() == list(map(str, plain))


@given(st.ip_addresses(), st.ip_addresses(), st.integers(0, 32))
def test_a_host_is_at_home_if_its_subnet_holds_it(flows, address, other, length):
    subnet = ip_network((other, length), strict=False)
    if subnet.version == 6 and address.version == 4:
        return
    packed = flows([{"src_ip": str(address)}, {"src_ip": str(other)}], [subnet])
    assert (packed["scope"] <= packing.MULTICAST).tolist() == [address in subnet, True]


@pytest.mark.parametrize(
    ("fields", "scope"),
    [
        ({}, packing.OUTBOUND),
        ({"dest_ip": "192.168.1.1"}, packing.LOCAL),
        ({"dest_ip": "10.0.0.255", "proto": 17}, packing.MULTICAST),
        ({"dest_ip": "239.255.255.250", "proto": 17}, packing.MULTICAST),
        ({"src_ip": "fe80::1%eth0", "dest_ip": "ff02::fb", "proto": 17}, packing.MULTICAST),
        ({"src_ip": "203.0.113.1", "dest_ip": "10.0.0.5"}, packing.INBOUND),
        ({"src_ip": "203.0.113.1"}, packing.FOREIGN),
        ({"src_ip": "printer"}, packing.UNUSABLE),
        ({"dest_ip": None}, packing.UNUSABLE),
        ({"time": None}, packing.UNUSABLE),
        ({"time": 1e13}, packing.UNUSABLE),
    ],
)
def test_each_flow_has_a_scope(flows, fields, scope):
    assert flows([fields])["scope"] == scope


def test_an_inbound_flow_belongs_to_its_target(flows):
    flow = flows([{"src_ip": "203.0.113.1", "dest_ip": "10.0.0.5"}])[0]
    assert addresses.text_of(flow["host"]) == "10.0.0.5"


def test_a_missing_protocol_follows_from_the_port(flows):
    rows = [{"proto": None, "dest_port": port} for port in (443, 123, None)]
    assert flows(rows)["protocol"].tolist() == [packing.TCP, packing.UDP, 0]


def test_unknown_replies_are_not_missing_replies(flows):
    unknown, none, bytes_only = flows(
        [
            {"dest_packets": None, "dest_bytes": None},
            {"dest_packets": 0.0, "dest_bytes": 0.0},
            {"dest_packets": None, "src_bytes": np.inf},
        ]
    )
    assert unknown["packets_received"] > 0 and none["packets_received"] == 0
    assert bytes_only["packets_received"] > 0 and np.isfinite(bytes_only["bytes_sent"])
