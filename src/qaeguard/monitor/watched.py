"""A watcher's state as other commands see it, whether or not the watcher is running."""

import logging
from dataclasses import dataclass
from pathlib import Path

from qaeguard.errors import InputError
from qaeguard.hosts.config import Config
from qaeguard.hosts.findings import Findings
from qaeguard.hosts.incidents import Incident
from qaeguard.hosts.rules import Network, parse_network
from qaeguard.monitor.alerts.groups import Group
from qaeguard.monitor.history import History
from qaeguard.monitor.state import State, usual_states

log = logging.getLogger("qaeguard")

_SHORTEST_ID = 4  # Characters, so that a slip does not match some incident by chance.


@dataclass(frozen=True)
class Watched:
    """What a watcher had found when it last saved its state, at most a second ago if it runs.

    Attributes:
        path: the state file.
        config: the watcher's settings file, which need not exist yet.
        home: its home subnets.
        groups: its open alerts for flow model's alarms that joined no incident.
    """

    path: Path
    config: Path
    home: tuple[Network, ...]
    findings: Findings
    groups: tuple[Group, ...]

    @classmethod
    def read(cls, path: Path) -> Watched:
        """Read a state file, and apply the names and the rules that its settings have now."""
        with State(path, writing=False) as state, state.decoding():
            hunter, facts = History(state).hunter, state.load("watcher")
            groups = tuple(state.load("group", Group.restored).values())
            if not facts:
                raise InputError(f"{path} holds no incidents yet; its watcher has not started")
            file, home = Path(facts["config"]), tuple(map(parse_network, facts["home"]))
        config = Config()
        try:
            config = Config.load(file) if file.exists() else config
        except (InputError, OSError) as error:
            log.warning("Going on without the settings: %s", error)
        hunter.rules = config.rules
        return cls(path, file, home, hunter.findings().named(config.names), groups)


def latest(path: Path | None) -> Watched:
    """Read the given state or, by default, the most recently written in the usual place."""
    if path is None:
        path, *others = usual_states()
        if others:
            message = "Reading %s, the latest of %d states there; --state names another."
            log.warning(message, path, 1 + len(others))
    return Watched.read(path)


def find(wanted: str, path: Path | None) -> tuple[Watched, Incident | Group]:
    """Find what has an id, or an id that starts so, in a state or in any in the usual place."""
    wanted = wanted.strip().lower()
    if len(wanted) < _SHORTEST_ID:
        raise InputError(f"give at least the first {_SHORTEST_ID} characters of an incident's id")
    for state in usual_states() if path is None else [path]:
        try:
            watched = Watched.read(state)
        except InputError as error:
            if path is not None:
                raise
            log.warning("Skipped: %s", error)
            continue
        known: list[Incident | Group] = [*watched.findings.incidents, *watched.groups]
        matches = [item for item in known if item.id.startswith(wanted)]
        if len(matches) > 1:
            raise InputError(f"{len(matches)} ids start with {wanted}; give more of it")
        if matches:
            return watched, matches[0]
    raise InputError(f"no incident has the id {wanted}; qaeguard incidents lists them")
