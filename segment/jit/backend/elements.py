"""Finding one element of an array, in a fraction of the instructions that numba writes for it."""

from typing import Any

from numba import types
from numba.core import cgutils


class ArrayValue:
    """The fields of an array, which numba would read from a copy in memory."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self.context, self.builder, self.kind, self._value = context, builder, kind, value

    def field(self, name: str, *axis: int) -> Any:
        position = self.context.data_model_manager[self.kind].get_field_position(name)
        return self.builder.extract_value(self._value, [position, *axis])

    def address(self, index_kind: Any, index: Any, *, is_raw: bool) -> Any:
        """Missing indices are 0. Raw ones do not count from the end, and are not checked."""
        builder, kinds = self.builder, _index_kinds(index_kind)
        is_tuple = isinstance(index_kind, types.BaseTuple)
        values = cgutils.unpack_tuple(builder, index, len(kinds)) if is_tuple else [index]
        places = []
        for axis, (kind, value) in enumerate(zip(kinds, values, strict=True)):
            place = self.context.cast(builder, value, kind, types.intp)
            places.append(place if is_raw else self._within(axis, place, kind.signed))
        if self.kind.layout != "C":
            offset = cgutils.intp_t(0)
            for axis, place in enumerate(places):
                offset = builder.add(offset, builder.mul(place, self.field("strides", axis)))
            return cgutils.pointer_add(builder, self.field("data"), offset)
        offset = places[0]
        for axis in range(1, self.kind.ndim):
            offset = builder.mul(offset, self.field("shape", axis))
            offset = builder.add(offset, places[axis]) if axis < len(places) else offset
        return builder.gep(self.field("data"), [offset])

    def _within(self, axis: int, place: Any, is_signed: bool) -> Any:
        builder, length = self.builder, self.field("shape", axis)
        if is_signed:
            is_negative = cgutils.is_neg_int(builder, place)
            place = builder.select(is_negative, builder.add(place, length), place)
        if self.context.enable_boundscheck:
            cgutils.do_boundscheck(self.context, builder, place, length, axis)
        return place


def is_element(array: Any, index: Any) -> bool:
    """Whether indexing with these types gives one number, and not a view."""
    kinds = _index_kinds(index)
    return (
        isinstance(array, types.Array)
        and array.aligned
        and 0 < len(kinds) == array.ndim
        and all(isinstance(kind, types.Integer) for kind in kinds)
    )


def _index_kinds(index: Any) -> list[Any]:
    return list(index) if isinstance(index, types.BaseTuple) else [index]
