"""Checks of fitted arrays. The kernels check no bounds, so nothing from a file may go unchecked."""

import numpy as np

from qaeguard.errors import InputError


def check_shape(name: str, array: np.ndarray, *shape: int) -> None:
    """Refuse an array of another shape, or one that is not finite."""
    if array.shape != shape or not np.isfinite(array).all():
        raise InputError(f"{name} must be finite and of shape {shape}, got shape {array.shape}")
