"""The two decorators that turn Python functions into machine code.

Compiled code runs without the GIL and without numba's reference counting, whose atomic updates
would dominate short loops. So it cannot allocate: callers pass outputs and scratch space in.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any, cast

import numpy as np

from segment.jit import cache, fingerprint
from segment.jit.helpers import Function, inline
from segment.jit.kinds import Kind, kind_of
from segment.jit.loader import Entry, LinkError, load
from segment.jit.locks import PROCESS_LOCK
from segment.jit.settings import settings
from segment.notices import listener

__all__ = ["inline", "kernel", "unrolled"]


def kernel(function: Function) -> Function:
    """Compile `function` for each signature that it is called with, and keep the code on disk.

    It takes arrays, numbers, None and tuples of them by position, and returns None or a number.
    """
    entries: dict[Kind, Entry] = {}
    loaded: list[Entry] = []  # Unlike a dict, it may grow while another thread loops over it.

    @wraps(function)
    def call(*arguments: object) -> object:
        for entry in loaded:
            if (result := entry(arguments)) is not NotImplemented:
                return result
        signature = kind_of(arguments)
        with PROCESS_LOCK:
            if signature not in entries:
                entries[signature] = _specialise(function, signature)
                loaded.append(entries[signature])
        if (result := entries[signature](arguments)) is NotImplemented:
            raise TypeError(f"{function.__name__} refused the arguments that it was compiled for")
        return result

    return cast(Function, call)


def unrolled(numbers: Sequence[int], is_common: bool) -> Sequence[int]:
    """`numbers` for a kernel to loop over. A tuple's length is compiled in, and an array's is not.

    That unrolls the loop but costs one more compilation, so it is for the common cases only.
    """
    return (
        tuple(map(int, numbers)) if is_common else cast(Sequence[int], np.array(numbers, np.int64))
    )


def _specialise(function: Callable[..., Any], signature: Kind) -> Entry:
    key = fingerprint.key_of(function, signature)
    if entry := _cached(key, signature):
        return entry
    with cache.claimed(key):
        if entry := _cached(key, signature):  # Another process made it while this one waited.
            return entry
        listener().compiling()
        from segment.jit.backend.build import object_code

        code = object_code(function, signature, settings())
        entry = load(code, signature)
        if fingerprint.sources_are_unchanged():
            cache.write(key, code)
        return entry


def _cached(key: str, signature: Kind) -> Entry | None:
    if code := cache.read(key):
        with suppress(LinkError):
            return load(code, signature)
    return None
