"""Choosing many well-calibrated lines of qubits on a chip, no two of which touch."""

from collections import defaultdict
from heapq import nsmallest

import numpy as np
from qiskit.transpiler import InstructionProperties, Target

type Line = tuple[int, ...]

_GATES_PER_COUPLER = 6  # About what the hardware preset's circuits have.
_DEAD = 0.5  # A coupler or a readout with this much error does not work.
_WORST = 1.5  # A line is well calibrated if its error is within this factor of the median line's.
_PER_QUBIT = 24  # The lines kept from each first qubit, since a square lattice has too many.


def choose_lines(target: Target, length: int) -> list[Line]:
    """Return lines of `length` coupled qubits, the one with the least error first.

    No coupler joins two of the lines, so an idle qubit stands between any two neighbours.
    """
    errors = _candidates(target, length)
    if not errors:
        return []
    worst = _WORST * np.median(list(errors.values()))
    lines = sorted((line for line in errors if errors[line] <= worst), key=errors.__getitem__)
    covers = np.zeros((len(lines), target.num_qubits or 0), np.float32)
    np.put_along_axis(covers, np.array(lines), 1, axis=1)
    near = np.eye(covers.shape[1], dtype=np.float32)
    for a, b in target.build_coupling_map().get_edges():
        near[a, b] = near[b, a] = 1
    touching = covers @ near @ covers.T > 0
    # Taking the line that rules out the fewest others fits more than taking the best one.
    chosen, free = [], np.arange(len(lines))
    while len(free):
        chosen.append(free[touching[np.ix_(free, free)].sum(axis=1).argmin()])
        free = free[~touching[chosen[-1], free]]
    return [lines[index] for index in sorted(chosen)]


def _error(properties: InstructionProperties | None) -> float:
    return (properties and properties.error) or 0.0


def _candidates(target: Target, length: int) -> dict[Line, float]:
    """Return lines of working qubits and couplers, each with the sum of its errors."""
    listed = {at[0]: _error(entry) for at, entry in target["measure"].items() if at}
    readout = {qubit: error for qubit, error in listed.items() if error < _DEAD}
    steps: dict[int, dict[int, float]] = defaultdict(dict)  # What each next qubit adds.
    for name in sorted(target.operation_names):
        for at, entry in target[name].items():
            if at and len(at) == 2 and _error(entry) < _DEAD and readout.keys() >= set(at):
                for last, new in (at, at[::-1]):
                    steps[last][new] = _GATES_PER_COUPLER * _error(entry) + readout[new]
    errors: dict[Line, float] = {}
    for first, error in readout.items():
        grown: list[tuple[float, Line]] = [(error, (first,))]
        for _ in range(length - 1):
            longer = (
                (total + added, (*line, new))
                for total, line in grown
                for new, added in steps[line[-1]].items()
                if new not in line
            )
            grown = nsmallest(_PER_QUBIT, longer)
        errors |= {min(line, line[::-1]): total for total, line in grown}
    return errors
