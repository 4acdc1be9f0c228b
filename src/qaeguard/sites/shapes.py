"""What a sensor records of one flow: its duration, and its packets and bytes each way."""

from typing import Any, NamedTuple

import numpy as np

from qaeguard.hosts.packing import TCP
from qaeguard.sites.dice import Dice

_PAYLOAD = 1400  # The most bytes in a packet.
_UDP_HEADERS = 28


class Shape(NamedTuple):
    """Each field is one number, or one for each flow."""

    seconds: Any
    packets_sent: Any
    packets_received: Any
    bytes_sent: Any
    bytes_received: Any


def exchange(dice: Dice, protocol: int, request: Any, reply: Any, seconds: Any) -> Shape:
    """A request and a reply of some bytes. Without a reply, a datagram goes unanswered."""
    out, back = np.ceil(request / _PAYLOAD), np.ceil(reply / _PAYLOAD)
    if protocol != TCP:
        out, back = out + back // 8, back + (back > 0) * (out // 8)  # Bulk is acknowledged.
        return Shape(seconds, out, back, request + _UDP_HEADERS * out, reply + _UDP_HEADERS * back)
    headers, chatter = dice.pick((40, 52)), dice.integers(3, 9)
    out, back = out + back // 2 + chatter, back + out // 2 + chatter - 1
    return Shape(seconds, out, back, request + headers * out + 8, reply + headers * back + 8)


def idle(dice: Dice, protocol: int, seconds: Any, interval: float) -> Shape:
    """A connection that is held open by a small message at some interval."""
    messages, size = 2 + seconds // interval, dice.between(45, 400)
    opening = dice.between(100, 3000) * (protocol == TCP)
    sent = messages * (2 if protocol == TCP and dice.chance(0.6) else 1)
    received = np.ceil(messages * dice.uniform(0.8, 1.6))
    reply = received * size * dice.between(0.8, 3) + 2 * opening
    return Shape(seconds, sent + 3, received + 2, sent * size + opening + 156, reply + 104)


def stream(seconds: Any, rate: Any, size: Any, returned: float, return_size: float) -> Shape:
    """Packets of some size at some rate, of which a share is `returned`."""
    packets = np.ceil(seconds * rate)
    back = np.floor(packets * returned)
    return Shape(seconds, packets, back, packets * size, back * return_size)


def attempt(dice: Dice, protocol: int, *, refused: bool = False, retries: int = 0) -> Shape:
    """A connection that is never made: the peer is silent, or resets it."""
    packets = 1 + retries
    size = dice.pick((40, 44, 48, 52, 60, 60, 64)) if protocol == TCP else dice.between(28, 300)
    resets = packets * (refused and protocol == TCP)
    seconds = 0.02 + 0.5 * retries if refused else 2.0**retries - 1
    return Shape(seconds, packets, resets, packets * size, 40 * resets)


def where(mask: np.ndarray, first: Shape, second: Shape) -> Shape:
    """Return the first shape for the flows of a mask, and the second for the others."""
    return Shape(*(np.where(mask, a, b) for a, b in zip(first, second, strict=True)))
