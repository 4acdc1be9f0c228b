"""Score test flows with the `hardware` preset under a simulated device's noise.

    python benchmarks/hardware.py [--data DIR] [--rows 1000] [--shots 1024 256 64 16]

Each model is trained on the whole training file. The test flows are a seeded random sample. A run's
seconds count opening the backend, transpiling and simulating both circuits of every flow.
"""

import argparse
import time
from bisect import bisect
from pathlib import Path

import numpy as np
from common import DATA, SPLITS, table

import qaeguard
from qaeguard.devices import estimate, open_device
from qaeguard.model.settings import Settings
from qaeguard.training.pipeline import train

SETS = ("IoT-23", "Bot-IoT", "KDD99 distinct")


def flows_in_ten_minutes(shots: int) -> int:
    """Return the most flows that the usage estimate fits into the open plan's time."""
    return bisect(range(10**7), 600, key=lambda n: estimate([n, n], shots).seconds) - 1


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--shots", type=int, nargs="+", default=[1024, 256, 64, 16])
    parser.add_argument("--backend", default="fake_fez", help="aer or a simulated device")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if not arguments.backend.startswith(("aer", "fake")):
        parser.error("this benchmark runs on simulated devices only")

    cases = []
    for name in SETS:
        seen, test = (qaeguard.read(arguments.data / file) for file in SPLITS[name])
        model = train(seen.features, seen.labels, Settings.of("hardware", seed=arguments.seed))
        rows = np.random.default_rng(arguments.seed).permutation(len(test))[: arguments.rows]
        cases.append((model, test.take(rows)))

    def row(shots: int | None) -> list[str]:
        cells, slowest = [], 0.0
        for model, flows in cases:
            start = time.perf_counter()
            device = shots and open_device(arguments.backend, shots=shots, seed=arguments.seed)
            detected = model.assess(flows.features, device).detected
            slowest = max(slowest, time.perf_counter() - start)
            cells.append(f"{np.mean(detected == flows.labels):.1%}")
        cost = [f"{flows_in_ten_minutes(shots):,}", f"{slowest:.1f}"] if shots else ["", ""]
        return [f"{shots:,}" if shots else "Exact, no noise", *cells, *cost]

    print(f"Accuracy on {arguments.rows:,} test flows, simulated {arguments.backend}")
    header = ["Shots", *SETS, "Flows in ten device minutes", "Seconds a run, at most"]
    table(header, map(row, [None, *arguments.shots]))


if __name__ == "__main__":
    main()
