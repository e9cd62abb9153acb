"""The LLVM instructions that access arrays: elements, vector loads and stores, and atomics."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model

from segment.jit import lanes, parts
from segment.jit.backend.intrinsics import (
    INT32,
    Implementation,
    LanesType,
    call,
    convert,
    intrinsic,
    shuffle,
)
from segment.jit.lanes import WIDTH


class ArrayValue:
    """An array's struct as an LLVM value. numba would read its fields from a copy in memory."""

    def __init__(self, context: Any, builder: Any, typ: Any, value: Any) -> None:
        self.context, self.builder, self.typ, self._value = context, builder, typ, value

    def field(self, name: str, *axis: int) -> Any:
        """Return a field such as `data`, or one axis of `shape` or `strides`."""
        position = self.context.data_model_manager[self.typ].get_field_position(name)
        return self.builder.extract_value(self._value, [position, *axis])

    def address(self, index_type: Any, index: Any, *, is_raw: bool) -> Any:
        """Return a pointer to `array[index]`, in fewer instructions than numba emits.

        Missing indices are 0. With `is_raw`, negative ones do not wrap around, and none is checked.
        """
        builder, arg_types = self.builder, _index_types(index_type)
        is_tuple = isinstance(index_type, types.BaseTuple)
        values = cgutils.unpack_tuple(builder, index, len(arg_types)) if is_tuple else [index]
        places = []
        for axis, (typ, value) in enumerate(zip(arg_types, values, strict=True)):
            place = self.context.cast(builder, value, typ, types.intp)
            places.append(place if is_raw else self._wrapped(axis, place, typ.signed))
        if self.typ.layout != "C":
            offset = cgutils.intp_t(0)
            for axis, place in enumerate(places):
                offset = builder.add(offset, builder.mul(place, self.field("strides", axis)))
            return cgutils.pointer_add(builder, self.field("data"), offset)
        offset = places[0]
        for axis in range(1, self.typ.ndim):
            offset = builder.mul(offset, self.field("shape", axis))
            offset = builder.add(offset, places[axis]) if axis < len(places) else offset
        return builder.gep(self.field("data"), [offset])

    def _wrapped(self, axis: int, place: Any, is_signed: bool) -> Any:
        """Return an index, wrapped around if negative, and checked if bounds checks are on."""
        builder, length = self.builder, self.field("shape", axis)
        if is_signed:
            is_negative = cgutils.is_neg_int(builder, place)
            place = builder.select(is_negative, builder.add(place, length), place)
        if self.context.enable_boundscheck:
            cgutils.do_boundscheck(self.context, builder, place, length, axis)
        return place


def is_element(array: Any, index: Any) -> bool:
    """Return whether indexing with these types gives one number, and not a view."""
    arg_types = _index_types(index)
    return (
        isinstance(array, types.Array)
        and array.aligned
        and 0 < len(arg_types) == array.ndim
        and all(isinstance(typ, types.Integer) for typ in arg_types)
    )


def _index_types(index: Any) -> list[Any]:
    return list(index) if isinstance(index, types.BaseTuple) else [index]


class _VectorAccess:
    """An access that starts at `array[index]`, the first two operands of an intrinsic."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self._context, self._builder = context, builder
        self._array = ArrayValue(context, builder, signature.args[0], values[0])
        self.address = self._array.address(signature.args[1], values[1], is_raw=True)

    def vector(self, count: int) -> Any:
        """Return a pointer to the vector of the `count` numbers from here on."""
        self.check(self.address, self._builder.gep(self.address, [INT32(count - 1)]))
        vector = ir.VectorType(self.address.type.pointee, count)
        return self._builder.bitcast(self.address, vector.as_pointer())

    def check(self, *addresses: Any) -> None:
        """Emit a bounds check, if they are on.

        Lanes may run on into the next row, so only the ends of the array's memory count.
        """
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
        """Return the lowest and the highest address of a number in the array."""
        builder, array = self._builder, self._array
        first = last = builder.ptrtoint(array.field("data"), cgutils.intp_t)
        for axis in range(array.typ.ndim):
            length, stride = array.field("shape", axis), array.field("strides", axis)
            reach = builder.mul(builder.sub(length, length.type(1)), stride)
            is_backward = cgutils.is_neg_int(builder, reach)
            first = builder.select(is_backward, builder.add(first, reach), first)
            last = builder.select(is_backward, last, builder.add(last, reach))
        return first, last


@intrinsic(lanes.load)
def _load(array: Any, index: Any) -> Implementation:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(
            _VectorAccess(context, builder, signature, values).vector(WIDTH), align=1
        )

    return LanesType(array.dtype)(array, index), generate


@intrinsic(lanes.load_third)
def _load_third(array: Any, index: Any, place: Any) -> Implementation | None:
    if not isinstance(place, types.IntegerLiteral):
        return None  # numba then asks again, with the constant.

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        triples = _VectorAccess(context, builder, signature, values).vector(3 * WIDTH)
        order = list(range(place.literal_value, 3 * WIDTH, 3))
        return shuffle(builder, builder.load(triples, align=1), order)

    return LanesType(array.dtype)(array, index, place), generate


@intrinsic(lanes.store)
def _store(array: Any, index: Any, value: Any) -> Implementation:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = convert(context, builder, values[2], value, LanesType(array.dtype))
        builder.store(
            vector, _VectorAccess(context, builder, signature, values).vector(WIDTH), align=1
        )

    return types.void(array, index, value), generate


@intrinsic(lanes.prefetch)
def _prefetch(array: Any, index: Any) -> Implementation:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        access = _VectorAccess(context, builder, signature, values)
        address = builder.bitcast(access.address, cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *map(INT32, (0, 3, 1)))

    return types.void(array, index), generate


@intrinsic(lanes.gather)
def _gather(array: Any, index: Any, offsets: Any) -> Implementation:
    typ = LanesType(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        access = _VectorAccess(context, builder, signature, values)
        steps = convert(context, builder, values[2], offsets, LanesType(types.int64))
        addresses = [
            builder.gep(access.address, [builder.extract_element(steps, INT32(lane))])
            for lane in range(WIDTH)
        ]
        access.check(*addresses)
        result = context.get_value_type(typ)(ir.Undefined)
        for lane, address in enumerate(addresses):
            result = builder.insert_element(result, builder.load(address), INT32(lane))
        return result

    return typ(array, index, offsets), generate


class _QueueIterator(types.SimpleIteratorType):  # type: ignore[misc]
    """The type of `claim(queue)`: a pointer to the next free part and the number of parts."""

    def __init__(self) -> None:
        super().__init__("QueueIterator", types.int64)
        self.dtype = types.int64


register_model(_QueueIterator)(models.PointerModel)


@intrinsic(parts.claim)
def _claim(queue: Any) -> Implementation:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return ArrayValue(context, builder, queue, values[0]).field("data")

    return _QueueIterator()(queue), generate


def _claim_next(context: Any, builder: Any, _: Any, values: Any, result: Any) -> None:
    one = context.get_constant(types.int64, 1)
    part = builder.atomic_rmw("add", values[0], one, "monotonic")
    result.set_valid(builder.icmp_signed("<", part, builder.load(builder.gep(values[0], [one]))))
    result.yield_(part)


lower_builtin("iternext", _QueueIterator)(iternext_impl(RefType.UNTRACKED)(_claim_next))
