"""Writes a model's file without losing the one that it replaces."""

from pathlib import Path
from typing import TYPE_CHECKING

from qaeguard.cli.summary import Lines
from qaeguard.files import replacing

if TYPE_CHECKING:
    from qaeguard.model.model import Model


def save_model(model: Model, output: Path) -> Lines:
    """Save a model, keep any that it replaces as NAME.previous.qae, and say where both are."""
    if output.is_file():
        previous = output.with_suffix(".previous.qae")
        with replacing(previous) as stream:
            stream.write(output.read_bytes())
        model.save(output)
        return iter([("Model", output), ("Previous model", previous)])
    model.save(output)
    return iter([("Model", output)])
