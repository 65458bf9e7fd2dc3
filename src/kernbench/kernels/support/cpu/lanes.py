"""A SIMD vector of float32 for Numba, with arithmetic operators.

LLVM's own vectoriser gives up on in-place loops, on maxima and on short tails. These vectors are
plain LLVM types, so they become AVX2, AVX-512 or NEON as the machine allows.
Wherever a vector is expected, a number stands for that number in every lane.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

Lanes: TypeAlias = Any
Pointer: TypeAlias = Any

LANES = 16
"""One cache line: two AVX2 registers, which also hides their latency."""

_INT32 = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(_INT32, LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_lanes = _LanesType("kernbench.Lanes")
_pointer = types.CPointer(types.float32)
extending.register_model(_LanesType)(
    lambda manager, numba_type: extending.models.PrimitiveModel(manager, numba_type, _FLOATS)
)


def _broadcast(builder: Any, scalar: Any) -> Any:
    undefined = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    first = builder.insert_element(undefined, scalar, _INT32(0))
    return builder.shuffle_vector(first, undefined, _INTS(None))


def _convert(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    if wanted == _lanes and given != _lanes:
        return _broadcast(builder, context.cast(builder, value, given, types.float32))
    return context.cast(builder, value, given, wanted)


def _lowering(emit: Callable[..., Any], parameters: tuple[Any, ...]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        typed = zip(values, signature.args, parameters, strict=True)
        result = emit(builder, *(_convert(context, builder, *each) for each in typed))
        return context.get_dummy_value() if result is None else result

    return lower


def _instruction(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)` callable from Numba code, without the builder."""

    def define(emit: Callable[..., Any]) -> Any:
        def typer(context: Any, *given: Any) -> Any:
            return result(*given), _lowering(emit, parameters)

        typer.__name__ = emit.__name__
        vars(typer)["__signature__"] = inspect.signature(emit)
        return extending.intrinsic(typer)

    return define


def _define_operator(instruction: str, *operators: Any) -> None:
    def typer(left: Any, right: Any) -> Any:
        fits = all(side == _lanes or isinstance(side, types.Number) for side in (left, right))
        return _lanes if fits and _lanes in (left, right) else None

    def emit(builder: Any, left: Any, right: Any) -> Any:
        # Fusing a product with a sum is the only liberty taken: NaN and infinity keep their rules.
        return getattr(builder, instruction)(left, right, flags=["contract"])

    for each in operators:
        extending.type_callable(each)(lambda context: typer)
        for sides in ((_lanes, _lanes), (_lanes, types.Number), (types.Number, _lanes)):
            extending.lower_builtin(each, *sides)(_lowering(emit, (_lanes, _lanes)))


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv)


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _vector_at(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), _FLOATS.as_pointer())


def _is_whole(builder: Any, count: Any) -> Any:
    return builder.icmp_signed(">=", count, count.type(LANES))


def _first_lanes(builder: Any, count: Any) -> Any:
    limit = _broadcast(builder, builder.trunc(count, _INT32))
    return builder.icmp_signed("<", _INTS(list(range(LANES))), limit)


@_instruction(_pointer, _pointer, types.intp)
def advance(builder: Any, pointer: Any, count: Any) -> Any:
    return builder.gep(pointer, [count])


@_instruction(types.intp, _pointer)
def address(builder: Any, pointer: Any) -> Any:
    return builder.ptrtoint(pointer, cgutils.intp_t)


@_instruction(_lanes, _lanes)
def splat(builder: Any, value: Any) -> Any:
    return value


@_instruction(_lanes, _pointer, types.intp, types.intp, _lanes)
def load(builder: Any, pointer: Any, index: Any, count: Any, padding: Any) -> Any:
    """The lanes at `index`. Memory past the first `count` is not touched and reads as `padding`."""
    source = _vector_at(builder, pointer, index)
    slot = cgutils.alloca_once(builder, _FLOATS)
    with builder.if_else(_is_whole(builder, count), likely=True) as (whole, partial):
        with whole:
            builder.store(builder.load(source, align=4), slot)
        with partial:
            masked = (source, _INT32(4), _first_lanes(builder, count), padding)
            builder.store(
                _call(builder, f"llvm.masked.load.v{LANES}f32.p0", _FLOATS, *masked), slot
            )
    return builder.load(slot)


@_instruction(types.void, _pointer, types.intp, types.intp, _lanes)
def store(builder: Any, pointer: Any, index: Any, count: Any, value: Any) -> None:
    """Write at most `count` lanes at `index`."""
    target = _vector_at(builder, pointer, index)
    with builder.if_else(_is_whole(builder, count), likely=True) as (whole, partial):
        with whole:
            builder.store(value, target, align=4)
        with partial:
            masked = (value, target, _INT32(4), _first_lanes(builder, count))
            _call(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), *masked)


@_instruction(types.void, _pointer, types.intp, _lanes)
def stream(builder: Any, pointer: Any, index: Any, value: Any) -> None:
    """Write a whole, aligned cache line without reading it first. Follow with `end_streaming`."""
    written = builder.store(value, _vector_at(builder, pointer, index), align=4 * LANES)
    written.set_metadata("nontemporal", builder.module.add_metadata([_INT32(1)]))


@_instruction(types.void, _pointer, types.intp)
def prefetch(builder: Any, pointer: Any, index: Any) -> None:
    """Hint that the line at `index` will be read. It may lie past the end of an array."""
    for_reading, into_every_level, of_data = _INT32(0), _INT32(3), _INT32(1)
    line = _vector_at(builder, pointer, index)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, for_reading, into_every_level, of_data)


@_instruction(types.void)
def end_streaming(builder: Any) -> None:
    builder.fence("seq_cst")


@_instruction(_lanes, _lanes, _lanes, _lanes, _lanes)
def if_greater(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then` where left > right, else `otherwise`, which a NaN on either side selects."""
    return builder.select(builder.fcmp_ordered(">", left, right), then, otherwise)


@_instruction(_lanes, _lanes, _lanes, _lanes)
def keep_nan(builder: Any, kept: Any, first: Any, second: Any) -> Any:
    """`kept`, but NaN where either of the others is."""
    is_nan = builder.sext(builder.fcmp_unordered("uno", first, second), _INTS)
    return builder.bitcast(builder.or_(builder.bitcast(kept, _INTS), is_nan), _FLOATS)


@_instruction(_lanes, _lanes, _lanes)
def copysign(builder: Any, size: Any, sign: Any) -> Any:
    return _call(builder, f"llvm.copysign.v{LANES}f32", _FLOATS, size, sign)


@_instruction(_lanes, _lanes)
def low_bits_to_exponent(builder: Any, value: Any) -> Any:
    return builder.bitcast(builder.shl(builder.bitcast(value, _INTS), _INTS(23)), _FLOATS)


def _fold(builder: Any, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
    width = LANES
    while width := width // 2:
        indices = ir.VectorType(_INT32, width)
        halves = (indices(list(range(start, start + width))) for start in (0, width))
        value = combine(*(builder.shuffle_vector(value, value, half) for half in halves))
    return builder.extract_element(value, _INT32(0))


@_instruction(types.float32, _lanes)
def lane_sum(builder: Any, value: Any) -> Any:
    return _fold(builder, value, builder.fadd)


@_instruction(types.float32, _lanes)
def lane_max(builder: Any, value: Any) -> Any:
    """The largest lane, provided that none is NaN."""
    return _fold(builder, value, lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
