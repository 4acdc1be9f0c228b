"""Training warns of a concentrated kernel, and not of a rare class."""

import numpy as np

from qaeguard import Detector


def test_rare_attacks_are_no_reason_to_warn(caplog):
    random, y = np.random.default_rng(0), np.arange(2000) < 4
    X = random.normal(size=(2000, 5)) + 30 * y[:, None]
    assert (Detector(novelty=False).fit(X, y).predict(X) == y).all()
    assert "concentrated" not in caplog.text
