"""Brings the JSON of an older model file to the present format, one version at a time."""

from typing import Any

type Fields = dict[str, Any]


def _to_2(model: Fields) -> None:
    model["attack_trash"] = model["thresholds"]["calm"] = None


def _to_3(model: Fields) -> None:
    model["settings"]["habits"] = model["thresholds"]["calm_novelty"] = None


def _to_4(model: Fields) -> None:
    model["discretiser"] = model.pop("grid")
    model["audit"]["leaks"] = model["audit"].pop("giveaways")


_STEPS = (_to_2, _to_3, _to_4)
VERSION = 1 + len(_STEPS)


def migrate(document: Fields) -> Fields:
    """Return the model of a file's document, as the present format has it."""
    for step in _STEPS[document["version"] - 1 :]:
        step(document["model"])
    return document["model"]
