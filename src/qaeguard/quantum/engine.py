"""Runs a lowered circuit on LANES samples at a time, forwards and, for gradients, backwards.

Kernels keep the sample axis last. A tile is a matrix with LANES columns.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from qaeguard.quantum.circuit import Circuit, Noise
from qaeguard.quantum.jit import kernel, routine
from qaeguard.quantum.program import Program, check_size, lower
from qaeguard.quantum.simd import LANES, cos, full, load, sin, store


@routine
def _rotation(program: Program, rotation: int, angles: np.ndarray, column: int) -> tuple[Any, Any]:
    angle = full(angles, program.rates[rotation, 1])
    if program.rotations[rotation, 0] >= 0:
        angle += load(angles, program.rotations[rotation, 0], column) * program.rates[rotation, 0]
    return cos(angle), sin(angle)


@routine
def advance(program: Program, angles: np.ndarray, column: int, tile: np.ndarray) -> None:
    """Apply the program to the slots in `tile`, with the angles that start at `column`."""
    start = 0
    for rotation in range(len(program.rotations)):
        c, s = _rotation(program, rotation, angles, column)
        for pair in range(start, program.rotations[rotation, 1]):
            i, j = program.pairs[pair, 0], program.pairs[pair, 1]
            a = load(tile, i, 0) * program.scales[pair, 0]
            b = load(tile, j, 0) * program.scales[pair, 1]
            store(tile, i, 0, c * a - s * b)
            store(tile, j, 0, s * a + c * b)
        start = program.rotations[rotation, 1]


@kernel
def _forward(
    program: Program, angles: np.ndarray, initial: np.ndarray, tile: np.ndarray, out: np.ndarray
) -> None:
    for column in range(0, out.shape[1], LANES):
        for slot in range(len(tile)):
            given = slot < len(initial)
            store(tile, slot, 0, load(initial, slot, column) if given else full(tile, 0))
        advance(program, angles, column, tile)
        for row in range(len(out)):
            store(out, row, column, load(tile, program.slots[row], 0) * program.factors[row])


@kernel
def _backward(
    program: Program,
    angles: np.ndarray,
    final: np.ndarray,
    d_final: np.ndarray,
    tile: np.ndarray,
    d_tile: np.ndarray,
    d_angles: np.ndarray,
) -> None:
    """The adjoint method: undo each rotation on the state and on its gradient together."""
    for column in range(0, final.shape[1], LANES):
        for row in range(len(final)):
            factor = program.factors[row]
            store(tile, program.slots[row], 0, load(final, row, column) * (1 / factor))
            store(d_tile, program.slots[row], 0, load(d_final, row, column) * factor)
        for rotation in range(len(program.rotations) - 1, -1, -1):
            c, s = _rotation(program, rotation, angles, column)
            slope = full(tile, 0)
            for pair in range(
                program.rotations[rotation - 1, 1] if rotation else 0,
                program.rotations[rotation, 1],
            ):
                i, j = program.pairs[pair, 0], program.pairs[pair, 1]
                a, b = load(tile, i, 0), load(tile, j, 0)
                d_a, d_b = load(d_tile, i, 0), load(d_tile, j, 0)
                slope += d_b * a - d_a * b
                store(tile, i, 0, (c * a + s * b) * program.scales[pair, 2])
                store(tile, j, 0, (c * b - s * a) * program.scales[pair, 3])
                store(d_tile, i, 0, (c * d_a + s * d_b) * program.scales[pair, 0])
                store(d_tile, j, 0, (c * d_b - s * d_a) * program.scales[pair, 1])
            angle = program.rotations[rotation, 0]
            if angle >= 0:
                total = load(d_angles, angle, column) + slope * program.rates[rotation, 0]
                store(d_angles, angle, column, total)


def new_tile(rows: int, dtype: np.typing.DTypeLike) -> np.ndarray:
    """Return a tile of zeros that starts on a cache line, which vector stores need to be fast."""
    raw = np.zeros((rows + 1) * LANES, dtype)
    skip = -raw.__array_interface__["data"][0] % 64 // raw.itemsize
    return raw[skip : skip + rows * LANES].reshape(rows, LANES)


def to_lanes(array: np.ndarray, rows: int, dtype: np.typing.DTypeLike) -> np.ndarray:
    """Transpose (rows, k), or one row that all share, to C order and whole tiles."""
    if len(array) == rows and rows % LANES == 0 and array.flags.writeable:
        return np.ascontiguousarray(array.T, dtype)
    padded = np.zeros((array.shape[1], -(-rows // LANES) * LANES), dtype)
    padded[:, :rows] = array.T
    return padded


class Evolution:
    """A circuit as a linear map between real coordinates, with its exact gradient.

    Attributes:
        outputs: the coordinates that the columns of a result stand for; the others are zero.
    """

    def __init__(self, circuit: Circuit, noise: Noise, inputs: tuple[int, ...]) -> None:
        check_size(circuit, noise)
        self.program, self.outputs = lower(circuit, noise, np.array(inputs))
        self._programs = {np.dtype(t): self.program.astype(t) for t in (np.float32, np.float64)}

    def forward(self, angles: np.ndarray, initial: np.ndarray) -> np.ndarray:
        """Map initial (rows, inputs) to (rows, outputs), in the precision of the angles.

        Either argument may be one row that all samples share.
        """
        rows, dtype = len(angles) if len(initial) == 1 else len(initial), angles.dtype
        lanes = to_lanes(angles, rows, dtype)
        out = np.empty((len(self.outputs), lanes.shape[1]), dtype)
        tile = new_tile(len(out), dtype)
        _forward(self._programs[dtype], lanes, to_lanes(initial, rows, dtype), tile, out)
        return out.T[:rows]

    def backward(self, angles: np.ndarray, final: np.ndarray, d_final: np.ndarray) -> np.ndarray:
        """Carry a gradient by the result of `forward` on to each row's angles."""
        rows, dtype = len(final), angles.dtype
        arrays = [to_lanes(array, rows, dtype) for array in (angles, final, d_final)]
        tiles = [new_tile(len(self.outputs), dtype) for _ in range(2)]
        d_angles = np.zeros_like(arrays[0])
        _backward(self._programs[dtype], *arrays, *tiles, d_angles)
        return d_angles.T[:rows]


evolution = lru_cache(maxsize=64)(Evolution)
