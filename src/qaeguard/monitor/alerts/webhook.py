"""Alerts as HTTP POSTs: the EVE record, with a sentence in `text` for chat services."""

import base64
import html
import http.client
import json
import ssl
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.error import HTTPError, URLError
from urllib.parse import unquote_to_bytes, urlsplit

from qaeguard.hosts.destinations import WebhookAddress
from qaeguard.monitor.alerts import eve
from qaeguard.monitor.alerts.eve import Event
from qaeguard.monitor.alerts.outbox import TIMEOUT, DeliveryError
from qaeguard.text import printable


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirected POST would become a GET, which succeeds without the alert."""

    def redirect_request(self, *arguments: object) -> None:
        return None


@dataclass(frozen=True)
class Webhook:
    """A URL that takes one alert at a time."""

    address: WebhookAddress
    batch = 1

    def __str__(self) -> str:
        return "the webhook"

    def send(self, events: Sequence[Event], *, again: bool) -> None:
        """Post the alert. Errors are put in our own words, since others' may quote the URL."""
        (event,) = events
        try:
            urllib.request.build_opener(_NoRedirects).open(
                self._request(event), None, TIMEOUT
            ).close()
        except HTTPError as error:
            error.close()
            raise DeliveryError(f"it answers with status {error.code}") from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise DeliveryError(_cause(error)) from None

    def _request(self, event: Event) -> urllib.request.Request:
        parts = urlsplit(self.address.url)
        credentials, _, place = parts.netloc.rpartition("@")
        headers = {"Content-Type": "application/json", "User-Agent": "qaeguard"}
        if credentials:
            pair = unquote_to_bytes(credentials if ":" in credentials else f"{credentials}:")
            headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
        body = json.dumps({"text": _chat_text(event)} | event).encode()
        return urllib.request.Request(parts._replace(netloc=place).geturl(), body, headers)


def _chat_text(event: Event) -> str:
    """Write an alert as code, in which a name from a log makes no link and mentions nobody."""
    text = (
        f"qaeguard {eve.fact(event, 'id')} {eve.status(event)}: {eve.severity(event)}, "
        f"{eve.behaviour(event)}, {eve.source(event)}. {eve.evidence(event)}"
    )
    text = printable(text).replace("`", "'")
    return f"`{html.escape(text, quote=False)}`"


def _cause(error: object) -> str:
    match error:
        case URLError():
            return _cause(error.reason)
        case ssl.SSLCertVerificationError():
            return "its certificate is not trusted"
        case ssl.SSLError():
            return "TLS failed"
        case TimeoutError():
            return "it does not answer"
        case OSError(strerror=str(reason)):
            return reason
    return "the exchange broke off"
