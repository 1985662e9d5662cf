"""A SIMD vector of eight floats for compiled code, so that a loop solves eight systems at once.

One row's matrices are too small for the compiler's own vector loops, which are slow to compile
besides. Here each entry of a matrix is a `Lanes`, with a lane for each row or each component, and a
`Matrix` of them has the shape (height, width, LANES). A lane's result does not depend on the other
lanes. LLVM splits the vector to fit any processor's registers.

All but `matrices` work only inside compiled code, and check no bounds.
"""

import operator
from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gapfit.numerics.arrays import Floats

LANES = 8
"""The floats in the widest registers, and in a cache line."""

Lanes: TypeAlias = Any
Matrix: TypeAlias = Floats

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_SHUFFLE = ir.VectorType(ir.IntType(32), LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)  # type: ignore[no-untyped-call]


_lanes = _LanesType()


def matrices(*shape: int) -> Floats:
    """Room for `Lanes` in this shape, aligned so that none straddles two cache lines."""
    size = prod(shape) * LANES
    room = np.empty(size + LANES)
    start = -room.ctypes.data // room.itemsize % LANES
    return room[start : start + size].reshape(*shape, LANES)


def _typed(definition: Callable[..., Any]) -> Callable[..., Any]:
    """An intrinsic: given its arguments' types, it returns a signature and a code generator."""
    function: Callable[..., Any] = intrinsic(definition)
    return function


def _vector_of(builder: Any, values: list[Any]) -> Any:
    vector = _VECTOR(ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


def _pointer(context: Any, builder: Any, kind: Any, array: Any, indices: list[Any]) -> Any:
    view = context.make_array(kind)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, kind, view, indices)


def _index(context: Any, builder: Any, kind: Any, index: Any, lane: int) -> Any:
    """A lane's index, from a number for all of them or an array with one for each."""
    if isinstance(kind, types.Array):
        place = _pointer(context, builder, kind, index, [cgutils.intp_t(lane)])
        kind, index = kind.dtype, builder.load(place)
    return context.cast(builder, index, kind, types.intp)


def _cell(context: Any, builder: Any, signature: Any, arguments: Any, lane: int) -> Any:
    """The address of a lane's array[i, j], where those are the first three arguments."""
    kinds = signature.args
    indices = [_index(context, builder, kinds[n], arguments[n], lane) for n in (1, 2)]
    if kinds[0].ndim == 3:  # With a constant stride, the compiler need not multiply.
        view = context.make_array(kinds[0])(context, builder, arguments[0])
        width = builder.extract_value(view.shape, 1)
        entry = builder.add(builder.mul(indices[0], width), indices[1])
        return builder.gep(builder.bitcast(view.data, _VECTOR.as_pointer()), [entry])
    return _pointer(context, builder, kinds[0], arguments[0], indices)


@_typed
def splat(_: Any, number: Any) -> Any:
    """The number in every lane."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        first = _vector_of(builder, [context.cast(builder, arguments[0], number, types.float64)])
        return builder.shuffle_vector(first, first, _SHUFFLE(None))

    return _lanes(number), generate


@_typed
def load(_: Any, matrix: Any, i: Any, j: Any) -> Any:
    """An entry of a row-major `Matrix`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_cell(context, builder, signature, arguments, 0), align=8)

    return _lanes(matrix, i, j), generate


@_typed
def store(_: Any, matrix: Any, i: Any, j: Any, value: Any) -> Any:
    """Set an entry of a row-major `Matrix`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _cell(context, builder, signature, arguments, 0), align=8)

    return types.void(matrix, i, j, value), generate


@_typed
def gather(_: Any, array: Any, i: Any, j: Any) -> Any:
    """array[i, j] of a plain array. An index is a number, or an array with one for each lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells = (_cell(context, builder, signature, arguments, lane) for lane in range(LANES))
        return _vector_of(builder, [builder.load(cell) for cell in cells])

    return _lanes(array, i, j), generate


@_typed
def gather_across(_: Any, matrix: Any, i: Any, j: Any) -> Any:
    """For a `Matrix` that holds a plain array in each lane, `gather` from each: a tuple.

    Eight loads and a transposition take the place of sixty-four loads.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells = (_cell(context, builder, signature, arguments, lane) for lane in range(LANES))
        vectors = [builder.load(cell, align=8) for cell in cells]
        for bit in (1, 2, 4):  # Each stage swaps one bit of a vector's number with its lane's.
            low = _SHUFFLE([LANES + (n ^ bit) if n & bit else n for n in range(LANES)])
            high = _SHUFFLE([LANES + n if n & bit else n ^ bit for n in range(LANES)])
            vectors = [
                builder.shuffle_vector(
                    vectors[n & ~bit], vectors[n | bit], high if n & bit else low
                )
                for n in range(LANES)
            ]
        return context.make_tuple(builder, signature.return_type, vectors)

    return types.UniTuple(_lanes, LANES)(matrix, i, j), generate


@_typed
def scatter(_: Any, array: Any, i: Any, j: Any, value: Any) -> Any:
    """Set the cells that `gather` would read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells = [_cell(context, builder, signature, arguments, lane) for lane in range(LANES)]
        for lane, cell in enumerate(cells):
            builder.store(builder.extract_element(arguments[3], ir.IntType(32)(lane)), cell)

    return types.void(array, i, j, value), generate


@_typed
def sqrt(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        kind, name = ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.sqrt.v{LANES}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return _lanes(value), generate


@_typed
def at_least(_: Any, value: Any, floor: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments), arguments[1], arguments[0])

    return _lanes(value, floor), generate


@_typed
def at_most(_: Any, value: Any, ceiling: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _lesser(builder, *arguments)

    return _lanes(value, ceiling), generate


def _lesser(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), second, first)


def _reduced(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """The lanes, combined in pairs until one number is left."""
    values = [builder.extract_element(vector, ir.IntType(32)(lane)) for lane in range(LANES)]
    while len(values) > 1:
        values = [*map(combine, values[::2], values[1::2])]
    return values[0]


@_typed
def least_lane(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _reduced(builder, arguments[0], partial(_lesser, builder))

    return types.float64(value), generate


@_typed
def sum_of_lanes(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _reduced(builder, arguments[0], builder.fadd)

    return types.float64(value), generate


@_typed
def nan_to_zero(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        (vector,) = arguments
        return builder.select(builder.fcmp_ordered("==", vector, vector), vector, _VECTOR(None))

    return _lanes(value), generate


def _define_operator(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda _: lambda a, b: _lanes if a == b == _lanes else None)
    lower_builtin(operation, _LanesType, _LanesType)(
        lambda context, builder, _, arguments: getattr(builder, instruction)(*arguments)
    )


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, f"i{_name}"), _instruction)
