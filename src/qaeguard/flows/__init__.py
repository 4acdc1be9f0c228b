"""From the files that sensors write to frames of features, labels and identities."""

from qaeguard.flows.community import community_id
from qaeguard.flows.parts import Part
from qaeguard.flows.reading import read, scan
from qaeguard.flows.records import Damage, Flows, NotFlowsError, ReadOptions, Tally, concat
from qaeguard.flows.sources import total_size
from qaeguard.flows.splitter import Splitter
from qaeguard.flows.synthetic import synthetic_traffic, write_zeek

__all__ = [
    "Damage",
    "Flows",
    "NotFlowsError",
    "Part",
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
