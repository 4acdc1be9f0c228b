"""The generator, and the shipped model on sites that it was neither trained nor tuned on."""

import gzip
from dataclasses import replace

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qaeguard
from qaeguard.hosts.columns import NAMES
from qaeguard.hosts.incidents import Incident
from qaeguard.hosts.judge import Judge, shipped_model
from qaeguard.sites import shipping
from qaeguard.sites.grading import Grade, grade
from qaeguard.sites.infections import INFECTIONS
from qaeguard.sites.kinds import UNSEEN
from qaeguard.sites.site import generate


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.integers(1, 5), st.floats(0.1, 9), st.floats(0, 5))
def test_a_seed_gives_one_site_of_possible_flows(seed, hosts, hours, baseline):
    options = {"hosts": hosts, "hours": hours, "baseline_hours": baseline, "infected": 2}
    site, again = (generate(seed, quirks=True, **options) for _ in range(2))
    flows = site.connections
    assert flows.equals(again.connections)
    measures = pl.col("duration", "^.*_(packets|bytes)$")
    assert flows.select(pl.all_horizontal(measures.is_finite() & (measures >= 0)).all()).item()
    assert flows.select(pl.col("dest_port").is_between(0, 65_535).all()).item()
    assert flows.is_empty() or flows["time"].max() - flows["time"].min() <= 3600 * (
        hours + baseline
    )


def test_the_shipped_model_is_the_one_that_the_command_builds():
    model = shipped_model()
    assert model.settings == shipping.SETTINGS
    assert list(model.features) == list(NAMES)
    assert set(model.families.names) == set(INFECTIONS)


def test_a_small_build_gives_a_model_that_hunts(monkeypatch):
    small = replace(shipping.SETTINGS, qubits=6, steps=300, batch_size=128)
    for name, value in {"SETTINGS": small, "_ROUNDS": 1, "_DRAFT_STEPS": 50, "_LARGE": 999}.items():
        monkeypatch.setattr(shipping, name, value)
    model = shipping.build(shipping.gather(1, 12), 1)
    site = generate(1, hosts=30, hours=3, behaviours=("scan",) * 6)
    assert shipping.hunt_site(site, Judge(model)).found["scan"] >= 3


@pytest.mark.parametrize("behaviour", ["beacon", "scan", "flood", "brute-force", "upload"])
def test_most_infections_of_narrow_hosts_are_found_and_named(behaviour):
    site = generate(
        9, hosts=24, hours=6, baseline_hours=8, behaviours=(behaviour,) * 12, kinds=UNSEEN
    )
    result = shipping.hunt_site(site)
    assert result.infections[behaviour] == 12
    assert result.found[behaviour] > 6 and sum(result.named) > 6 and len(result.false) <= 1


def test_grades_match_hosts_and_peers():
    def incident(name, host, peer, detected):
        return Incident(name, host, "beacon", "low", (peer,), (), "tcp", 1, 0, detected, 0, "")

    truth = pl.DataFrame(
        {"host": ["a", "b"], "peers": [["x"], ["x"]], "start": [10, 0], "behaviour": "beacon"}
    )
    found = [incident("1", "a", "x", 70), incident("2", "a", "x", 40), incident("3", "b", "y", 5)]
    result = Grade() + grade(found, truth)
    assert (result.infections.total(), result.found.total()) == (2, 1)
    assert (result.delays, result.incidents, result.false) == ([30], [2], found[2:])


@pytest.mark.parametrize(
    ("name", "host"), [("numinon", "192.168.2.115"), ("iot23-8-1", "192.168.100.113")]
)
def test_a_real_beacon_is_found_even_if_the_baseline_has_it(data, tmp_path, name, host):
    lines = gzip.decompress((data / f"hosts/days/{name}.conn.log.gz").read_bytes()).splitlines(True)
    header = [line for line in lines if line.startswith(b"#") and not line.startswith(b"#close")]
    rows = [line for line in lines if not line.startswith(b"#")]
    (tmp_path / "early.log").write_bytes(b"".join(header + rows[: -len(rows) // 8]))
    (tmp_path / "late.log").write_bytes(b"".join(header + rows[-len(rows) // 8 :]))
    whole = qaeguard.hunt(tmp_path / "early.log", tmp_path / "late.log")
    late = qaeguard.hunt(tmp_path / "late.log", baseline=tmp_path / "early.log")
    for found in (whole, late):
        assert found.incidents.select("host", "behaviour").row(0) == (host, "beacon")
