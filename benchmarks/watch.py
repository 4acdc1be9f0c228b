"""Throughput, memory and latency of `qaeguard watch`, on synthetic Zeek flows.

    python benchmarks/watch.py [--flows N]

The command runs as its own process. It needs Linux, and about 125 bytes a flow in the temporary
folder.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
from common import table

from qaeguard.flows import synthetic_traffic, write_zeek
from qaeguard.flows.synthetic import START

QAEGUARD = [sys.executable, "-m", "qaeguard"]
RATE, MEMORY, LATENCY = 400_000, 600, 200  # The targets: flows a second, MB and ms.
SHORT_RUN = 400_000
ATTACK_SHARE = 0.3
LOGGED_RATE = 2_000  # Flows a second, by the log's own times.
PIECE = 500_000
PROBES, PROBE_FLOWS = 50, 200

type Row = tuple[str, str, str]


class Running:
    """A watcher, seen from outside."""

    def __init__(self, process: subprocess.Popen[str], url: str, log: Path) -> None:
        self.process, self.url, self.log = process, url, log

    def metric(self, name: str) -> int:
        if self.process.poll() is not None:
            sys.exit(f"watch ended early: {self.process.communicate()[1]}")
        with build_opener(ProxyHandler({})).open(self.url) as reply:
            return int(float(re.findall(rf"(?m)^{name} (.*)", reply.read().decode())[0]))

    def megabytes(self, field: str) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e6

    def state_megabytes(self) -> float:
        files = self.log.parent.glob(f"{self.log.stem}.db*")
        return sum(file.stat().st_size for file in files) / 1e6


@contextmanager
def watching(log: Path, *model: Path) -> Iterator[Running]:
    """Start a watcher on a log that does not exist yet, and wait until it is ready."""
    (config := log.with_suffix(".toml")).touch()
    files = ["--alerts", log.with_suffix(".json"), "--state", log.with_suffix(".db")]
    command = [*QAEGUARD, "watch", *model, log, *files, "--config", config, "--metrics", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while "position is kept" not in said:
                said += process.stderr.readline() or sys.exit(f"watch did not start: {said}")
            yield Running(process, re.findall(r"http://\S+", said)[0], log)
        finally:
            process.terminate()
            process.communicate()


def flood(watcher: Running, flows: int, *, new_hosts: bool) -> tuple[str, list[list[float]]]:
    """Give a watcher a log all at once. Return its speed, and its sizes after each quarter."""
    pieces = (
        synthetic_traffic(
            min(PIECE, flows - done),
            seed=100 + done,
            labelled=False,
            attack_share=ATTACK_SHARE,
            new_hosts=new_hosts,
            start=START + done / LOGGED_RATE,
            rate=LOGGED_RATE,
        )
        for done in range(0, flows, PIECE)
    )
    write_zeek(pieces, ready := watcher.log.with_name("ready"))
    ready.rename(watcher.log)
    start, scored, sizes = time.perf_counter(), 0, []
    while scored < flows:
        time.sleep(0.05)
        scored = watcher.metric("qaeguard_flows_scored_total")
        sizes.append((scored, watcher.megabytes("VmRSS"), watcher.state_megabytes()))
    rate = flows / (time.perf_counter() - start)
    quarters = [next(now for seen, *now in sizes if 4 * seen >= n * flows) for n in (1, 2, 3, 4)]
    return f"{rate:,.0f} ({rate / RATE:.1f}× the target)", quarters


def scan(host: str, start: float, dice: random.Random) -> bytes:
    """Return the lines of one host's search for Telnet servers."""
    cells = "23 tcp - - - - S0 - - 0 S 1 40 0 0 -"
    peers = (f"100.{dice.randrange(128, 256)}.{dice.randrange(256)}.9" for _ in range(PROBE_FLOWS))
    rows = (f"{start + n / 100} C{n} {host} 40000 {peer} {cells}\n" for n, peer in enumerate(peers))
    return "".join(rows).replace(" ", "\t").encode()


def latency(watcher: Running, start: float) -> str:
    """Time new hosts' scans, from the writing of the lines to that of the incident."""
    delays, dice = [], random.Random(0)
    with watcher.log.open("ab", 0) as log, watcher.log.with_suffix(".json").open("rb") as alerts:
        for probe in range(PROBES):
            time.sleep(dice.uniform(0.03, 0.1))
            alerts.read()
            lines = scan(host := f"172.16.0.{probe + 1}", start + 3 * probe, dice)
            written, text = time.perf_counter(), b""
            log.write(lines)
            while json.dumps(host).encode() not in (text := text + alerts.read()):
                if time.perf_counter() > written + 10:
                    sys.exit("a scan raised no incident")
                time.sleep(0.0005)
            delays.append(1000 * (time.perf_counter() - written))
    return f"median {np.median(delays):.0f} ms, worst {max(delays):.0f} ms of {len(delays)}"


def measure(folder: Path, flows: int) -> Iterator[Row]:
    logs = (folder / f"{number}.log" for number in count())
    short, speed, soon = min(flows, SHORT_RUN), f"{RATE:,}", f"under {LATENCY} ms"
    with watching(next(logs)) as watcher:
        write_zeek(synthetic_traffic(1, seed=0, labelled=False), watcher.log)
        yield "From a line to its incident, from the start", latency(watcher, START + 1), soon
    with watching(next(logs)) as watcher:
        yield (
            f"Flows a second, {short:,} of one site",
            flood(watcher, short, new_hosts=False)[0],
            speed,
        )
    write_zeek(synthetic_traffic(20_000, seed=1), training := folder / "train.log")
    train = [*QAEGUARD, "train", training, "-o", model := folder / "model.qae"]
    subprocess.run(train, check=True, capture_output=True)
    with watching(next(logs), model) as watcher:
        yield "The same with a flow model", flood(watcher, short, new_hosts=False)[0], ""
    with watching(next(logs)) as watcher:
        rate, quarters = flood(watcher, flows, new_hosts=True)
        yield f"Flows a second, {flows:,} from ever-new hosts", rate, speed
        memory, state = (
            ", ".join(f"{mb:.0f}" for mb in sizes) for sizes in zip(*quarters, strict=True)
        )
        yield "Memory after each quarter of those", f"{memory} MB", "flat"
        yield "Peak memory", f"{watcher.megabytes('VmHWM'):.0f} MB", f"under {MEMORY} MB"
        yield "State file after each quarter", f"{state} MB", "bounded"
        delay = latency(watcher, START + flows / LOGGED_RATE)
        yield "From a line to its incident, after those", delay, soon


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--flows", type=int, default=20_000_000)
    flows, cores = parser.parse_args().flows, len(os.sched_getaffinity(0))
    print(f"Synthetic flows, {ATTACK_SHARE:.0%} of them attacks, on {cores} cores.")
    with tempfile.TemporaryDirectory() as folder:
        table(["`watch`", "Measured", "Target"], measure(Path(folder), flows))


if __name__ == "__main__":
    main()
