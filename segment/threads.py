"""The threads that share out the work on one input."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache, partial
from typing import TypeVar

from segment.notices import Listener, listener
from segment.options import MAX_THREADS

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(calls: Sequence[Callable[[], object]]) -> None:
    """Make each call on a thread of its own; the first on this one."""
    if len(calls) == 1:
        calls[0]()
        return
    helpers = [_pool(os.getpid()).submit(call) for call in calls[1:]]
    try:
        calls[0]()
        for call, helper in zip(calls[1:], helpers, strict=True):
            if helper.cancel():  # Its thread has not even woken yet.
                call()
            else:
                helper.result()
    except BaseException:
        wait([helper for helper in helpers if not helper.cancel()])
        raise


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return the pool of a process. Each has its own, as a forked child inherits no threads."""
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="segment")


def mapped(function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """Return `function` of each item, in order, from up to `threads` threads."""
    results, left = {}, enumerate(items)

    def work() -> None:
        for number, item in left:
            results[number] = function(item)

    in_parallel([work] * max(min(threads, len(items)), 1))
    return [results[number] for number in range(len(items))]


def for_each(function: Callable[[Item], object], items: Sequence[Item], threads: int) -> None:
    """Call `function` on every item, on up to `threads` threads, and report the progress."""
    left = enumerate(items)

    def work(progress: Callable[[str, int, int], None]) -> None:
        try:
            for number, item in left:
                progress("tiles", number, len(items))
                function(item)
        finally:
            deque(left, 0)  # After a failure or Ctrl-C, the other threads take no more.

    helpers = [partial(work, Listener().progress)] * (min(threads, len(items)) - 1)
    in_parallel([partial(work, listener().progress), *helpers])
