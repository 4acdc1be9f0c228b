"""What a model remembers of its training data."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Audit:
    """The training data in figures.

    Attributes:
        benign: the benign rows, with their repeats.
        attacks: the attack rows, with theirs.
        distinct: the rows that differ in their features.
        conflicting: the distinct rows that come with both labels.
        families: the attack families that the labels name.
        leaks: the columns that give the label away alone, with their balanced accuracy.
        unused: the columns that got no amplitude in the classifier.
        trimmed: the rows taken for hidden attacks and kept out of novelty's fit and threshold.
    """

    benign: int
    attacks: int
    distinct: int
    conflicting: int
    families: tuple[str, ...] = ()
    leaks: dict[str, float] = field(default_factory=dict)
    unused: tuple[str, ...] = ()
    trimmed: int = 0
