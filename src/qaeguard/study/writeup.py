"""The study's page, with its tables as CSV files and its figures as SVG files beside it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

from qaeguard.files import replacing
from qaeguard.report.page import Cell, Page
from qaeguard.study import figures, printed, tables
from qaeguard.study.claims import Claim
from qaeguard.study.controls import CANDIDATES
from qaeguard.study.methods import ABLATIONS, CLASSICAL, DEVICE, NOISE, SHOTS
from qaeguard.study.results import Results
from qaeguard.study.tasks import Sizes

_PAPER = "Modeling Quantum Autoencoder Trainable Kernel for IoT Anomaly Detection"
_SAMPLED = [
    *("tuned-exact", "tuned", "paper"),
    *(f"paper-{suffix}" for suffix, _, _ in ABLATIONS),
    *("paper-joint", "default", "rival", "rival-no-pca", "classical"),
    *CLASSICAL,
    "majority",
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
            "Margins are in percentage points unless they say otherwise, "
            "and methods are paired by seed, on the same rows. "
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
        self._uncertainty()
        self._controls()
        self._tuning()
        self._accuracy()
        self._training()
        self._noise()
        self._budgets()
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
                f"{results.score(name, 'tuned').mean():.1f}%",
                f"exact {results.score(name, 'tuned-exact').mean():.1f}% · "
                f"printed {printed.TABLE_2[name, 'ideal', 'test'].accuracy:.1f}% · "
                f"classical {results.score(name, 'classical').mean():.1f}%",
            )
            for name in results.datasets
        )
        page.text(
            f"These are test accuracies, tuned on the training rows. "
            f"Each figure is the mean of {seeds} "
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

    def _uncertainty(self) -> None:
        self._page.heading("How exact are the printed figures?")
        self._table(
            "uncertainty",
            tables.uncertainty(self._results),
            "The paper gives no test sizes. These are the smallest that fit its printed scores, "
            "with their 95% Wilson intervals. A larger set could fit too, so this is the reading "
            "most generous to a reproduction. An F1 above the mean of its precision and recall "
            "cannot come from the same run, and may be a slip of transcription.",
        )

    def _tuning(self) -> None:
        self._page.heading("Readings of the paper, and sweeps")
        self._table(
            "readings",
            tables.readings(self._results),
            "The latent size and the kernel's width. The cross-validated accuracy is on training "
            "rows, before SPSA, and averaged over the data sets; the others are on test rows.",
        )
        self._table(
            "sweeps",
            tables.sweeps(self._results),
            "The paper preset by C and by shots. The kernel stays at its cross-validated scale, "
            "without SPSA. No verdict is taken from these test scores.",
        )

    def _budgets(self) -> None:
        self._page.heading("Where do the quantum stages earn their place?")
        self._figure(
            "budgets",
            figures.budgets,
            "The hardware preset at three sizes, trained and tested on the whole files, and scored "
            "with 16 to 1,024 shots on noiseless gates: the seeds' mean and range. Without the "
            "trained layers' CX gates the loaded states are still entangled.",
            7.2,
        )
        self._table(
            "budgets",
            tables.budgets(self._results),
            "False alarms plus missed attacks. The gates are those of a flow's two circuits, "
            "with the loading and the final rotation.",
        )

    def _controls(self) -> None:
        results = self._results
        self._page.heading("Controls")
        self._figure(
            "controls",
            partial(figures.controls, keys=_SAMPLED),
            "All methods on the same samples: each seed, the mean and its interval.",
            5.0,
        )
        self._table(
            "controls",
            tables.accuracies(results, _SAMPLED),
            f"Test accuracy in per cent. Each reading of the paper, each rival and each classical "
            f"detector chooses among {CANDIDATES} settings by cross-validation on its training "
            "rows. A “tuned” row then takes, by the same scores, the best of four readings or of "
            "four classical detectors. The default preset is not tuned.",
        )
        self._table(
            "controls-whole",
            tables.accuracies(results, [key for key in results.labels if key.startswith("whole")]),
            "Trained and tested on the whole files, with nothing tuned. Seeds share their rows "
            "here, so the intervals leave out the test set's own sampling error.",
        )
        self._table(
            "resources",
            tables.resources(results),
            "The paper's claim about deep learning's resources. Our seconds are CPU time, with the "
            "search; the paper preset's are those of our simulator, and say nothing of a device.",
        )

    def _accuracy(self) -> None:
        results = self._results
        self._page.heading("Table II: accuracy on the simulator")
        self._table(
            "table-2-test",
            tables.table_2(results, "test"),
            "The paper preset on test rows, in per cent. "
            "The paper does not say how it averages: precision, recall and "
            "F1 are weighted over both classes, and then given for attacks alone.",
        )
        self._table(
            "table-2-train",
            tables.table_2(results, "train"),
            "Training rows. Our seconds are the median CPU time to train.",
        )
        self._page.heading("Table IV: the one-class rival")
        self._table(
            "table-4",
            tables.table_4(results),
            "The rival is rebuilt from the paper's description: sixteen principal components, an "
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
        self._figure("noise-sweep", figures.noise_sweep, caption, 3.1)
        self._table(
            "noise-sweep",
            tables.noise_sweep(self._results),
            "All in per cent. The repair is the relative change, in the Frobenius norm, that made "
            "the last sampled Gram matrix positive semi-definite.",
        )

    def _device(self) -> None:
        self._page.heading("Table III and Figure 5: a simulated device")
        self._table(
            "table-3",
            tables.table_3(self._results),
            f"Both presets were trained on the simulator, and scored on {DEVICE}, a simulation of "
            f"ibm_fez from a stored calibration: one seed, {SHOTS:,} shots, two circuits a flow. "
            "The hardware preset is our own model, not the paper's. Device seconds are an upper "
            "estimate. The paper's Time column has no unit.",
        )
        caption = f"Figure 5. The coupling map of {DEVICE}, with the hardware preset's qubits."
        self._figure("figure-5", figures.coupling_map, caption, 5.2)
