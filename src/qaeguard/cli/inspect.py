"""`qaeguard inspect`."""

from qaeguard.cli import options
from qaeguard.cli.console import show
from qaeguard.cli.facts import budget_facts, circuit_facts, data_facts


def inspect(model: options.ModelFile) -> None:
    """Show what a model was trained on, its circuits and its thresholds."""
    from qaeguard.model.model import Model

    loaded = Model.load(model)
    facts = [*data_facts(loaded), *circuit_facts(loaded), *budget_facts(loaded)]
    show([*facts, ("SHA-256", loaded.digest)])
