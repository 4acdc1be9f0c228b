"""Where alarms start, and the benign flows' figures that the score is scaled by."""

from dataclasses import dataclass

from qaeguard.errors import InputError


@dataclass(frozen=True)
class Thresholds:
    """Where alarms start.

    Attributes:
        false_alarms: the budget, as a share of benign flows.
        shared: the budget covers both kinds of alarm; otherwise only `novel`.
        held_out: the benign flows that the thresholds were set on.
        attack: the decision value above which the verdict is `attack`.
        novel: the novelty above which a flow that passes the classifier is `novel`.
        spread: the logarithm of those flows' 99% point of novelty over its median.
        decision_p90: the benign flows' 90th percentile of the decision value, kept under `attack`.
        novelty_p90: the same for novelty.
    """

    false_alarms: float
    shared: bool = False
    held_out: int = 0
    attack: float = 0.0
    novel: float = 1.0
    spread: float = 1.0
    decision_p90: float = -1.0
    novelty_p90: float = 1.0

    def __post_init__(self) -> None:
        positive = self.false_alarms, self.novel, self.spread, self.novelty_p90
        if not (min(positive) > 0 and self.decision_p90 < self.attack and self.held_out >= 0):
            raise InputError(f"these thresholds are impossible: {self}")

    @property
    def needed(self) -> int:
        """The held-out flows that support the budget: three of them then pass the threshold."""
        return round(3 / self.false_alarms)

    @property
    def supported(self) -> bool:
        """Whether there were that many."""
        return self.held_out >= self.needed
