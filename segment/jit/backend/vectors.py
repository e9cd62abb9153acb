"""The numba type of `Lanes`, and conversions to it."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from segment.jit.lanes import WIDTH

INT32 = ir.IntType(32)


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: LanesType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


register_model(LanesType)(_LanesModel)
MASK = LanesType(types.boolean)


def is_float(kind: LanesType) -> bool:
    return isinstance(kind.dtype, types.Float)


def shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, len(order))(order))


def convert(context: Any, builder: Any, value: Any, source: Any, target: LanesType) -> Any:
    """Turn lanes or a scalar of type `source` into `target`."""
    vector = context.get_value_type(target)
    if not isinstance(source, LanesType):
        scalar = context.cast(builder, value, source, target.dtype)
        single = builder.insert_element(vector(ir.Undefined), scalar, INT32(0))
        return shuffle(builder, single, [0] * WIDTH)
    if value.type == vector:
        return value
    widens = target.dtype.bitwidth > source.dtype.bitwidth
    if is_float(source):
        if is_float(target):
            return (builder.fpext if widens else builder.fptrunc)(value, vector)
        return (builder.fptosi if target.dtype.signed else builder.fptoui)(value, vector)
    if is_float(target):
        return (builder.sitofp if source.dtype.signed else builder.uitofp)(value, vector)
    extend = builder.sext if source.dtype.signed else builder.zext
    return (extend if widens else builder.trunc)(value, vector)
