"""The settings file: home networks, names for hosts, rules and destinations, in TOML."""

import difflib
import os
import tomllib
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import platformdirs

from qaeguard.errors import InputError
from qaeguard.files import replacing
from qaeguard.hosts.destinations import Destinations, SyslogAddress, WebhookAddress
from qaeguard.hosts.rules import RULE_KEYS, Rule, Rules, one_or_more, parse_network

MAX_BYTES = 4 << 20
_SECTIONS = ("home", "names", "destinations", "accept")

# The keys and list indices that lead to a value.
type Place = tuple[str | int, ...]


def usual_path() -> Path:
    """Return where the settings are kept unless `--config` says otherwise."""
    return platformdirs.user_config_path("qaeguard") / "qaeguard.toml"


@dataclass(frozen=True)
class Config:
    """A site's settings.

    Attributes:
        home: the home subnets; none stands for the private ranges.
        names: what people call each host, by its address.
        rules: the traffic that is accepted.
        destinations: where `watch` sends its alerts.
    """

    home: tuple[str, ...] = ()
    names: Mapping[str, str] = field(default_factory=dict)
    rules: Rules = field(default_factory=Rules)
    destinations: Destinations = field(default_factory=Destinations)

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None = None) -> Config:
        """Read a settings file. Without a path, read the usual one if there is one."""
        file = usual_path() if path is None else Path(path)
        if path is None and not file.exists():
            return cls()
        return _Reader(file, _text_of(file)).config()


def add_rule(path: Path, rule: Rule) -> bool:
    """Add a rule to a settings file, new or not, and tell whether the file lacked it.

    Every comment stays, and afterwards only the file's owner can read it.
    """
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _locked(path.parent):  # Two people may accept at once.
        text = _text_of(path) if path.exists() else ""
        if rule in _Reader(path, text).config().rules.rules:
            return False
        text = _with_rule(text, rule)
        _Reader(path, text).config()
        with replacing(path) as stream:
            os.fchmod(stream.fileno(), 0o600)
            if os.geteuid() == 0:  # Under sudo, the watcher must still be able to read it.
                owner = (path if path.exists() else path.parent).stat()
                os.fchown(stream.fileno(), owner.st_uid, owner.st_gid)
            stream.write(text.encode())
    return True


def _with_rule(text: str, rule: Rule) -> str:
    import tomlkit

    newline = "\r\n" if "\r\n" in text else "\n"
    document = tomlkit.parse(text := text.replace(newline, "\n"))
    if isinstance(inline := document.get("accept"), tomlkit.items.Array):
        inline.append(rule.to_table())
        text = document.as_string()
    else:
        # At the very end, the rule comes between no comment and the lines that it describes.
        before = text.rstrip("\n") + "\n\n" if text else ""
        text = before + tomlkit.dumps({"accept": [rule.to_table()]})
    return text.replace("\n", newline)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    import fcntl  # Reading needs no POSIX system.

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _text_of(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB, the limit for a settings file")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: this is not UTF-8; save the file as UTF-8"
        ) from None


class _Reader:
    """Checks the text of a settings file, and names the line of the first mistake."""

    def __init__(self, path: Path, text: str) -> None:
        self._path, self._text = path, text

    def config(self) -> Config:
        try:
            document = tomllib.loads(self._text)
        except tomllib.TOMLDecodeError as error:
            raise InputError(
                f"{self._path}, line {error.lineno}: this is not valid TOML ({error.msg})"
            ) from None
        except RecursionError:
            raise InputError(f"{self._path} nests its values too deeply") from None
        self._check_keys((), document, _SECTIONS)
        with self._at(("home",)):
            home = one_or_more(parse_network)(document["home"]) if document.get("home") else ()
        return Config(
            tuple(map(str, home)),
            dict(self._names(("names",), document.get("names", {}))),
            self._rules(document.get("accept", [])),
            self._destinations(document.get("destinations", {})),
        )

    def _names(self, place: Place, value: object) -> Iterator[tuple[str, str]]:
        # Without quotes, TOML takes 10.0.0.7 for four nested tables.
        if isinstance(value, dict):
            for key, inner in value.items():
                yield from self._names((*place, key), inner)
            return
        with self._at(place):
            try:
                address = ip_address(".".join(map(str, place[1:])))
            except ValueError:
                address = None
            if address is None or not isinstance(value, str):
                raise InputError('under [names], expected lines like "10.0.0.7" = "door lock"')
        yield str(address), value

    def _rules(self, tables: object) -> Rules:
        with self._at(("accept",)):
            if not isinstance(tables, list):
                raise InputError("each rule starts with [[accept]], in double brackets")
        rules = []
        for index, table in enumerate(tables):
            fields = self._table(("accept", index), table, RULE_KEYS)
            with self._at(("accept", index)):
                rules.append(Rule(**fields))
        return Rules(tuple(rules))

    def _destinations(self, table: object) -> Destinations:
        readers = {
            "alerts": self._file,
            "syslog": SyslogAddress.parse,
            "webhook": WebhookAddress.parse,
        }
        return Destinations(**self._table(("destinations",), table, readers))

    def _file(self, value: object) -> Path:
        if not isinstance(value, str) or not value or "\0" in value:
            raise InputError("expected a file's name, in quotes")
        return self._path.absolute().parent / os.path.expanduser(value)  # noqa: PTH111 (It never raises.)

    def _table(
        self, place: Place, table: Any, readers: Mapping[str, Callable[[Any], object]]
    ) -> dict[str, Any]:
        self._check_keys(place, table, readers)
        fields = {}
        for key, value in table.items():
            with self._at((*place, key)):
                fields[key] = readers[key](value)
        return fields

    def _check_keys(self, place: Place, table: object, known: Collection[str]) -> None:
        with self._at(place):
            if not isinstance(table, dict):
                raise InputError(f"expected a table with the keys {', '.join(known)}")
        for key in table:
            if key in known:
                continue
            if key == "home":
                advice = "it belongs at the top of the file, above every [section]"
            elif close := difflib.get_close_matches(key.lower(), known, 1):
                advice = f"did you mean {close[0]}?"
            else:
                advice = f"expected one of {', '.join(known)}"
            with self._at((*place, key)):
                raise InputError(f"{key} is not a setting here; {advice}")

    @contextmanager
    def _at(self, place: Place) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self._path}, line {self._line_of(place)}: {error}") from None

    def _line_of(self, place: Place) -> int:
        """Find where a value starts. Parsers keep no lines, so search the file's beginnings."""
        lines = self._text.split("\n")

        def is_defined_by(count: int) -> bool:
            for end in range(count, len(lines) + 1):  # A value may span several lines.
                with suppress(tomllib.TOMLDecodeError):
                    return _holds(tomllib.loads("\n".join(lines[:end]) + "\n"), place)
            return True

        return bisect_left(range(len(lines) + 1), True, key=is_defined_by)


def _holds(value: Any, place: Place) -> bool:
    try:
        for step in place:
            value = value[step]
    except LookupError:
        return False
    return True
