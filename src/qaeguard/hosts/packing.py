"""Connections as records of fixed width, as a home host sees them: what the kernels take."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from qaeguard.hosts import addresses
from qaeguard.hosts.addresses import INVALID, is_ipv4
from qaeguard.hosts.table import mix
from qaeguard.quantum.jit import kernel, routine

if TYPE_CHECKING:
    from qaeguard.hosts.home import Home

# A flow's scope. Only the first three were opened by a home host.
OUTBOUND, LOCAL, MULTICAST, INBOUND, FOREIGN, UNUSABLE = range(6)
ICMP, TCP, UDP, ICMPV6 = 1, 6, 17, 58
_USUALLY_UDP = (53, 67, 68, 123, 137, 138, 161, 514, 1900, 5353, 5355)
_LAST_TIME = 2.0**33  # In the year 2242.
_LONGEST = 366 * 86_400.0
_LARGEST = 1e18
_GUESSED_PACKET = 200.0  # Bytes, where a sensor counts only one of bytes and packets.

# `host` is the home end and `peer` the other; `sent` is from the end that opened the connection.
# `identity` stays with a host when its address changes. For ICMP, `port` is the type.
FLOW = np.dtype(
    [
        ("time", "f8"),
        ("identity", "u8"),
        ("host", "u8", 2),
        ("peer", "u8", 2),
        ("duration", "f4"),
        ("packets_sent", "f4"),
        ("packets_received", "f4"),
        ("bytes_sent", "f4"),
        ("bytes_received", "f4"),
        ("port", "u2"),
        ("source_port", "u2"),
        ("protocol", "u1"),
        ("scope", "u1"),
        ("verdict", "u1"),
        ("spare", "u1", 5),
    ]
)
_NUMBERS = (
    "time",
    "duration",
    "src_packets",
    "dest_packets",
    "src_bytes",
    "dest_bytes",
    "src_port",
    "dest_port",
    "proto",
    "icmp_type",
)


@routine
def identity_of(address: np.ndarray) -> np.uint64:
    """Return the identity of a host that is known only by its address."""
    return mix(address[0], address[1])


@routine
def _subnet(address: np.ndarray, masks: np.ndarray) -> int:
    for at in range(len(masks)):
        high, low = address[0] & masks[at, 1, 0], address[1] & masks[at, 1, 1]
        if high == masks[at, 0, 0] and low == masks[at, 0, 1]:
            return at
    return -1


@routine
def _scope(source: np.ndarray, destination: np.ndarray, protocol: int, masks: np.ndarray) -> int:
    if source[0] == np.uint64(INVALID) or destination[0] == np.uint64(INVALID):
        return UNUSABLE
    to_home = _subnet(destination, masks) >= 0
    if _subnet(source, masks) < 0:
        unspecified = source[0] == 0 and np.uint32(source[1]) == 0  # As in DHCP's first request.
        return INBOUND if to_home and not unspecified else FOREIGN
    if is_ipv4(destination):
        address = np.uint32(destination[1])
        broadcast = to_home and protocol != TCP and address & 0xFF == 0xFF
        if broadcast or address >> 24 >= 224:
            return MULTICAST
    elif destination[0] >> np.uint64(56) == 0xFF:
        return MULTICAST
    return LOCAL if to_home else OUTBOUND


@routine
def _known(value: float, otherwise: float, limit: float) -> float:
    return min(value, limit) if value >= 0 else otherwise


@routine
def _volume(packets: float, size: float, otherwise: tuple[float, float]) -> tuple[float, float]:
    """Return one direction's packets and bytes, and guess the one that a sensor leaves out."""
    if not (packets >= 0 or size >= 0):
        return otherwise
    packets = _known(packets, np.ceil(min(size, _LARGEST) / _GUESSED_PACKET), _LARGEST)
    return packets, _known(size, packets * _GUESSED_PACKET, _LARGEST)


@routine
def _likely_protocol(port: float) -> int:
    """Guess the protocol of a flow whose log gives only its port, if that."""
    if not port > 0:
        return 0
    return UDP if int(port) in _USUALLY_UDP else TCP


@kernel
def _pack(
    sources: np.ndarray,
    destinations: np.ndarray,
    numbers: np.ndarray,
    masks: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(out)):
        flow, source, destination = out[row], sources[row], destinations[row]
        flow.protocol = _known(numbers[8, row], _likely_protocol(numbers[7, row]), 255)
        flow.scope = _scope(source, destination, flow.protocol, masks)
        if not 0 <= numbers[0, row] < _LAST_TIME:
            flow.scope = UNUSABLE
            continue
        host, peer = (destination, source) if flow.scope == INBOUND else (source, destination)
        for word in range(2):
            flow.host[word], flow.peer[word] = host[word], peer[word]
        flow.identity = identity_of(host)
        flow.time, flow.duration = numbers[0, row], _known(numbers[1, row], 0, _LONGEST)
        sent = _volume(numbers[2, row], numbers[4, row], (1.0, _GUESSED_PACKET))
        flow.packets_sent, flow.bytes_sent = sent
        # A log that says nothing of replies must not look as if none came.
        flow.packets_received, flow.bytes_received = _volume(numbers[3, row], numbers[5, row], sent)
        if flow.protocol == ICMP or flow.protocol == ICMPV6:
            flow.port = _known(numbers[9, row], 0, 255)
        else:
            flow.source_port = _known(numbers[6, row], 0, 65_535)
            flow.port = _known(numbers[7, row], 0, 65_535)


def pack(connections: pl.DataFrame, home: Home, verdicts: np.ndarray | None = None) -> np.ndarray:
    """Return one `FLOW` record for each row of `Flows.connections`.

    Args:
        connections: the canonical columns.
        home: the subnets whose hosts are judged.
        verdicts: (rows,) a flow model's, which become evidence.
    """
    numbers = np.empty((len(_NUMBERS), connections.height))
    for row, name in zip(numbers, _NUMBERS, strict=True):
        row[:] = connections[name].to_numpy()
    ends = (addresses.parse(connections[name]) for name in ("src_ip", "dest_ip"))
    flows = np.zeros(connections.height, FLOW)
    _pack(*ends, numbers, home.masks, flows)
    if verdicts is not None:
        flows["verdict"] = verdicts
    return flows
