"""The study's page, with its tables as CSV files and its figures as SVG files beside it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

from qaeguard.files import replacing
from qaeguard.report.page import Cell, Page
from qaeguard.study import figures, printed, tables
from qaeguard.study.claims import Claim
from qaeguard.study.methods import ABLATIONS, CLASSICAL, DEVICE, NOISE, SHOTS
from qaeguard.study.results import Results
from qaeguard.study.tasks import Sizes

_PAPER = "Modeling Quantum Autoencoder Trainable Kernel for IoT Anomaly Detection"
_SAMPLED = [
    "paper",
    *(f"paper-{suffix}" for suffix, _, _ in ABLATIONS),
    *("paper-joint", "paper-exact", "default", "rival"),
    *CLASSICAL,
]


class Writeup:
    """Writes the results into a folder."""

    def __init__(self, results: Results, sizes: Sizes, folder: Path) -> None:
        self._results, self._sizes, self._folder = results, sizes, folder
        self._page = Page("The paper, run again", _PAPER)

    def _save(self, name: str, sheet: tables.Sheet) -> None:
        with replacing(self._folder / "tables" / f"{name}.csv") as stream:
            stream.write(sheet.frame().write_csv().encode())

    def _table(self, name: str, sheet: tables.Sheet, caption: str) -> None:
        self._save(name, sheet)
        self._page.table(
            sheet.header, sheet.cells(), caption=caption, text_columns=sheet.text_columns
        )

    def _figure(
        self, name: str, draw: Callable[[Figure, Results], None], caption: str, height: float
    ) -> None:
        with self._page.figure(caption, height=height) as figure:
            draw(figure, self._results)
            with replacing(self._folder / "figures" / f"{name}.svg") as stream:
                figure.savefig(stream, format="svg", metadata={"Date": None})

    def _claims(self, name: str, judged: list[Claim], caption: str) -> None:
        sheet = tables.claims(self._results, judged)
        self._save(name, sheet)
        rows = [
            [
                Cell(claim.text, note=f"({claim.test})"),
                verdict,
                *margins,
            ]
            for claim, (_, verdict, _, *margins) in zip(judged, sheet.cells(), strict=True)
        ]
        header = ["Claim, and its margin", "Verdict", *self._results.datasets]
        self._page.table(header, rows, caption=caption, text_columns=2)

    def write(self, papers: list[Claim], ours: list[Claim], skipped: list[str]) -> Path:
        """Write everything, and return the page's path. `skipped` says what could not run."""
        for name in ("tables", "figures"):
            (self._folder / name).mkdir(exist_ok=True)
        self._summary(skipped)
        self._page.heading("Which claims hold")
        self._claims(
            "claims",
            papers,
            "Margins are in percentage points, and methods are paired by seed, on the same rows. "
            "A claim holds where its margin's interval is above zero, fails where it is below, and "
            "is otherwise not shown. A sweep's best rate has a wider interval, for being picked; "
            "nothing else is corrected for the number of tests, so trust no narrow result alone.",
        )
        self._claims(
            "claims-presets",
            ours,
            "Like questions, asked of qaeguard's own presets. On whole files the seeds share one "
            "test set, so a margin of a few flows may not carry over to another.",
        )
        self._accuracy()
        self._training()
        self._noise()
        if "device" in self._results.labels:
            self._device()
        self._page.heading("Data")
        self._table(
            "data",
            tables.data(self._results),
            "Random splits flatter every model: test flows come from the same captures as the "
            "training flows, and may repeat them.",
        )
        self._page.save(path := self._folder / "index.html")
        return path

    def _summary(self, skipped: list[str]) -> None:
        page, results, (seeds, rows, test_rows) = self._page, self._results, self._sizes
        page.tiles(
            (
                f"The paper's method on {name}",
                f"{results.score(name, 'paper').mean():.1f}%",
                f"printed {printed.TABLE_2[name, 'ideal', 'test'].accuracy:.1f}% · "
                f"boosted trees {results.score(name, 'trees').mean():.1f}%",
            )
            for name in results.datasets
        )
        page.text(
            f"These are test accuracies. Each figure is the mean of {seeds} "
            f"seed{'s' * (seeds > 1)}, ± half its 95% interval. "
            f"A seed draws up to {rows:,} training rows and {test_rows:,} test rows, which all "
            f"methods share. The paper's method takes {SHOTS:,} shots a circuit; “noisy” adds "
            f"depolarizing noise of {NOISE:g} and {10 * NOISE:g} after one- and two-qubit gates. "
            "The paper gives no rows, feature map, shots or noise rate, so a claim that fails here "
            "fails under our choices of them. Every circuit was simulated, and none of this is "
            "evidence of a quantum advantage."
        )
        for line in skipped:
            page.text(line, warning=True)

    def _accuracy(self) -> None:
        results = self._results
        self._page.heading("Controls")
        self._figure(
            "controls",
            partial(figures.controls, keys=_SAMPLED),
            "All methods on the same samples: each seed, the mean and its interval.",
            3.9,
        )
        self._table(
            "controls",
            tables.accuracies(results, _SAMPLED),
            "Test accuracy in per cent. The paper preset, the rival and the classical detectors "
            "each choose among six candidates on their training rows; the default preset has one.",
        )
        self._table(
            "controls-whole",
            tables.accuracies(results, [key for key in results.labels if key.startswith("whole")]),
            "Trained and tested on the whole files, with nothing tuned. Seeds share their rows "
            "here, so the intervals leave out the test set's own sampling error.",
        )
        self._page.heading("Table II: accuracy on the simulator")
        self._table(
            "table-2-test",
            tables.table_2(results, "test"),
            "Test rows, in per cent. The paper does not say how it averages: precision, recall and "
            "F1 are weighted over both classes, and then given for attacks alone.",
        )
        self._table(
            "table-2-train",
            tables.table_2(results, "train"),
            "Training rows. Our seconds are the median time to train, on one worker process.",
        )
        self._page.heading("Table IV: the one-class rival")
        self._table(
            "table-4",
            tables.table_4(results),
            "The rival is rebuilt from the paper's description: eight principal components, an "
            "autoencoder trained on benign rows, and a one-class SVM on the same quantum kernel.",
        )

    def _training(self) -> None:
        self._page.heading("Table I and Figures 2 to 4: training")
        self._table(
            "table-1",
            tables.table_1(self._results),
            "Table I. The mini-batches' σ and the bounds at ± 1.96 σ, averaged over iterations. "
            "The best possible P(1) follows from the eigenvalues of the training rows' mean state.",
        )
        self._figure(
            "figure-2",
            figures.losses,
            "Figure 2. The autoencoder's loss within its bounds, averaged over seeds. "
            "The printed mean is the middle of Table I's bounds.",
            3.1,
        )
        self._figure(
            "figure-3",
            figures.gradients,
            "Figure 3. The norm of the exact gradient, which neither optimiser sees: "
            "the seeds' mean and range.",
            4.6,
        )
        self._figure(
            "figure-4",
            figures.variation,
            "Figure 4. The coefficient of variation, over the autoencoder's mini-batches and over "
            "SPSA's two probes: the seeds' mean and range. A higher loss alone lowers it.",
            4.6,
        )

    def _noise(self) -> None:
        self._page.heading("Does noise regularise?")
        self._page.text(
            "Noise lowers K(x, x). Qiskit's kernel writes 1 there without measuring it, which adds "
            "a ridge to the SVM, so the sweep is run both ways."
        )
        caption = "The paper preset, trained and scored at each rate."
        self._figure("noise-sweep", figures.sweep, caption, 3.1)
        self._table(
            "noise-sweep",
            tables.sweep(self._results),
            "All in per cent. The repair is the relative change, in the Frobenius norm, that made "
            "the last sampled Gram matrix positive semi-definite.",
        )

    def _device(self) -> None:
        self._page.heading("Table III and Figure 5: a simulated device")
        self._table(
            "table-3",
            tables.table_3(self._results),
            f"Ours is the hardware preset, not the paper's method: one seed, {SHOTS:,} shots and "
            f"two circuits a flow on {DEVICE}, a simulation of ibm_fez from a stored calibration. "
            "Its device seconds are an estimate. The paper's Time column has no unit.",
        )
        caption = f"Figure 5. The coupling map of {DEVICE}, with the qubits in use."
        self._figure("figure-5", figures.coupling_map, caption, 5.2)
