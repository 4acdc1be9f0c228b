"""The study's figures. Each function draws on an empty matplotlib figure."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from qaeguard.model.history import Curve
from qaeguard.report.page import COLOURS
from qaeguard.study import printed
from qaeguard.study.methods import SWEEP, swept
from qaeguard.study.results import Estimate, Results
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

    def normalised(curve: Curve) -> np.ndarray:
        return np.array(curve.gradient_norm) / (max(curve.gradient_norm) or 1)

    _by_phase(figure, results, normalised, "‖∇‖ / max")


def variation(figure: Figure, results: Results) -> None:
    """Figure 4: the coefficient of variation of the loss estimates."""
    _by_phase(figure, results, lambda curve: curve.variation, "σ / loss")


def _means_and_errors(scores: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return means, and their intervals as error bars (2, n) that stay within 0 to 100."""
    estimates = np.array([Estimate.of(values) for values in scores])
    means, ends = estimates[:, 0], estimates[:, 1:].T
    return means, np.where(np.isfinite(ends), np.abs(ends.clip(0, 100) - means), 0)


def sweep(figure: Figure, results: Results) -> None:
    """Test accuracy by noise rate, with the kernel's diagonal measured and forced."""
    axes, rates = _panels(figure, results, sharey=True)[0], (0, *SWEEP)
    for panel, name in zip(axes, results.datasets, strict=True):
        for forced, label in enumerate(("diagonal measured", "diagonal forced to 1")):
            scores = [results.score(name, swept(rate, forced=bool(forced))) for rate in rates]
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
            colour = _BLUE if key.startswith("paper") else _GREEN if key == "default" else _DARK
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


def coupling_map(figure: Figure, results: Results) -> None:
    """Figure 5: the device's qubits and couplers, with those in use."""
    runs = [results.runs(name, "device")[0] for name in results.datasets]
    places, edges = np.array(runs[0]["coordinates"]), np.array(runs[0]["edges"])
    used = np.isin(np.arange(len(places)), [qubit for run in runs for qubit in run["qubits"]])
    panel: Axes = figure.subplots()
    colours = np.where(used[edges].all(axis=1), _ORANGE, "#d0d5dd").tolist()
    panel.add_collection(LineCollection(list(places[edges]), colors=colours, lw=2.5, zorder=1))
    fills = np.where(used, _ORANGE, "#e7ecf2").tolist()
    panel.scatter(places[:, 0], places[:, 1], s=230, c=fills, zorder=2)
    for qubit, (x, y) in enumerate(places):
        colour = "white" if used[qubit] else _DARK
        panel.text(x, y, str(qubit), ha="center", va="center_baseline", size=6.5, color=colour)
    panel.invert_yaxis()
    panel.set_axis_off()
