"""The defaults under hidden attacks, extreme values, other networks and careless calibration."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import qaeguard
from qaeguard import Detector, InputError, Model
from qaeguard.flows import synthetic_traffic, write_zeek
from qaeguard.hosts.packing import FLOW
from qaeguard.jobs.hidden import discounts, without_bursts
from qaeguard.model.assessment import ATTACK, BENIGN, NOVEL
from qaeguard.model.settings import Settings
from qaeguard.training.calibration import calibrate
from qaeguard.training.examples import Examples
from qaeguard.training.pipeline import train

BENIGN_ONLY = Settings(benign_only=True)


@pytest.fixture(scope="module")
def quiet(synthetic):
    return synthetic(8000, 20, attack_share=0.0).features


@pytest.fixture(scope="module")
def usual(quiet):
    return train(quiet, None, BENIGN_ONLY)


@pytest.fixture(scope="module")
def uploads(quiet):
    return quiet[:200].with_columns(orig_bytes=5e10, orig_ip_bytes=5.2e10, orig_pkts=3.5e7)


def test_a_huge_upload_is_an_alarm(usual, model, uploads):
    for either in (usual, model):
        assert (either.assess(uploads).verdict != BENIGN).all()


@given(st.integers(0, 5999), st.sampled_from(["duration", "orig_bytes", "resp_pkts"]))
def test_further_outside_the_benign_range_is_never_less_novel(usual, model, traffic, row, name):
    for either in (usual, model):
        highest = either.usual[list(either.features).index(name)].highest
        values = pl.Series(name, highest * np.geomspace(1, 1e12, 40))
        novelty = either.assess(traffic.features[[row] * 40].with_columns(values)).novelty
        assert (np.diff(novelty) > -1e-6).all()
        assert novelty[-1] > novelty[0]


@pytest.mark.parametrize("habits", [False, True])
def test_the_seed_does_not_matter_without_labels(quiet, uploads, habits):
    fits = [
        Detector(benign_only=True, habits=habits, random_state=s).fit(quiet[:1000]) for s in (0, 1)
    ]
    np.testing.assert_array_equal(*(fit.decision_function(quiet) for fit in fits))
    assert fits[0].model_.thresholds.held_out > 900
    assert fits[0].predict(uploads).all()


def test_calibration_lowers_a_threshold_but_never_raises_one(usual, quiet):
    looser, stricter = (calibrate(usual, quiet, rate).model.thresholds for rate in (0.02, 1e-4))
    assert looser.novel < stricter.novel <= usual.thresholds.novel


def test_calibration_on_attacks_warns_and_changes_nothing(quiet, uploads):
    detector, mixed = Detector(benign_only=True).fit(quiet), pl.concat([quiet, uploads])
    before = detector.model_
    with pytest.warns(UserWarning, match="nothing was changed.*over the benign maximum"):
        assert detector.calibrate(mixed).model_ is before
    assert detector.calibrate(mixed, known_benign=True).predict(uploads).mean() < 0.1


def test_calibration_keeps_the_known_attacks_of_a_log(model, traffic):
    before = model.assess(traffic.features).verdict
    calibration = calibrate(model, traffic.features)
    assert (calibration.model.assess(traffic.features).verdict[before == ATTACK] == ATTACK).all()
    assert calibration.flows > 1000


def test_the_command_shows_what_would_fall_silent_and_keeps_the_previous_model(
    command, capsys, usual, quiet, uploads, tmp_path
):
    path, log = tmp_path / "site.qae", tmp_path / "flows.parquet"
    usual.save(path)
    pl.concat([quiet, uploads]).write_parquet(log)
    with pytest.raises(InputError, match=r"nothing was changed.*--benign-file"):
        command("calibrate", path, log, "-o", path)
    assert "Would fall silent" in capsys.readouterr().out
    assert Model.load(path).digest == usual.digest
    command("calibrate", path, "--benign-file", log, "-o", path)
    assert Model.load(path).thresholds.novel > usual.thresholds.novel
    assert Model.load(tmp_path / "site.previous.qae").digest == usual.digest


def test_an_incident_in_a_log_is_left_out_and_told(command, tmp_path):
    log = synthetic_traffic(4000, seed=3, labelled=False, attack_share=0.0, rate=0.5)
    start = float(log["ts"][2000])
    scan = (
        log[[2000] * 400]
        .with_columns(
            ts=pl.Series(start + np.arange(400) / 10),
            proto=pl.lit("tcp"),
            conn_state=pl.lit("S0"),
            history=pl.lit("S"),
            orig_pkts=1,
            orig_ip_bytes=40,
            resp_pkts=0,
            resp_ip_bytes=0,
            **{
                "id.resp_h": pl.Series([f"198.18.{k % 200}.{k // 2}" for k in range(400)]),
                "id.resp_p": 23,
            },
        )
        .cast(log.schema)
    )
    write_zeek(pl.concat([log, scan]).sort(pl.col("ts").cast(float)), tmp_path / "conn.log")
    told = command("train", tmp_path / "conn.log", "--benign-only", "-o", tmp_path / "m.qae")
    assert "flows in incidents" in told
    probes = qaeguard.read(tmp_path / "conn.log").features.filter(dest_port=23)
    assert Model.load(tmp_path / "m.qae").assess(probes).detected.mean() > 0.9


def test_a_one_off_burst_is_left_out_and_a_repeated_one_is_not():
    packed = np.zeros(240, FLOW)
    packed["time"][:200], packed["port"][:200] = np.arange(200) // 50 * 7200, 443
    packed["time"][200:], packed["port"][200:] = 9000 + np.arange(40), np.arange(40)
    assert without_bursts(packed, np.ones(240)).tolist() == [1] * 200 + [0] * 40
    assert without_bursts(packed[200:], np.ones(40)).all()  # The host is seen at no other time.
    assert without_bursts(packed, np.full(240, 9.0)).all()  # Merged rows have lost their times.

    packed["peer"][200:, 1], packed["port"][220:] = 7, 443  # A scan tries usual ports too.
    assert without_bursts(packed, np.ones(240)).tolist() == [1] * 200 + [0] * 40
    packed["peer"][0, 1] = 7  # Now the host knew that peer before.
    assert without_bursts(packed, np.ones(240)).tolist() == [1] * 200 + [0] * 20 + [1] * 20


def test_no_conversation_or_host_outweighs_the_rest():
    packed = np.zeros(1100, [("identity", "u8"), ("peer", "u8", 2), ("port", "u2")])
    packed["identity"][:100], packed["port"][:100] = np.arange(100) % 10, np.arange(1, 101)
    factors = discounts(packed, np.ones(1100))
    assert factors[100:].sum() < 0.5 * factors.sum()
    assert (factors[1:10] == 1).all()


def test_equal_rows_take_the_mean_of_their_discounts_in_any_order():
    frame, factors = pl.DataFrame({"x": [1.0, 1.0, 1.0]}), np.array([0.25, 1, 1])
    for order in ([0, 1, 2], [2, 1, 0]):
        merged = Examples.merge(frame, np.zeros(3), np.ones(3), discounts=factors[order])
        assert merged.discounts.tolist() == [0.75]


def test_attacks_hidden_in_a_table_do_not_blind_the_model(data):
    flows = qaeguard.read(data / "kdd99/distinct-test.gz")
    benign, attacks = (flows.features.filter(flows.labels == label) for label in (0, 1))
    recalls = [
        train(pl.concat([benign, attacks[: round(share * len(benign))]]), None, BENIGN_ONLY)
        .assess(attacks[1000:])
        .detected.mean()
        for share in (0, 0.003, 0.02)
    ]
    assert min(recalls) > 0.9 * recalls[0] > 0.5


@given(st.floats(0.01, 0.5), st.floats(1e-4, 1))
def test_a_flagged_flow_unlike_every_known_attack_is_novel(model, decision, novelty):
    logit, verdict = model.judge(decision, novelty, 0.5)
    assert logit > 0
    assert (verdict, model.judge(decision, novelty, 1.0)[1]) == (NOVEL, ATTACK)


def test_benign_flows_of_another_network_are_seldom_attacks(data):
    flows = qaeguard.read(data / "iot23/train.csv.gz")
    is_hue = flows.identity["capture"].str.ends_with("Capture-4-1").to_numpy()
    others = flows.take(~is_hue)
    known, hue = (others.features, others.labels), flows.features.filter(is_hue)
    runs = [
        train(*known, Settings(seed=seed), families=others.families).assess(hue)
        for seed in range(4)
    ]
    attacks = np.mean([seen.detected for seen in runs])
    assert attacks < min(0.08, np.mean([seen.decision > 0 for seen in runs]) / 2)
    for seen in runs:
        np.testing.assert_array_equal(seen.family.is_not_null(), seen.detected)


def test_where_classes_overlap_the_score_ranks_as_well_as_the_classifier():
    random, labels = np.random.default_rng(0), np.arange(6000) % 2
    values = random.normal(size=(6000, 5)).round(2)
    values[:, 0] += 1.2 * labels
    values[:, 1:] *= np.where(labels, 0.8, 1)[:, None]  # So that benign flows are the novel ones.
    seen = train(values[:3000], labels[:3000], Settings(steps=150)).assess(values[3000:])
    joined, alone = (roc_auc_score(labels[3000:], s) for s in (seen.logit, seen.decision))
    assert joined > alone - 0.003
