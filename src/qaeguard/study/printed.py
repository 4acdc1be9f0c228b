"""What the paper prints, for comparison only. Scores are in per cent."""

from typing import NamedTuple


class Scores(NamedTuple):
    """A row of Table II or III."""

    accuracy: float
    precision: float
    recall: float
    f1: float


# The mean σ of the loss, and its mean lower and upper bounds.
TABLE_1 = {
    ("Bot-IoT", "ideal"): (0.0191, 0.1843, 0.2590),
    ("IoT-23", "ideal"): (0.0171, 0.2576, 0.3244),
    ("KDD99", "ideal"): (0.0213, 0.2826, 0.3660),
    ("Bot-IoT", "noisy"): (0.0168, 0.2906, 0.3564),
    ("IoT-23", "noisy"): (0.0302, 0.1513, 0.2699),
    ("KDD99", "noisy"): (0.0169, 0.2644, 0.3308),
}
TABLE_2 = {
    ("Bot-IoT", "ideal", "train"): Scores(99.62, 99.60, 99.62, 99.61),
    ("Bot-IoT", "ideal", "test"): Scores(92.42, 92.47, 92.42, 92.94),
    ("IoT-23", "ideal", "train"): Scores(98.75, 95.62, 98.75, 94.53),
    ("IoT-23", "ideal", "test"): Scores(99.50, 96.50, 95.00, 92.68),
    ("KDD99", "ideal", "train"): Scores(98.75, 98.74, 98.75, 98.74),
    ("KDD99", "ideal", "test"): Scores(97.66, 95.43, 98.57, 97.66),
    ("Bot-IoT", "noisy", "train"): Scores(97.34, 97.48, 97.38, 97.34),
    ("Bot-IoT", "noisy", "test"): Scores(95.45, 95.81, 95.45, 95.43),
    ("IoT-23", "noisy", "train"): Scores(98.33, 99.73, 98.33, 92.83),
    ("IoT-23", "noisy", "test"): Scores(97.37, 98.36, 98.33, 92.22),
    ("KDD99", "noisy", "train"): Scores(98.75, 98.84, 98.74, 98.76),
    ("KDD99", "noisy", "test"): Scores(98.33, 98.47, 98.33, 98.36),
}
TABLE_2_SECONDS = {
    ("Bot-IoT", "ideal"): 157369.7,
    ("IoT-23", "ideal"): 99167.8,
    ("KDD99", "ideal"): 84069.4,
    ("Bot-IoT", "noisy"): 91706.6,
    ("IoT-23", "noisy"): 86906.5,
    ("KDD99", "noisy"): 86245.4,
}
TABLE_3 = {"Bot-IoT": Scores(83.33, 88.09, 83.33, 83.33), "IoT-23": Scores(84.37, 75, 75, 74.47)}
TABLE_3_SECONDS = {"Bot-IoT": 353, "IoT-23": 212}
# The rival's accuracy and F1. The table's other rows repeat Table II.
TABLE_4 = {"IoT-23": (82.53, 79.69), "KDD99": (97.48, 97.19)}
# The introduction's floors of accuracy, simulated and on ibm_fez.
SIMULATED_FLOOR, DEVICE_FLOOR = 92, 83
# Of Figure 3: noise raised the other sets' gradients, and this one's changed more smoothly.
SMOOTHEST = "IoT-23"
