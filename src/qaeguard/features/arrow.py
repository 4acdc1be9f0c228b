"""Lets a kernel read a polars frame where it lies, through Arrow's C stream interface.

NumPy would take a call for each column, and a copy wherever there are nulls or several chunks.
The layouts are those of https://arrow.apache.org/docs/format/CDataInterface.html.
"""

import ctypes
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numba import types
from numba.extending import intrinsic

from qaeguard.quantum.jit import routine

# The places of the fields in an ArrowArray, an ArrowSchema and an ArrowArrayStream, in words.
_LENGTH, _NULL_COUNT, _OFFSET, _BUFFERS, _CHILDREN, _RELEASE = 0, 1, 2, 5, 6, 8
_FORMAT, _RELEASE_SCHEMA = 0, 7
_GET_SCHEMA, _GET_NEXT = 0, 1
_INLINE = 12  # The bytes of a text that its view holds itself.

_stream_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_Struct = ctypes.c_int64 * 10  # Any of the three fits.
_Get = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
_Release = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)


def _get(capsule: object, what: int) -> Any:
    """Return a stream's schema or its next array, which the caller must release."""
    stream, result = _stream_in(capsule, b"arrow_array_stream"), _Struct()
    if _Get(_Struct.from_address(stream)[what])(stream, result) or not any(result):
        raise RuntimeError("polars did not hand over a frame")
    return result


@cache
def _check_layout() -> None:
    """Arrow has several layouts for text, and `text_hash` reads only views."""
    schema = _get(pl.Series([""]).__arrow_c_stream__(), _GET_SCHEMA)
    layout = ctypes.string_at(schema[_FORMAT])
    _Release(schema[_RELEASE_SCHEMA])(schema)
    if layout != b"vu":
        raise RuntimeError(f"polars {pl.__version__} exports text in the unknown layout {layout!r}")


def chunks(frame: pl.DataFrame) -> Iterator[tuple[int, int]]:
    """Yield each chunk's address and its first row. An address holds until the next is taken."""
    _check_layout()
    capsule = frame.to_struct().__arrow_c_stream__()  # A frame's own export joins its chunks.
    start = 0
    while start < frame.height:
        chunk = _get(capsule, _GET_NEXT)
        try:
            yield ctypes.addressof(chunk), start
            start += chunk[_LENGTH]
        finally:
            _Release(chunk[_RELEASE])(chunk)


@intrinsic
def _word(_: Any, address: types.Integer, place: types.Integer) -> Any:
    """Return one of the 64-bit words that start at an address."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = builder.inttoptr(values[0], values[0].type.as_pointer())
        return builder.load(builder.gep(words, [values[1]]), align=1)

    return types.int64(types.int64, types.int64), generate


@intrinsic
def items(_: Any, address: types.Integer, count: types.Integer, dtype: types.NumberClass) -> Any:
    """Return the items that start at an address, as a matrix (1, count)."""
    kind = types.Array(dtype.dtype, 2, "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        matrix, number = context.make_array(kind)(context, builder), values[0].type
        size = number(kind.dtype.bitwidth // 8)
        data = builder.inttoptr(values[0], matrix.data.type)
        strides = builder.mul(values[1], size), size
        shape = number(1), values[1]
        context.populate_array(
            matrix, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
        )
        return matrix._getvalue()

    return kind(types.int64, types.int64, dtype), generate


class Array(NamedTuple):
    """One column of a chunk.

    Attributes:
        offset: the place of its first row in the buffers.
        buffers: the address of their list: validity, values, and then the bytes of long texts.
    """

    length: int
    offset: int
    has_nulls: bool
    buffers: int


@routine
def array_of(chunk: int, column: int) -> Array:
    """Return a column of the chunk at an address."""
    array = _word(_word(chunk, _CHILDREN), column)
    buffers = _word(array, _BUFFERS)
    has_nulls = _word(array, _NULL_COUNT) != 0 and _word(buffers, 0) != 0
    return Array(_word(array, _LENGTH), _word(array, _OFFSET), has_nulls, buffers)


@routine
def is_valid(array: Array, row: int) -> Any:
    """Tell whether a row holds a value, in an array that `has_nulls`."""
    bit = np.uint64(array.offset + row)
    bitmap = items(_word(array.buffers, 0), (array.offset + array.length + 7) // 8, np.uint8)
    return (bitmap[0, bit >> np.uint64(3)] >> (bit & np.uint64(7))) & np.uint64(1)


@routine
def first_number(array: Array) -> int:
    """Return the address of a Float64 array's values. Those of nulls mean nothing."""
    return _word(array.buffers, 1) + 8 * array.offset


@routine
def _mixed(state: np.uint64, word: int) -> np.uint64:
    product = (state ^ np.uint64(word)) * np.uint64(0x9E3779B97F4A7C15)
    return product ^ (product >> np.uint64(32))


@routine
def text_hash(array: Array, row: int) -> np.uint64:
    """Return a 64-bit hash of a text that is not null, in a String array.

    A row is a view of two words: the length and the first four bytes, and then either the other
    bytes, filled up with zeros, or the buffer and the offset of the whole text.
    """
    view = _word(array.buffers, 1) + 16 * (array.offset + row)
    head, tail = _word(view, 0), _word(view, 1)
    state, length = _mixed(np.uint64(0), head), head & 0xFFFFFFFF
    if length > _INLINE:
        text = _word(array.buffers, 2 + (tail & 0xFFFFFFFF)) + (tail >> 32 & 0xFFFFFFFF)
        for place in range((length - 1) // 8):
            state = _mixed(state, _word(text, place))
        tail = _word(text + length, -1)
    return _mixed(state, tail)
