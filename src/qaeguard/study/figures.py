"""The study's figures. Each function draws on an empty matplotlib figure."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from qaeguard.devices.drawing import draw_lines
from qaeguard.model.history import Curve
from qaeguard.report.page import COLOURS
from qaeguard.study import printed
from qaeguard.study.experiment import SCORING_SHOTS
from qaeguard.study.methods import ABLATIONS, NOISE_SWEEP, SIZES, at_noise
from qaeguard.study.results import Estimate, Results, relative_gradient
from qaeguard.study.tables import REGIMES

_BLUE, _ORANGE, _GREEN = COLOURS[:3]
_DARK, _GREY = COLOURS[-2:]
_PHASES = {"autoencoder": "COBYLA evaluation", "kernel": "SPSA step"}


def _panels(figure: Figure, results: Results, rows: int = 1, **options: Any) -> np.ndarray:
    """Return axes (rows, data sets), titled by data set."""
    axes = figure.subplots(rows, len(results.datasets), squeeze=False, **options)
    for panel, name in zip(axes[0], results.datasets, strict=True):
        panel.set_title(name)
    return axes


def _legend(figure: Figure) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels))


def _aligned(curves: list[np.ndarray]) -> np.ndarray:
    """Return (seeds, iterations), as far as the shortest run went."""
    return np.array([curve[: min(map(len, curves))] for curve in curves])


def losses(figure: Figure, results: Results) -> None:
    """Figure 2: the autoencoder's loss within the paper's bounds, and the best possible."""
    axes = _panels(figure, results, sharey=True)[0]
    series = (lambda c: c.loss, lambda c: c.bounds[0], lambda c: c.bounds[1])
    for panel, name in zip(axes, results.datasets, strict=True):
        for (regime, key), colour in zip(REGIMES.items(), COLOURS, strict=False):
            loss, low, high = (
                _aligned(results.curves(name, key, "autoencoder", s)).mean(axis=0) for s in series
            )
            panel.fill_between(range(len(loss)), low, high, color=colour, alpha=0.14, lw=0)
            panel.plot(loss, color=colour, lw=1.3, label=regime)
            middle = np.mean(printed.TABLE_1[name, regime][1:])
            panel.axhline(middle, color=colour, ls=":", lw=1.2, label=f"printed mean, {regime}")
        best = results.history(name, "paper", "best_swap_loss").mean()
        panel.axhline(best, color=_DARK, ls="--", lw=1, label="best possible without noise")
        panel.set(xlabel=_PHASES["autoencoder"], ylim=(0, 0.55))
    axes[0].set_ylabel("SWAP test's P(1)")
    _legend(figure)


def _by_phase(
    figure: Figure, results: Results, series: Callable[[Curve], np.ndarray], label: str
) -> None:
    for row, phase in zip(_panels(figure, results, 2, sharey="row"), _PHASES, strict=True):
        for panel, name in zip(row, results.datasets, strict=True):
            for (regime, key), colour in zip(REGIMES.items(), COLOURS, strict=False):
                runs = _aligned(results.curves(name, key, phase, series))
                ends = runs.min(axis=0), runs.max(axis=0)
                panel.fill_between(range(runs.shape[1]), *ends, color=colour, alpha=0.12, lw=0)
                panel.plot(runs.mean(axis=0), color=colour, lw=1.3, label=regime)
            panel.set_xlabel(_PHASES[phase])
        row[0].set(ylabel=f"{phase.capitalize()}: {label}", ylim=(0, None))
    _legend(figure)


def gradients(figure: Figure, results: Results) -> None:
    """Figure 3: the exact gradient's norm, as a share of each run's largest."""
    _by_phase(figure, results, relative_gradient, "‖∇‖ / max")


def variation(figure: Figure, results: Results) -> None:
    """Figure 4: the coefficient of variation of the loss estimates."""
    _by_phase(figure, results, lambda curve: curve.variation, "σ / loss")


def _means_and_errors(scores: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return means, and their intervals as error bars (2, n) that stay within 0 to 100."""
    estimates = np.array([Estimate.of(values) for values in scores])
    means, ends = estimates[:, 0], estimates[:, 1:].T
    return means, np.where(np.isfinite(ends), np.abs(ends.clip(0, 100) - means), 0)


def noise_sweep(figure: Figure, results: Results) -> None:
    """Test accuracy by noise rate, with the kernel's diagonal measured and forced."""
    axes, rates = _panels(figure, results, sharey=True)[0], (0, *NOISE_SWEEP)
    for panel, name in zip(axes, results.datasets, strict=True):
        for forced, label in enumerate(("diagonal measured", "diagonal forced to 1")):
            scores = [results.score(name, at_noise(rate, forced=bool(forced))) for rate in rates]
            places = np.arange(len(rates)) + 0.12 * (forced - 0.5)
            panel.errorbar(places, *_means_and_errors(scores), fmt="o-", ms=4, lw=1.2, label=label)
        majority = results.score(name, "majority").mean()
        panel.axhline(majority, color=_GREY, ls="--", lw=1, label="majority class")
        panel.set_xticks(range(len(rates)), [f"{rate:g}" for rate in rates])
        panel.set_xlabel("One-qubit depolarizing rate")
    axes[0].set_ylabel("Test accuracy, %")
    _legend(figure)


def controls(figure: Figure, results: Results, keys: Sequence[str]) -> None:
    """The test accuracy of some methods, with each seed's, beside the printed value."""
    axes = _panels(figure, results, sharey=True, sharex=True)[0]
    for panel, name in zip(axes, results.datasets, strict=True):
        for place, key in enumerate(keys):
            papers = key.startswith(("paper", "tuned"))
            colour = _BLUE if papers else _GREEN if key == "default" else _DARK
            scores = results.score(name, key)
            mean, error = _means_and_errors([scores])
            panel.plot(scores, [place] * len(scores), "|", color=colour, alpha=0.45, ms=7)
            panel.errorbar(mean, place, xerr=error, fmt="o", color=colour, ms=5, lw=1.3)
        theirs = printed.TABLE_2[name, "ideal", "test"].accuracy
        panel.axvline(theirs, color=_ORANGE, ls=":", lw=1.3, label="printed, without noise")
        panel.set_xlabel("Test accuracy, %")
    axes[0].set_yticks(range(len(keys)), [results.labels[key] for key in keys])
    axes[0].invert_yaxis()
    _legend(figure)


def budgets(figure: Figure, results: Results) -> None:
    """Errors against two-qubit gates × shots: a row for each size, a line for each ablation."""
    axes = _panels(figure, results, len(SIZES), sharex=True, sharey="col")
    variants = [("", "trained, with CX"), *((f"-{key}", label) for key, label, _ in ABLATIONS)]
    for row, size in zip(axes, SIZES, strict=True):
        for panel, name in zip(row, results.datasets, strict=True):
            for suffix, label in variants:
                key = f"size-{size}{suffix}"
                gates = results.values(name, key, "two_qubit_gates").mean()
                errors = np.array([results.errors(name, key, f"shots-{n}") for n in SCORING_SHOTS])
                costs = gates * np.array(SCORING_SHOTS)
                (line,) = panel.plot(costs, errors.mean(axis=1), "o-", ms=3, lw=1.2, label=label)
                ends = errors.min(axis=1), errors.max(axis=1)
                panel.fill_between(costs, *ends, color=line.get_color(), alpha=0.1, lw=0)
            panel.set_xscale("log")
            panel.set_yscale("symlog", linthresh=1)
        row[0].set_ylabel(f"{size.capitalize()}: errors")
    for panel in axes[-1]:
        panel.set(xlabel="Two-qubit gates × shots, a flow", ylim=(0, None))
    _legend(figure)


def coupling_map(figure: Figure, results: Results) -> None:
    """Figure 5: the device's qubits and couplers, with those that the hardware preset uses."""
    (run,) = results.runs(next(iter(results.datasets)), "device")
    draw_lines(figure, run["edges"], np.array(run["coordinates"]), run["lines"])
