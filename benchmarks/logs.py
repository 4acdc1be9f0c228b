"""Detection quality of flow models on whole logs, which have hosts and times.

Run: python benchmarks/logs.py [--data DIR] [PART ...]
"""

import argparse
import gzip
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from common import DATA, HIDDEN_SHARES, table

import qaeguard
from qaeguard.jobs.evaluating import evaluate_files
from qaeguard.jobs.inputs import Inputs
from qaeguard.jobs.training import calibrate_files, train_files
from qaeguard.model.assessment import ATTACK, NOVEL
from qaeguard.model.settings import Settings
from qaeguard.text import percent

SITE_LOG = "infected-1.conn.log.gz"
LEAST_FLOWS = 2500  # An infection needs about so many to make a tenth of the log.


def hidden_in_logs(data: Path, folder: Path) -> None:
    """Train, or calibrate, on a real site's log in which the start of one infection is hidden."""
    site = data / "hosts" / "site"
    with gzip.open(site / SITE_LOG, "rt") as stream:
        lines = pl.Series(stream.read().splitlines())
    cells = lines.str.split("\t").list
    source, peer = (cells.get(place, null_on_oob=True) for place in (2, 4))
    cases = pl.read_csv(site / "truth.csv").filter(file=SITE_LOG)
    infected = {
        name: ((source == host) & peer.is_in(peers.split())).fill_null(False).to_numpy()
        for name, host, peers in cases.select("infection", "host", "peers").rows()
    }
    clean = ~np.any(list(infected.values()), axis=0)
    header = lines.str.starts_with("#").to_numpy()

    def log_of(chosen: np.ndarray) -> Path:
        path = folder / "conn.log"
        path.write_text("\n".join(lines.filter(chosen | header)) + "\n")
        return path

    settings = Settings(benign_only=True)
    # The four hosts with narrow habits, and then the computers too.
    sites = {
        "IoT hosts": source.str.starts_with("10.0.0.1").fill_null(False).to_numpy(),
        "All": clean | ~header,
    }

    def rows() -> Iterator[tuple]:
        for hosts, members in sites.items():
            usual = train_files(Inputs([log_of(clean & members)]), settings).model
            for name, own in infected.items():
                if own.sum() < LEAST_FLOWS or not members[own].all():
                    continue
                attacks = qaeguard.read(log_of(own)).features
                recall = usual.assess(attacks).detected.mean()
                trained, calibrated = [], []
                for share in HIDDEN_SHARES if recall > 0.01 else ():
                    count = (clean & members).sum() * share / (1 - share)
                    inputs = Inputs([log_of(clean & members | own & (own.cumsum() <= count))])
                    trained.append(train_files(inputs, settings).model)
                    calibrated.append(calibrate_files(usual, inputs, None)[0].model)
                found = [m.assess(attacks).detected.mean() / recall for m in trained + calibrated]
                kept = [*found[: len(trained)], min(found[len(trained) :])] if found else []
                cells = [f"{share:.0%}" for share in kept] or [""] * (1 + len(HIDDEN_SHARES))
                yield hosts, name, f"{recall:.1%}", *cells

    shares = [f"{share:.1%}" for share in HIDDEN_SHARES]
    table(["Hosts", "Infection", "Recall, clean log", *shares, "`calibrate`, at worst"], rows())


def captures_held_out(data: Path, folder: Path) -> None:
    """Hold out each of IoT-23's whole captures in turn, with and without context."""
    halves = [
        pl.read_csv(data / "iot23" / f"{n}.csv.gz", infer_schema=False) for n in ("train", "test")
    ]
    flows = pl.concat(halves).filter(pl.col("capture") != "unknown")
    end = pl.col("ts").cast(float) + pl.col("duration").cast(float, strict=False).fill_null(0)
    paths = []
    for (name,), capture in flows.sort(end).group_by("capture", maintain_order=True):
        paths.append(folder / f"{name.split('Capture-')[-1]}.csv")
        capture.write_csv(paths[-1])

    def rows() -> Iterator[tuple]:
        for held in paths:
            cells = []
            for context in (False, True):
                others = Inputs([path for path in paths if path != held])
                model = train_files(others, Settings(), context=context).model
                evaluation = evaluate_files(model, Inputs([held])).evaluation
                attack, alarm = evaluation.counting(ATTACK), evaluation.counting(ATTACK, NOVEL)
                cells += [
                    " / ".join(percent(share and round(share, 3), brief=True) for share in pair)
                    for pair in (
                        (attack.recall, alarm.recall),
                        (attack.false_alarm_rate, alarm.false_alarm_rate),
                    )
                ]
            yield held.stem, f"{alarm.attacks:,}", f"{alarm.benign:,}", *cells

    header = ["Recall", "False alarms", "Recall, with context", "False alarms, with context"]
    table(["Held out", "Attacks", "Benign", *header], rows())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (hidden_in_logs, captures_held_out)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    parser.add_argument("--data", type=Path, default=DATA)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in options.parts or parts:
            parts[part](options.data, Path(scratch))
