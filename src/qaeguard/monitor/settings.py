"""What a watcher was told to do, and the files that can change that while it runs."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from qaeguard.choices import Choices
from qaeguard.errors import InputError
from qaeguard.hosts.destinations import Destinations
from qaeguard.hosts.rules import Rule, Rules, parse_network, parse_ports
from qaeguard.monitor.tail.finding import signature

log = logging.getLogger("qaeguard")

_SAVING = 1.0  # Seconds for which an empty file is taken to be one that an editor is saving.


@dataclass(frozen=True, kw_only=True)
class Watch:
    """What to watch, and how. The home network and destinations overrule the settings file's.

    Attributes:
        paths: files, folders, globs, pipes or `-`.
        model: a flow model's file; a replacement is taken up.
        baseline: earlier traffic, which a new state learns from.
        home: the home subnets.
        config: the settings file; by default the usual one, if it exists.
        state: the state file; by default one for these paths and this alert file.
        archives: folders that rotation moves files to, other than the usual ones.
        window: if given, the flow model's alarms join no incident, and those of one source in so
            many seconds make one alert.
        allowed: rules beside those of the settings file.
        choices: how to read the logs.
    """

    paths: Sequence[str]
    model: Path | None = None
    baseline: Sequence[str] = ()
    home: Sequence[str] = ()
    config: Path | None = None
    destinations: Destinations = field(default_factory=Destinations)
    state: Path | None = None
    archives: Sequence[Path] = ()
    window: float | None = None
    allowed: Rules = field(default_factory=Rules)
    choices: Choices = field(default_factory=Choices)


def allow_lists(
    sources: Iterable[str] = (), destinations: Iterable[str] = (), ports: Iterable[str] = ()
) -> Rules:
    """Turn the `--allow` options into rules. Each text may list several values, with commas."""

    def parsed[T](texts: Iterable[str], parse: Callable[[str], T]) -> tuple[T, ...]:
        return tuple(parse(item) for text in texts for item in text.replace(",", " ").split())

    rules = []
    if hosts := parsed(sources, parse_network):
        rules.append(Rule(host=hosts))
    if peers := parsed(destinations, parse_network):
        rules.append(Rule(peer=peers))
    if spans := parsed(ports, parse_ports):
        rules.append(Rule(port=spans))
    return Rules(tuple(rules))


class Reloader:
    """Notices that a file has changed, and keeps what is in use if the new content is bad."""

    def __init__(self, path: Path, what: str) -> None:
        """Make it before the file is first read. `what` is the content, for messages."""
        self.path, self._what = path, what
        self._seen = self._signature()

    def _signature(self) -> tuple[int, ...] | None:
        try:
            info = self.path.stat()
        except OSError:
            return None
        saving = info.st_size == 0 and abs(time.time() - info.st_mtime) < _SAVING
        return None if saving else signature(info)

    def reload[T](self, load: Callable[[Path], T]) -> T | None:
        """Give what `load` makes of the file, if it has changed and is good."""
        if (seen := self._signature()) in (None, self._seen):
            return None
        self._seen = seen
        try:
            return load(self.path)
        except (InputError, OSError) as error:
            log.warning("Keeping the %s in use: %s", self._what, error)
            return None
