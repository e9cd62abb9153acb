"""Loops over signed ranges, written as C's `for`.

numba counts the rounds in a second variable. LLVM then needs several runs of its optimiser to see
through a loop, before it will unroll or vectorise it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import types
from numba.core import cgutils

from segment.jit.backend.operations import struct_of

_RANGES = types.range_state32_type, types.range_state64_type
_ITERATORS = types.range_iter32_type, types.range_iter64_type


def loop_step(context: Any, function: Any, signature: Any) -> Callable[..., Any] | None:
    """The code generator for `function`, if it starts or continues such a loop."""
    if function == "getiter" and signature.args[0] in _RANGES:
        return partial(_start, context, signature)
    if function == "iternext" and signature.args[0] in _ITERATORS:
        return partial(_advance, context, signature)
    return None


def _start(context: Any, signature: Any, builder: Any, values: Any) -> Any:
    start, stop, step = _fields(context, builder, signature, values, "start", "stop", "step")
    with builder.if_then(cgutils.is_null(builder, step), likely=False):
        context.call_conv.return_user_exc(builder, ValueError, ("range() arg 3 must not be zero",))
    counter = cgutils.alloca_once_value(builder, start)
    return struct_of(context, builder, signature.return_type, iter=counter, stop=stop, step=step)


def _advance(context: Any, signature: Any, builder: Any, values: Any) -> Any:
    counter, stop, step = _fields(context, builder, signature, values, "iter", "stop", "step")
    number = builder.load(counter)
    is_valid = builder.select(
        cgutils.is_neg_int(builder, step),
        builder.icmp_signed(">", number, stop),
        builder.icmp_signed("<", number, stop),
    )
    builder.store(builder.add(number, step, flags=["nsw"]), counter)
    return struct_of(context, builder, signature.return_type, first=number, second=is_valid)


def _fields(context: Any, builder: Any, signature: Any, values: Any, *names: str) -> list[Any]:
    model = context.data_model_manager[signature.args[0]]
    return [model.get(builder, values[0], name) for name in names]
