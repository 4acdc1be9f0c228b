"""Brings the JSON of an older model file to the present format, one version at a time."""

from typing import Any

from qaeguard.features.discretiser import case_counts

type Fields = dict[str, Any]


def _to_2(model: Fields) -> None:
    model["attack_trash"] = model["thresholds"]["calm"] = None


def _to_3(model: Fields) -> None:
    model["settings"]["habits"] = model["thresholds"]["calm_novelty"] = None


def _to_4(model: Fields) -> None:
    model["discretiser"] = model.pop("grid")
    for column in model["discretiser"]["columns"]:
        column["case_sensitive"] = case_counts(column["name"], column["vocabulary"])
    model["audit"]["leaks"] = model["audit"].pop("giveaways")
    model["settings"]["swap_weight"] = 0.001
    for usual in model["usual"]:
        del usual["range"]
    observable = model.pop("attack_trash")
    model["known_attacks"] = observable and {"matrix": observable, "covering": False}
    model["choices"] = {"legacy": True}
    # Until now, which of these two a model had decided the formula of its score.
    thresholds = model["thresholds"]
    decision_p90, novelty_p90 = thresholds.pop("calm"), thresholds.pop("calm_novelty")
    thresholds["decision_p90"] = thresholds["attack"] - 1 if decision_p90 is None else decision_p90
    thresholds["novelty_p90"] = novelty_p90 or thresholds["novel"]
    if decision_p90 is None:
        margin = {"formula": "softsign", "margin_weight": 4.0, "margin_leak": 0.0}
    elif novelty_p90 is None:
        margin = {"formula": "piecewise", "margin_weight": 2.0, "margin_leak": 0.0}
    else:
        margin = {"formula": "piecewise", "margin_weight": 3.0, "margin_leak": 0.1}
    novelty = {"novelty_weight": 4.0, "novelty_leak": 1.0 if novelty_p90 is None else 0.1}
    model["score"] = margin | novelty | {"similarity_weight": 2.0, "ordinary_share": 1.0}


_STEPS = (_to_2, _to_3, _to_4)
VERSION = 1 + len(_STEPS)


def migrate(document: Fields) -> Fields:
    """Return the model of a file's document, as the present format has it."""
    for step in _STEPS[document["version"] - 1 :]:
        step(document["model"])
    return document["model"]
