"""The two decorators that turn Python functions into machine code.

Compiled code runs without the GIL and without numba's reference counting, whose atomic updates
would dominate short loops. So it cannot allocate: callers pass outputs and scratch space in.
"""

import concurrent.futures.thread  # noqa: F401, so that its fork hooks and logging's precede ours
import os
import sys
import textwrap
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from segment.errors import CompilerError
from segment.jit import cache
from segment.jit.fingerprint import Fingerprint, sources_are_unchanged
from segment.jit.loader import Entry, LinkError, load, settings
from segment.jit.signatures import ArgumentType, type_of
from segment.notices import listener

Function = TypeVar("Function", bound=Callable[..., Any])

TESTED_NUMBA = "0.68"  # The newest that pyproject.toml allows
# Each is told of a kernel and its signature before that is compiled.
OBSERVERS: list[Callable[[Callable[..., Any], ArgumentType], None]] = []

_HELPERS: set[Callable[..., Any]] = set()
_FROZEN_HELPERS: dict[Callable[..., Any], str] = {}  # The digest of each when it was first compiled
_LOCK = threading.RLock()  # Held to load or compile. numba and LLVM serve one thread at a time.

if sys.platform != "win32":
    # A fork waits for a compile, or its child would find numba's locks taken for good. Later hooks
    # run first, so this waits before logging takes its own lock, which the compile needs.
    os.register_at_fork(
        before=_LOCK.acquire,
        after_in_parent=_LOCK.release,
        after_in_child=_LOCK.release,
    )


def inline(function: Function) -> Function:
    """Return `function`, marked as a helper that is compiled into the kernels that call it."""
    _HELPERS.add(function)
    return function


def kernel(function: Function) -> Function:
    """Return `function` as a kernel, which is compiled and cached for each signature it meets.

    A kernel takes arrays, numbers, None and tuples of them by position, and returns None or a
    number. It may call `inline` helpers, and the functions of `lanes` and `parts`.
    """
    entries: dict[ArgumentType, Entry] = {}
    loaded: list[Entry] = []  # Unlike a dict, it may grow while another thread loops over it.

    @wraps(function)
    def call(*arguments: object) -> object:
        for entry in loaded:
            if (result := entry(arguments)) is not NotImplemented:
                return result
        signature = type_of(arguments)
        with _LOCK:
            if signature not in entries:
                entries[signature] = specialise(function, signature)
                loaded.append(entries[signature])
        if (result := entries[signature](arguments)) is NotImplemented:
            raise TypeError(f"{function.__name__} refused the arguments that it was compiled for")
        return result

    return cast(Function, call)


def unrolled(numbers: Sequence[int], is_common: bool) -> Sequence[int]:
    """Return `numbers` for a kernel to loop over: as a tuple if `is_common`, or else as an array.

    A tuple's length is part of the signature, so the loop is unrolled, but each length costs a
    compilation.
    """
    return (
        tuple(map(int, numbers)) if is_common else cast(Sequence[int], np.array(numbers, np.int64))
    )


def specialise(function: Callable[..., Any], signature: ArgumentType) -> Entry:
    """Return the entry of `function` for `signature`, from the cache or else newly compiled."""
    with _as_compiler_error(function):
        fingerprint = Fingerprint(function, _HELPERS)
        key = fingerprint.key(signature)
        if entry := _cached(key, signature):
            return entry
    with cache.lock(key):
        with _as_compiler_error(function):
            if entry := _cached(key, signature):  # Another process made it while this one waited.
                return entry
        listener().compiling()
        for observer in OBSERVERS:
            observer(function, signature)
        are_helpers_current = _freeze(fingerprint.helpers)
        with _as_compiler_error(function):
            from segment.jit.backend.target import object_code

            code = object_code(function, fingerprint.helpers, signature, settings())
            entry = load(code, signature)
        if are_helpers_current and sources_are_unchanged():
            cache.write(key, code)
        return entry


def _cached(key: str, signature: ArgumentType) -> Entry | None:
    """Return the entry that is cached under `key`, if there is one that links."""
    if code := cache.read(key):
        with suppress(LinkError):
            return load(code, signature)
    return None


def _freeze(helpers: list[Callable[..., Any]]) -> bool:
    """Record these helpers' digests, and return whether they agree with the earlier records.

    numba compiles a helper once in a process. If one of its globals is reassigned later, new
    kernels still get the old value, and must not be cached under the key of the new one.
    """
    digests = {helper: Fingerprint(helper, _HELPERS).digest for helper in helpers}
    frozen = {helper: _FROZEN_HELPERS.setdefault(helper, digests[helper]) for helper in helpers}
    return frozen == digests


@contextmanager
def _as_compiler_error(function: Callable[..., Any]) -> Iterator[None]:
    """Turn a failure in numba or llvmlite into an error that says what to install."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        from importlib.metadata import distributions

        version = next((found.version for found in distributions(name="numba")), "(not installed)")
        cause = f"{type(error).__name__}: {error}"
        # The class is told by its name, because numba itself may fail to import.
        if type(error).__name__ == "TypingError" and version.startswith(f"{TESTED_NUMBA}."):
            raise CompilerError(f"the kernel {function.__name__} has a bug: {cause}") from error
        raise CompilerError(
            f"numba {version} is unsupported: it failed to compile {function.__name__} "
            f"({textwrap.shorten(cause, 200)}); "
            f'install the tested version: pip install "numba=={TESTED_NUMBA}.*"'
        ) from error
