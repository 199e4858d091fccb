"""Vectors of eight float32 lanes for numba kernels.

LLVM's auto-vectoriser gives up on short rows, strided views and conditional sums, so kernels state
their vectors. These are LLVM's portable ones: one AVX2 register, or two on ARM. Arithmetic and
comparisons work lane by lane under IEEE rules, and a number stands for a vector full of it.

The functions here emit LLVM code. A kernel calls them without their first argument.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    register_model,
    typeof_impl,
)

LANES = 8

Vector: TypeAlias = Any
Vectors: TypeAlias = Any  # An array whose dtype is VECTOR.
Emitter: TypeAlias = Callable[..., Any]

_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any) -> None:
        super().__init__(f"lanes({element})")
        self.llvm_type = ir.VectorType(element, LANES)


VECTOR = _LanesType(ir.FloatType())  # In a kernel this is a dtype: `np.empty(shape, VECTOR)`.
_MASK = _LanesType(ir.IntType(1))

register_model(_LanesType)(
    lambda manager, lanes: models.PrimitiveModel(manager, lanes, lanes.llvm_type)
)
typeof_impl.register(_LanesType)(lambda lanes, _: types.DType(lanes))
lower_cast(types.Number, _LanesType)(
    lambda context, builder, source, _, number: _repeat(
        builder, context.cast(builder, number, source, types.float32)
    )
)


def _repeat(builder: Any, scalar: Any) -> Any:
    empty = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, scalar, _INT(0)), empty, _INTS(0))


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    prototype = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), operands)


def _define(function: Any, emit: Emitter, call: Any) -> None:
    """Teach numba that `function`, given at least one vector, is `emit` with signature `call`."""

    class Typing(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, operands: Any, _: Any) -> Any:
            has_lanes = any(isinstance(operand, _LanesType) for operand in operands)
            return call if has_lanes and len(operands) == len(call.args) else None

    infer_global(function, types.Function(Typing))
    lower_builtin(function, *call.args)(lambda _, builder, __, values: emit(builder, *values))


def _lanewise(call: Any) -> Callable[[Emitter], Emitter]:
    def decorate(emit: Emitter) -> Emitter:
        _define(emit, emit, call)
        return emit

    return decorate


def _comparison(symbol: str) -> Emitter:
    return lambda builder, left, right: builder.fcmp_ordered(symbol, left, right)


for _name, _emit in {
    "add": ir.IRBuilder.fadd,
    "sub": ir.IRBuilder.fsub,
    "mul": ir.IRBuilder.fmul,
    "truediv": ir.IRBuilder.fdiv,
}.items():
    for _operator in getattr(operator, _name), getattr(operator, f"i{_name}"):
        _define(_operator, _emit, VECTOR(VECTOR, VECTOR))

for _name, _symbol in {"lt": "<", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define(getattr(operator, _name), _comparison(_symbol), _MASK(VECTOR, VECTOR))

_define(abs, lambda builder, x: _call(builder, "llvm.fabs.v8f32", _FLOATS, x), VECTOR(VECTOR))


@_lanewise(VECTOR(VECTOR))
def sqrt(builder: Any, x: Vector) -> Vector:
    return _call(builder, "llvm.sqrt.v8f32", _FLOATS, x)


@_lanewise(VECTOR(VECTOR, VECTOR))
def hypot(builder: Any, x: Vector, y: Vector) -> Vector:
    """√(x² + y²) by way of float64: slow, but rounded as `np.hypot` rounds it."""
    doubles = ir.VectorType(ir.DoubleType(), LANES)
    x, y = builder.fpext(x, doubles), builder.fpext(y, doubles)
    square = builder.fadd(builder.fmul(x, x), builder.fmul(y, y))
    return builder.fptrunc(_call(builder, "llvm.sqrt.v8f64", doubles, square), _FLOATS)


@_lanewise(VECTOR(VECTOR, VECTOR))
def copysign(builder: Any, size: Vector, sign: Vector) -> Vector:
    return _call(builder, "llvm.copysign.v8f32", _FLOATS, size, sign)


@_lanewise(VECTOR(VECTOR, VECTOR, VECTOR))
def multiply_add(builder: Any, a: Vector, b: Vector, c: Vector) -> Vector:
    """a·b + c, in one instruction where the processor has it."""
    return _call(builder, "llvm.fmuladd.v8f32", _FLOATS, a, b, c)


@_lanewise(VECTOR(VECTOR, VECTOR))
def accumulate(builder: Any, total: Vector, term: Vector) -> Vector:
    """total + term, in a sum that LLVM may regroup so that no addition waits for the last."""
    return builder.fadd(total, term, flags=("reassoc", "nsz"))


@_lanewise(VECTOR(_MASK, VECTOR, VECTOR))
def where(builder: Any, mask: Vector, if_true: Vector, if_false: Vector) -> Vector:
    return builder.select(mask, if_true, if_false)


@_lanewise(VECTOR(VECTOR, VECTOR))
def at_most(builder: Any, x: Vector, limit: Vector) -> Vector:
    return builder.select(builder.fcmp_ordered("<", x, limit), x, limit)


@_lanewise(VECTOR(VECTOR, VECTOR))
def at_least(builder: Any, x: Vector, limit: Vector) -> Vector:
    return builder.select(builder.fcmp_ordered(">", x, limit), x, limit)


@_lanewise(types.int64(_MASK))
def count_true(builder: Any, mask: Vector) -> Any:
    return builder.ctpop(builder.zext(builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(64)))


@_lanewise(types.float32(VECTOR))
def lowest_lane(builder: Any, x: Vector) -> Any:
    return _call(builder, "llvm.vector.reduce.fmin.v8f32", ir.FloatType(), x)


@_lanewise(types.float32(VECTOR))
def highest_lane(builder: Any, x: Vector) -> Any:
    return _call(builder, "llvm.vector.reduce.fmax.v8f32", ir.FloatType(), x)


@_lanewise(types.float32(VECTOR))
def sum_of_lanes(builder: Any, x: Vector) -> Any:
    return _call(builder, "llvm.vector.reduce.fadd.v8f32", ir.FloatType(), ir.FloatType()(0), x)


@_lanewise(types.UniTuple(VECTOR, 2)(VECTOR))
def split_exponent(builder: Any, x: Vector) -> Any:
    """(m, e) such that x = m·2^e and √½ ≤ m < √2, for positive normal x."""
    root_half, mantissa_bits = _INTS(0x3F3504F3), 23
    offset = builder.sub(builder.bitcast(x, _INTS), root_half)
    mantissa = builder.add(builder.and_(offset, _INTS(2**mantissa_bits - 1)), root_half)
    exponent = builder.ashr(offset, _INTS(mantissa_bits))
    parts = builder.bitcast(mantissa, _FLOATS), builder.sitofp(exponent, _FLOATS)
    return cgutils.pack_array(builder, parts)


def _generic(typer: Emitter) -> Emitter:
    """An operation whose signature depends on its arguments' types."""
    operation: Emitter = intrinsic(prefer_literal=True)(typer)
    return operation


@_generic
def full(_: Any, number: Any) -> Any:
    """A vector with `number` in every lane."""
    return VECTOR(VECTOR), lambda context, builder, call, values: values[0]


@_generic
def registers(_: Any, count: Any) -> Any:
    """An array of a constant `count` of zero vectors, which LLVM can keep out of memory."""

    def emit(context: Any, builder: Any, call: Any, values: Any) -> Any:
        zeros = ir.ArrayType(_FLOATS, count.literal_value)(None)
        data = builder.bitcast(cgutils.alloca_once_value(builder, zeros), _FLOATS.as_pointer())
        array = context.make_array(call.return_type)(context, builder)
        size = context.get_constant(types.intp, 4 * LANES)
        context.populate_array(
            array, data=data, shape=values, strides=[size], itemsize=size, meminfo=None
        )
        return array._getvalue()

    return types.Array(VECTOR, 1, "C")(count), emit


@_generic
def transpose(_: Any, tile: Any) -> Any:
    """Swap the rows and lanes of an array of eight vectors, in place."""

    def emit(context: Any, builder: Any, call: Any, values: Any) -> None:
        data = context.make_array(tile)(context, builder, values[0]).data
        slots = [builder.gep(data, [_INT(row)]) for row in range(LANES)]
        rows = [builder.load(slot) for slot in slots]
        for step, low, high in _TRANSPOSE_STAGES:
            for row in (row for row in range(LANES) if not row & step):
                pair = rows[row], rows[row + step]
                rows[row] = builder.shuffle_vector(*pair, _INTS(low))
                rows[row + step] = builder.shuffle_vector(*pair, _INTS(high))
        for slot, vector in zip(slots, rows, strict=True):
            builder.store(vector, slot)

    return types.none(tile), emit


# Rows `step` apart trade lanes. Each pattern is a single AVX instruction.
_TRANSPOSE_STAGES = (
    (4, [0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]),
    (2, [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]),
    (1, [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]),
)


def _locate(context: Any, builder: Any, call: Any, values: Any) -> tuple[Any, Any, Any]:
    """For (array, index): the address, whether a whole vector fits the row, the lanes that do."""
    array = context.make_array(call.args[0])(context, builder, values[0])
    *outer, x = cgutils.unpack_tuple(builder, values[1])
    row = cgutils.get_item_pointer(context, builder, call.args[0], array, [*outer, x.type(0)])
    room = builder.sub(cgutils.unpack_tuple(builder, array.shape)[-1], x)
    lanes = _INTS(list(range(LANES)))
    return (
        builder.bitcast(builder.gep(row, [x]), _FLOATS.as_pointer()),
        builder.icmp_signed(">=", room, room.type(LANES)),
        builder.icmp_signed("<", lanes, _repeat(builder, builder.trunc(room, _INT))),
    )


@_generic
def load(_: Any, array: Any, index: Any) -> Any:
    """Eight values of a contiguous float32 row, from `array[index]` on; zeros past its end."""

    def emit(context: Any, builder: Any, call: Any, values: Any) -> Any:
        address, fits, lanes = _locate(context, builder, call, values)
        result = cgutils.alloca_once(builder, _FLOATS)
        with builder.if_else(fits, likely=True) as (whole, partial):
            with whole:
                builder.store(builder.load(address, align=4), result)
            with partial:
                operands = address, _INT(4), lanes, _FLOATS(None)
                builder.store(
                    _call(builder, "llvm.masked.load.v8f32.p0", _FLOATS, *operands), result
                )
        return builder.load(result)

    return VECTOR(array, types.UniTuple(types.intp, array.ndim)), emit


@_generic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector to a contiguous float32 row, from `array[index]` up to the row's end."""

    def emit(context: Any, builder: Any, call: Any, values: Any) -> None:
        address, fits, lanes = _locate(context, builder, call, values)
        with builder.if_else(fits, likely=True) as (whole, partial):
            with whole:
                builder.store(values[2], address, align=4)
            with partial:
                operands = values[2], address, _INT(4), lanes
                _call(builder, "llvm.masked.store.v8f32.p0", ir.VoidType(), *operands)

    return types.none(array, types.UniTuple(types.intp, array.ndim), VECTOR), emit
