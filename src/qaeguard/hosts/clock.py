"""The log's clock, which no stray time moves, and which never runs backwards.

Counters decay by *moments*: the log's time plus an offset. The offset takes up long silences, so
that last month's baseline is not forgotten, and steps back, so that a log may precede its baseline.
"""

from typing import Any

import numpy as np

from qaeguard.quantum.jit import routine

MINUTE, HOUR, DAY = 60.0, 3600.0, 86_400.0
STEP_BACK = 256  # This many flows in a row, all over an hour behind, set the clock back.

CLOCK = np.dtype(
    [
        ("started", "i8"),
        ("now", "f8"),
        ("offset", "f8"),
        ("previous", "f8"),  # The start of the latest flow.
        ("behind", "i8"),  # How many of the latest flows were far behind.
    ]
)


@routine
def tick(clock: Any, start: float, end: float) -> float:
    """Take a flow's times, and return the moment at which it counts. A late flow counts now."""
    if not clock.started:
        clock.started, clock.now, clock.previous = 1, start, start
    clock.behind = clock.behind + 1 if end < clock.now - HOUR else 0
    if clock.behind >= STEP_BACK:
        clock.offset += clock.now - end
        clock.now, clock.previous, clock.behind = end, end, 0
    confirmed, clock.previous = min(start, clock.previous), start  # It takes two flows.
    if confirmed > clock.now:
        clock.offset -= max(confirmed - clock.now - DAY, 0.0)
        clock.now = confirmed
    return min(max(clock.now, start), clock.now + DAY) + clock.offset
