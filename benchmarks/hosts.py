"""How well `hunt` finds compromised hosts, beside LightGBM and two rule-based detectors.

Run: python benchmarks/hosts.py [site] [days] [week] [lightgbm]. The last adds LightGBM to `site`,
and takes several minutes, since it generates the shipped model's training sites again.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import mean, median

import numpy as np
import polars as pl
from common import DATA, table
from peers import rita_and_slips

import qaeguard
from qaeguard.hosts.behaviours import BEHAVIOURS
from qaeguard.hosts.config import Config
from qaeguard.hosts.context import Batch
from qaeguard.hosts.findings import Findings
from qaeguard.hosts.home import Home
from qaeguard.hosts.hunter import Hunter
from qaeguard.hosts.incidents import Incident
from qaeguard.hosts.judge import Judge
from qaeguard.hosts.units import duration_text
from qaeguard.jobs.hunting import hunt_files
from qaeguard.jobs.inputs import Inputs
from qaeguard.sites import shipping
from qaeguard.sites.grading import Grade, grade
from qaeguard.sites.kinds import UNSEEN
from qaeguard.sites.site import generate

SITE, DAYS = DATA / "hosts" / "site", DATA / "hosts" / "days"
BASELINE = SITE / "baseline.conn.log.gz"
INFECTED = {
    "zetaswitch": "192.168.2.115",
    "numinon": "192.168.2.115",
    "iot23-8-1": "192.168.100.113",
    "iot23-34-1": "192.168.1.195",
    "nmap": "172.16.1.11",
    "rat": "192.168.1.107",
}
FAINT = ("iot23-20-1", "iot23-21-1", "iot23-42-1", "iot23-44-1")
CLEAN = ("iot23-4-1", "iot23-5-1", "iot23-7-1", "somfy", "linux", "pc-40", "pc-43", "pc-2013")
WEEK_SEED = 4_000_001  # Neither trained nor tuned on.

type Detector = Callable[[Path], Sequence[Incident]]


def hunt(log: Path, baseline: Path | None = None, judge: Judge | None = None) -> Findings:
    """Hunt as the command does, with no flags but --baseline and --home."""
    home = Home.parse(["147.32.0.0/16"] if log.name.startswith("pc-") else [])
    earlier = Inputs([baseline] if baseline else [])
    return hunt_files(Inputs([log]), earlier, home, Config(), hunter=Hunter(judge=judge))


class BoostedJudge(Judge):
    """LightGBM in the quantum model's place, with the same columns, sites and rounds of training.

    Its bar is set so that it raises one false incident in 100 host-days on the validation sites.
    """

    def __init__(self, pool: shipping.Pool) -> None:
        examples = shipping.draw(pool, lambda rows: self._fit(rows, 100).predict)
        self._detector, attacks = self._fit(examples, 300), examples.labels
        names = [BEHAVIOURS.index(name) for name in examples.families.filter(attacks)]
        frame = examples.frame.filter(attacks)
        self._namer = _booster(frame, np.array(names), None, 30, num_class=len(set(names)))
        self._sharpness, self._bar, self._surest = 1.0, 1.0, 20.0
        sites = shipping.validation_sites()
        false = sum((shipping.hunt_site(site, self) for site in sites), Grade()).false
        allowed = int(sum(site.host_days for site in sites) / 100)
        self._bar = 1.001 * sorted((i.strength for i in false), reverse=True)[allowed]

    @staticmethod
    def _fit(examples: shipping.Examples, trees: int) -> _Trees:
        return _booster(examples.frame, examples.labels, np.sqrt(examples.weights), trees)

    def _flagged(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        frame = pl.DataFrame(batch.columns, orient="col")
        decisions = self._detector.predict(frame)
        rows = np.flatnonzero(decisions > 0)
        names = self._namer.predict(frame[rows]).argmax(axis=1) if len(rows) else rows
        return rows, decisions[rows], names


class _Trees:
    def __init__(self, booster: object) -> None:
        self.predict = lambda frame: booster.predict(frame.to_numpy(), raw_score=True)


def _booster(
    frame: pl.DataFrame, labels: np.ndarray, weights: np.ndarray | None, trees: int, **more: int
) -> _Trees:
    import lightgbm

    options = {"objective": "multiclass" if more else "binary", "lambda_l2": 10, "verbose": -1}
    data = lightgbm.Dataset(frame.to_numpy(), labels, weight=weights)
    return _Trees(lightgbm.train(options | more, data, trees))


def on_site(name: str, detect: Detector) -> tuple[object, ...]:
    """Grade a detector on the nine infected logs and the clean one."""
    truth = pl.read_csv(SITE / "truth.csv").with_columns(pl.col("peers").str.split(" "))
    cases = truth.group_by("file", maintain_order=True)
    total = sum((grade(detect(SITE / file), rows, "infection") for (file,), rows in cases), Grade())
    missed = total.infections - total.found
    return (
        name,
        total.found.total(),
        len(detect(SITE / "clean.conn.log.gz")),
        duration_text(max(median(total.delays), 0)),
        f"{median(total.incidents):g}",
        f"{mean(total.named):.0%}",
        ", ".join(f"{kind} {count}" for kind, count in missed.most_common()),
    )


def site(*, boosted: bool) -> Iterator[tuple[object, ...]]:
    """Yield a row for each detector."""
    yield on_site("`hunt`", lambda log: hunt(log, BASELINE).incidents)
    if boosted:
        judge = BoostedJudge(shipping.gather(0, shipping.SITES))
        yield on_site("LightGBM, same columns", lambda log: hunt(log, BASELINE, judge).incidents)
    earlier = qaeguard.read(BASELINE, labelled=False).connections

    def rules(log: Path, least: str) -> list[Incident]:
        connections = qaeguard.read(log, labelled=False).connections
        return rita_and_slips(earlier, connections, severity=least)

    for least in ("medium", "high"):
        name = f"RITA and Slips, reimplemented; from RITA's {least} band"
        yield on_site(name, lambda log, least=least: rules(log, least))


def days() -> Iterator[tuple[object, ...]]:
    """Yield a row for each whole log, without a baseline."""
    for name in (*INFECTED, *FAINT, *CLEAN):
        findings = hunt(next(DAYS.glob(f"{name}.*")))
        first, state = findings.hosts[0], "clean" if name in CLEAN else "infected"
        busiest = max(findings.hosts, key=lambda host: host.flows).host
        found = first.host == INFECTED.get(name, busiest) and bool(first.incidents)
        incidents = ", ".join(f"{i.behaviour} ({i.severity})" for i in findings.incidents)
        yield name, state, "" if name in CLEAN else "yes" if found else "no", incidents or "none"


def week() -> Iterator[tuple[object, ...]]:
    """Yield the false incidents of a synthetic week of 300 hosts, of kinds never trained on."""
    for name, hours in (("None", 0), ("One day", 24)):
        made = generate(WEEK_SEED, hosts=300, hours=168, baseline_hours=hours, kinds=UNSEEN)
        false, flows = len(shipping.hunt_site(made).false), made.connections.height - made.baseline
        yield name, f"{flows:,}", false, f"{100 * false / made.host_days:.2f}"


if __name__ == "__main__":
    wanted = sys.argv[1:] or ["site", "days", "week"]
    if {"site", "lightgbm"} & set(wanted):
        header = "Found, of 72", "False incidents", "Median delay", "Median incidents"
        table(("Detector", *header, "Named rightly", "Missed"), site(boosted="lightgbm" in wanted))
    if "days" in wanted:
        table(("Log", "State", "Infected host first, with an incident", "Incidents"), days())
    if "week" in wanted:
        table(("Baseline", "Flows", "False incidents", "In 100 host-days"), week())
