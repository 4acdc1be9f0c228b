"""Trains the model that `hunt` uses, on synthetic sites alone.

`python -m qaeguard.sites.shipping` writes it into the package, and grades it on other sites.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import polars as pl
import typer

from qaeguard.hosts.behaviours import BEHAVIOURS
from qaeguard.hosts.columns import NAMES, Column
from qaeguard.hosts.context import Context
from qaeguard.hosts.home import Home
from qaeguard.hosts.hunter import Hunter
from qaeguard.hosts.judge import SHIPPED, Judge
from qaeguard.hosts.packing import MULTICAST, pack
from qaeguard.model.model import Model
from qaeguard.model.settings import Settings
from qaeguard.sites.dice import Dice
from qaeguard.sites.grading import Grade, grade
from qaeguard.sites.site import Site, generate
from qaeguard.training.pipeline import train

SITES = 720
SETTINGS = Settings(
    novelty=False,
    qubits=7,
    latent_qubits=4,
    reps=20,
    kernel_qubits=5,
    kernel_reps=3,
    steps=12_000,
    batch_size=512,
    swap_weight=0.35,
)
_LARGE = 30  # One site in so many is large, and nearly clean: rare benign events need many hosts.
_BEACONING = 5  # One in so many is short, and full of plain beacons, which must never be missed.
_VALIDATION = 1_000_000  # Sites from this seed on are never trained on.
_BENIGN = -1
# An episode's nth flow is kept with a chance of this over n, since its start matters the most.
_POOL, _FIRST_ROUND, _ATTACKS, _MISTAKES = 25.0, 0.3, 3.0, 3.0
_ROUNDS, _DRAFT_STEPS = 3, 1500
_NEAR = 0.7  # A benign flow whose decision value is over minus this joins the next round.
_BENIGN_WEIGHT = 25.0
_TOO_EARLY = {"beacon": 3, "scan": 10, "flood": 20, "brute-force": 8, "new-peer": 2}  # First flows.
# Measures get relative and absolute noise, so that none of the generator's own values is learnt.
_BLUR, _GRAIN = 0.15, 0.03
_OVERLOOKED = 0.25  # The share of infections that are left to join their host's baseline.


type Decider = Callable[[pl.DataFrame], np.ndarray]


class Examples(NamedTuple):
    """Rows to train on, as `train` takes them."""

    frame: pl.DataFrame
    labels: np.ndarray
    weights: np.ndarray
    families: pl.Series


def random_site(seed: int, infected: float) -> Site:
    """Return a site of any size, with a baseline of any length or none."""
    dice = Dice(seed, 1)
    if seed % _BEACONING == 1:
        hours, baseline = dice.between(2, 24), dice.between(4, 48) * dice.chance(0.4)
        return generate(seed, hosts=16, hours=hours, baseline_hours=baseline, beaconing=0.8)
    if seed % _LARGE == 0:
        hosts, days = dice.count(30, 150), dice.uniform(2, 5)
        baseline = 24 * dice.chance(0.5)
        return generate(seed, hosts=hosts, hours=24 * days, baseline_hours=baseline, infected=0.1)
    return generate(
        seed,
        hosts=dice.count(1, 24),
        hours=dice.between(4, 36),
        baseline_hours=dice.between(1, 60) * dice.chance(0.65),
        infected=infected,
        quirks=True,
    )


@dataclass(frozen=True, eq=False)
class Pool:
    """Flows in their context, from which each round draws.

    Attributes:
        columns: (len(NAMES), rows).
        behaviours: (rows,) an index into `BEHAVIOURS`, or −1 for a benign flow.
        episodes: (rows,) numbers that differ between episodes.
    """

    columns: np.ndarray
    behaviours: np.ndarray
    episodes: np.ndarray

    def frame(self, rows: np.ndarray | slice, dice: Dice | None = None) -> pl.DataFrame:
        """Return the columns of some rows; with dice, blurred."""
        columns = self.columns[:, rows].astype(np.float64)
        if dice:
            measures = columns[Column.seconds :]
            measures *= np.exp(_BLUR * dice.standard_normal(measures.shape))
            measures += _GRAIN * dice.standard_normal(measures.shape)
        return pl.DataFrame(dict(zip(NAMES, columns, strict=True)), nan_to_null=True)

    def decisions(self, decide: Decider) -> np.ndarray:
        """Return a model's decision value for each row."""
        starts, step = range(0, len(self.episodes), 200_000), 200_000
        frames = (self.frame(slice(start, start + step)) for start in starts)
        return np.concatenate([decide(frame) for frame in frames])


def _by_episode(episodes: np.ndarray, among: np.ndarray, count: pl.Expr) -> np.ndarray:
    """Return for each row a count over its episode, which may use the mask `among`."""
    rows = pl.DataFrame({"episode": episodes, "among": among})
    return rows.select(count.over("episode")).to_series().to_numpy()


def _thinned(episodes: np.ndarray, among: np.ndarray, density: float, dice: Dice) -> np.ndarray:
    """Return a mask that keeps the nth row of each episode, `among` some, by chance density / n."""
    ranks = _by_episode(episodes, among, pl.col("among").cum_sum())
    return among & (dice.random(len(episodes)) * ranks < density)


def _in_context(seed: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield the columns, behaviours and episodes of some of one site's flows."""
    dice, site, context = Dice(seed, 2), random_site(seed, infected=1.6), Context()
    flows, episodes = pack(site.connections, Home()), site.connections["episode"].to_numpy()
    codes = [BEHAVIOURS.index(e.behaviour) if e.behaviour else _BENIGN for e in site.episodes]
    behaviours = np.array(codes, np.int8)[episodes]
    caught = (behaviours != _BENIGN) & (dice.random(len(codes)) > _OVERLOOKED)[episodes]
    # After a baseline, an episode's flows stand in a new context, so they count from 1 again.
    episodes = 2 * (episodes + np.int64(seed << 24)) + (np.arange(len(flows)) >= site.baseline)
    kept, start = _thinned(episodes, flows["scope"] <= MULTICAST, _POOL, dice), 0
    for part in (flows[: site.baseline], flows[site.baseline :]):
        for batch in context.batches(part):
            rows = slice(start, start := start + len(batch.flows))
            context.quarantine(batch, np.flatnonzero(caught[rows]))
            columns = batch.columns[:, kept[rows]].astype(np.float32)
            yield columns, behaviours[rows][kept[rows]], episodes[rows][kept[rows]]
        context.end_baseline()


def gather(seed: int, sites: int) -> Pool:
    """Generate training sites."""
    first = seed * sites % _VALIDATION
    parts = [part for site in range(first, first + sites) for part in _in_context(site)]
    return Pool(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


def _attack_rows(pool: Pool, dice: Dice) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of the attack rows to train on, and each row's weight if it is one."""
    attack = pool.behaviours != _BENIGN
    ranks = _by_episode(pool.episodes, attack, pl.col("among").cum_sum())
    sizes = _by_episode(pool.episodes, attack, pl.len())
    early = np.array([_TOO_EARLY.get(name, 0) for name in BEHAVIOURS])[pool.behaviours]
    evident = attack & (ranks > np.minimum(early, sizes // 4))
    chosen = _thinned(pool.episodes, evident, _ATTACKS, dice)
    counts = _by_episode(pool.episodes, chosen, pl.col("among").sum())
    # An infection of one or two flows must not be drowned by those of many.
    return chosen, (8 / counts.clip(2, 8)) ** 2


def draw(pool: Pool, draft: Callable[[Examples], Decider], seed: int = 0) -> Examples:
    """Choose the training rows in rounds. Each adds the benign flows that a draft nearly flags."""
    dice, attack = Dice(seed, 3), pool.behaviours != _BENIGN
    benign = _thinned(pool.episodes, ~attack, _FIRST_ROUND, dice)
    attacks, weights = _attack_rows(pool, dice)

    def examples() -> Examples:
        rows = np.flatnonzero(benign | attacks)
        families = pl.Series([*BEHAVIOURS, None]).gather(pool.behaviours[rows])
        row_weights = np.where(attack[rows], weights[rows], _BENIGN_WEIGHT)
        return Examples(pool.frame(rows, dice), attack[rows], row_weights, families)

    for _ in range(_ROUNDS):
        decisions = pool.decisions(draft(examples()))
        benign |= _thinned(pool.episodes, ~attack & (decisions > -_NEAR), _MISTAKES, dice)
    return examples()


def fit(examples: Examples, settings: Settings) -> Model:
    """Train the paper's pipeline."""
    frame, labels, weights, families = examples
    return train(frame, labels, settings, weights=weights, families=families)


def build(pool: Pool, seed: int) -> Model:
    """Train drafts to choose the rows, and then the model."""
    settings = replace(SETTINGS, seed=seed)

    def draft(examples: Examples) -> Decider:
        model = fit(examples, replace(settings, steps=_DRAFT_STEPS))
        return lambda frame: model.assess(frame, families=False).logit

    return fit(draw(pool, draft, seed), settings)


def hunt_site(site: Site, judge: Judge | None = None) -> Grade:
    """Hunt on a site, and grade the incidents."""
    hunter, flows = Hunter(judge=judge), pack(site.connections, Home())
    if site.baseline:
        hunter.learn(flows[: site.baseline])
    hunter.observe(flows[site.baseline :])
    return grade(hunter.findings().incidents, site.infections())


def validation_sites(count: int = SITES // 5) -> list[Site]:
    """Return sites that no seed trains on."""
    return [random_site(2 * _VALIDATION + number, infected=0.3) for number in range(count)]


def summary(sites: list[Site], judge: Judge) -> str:
    """Grade a judge on some sites, in one line."""
    total = sum((hunt_site(site, judge) for site in sites), Grade())
    rate = 100 * len(total.false) / sum(site.host_days for site in sites)
    found = ", ".join(f"{name} {total.found[name]}/{n}" for name, n in total.infections.items())
    return (
        f"{total.found.total()}/{total.infections.total()} found ({found}), "
        f"{np.mean(total.named):.0%} named rightly, median delay {median(total.delays):.0f} s, "
        f"{rate:.2f} false incidents in 100 host-days"
    )


def main(seed: int = 0, sites: int = SITES, output: Path = SHIPPED, tune: bool = False) -> None:
    """Train and save the model. With --tune, grade the saved one at other weights of an alarm."""
    if not tune:
        build(gather(seed, sites), seed).save(output)
    model, held_out = Model.load(output), validation_sites(sites // 5)
    print("On synthetic sites:", summary(held_out, Judge(model)))
    for sharpness in (2, 3, 4) if tune else ():
        for bar in (10, 30, 100, 300):
            print(sharpness, bar, summary(held_out, Judge(model, sharpness, bar)))


if __name__ == "__main__":
    typer.run(main)
