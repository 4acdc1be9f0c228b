"""The paper's claims, each as a margin that is above zero where the claim is true."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from qaeguard.report.metrics import Confusion
from qaeguard.study import printed
from qaeguard.study.methods import DEVICE, NOISE_SWEEP, NOISY, at_noise
from qaeguard.study.results import Estimate, Results, relative_gradient
from qaeguard.study.uncertainty import Hits, smallest_test_set

# Gives a data set's margin, as an estimate or for each seed; None where the claim is not about it.
type Margin = Callable[[str], np.ndarray | Estimate | None]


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


def _claim(results: Results, text: str, test: str, margin: Margin) -> Claim:
    found = {name: m for name in results.datasets if (m := margin(name)) is not None}
    margins = {n: m if isinstance(m, Estimate) else Estimate.of(m) for n, m in found.items()}
    return Claim(text, test, margins)


def _lead(results: Results, key: str, over: str) -> Margin:
    return lambda name: results.gain(name, key, over)


def _lowest_plausible(scores: printed.Scores) -> float:
    return smallest_test_set(scores).interval[0]


def _device_accuracy(results: Results, name: str, key: str, floor: float) -> Estimate:
    """Return accuracy − floor, with Wilson's interval, since a device has one run."""
    counts = Confusion(*results.runs(name, key)[0]["test"])
    hits = Hits(counts.tn + counts.tp, counts.rows)
    return Estimate(*(value - floor for value in (100 * hits.correct / hits.rows, *hits.interval)))


def _on_accuracy(results: Results) -> Iterator[tuple[str, str, Margin]]:
    def over_floor(key: str) -> Margin:
        return lambda name: results.score(name, key) - printed.SIMULATED_FLOOR

    def reproduced(key: str, regime: str) -> Margin:
        return lambda name: (
            results.score(name, key) - _lowest_plausible(printed.TABLE_2[name, regime, "test"])
        )

    def on_device(name: str) -> Estimate | None:
        if not results.runs(name, "device-paper"):
            return None
        floor = _lowest_plausible(printed.TABLE_3[name])
        return _device_accuracy(results, name, "device-paper", floor)

    def seconds(name: str) -> np.ndarray:
        theirs = printed.TABLE_2_SECONDS[name, "ideal"]
        return np.log10(results.values(name, "network", "seconds") / theirs)

    floor, within = printed.SIMULATED_FLOOR, "the low end of the printed interval"
    for key, reading in (("tuned", "sampled"), ("tuned-exact", "exact")):
        yield f"Accuracy is over {floor}%, {reading}", f"tuned − {floor}", over_floor(key)
        text = f"Table II is reproduced without noise, {reading}"
        yield text, f"tuned − {within}", reproduced(key, "ideal")
    yield "Table II is reproduced with noise", f"preset − {within}", reproduced(NOISY, "noisy")
    yield f"Table III is reproduced on simulated {DEVICE}", f"preset − {within}", on_device
    for key, reading in (("tuned", "sampled"), ("tuned-exact", "exact")):
        text = f"It beats classical detectors, {reading}"
        yield text, "tuned − tuned", _lead(results, key, "classical")
    yield "It beats the one-class rival", "preset − rival", _lead(results, "paper", "rival")
    yield "PCA holds the rival back", "without − with", _lead(results, "rival-no-pca", "rival")
    yield "It trains faster than a neural network", "log₁₀ of network's ÷ printed seconds", seconds


def _on_training(results: Results) -> Iterator[tuple[str, str, Margin]]:
    def fall(name: str) -> np.ndarray:
        losses = results.curves(name, "paper", "autoencoder", lambda curve: curve.loss)
        first = np.array([loss[0] for loss in losses])
        return 100 * (first - results.history(name, "paper", "swap_loss"))

    yield "The autoencoder's loss falls", "first − trained", fall
    for text, test, ablation in (
        ("Training the encoder helps", "trained − untrained", "paper-random-encoder"),
        ("Training the kernel helps", "trained − untrained", "paper-random-kernel"),
        ("The trained layers' CX gates help", "with − without", "paper-no-cx"),
    ):
        yield text, test, _lead(results, "paper", ablation)
    yield "Joint training helps", "joint − staged", _lead(results, "paper-joint", "paper")


def _on_noise(results: Results) -> Iterator[tuple[str, str, Margin]]:
    def best_rate(name: str, *, forced: bool) -> Estimate:
        gains = [results.gain(name, at_noise(rate, forced=forced), "paper") for rate in NOISE_SWEEP]
        return Estimate.of(max(gains, key=np.mean), chosen_from=len(gains))

    def steadier(name: str) -> np.ndarray:
        ideal, noisy = (results.average(name, k, lambda c: c.variation) for k in ("paper", NOISY))
        return 100 * (ideal - noisy)

    def steeper(name: str, phase: str) -> np.ndarray | None:
        if name == printed.SMOOTHEST:
            return None
        ideal, noisy = (
            results.average(name, k, relative_gradient, phase) for k in ("paper", NOISY)
        )
        return 100 * (noisy - ideal)

    def roughness(name: str) -> np.ndarray:
        return results.average(name, NOISY, lambda c: np.abs(np.diff(relative_gradient(c))))

    def smoother(name: str) -> np.ndarray | None:
        others = [roughness(other) for other in results.datasets if other != name]
        if name != printed.SMOOTHEST or not others:
            return None
        return 100 * (np.mean(others, axis=0) - roughness(name))

    yield "Noise improves accuracy", "noisy − ideal", _lead(results, NOISY, "paper")
    yield "Some rate of noise improves it", "best rate − ideal", partial(best_rate, forced=False)
    text = "It does with the diagonal forced to 1"
    yield text, "best rate − ideal", partial(best_rate, forced=True)
    yield "Noise steadies the loss", "σ / loss, ideal − noisy", steadier
    for phase in ("autoencoder", "kernel"):
        text = f"Figure 3: noise raises the {phase}'s gradients"
        yield text, "‖∇‖ / max, noisy − ideal", partial(steeper, phase=phase)
    text = f"Figure 3: {printed.SMOOTHEST}'s gradients are smoother"
    yield text, "mean change a step, the others' − its own", smoother


def _on_our_presets(results: Results) -> Iterator[tuple[str, str, Margin]]:
    def over_printed(name: str) -> np.ndarray:
        return results.score(name, "whole-noisy") - printed.TABLE_2[name, "noisy", "test"].accuracy

    def over_classical(name: str) -> np.ndarray:
        gains = (results.gain(name, "whole", key) for key in ("whole-logistic", "whole-trees"))
        return min(gains, key=np.mean)

    def on_device(name: str) -> Estimate | None:
        if not results.runs(name, "device"):
            return None
        return _device_accuracy(results, name, "device", printed.DEVICE_FLOOR)

    yield "Default beats the tuned paper's method", "samples", _lead(results, "default", "tuned")
    yield "Default, noisy, beats Table II", "whole files", over_printed
    yield "Default beats classical detectors", "whole files", over_classical
    for text, key, over in (
        ("Default beats a classical head on its amplitudes", "whole", "whole-head"),
        ("Default gains from its trained CX gates", "whole", "whole-no-cx"),
        ("Hardware preset gains from its trained CX gates", "size-hardware", "size-hardware-no-cx"),
    ):
        yield text, "whole files", _lead(results, key, over)
    text = f"Hardware preset is over {printed.DEVICE_FLOOR}% on simulated {DEVICE}"
    yield text, f"accuracy − {printed.DEVICE_FLOOR}", on_device


def judge(results: Results) -> tuple[list[Claim], list[Claim]]:
    """Return the paper's claims, and like questions asked of this project's presets."""

    def claims(*topics: Callable[[Results], Iterator[tuple[str, str, Margin]]]) -> list[Claim]:
        judged = (_claim(results, *stated) for topic in topics for stated in topic(results))
        return [claim for claim in judged if claim.margins]

    return claims(_on_accuracy, _on_training, _on_noise), claims(_on_our_presets)
