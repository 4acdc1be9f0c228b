"""A real Dask scheduler on loopback, with two worker processes."""

import os
import signal
import subprocess
import sys

import polars as pl
import pytest
from distributed import Client, LocalCluster

from qaeguard import Model
from qaeguard.jobs.inputs import Inputs
from qaeguard.jobs.scoring import score_files


@pytest.fixture
def client(tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with LocalCluster(n_workers=0, **options) as cluster, Client(cluster) as client:
        words = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        words += ["--host=127.0.0.1", "--nthreads=1", "--no-nanny", "--no-dashboard"]
        workers = [subprocess.Popen(words, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)
            yield client
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_a_cluster_gives_local_results_even_if_a_worker_dies(run, demo, client, tmp_path):
    address, log = client.scheduler.address, demo / "test.conn.log"
    evaluate = "evaluate", demo / "demo.qae", log, log, "--json"
    assert run(*evaluate, "--cluster", address).stdout == run(*evaluate).stdout

    lines = log.read_bytes().splitlines(keepends=True)
    (large := tmp_path / "large.log").write_bytes(b"".join([*lines, b"damaged\n", *lines[8:] * 8]))
    model, files = Model.load(demo / "demo.qae"), [large, *[log] * 10]
    victims = list(client.run(os.getpid).values())[:1]

    def kill_midway(phase, done, total):
        if victims and done > total / 3:
            os.kill(victims.pop(), signal.SIGKILL)

    spread, local = Inputs(files, progress=kill_midway), Inputs(files)
    score_files(model, spread, tmp_path / "spread.parquet", cluster=address)
    score_files(model, local, tmp_path / "local.parquet")
    assert len(client.nthreads()) == 1
    assert spread.tally == local.tally
    assert (local.tally.kept, local.tally.rejected) == (380_000, 1)
    assert pl.read_parquet(tmp_path / "spread.parquet").equals(
        pl.read_parquet(tmp_path / "local.parquet")
    )
