"""The instructions of `parts.claim`."""

from typing import Any

from numba import types
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model

from segment.jit import parts
from segment.jit.backend.elements import ArrayValue
from segment.jit.backend.operations import Typed, implements


class _Claims(types.SimpleIteratorType):  # type: ignore[misc]
    """An iterator that is just the address of a queue: the next free part, then their number."""

    def __init__(self) -> None:
        super().__init__("Claims", types.int64)
        self.dtype = types.int64


register_model(_Claims)(models.PointerModel)


@implements(parts.claim)
def _claim(queue: Any) -> Typed:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return ArrayValue(context, builder, queue, values[0]).field("data")

    return _Claims()(queue), generate


def _claim_next(context: Any, builder: Any, _: Any, values: Any, result: Any) -> None:
    one = context.get_constant(types.int64, 1)
    part = builder.atomic_rmw("add", values[0], one, "monotonic")
    result.set_valid(builder.icmp_signed("<", part, builder.load(builder.gep(values[0], [one]))))
    result.yield_(part)


lower_builtin("iternext", _Claims)(iternext_impl(RefType.UNTRACKED)(_claim_next))
