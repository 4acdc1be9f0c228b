"""Seeded synthetic tables of any size, and their files in each format."""

import bz2
import gzip
import lzma
import shutil
import tarfile
import tempfile
from compression import zstd
from pathlib import Path

import numpy as np
import polars as pl
from collectors import WRITERS

import qaeguard
from qaeguard.flows import synthetic_traffic, write_zeek

_BATCH = 500_000
_PACKERS = {
    "log.gz": lambda path: gzip.open(path, "wb", 1),  # noqa: SIM115
    "log.zst": lambda path: zstd.open(path, "wb"),
    "log.bz2": lambda path: bz2.open(path, "wb", 1),  # noqa: SIM115
    "log.xz": lambda path: lzma.open(path, "wb", preset=0),  # noqa: SIM115
}


def zeek_batches(rows: int, seed: int) -> list[pl.DataFrame]:
    """Return labelled Zeek flows, all drawn apart."""
    sizes = np.diff([*range(0, rows, _BATCH), rows])
    return [synthetic_traffic(int(n), seed=1000 * seed + k) for k, n in enumerate(sizes)]


def narrow(rows: int) -> tuple[pl.DataFrame, np.ndarray]:
    """Return the 13 features of Zeek flows, and their labels."""
    with tempfile.TemporaryDirectory() as folder:
        write_zeek(zeek_batches(rows, 1), path := Path(folder, "conn.log"))
        flows = qaeguard.read(path)
    return flows.features.rechunk(), flows.labels


def wide(rows: int) -> tuple[pl.DataFrame, np.ndarray]:
    """Return 78 heavy-tailed numbers a row, as CICFlowMeter has, and noisy labels."""
    random = np.random.default_rng(0)
    causes = random.standard_normal((6, rows), np.float32)
    mixed = np.random.default_rng(1).normal(size=(78, 6)).astype(np.float32) @ causes
    mixed += 0.3 * random.standard_normal(mixed.shape, np.float32)
    frame = pl.DataFrame(
        {f"stat{k}": np.exp(1 + c.astype(float)).round(2) for k, c in enumerate(mixed)}
    )
    margin = causes[0] * causes[1] + causes[2] + 0.1 * random.normal(size=rows)
    return frame, (margin > 1).astype(np.int8)


def write(kind: str, rows: int, folder: Path) -> Path:
    """Write labelled flows as a kind of file, unless they are there; return its path."""
    path = folder / f"{rows}.{kind}"
    if path.exists():
        return path
    if kind == "log":
        write_zeek(zeek_batches(rows, 2), path)
    elif kind in _PACKERS:
        with write("log", rows, folder).open("rb") as plain, _PACKERS[kind](path) as packed:
            shutil.copyfileobj(plain, packed)
    elif kind == "tar.gz":
        with tarfile.open(path, "w:gz", compresslevel=1) as archive:
            archive.add(write("log", rows, folder), "conn.log")
    elif kind == "utf16.csv":
        path.write_text(write("csv", rows, folder).read_text(), encoding="utf-16")
    elif kind in WRITERS:
        WRITERS[kind](pl.concat(zeek_batches(rows, 2)), path)
    elif kind == "wide.csv":
        features, labels = wide(rows)
        features.with_columns(label=labels).write_csv(path)
    else:
        flows = pl.concat(zeek_batches(rows, 2))
        writers = {
            "csv": flows.write_csv,
            "json": flows.write_ndjson,
            "parquet": flows.write_parquet,
        }
        writers[kind](path)
    return path
