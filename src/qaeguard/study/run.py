"""The whole study, from a folder of data to a page."""

import logging
from importlib.util import find_spec
from pathlib import Path

from qaeguard.errors import InputError
from qaeguard.files import replacing
from qaeguard.model.history import Progress, silent
from qaeguard.study import datasets
from qaeguard.study.claims import Claim, judge
from qaeguard.study.methods import catalogue
from qaeguard.study.results import Results
from qaeguard.study.tasks import Sizes, plan, run_tasks, saved_runs
from qaeguard.study.writeup import Writeup


def run_study(
    data: Path,
    output: Path,
    sizes: Sizes,
    download: bool = False,
    jobs: int | None = None,
    progress: Progress = silent,
) -> tuple[Path, list[Claim]]:
    """Run what `output` lacks on the data sets in `data`; return the page and the claims."""
    if not (data.is_dir() or download):
        raise InputError(f"the data folder {data} does not exist; --download makes and fills it")
    if output.exists() and not output.is_dir():
        raise InputError(f"the output {output} is a file, and must be a folder")
    found, skipped = [], []
    for source in datasets.SOURCES:
        if dataset := datasets.load(source, data, download=download):
            found.append(dataset)
        else:
            skipped.append(f"Skipped {source.name}, which is not in the folder: {source.advice}")
    device = all(map(find_spec, ("qiskit", "qiskit_aer", "qiskit_ibm_runtime")))
    if found and not device:
        skipped.append("Skipped Table III and Figure 5, which need the extra qaeguard[ibm]")
    for line in skipped:
        logging.getLogger("qaeguard").warning(line)
    if not found:
        raise InputError(f"{data} holds none of the paper's data sets")
    tasks = plan(found, catalogue(device=device), sizes)
    results = Results(tasks, run_tasks(tasks, output / "results", jobs, progress))
    with replacing(output / "runs.csv") as stream:
        saved_runs(tasks, output / "results").write_csv(stream)
    papers, ours = judge(results)
    return Writeup(results, sizes, output).write(papers, ours, skipped), papers + ours
