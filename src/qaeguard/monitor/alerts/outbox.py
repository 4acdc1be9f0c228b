"""Alerts wait in the state, in one queue for each destination, until that one has taken them."""

import json
import logging
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Protocol

from qaeguard.monitor.alerts.eve import Event
from qaeguard.monitor.state import State

log = logging.getLogger("qaeguard")

TIMEOUT = 10.0  # Seconds that a server has to answer.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 10.0  # Seconds between attempts on a destination that is down.
_QUEUE = "outbox "


class DeliveryError(Exception):
    """A destination has not taken some alerts, for a reason that is safe to show."""


class Destination(Protocol):
    """Where alerts go. `str` gives what messages call it."""

    @property
    def batch(self) -> int:
        """The most alerts that it takes at a time."""

    def send(self, events: Sequence[Event], *, again: bool) -> None:
        """Deliver alerts, or raise `DeliveryError`. With `again`, some may be there already."""


class _Attempt(threading.Thread):
    """One delivery, on a thread of its own so that a slow destination holds up nothing."""

    def __init__(
        self, courier: _Courier, entries: list[tuple[int, bytes]], done: threading.Event
    ) -> None:
        super().__init__(daemon=True)
        self._destination, self._again, self._done = courier.destination, courier.again, done
        self._events = [json.loads(content) for _, content in entries]
        self.last_id = entries[-1][0]
        self.error: BaseException | None = None
        self.over = False

    def run(self) -> None:
        try:
            self._destination.send(self._events, again=self._again)
        except BaseException as error:  # The watcher's own thread deals with it.
            self.error = error
        self.over = True
        self._done.set()


class _Courier:
    """How delivery to one destination stands.

    Attributes:
        again: an earlier attempt, perhaps by an earlier run, may have delivered some alerts.
        pause: the seconds from the last failure to the next attempt; 0 after a success.
        due: when the next attempt may start, by `time.monotonic`.
    """

    def __init__(self, destination: Destination) -> None:
        self.destination, self.again = destination, True
        self.attempt: _Attempt | None = None
        self.pause = self.due = 0.0


class Outbox:
    """Delivers each alert to each destination at least once, in order.

    Attributes:
        waiting: how many alerts each destination has not yet taken, by its key.
    """

    def __init__(self, state: State) -> None:
        self._state, self._done = state, threading.Event()
        self._couriers: dict[str, _Courier] = {}
        self._routed: set[str] = set()
        self.waiting = {
            name.removeprefix(_QUEUE): count
            for name, count in state.lengths().items()
            if name.startswith(_QUEUE)
        }

    def route(self, destinations: Mapping[str, Destination]) -> None:
        """Set the destinations. One that takes another's key also takes its waiting alerts."""
        for key, destination in destinations.items():
            courier = self._couriers.setdefault(key, _Courier(destination))
            courier.destination, courier.due = destination, 0.0
            self.waiting.setdefault(key, 0)
        self._routed = set(destinations)
        for key in self.waiting.keys() - self._routed:
            if count := self.waiting[key]:
                log.warning(
                    "%s alerts are kept for a %s, which is no longer set.", f"{count:,}", key
                )

    @property
    def down(self) -> dict[str, Destination]:
        """The destinations whose last attempt failed, by their keys."""
        couriers = self._couriers.items()
        return {key: c.destination for key, c in couriers if c.pause and key in self._routed}

    def add(self, events: Sequence[Event]) -> None:
        """Queue alerts, in the transaction that saves what gave rise to them."""
        contents = [json.dumps(event).encode() for event in events]
        for key in self._routed:
            for content in contents:
                self._state.append(_QUEUE + key, content)
            self.waiting[key] += len(contents)

    def pump(self, *, retry: bool = True) -> bool:
        """Note the deliveries that are over and start those due. Tell whether any is under way."""
        self._done.clear()
        for key, courier in self._couriers.items():
            if courier.attempt and courier.attempt.over:
                self._settle(key, courier, courier.attempt)
            ready = time.monotonic() >= courier.due and (retry or not courier.pause)
            if ready and not courier.attempt and self.waiting[key] and key in self._routed:
                entries = self._state.entries(_QUEUE + key, limit=courier.destination.batch)
                courier.attempt = _Attempt(courier, entries, self._done)
                courier.attempt.start()
        return any(courier.attempt for courier in self._couriers.values())

    def _settle(self, key: str, courier: _Courier, attempt: _Attempt) -> None:
        courier.attempt, courier.again = None, attempt.error is not None
        match attempt.error:
            case None:
                self.waiting[key] -= self._state.remove(_QUEUE + key, through=attempt.last_id)
                if courier.pause:
                    log.info("Alerts reach %s again.", courier.destination)
                courier.pause = 0.0
            case DeliveryError() as error:
                if not courier.pause:
                    message = "Alerts cannot reach %s: %s. They are kept until they can."
                    log.warning(message, courier.destination, error)
                courier.pause = min(max(2 * courier.pause, _FIRST_PAUSE), _LONGEST_PAUSE)
                courier.due = time.monotonic() + courier.pause
            case error:
                raise error

    def wait(self, seconds: float) -> None:
        """Sleep, but only until a delivery is over."""
        self._done.wait(seconds)

    def drain(self) -> None:
        """Deliver all that the destinations take, and give those that are down one more attempt."""
        for courier in self._couriers.values():
            courier.due = 0.0
        busy = self.pump()
        while busy:
            self.wait(1)
            busy = self.pump(retry=False)

    def close(self) -> None:
        """Let the deliveries under way end, so that no line is torn."""
        for courier in self._couriers.values():
            if courier.attempt:
                courier.attempt.join(TIMEOUT)
