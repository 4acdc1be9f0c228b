"""From the files that sensors write to frames of features, labels and identities."""

from qaeguard.flows.chunks import Chunk
from qaeguard.flows.community import community_id
from qaeguard.flows.io.reading import read, scan
from qaeguard.flows.io.sources import total_size
from qaeguard.flows.io.splitter import Splitter
from qaeguard.flows.records import Damage, Flows, NotFlowsError, ReadOptions, Tally, concat
from qaeguard.flows.synthetic import synthetic_traffic, write_zeek

__all__ = [
    "Chunk",
    "Damage",
    "Flows",
    "NotFlowsError",
    "ReadOptions",
    "Splitter",
    "Tally",
    "community_id",
    "concat",
    "read",
    "scan",
    "synthetic_traffic",
    "total_size",
    "write_zeek",
]
