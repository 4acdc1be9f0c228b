"""The loop: read, score, group, save the position with the alerts due, then write those."""

import logging
import os
import stat
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl

from qaeguard.errors import InputError
from qaeguard.flows import Chunk, Flows, ReadOptions, Tally
from qaeguard.flows.records import MAX_DAMAGE
from qaeguard.flows.schema.mapping import map_columns
from qaeguard.jobs.inputs import options_for
from qaeguard.model.assessment import VERDICTS
from qaeguard.model.model import Model
from qaeguard.monitor.alarms import AllowList, alarms_of, times_of, with_usual_names
from qaeguard.monitor.alerts import eve, sink
from qaeguard.monitor.alerts.eve import Event
from qaeguard.monitor.groups import WINDOW, Groups
from qaeguard.monitor.health import AlarmRate, Health
from qaeguard.monitor.state import State, default_path
from qaeguard.monitor.tail.finding import signature
from qaeguard.monitor.tail.follower import BATCH, Follower
from qaeguard.monitor.tail.tails import Pipe

log = logging.getLogger("qaeguard")

_IDLE = 0.01  # Seconds between looks at a quiet log.
_SAVE_EVERY = 1.0  # Seconds, when no alert is due.
_RETRY_EVERY = 0.5  # Seconds between attempts on the alert file.
_DAMAGE_PERIOD = 3600.0  # Seconds in which `MAX_DAMAGE` damaged rows are described.
_OUTBOX = ("alerts", "unwritten")


@dataclass(frozen=True)
class Watch:
    """What to watch, and how.

    Attributes:
        model: the model file; a replacement is taken up.
        paths: files, folders, globs, pipes or `-`.
        alerts: the file that alerts are appended to.
        state: the state file; by default one for these paths and this alert file.
        archives: folders that rotation moves files to, other than the usual ones.
        window: the seconds over which a host's alarms make one alert.
        allow: the alarms that raise no alert.
    """

    model: Path
    paths: Sequence[str]
    alerts: Path | None = None
    state: Path | None = None
    archives: Sequence[Path] = ()
    window: float = WINDOW
    allow: AllowList = AllowList()  # noqa: RUF009 (It is frozen.)


def _load(path: Path) -> tuple[Model, ReadOptions]:
    """Load a model and run it once, so that the first flow does not wait for its kernels."""
    model = Model.load(path)
    kinds = {n: pl.Float64 if kind == "number" else pl.String for n, kind in model.features.items()}
    blank = pl.DataFrame(schema=kinds).clear(1)
    model.assess(blank)
    model.explain(blank)
    return model, options_for(model)


def _is_pipe(name: str) -> bool:
    try:
        return name == "-" or stat.S_ISFIFO(Path(name).stat().st_mode)
    except OSError:
        return False


def _absolute(path: str | Path) -> Path:
    # Links stay unresolved, since Zeek's `current` is one and its archives lie beside it.
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100


class Watcher(ExitStack):
    """One run over live logs. As a context, it closes its files at the end.

    Attributes:
        show: told of each batch of alerts, after the alert file has them.
        stopping: set it, from a signal handler if need be, to end `run`.
    """

    def __init__(self, watch: Watch) -> None:
        super().__init__()
        self.watch, self.stopping = watch, False
        self.show: Callable[[Sequence[Event]], None] = lambda events: None
        self._model_seen = signature(watch.model.stat())
        self.model, options = _load(watch.model)
        self.health = Health(self.model)
        piped = [name for name in dict.fromkeys(watch.paths) if _is_pipe(name)]
        self._paths = [_absolute(name) for name in watch.paths if name not in piped]
        path = watch.state and _absolute(watch.state)
        if path is None and self._paths:
            path = default_path(map(str, self._paths), watch.alerts)
        own = [_absolute(p) for p in (watch.model, watch.alerts, path, path and f"{path}-wal") if p]
        if clash := set(own) & set(self._paths):
            raise InputError(f"{clash.pop()} cannot also be a log to watch")
        if watch.alerts:
            sink.append(watch.alerts, b"")
        with ExitStack() as opened:
            self.state = State(path)
            opened.callback(self.state.close)
            self._pipes = [opened.enter_context(closing(Pipe(name, options))) for name in piped]
            archives = [_absolute(folder) for folder in watch.archives]
            self._follower = Follower(self._paths, options, self.state, archives=archives, own=own)
            opened.callback(self._follower.close)
            self._groups = Groups(self.state, watch.window)
            self.push(opened.pop_all())
        self._outbox: list[Event] = self.state.load(_OUTBOX[0]).get(_OUTBOX[1], [])
        self._retrying = True  # An earlier run may have written some of the outbox, or half a line.
        self._next_save = self._damage_until = 0.0
        self._described = 0

    def run(self, *, once: bool = False, tick: Callable[[], None] = lambda: None) -> None:
        """Watch until told to stop, until all pipes end or, with `once`, until nothing is left."""
        self._begin(once=once)
        while not self.stopping:
            busy = self.step()
            tick()
            if busy:
                continue
            if self._outbox:
                if once:
                    break
            elif all(pipe.ended for pipe in self._pipes) and (once or not self._paths):
                self._follower.scan()
                if not self.step():
                    break
            time.sleep(_RETRY_EVERY if self._outbox else _IDLE)
        self.finish()

    def _begin(self, *, once: bool) -> None:
        resumed = bool(self.state.load("follower"))
        self._follower.scan()
        for path in sorted(self._follower.absent):
            if once and not (resumed and self.state.load("log")):
                raise InputError(f"{path}: no such file")
            log.warning("%s matches no file%s.", path, "" if once else " yet; waiting for it")
        if self._paths:
            start = "Resuming" if resumed else "Starting at the top"
            log.info("%s; the position is kept in %s", start, self.state.path)

    def step(self) -> bool:
        """Do one round of work, and tell whether more may be waiting."""
        if not self._deliver():
            self.health.backlog = self._follower.backlog
            return False
        started = time.monotonic()
        self._reload()
        chunks = self._follower.poll()
        for pipe in self._pipes:
            chunks += [] if pipe.ended else pipe.read(BATCH)
        events = [event for chunk in chunks for event in self._score(chunk)]
        events += self._groups.expire()
        if events or started >= self._next_save:
            self._save(events)
        health = self.health
        health.alerts, health.folded = self._groups.opened, self._groups.folded
        health.backlog = self._follower.backlog
        if sum(chunk.size for chunk in chunks) < BATCH // 2 and health.backlog < BATCH:
            health.caught_up = started
        return self._deliver() and (self._follower.behind or bool(chunks))

    def finish(self) -> None:
        """Report the counts of the open groups, and save the position."""
        if self._deliver():
            self._save(self._groups.flush())
        if not self._deliver():
            kept = "they are kept for the next run" if self.state.path else "they are lost"
            raise InputError(f"{len(self._outbox):,} alerts could not be written; {kept}")
        if queued := self._follower.queued:
            log.warning(
                "%d files are left for the next run, first %s.", len(queued), queued[0].path
            )
        for tail in self._follower.tails.values():
            if tail.ended and tail.offset > tail.position.consumed:
                log.info(
                    "%s ends in an unfinished line, left for the next run.", tail.position.path
                )

    def _score(self, chunk: Chunk) -> list[Event]:
        flows, health = with_usual_names(chunk.parse()), self.health
        self._count(flows.tally)
        if not len(flows):
            return []
        assessment = self.model.assess(flows.features)
        alarms, events = None, []
        if assessment.verdict.any():
            for index, verdict in enumerate(VERDICTS[1:], 1):
                health.alarms[verdict] += int((assessment.verdict == index).sum())
            every = alarms_of(flows, assessment)
            alarms = self.watch.allow.without_allowed(every)
            health.allowed += every.height - alarms.height
            if alarms.height:
                events = self._groups.add(alarms, partial(self._describe, flows))
        health.rate.add(len(flows), alarms)
        # The log's clock is one that most of its flows have passed, so that no stray time moves it.
        return events + self._groups.expire(times_of(flows).quantile(0.1))

    def _describe(self, flows: Flows, alarms: pl.DataFrame) -> list[Event]:
        reasons = self.model.explain(flows.features[alarms["row"]])
        pairs = zip(alarms.iter_rows(named=True), reasons, strict=True)
        return [eve.describe(flow, why, self.model.digest) for flow, why in pairs]

    def _count(self, tally: Tally) -> None:
        if time.monotonic() >= self._damage_until:
            self._damage_until, self._described = time.monotonic() + _DAMAGE_PERIOD, 0
        described = tally.damage[: MAX_DAMAGE - self._described]
        self._described += len(described)
        for message in (*described, *(n for n in tally.notes if n not in self.health.tally.notes)):
            log.warning("%s", message)
        if described and self._described == MAX_DAMAGE:
            log.warning("Further damaged rows in this hour are only counted.")
        total = self.health.tally + replace(tally, damage=())
        self.health.tally = replace(total, notes=total.notes[-MAX_DAMAGE:])

    def _save(self, events: list[Event]) -> None:
        """Save the position, the groups and the alerts as one, so that a crash splits none."""
        self._outbox, self._next_save = events, time.monotonic() + _SAVE_EVERY
        changes = self._follower.changes() | self._groups.changes()
        if events:
            changes[_OUTBOX] = events
        if changes:
            self.state.commit(changes)

    def _deliver(self) -> bool:
        """Write the saved alerts, and tell whether none is left."""
        if not self._outbox:
            return True
        if path := self.watch.alerts:
            try:
                sink.append(path, eve.lines(self._outbox).encode(), again=self._retrying)
            except OSError as error:
                if not self.health.blocked:
                    log.warning(
                        "%s cannot be written: %s. Reading is paused.", path, error.strerror
                    )
                self.health.blocked = self._retrying = True
                return False
            if self.health.blocked:
                log.info("%s can be written again.", path)
            self.health.blocked = self._retrying = False
        self.show(self._outbox)
        self._outbox = []
        self.state.commit({_OUTBOX: None})
        return True

    def _reload(self) -> None:
        """Take up a replaced model, unless it is damaged or cannot score the logs being read."""
        path = self.watch.model
        try:
            seen = signature(path.stat())
        except OSError:
            return
        if seen == self._model_seen:
            return
        self._model_seen = seen
        splitters = [pipe.splitter for pipe in self._pipes]
        splitters += [tail.splitter for tail in self._follower.tails.values()]
        try:
            model, options = _load(path)
            if None not in (model.sensor, self.model.sensor) and model.sensor != self.model.sensor:
                raise InputError(f"{path} is now for {model.sensor} flows, not {self.model.sensor}")
            mappings = [
                s.mapping and map_columns(s.name, s.mapping.header, options) for s in splitters
            ]
        except (InputError, OSError) as error:
            log.warning("Keeping the model in use: %s", error)
            return
        for splitter, mapping in zip(splitters, mappings, strict=True):
            splitter.options, splitter.mapping = options, mapping
        if model.digest != self.model.digest:
            self.model, self._follower.options = model, options
            self.health.rate, self.health.model = AlarmRate(model), model.digest
            log.info("Took up the new model %s, SHA-256 %s.", path, model.digest)
