"""The instructions that move lanes to and from arrays, and their bounds checks."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from segment.jit import lanes
from segment.jit.backend.elements import ArrayValue
from segment.jit.backend.operations import Typed, call, implements
from segment.jit.backend.vectors import INT32, LanesType, convert, shuffle
from segment.jit.lanes import WIDTH


class _Place:
    """`array[index]`, from the first two operands of an operation."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self._context, self._builder = context, builder
        self._array = ArrayValue(context, builder, signature.args[0], values[0])
        self.address = self._array.address(signature.args[1], values[1], is_raw=True)

    def vector(self, count: int) -> Any:
        """A pointer to the `count` numbers from here on."""
        self.check(self.address, self._builder.gep(self.address, [INT32(count - 1)]))
        vector = ir.VectorType(self.address.type.pointee, count)
        return self._builder.bitcast(self.address, vector.as_pointer())

    def check(self, *addresses: Any) -> None:
        """Lanes may run on into the next row, so only the ends of the array's memory count."""
        if not self._context.enable_boundscheck:
            return
        builder, (first, last) = self._builder, self._ends()
        is_outside = cgutils.is_null(builder, self._array.field("nitems"))
        for address in addresses:
            number = builder.ptrtoint(address, cgutils.intp_t)
            is_outside = builder.or_(is_outside, builder.icmp_unsigned("<", number, first))
            is_outside = builder.or_(is_outside, builder.icmp_unsigned(">", number, last))
        with builder.if_then(is_outside, likely=False):
            self._context.call_conv.return_user_exc(
                builder, IndexError, ("lanes are out of bounds",)
            )

    def _ends(self) -> tuple[Any, Any]:
        """The lowest and the highest address of a number in the array."""
        builder, array = self._builder, self._array
        first = last = builder.ptrtoint(array.field("data"), cgutils.intp_t)
        for axis in range(array.kind.ndim):
            length, stride = array.field("shape", axis), array.field("strides", axis)
            reach = builder.mul(builder.sub(length, length.type(1)), stride)
            is_backward = cgutils.is_neg_int(builder, reach)
            first = builder.select(is_backward, builder.add(first, reach), first)
            last = builder.select(is_backward, last, builder.add(last, reach))
        return first, last


@implements(lanes.load)
def _load(array: Any, index: Any) -> Typed:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_Place(context, builder, signature, values).vector(WIDTH), align=1)

    return LanesType(array.dtype)(array, index), generate


@implements(lanes.load_third)
def _load_third(array: Any, index: Any, place: Any) -> Typed | None:
    if not isinstance(place, types.IntegerLiteral):
        return None  # numba then asks again, with the constant.

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        triples = _Place(context, builder, signature, values).vector(3 * WIDTH)
        order = list(range(place.literal_value, 3 * WIDTH, 3))
        return shuffle(builder, builder.load(triples, align=1), order)

    return LanesType(array.dtype)(array, index, place), generate


@implements(lanes.store)
def _store(array: Any, index: Any, value: Any) -> Typed:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = convert(context, builder, values[2], value, LanesType(array.dtype))
        builder.store(vector, _Place(context, builder, signature, values).vector(WIDTH), align=1)

    return types.void(array, index, value), generate


@implements(lanes.prefetch)
def _prefetch(array: Any, index: Any) -> Typed:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = _Place(context, builder, signature, values)
        address = builder.bitcast(place.address, cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *map(INT32, (0, 3, 1)))

    return types.void(array, index), generate


@implements(lanes.gather)
def _gather(array: Any, index: Any, offsets: Any) -> Typed:
    kind = LanesType(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = _Place(context, builder, signature, values)
        steps = convert(context, builder, values[2], offsets, LanesType(types.int64))
        addresses = [
            builder.gep(place.address, [builder.extract_element(steps, INT32(lane))])
            for lane in range(WIDTH)
        ]
        place.check(*addresses)
        result = context.get_value_type(kind)(ir.Undefined)
        for lane, address in enumerate(addresses):
            result = builder.insert_element(result, builder.load(address), INT32(lane))
        return result

    return kind(array, index, offsets), generate
