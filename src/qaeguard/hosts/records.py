"""What the context remembers of hosts, peers, ports and conversations, and the size of each table.

Fields that hold a time hold a moment of the `clock`, unless their names end in `_time`.
"""

from typing import NamedTuple

import numpy as np

from qaeguard.hosts.clock import CLOCK
from qaeguard.hosts.table import Table, new_table

TIMELINE_HOURS = 168
# The places in an array of totals.
FLOWS, PACKETS_SENT, BYTES_SENT, BYTES_RECEIVED, FAILED, SECONDS = range(6)
TOTALS = ("totals", "f8", 6)


def record(*fields: tuple[object, ...], doubles: str = "", floats: str = "") -> np.dtype:
    """Return an aligned record of some fields, and of the named float64 and float32 ones."""
    named = [(name, "f8") for name in doubles.split()] + [(name, "f4") for name in floats.split()]
    return np.dtype([*fields, *named], align=True)


# `trusted` is when an entry's probation began; an incident moves it into the future.
CONVERSATION = record(
    TOTALS,  # These, `since_time` and `gap_squares` start again after a long silence.
    ("minutes", "u8"),  # One bit for each recent minute that had a flow.
    ("quarters", "u8"),
    doubles="first last trusted since_time latest_time",
    floats="""history source_port gap_squares in_minute in_hour log_gap gap_deviation log_size
        size_deviation log_reply reply_deviation silent refused reuse sent received seconds""",
)
PAIR = record(doubles="first last trusted", floats="history company in_minute failed_ports")
PORT = record(
    doubles="first last",
    floats="history peers_in_minute peers failed_peers in_hour seconds answered",
)
NETWORK = record(doubles="first last", floats="history answered peers")
PEER = record(floats="hosts")

# What a host did in some period: `hours` counts those that had a flow.
PROFILE = record(doubles="flows bytes_sent failed new_peers hours")
HOST = record(
    ("identity", "u8"),
    ("address", "u8", 2),  # The latest.
    ("seen", PROFILE),  # Since the baseline.
    ("usual", PROFILE),  # In the baseline or, without one, on its first day.
    doubles="""first last first_time last_time hour in_hour networks ports peers company
        inbound probes first_probe_time last_probe_time""",
)
TIMELINE = np.dtype(("u4", TIMELINE_HOURS))  # A ring of the flows in each hour.

SITE = record(
    ("clock", CLOCK),
    ("scopes", "i8", 6),  # The flows of each scope since the baseline.
    doubles="first baseline_end trusted_before epoch_end hosts first_time last_time",
)

# What the ledger needs of each flow, beside its columns.
NOTE = record(
    TOTALS,
    ("conversation", "u8"),  # The keys of its conversation, and of its pair of host and peer.
    ("pair", "u8"),
    doubles="moment clock logged_time since_time",
    floats="gap_squares history other_hosts failed known in_baseline",
)


class Memory(NamedTuple):
    """All that the context remembers."""

    site: np.ndarray
    timelines: np.ndarray
    hosts: Table
    conversations: Table
    pairs: Table
    ports: Table
    networks: Table
    peers: Table


MAX_HOSTS = 1 << 15
MAX_CONVERSATIONS = 1 << 18


def new_memory(conversations: int = MAX_CONVERSATIONS) -> Memory:
    """Return a memory of nothing, with room for some conversations and the rest in proportion."""
    hosts = conversations * MAX_HOSTS // MAX_CONVERSATIONS
    return Memory(
        np.zeros(1, SITE),
        np.zeros(1 + hosts, TIMELINE),
        new_table(HOST, hosts),
        new_table(CONVERSATION, conversations),
        new_table(PAIR, 2 * conversations),
        new_table(PORT, conversations // 2),
        new_table(NETWORK, conversations),
        new_table(PEER, conversations),
    )
