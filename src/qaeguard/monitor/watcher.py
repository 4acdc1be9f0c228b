"""The loop: read, judge, save the position with the alerts due, then deliver those."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from qaeguard.errors import InputError
from qaeguard.flows import Tally
from qaeguard.hosts.config import Config, usual_path
from qaeguard.hosts.destinations import Destinations
from qaeguard.hosts.home import Home
from qaeguard.jobs.inputs import Inputs, options_for
from qaeguard.monitor.alarms import Batch, load_model
from qaeguard.monitor.alerts.eve import Event
from qaeguard.monitor.alerts.files import AlertFile, StandardOutput, append
from qaeguard.monitor.alerts.outbox import Destination, Outbox
from qaeguard.monitor.detection import Detection, warm_up
from qaeguard.monitor.health import Health
from qaeguard.monitor.settings import Reloader, Watch
from qaeguard.monitor.sources import Reading, Sources, is_pipe
from qaeguard.monitor.state import Changes, State, default_path, files_of
from qaeguard.monitor.tail.follower import BATCH
from qaeguard.threads import new_pool

log = logging.getLogger("qaeguard")

_IDLE = 0.01  # Seconds between looks at a quiet log.
_SAVE_EVERY = 1.0  # Seconds, when no alert is due.
_TRICKLE = 16 << 10  # Bytes of flows in one reading.
_MAX_UNSAVED = 4 << 20  # Bytes of the hunter's input, so that saving never delays an alert much.


def _absolute(path: str | Path) -> Path:
    # Links stay unresolved, since Zeek's `current` is one and its archives lie beside it.
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100


def _routes(places: Destinations, terminal: Destination | None) -> dict[str, Destination]:
    """Give each destination under the key of its queue."""
    routes: dict[str, Destination] = {"alerts": terminal or StandardOutput()}
    if places.alerts:
        routes["alerts"] = AlertFile(places.alerts)
        if terminal:
            routes["terminal"] = terminal
    if places.syslog:
        from qaeguard.monitor.alerts.syslog import Syslog

        routes["syslog"] = Syslog(places.syslog)
    if places.webhook:
        from qaeguard.monitor.alerts.webhook import Webhook

        routes["webhook"] = Webhook(places.webhook)
    return routes


class _Prepared(NamedTuple):
    """A reading, and its chunks as they become batches."""

    reading: Reading
    batches: Iterator[Batch]


class Watcher(ExitStack):
    """One run over live logs. As a context, it closes its files at the end.

    Attributes:
        stopping: set it, from a signal handler if need be, to end `run`.
    """

    def __init__(self, watch: Watch, terminal: Destination | None = None) -> None:
        """Open the state and the logs. A `terminal` shows alerts in place of standard output."""
        super().__init__()
        self.watch, self.stopping, self._terminal = watch, False, terminal
        self._model_file = Reloader(watch.model, "model") if watch.model else None
        self._config_file = Reloader(_absolute(watch.config or usual_path()), "settings")
        self.model = load_model(watch.model) if watch.model else None
        config = Config.load(watch.config)
        self.health, self._next_save = Health(self.model), 0.0
        self._positions: Changes = {}  # Of what has been judged since the last save.
        self._ahead: _Prepared | None = None
        piped = [name for name in dict.fromkeys(watch.paths) if is_pipe(name)]
        self._paths = [_absolute(name) for name in watch.paths if name not in piped]
        path = watch.state and _absolute(watch.state)
        if path is None and self._paths:
            path = default_path(map(str, self._paths), watch.destinations.alerts)
        own = [watch.model, self._config_file.path, *(files_of(path) if path else ())]
        self._own = {_absolute(file) for file in own if file}
        if clash := self._own.intersection(self._paths):
            raise InputError(f"{clash.pop()} cannot also be a log to watch")
        self._alert_files: set[Path] = set()
        self._check_alert_file(config)
        options = options_for(self.model, watch.choices)
        with ExitStack() as opened:
            self.state = opened.enter_context(State(path))
            archives = [_absolute(folder) for folder in watch.archives]
            self.sources = opened.enter_context(
                Sources(self._paths, piped, options, self.state, archives=archives, own=self._own)
            )
            self._pool = opened.enter_context(new_pool(1))
            self.outbox = opened.enter_context(closing(Outbox(self.state)))
            self.detection = Detection(self.state, self.health, watch.window)
            self._configure(config)
            self._learn_baseline()
            self.push(opened.pop_all())

    def _check_alert_file(self, config: Config) -> None:
        """Refuse an alert file that cannot be written or has another use, and never read it."""
        path = (self.watch.destinations | config.destinations).alerts
        if path is None or (path := _absolute(path)) in self._alert_files:
            return
        if path in self._own or path in self._paths:
            raise InputError(f"{path} cannot also be the alert file")
        append(path, b"")
        self._own.add(path)
        self._alert_files.add(path)

    def _configure(self, config: Config) -> None:
        watch, detection = self.watch, self.detection
        detection.home = Home.parse(watch.home or config.home)
        detection.reports.names = config.names
        self.outbox.route(_routes(watch.destinations | config.destinations, self._terminal))
        events = detection.obey(config.rules + watch.allowed)
        home = [str(subnet) for subnet in detection.home.subnets]
        with self.state.transaction():
            # `incidents` and `accept` find the settings through the state.
            self.state.store({("watcher", "config"): str(self._config_file.path)})
            self.state.store({("watcher", "home"): home})
            self._save(events)

    def _learn_baseline(self) -> None:
        """Learn from the baseline, once in the life of a state."""
        history, paths = self.detection.history, [str(_absolute(p)) for p in self.watch.baseline]
        if paths and history.baseline is None:
            baseline = Inputs(paths, choices=self.watch.choices)
            history.learn(baseline, self.detection.home)
            log.info("Baseline: %s", baseline.summary("learnt"))
        elif paths and not set(paths) <= set(history.baseline or ()):
            log.warning(
                "--baseline is not used, since this state has learnt from other traffic. "
                "To start again from it, delete %s.",
                self.state.path,
            )

    def run(self, *, once: bool = False, tick: Callable[[], None] = lambda: None) -> None:
        """Watch until told to stop, until all pipes end or, with `once`, until nothing is left."""
        if not once:
            warm_up()
        self.sources.begin(once=once)
        if self._paths:
            start = "Resuming" if self.sources.logs.resumed else "Starting at the top"
            log.info("%s; the position is kept in %s", start, self.state.path)
        while not self.stopping:
            busy = self.step()
            tick()
            if busy:
                continue
            if self.sources.pipes_ended and (once or not self._paths):
                self.sources.scan()
                if not self.step():
                    break
            self.outbox.wait(_IDLE)
        self._finish(all_read=not self.stopping)

    def step(self) -> bool:
        """Do one round of work, and tell whether more may be waiting."""
        started, health, history = time.monotonic(), self.health, self.detection.history
        if config := self._config_file.reload(self._load_config):
            self._configure(config)
            log.info("Took up the new settings in %s.", self._config_file.path)
        if self._model_file:
            self._model_file.reload(self._take_up_model)
        current = self._ahead or self._prepare(self.sources.poll())
        # In a backlog, the next flows are parsed while these are judged.
        self._ahead = self._prepare(self.sources.poll()) if current.reading.large else None
        events = self._judge(current) + self.detection.overdue()
        if events or started >= self._next_save or history.unsaved >= _MAX_UNSAVED:
            self._save(events)
        self._deliver()
        health.backlog = self.sources.logs.backlog
        if not current.reading.large and health.backlog < BATCH:
            health.caught_up = started
        return history.compact() or current.reading.more

    def _prepare(self, reading: Reading) -> _Prepared:
        work = self.detection.prepare(self.model)
        return _Prepared(reading, (self._pool.map if reading.large else map)(work, reading.chunks))

    def _judge(self, prepared: _Prepared) -> list[Event]:
        self.detection.hear(prepared.reading.names, at_once=prepared.reading.size > _TRICKLE)
        events = []
        for chunk, batch in zip(prepared.reading.chunks, prepared.batches, strict=True):
            if batch.model or not (lacking := batch.flows.lacking):
                events += self.detection.take(batch)
            elif chunk.file in self.watch.paths or Path(chunk.file) in self._paths:
                raise InputError(f"hosts cannot be followed in {chunk.file}: {lacking}")
            else:  # Some other table in a folder.
                rows, note = batch.flows.tally.read, f"Skipped {chunk.file}: {lacking}"
                self.health.count(Tally(read=rows, skipped=rows, notes=(note,)))
        self._positions |= prepared.reading.positions
        return events

    def _finish(self, *, all_read: bool) -> None:
        """Save everything, and deliver what the destinations take."""
        events = self._judge(self._ahead) if self._ahead else []
        events += self._judge(self._prepare(self.sources.flush(logs=all_read)))
        self._save(events + self.detection.groups.flush())
        self.outbox.drain()
        if not self.detection.history.compacted:
            self.detection.history.checkpoint()
        self.sources.say_what_is_left()
        if down := self.outbox.down:
            waiting = self.outbox.waiting
            counts = (
                f"{waiting[key]:,} alerts could not be written to {down[key]}" for key in down
            )
            kept = "they are kept for the next run" if self.state.path else "they are lost"
            raise InputError(f"{', and '.join(counts)}; {kept}")

    def _save(self, events: list[Event]) -> None:
        """Save the position, the hunter and the alerts as one, so that a crash splits none."""
        self._next_save = time.monotonic() + _SAVE_EVERY
        with self.state.transaction():
            self.state.store(self._positions)
            self.detection.save()
            self.outbox.add(events)
        self._positions = {}

    def _deliver(self) -> None:
        self.outbox.pump()
        self.health.undelivered = dict(self.outbox.waiting)
        self.health.down = {key: str(place) for key, place in self.outbox.down.items()}

    def _load_config(self, path: Path) -> Config:
        config = Config.load(path)
        self._check_alert_file(config)
        return config

    def _take_up_model(self, path: Path) -> None:
        """Take up a replaced model, unless it is damaged or cannot score the logs being read."""
        assert self.model
        model = load_model(path)
        if None not in (model.sensor, self.model.sensor) and model.sensor != self.model.sensor:
            raise InputError(f"{path} is now for {model.sensor} flows, not {self.model.sensor}")
        if model.digest != self.model.digest:
            self.sources.adopt(options_for(model, self.watch.choices))
            self.model = model
            self.health.use(model)
            log.info("Took up the new model %s, SHA-256 %s.", path, model.digest)
