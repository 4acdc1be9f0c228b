"""The accuracy that the defaults must keep on real traffic."""

import pytest

import qaeguard
from qaeguard.quantum.executor import Simulator

SETS = [
    ("kdd99/distinct-{}.gz", 0.999, 0.9833),
    ("iot23/{}.csv.gz", 0.998, 0.9737),
    ("bot-iot/{}.csv.gz", 0.998, 0.9545),
]


@pytest.mark.parametrize(("files", "ideal", "noisy"), SETS)
def test_accuracy(data, files, ideal, noisy):
    train, test = (qaeguard.read(data / files.format(part)) for part in ("train", "test"))
    detector = qaeguard.Detector().fit(train.features, train.labels)
    assert (detector.assess(test.features).detected == test.labels).mean() >= ideal
    assert detector.model_.history.swap_loss <= 0.025

    detector.set_params(noise=0.001, shots=1024, steps=400).fit(train.features, train.labels)
    sampler = Simulator(detector.model_.classifier.noise, shots=1024)
    assert (detector.model_.assess(test.features, sampler).detected == test.labels).mean() > noisy
