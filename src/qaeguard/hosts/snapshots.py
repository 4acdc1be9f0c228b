"""A hunter's memory as bytes: a zip of JSON and NumPy arrays. It holds no pickle.

The records of `records` and `accumulation`, the sizes of their tables and `table.mix` are the
format. A change to any of them needs a new version, and a migration in `load`.
"""

import io
import json
import zipfile
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from qaeguard.errors import InputError
from qaeguard.hosts.context import Context
from qaeguard.hosts.incidents import Incident
from qaeguard.hosts.ledger import Ledger
from qaeguard.hosts.table import Table, load_table, save_table

VERSION = 1


def _parts(context: Context, ledger: Ledger) -> dict[str, Table | np.ndarray]:
    return context.memory._asdict() | ledger.book._asdict()


def save(context: Context, ledger: Ledger, extra: dict[str, Any]) -> bytes:
    """Return the rows in use of every table, and some `extra` JSON values."""
    lengths = {
        "timelines": 1 + context.memory.hosts.used[0],
        "incidents": ledger.book.state["slots"][0],
    }
    past = [asdict(incident) for incident in ledger.past]
    document = {"version": VERSION, "past": past, "dropped": ledger.dropped, "extra": extra}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("hunter.json"), json.dumps(document))
        for name, part in _parts(context, ledger).items():  # One copy at a time.
            array = save_table(part) if isinstance(part, Table) else part[: lengths.get(name)]
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def load(
    content: bytes, context: Context, ledger: Ledger, take: Callable[[dict[str, Any]], None]
) -> None:
    """Fill a new context and ledger, and let `take` have the extra values."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            document = json.loads(archive.read("hunter.json"))
            if document["version"] <= VERSION:
                _fill(archive, document, context, ledger)
                take(document["extra"])
                return
    except Exception as error:  # Damage can surface as nearly any exception of the parsers.
        raise InputError(f"the saved baselines and incidents are damaged ({error})") from error
    raise InputError("the baselines and incidents were saved by a newer qaeguard; upgrade")


def _fill(
    archive: zipfile.ZipFile, document: dict[str, Any], context: Context, ledger: Ledger
) -> None:
    for name, part in _parts(context, ledger).items():
        with archive.open(f"{name}.npy") as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
        if isinstance(part, Table):
            load_table(part, array)
        else:
            part[: len(array)] = array
    # Kernels check no bounds.
    slots, room = ledger.book.state["slots"][0], len(ledger.book.incidents)
    places = ledger.book.cases.rows["slot"][: 1 + ledger.book.cases.used[0]]
    if not (0 <= slots <= room and places.min() >= 0 and places.max() < room):
        raise ValueError("an incident is out of range")
    for fields in document["past"]:
        lists = {name: tuple(fields[name]) for name in ("peers", "ports")}
        ledger.past.append(Incident(**fields | lists))
    ledger.dropped = document["dropped"]
