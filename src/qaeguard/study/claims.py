"""The paper's claims, each as a margin that is above zero where the claim is true."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qaeguard.report.metrics import Confusion, wilson
from qaeguard.study import printed
from qaeguard.study.methods import CLASSICAL, DEVICE, NOISY, SWEEP, swept
from qaeguard.study.results import Estimate, Results


class Claim(NamedTuple):
    """What is claimed, what was measured to test it, and that margin on each data set."""

    text: str
    test: str
    margins: dict[str, Estimate]

    @property
    def holds(self) -> list[str]:
        """The data sets on which the margin's interval is above zero."""
        return [name for name, margin in self.margins.items() if margin.low > 0]

    @property
    def fails(self) -> list[str]:
        """Those on which it is below."""
        return [name for name, margin in self.margins.items() if margin.high < 0]

    @property
    def verdict(self) -> str:
        """Where it holds and where it fails, in words."""
        parts = [
            word if len(names) == len(self.margins) else f"{word} on {' and '.join(names)}"
            for word, names in (("holds", self.holds), ("fails", self.fails))
            if names
        ]
        verdict = "; ".join(parts) or "not shown"
        return verdict[0].upper() + verdict[1:]


def _over_printed(results: Results, name: str, key: str, regime: str) -> np.ndarray:
    return results.score(name, key) - printed.TABLE_2[name, regime, "test"].accuracy


def _best_rate(results: Results, name: str, over: Callable[[float], tuple[str, str]]) -> Estimate:
    gains = [results.gain(name, *over(rate)) for rate in SWEEP]
    return Estimate.of(max(gains, key=np.mean), chosen_from=len(gains))


def _device_margin(results: Results, name: str) -> Estimate:
    counts = Confusion(*results.runs(name, "device")[0]["test"])
    hits = counts.tn + counts.tp
    shares = (hits / counts.rows, *(wilson(hits, counts.rows) or (0, 1)))
    return Estimate(*(100 * share - printed.DEVICE_FLOOR for share in shares))


def _fall(results: Results, name: str) -> np.ndarray:
    losses = results.curves(name, "paper", "autoencoder", lambda curve: curve.loss)
    first = np.array([loss[0] for loss in losses])
    return 100 * (first - results.history(name, "paper", "swap_loss"))


def _steadier(results: Results, name: str) -> np.ndarray:
    ideal, noisy = (results.average(name, k, lambda c: c.variation) for k in ("paper", NOISY))
    return 100 * (ideal - noisy)


def _over_classical(results: Results, name: str, key: str, prefix: str = "") -> np.ndarray:
    controls = [prefix + control for control in CLASSICAL if prefix + control in results.labels]
    return min((results.gain(name, key, control) for control in controls), key=np.mean)


def judge(results: Results) -> tuple[list[Claim], list[Claim]]:
    """Return the paper's claims, and the same questions asked of this project's presets."""

    def claim(text: str, test: str, margin: Callable[[str], np.ndarray | Estimate]) -> Claim:
        found = {name: margin(name) for name in results.datasets}
        margins = {n: m if isinstance(m, Estimate) else Estimate.of(m) for n, m in found.items()}
        return Claim(text, test, margins)

    def lead(text: str, test: str, key: str, over: str) -> Claim:
        return claim(text, test, lambda name: results.gain(name, key, over))

    papers = [
        claim(
            f"Accuracy is over {printed.SIMULATED_FLOOR}% without noise",
            f"accuracy − {printed.SIMULATED_FLOOR}",
            lambda name: results.score(name, "paper") - printed.SIMULATED_FLOOR,
        ),
        claim(
            "Noisy accuracy reaches Table II's",
            "accuracy − printed",
            lambda name: _over_printed(results, name, NOISY, "noisy"),
        ),
        claim(
            "The autoencoder's loss falls",
            "first − trained",
            lambda name: _fall(results, name),
        ),
        lead("Training the encoder helps", "trained − untrained", "paper", "paper-random-encoder"),
        lead("Training the kernel helps", "trained − untrained", "paper", "paper-random-kernel"),
        lead("Entanglement helps", "with − without", "paper", "paper-unentangled"),
        lead("Joint training helps", "joint − staged", "paper-joint", "paper"),
        lead("Noise improves accuracy", "noisy − ideal", NOISY, "paper"),
        claim(
            "Some rate of noise improves it",
            "best rate − ideal",
            lambda name: _best_rate(results, name, lambda rate: (swept(rate), "paper")),
        ),
        claim(
            "It does with the diagonal forced to 1",
            "best rate − ideal",
            lambda name: _best_rate(results, name, lambda r: (swept(r, forced=True), "paper")),
        ),
        claim(
            "Noise steadies the loss",
            "σ / loss, ideal − noisy",
            lambda name: _steadier(results, name),
        ),
        lead("It beats the one-class rival", "it − rival", "paper", "rival"),
        claim(
            "It beats classical detectors",
            "it − the best",
            lambda name: _over_classical(results, name, "paper"),
        ),
    ]
    ours = [
        lead("Default beats the paper preset", "same sample", "default", "paper"),
        claim(
            "Default, noisy, beats Table II",
            "whole files",
            lambda name: _over_printed(results, name, "whole-noisy", "noisy"),
        ),
        claim(
            "Default beats classical detectors",
            "whole files",
            lambda name: _over_classical(results, name, "whole", "whole-"),
        ),
        lead("Default gains from entanglement", "whole files", "whole", "whole-unentangled"),
    ]
    if "device" in results.labels:
        text = f"Hardware preset is over {printed.DEVICE_FLOOR}% on simulated {DEVICE}"
        test = f"accuracy − {printed.DEVICE_FLOOR}"
        ours.append(claim(text, test, lambda name: _device_margin(results, name)))
    return papers, ours
