"""Label columns: their usual names, and their conversion to classes and families."""

import numpy as np
import polars as pl

from qaeguard.flows.schema.header import key
from qaeguard.flows.schema.values import to_category, to_text
from qaeguard.labels import ATTACK, meaning

# In order of preference.
FAMILY_NAMES = (
    *("detailed_label", "detailedlabel", "det_label", "family", "attack_family", "attack_cat"),
    *("attack_category", "attack_type", "attacktype", "attack_name", "category"),
)
LABEL_NAMES = (
    *("label", "labels", "is_attack", "attack", "attack_label", "binary_label", "is_malicious"),
    *("malicious", "class", "target", "is_anomaly", "anomaly", "ground_truth", "outcome", "y"),
    *FAMILY_NAMES,
)
_LABEL_WORDS = {"label", "labels", "attack", "malicious", "verdict", "attempted"}
# Words that name a label in some tables, and a real feature in others.
_DOUBTFUL_WORDS = {"category", "subcategory", "cat", "family", "outcome", "class", "target", "type"}
_DOUBTFUL_WORDS |= {"threat", "malware", "tactic", "technique", "scenario", "subtype"}


def is_label_name(name: str) -> bool:
    """Say whether a column's name is that of a label, or of a verdict on the flow."""
    others = ("subcategory", "difficulty", "difficulty_level", "attackid", "attackdescription")
    return key(name) in (*LABEL_NAMES, *others) or not _LABEL_WORDS.isdisjoint(key(name).split("_"))


def may_name_label(name: str) -> bool:
    """Say whether only its values can tell if a column of text with this name is a label."""
    words = set(key(name).split("_"))
    return bool(words & _DOUBTFUL_WORDS) and not words & _LABEL_WORDS


def parse_labels(
    labels: pl.Series, families: pl.Series | None, benign: tuple[str, ...]
) -> tuple[np.ndarray, pl.Series, list[str]]:
    """Give each row's class as int8, each row's family, and the distinct labels."""
    labels = to_text(labels).fill_null("")
    values = labels.unique().to_list()
    codes = labels.cast(pl.Enum(values)).to_physical().to_numpy()
    meanings = [meaning(value, benign) for value in values]
    classes = np.array([cls for cls, _ in meanings], dtype=np.int8)[codes]
    named = pl.Series("family", [family for _, family in meanings], pl.String).gather(codes)
    if families is not None:
        given = to_category(families).fill_null(named).alias("family")
        named = given.zip_with(pl.Series(classes == ATTACK), named)
    return classes, named, values
