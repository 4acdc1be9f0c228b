"""Which column is the label, and what its values mean."""

import numpy as np
import polars as pl

from qaeguard.flows.schema.header import key
from qaeguard.flows.schema.values import to_category, to_text
from qaeguard.labels import meaning, plain

# In order of preference.
FAMILY_NAMES = (
    *("detailed_label", "detailedlabel", "det_label", "family", "attack_family", "attack_cat"),
    *("attack_category", "attack_type", "attack_name", "category"),
)
LABEL_NAMES = (
    *("label", "labels", "is_attack", "attack", "attack_label", "binary_label", "is_malicious"),
    *("malicious", "class", "target", "is_anomaly", "anomaly", "ground_truth", "outcome", "y"),
    *FAMILY_NAMES,
)


def parse_labels(
    labels: pl.Series, families: pl.Series | None, benign: tuple[str, ...]
) -> tuple[np.ndarray, pl.Series]:
    """Give each row's class as int8, and its family."""
    labels = to_text(labels).fill_null("")
    values = labels.unique().to_list()
    codes = labels.cast(pl.Enum(values)).to_physical().to_numpy()
    meanings = [meaning(value, benign) for value in values]
    classes = np.array([cls for cls, _ in meanings], dtype=np.int8)[codes]
    named = pl.Series("family", [family for _, family in meanings], pl.String).gather(codes)
    if families is not None:
        given = to_category(families).fill_null(named).alias("family")
        named = given.zip_with(pl.Series(classes == 1), named)
    return classes, named


def is_label_name(name: str) -> bool:
    """Say whether a column's name is that of a label, or of a verdict on the flow."""
    words = set(key(name).split("_"))
    return key(name) in (*LABEL_NAMES, "subcategory", "difficulty", "difficulty_level") or bool(
        words & {"label", "labels", "attack", "malicious", "verdict", "attempted"}
    )


def is_unclear_code(cells: pl.Series) -> bool:
    """Say whether labels are numbers, such as -1 and 1, of which any might mean benign."""
    codes = cells.cast(pl.String).cast(pl.Float64, strict=False).drop_nulls().unique()
    return (codes < 0).any() or (len(codes) > 1 and 0.0 not in codes)


def holds_labels(cells: pl.Series) -> bool:
    """Say whether a column of text calls rows benign, as a label does whatever its name."""
    values = cells.cast(pl.String).drop_nulls().unique().head(1000)
    return any(plain(value) in ("benign", "normal", "malicious") for value in values)
