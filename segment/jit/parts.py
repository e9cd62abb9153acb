"""Running one serial kernel on several threads, which share out its parts between them.

numba's own `prange` aborts when two threads call it or after a fork, and its sums depend on the
thread count. Here the parts are fixed by the data alone, so the threads only decide who does which.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model

from segment.jit.lanes import Typed, operation
from segment.threads import in_parallel


class _Claims(types.SimpleIteratorType):  # type: ignore[misc]
    """An iterator that is just the address of a queue: the next free part, then their number."""

    def __init__(self) -> None:
        super().__init__("Claims", types.int64)
        self.dtype = types.int64


register_model(_Claims)(models.PointerModel)


@operation
def claim(_: Any, queue: Any) -> Typed:
    """Iterate over the parts that no other thread has taken."""
    return (
        _Claims()(queue),
        lambda context, builder, _, values: (
            context.make_array(queue)(context, builder, values[0]).data
        ),
    )


def _claim_next(context: Any, builder: Any, _: Any, values: Any, result: Any) -> None:
    one = context.get_constant(types.int64, 1)
    part = builder.atomic_rmw("add", values[0], one, "monotonic")
    result.set_valid(builder.icmp_signed("<", part, builder.load(builder.gep(values[0], [one]))))
    result.yield_(part)


lower_builtin("iternext", _Claims)(iternext_impl(RefType.UNTRACKED)(_claim_next))


def spread(
    kernel: Callable[..., None],
    n_parts: int,
    threads: int,
    *arguments: object,
    private: Sequence[object] = (),
) -> None:
    """Call `kernel(queue, *arguments)` on up to `threads` threads; it `claim`s parts of `queue`.

    If there are `private` values, each thread gets its own as a last argument.
    """
    queue = np.array([0, n_parts], np.int64)

    calls = (
        partial(kernel, queue, *arguments, *private[n : n + 1])
        for n in range(max(1, min(threads, n_parts)))
    )
    in_parallel(list(calls))
