"""Several numbers that Numba handles as one, and pointers to them.

LLVM maps this vector type onto whatever SIMD registers the processor has. Leaving the same loops to its
auto-vectoriser compiles slower, and falls back to scalars without a word.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

# The lanes that `lanes_at` points to, whatever the processor.
LANES, FEW_LANES = 16, 4
# Pointers to lanes must be aligned to the size of sixteen float64.
ALIGNMENT = 128

# Names for the reader: inside a kernel, Numba infers these types.
Lanes = Any
Pointer = Any

# Kernels allocate nothing, so they can skip reference counts, which threads would contend for.
OPTIONS: Any = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
kernel: Any = njit(**OPTIONS)
inlined: Any = njit(forceinline=True, **OPTIONS)
# An intrinsic is called without its first parameter, which Numba's own annotations do not say.
intrinsic: Any = extending.intrinsic


class LanesType(types.Type):
    def __init__(self, scalar: types.Float, count: int) -> None:
        self.scalar, self.count = scalar, count
        super().__init__(f"Lanes({scalar}, {count})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        scalar = manager.lookup(lanes.scalar).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(scalar, lanes.count))


def emit_spread(builder: Any, number: Any, count: int) -> Any:
    """The number in each of `count` lanes."""
    empty = ir.VectorType(number.type, count)(None)
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), count)(None))


def emit_operands(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """A function's numbers and lanes, all as the lanes that it returns."""
    lanes = signature.return_type
    return [
        value
        if kind == lanes
        else emit_spread(builder, context.cast(builder, value, kind, lanes.scalar), lanes.count)
        for value, kind in zip(values, signature.args, strict=True)
        if not isinstance(kind, types.CPointer)
    ]


def emit_call(builder: Any, name: str, *values: Any) -> Any:
    """One of LLVM's own functions of vectors."""
    vector = values[0].type
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    kind = ir.FunctionType(vector, [vector] * len(values))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _define_arithmetic(function: Callable[..., Any], instruction: str) -> None:
    def result_type(left: types.Type, right: types.Type) -> types.Type | None:
        return next((side for side in (left, right) if isinstance(side, LanesType)), None)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sides = emit_operands(context, builder, signature, values)
        return getattr(builder, instruction)(*sides, flags=("contract",))

    type_callable(function)(lambda context: result_type)
    for sides in ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)):
        lower_builtin(function, *sides)(emit)


for _name, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _define_arithmetic(getattr(operator, _name), _instruction)
    _define_arithmetic(getattr(operator, f"i{_name}"), _instruction)


@intrinsic
def filled(typing: Any, like: Any, value: Any) -> Any:
    """`value` in every lane, in the precision that the pointer `like` points to."""
    return like.dtype(like, value), lambda c, b, s, v: emit_operands(c, b, s, v)[0]


@intrinsic
def rounded(typing: Any, lanes: Any) -> Any:
    """The nearest whole numbers."""
    return lanes(lanes), lambda c, b, s, v: emit_call(b, "rint", *v)


@intrinsic
def widened(typing: Any, lanes: Any) -> Any:
    """The same numbers in float64."""
    result = LanesType(types.float64, lanes.count)
    return result(lanes), lambda c, b, s, v: b.fpext(v[0], c.get_value_type(result))


@intrinsic
def narrowed(typing: Any, like: Any, lanes: Any) -> Any:
    """Float64 lanes in the precision that the pointer `like` points to."""
    return like.dtype(like, lanes), lambda c, b, s, v: b.fptrunc(v[1], c.get_value_type(like.dtype))


@intrinsic
def is_double(typing: Any, lanes: Any) -> Any:
    return types.boolean(lanes), lambda c, b, s, v: c.get_constant(types.boolean, lanes.scalar.bitwidth == 64)


@intrinsic
def odd(typing: Any, mask: Any) -> Any:
    """1 if the mask has an odd number of bits, else 0."""
    return types.int64(types.int64), lambda c, b, s, v: b.and_(b.ctpop(v[0]), v[0].type(1))


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    """The position of the lowest set bit; 64 if there is none."""
    return types.int64(types.int64), lambda c, b, s, v: b.cttz(v[0], ir.IntType(1)(0))


@intrinsic
def ahead(typing: Any, pointer: Any, count: Any) -> Any:
    """The pointer `count` items further on."""
    return pointer(pointer, types.int64), lambda c, b, s, v: b.gep(v[0], [v[1]])


@intrinsic
def lanes_at(typing: Any, address: Any, like: Any) -> Any:
    """A pointer to lanes in the precision of the array `like`."""
    result = types.CPointer(LanesType(like.dtype, LANES))
    return result(types.int64, like), lambda c, b, s, v: b.inttoptr(v[0], c.get_value_type(result))


@intrinsic
def scalars(typing: Any, pointer: Any) -> Any:
    """The same memory, one number at a time."""
    result = types.CPointer(pointer.dtype.scalar)
    return result(pointer), lambda c, b, s, v: b.bitcast(v[0], c.get_value_type(result))


@intrinsic
def few_lanes(typing: Any, pointer: Any) -> Any:
    """The same memory, FEW_LANES numbers at a time."""
    result = types.CPointer(LanesType(pointer.dtype.scalar, FEW_LANES))
    return result(pointer), lambda c, b, s, v: b.bitcast(v[0], c.get_value_type(result))


@intrinsic
def viewed(typing: Any, like: Any, pointer: Any) -> Any:
    """The same memory, through a pointer of the kind of `like`."""
    return like(like, pointer), lambda c, b, s, v: b.bitcast(v[1], c.get_value_type(like))


@intrinsic
def items(typing: Any, array: Any) -> Any:
    """A pointer to a contiguous array's first item. Indexing it has no test for negative indices."""
    return types.CPointer(array.dtype)(array), lambda c, b, s, v: c.make_array(array)(c, b, v[0]).data


@intrinsic
def doubles(typing: Any, pointer: Any) -> Any:
    """The same memory, as float64 numbers."""
    result = types.CPointer(types.float64)
    return result(pointer), lambda c, b, s, v: b.bitcast(v[0], c.get_value_type(result))


@kernel
def clear(pointer: Pointer, count: int) -> None:
    for i in range(count):
        pointer[i] = filled(pointer, 0.0)
