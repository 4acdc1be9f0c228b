"""Packet captures to chunks of flows, through NFStream in a process of its own."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import polars as pl

from qaeguard.errors import InputError, require
from qaeguard.flows.chunks import Chunk
from qaeguard.flows.formats import packets
from qaeguard.flows.formats.frames import frame_cells
from qaeguard.flows.records import ReadOptions, rejection
from qaeguard.flows.schema.header import Header
from qaeguard.flows.schema.mapping import map_columns
from qaeguard.flows.schema.sensors import NFSTREAM

_METERED = (
    *("bidirectional_first_seen_ms", "id", "src_ip", "src_port", "dst_ip", "dst_port", "protocol"),
    *(name for name in NFSTREAM.features if name not in ("dest_port", "proto")),
    "vlan_id",
)
_COLUMNS = (*_METERED, "icmp_type", "icmp_code")


class Meter:
    """The process that runs `meter.py`. It starts with the first capture, and serves them all."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        self._errors: IO[bytes]
        self._opened = ExitStack()

    def batches(self, file: str, path: Path, *, ethernet: bool) -> Iterator[list[list[Any]]]:
        """Give the rows of a capture's flows, some thousands at a time."""
        process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        request = {"path": str(path), "columns": _METERED, "ethernet": ethernet}
        with suppress(BrokenPipeError):  # Its death shows as the end of its answers.
            print(json.dumps(request), file=process.stdin, flush=True)
        while (line := process.stdout.readline()).endswith("\n"):
            if (answer := json.loads(line)) is None:
                return
            if isinstance(answer, str):
                raise InputError(f"{file} is not a sound packet capture: {answer}")
            yield answer
        self._errors.seek(0)
        said = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(f"NFStream died while it read {file}" + f": {said}" * bool(said))

    def _start(self) -> subprocess.Popen[str]:
        self._errors = self._opened.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        # In a session of its own, it never gets the Ctrl-C that is meant for this process.
        return subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("meter.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            start_new_session=True,
        )

    def close(self) -> None:
        """End the process and its children."""
        with self._opened, suppress(BrokenPipeError):
            if self._process is not None:
                with self._process, suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGKILL)


def capture_chunks(file: str, path: Path, options: ReadOptions, meter: Meter) -> Iterator[Chunk]:
    """Meter a packet capture into flows. A flow's number stands for its line."""
    require("nfstream", extra="pcap", purpose=f"Reading the packet capture {file}")
    mapping = map_columns(file, Header("frame", (*_COLUMNS, "link_header")), options)
    yield Chunk(file, mapping, options)
    with tempfile.TemporaryDirectory() as folder:
        capture = packets.inspect(path)
        link, first = min(capture.links, default=packets.ETHERNET), 1
        # NFStream knows neither the link of `tcpdump -i any` nor several links in one file.
        if link == packets.SLL2 or len(capture.links) > 1:
            if not capture.links <= packets.LINK_HEADERS.keys():
                raise InputError(
                    f"{file} mixes the link types {capture.link_names}, which cannot be read "
                    "together; save each interface's packets apart"
                )
            packets.write_as_ethernet(path, path := Path(folder, "ethernet"))
            link = packets.ETHERNET
        for batch in meter.batches(file, path, ethernet=link == packets.ETHERNET):
            frame = pl.DataFrame(batch, _COLUMNS, orient="row", infer_schema_length=None)
            frame = frame.with_columns(link_header=packets.LINK_HEADERS.get(link, 0))
            yield Chunk(file, mapping, options, partial(frame_cells, frame.lazy(), file, first))
            first += len(batch)
    if capture.packets and first == 1:
        raise InputError(
            f"{file} has {capture.packets:,} packets but gives no flows: either none is IP, or "
            f"NFStream cannot read the link type {capture.link_names}"
        )
    if capture.broken:
        reason = f"the capture is cut short or damaged in its last {capture.broken:,} bytes"
        yield Chunk(file, mapping, options, tally=rejection(file, [first], [reason]))
