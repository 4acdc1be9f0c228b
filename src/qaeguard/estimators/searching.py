"""Keeping Qiskit's circuits out of scikit-learn's parameter grids."""

import sys
import traceback
from collections.abc import Mapping
from typing import Any

from qaeguard.errors import InputError


def refuse_circuits_in_a_grid(params: Mapping[str, Any]) -> None:
    """Refuse, at once, a Qiskit circuit that a parameter search is setting.

    After its last fit, a search makes an array of each parameter's values. NumPy takes a circuit
    for a sequence of matrices and fails, so the search would lose all of its work. Only the caller
    tells a search from any other use of `set_params`, in which a circuit is welcome.
    """
    qiskit = sys.modules.get("qiskit")
    names = [name for name, v in params.items() if qiskit and isinstance(v, qiskit.QuantumCircuit)]
    callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    if names and any(caller.startswith("sklearn.model_selection") for caller in callers):
        roles = ", inputs=()" if names[0].endswith("ansatz") else ""
        raise InputError(
            f"scikit-learn cannot keep Qiskit circuits in its grid for {names[0]!r}; pass each as "
            f"from_qiskit(circuit{roles}), from qaeguard.devices.translate"
        )
