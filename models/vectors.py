"""SIMD vectors of eight float32 lanes, for the two topic models' kernels.

A row of topics is too short for the auto-vectoriser, whose set-up and remainder loops cost more than the
work. These are LLVM's generic vectors, so they compile to AVX2, NEON or whatever the machine has.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, extending
from numba.extending import models, overload, register_model

# Numba's own annotation forgets that callers leave out the first argument.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic

LANES = 8
_INDEX = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(_INDEX, LANES)
_SHORTS = ir.VectorType(ir.IntType(16), LANES)


def padded(width: int) -> int:
    """Round a row's width up to a whole number of vectors."""
    return -(-width // LANES) * LANES


def zero_rows(rows: int, width: int) -> np.ndarray:
    """Float32 zeros, padded to whole lanes and aligned so that no load straddles two cache lines."""
    size = rows * padded(width)
    memory = np.zeros(size + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start + size].reshape(rows, padded(width))


def padded_rows(values: np.ndarray) -> np.ndarray:
    """Copy a matrix into `zero_rows`."""
    rows = zero_rows(*values.shape)
    rows[:, : values.shape[1]] = values
    return rows


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


lanes = Lanes()


@register_model(Lanes)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, _FLOATS)


def _address(context: Any, builder: Any, kind: Any, arguments: Any) -> Any:
    array = context.make_array(kind)(context, builder, arguments[0])
    row, column = arguments[1:3]
    width = cgutils.unpack_tuple(builder, array.shape)[-1]
    element = builder.gep(array.data, [builder.add(builder.mul(row, width), column)])
    return builder.bitcast(element, (_FLOATS if kind.dtype == types.float32 else _SHORTS).as_pointer())


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column : column + LANES]` of a C-ordered float32 or uint16 matrix."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load(_address(context, builder, array, arguments), align=2)
        return value if value.type == _FLOATS else builder.sitofp(builder.zext(value, _INTEGERS), _FLOATS)

    return lanes(array, types.intp, types.intp), generate


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """The reverse of `load`. Returns what was stored, which in a uint16 matrix is rounded down."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, arguments)
        if array.dtype == types.float32:
            builder.store(arguments[3], address, align=2)
            return arguments[3]
        whole = builder.fptosi(arguments[3], _INTEGERS)
        builder.store(builder.trunc(whole, _SHORTS), address, align=2)
        return builder.sitofp(whole, _FLOATS)

    return lanes(array, types.intp, types.intp, lanes), generate


@intrinsic
def broadcast(_: Any, value: Any) -> Any:
    """One number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_FLOATS(ir.Undefined), arguments[0], _INDEX(0))
        return builder.shuffle_vector(first, first, _INTEGERS([0] * LANES))

    return lanes(types.float32), generate


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        folded = arguments[0]
        for distance in (4, 2, 1):
            partners = _INTEGERS([lane ^ distance for lane in range(LANES)])
            folded = builder.fadd(folded, builder.shuffle_vector(folded, folded, partners))
        return builder.extract_element(folded, _INDEX(0))

    return types.float32(lanes), generate


@intrinsic
def exclusive_scan(_: Any, value: Any) -> Any:
    """In each lane, the sum of the lanes before it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def shifted(vector: Any, distance: int) -> Any:
            sources = [lane - distance if lane >= distance else LANES for lane in range(LANES)]
            return builder.shuffle_vector(vector, _FLOATS([0] * LANES), _INTEGERS(sources))

        sums = shifted(arguments[0], 1)
        for distance in (1, 2, 4):
            sums = builder.fadd(sums, shifted(sums, distance))
        return sums

    return lanes(lanes), generate


@intrinsic
def count_at_most(_: Any, values: Any, bounds: Any) -> Any:
    """How many lanes of `values` are no larger than those of `bounds`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_unordered("<=", *arguments), ir.IntType(LANES))
        return builder.ctpop(builder.zext(mask, _INDEX))

    return types.int32(lanes, lanes), generate


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    """The larger value in each lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return lanes(lanes, lanes), generate


def _define(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=("contract",))

        return lanes(lanes, lanes), generate

    @overload(symbol)
    def on_lanes(left: Any, right: Any) -> Any:
        def operation(left: Any, right: Any) -> Any:
            return apply(left, right)

        return operation if left == lanes and right == lanes else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
