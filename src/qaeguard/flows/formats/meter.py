"""The program that runs NFStream, apart from the process that wants the flows.

NFStream forks, pins itself to some CPUs, swallows Ctrl-C and waits for ever if its child dies.
This file is run by its path and imports nothing from qaeguard. Each line of standard input is a
request, as JSON: a capture's `path`, and the `columns` to give. The answer is one JSON line for
each batch of rows, then `null`, or else a string that says what is wrong with the capture.
"""

import json
import os
import signal
import sys
from collections.abc import Iterator
from itertools import batched
from typing import Any

_BATCH = 10_000
_ICMP = (1, 58)


def _stop_if_a_child_failed(*_: object) -> None:
    """End this process soon, which leaves NFStream the time to report an error of its own."""
    try:
        child = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return
    if child is not None and child.si_status:
        signal.alarm(1)


def _identity(flow: Any) -> tuple[str, str, int]:
    return flow.src_ip, flow.dst_ip, flow.bidirectional_first_seen_ms


def _icmp_codes(path: str, ethernet: bool) -> dict[tuple[str, str, int], list[int]]:
    """Give the type and code of each ICMP flow. A plug-in would slow all other packets down."""
    from nfstream import NFPlugin, NFStreamer

    class FirstMessage(NFPlugin):
        def on_init(self, packet: Any, flow: Any) -> None:
            start = 40 if packet.ip_version == 6 else 4 * (packet.ip_packet[0] & 15)
            flow.udps.codes = list(packet.ip_packet[start : start + 2])

    icmp = "icmp or icmp6"
    wanted = f"{icmp} or (vlan and ({icmp}))" if ethernet else icmp
    flows = NFStreamer(path, bpf_filter=wanted, udps=FirstMessage(), n_dissections=0, n_meters=1)
    return {_identity(flow): flow.udps.codes for flow in flows if len(flow.udps.codes) == 2}


def _rows(path: str, columns: list[str], ethernet: bool) -> Iterator[list[Any]]:
    """Give each flow's columns, then ICMP's type and code."""
    from nfstream import NFStreamer

    codes = None
    # One meter gives the flows in the same order on every run.
    for flow in NFStreamer(path, statistical_analysis=True, n_meters=1):
        icmp: list[Any] | None = None
        if flow.protocol in _ICMP:
            codes = _icmp_codes(path, ethernet) if codes is None else codes
            icmp = codes.pop(_identity(flow), None)
        yield [getattr(flow, name) for name in columns] + (icmp or [None, None])


def main() -> None:
    """Answer requests until standard input ends."""
    import nfstream  # noqa: F401  (Its import starts children that are no meters.)

    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # NFStream prints its warnings.
    # If a meter kept the answers open, the death of this process would go unnoticed.
    os.register_at_fork(after_in_child=lambda: os.dup2(2, answers.fileno()))
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, _stop_if_a_child_failed)
    for request in sys.stdin:
        try:
            for batch in batched(_rows(**json.loads(request)), _BATCH, strict=False):
                print(json.dumps(batch), file=answers, flush=True)
            print("null", file=answers, flush=True)
        except ValueError as error:
            print(json.dumps(str(error)), file=answers, flush=True)
            return


if __name__ == "__main__":
    main()
