"""The files that a job reads, and the count of what became of their rows."""

import logging
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from qaeguard.choices import Choices
from qaeguard.errors import InputError
from qaeguard.flows import Chunk, Flows, ReadOptions, Tally, scan, total_size
from qaeguard.flows.io.pool import in_order
from qaeguard.labels import refuse_unclear, require_benign
from qaeguard.model.history import Progress, silent
from qaeguard.model.model import Model

log = logging.getLogger("qaeguard")

Paths = Sequence[str | os.PathLike[str]]
Filter = Callable[[Flows], np.ndarray]


def _run[T](
    work: Callable[[Any, Flows], T], keep: Filter | None, model: Model | None, chunk: Chunk
) -> tuple[T, Tally, int]:
    """All that happens to one chunk, on a thread or on a cluster's worker."""
    flows = chunk.parse()
    return work(model, flows.take(keep(flows)) if keep else flows), flows.tally, chunk.size


def options_for(model: Model | None, choices: Choices | None = None) -> ReadOptions:
    """Return how to read the flows that a model is to score; without one, only connections."""
    options = ReadOptions(choices or Choices(), labelled=False)
    if model is None:
        return replace(options, features=False)
    return replace(options, remembered=model.choices, expect=(model.sensor, model.flow_features))


def as_read(model: Model | None, flows: Flows) -> Flows:
    """The work that leaves the flows as they are."""
    return flows


@dataclass
class Inputs:
    """Files, folders, globs or `-`, and how to label their flows.

    Attributes:
        paths: files with their own labels, or with none.
        benign_paths: files whose flows are all benign.
        attack_paths: files whose flows are all attacks.
        keep: chooses the flows that the job sees, by a mask.
        progress: told of the bytes done.
        choices: what the user said about reading, and then what reading added to it.
        used_otherwise: files that the job reads for another purpose, and not as flows.
        tally: the rows of the latest pass.
    """

    paths: Paths = ()
    benign_paths: Paths = ()
    attack_paths: Paths = ()
    keep: Filter | None = None
    progress: Progress = silent
    choices: Choices = field(default_factory=Choices)
    used_otherwise: Collection[str] = ()
    tally: Tally = field(default=Tally(), init=False)

    @property
    def every_path(self) -> list[str | os.PathLike[str]]:
        """The paths of all three kinds."""
        return [*self.paths, *self.benign_paths, *self.attack_paths]

    @property
    def names(self) -> str:
        """The first few paths, for messages."""
        first, more = self.every_path[:3], self.every_path[3:]
        return ", ".join(map(str, first)) + f" and {len(more):,} more" * bool(more)

    def _chunks(self, model: Model | None, **how: Any) -> Iterator[Chunk]:
        if not self.every_path:
            raise InputError("no input; name at least one file of flows")
        options = ReadOptions() if model is None else options_for(model)
        options = replace(options, choices=self.choices, **how)
        labelled = {0: self.benign_paths, 1: self.attack_paths}
        for chunk in scan(self.paths, options, labelled, without=self.used_otherwise):
            self.choices = chunk.options.choices
            yield chunk

    def map[T](
        self,
        work: Callable[[Any, Flows], T],
        model: Model | None = None,
        *,
        labelled: bool,
        features: bool = True,
        keep_neither: bool = False,
        cluster: str | None = None,
    ) -> Iterator[T]:
        """Yield work(model, flows) for each chunk of the input, in order and in bounded memory.

        Damaged rows are logged as they come.

        Args:
            work: runs on threads or, pickled, on the workers of a cluster.
            model: its features are what is read; without one, the first flows decide.
            labelled: read labels, and leave out the rows of neither class.
            features: if false, read only the connections, of any mix of sensors.
            keep_neither: keep the rows of neither class too, as `ReadOptions` describes.
            cluster: the address of a Dask scheduler.
        """
        chunks = self._chunks(
            model, labelled=labelled, features=features, keep_neither=keep_neither
        )
        task = partial(_run, work, self.keep)
        if cluster is None:
            results = in_order(partial(task, model), chunks)
        else:
            from qaeguard.jobs.cluster import on_cluster

            results = on_cluster(task, model, chunks, cluster)
        self.tally, done, total = Tally(), 0, total_size(self.every_path) or 0
        for result, tally, size in results:
            before, self.tally = self.tally, self.tally + tally
            for damage in self.tally.damage[len(before.damage) :]:
                log.warning("%s", damage)
            for note in self.tally.notes[len(before.notes) :]:
                log.warning("%s", note)
            done += size
            self.progress("Reading", done, total)
            yield result
        remembered = Choices() if model is None else model.choices
        refuse_unclear(self.tally.labels, self.choices.over(remembered).benign, "--benign")

    def summary(self, verb: str) -> str:
        """Return the line that ends every run: rows read, used and rejected."""
        tally = self.tally
        counts = [
            f"{tally.read:,} rows read",
            f"{tally.kept:,} {verb}",
            f"{tally.rejected:,} rejected",
        ]
        if tally.rejected > len(tally.damage):
            counts[-1] += f" (the first {len(tally.damage)} are listed above)"
        if tally.skipped:
            counts.append(f"{tally.skipped:,} skipped as not flows")
        if tally.joined:
            counts.append(f"{tally.joined:,} joined to another record of their connection")
        if tally.unlabelled:
            counts.append(f"{tally.unlabelled:,} left out for a label of neither class")
        return ", ".join(counts) + "."

    def check_benign(self) -> None:
        """Refuse labelled input in which no label means benign, and name the labels."""
        if self.tally.labels:
            require_benign(self.tally.labels, self.choices.benign, "--benign")

    def check_mostly_sound(self) -> None:
        """Refuse input of which most rows were damaged."""
        if 2 * self.tally.rejected > self.tally.read - self.tally.skipped:
            raise InputError(
                f"{self.tally.rejected:,} of {self.tally.read:,} rows are damaged, "
                f"starting with {self.tally.damage[0]}"
            )
