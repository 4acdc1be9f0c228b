"""The addresses that alerts are sent to, as the settings file and the command line give them."""

from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from qaeguard.errors import InputError

SYSLOG_PORT = 514


@dataclass(frozen=True)
class SyslogAddress:
    """A syslog server.

    Attributes:
        transport: `tcp`, `udp`, `unix`, or empty if the user named none.
        host: its name or address, or the path of a Unix socket.
    """

    transport: str
    host: str
    port: int = SYSLOG_PORT

    @classmethod
    def parse(cls, value: object) -> SyslogAddress:
        """Read `HOST[:PORT]`, perhaps after `tcp://` or `udp://`, or the path of a socket."""
        text = value.strip() if isinstance(value, str) else ""
        if (path := text.removeprefix("unix://")).startswith("/"):
            return cls("unix", path)
        try:
            parts = urlsplit(text if "://" in text else f"//{text}")
            host, port = parts.hostname, SYSLOG_PORT if parts.port is None else parts.port
            if parts.scheme in ("", "tcp", "udp") and host and port and parts.path in ("", "/"):
                return cls(parts.scheme, host.encode("idna").decode(), port)
        except ValueError:
            pass
        raise InputError(
            "expected a syslog address like logs.example.com:514, tcp://HOST:PORT, "
            "udp://HOST:PORT or /dev/log"
        )


@dataclass(frozen=True)
class WebhookAddress:
    """A URL to post alerts to. It may hold a secret, so no message and no `repr` shows it."""

    url: str = field(repr=False)

    @classmethod
    def parse(cls, value: object) -> WebhookAddress:
        """Check a URL."""
        url = value.strip() if isinstance(value, str) else ""
        try:
            parts = urlsplit(url)
            plain = url.isascii() and url.isprintable() and " " not in url
            if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                return cls(url)
        except ValueError:
            pass
        raise InputError("expected a webhook's address like https://HOST/PATH, without spaces")


@dataclass(frozen=True)
class Destinations:
    """Where alerts go.

    Attributes:
        alerts: the file that EVE records are appended to.
    """

    alerts: Path | None = None
    syslog: SyslogAddress | None = None
    webhook: WebhookAddress | None = None

    def __or__(self, other: Destinations) -> Destinations:
        """Take from `other` what is not set here."""
        return Destinations(
            self.alerts or other.alerts, self.syslog or other.syslog, self.webhook or other.webhook
        )
