"""Finding, fetching and splitting the paper's three data sets."""

import hashlib
import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from qaeguard.errors import InputError
from qaeguard.flows import Chunk, ReadOptions, Tally, scan
from qaeguard.flows.io.pool import in_order
from qaeguard.training.protocol import FOLDS

MAX_CLASS_ROWS = 100_000  # Whole, two of the sets have tens of millions of flows.
MIN_CLASS_ROWS = FOLDS  # A sample keeps one row of each class for each fold of cross-validation.
_TEST_SHARE = 0.2
_CAPTURES = "https://mcfp.felk.cvut.cz/publicDatasets/IoT-23-Dataset/IndividualScenarios"
_log = logging.getLogger("qaeguard")


class Download(NamedTuple):
    """A publisher's file: its name here, its address, and its SHA-256 if one is published."""

    name: str
    url: str
    sha256: str | None = None


@dataclass(frozen=True)
class Source:
    """Where a data set lies in the data folder, and where it comes from.

    Attributes:
        folder: holds the `split`, a training and a test file, and takes the downloads.
        patterns: the publisher's names, sought in all folders; the first that matches counts.
        distinct: whether the publisher's repeated rows are dropped before splitting.
    """

    name: str
    folder: str
    split: tuple[str, str]
    patterns: tuple[str, ...]
    credit: str
    advice: str
    downloads: tuple[Download, ...] = ()
    distinct: bool = False


SOURCES = (
    Source(
        "Bot-IoT",
        "bot-iot",
        ("train.csv.gz", "test.csv.gz"),
        ("UNSW_2018_IoT_Botnet_Dataset_[0-9]*.csv*", "UNSW_2018_IoT_Botnet_Full5pc_*.csv*"),
        "Koroniotis, Moustafa, Sitnikova and Turnbull, 2019, UNSW Canberra",
        "get its CSV files from https://research.unsw.edu.au/projects/bot-iot-dataset",
    ),
    Source(
        "IoT-23",
        "iot23",
        ("train.csv.gz", "test.csv.gz"),
        ("*conn.log.labeled*",),
        "Garcia, Parmisano and Erquiaga, 2020, Stratosphere Laboratory",
        "--download fetches six small captures",
        tuple(
            Download(f"{name}.conn.log.labeled", f"{_CAPTURES}/{name}/bro/conn.log.labeled")
            for name in (f"CTU-IoT-Malware-Capture-{n}-1" for n in (8, 20, 21, 34, 42, 44))
        ),
    ),
    Source(
        "KDD99",
        "kdd99",
        ("distinct-train.gz", "distinct-test.gz"),
        ("kddcup.data_10_percent.gz", "kddcup.data_10_percent*", "kddcup.data*"),
        "Stolfo, Fan, Lee, Prodromidis and Chan, 1999, UCI",
        "--download fetches it",
        (
            Download(
                "kddcup.data_10_percent.gz",
                "https://ndownloader.figshare.com/files/5976042",
                "8045aca0d84e70e622d1148d7df782496f6333bf6eb979a1b0837c42a9fd9561",
            ),
        ),
        distinct=True,
    ),
)


class Table(NamedTuple):
    """Features, and labels (rows,) that are 1 for an attack."""

    features: pl.DataFrame
    labels: np.ndarray

    def take(self, rows: np.ndarray) -> Table:
        """Return the rows at these positions."""
        return Table(self.features[rows], self.labels[rows])

    def draw(self, size: int, seed: int) -> np.ndarray:
        """Return the positions of a stratified sample, or of all rows if there are no more."""
        if size >= len(self.labels):
            return np.arange(len(self.labels))
        random = np.random.default_rng(seed)
        benign, attacks = (random.permutation(np.flatnonzero(self.labels == c)) for c in (0, 1))
        least, most = min(MIN_CLASS_ROWS, len(attacks)), size - min(MIN_CLASS_ROWS, len(benign))
        quota = min(max(round(size * self.labels.mean()), least), most)
        return np.sort(np.concatenate([benign[: size - quota], attacks[:quota]]))

    def sample(self, size: int, seed: int) -> Table:
        """Return a stratified sample."""
        return self.take(self.draw(size, seed))


@dataclass(frozen=True, eq=False)
class Dataset:
    """One data set, split. `origin` says from which files, and how."""

    source: Source
    origin: str
    train: Table
    test: Table

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the rows as they were read, wherever their files lie."""
        digest = hashlib.sha256()
        for features, labels in (self.train, self.test):
            digest.update(features.write_csv().encode() + labels.tobytes())
        return digest.hexdigest()


def _read(source: Source, files: list[Path], *, distinct: bool = False) -> Table:
    """Read files in bounded memory: of a larger class, a seeded sample is kept."""
    random, kept, tally = np.random.default_rng(0), [], Tally()
    for flows in in_order(Chunk.parse, scan(files, ReadOptions())):
        tally += flows.tally
        if not len(flows):
            continue
        if flows.labels is None:
            raise InputError(f"{flows.identity['file'][0]} has no labels, which the study needs")
        kept.append(flows.features.with_columns(_y=flows.labels, _lot=random.random(len(flows))))
        rows = pl.concat(kept)
        if distinct:
            rows = rows.unique(pl.exclude("_lot"), keep="first", maintain_order=True)
        kept = [rows.filter(pl.col("_lot").rank("ordinal").over("_y") <= MAX_CLASS_ROWS)]
    for note in tally.notes:
        _log.warning(note)
    if not kept:
        raise InputError(f"{files[0]} holds no flows")
    rows = kept[0].rechunk()
    if rows.height < tally.read:
        _log.info(
            f"{source.name}: kept {rows.height:,} of {tally.read:,} rows; "
            f"{tally.read - tally.kept:,} were damaged or unlabelled, and "
            f"{tally.kept - rows.height:,} repeats or past {MAX_CLASS_ROWS:,} of a class"
        )
    return Table(rows.drop("_y", "_lot"), rows["_y"].to_numpy())


def _fetch(source: Source, folder: Path) -> None:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    for name, url, sha256 in source.downloads:
        if (folder / name).exists():
            continue
        _log.info(f"Downloading {url}")
        try:
            pooch.retrieve(url, sha256, name, folder)
        except (OSError, ValueError) as error:  # A wrong checksum is a ValueError.
            _log.warning(f"{source.name}: could not download {name}: {error}")


def _publishers_files(source: Source, folder: Path) -> list[Path]:
    found = (sorted(p for p in folder.rglob(name) if p.is_file()) for name in source.patterns)
    return next(filter(None, found), [])


def load(source: Source, folder: Path, *, download: bool = False) -> Dataset | None:
    """Return the folder's own split of a data set, or else split the publisher's files, if any."""
    split = [folder / source.folder / name for name in source.split]
    if all(path.is_file() for path in split):
        train, test = (_read(source, [path]) for path in split)
        origin = " and ".join(source.split)
    else:
        files = _publishers_files(source, folder)
        ours = {folder / source.folder / download.name for download in source.downloads}
        if download and ours.issuperset(files):  # Beside the user's own copy it would count twice.
            _fetch(source, folder / source.folder)
            files = _publishers_files(source, folder)
        if not files:
            return None
        table = _read(source, files, distinct=source.distinct)
        held = table.draw(round(_TEST_SHARE * len(table.labels)), seed=0)
        train, test = table.take(np.delete(np.arange(len(table.labels)), held)), table.take(held)
        origin = f"a random 80/20 split of {len(files)} file{'s' * (len(files) > 1)}"
    for part, table in (("training", train), ("test", test)):
        benign, attacks = np.bincount(table.labels, minlength=2)
        if min(benign, attacks) < MIN_CLASS_ROWS:
            raise InputError(
                f"{source.name} needs {MIN_CLASS_ROWS} {part} rows of each class, "
                f"and has {benign:,} benign ones and {attacks:,} attacks"
            )
    return Dataset(source, origin, train, test)
