"""An evaluation's figures in words, shared by the terminal and the page."""

from collections.abc import Iterator

from qaeguard.report.metrics import Interval
from qaeguard.report.summary import Summary
from qaeguard.text import UNDEFINED, decimals, percent

Line = tuple[str, str, str, str]  # A name, a value, its interval and a remark.


def fraction(share: float | None) -> str:
    """Write an area under a curve, such as 0.9871."""
    return UNDEFINED if share is None else f"{share:.{decimals(share, 4)}f}"


def span(interval: Interval | None, *, area: bool = False) -> str:
    """Write an interval, or nothing."""
    return " to ".join(map(fraction if area else percent, interval or ()))


def flows_line(found: Summary) -> str:
    """Say how many flows of each class were evaluated."""
    return f"{found['rows']:,} flows: {found['benign']:,} benign, {found['attacks']:,} attacks"


def has_two_alarms(found: Summary) -> bool:
    """Whether `novel` is an alarm beside the verdict that accuracy counts."""
    return found["counted_verdict"] == "attack" and found["novelty_measured"]


def _line(found: Summary, name: str, key: str, remark: str = "") -> Line:
    return name, percent(found[key]), span(found["intervals"].get(key)), remark


def _daily(alarms: float | None) -> str:
    if alarms is None:
        return ""
    return f"about {alarms:,.{1 if 0 < alarms < 10 else 0}f} a day"


def headline(found: Summary) -> Iterator[Line]:
    """Yield the figures of the verdict that counts, and the AUC."""
    errors = round((1 - found["accuracy"]) * found["rows"])
    yield _line(found, "Accuracy", "accuracy", f"{errors:,} wrong")
    for name in ("Precision", "Recall", "F1"):
        weighted = percent(found["weighted"][name.lower()])
        yield _line(found, name, name.lower(), f"{weighted} weighted")
    yield _line(found, "False alarms", "false_alarm_rate", _daily(found["false_alarms_per_day"]))
    yield "AUC", fraction(found["auc"]), span(found["intervals"]["auc"], area=True), ""


def operating(found: Summary) -> Iterator[Line]:
    """Yield what running the model on a network would be like."""
    if has_two_alarms(found):
        yield _line(found, "Recall, with novel", "any_alarm_recall")
        daily = _daily(found["any_alarm_false_per_day"])
        yield _line(found, "False alarms, with novel", "any_alarm_false_rate", daily)
    if (budget := found["budget"]) and found["benign"]:
        rate, limit = budget["false_alarm_rate"], budget["limit"]
        state = "OVER" if budget["exceeded"] else "consistent with" if rate > limit else "within"
        yield (
            f"Benign called {' or '.join(budget['covers'])}",
            percent(rate),
            span(budget["interval"]),
            f"{state} the {100 * limit:g}% budget",
        )
    for point in found["recall_at_false_alarms"]:
        few = 0 < found["benign"] * point["limit"] < 3
        yield (
            f"Recall at {100 * point['limit']:g}% false alarms",
            percent(point["recall"]),
            span(point["interval"]),
            "too few benign flows" if few else "threshold chosen on these flows",
        )
    rare = found["at_attack_rate"]
    name = f"Precision at {100 * rare['attack_rate']:g}% attacks"
    yield name, percent(rare["precision"]), span(rare["interval"]), ""
    if found["family_accuracy"] is not None:
        yield _line(found, "Family named right", "family_accuracy", "of known families")


def confusion_table(found: Summary) -> list[list[str]]:
    """Return a header, then the verdicts of the benign flows and of the attacks."""
    verdicts = ["benign", "novel", "attack"]
    possible = {"benign", found["counted_verdict"], "novel" * found["novelty_measured"]}
    verdicts = [verdict for verdict in verdicts if verdict in possible]
    return [["", *(f"Called {verdict}" for verdict in verdicts)]] + [
        [name, *(f"{found['confusion'][label][verdict]:,}" for verdict in verdicts)]
        for label, name in (("benign", "Benign flows"), ("attack", "Attacks"))
    ]


def named_families(found: Summary) -> list[Summary]:
    """Return the families, unless the labels name none."""
    return found["families"] if any(family["family"] for family in found["families"]) else []


def cautions(found: Summary) -> Iterator[str]:
    """Yield what a reader must know before trusting the figures."""
    if not (found["benign"] and found["attacks"]):
        lacking = "attacks" if found["benign"] else "benign flows"
        yield f"There are no {lacking} here, so the figures that need both classes are undefined."
    if not found["benign"]:
        yield "If one of these labels means benign, name it with --benign."
    if found["budget"] and found["budget"]["exceeded"]:
        yield "False alarms exceed the budget: run calibrate on benign traffic from this source."
