"""Vector (SIMD) operations for kernels. A vector is a fixed number of values, which are called its lanes.

LLVM does not vectorise a loop over columns that keeps one running sum per point, and every distance computation here
is such a loop. These operations emit generic LLVM vector code, which is lowered to whatever the processor has. Loads
and stores take a flat offset and check no bounds.
"""

from collections.abc import Callable
from itertools import chain
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

WIDTH = 16  # Four running sums of this many float32 lanes leave half of AVX2's registers to spare.
TAGS = 1 << 10  # So many tags leave a float32 four digits.
_I32, _I64 = ir.IntType(32), ir.IntType(64)


def in_whole_vectors(lanes: int) -> int:
    """The room that so many lanes take."""
    return -(-lanes // WIDTH) * WIDTH


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Vector) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), WIDTH))


def _operation(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Kernels call an operation without the first argument of its definition, which is Numba's typing context."""
    return intrinsic(definition)


def _emits(signature: Any, emit: Callable[..., Any]) -> Any:
    return signature, lambda context, builder, _, values: emit(context, builder, *values)


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    first = builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])
    return builder.bitcast(first, context.get_value_type(Vector(array_type.dtype)).as_pointer())


def _broadcast(builder: Any, value: Any) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, WIDTH), None), value, _I32(0))
    return builder.shuffle_vector(single, single, ir.Constant(ir.VectorType(_I32, WIDTH), None))


def _bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(WIDTH)), _I64)


def _pick(builder: Any, comparison: str, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


@_operation
def load(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, values: Any, at: Any) -> Any:
        return builder.load(_address(context, builder, array, values, at), align=4)

    return _emits(Vector(array.dtype)(array, types.int64), emit)


@_operation
def gather(_: Any, array: Any, positions: Any, offset: Any) -> Any:
    """The values of an array at the unsigned `positions` that start at `offset`."""

    def emit(context: Any, builder: Any, values: Any, places: Any, at: Any) -> Any:
        data = context.make_array(array)(context, builder, values).data
        first = builder.gep(context.make_array(positions)(context, builder, places).data, [at])
        lanes = ir.Constant(context.get_value_type(Vector(array.dtype)), None)
        for lane in map(_I32, range(WIDTH)):
            place = builder.zext(builder.load(builder.gep(first, [lane])), _I64)
            lanes = builder.insert_element(lanes, builder.load(builder.gep(data, [place])), lane)
        return lanes

    return _emits(Vector(array.dtype)(array, positions, types.int64), emit)


@_operation
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to fetch a value from memory. Any offset is safe."""

    def emit(context: Any, builder: Any, values: Any, at: Any) -> None:
        address = _address(context, builder, array, values, at)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(address, function.args[0].type), _I32(0), _I32(3), _I32(1)])

    return _emits(types.void(array, types.int64), emit)


@_operation
def fill(_: Any, value: Any) -> Any:
    return _emits(Vector(value)(value), lambda _, builder, scalar: _broadcast(builder, scalar))


@_operation
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, values: Any, at: Any, vector: Any) -> None:
        builder.store(vector, _address(context, builder, array, values, at), align=4)

    return _emits(types.void(array, types.int64, lanes), emit)


@_operation
def add(_: Any, a: Any, b: Any) -> Any:
    return _emits(a(a, a), lambda _, builder, u, v: builder.fadd(u, v))


@_operation
def subtract(_: Any, a: Any, b: Any) -> Any:
    return _emits(a(a, a), lambda _, builder, u, v: builder.fsub(u, v))


@_operation
def add_product(_: Any, total: Any, a: Any, b: Any) -> Any:
    """`total + a * b`. Only float32, which merely screens, may be fused: float64 rounds alike on every processor."""
    flags = ("contract",) if a.dtype == types.float32 else ()
    return _emits(a(a, a, a), lambda _, builder, t, u, v: builder.fadd(t, builder.fmul(u, v, flags=flags), flags=flags))


@_operation
def lower(_: Any, a: Any, b: Any) -> Any:
    return _emits(a(a, a), lambda _, builder, u, v: _pick(builder, "<", u, v))


@_operation
def higher(_: Any, a: Any, b: Any) -> Any:
    return _emits(a(a, a), lambda _, builder, u, v: _pick(builder, ">", u, v))


@_operation
def tagged(_: Any, lanes: Any, tag: Any) -> Any:
    """Floats whose lowest bits are replaced by those of a tag, so that sorting them takes the tag along."""

    def emit(_: Any, builder: Any, vector: Any, number: Any) -> Any:
        word = ir.IntType(lanes.dtype.bitwidth)
        high = builder.and_(builder.bitcast(vector, ir.VectorType(word, WIDTH)), _broadcast(builder, word(-TAGS)))
        low = _broadcast(builder, builder.trunc(builder.and_(number, _I64(TAGS - 1)), word))
        return builder.bitcast(builder.or_(high, low), vector.type)

    return _emits(lanes(lanes, types.int64), emit)


@_operation
def tag_of(_: Any, value: Any) -> Any:
    def emit(_: Any, builder: Any, scalar: Any) -> Any:
        return builder.and_(builder.zext(builder.bitcast(scalar, ir.IntType(value.bitwidth)), _I64), _I64(TAGS - 1))

    return _emits(types.uint64(value), emit)


@_operation
def smallest(_: Any, lanes: Any) -> Any:
    def emit(_: Any, builder: Any, vector: Any) -> Any:
        while (half := vector.type.count // 2) > 0:
            halves = [ir.Constant(ir.VectorType(_I32, half), list(range(at, at + half))) for at in (0, half)]
            vector = _pick(builder, "<", *(builder.shuffle_vector(vector, vector, picks) for picks in halves))
        return builder.extract_element(vector, _I32(0))

    return _emits(lanes.dtype(lanes), emit)


@_operation
def at_most(_: Any, a: Any, b: Any) -> Any:
    """A bit for each lane of floats where `a <= b`."""
    return _emits(types.int64(a, a), lambda _, builder, u, v: _bits(builder, builder.fcmp_ordered("<=", u, v)))


@_operation
def differing(_: Any, a: Any, b: Any) -> Any:
    """A bit for each lane of integers where `a != b`."""
    return _emits(types.int64(a, a), lambda _, builder, u, v: _bits(builder, builder.icmp_signed("!=", u, v)))


@_operation
def keep(_: Any, lanes: Any, bits: Any) -> Any:
    """The lanes whose bit is set, and infinity in the others."""

    def emit(_: Any, builder: Any, vector: Any, mask: Any) -> Any:
        flags = builder.bitcast(builder.trunc(mask, ir.IntType(WIDTH)), ir.VectorType(cgutils.bool_t, WIDTH))
        return builder.select(flags, vector, _broadcast(builder, vector.type.element(float("inf"))))

    return _emits(lanes(lanes, types.int64), emit)


@_operation
def store_flagged(_: Any, array: Any, offset: Any, lanes: Any, bit: Any, valid: Any) -> Any:
    """Store side by side the `valid` lanes of integers that have this `bit` set, and count them.

    A whole vector's room is overwritten. Half a vector at a time, the lanes are picked by a table, in one instruction.
    """
    half = WIDTH // 2
    picks = [sorted(range(half), key=lambda lane: not flags >> lane & 1) for flags in range(1 << half)]

    def emit(context: Any, builder: Any, values: Any, at: Any, vector: Any, position: Any, mask: Any) -> Any:
        table = context.insert_const_bytes(builder.module, bytes(chain(*picks)), "picks")
        table = builder.bitcast(table, ir.VectorType(ir.IntType(8), half).as_pointer())
        shift = _broadcast(builder, builder.sub(_I32(31), builder.trunc(position, _I32)))
        is_set = builder.icmp_signed("<", builder.shl(vector, shift), ir.Constant(vector.type, None))
        flagged, count = builder.and_(_bits(builder, is_set), mask), _I64(0)
        for first in (0, half):
            flags = builder.and_(builder.lshr(flagged, _I64(first)), _I64((1 << half) - 1))
            chosen = builder.zext(builder.load(builder.gep(table, [flags]), align=1), ir.VectorType(_I32, half))
            own = builder.shuffle_vector(vector, vector, ir.Constant(chosen.type, list(range(first, first + half))))
            packed = ir.Constant(own.type, None)
            for lane in map(_I32, range(half)):
                value = builder.extract_element(own, builder.extract_element(chosen, lane))
                packed = builder.insert_element(packed, value, lane)
            address = _address(context, builder, array, values, builder.add(at, count))
            builder.store(packed, builder.bitcast(address, packed.type.as_pointer()), align=4)
            count = builder.add(count, builder.ctpop(flags))
        return count

    return _emits(types.int64(array, types.int64, lanes, types.int64, types.int64), emit)


@_operation
def first_bit(_: Any, bits: Any) -> Any:
    return _emits(types.int64(types.int64), lambda _, builder, mask: builder.cttz(mask, cgutils.false_bit))


@_operation
def count_bits(_: Any, bits: Any) -> Any:
    return _emits(types.int64(types.int64), lambda _, builder, mask: builder.ctpop(mask))
