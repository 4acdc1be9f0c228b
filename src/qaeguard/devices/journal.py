"""A folder with one record a job, named by the hash of what defines the job."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qaeguard.errors import InputError
from qaeguard.files import replacing

VERSION = 2


class Record(NamedTuple):
    """A job's `tag` is written before it is sent, its `job_id` after, its `counts` on arrival.

    The counts have the shape (circuits, copies, outcomes).
    """

    tag: str
    job_id: str | None = None
    counts: np.ndarray | None = None


def job_key(definition: Any, *arrays: np.ndarray) -> str:
    """Hash JSON data and arrays, rounded so that the order of a sum does not change the key."""
    shapes = [array.shape for array in arrays]
    digest = hashlib.sha256(json.dumps([definition, shapes], default=int).encode())
    for array in arrays:
        digest.update(np.rint(np.stack([array.real, array.imag]) * 2**24).astype("<i8").tobytes())
    return digest.hexdigest()[:40]


def default_folder() -> Path:
    """Return the journal's place in the user's state folder."""
    from platformdirs import user_state_path

    return user_state_path("qaeguard") / "jobs"


class Journal:
    """Reads and writes records; a write is whole or absent."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser()

    def path(self, key: str) -> Path:
        """Return the file of a job's record."""
        return self.folder / f"{key}.json"

    def read(self, key: str) -> Record | None:
        """Return a job's record, or None if it was never begun."""
        path = self.path(key)
        try:
            stored = json.loads(path.read_bytes())
            if (version := stored["version"]) <= VERSION:
                return Record(stored["tag"], stored["job_id"], _counts(stored["counts"], version))
        except FileNotFoundError:
            return None
        except ValueError, KeyError, TypeError, OverflowError:
            raise InputError(f"{path} is damaged; delete it to pay for that job again") from None
        raise InputError(f"{path} has format {version}, newer than {VERSION}; upgrade qaeguard")

    def write(self, key: str, record: Record) -> None:
        """Store a job's record."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        text = json.dumps({"version": VERSION, **record._asdict()}, default=np.ndarray.tolist)
        with replacing(self.path(key)) as stream:
            stream.write(text.encode())


def _counts(stored: Any, version: int) -> np.ndarray | None:
    if stored is None:
        return None
    counts = np.array(stored, np.int64)
    if version == 1:  # Its circuits held one copy each.
        counts = np.expand_dims(counts, 1)
    if counts.ndim != 3 or counts.min() < 0 or not counts.any(axis=2).all():
        raise ValueError
    return counts
