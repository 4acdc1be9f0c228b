"""An evaluation's figures as plain JSON values. The terminal and the page both show these."""

from typing import Any

from qaeguard.model.assessment import ATTACK, NOVEL, VERDICTS
from qaeguard.model.model import Model
from qaeguard.report.evaluation import Evaluation
from qaeguard.report.metrics import Ranking, ratio, wilson

Summary = dict[str, Any]

FALSE_ALARM_RATES = (0.001, 0.01)
ATTACK_RATE = 0.001  # Test sets are often mostly attacks; a network seldom is.


def summarise(model: Model, evaluation: Evaluation, benign_per_day: float | None = None) -> Summary:
    """Return every figure, with rates as fractions and None for what is undefined."""
    counts, either = evaluation.confusion, evaluation.counting(ATTACK, NOVEL)
    families = _families(model, evaluation)
    known = [family for family in families if family["named_right"] is not None]
    named = sum(f["named_right"] for f in known), sum(f["detected"] for f in known)

    def daily(rate: float | None) -> float | None:
        return None if rate is None or benign_per_day is None else rate * benign_per_day

    return {
        "rows": counts.rows,
        "benign": counts.benign,
        "attacks": counts.attacks,
        "counted_verdict": VERDICTS[ATTACK if evaluation.classified else NOVEL],
        "accuracy": counts.accuracy,
        "precision": counts.precision,
        "recall": counts.recall,
        "f1": counts.f1,
        "false_alarm_rate": counts.false_alarm_rate,
        "any_alarm_false_rate": either.false_alarm_rate,
        "any_alarm_recall": either.recall,
        "auc": evaluation.ranking.auc,
        "average_precision": evaluation.ranking.average_precision,
        "family_accuracy": ratio(*named),
        "weighted": {name: counts.weighted(name) for name in ("precision", "recall", "f1")},
        "intervals": {
            "accuracy": wilson(counts.tn + counts.tp, counts.rows),
            "precision": wilson(counts.tp, counts.tp + counts.fp),
            "recall": wilson(counts.tp, counts.attacks),
            "false_alarm_rate": wilson(counts.fp, counts.benign),
            "any_alarm_false_rate": wilson(either.fp, either.benign),
            "any_alarm_recall": wilson(either.tp, either.attacks),
            "auc": evaluation.ranking.auc_interval,
            "family_accuracy": wilson(*named),
        },
        "confusion": {
            label: dict(zip(VERDICTS, row, strict=True))
            for label, row in zip(("benign", "attack"), evaluation.verdicts.tolist(), strict=True)
        },
        "recall_at_false_alarms": [_at(evaluation.ranking, rate) for rate in FALSE_ALARM_RATES],
        "at_attack_rate": {
            "attack_rate": ATTACK_RATE,
            "precision": counts.precision_at(ATTACK_RATE),
            "interval": counts.precision_interval_at(ATTACK_RATE),
        },
        "budget": _budget(model, evaluation),
        "false_alarms_per_day": daily(counts.false_alarm_rate),
        "any_alarm_false_per_day": daily(either.false_alarm_rate),
        "novelty_measured": evaluation.with_novelty,
        "families": families,
    }


def _at(ranking: Ranking, limit: float) -> Summary:
    counts = ranking.at(limit)
    return {
        "limit": limit,
        "recall": ranking.recall_at(limit),
        "interval": wilson(counts.tp, counts.attacks) if ranking.has_both else None,
        "false_alarm_rate": counts.false_alarm_rate,
    }


def _budget(model: Model, evaluation: Evaluation) -> Summary | None:
    """The alarms that the budget covers, unless there is none or they could not be raised."""
    thresholds = model.thresholds
    if not (thresholds.shared or evaluation.with_novelty):
        return None
    covered = (ATTACK, NOVEL) if thresholds.shared and evaluation.classified else (NOVEL,)
    counts = evaluation.counting(*covered)
    interval = wilson(counts.fp, counts.benign)
    return {
        "limit": thresholds.false_alarms,
        "covers": [VERDICTS[verdict] for verdict in covered],
        "false_alarm_rate": counts.false_alarm_rate,
        "interval": interval,
        "exceeded": interval and interval[0] > thresholds.false_alarms,
    }


def _families(model: Model, evaluation: Evaluation) -> list[Summary]:
    trained = {name.lower() for name in model.audit.families}
    nameable = {name.lower() for name in model.families.names} if model.families else set()
    # Training attacks without names may have been of any family.
    knowable = bool(trained) or model.classifier is None
    largest_first = evaluation.families.sort("rows", "family", descending=[True, False])
    return [
        {
            "family": row["family"],
            "unseen": row["family"].lower() not in trained if row["family"] and knowable else None,
            "rows": row["rows"],
            "detected": row["detected"],
            "recall": row["detected"] / row["rows"],
            "interval": wilson(row["detected"], row["rows"]),
            "any_alarm_recall": row["alarmed"] / row["rows"],
            "named_right": row["named"] if (row["family"] or "").lower() in nameable else None,
        }
        for row in largest_first.iter_rows(named=True)
    ]
