"""Alerts as syslog messages of RFC 3164, each a short EVE record."""

import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from qaeguard.hosts.destinations import SyslogAddress
from qaeguard.monitor.alerts import eve
from qaeguard.monitor.alerts.eve import Event
from qaeguard.monitor.alerts.outbox import TIMEOUT, DeliveryError

MAX_BYTES = 1024
_DAEMON = 3 << 3  # The facility.
_LEVELS = {1: 2, 2: 4, 3: 5}  # For each EVE severity: critical, warning and notice.
_REFUSAL_WAIT = 0.1  # Seconds in which a host says that nothing listens on a UDP port.
_ALERT_KEYS = ("signature_id", "signature", "severity")
# What a message has room for.
_FACTS = ("id", "update", "status", "count", "first_seen", "last_seen", "host_name", "peer_name")
_ENDS = ("src_ip", "dest_ip", "dest_port", "proto")


def message(event: Event, host: str | None) -> bytes:
    """Write an alert as one line of ASCII that fits `MAX_BYTES`."""
    alert = event["alert"]
    stamp = time.asctime()[4:19]  # Unlike strftime's, its months are English in every locale.
    origin = "qaeguard" if host is None else f"{host} qaeguard"
    header = f"<{_DAEMON + _LEVELS[alert['severity']]}>{stamp} {origin}: "
    facts = {name: alert["metadata"][name] for name in _FACTS if name in alert["metadata"]}
    record = {name: event[name] for name in ("timestamp", "event_type", *_ENDS) if name in event}
    record["alert"] = {name: alert[name] for name in _ALERT_KEYS} | {"metadata": facts}
    evidence = eve.evidence(event)
    spare = [(facts, "peer_name"), (facts, "host_name"), (record, "dest_ip"), (record, "src_ip")]
    while True:
        facts["evidence"] = [evidence]
        line = (header + eve.lines([record])).encode()
        if (excess := len(line) - MAX_BYTES) <= 0:
            return line
        if len(evidence) > 3:  # In JSON, a character takes up to 12 bytes.
            evidence = evidence[: -max(excess // 12, 1) - 3] + "..."
        else:
            table, name = spare.pop(0)
            table.pop(name, None)


@dataclass(frozen=True)
class Syslog:
    """A syslog server."""

    address: SyslogAddress
    batch = 50

    def __str__(self) -> str:
        address = self.address
        port = "" if address.transport == "unix" else f" port {address.port}"
        return f"syslog at {address.host}{port}"

    def send(self, events: Sequence[Event], *, again: bool) -> None:
        """Deliver the alerts, and learn as much as the transport can tell of their arrival."""
        transport = self.address.transport
        host = socket.gethostname().partition(".")[0][:63].encode("ascii", "ignore").decode()
        lines = [message(event, None if transport == "unix" else host) for event in events]
        try:
            if transport == "unix":
                self._send_locally(lines)
            elif transport == "udp":
                self._send_by_udp(lines)
            else:
                try:
                    self._send_by_tcp(lines)
                except ConnectionRefusedError:
                    if transport == "tcp":
                        raise
                    # A host that refuses TCP also says so if nothing listens for UDP.
                    self._send_by_udp(lines)
        except OSError as error:
            raise DeliveryError(error.strerror or error) from error

    def _send_by_tcp(self, lines: list[bytes]) -> None:
        with socket.create_connection((self.address.host, self.address.port), TIMEOUT) as stream:
            stream.sendall(b"".join(lines))
            # Syslog has no receipts, but a server that closes with bytes unread resets the stream.
            stream.shutdown(socket.SHUT_WR)
            if stream.recv(1):
                raise DeliveryError("what answers there is no plain syslog server")

    def _send_by_udp(self, lines: list[bytes]) -> None:
        places = socket.getaddrinfo(self.address.host, self.address.port, type=socket.SOCK_DGRAM)
        for family, kind, _, _, place in places:
            with socket.socket(family, kind) as datagrams:
                datagrams.settimeout(_REFUSAL_WAIT)
                try:
                    datagrams.connect(place)
                    for line in lines:
                        datagrams.send(line[:-1])
                    with suppress(TimeoutError):
                        datagrams.recv(1)
                    return
                except OSError:
                    if place == places[-1][4]:
                        raise

    def _send_locally(self, lines: list[bytes]) -> None:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams:
            datagrams.settimeout(TIMEOUT)
            datagrams.connect(self.address.host)
            for line in lines:
                datagrams.send(line[:-1])
