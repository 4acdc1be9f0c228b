"""The plots of an evaluation. Each draws on what it is given."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from qaeguard.model.history import Curve
from qaeguard.report.metrics import Confusion, Ranking
from qaeguard.report.page import COLOURS, literal

_PERCENT = FuncFormatter(lambda share, _: f"{100 * share:g}%")
_BENIGN, _ATTACK, _OTHER = COLOURS[0], COLOURS[1], COLOURS[-1]
_RESOLUTION = 600


def _visible(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Choose the points of a curve in the unit square that a reader could tell apart."""
    moves = np.diff(np.floor(np.stack([x, y]) * _RESOLUTION)).any(axis=0)
    return np.r_[True, moves] | np.r_[moves, True]


def _finish(axes: Axes, x: float | None, y: float | None) -> None:
    if x is not None and y is not None:
        axes.plot(x, y, "o", color=_ATTACK, mec="white", ms=7, clip_on=False, label="The verdict")
        axes.legend(loc="lower center")
    axes.set_ylim(0, 1.02)
    axes.xaxis.set_major_formatter(_PERCENT)
    axes.yaxis.set_major_formatter(_PERCENT)


def draw_roc(axes: Axes, ranking: Ranking, counts: Confusion) -> None:
    """Draw recall against false alarms, on a scale that shows the rates that people run at."""
    false, true = ranking.roc()
    decades = max(int(np.ceil(np.log10(counts.benign))), 1)
    least = 10.0**-decades
    shown = _visible(np.log10(false.clip(least)) / decades, true)
    axes.plot(false[shown], true[shown], drawstyle="steps-post")
    axes.set_xscale("symlog", linthresh=least, linscale=1)
    axes.set(title="ROC", xlabel="False alarms", ylabel="Recall", xlim=(0, 1))
    axes.set_xticks([0, *10.0 ** -np.arange(0, decades + 1, 1 + decades // 6)])
    axes.xaxis.set_minor_locator(NullLocator())
    _finish(axes, counts.false_alarm_rate, counts.recall)


def draw_precision_recall(axes: Axes, ranking: Ranking, counts: Confusion) -> None:
    """Draw precision against recall."""
    precision, recall = ranking.precision_recall()
    precision, recall = np.r_[precision[0], precision], np.r_[0, recall]
    shown = _visible(recall, precision)
    axes.plot(recall[shown], precision[shown], drawstyle="steps-pre")
    axes.set(title="Precision and recall", xlabel="Recall", ylabel="Precision", xlim=(0, 1.02))
    _finish(axes, counts.recall, counts.precision)


def draw_scores(axes: Axes, ranking: Ranking) -> None:
    """Draw each class's histogram of scores."""
    edges = np.linspace(0, 1, 51)
    classes = zip(ranking.counts, ("Benign", "Attacks"), (_BENIGN, _ATTACK), strict=True)
    for counts, name, colour in classes:
        if counts.any():
            heights, _ = np.histogram(ranking.scores, edges, weights=counts)
            axes.stairs(heights, edges, fill=True, alpha=0.6, color=colour, label=name)
    axes.set(xlabel="Score", ylabel="Flows", yscale="log", xlim=(0, 1), ylim=(0.5, None))
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_minor_locator(NullLocator())
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)


def draw_latent(
    figure: Figure, latent: np.ndarray, labels: np.ndarray, families: np.ndarray
) -> None:
    """Draw latent probabilities (rows, k) on their two principal axes, by largest family."""
    centred = latent - latent.mean(axis=0)
    variances, directions = np.linalg.eigh(centred.T @ centred)
    points = centred @ directions[:, :-3:-1]
    shares = variances[:-3:-1].clip(0) / max(variances.sum(), 1e-300)
    names, sizes = np.unique(families[families != ""], return_counts=True)
    largest = names[np.argsort(-sizes, kind="stable")][: len(COLOURS) - 2]
    groups = [("Benign", labels == 0, _BENIGN)]
    groups += [(name, families == name, COLOURS[1 + at]) for at, name in enumerate(largest)]
    rest = (labels == 1) & ~np.isin(families, largest)
    groups.append(("Other attacks", rest, _OTHER) if len(largest) else ("Attacks", rest, _ATTACK))
    axes = figure.subplots()
    dots = {
        # The space keeps matplotlib from hiding a name that starts with an underscore.
        f" {literal(name[:32])}": axes.scatter(
            points[rows, 0],
            points[rows, 1],
            s=14,
            c=colour,
            alpha=0.6,
            linewidths=0,
            rasterized=True,
        )
        for name, rows, colour in groups
        if rows.any()
    }
    axes.set_xlabel(f"First principal axis ({shares[0]:.0%} of the variance)")
    axes.set_ylabel(f"Second ({shares[1]:.0%})")
    figure.legend(dots.values(), dots.keys(), loc="outside right upper", markerscale=1.8)


def draw_training(loss: Axes, gradient: Axes, name: str, curve: Curve) -> None:
    """Draw one phase's loss within its bounds, and its gradient's norm."""
    steps = np.arange(1, len(curve.loss) + 1)
    loss.fill_between(steps, *curve.bounds, alpha=0.2, linewidth=0, rasterized=True)
    loss.plot(steps, curve.loss, linewidth=1.2)
    loss.set_title(f"{name}: loss")
    gradient.plot(steps, curve.gradient_norm, linewidth=1.2, color=COLOURS[2])
    gradient.set(title=f"{name}: gradient norm", ylim=(0, None))
    for axes in (loss, gradient):
        axes.set_xlabel("Iteration")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
