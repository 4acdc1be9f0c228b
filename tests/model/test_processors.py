"""The kernels on processors other than this one."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from llvmlite import binding

# Scores flows as another processor would, and keeps the LLVM IR of the kernels that did it.
ELSEWHERE = """
import pickle, platform, sys
from pathlib import Path
import numba, polars  # They must see the real machine.

platform.machine = lambda: "aarch64"
from qaeguard.features import search
from qaeguard.model.runtime import scorer

exchange = Path(sys.argv[1])
model, features = pickle.loads(exchange.read_bytes())
seen = model.assess(features)
alone = [model.assess(features[row]).logit[0] for row in range(20)]
modules = [ir for k in (search.locate_chunk, scorer._score) for ir in k.inspect_llvm().values()]
exchange.write_bytes(pickle.dumps((seen.decision, seen.novelty, seen.logit, alone, modules)))
"""


@pytest.fixture(scope="module")
def elsewhere(model, traffic, tmp_path_factory):
    """aarch64's shapes of vectors, compiled for this machine's plainest processor and run."""
    folder = tmp_path_factory.mktemp("elsewhere")
    exchange = folder / "exchange"
    exchange.write_bytes(pickle.dumps((model, traffic.features)))
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_OPT": "1"}
    env = os.environ | settings | {"NUMBA_CACHE_DIR": str(folder)}
    subprocess.run([sys.executable, "-c", ELSEWHERE, exchange], env=env, check=True)
    return pickle.loads(exchange.read_bytes())


def test_narrow_vectors_give_the_same_scores(model, traffic, elsewhere):
    decision, novelty, logit, alone, _ = elsewhere
    here = model.assess(traffic.features)
    np.testing.assert_allclose(decision, here.decision, atol=1e-3)
    np.testing.assert_allclose(novelty, here.novelty, atol=2e-6)
    np.testing.assert_array_equal(alone, logit[:20])


def test_the_kernels_compile_for_aarch64(elsewhere):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine(opt=1)
    listings = []
    for text in elsewhere[-1]:
        module = binding.parse_assembly(text)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        listings.append(machine.emit_assembly(module))
    binning, scoring = listings
    assert "fcmge" in binning  # NEON's comparison of vectors, and its multiply-add.
    assert "fmla" in scoring
