"""A Numba value that holds one number for each of LANES samples, in vector registers.

Kernels do arithmetic on it as on a float. LLVM maps it to whatever vectors the machine has, and
every lane runs the same instructions, so a sample's result never depends on its neighbours.
"""

import math
import operator
import platform
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, models, overload, register_model


def _registers() -> tuple[int, int]:
    """Return the bits and the number of the vector registers that Numba compiles for."""
    if platform.machine().lower() in ("aarch64", "arm64"):
        return 128, 32
    features = config.CPU_FEATURES
    if features is None:
        features = codegen.get_host_cpu_features()
    if "+avx512f" in features:
        return 512, 32
    return (256 if "+avx" in features else 128), 16


BITS, _REGISTERS = _registers()
# A value spans at least two registers, so that each weight that is loaded serves twice.
LANES = 32 if BITS == 512 else 16
# The float32 sums that `dots` keeps at a time, which fill half of the registers.
SUMS = _REGISTERS // 2 * BITS // (32 * LANES)
WINDOW = 4 if BITS == 128 else 8
GROUP = 4
_FUSED = ("contract",)
_INDEX = ir.IntType(64)
_PLACE = (types.intp, types.intp)


class Lanes(types.Type):
    """The Numba type of LANES floats."""

    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


def _vector(dtype: types.Float, size: int = LANES) -> ir.VectorType:
    return ir.VectorType(ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType(), size)


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, _vector(lanes.dtype))


def _constant(vector: ir.VectorType, value: float) -> ir.Constant:
    return ir.Constant(vector, [value] * LANES)


def _broadcast(builder: ir.IRBuilder, scalar: ir.Value, size: int = LANES) -> ir.Value:
    empty = ir.Constant(ir.VectorType(scalar.type, size), ir.Undefined)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), size)(None))


def _llvm(builder: ir.IRBuilder, name: str, *values: ir.Value) -> ir.Value:
    vector = values[0].type
    signature = ir.FunctionType(vector, [vector] * len(values))
    full_name = f"llvm.{name}.v{LANES}{vector.element.intrinsic_name}"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, full_name), values
    )


def _lanewise(emit: Callable[..., ir.Value], *operands: types.Type) -> Any:
    """Type an operation on Lanes, whose other operands may be scalars."""
    lanes = next(operand for operand in operands if isinstance(operand, Lanes))

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Sequence[Any]) -> ir.Value:
        return emit(
            builder,
            *(
                value
                if isinstance(kind, Lanes)
                else _broadcast(builder, context.cast(builder, value, kind, lanes.dtype))
                for value, kind in zip(values, operands, strict=True)
            ),
        )

    return lanes(*operands), generate


def _unary(emit: Callable[..., ir.Value]) -> Any:
    return intrinsic(lambda _, a: _lanewise(emit, a))


def _binary(emit: Callable[..., ir.Value]) -> Any:
    return intrinsic(lambda _, a, b: _lanewise(emit, a, b))


def _overload(operations: Sequence[Any], instruction: str) -> None:
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSED))
    for operation in operations:
        overload(operation, jit_options={"forceinline": True})(
            lambda a, b: (lambda a, b: apply(a, b)) if Lanes in (type(a), type(b)) else None
        )


_overload([operator.add, operator.iadd], "fadd")
_overload([operator.sub], "fsub")
_overload([operator.mul, operator.imul], "fmul")
_overload([operator.truediv], "fdiv")
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _pointer(context: Any, builder: ir.IRBuilder, kinds: Any, values: Sequence[Any]) -> Any:
    """Point at array[row, column], for the arguments (array, row, column, ...)."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    place = [context.cast(builder, values[k], kinds[k], types.intp) for k in (1, 2)]
    return cgutils.get_item_pointer(context, builder, kinds[0], array, place)


def _address(
    context: Any, builder: ir.IRBuilder, kinds: Any, values: Sequence[Any], size: int = LANES
) -> Any:
    """Point at the vector that starts there."""
    pointer = _pointer(context, builder, kinds, values)
    return builder.bitcast(pointer, _vector(kinds[0].dtype, size).as_pointer())


@intrinsic
def load(_: Any, array: types.Array, row: types.Integer, column: types.Integer) -> Any:
    """Return array[row, column : column + LANES] of a C-ordered matrix."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return builder.load(_address(context, builder, signature.args, values), align=4)

    return Lanes(array.dtype)(array, row, column), generate


@intrinsic
def store(_: Any, array: types.Array, row: types.Integer, column: types.Integer, a: Lanes) -> Any:
    """Set array[row, column : column + LANES] of a C-ordered matrix."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, signature.args, values), align=4)

    return types.none(array, row, column, Lanes(array.dtype)), generate


@intrinsic
def full(_: Any, like: types.Array, value: types.Number) -> Any:
    """Return `value` in every lane, in the precision of the array `like`."""

    def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> ir.Value:
        return _broadcast(builder, context.cast(builder, values[1], value, like.dtype))

    return Lanes(like.dtype)(like, value), generate


@intrinsic
def dots(
    _: Any, matrix: types.Array, row: types.Integer, tile: types.Array, stop: types.Integer
) -> Any:
    """Return SUMS rows of matrix[row:, :stop] @ tile[:stop], or half as many in float64."""
    count, vector = SUMS * 32 // tile.dtype.bitwidth, _vector(tile.dtype)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        first, last = (
            context.cast(builder, values[k], signature.args[k], types.intp) for k in (1, 3)
        )
        sums = [cgutils.alloca_once_value(builder, _constant(vector, 0)) for _ in range(count)]
        with cgutils.for_range(builder, last) as loop:
            x = builder.load(
                _address(context, builder, (tile, *_PLACE), (values[2], loop.index, _INDEX(0))),
                align=4,
            )
            for k, total in enumerate(sums):
                place = values[0], builder.add(first, _INDEX(k)), loop.index
                factor = builder.load(_pointer(context, builder, (matrix, *_PLACE), place))
                terms = x, _broadcast(builder, factor), builder.load(total)
                builder.store(_llvm(builder, "fmuladd", *terms), total)
        return context.make_tuple(builder, signature.return_type, list(map(builder.load, sums)))

    return types.UniTuple(Lanes(tile.dtype), count)(matrix, row, tile, stop), generate


def _shuffle(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, places: Sequence[int]) -> ir.Value:
    return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), len(places))(list(places)))


def _joined(builder: ir.IRBuilder, vectors: Sequence[ir.Value]) -> ir.Value:
    if len(vectors) == 1:
        return vectors[0]
    a, b = (
        _joined(builder, half)
        for half in (vectors[: len(vectors) // 2], vectors[len(vectors) // 2 :])
    )
    return _shuffle(builder, a, b, range(2 * a.type.count))


def _woven(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, run: int) -> list[ir.Value]:
    """Interleave runs of a and b within each GROUP of lanes: the first halves, and the second."""
    pattern = (0, LANES, 1, LANES + 1) if run == 1 else (0, 1, LANES, LANES + 1)
    return [
        _shuffle(builder, a, b, [at + half + k for at in range(0, LANES, GROUP) for k in pattern])
        for half in (0, 2)
    ]


def _prefetch(builder: ir.IRBuilder, pointer: ir.Value) -> None:
    """Ask for a cache line; the processor's own guesses follow only a few rows of a matrix."""
    arguments = [pointer, *(ir.IntType(32)(flag) for flag in (0, 3, 1))]  # Read, keep, data.
    signature = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(
        cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0"), arguments
    )


@intrinsic
def prefetch(_: Any, array: types.Array, row: types.Integer) -> Any:
    """Ask for every cache line of array[row] of an array of records."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        size = context.get_abi_sizeof(context.get_data_type(array.dtype))
        data = context.make_array(array)(context, builder, values[0]).data
        place = context.cast(builder, values[1], row, types.intp)
        first = builder.bitcast(builder.gep(data, [place]), ir.IntType(8).as_pointer())
        for offset in (*range(0, size - 1, 64), size - 1):
            _prefetch(builder, builder.gep(first, [_INDEX(offset)]))

    return types.none(array, row), generate


@intrinsic
def look_up(
    _: Any,
    tables: types.Array,
    table: types.Integer,
    bins: types.Array,
    row: types.Integer,
    column: types.Integer,
) -> Any:
    """Return, for each k under GROUP, tables[table, GROUP × bins[row, column + lane] + k].

    One short load a lane and a transposition take a third of the time of scalar loads or gathers.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        kinds = signature.args
        entries = _address(
            context, builder, (*kinds[:2], types.intp), (*values[:2], _INDEX(0)), GROUP
        )
        own = _pointer(context, builder, kinds[2:], values[2:])
        _prefetch(builder, builder.gep(own, [_INDEX(2 * LANES)]))
        loaded = []
        for lane in range(LANES):
            bin = builder.zext(builder.load(builder.gep(own, [_INDEX(lane)])), _INDEX)
            loaded.append(builder.load(builder.gep(entries, [bin]), align=4))
        a, b, c, d = (_joined(builder, loaded[k::GROUP]) for k in range(GROUP))
        pairs = zip(_woven(builder, a, b, 1), _woven(builder, c, d, 1), strict=True)
        results = [vector for pair in pairs for vector in _woven(builder, *pair, 2)]
        return context.make_tuple(builder, signature.return_type, results)

    return types.UniTuple(Lanes(tables.dtype), GROUP)(tables, table, bins, row, column), generate


@intrinsic
def count_at_most(
    _: Any, array: types.Array, row: types.Integer, column: types.Integer, limit: types.Float
) -> Any:
    """Count the values at most `limit` that array[row, column : column + WINDOW] begins with."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        pointer = _address(context, builder, signature.args, values, WINDOW)
        limits = _broadcast(builder, values[3], WINDOW)
        passed = builder.fcmp_ordered("<=", builder.load(pointer, align=4), limits)
        bits = builder.zext(builder.bitcast(passed, ir.IntType(WINDOW)), _INDEX)
        return builder.cttz(builder.not_(bits), cgutils.true_bit)  # SSE2 cannot count ones.

    return types.uint64(array, row, column, array.dtype), generate


@intrinsic
def repeats(_: Any, array: types.Array, row: types.Integer, column: types.Integer) -> Any:
    """Tell whether array[row, column - 1 : column + LANES] all have the same bits."""
    words = ir.VectorType(ir.IntType(32), LANES * array.dtype.bitwidth // 32)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        first = _pointer(context, builder, signature.args, values)
        own, before = (
            builder.load(builder.bitcast(pointer, words.as_pointer()), align=1)
            for pointer in (first, builder.gep(first, [_INDEX(-1)]))
        )
        changed = builder.bitcast(builder.icmp_unsigned("!=", own, before), ir.IntType(words.count))
        return cgutils.is_null(builder, changed)

    return types.boolean(array, row, column), generate


def _series(builder: ir.IRBuilder, x: ir.Value, coefficients: Sequence[float]) -> ir.Value:
    total = _constant(x.type, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = _llvm(builder, "fmuladd", total, x, _constant(x.type, coefficient))
    return total


def _wave(builder: ir.IRBuilder, x: ir.Value, *, odd: bool) -> ir.Value:
    """Emit sin or cos: x = kπ + r, Taylor's series of r to the type's precision, times (−1)ᵏ."""
    vector = x.type
    single = vector.element == ir.FloatType()
    width, fraction, terms = (32, 23, 7) if single else (64, 52, 11)
    # Adding this rounds to a whole number, whose parity is the last bit. SSE2 has no rounding.
    rounder = _constant(vector, 1.5 * 2**fraction)
    rounded = _llvm(builder, "fmuladd", x, _constant(vector, 1 / math.pi), rounder)
    k = builder.fsub(rounded, rounder)
    for piece in (3.140625, math.pi - 3.140625, math.sin(math.pi)):  # π, in exact pieces
        x = _llvm(builder, "fmuladd", k, _constant(vector, -piece), x)
    taylor = [(-1) ** power / math.factorial(2 * power + odd) for power in range(terms)]
    value = _series(builder, builder.fmul(x, x), taylor)
    bits = ir.VectorType(ir.IntType(width), LANES)
    sign = builder.shl(builder.bitcast(rounded, bits), _constant(bits, width - 1))
    unsigned = builder.bitcast(builder.fmul(value, x) if odd else value, bits)
    return builder.bitcast(builder.xor(unsigned, sign), vector)


sin = _unary(lambda builder, x: _wave(builder, x, odd=True))
cos = _unary(lambda builder, x: _wave(builder, x, odd=False))
