"""The page that `evaluate --report` writes."""

from collections.abc import Iterable

import polars as pl

from qaeguard.model.model import Model
from qaeguard.report import figures, wording
from qaeguard.report.evaluation import Evaluation
from qaeguard.report.metrics import ratio
from qaeguard.report.page import Cell, Page
from qaeguard.report.summary import Summary
from qaeguard.report.wording import span
from qaeguard.text import percent


def evaluation_page(
    model: Model,
    evaluation: Evaluation,
    found: Summary,
    *,
    title: str,
    samples: pl.DataFrame | None,
    facts: Iterable[tuple[str, object]],
) -> Page:
    """Lay out an evaluation.

    Args:
        model: what was evaluated.
        evaluation: the sums, for the curves.
        found: their summary.
        title: the page's.
        samples: the `features`, `label` and `family` of flows to show in the latent space.
        facts: what to say of the model and the run.
    """
    page = Page(title, f"{wording.flows_line(found)}. {found.get('method', '')}")
    _figures_of_merit(page, found)
    _curves(page, evaluation, found)
    _families(page, found)
    if model.classifier and samples is not None:
        page.heading("Latent space")
        latent = model.latent(samples["features"].struct.unnest())
        caption = (
            f"The autoencoder's {latent.shape[1]} latent probabilities, simulated exactly for "
            f"{len(latent):,} flows. Each class is sampled apart, so their sizes are not to scale."
        )
        labels, families = samples["label"], samples["family"].fill_null("")
        with page.figure(caption, height=4.4) as figure:
            figures.draw_latent(figure, latent, labels.to_numpy(), families.to_numpy())
    _training(page, model)
    page.heading("Model and data")
    page.table([], facts, text_columns=2)
    return page


def _figures_of_merit(page: Page, found: Summary) -> None:
    headline = list(wording.headline(found))
    page.tiles((name, value, interval) for name, value, interval, _ in headline if name != "F1")
    for caution in wording.cautions(found):
        page.text(caution, warning=True)
    page.heading("Verdicts")
    header, *rows = wording.confusion_table(found)
    counted = f"Accuracy, precision and recall count the verdict “{found['counted_verdict']}”."
    page.table(header, rows, caption=counted)
    page.table(
        ["Measure", "Value", "95% interval", ""],
        [
            (name, value, Cell("", note=interval), Cell("", note=remark))
            for name, value, interval, remark in (*headline, *wording.operating(found))
        ],
        caption="Precision, recall and F1 are the attack class's; the weighted ones average both "
        "classes by their size. Intervals take flows as independent, so they are too narrow where "
        "flows repeat, and say nothing of another network.",
    )


def _curves(page: Page, evaluation: Evaluation, found: Summary) -> None:
    page.heading("Scores")
    if evaluation.ranking.has_both:
        caption = (
            f"Every threshold on the score: AUC {wording.fraction(found['auc'])}, average "
            f"precision {wording.fraction(found['average_precision'])}. Precision here is at this "
            f"data's share of attacks, {percent(found['attacks'] / found['rows'])}."
        )
        with page.figure(caption) as figure:
            left, right = figure.subplots(1, 2)
            figures.draw_roc(left, evaluation.ranking, evaluation.confusion)
            figures.draw_precision_recall(right, evaluation.ranking, evaluation.confusion)
    with page.figure("The flows at each score, on a logarithmic scale.", height=2.4) as figure:
        figures.draw_scores(figure.subplots(), evaluation.ranking)


def _families(page: Page, found: Summary) -> None:
    if not (families := wording.named_families(found)):
        return
    both = wording.has_two_alarms(found)
    naming = found["family_accuracy"] is not None
    rows = []
    for family in families:
        right = family["named_right"]
        rows.append(
            [
                Cell(family["family"] or "(unnamed)", tag="unseen" * bool(family["unseen"])),
                f"{family['rows']:,}",
                Cell(percent(family["recall"]), bar=family["recall"]),
                Cell("", note=span(family["interval"])),
                *[percent(family["any_alarm_recall"])] * both,
                *[percent(None if right is None else ratio(right, family["detected"]))] * naming,
            ]
        )
    page.heading("Attack families")
    page.table(
        ["Family", "Flows", "Recall", "95% interval"]
        + ["With novel"] * both
        + ["Named right"] * naming,
        rows,
        caption="An unseen family was not among the attacks that the model was trained on.",
    )


def _training(page: Page, model: Model) -> None:
    phases = {"Autoencoder": model.history.autoencoder, "Kernel": model.history.kernel}
    phases = {name: curve for name, curve in phases.items() if curve.loss}
    if not phases:
        return
    page.heading("Training")
    caption = "The band is the loss ± 1.96 σ of each iteration's estimates."
    with page.figure(caption, height=2.4 * len(phases)) as figure:
        grid = figure.subplots(len(phases), 2, squeeze=False)
        for (loss, gradient), (name, curve) in zip(grid, phases.items(), strict=True):
            figures.draw_training(loss, gradient, name, curve)
