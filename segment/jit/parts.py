"""Parallel loops: threads run one serial kernel, and take its iterations from an atomic counter.

numba's own `prange` aborts when two threads call it or after a fork, and its sums depend on the
thread count. Here the data alone fixes the parts of the work, and threads only decide who does
which.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from segment.arrays import Array
from segment.threads import in_parallel


def claim(queue: Array) -> Iterator[int]:
    """Yield the indices of the parts that no other thread has taken. Only kernels can call it."""
    raise NotImplementedError


def run_parts(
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
    if threads <= 1 or n_parts <= 1:
        kernel(queue, *arguments, *private[:1])
        return
    calls = (
        partial(kernel, queue, *arguments, *private[n : n + 1])
        for n in range(min(threads, n_parts))
    )
    in_parallel(list(calls))
