"""How a watcher is doing: counts, lag, and the alarm rate against its budget."""

import logging
import time
from collections import Counter
from dataclasses import replace

import polars as pl

from qaeguard.flows import Tally
from qaeguard.flows.records import MAX_DAMAGE
from qaeguard.model.model import Model
from qaeguard.text import percent

log = logging.getLogger("qaeguard")

_DAMAGE_PERIOD = 3600.0  # Seconds in which `MAX_DAMAGE` damaged rows are described.
# Alarms are over budget at this multiple of it, given enough of them to rule out chance.
_EXCESS, _ENOUGH = 3, 20
# So many hosts' alarms are put down to those hosts, and not to a change in the traffic.
_LOUD_HOSTS = 3
_TRACKED_HOSTS = 100
# A flow's weight in the alarm rate halves over as many flows as the budget gives this many alarms.
_HALF_LIFE = 50


class AlarmRate:
    """The recent share of flows that raise the alarms which a model's budget covers."""

    def __init__(self, model: Model) -> None:
        self.budget = model.thresholds.false_alarms
        self.shared = model.thresholds.shared or model.classifier is None  # Else `novel` alone.
        self._flows = self._alarms = 0.0
        self._hosts: dict[str, float] = {}

    def add(self, flows: int, alarms: pl.DataFrame | None) -> None:
        """Count a batch of flows, and the alarms among them."""
        kept = 0.5 ** (flows * self.budget / _HALF_LIFE)
        self._flows, self._alarms = self._flows * kept + flows, self._alarms * kept
        hosts = {host: count * kept for host, count in self._hosts.items()}
        if alarms is not None:
            covered = alarms if self.shared else alarms.filter(pl.col("verdict") == "novel")
            self._alarms += covered.height
            loudest = covered["src_ip"].drop_nulls().value_counts(sort=True).head(_TRACKED_HOSTS)
            hosts |= {host: hosts.get(host, 0) + count for host, count in loudest.rows()}
        self._hosts = {host: hosts[host] for host in _largest(hosts, _TRACKED_HOSTS)}

    @property
    def value(self) -> float:
        """The share."""
        return self._alarms / self._flows if self._flows else 0.0

    def _over(self, alarms: float) -> bool:
        return alarms >= max(_ENOUGH, _EXCESS * self.budget * self._flows)

    @property
    def drifted(self) -> bool:
        """Whether the rate is far over budget even without the loudest hosts."""
        hosts = self._hosts
        return self._over(self._alarms - sum(hosts[h] for h in _largest(hosts, _LOUD_HOSTS)))

    @property
    def advice(self) -> str:
        """What to do about the rate, if anything."""
        if self.drifted:
            return "Many hosts alarm. If they are benign, traffic has drifted: run calibrate."
        if self._over(self._alarms) and self._hosts:
            return f"Over budget because of a few hosts, most of all {_largest(self._hosts, 1)[0]}."
        return ""


def _largest(counts: dict[str, float], many: int) -> list[str]:
    return sorted(counts, key=counts.__getitem__, reverse=True)[:many]


class Health:
    """The counts of one run.

    Attributes:
        tally: what became of the rows.
        alarms: the flows of each of the flow model's verdicts but `benign`, even if allowed.
        allowed: those of them that rules or allow-lists covered.
        accepted: the alarms of either model that rules kept out of incidents.
        folded: the alarms that were past the limit on new alerts.
        alerts: the incidents and the groups that opened.
        open_incidents: the incidents that go on now.
        backlog: the bytes on disk that wait to be read.
        caught_up: when nothing was last waiting, by `time.monotonic`.
        undelivered: the alerts that wait for each destination, by its key.
        down: what messages call each destination that takes no alerts now, by its key.
        rate: the flow model's, if there is one.
        model: its SHA-256.
    """

    def __init__(self, model: Model | None) -> None:
        self.rate: AlarmRate | None = None
        self.model: str | None = None
        if model:
            self.use(model)
        self.tally = Tally()
        self.alarms: Counter[str] = Counter(attack=0, novel=0)
        self.allowed = self.accepted = self.folded = 0
        self.alerts = self.open_incidents = self.backlog = 0
        self.undelivered: dict[str, int] = {}
        self.down: dict[str, str] = {}
        self.caught_up = time.monotonic()
        self._last_status = self.caught_up, 0
        self._damage_until, self._described = 0.0, 0

    def use(self, model: Model) -> None:
        """Start to measure a flow model's alarms against its budget."""
        self.rate, self.model = AlarmRate(model), model.digest

    def count(self, tally: Tally) -> None:
        """Add some rows, and describe the damaged ones up to the hour's limit."""
        if time.monotonic() >= self._damage_until:
            self._damage_until, self._described = time.monotonic() + _DAMAGE_PERIOD, 0
        described = tally.damage[: MAX_DAMAGE - self._described]
        self._described += len(described)
        for message in (
            *described,
            *(note for note in tally.notes if note not in self.tally.notes),
        ):
            log.warning("%s", message)
        if described and self._described == MAX_DAMAGE:
            log.warning("Further damaged rows in this hour are only counted.")
        total = self.tally + replace(tally, damage=())
        self.tally = replace(total, notes=total.notes[-MAX_DAMAGE:])

    @property
    def lag(self) -> float:
        """The seconds since nothing was waiting."""
        return time.monotonic() - self.caught_up

    def status(self) -> str:
        """Give the status line; the throughput is that since the last call."""
        now, scored = time.monotonic(), self.tally.kept
        (then, before), self._last_status = self._last_status, (now, scored)
        speed = (scored - before) / max(now - then, 1e-3)
        waiting = f" ({self.backlog / 1e6:,.1f} MB)" if self.backlog else ""
        facts = [
            f"{scored:,} scored",
            f"{speed:,.{1 if speed < 10 else 0}f} flows/s",
            f"lag {self.lag:,.1f} s{waiting}",
            f"{self.tally.rejected:,} rejected",
            f"{self.open_incidents:,} open incidents",
            f"{self.alerts:,} alerts",
        ]
        advice = [
            f"{self.undelivered[k]:,} alerts wait for {name}." for k, name in self.down.items()
        ]
        if self.folded:
            facts.append(f"{self.folded:,} alarms folded")
        if rate := self.rate:
            facts.append(
                f"{'alarm' if rate.shared else 'novel'} rate {percent(rate.value, brief=True)} "
                f"(budget {percent(rate.budget, brief=True)})"
            )
            advice.append(rate.advice)
        return f"{', '.join(facts)}. {' '.join(advice)}".rstrip()

    def summary(self) -> str:
        """Give the line that ends a run."""
        tally = self.tally
        rows = f"{tally.read:,} rows read, {tally.kept:,} scored, {tally.rejected:,} rejected"
        if tally.skipped:
            rows += f", {tally.skipped:,} skipped as not flows"
        if tally.joined:
            rows += f", {tally.joined:,} joined to another record of their connection"
        sentences = [rows]
        if self.model:
            alarms = f"Alarms: {self.alarms['attack']:,} attack, {self.alarms['novel']:,} novel"
            if self.allowed:
                alarms += f"; {self.allowed:,} allow-listed"
            sentences.append(alarms)
        if self.folded:
            sentences.append(f"Alarms folded past the alert limit: {self.folded:,}")
        if self.accepted:
            sentences.append(f"Alarms that rules kept out of incidents: {self.accepted:,}")
        sentences += [f"Alerts: {self.alerts:,}", f"Open incidents: {self.open_incidents:,}"]
        return ". ".join(sentences) + "."
