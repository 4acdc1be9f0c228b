"""Finds the flows that came before, as when files overlap or a log lies beside its packed copy.

A second copy of each flow halves every gap and doubles every volume, which hides a beacon and
invents a long connection.
"""

from typing import Any

import numpy as np

from qaeguard.hosts.packing import UNUSABLE
from qaeguard.hosts.table import mix
from qaeguard.quantum.jit import kernel, routine
from qaeguard.quantum.simd import prefetch

_BUCKETS, _WAYS = 1 << 17, 8  # Room for the keys of the last half million flows or so.
_BUCKET = np.dtype([("keys", "u8", _WAYS)])
_AHEAD = 12  # Flows whose buckets are fetched early.
_LANDMARK_BITS = 8  # One key in 2⁸ is also kept in a second table, which reaches 2⁸ times as far.
_NEW, _SEEN_ONCE, _SEEN_TWICE = range(3)


@routine
def _key(flow: Any) -> np.uint64:
    key = mix(mix(mix(flow.identity, flow.peer[0]), flow.peer[1]), np.int64(flow.time * 1e6))
    key = mix(key, np.int64(flow.protocol) << 32 | np.int64(flow.source_port) << 16 | flow.port)
    key = mix(mix(key, np.int64(flow.duration * 1e3)), np.int64(flow.bytes_sent))
    return mix(key, 8 * np.int64(flow.bytes_received) + flow.scope) & ~np.uint64(3)


@routine
def _place(table: np.ndarray, key: np.uint64) -> Any:
    return np.int64(key >> np.uint64(2)) & (len(table) - 1)


@routine
def _enter(table: np.ndarray, key: np.uint64) -> int:
    """Note a key, and return how often it had come. After its second time, it counts from 1."""
    bucket = table[_place(table, key)].keys
    for way in range(_WAYS):
        before = np.int64(bucket[way] ^ key)  # The key's lowest two bits hold its count.
        if _SEEN_ONCE <= before <= _SEEN_TWICE:
            bucket[way] ^= np.uint64(_SEEN_ONCE ^ _SEEN_TWICE)
            return int(before)
    for way in range(_WAYS - 1, 0, -1):
        bucket[way] = bucket[way - 1]
    bucket[0] = key | np.uint64(_SEEN_ONCE)
    return _NEW


@kernel
def _mark(
    flows: np.ndarray, keys: np.ndarray, recent: np.ndarray, landmarks: np.ndarray, new: np.ndarray
) -> int:
    """Mark the new flows, and count those of them that are known only as landmarks."""
    for row in range(len(flows)):
        keys[row] = _key(flows[row])
    distant = 0
    for row in range(len(flows)):
        prefetch(recent, _place(recent, keys[min(row + _AHEAD, len(keys) - 1)]))
        flow, key = flows[row], keys[row]
        is_exact = flow.time != np.floor(flow.time)
        if flow.scope == UNUSABLE or not (is_exact or flow.source_port):
            continue
        before = _enter(recent, key)
        # In whole seconds, a flood's flows may truly be equal, so only every second one goes.
        new[row] = before == _NEW or (before == _SEEN_TWICE and not is_exact)
        if before == _NEW and key >> np.uint64(64 - _LANDMARK_BITS) == 0:
            distant += _enter(landmarks, key) != _NEW
    return distant


class Repeats:
    """Filters a stream of packed flows, in fixed memory.

    Attributes:
        dropped: the flows that were left out.
        missed: about how many more came again too late to be left out.
    """

    def __init__(self, buckets: int = _BUCKETS) -> None:
        self._recent, self._landmarks = np.zeros((2, buckets), _BUCKET)
        self.dropped = self.missed = 0

    def without(self, flows: np.ndarray) -> np.ndarray:
        """Return the flows that did not come before."""
        keys, new = np.empty(len(flows), np.uint64), np.ones(len(flows), bool)
        self.missed += _mark(flows, keys, self._recent, self._landmarks, new) << _LANDMARK_BITS
        self.dropped += len(new) - int(new.sum())
        return flows if new.all() else flows.compress(new)
