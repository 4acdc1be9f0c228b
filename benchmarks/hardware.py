"""Accuracy and device time of the `hardware` preset, under a simulated device's noise.

    python benchmarks/hardware.py [--data DIR] [--rows 2000] [--backend fake_fez]

Each model is trained on the whole training file. The test flows are a seeded random sample. Device
seconds are estimates, and count every flow that a run may measure again.
"""

import argparse
from bisect import bisect
from collections.abc import Iterator
from functools import partial
from itertools import starmap
from pathlib import Path

import numpy as np
from common import DATA, SPLITS, table

import qaeguard
from qaeguard.devices import Device, open_device
from qaeguard.flows import Flows
from qaeguard.model.assessment import Assessment
from qaeguard.model.model import Model
from qaeguard.model.settings import Settings
from qaeguard.training.pipeline import train

SETS = ("IoT-23", "Bot-IoT", "KDD99 distinct")
RUNS = {
    "Default": {},
    "`--first-shots 1024`": {"first_shots": 1024},
    "`--copies 1`": {"copies": 1},
    "`--copies 1 --first-shots 1024`": {"copies": 1, "first_shots": 1024},
}
PAIRS = {
    "Default": "`--copies 1`",
    "`--first-shots 1024`": "`--copies 1 --first-shots 1024`",
}
# The paper gives no sample sizes. Its Bot-IoT figures fit 12 test flows, here a fifth of all.
PAPER_TRAIN, PAPER_TEST = 48, 12


def flows_in_ten_minutes(model: Model, flows: Flows, device: Device) -> int:
    """Return the most flows, to two digits, whose plan fits into a budget of 600 seconds."""
    amplitudes = model.amplitudes(flows.features)

    def seconds(count: int) -> int:
        rows = np.resize(amplitudes, (count, amplitudes.shape[1]))
        measure, threshold = model.circuits.measure, model.thresholds.attack
        return device.plan(lambda on: on.decide(measure, rows, threshold)).whole_seconds

    counts = [digits * 10**power for power in range(5) for digits in range(10, 100)]
    return counts[bisect(counts, 600, key=seconds) - 1]


def agreement(packed: Assessment, unpacked: Assessment) -> str:
    """Give the share of equal verdicts, and the decisions' distance in standard errors."""
    distances = (packed.decision - unpacked.decision) / np.hypot(packed.error, unpacked.error)
    same = np.mean(packed.verdict == unpacked.verdict)
    return f"{same:.2%}, {np.sqrt(np.mean(distances**2)):.1f}"


def papers_run(model: Model, flows: Flows, device: Device) -> None:
    """Measure every flow's latent state, the training kernel and the test kernel."""
    circuits = model.circuits
    z = circuits.autoencoder.latent(model.amplitudes(flows.features), device)
    seen, test = np.split(circuits.feature_map.angles(z), [PAPER_TRAIN])
    device.fidelity(circuits.feature_map.ansatz.circuit, seen)
    device.fidelity(circuits.feature_map.ansatz.circuit, test, seen)


def papers_costs(name: str, flows: Flows, backend: str) -> Iterator[str]:
    """Yield a row of the table: the seconds with one row a circuit, then packed."""
    rows = np.random.default_rng(0).permutation(len(flows))
    seen = flows.take(rows[:320])
    model = train(seen.features, seen.labels, Settings.of("paper", steps=0, encoder_steps=0))
    work = partial(papers_run, model, flows.take(rows[: PAPER_TRAIN + PAPER_TEST]))
    yield name
    for copies in (1, None):
        yield f"{open_device(backend, copies=copies).plan(work).seconds:,.0f}"


def main() -> None:
    """Print Markdown tables."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--backend", default="fake_fez", help="a simulated device")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if not arguments.backend.startswith("fake"):
        parser.error("this benchmark runs on simulated devices only")

    cases, training = [], {}
    for name in SETS:
        seen, test = (qaeguard.read(arguments.data / file) for file in SPLITS[name])
        model = train(seen.features, seen.labels, Settings.of("hardware", seed=arguments.seed))
        rows = np.random.default_rng(arguments.seed).permutation(len(test))[: arguments.rows]
        cases.append((model, test.take(rows)))
        training[name] = seen
    results: dict[str, list[Assessment]] = {}

    def row(run: str, device: Device | None) -> list[str]:
        results[run] = [model.assess(flows.features, device) for model, flows in cases]
        accuracies = [
            f"{np.mean(result.detected == flows.labels):.2%}"
            for result, (_, flows) in zip(results[run], cases, strict=True)
        ]
        return [run, *accuracies, f"{flows_in_ten_minutes(*cases[0], device):,}" if device else ""]

    opened = partial(open_device, arguments.backend, seed=arguments.seed)
    devices = {run: opened(**options) for run, options in RUNS.items()} | {"Exact, no noise": None}
    print(f"Accuracy on {arguments.rows:,} test flows, simulated {arguments.backend}")
    table(["Run", *SETS, "Flows in ten device minutes"], starmap(row, devices.items()))
    print("\nPacked beside unpacked: equal verdicts, and the RMS distance in standard errors")
    table(
        ["Run", *SETS],
        (
            [run, *map(agreement, results[run], results[other], strict=True)]
            for run, other in PAIRS.items()
        ),
    )
    print(f"\nDevice seconds of the paper's run, on {PAPER_TRAIN} + {PAPER_TEST} flows")
    table(
        ["Data", "One row a circuit", "Packed"],
        (list(papers_costs(name, training[name], arguments.backend)) for name in SETS[:2]),
    )


if __name__ == "__main__":
    main()
