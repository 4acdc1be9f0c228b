"""`qaeguard train`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from qaeguard.cli import options
from qaeguard.cli.console import progress_bars, say, show
from qaeguard.cli.evaluate import show_summary
from qaeguard.cli.summary import budget_summary, circuit_summary, data_summary

if TYPE_CHECKING:
    from qaeguard.jobs.inputs import Inputs
    from qaeguard.jobs.training import Fitted
    from qaeguard.model.settings import Settings


def _in(panel: str, text: str, *names: str) -> Any:
    return Option(*names, help=text, rich_help_panel=f"{panel} (unset: as the preset has it)")


def train(
    context: Context,
    output: Annotated[
        Path, Option("-o", "--output", metavar="MODEL", help="The .qae file to write.")
    ],
    files: options.MaybeFiles = None,
    preset: Annotated[str, Option(metavar="NAME", help="default, paper or hardware.")] = "default",
    seed: options.Seed = 0,
    rows: options.Rows = None,
    benign_only: Annotated[
        bool, Option("--benign-only", help="Learn what is usual from benign or unlabelled flows.")
    ] = False,
    false_alarms: options.FalseAlarms = None,
    split: Annotated[
        str | None,
        Option(metavar="KIND", help="Hold out a fifth by capture, time or random; evaluate on it."),
    ] = None,
    trim: options.Trim = None,
    habits: Annotated[
        bool | None,
        Option(
            "--habits/--no-habits",
            help="A finer novelty score, for benign flows known to hide no attacks. "
            "Unset: on, except with --benign-only.",
        ),
    ] = None,
    label: options.Label = None,
    benign: options.Benign = None,
    benign_files: options.BenignFiles = None,
    attack_files: options.AttackFiles = None,
    noise: Annotated[float | None, _in("Noise", "The one-qubit depolarizing rate.")] = None,
    two_qubit_noise: Annotated[float | None, _in("Noise", "Ten times --noise if unset.")] = None,
    noisy_loading: Annotated[
        bool | None, _in("Noise", "Noise in loading too.", "--noisy-loading")
    ] = None,
    shots: Annotated[int | None, _in("Noise", "Shots a circuit; 0 is exact.")] = None,
    unit_diagonal: Annotated[
        bool | None, _in("Noise", "Force K(x, x) to 1.", "--unit-diagonal")
    ] = None,
    encoding: Annotated[str | None, _in("Circuits", "learned or paper.")] = None,
    qubits: Annotated[int | None, _in("Circuits", "The encoder's qubits.")] = None,
    latent_qubits: Annotated[int | None, _in("Circuits", "Those that it keeps.")] = None,
    reps: Annotated[int | None, _in("Circuits", "The encoder's repetitions.")] = None,
    feature_map: Annotated[str | None, _in("Circuits", "affine or zz.")] = None,
    kernel_qubits: Annotated[int | None, _in("Circuits", "The affine map's qubits.")] = None,
    kernel_reps: Annotated[int | None, _in("Circuits", "The feature map's repetitions.")] = None,
    optimizer: Annotated[str | None, _in("Training", "adam, cobyla+spsa or spsa.")] = None,
    steps: Annotated[int | None, _in("Training", "Steps of Adam or SPSA.")] = None,
    encoder_steps: Annotated[int | None, _in("Training", "Evaluations of COBYLA.")] = None,
    C: Annotated[float | None, _in("Training", "The SVM's cost.", "-C")] = None,
    spsa_a: Annotated[float | None, _in("Training", "SPSA's rate; else calibrated.")] = None,
    spsa_c: Annotated[float | None, _in("Training", "SPSA's perturbation.")] = None,
    spsa_alpha: Annotated[float | None, _in("Training", "The rate's decay.")] = None,
    spsa_gamma: Annotated[float | None, _in("Training", "The perturbation's decay.")] = None,
) -> None:
    """Train a model on labelled flows, or on benign flows alone."""
    from qaeguard.jobs.inputs import Inputs
    from qaeguard.model.settings import Settings

    options.check_model_output(output)
    settings = Settings.of(**{k: v for k, v in context.params.items() if hasattr(Settings, k)})
    inputs = Inputs(files or (), benign_files or (), attack_files or (), label, benign)
    if split is None:
        train_and_tell(inputs, settings, output)
    else:
        _train_and_test(inputs, settings, output, split)


def train_and_tell(inputs: Inputs, settings: Settings, output: Path) -> None:
    """Train on all flows, save, and print what was used and what was left out."""
    from qaeguard.jobs.training import train_files

    with progress_bars() as inputs.progress:
        fitted = train_files(inputs, settings)
    _save_and_tell(fitted, output)
    say(inputs.summary("used"))


def _train_and_test(inputs: Inputs, settings: Settings, output: Path, kind: str) -> None:
    from qaeguard.jobs.evaluating import evaluate_files
    from qaeguard.jobs.splitting import plan_split, said_once
    from qaeguard.jobs.training import train_files
    from qaeguard.report.summary import summarise

    with said_once():
        with progress_bars() as inputs.progress:
            split = plan_split(inputs, kind, settings)
            fitted = train_files(replace(inputs, keep=split.kept), settings)
        daily = split.traffic.benign_per_day
        _save_and_tell(replace(fitted, benign_per_day=daily), output)
        with progress_bars() as inputs.progress:
            tested = evaluate_files(fitted.model, replace(inputs, keep=split.held))
    found = summarise(fitted.model, tested.evaluation, daily)
    print()
    show([("Held out", split.description)])
    show_summary(found)
    held, rest = found["rows"], inputs.tally.kept - found["rows"]
    say(inputs.summary(f"used ({rest:,} for training, {held:,} held out)"))


def _save_and_tell(fitted: Fitted, output: Path) -> None:
    model = fitted.model
    model.save(output)
    facts = list(data_summary(model))
    if fitted.sample:
        facts.append(
            ("Sample", f"{fitted.sample:,} weighted rows stood for all, rare families whole")
        )
    if fitted.left_out:
        facts.append(
            ("Left out", ", ".join(f"{name} ({why})" for name, why in fitted.left_out.items()))
        )
    show(
        [
            *facts,
            *circuit_summary(model),
            *budget_summary(model, fitted.benign_per_day),
            ("Model", output),
        ]
    )
