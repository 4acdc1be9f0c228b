"""Throughput, memory and latency of `qaeguard watch`, on synthetic Zeek flows.

    python benchmarks/watch.py [--flows N]

The command runs as its own process, with a default model trained on labelled flows. It needs
Linux, and about 125 bytes a flow in the temporary folder.
"""

import argparse
import io
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import polars as pl
from common import table

from qaeguard.flows import read, synthetic_traffic, write_zeek
from qaeguard.flows.synthetic import START
from qaeguard.model.model import Model

QAEGUARD = [sys.executable, "-m", "qaeguard"]
RATE, MEMORY, LATENCY = 200_000, 500, 100  # The targets: flows a second, MB and ms.
ATTACK_SHARE = 0.3
PIECE = 500_000
PROBES = 100


class Running:
    """A watcher, seen from outside."""

    def __init__(self, process: subprocess.Popen[str], url: str) -> None:
        self.process, self.url = process, url

    def metric(self, name: str) -> int:
        if self.process.poll() is not None:
            sys.exit(f"watch ended early: {self.process.communicate()[1]}")
        with build_opener(ProxyHandler({})).open(self.url) as reply:
            return int(float(re.findall(rf"(?m)^{name} (.*)", reply.read().decode())[0]))

    def megabytes(self, field: str) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e6


@contextmanager
def watching(model: Path, log: Path) -> Iterator[Running]:
    files = ["--alerts", log.with_suffix(".json"), "--state", log.with_suffix(".db")]
    command = [*QAEGUARD, "watch", model, log, *files, "--metrics", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while "position is kept" not in said:
                said += process.stderr.readline() or sys.exit(f"watch did not start: {said}")
            yield Running(process, re.findall(r"http://\S+", said)[0])
        finally:
            process.terminate()
            process.communicate()


def flood(model: Path, folder: Path, flows: int) -> Iterator[tuple[str, str, str]]:
    """Time a log whose every flow is from a random host of 10.0.0.0/8."""
    pieces = (
        synthetic_traffic(
            min(PIECE, flows - done),
            seed=100 + done,
            labelled=False,
            attack_share=ATTACK_SHARE,
            new_hosts=True,
            start=START + done / RATE,
            rate=RATE,
        )
        for done in range(0, flows, PIECE)
    )
    write_zeek(pieces, ready := folder / "ready")
    with watching(model, log := folder / "flood.log") as watcher:
        ready.rename(log)
        start, scored, memory = time.perf_counter(), 0, []
        while scored < flows:
            time.sleep(0.1)
            scored = watcher.metric("qaeguard_flows_scored_total")
            memory.append((scored, watcher.megabytes("VmRSS")))
        rate = flows / (time.perf_counter() - start)
        quarters = [next(mb for seen, mb in memory if 4 * seen >= n * flows) for n in (1, 2, 3, 4)]
        alerts, folded = (
            watcher.metric(f"qaeguard_{n}_total") for n in ("alerts", "alarms_folded")
        )
        yield "Flows a second", f"{rate:,.0f} ({rate / RATE:.1f}× the target)", f"{RATE:,}"
        yield "Peak memory", f"{watcher.megabytes('VmHWM'):.0f} MB", f"under {MEMORY} MB"
        yield "Memory after each quarter", ", ".join(f"{mb:.0f}" for mb in quarters) + " MB", "flat"
        yield "Alerts; alarms folded past the limit", f"{alerts:,}; {folded:,}", ""


def trickle(model: Path, folder: Path) -> Iterator[tuple[str, str, str]]:
    """Time single alarms from new hosts, from the line's writing to the alert's."""
    flows = synthetic_traffic(20 * PROBES, seed=2, labelled=False, new_hosts=True)
    write_zeek(flows, sample := folder / "sample.log")
    alarming = Model.load(model).assess(read(sample).features).verdict > 0
    alarms = flows.filter(pl.Series(alarming)).unique("id.orig_h", maintain_order=True)
    write_zeek(alarms.clear(), log := folder / "trickle.log")
    write_zeek(alarms.head(PROBES), text := io.BytesIO(), header=False)
    output, delays, pauses = log.with_suffix(".json"), [], random.Random(0)
    with watching(model, log) as watcher, log.open("ab", buffering=0) as file:
        for line in text.getvalue().splitlines(keepends=True):
            time.sleep(pauses.uniform(0.03, 0.1))
            size, start = output.stat().st_size, time.perf_counter()
            file.write(line)
            while output.stat().st_size == size:
                if watcher.process.poll() is not None or time.perf_counter() > start + 10:
                    sys.exit("an alarm raised no alert")
                time.sleep(0.0005)
            delays.append(1000 * (time.perf_counter() - start))
    measured = f"median {np.median(delays):.0f} ms, worst {max(delays):.0f} ms of {len(delays)}"
    yield "From a line to its alert, at light load", measured, f"under {LATENCY} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--flows", type=int, default=20_000_000)
    flows = parser.parse_args().flows
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_zeek(synthetic_traffic(20_000, seed=1), training := folder / "train.log")
        train = [*QAEGUARD, "train", training, "-o", model := folder / "model.qae"]
        subprocess.run(train, check=True, stdout=subprocess.DEVNULL)
        rows = [*trickle(model, folder), *flood(model, folder, flows)]
    cores = len(os.sched_getaffinity(0))
    print(f"{flows:,} synthetic flows, {ATTACK_SHARE:.0%} of them attacks, on {cores} cores.")
    table(["`watch`", "Measured", "Target"], rows)


if __name__ == "__main__":
    main()
