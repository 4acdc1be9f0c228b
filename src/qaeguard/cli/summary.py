"""A model in words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qaeguard.hosts.units import count_text
from qaeguard.text import percent

if TYPE_CHECKING:
    from qaeguard.model.model import Model

Lines = Iterator[tuple[str, object]]


def data_summary(model: Model) -> Lines:
    """Describe the training rows, and what is suspect about them."""
    from qaeguard.features.discretiser import case_twins

    audit = model.audit
    rows = audit.benign + audit.attacks
    kind = f"{model.sensor} " if model.sensor not in (None, "table") else ""
    yield "Trained on", f"{rows:,} {kind}flows: {audit.benign:,} benign, {audit.attacks:,} attacks"
    repeats = f"{max(rows - audit.distinct, 0):,} rows repeat another's features"
    yield "Duplicates", f"{repeats}; {audit.conflicting:,} distinct rows have conflicting labels"
    if 2 * audit.conflicting > audit.distinct:
        yield (
            "Warning",
            "most distinct rows come both as benign and as attacks, so these features cannot tell "
            "the classes apart; check the labels, and the columns that were left out",
        )
    if audit.leaks:
        named = ", ".join(
            f"{name} ({percent(score, brief=True)})" for name, score in audit.leaks.items()
        )
        yield "Label leakage", f"one column alone nearly gives the label, so beware: {named}"
    yield "Features", ", ".join(model.features)
    for column in model.discretiser.columns if model.sensor == "table" else ():
        if twins := sorted(case_twins(column.vocabulary), key=str.lower):
            named = " and ".join(map(repr, twins[:2]))
            yield "Letter case", f"{column.name} holds both {named}, so case counts in that column"
    if audit.unused:
        yield (
            "No amplitude",
            f"constant, or over the classifier's register: {', '.join(audit.unused)}",
        )
    if model.families:
        yield "Families", ", ".join(model.families.names)


def suspect_summary(flows: int) -> Lines:
    """Say how many flows were left out as part of an incident or of a burst."""
    if flows:
        yield (
            "Hidden attacks",
            f"Left out {count_text(flows, 'flow')} in incidents, which qaeguard hunt shows, or in "
            "one-off bursts. If the log is known to be clean, use --no-trim",
        )


def circuit_summary(model: Model) -> Lines:
    """Describe the quantum stages and how their training ended."""
    settings, history = model.settings, model.history
    yield (
        "Preset",
        f"{settings.preset}, seed {settings.seed}" + ", benign-only" * settings.benign_only,
    )
    if classifier := model.classifier:
        encoder, kernel = classifier.autoencoder, classifier.feature_map.ansatz
        yield (
            "Autoencoder",
            f"{encoder.ansatz.circuit.n_qubits} qubits, {encoder.n_latent} latent, "
            f"{encoder.ansatz.n_weights} weights; SWAP-test loss {history.swap_loss:.4f} "
            f"(the best possible is {history.best_swap_loss:.4f})",
        )
        vectors = (
            f", {history.support_vectors:,} support vectors" if history.support_vectors else ""
        )
        yield "Kernel", f"{kernel.circuit.n_qubits} qubits, {kernel.n_weights} weights{vectors}"
        if history.repair is not None:
            yield (
                "Sampled kernel",
                f"mean diagonal {history.kernel_diagonal:.3f}; clipping eigenvalues from "
                f"{history.lowest_eigenvalue:.3g} to zero changed it by "
                f"{percent(history.repair, brief=True)}",
            )
        noise = classifier.noise
        gates = f"depolarizing {noise.one_qubit:g} / {noise.two_qubit:g}" if noise else "none"
        shots = f"; trained for {settings.shots:,} shots" if settings.shots else ""
        yield "Simulated noise", gates + ", in loading too" * bool(noise and noise.loading) + shots
    if model.novelty:
        habits = model.novelty.habits
        kind = "trash probability" if habits is None else f"fidelity with {len(habits)} habits"
        yield "Novelty", f"{kind} on {model.novelty.n_qubits} qubits"


def budget_summary(model: Model, benign_per_day: float | None = None) -> Lines:
    """Describe the false-alarm budget, and say if too few flows stand behind it."""
    thresholds = model.thresholds
    if not (model.novelty or thresholds.shared):
        return
    rate = thresholds.false_alarms
    covers = "any alarm" if thresholds.shared and model.classifier else "novel"
    daily = ""
    if benign_per_day:
        flows = rate * benign_per_day
        daily = (
            f", about {format(flows, ',.0f' if flows >= 10 else '.2g')} flows a day at this traffic"
        )
    yield (
        "False alarms",
        f"budget {percent(rate, brief=True)} for {covers}{daily}; "
        f"set on {thresholds.held_out:,} benign flows",
    )
    if model.audit.trimmed:
        yield (
            "Hidden attacks",
            f"{model.audit.trimmed:,} flows that lie far outside the rest were left out, and raise "
            "alarms beyond the budget. If the flows are known to be clean, use --no-trim",
        )
    if thresholds.attack >= 1:
        yield (
            "Warning",
            "the classifier took many of these flows for attacks, so its threshold rose to "
            f"{thresholds.attack:.2f} and it will miss real ones; check that they are benign",
        )
    if not thresholds.supported:
        most = min(1, 3 / (thresholds.held_out + 1))
        yield (
            "Warning",
            f"too few benign flows to support that rate, which needs about {thresholds.needed:,} "
            f"held out; expect up to {percent(most, brief=True)}, and "
            "calibrate on more traffic",
        )
