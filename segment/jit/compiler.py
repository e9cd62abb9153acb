"""The two decorators that turn Python functions into machine code.

Compiled code runs without the GIL and without numba's reference counting, whose atomic updates
would dominate short loops. So it cannot allocate: callers pass outputs and scratch space in.
"""

import re
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, event
from numba.extending import register_jitable

from segment.notices import listener

Function = TypeVar("Function", bound=Callable[..., Any])

_FLAGS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile `function` on its first call from Python, and keep the result on disk."""
    # numba only notices edits to the kernel's own file. The name is part of its cache key.
    function.__qualname__ += f"_{_helpers_checksum():08x}"
    compiled = numba.njit(nogil=True, **_FLAGS)(function)
    with suppress(RuntimeError):  # No folder is writable: compile in every process instead.
        compiled._cache = _KernelCache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Let kernels call `function`, at no cost for the call."""
    return cast(Function, register_jitable(forceinline=True, **_FLAGS)(function))


def unrolled(numbers: Sequence[int], is_common: bool) -> Sequence[int]:
    """`numbers` for a kernel to loop over. A tuple's length is compiled in, and an array's is not.

    That unrolls the loop but costs one more compilation, so it is for the common cases only.
    """
    return (
        tuple(map(int, numbers)) if is_common else cast(Sequence[int], np.array(numbers, np.int64))
    )


@cache
def _helpers_checksum() -> int:
    """A checksum of the files whose code can be compiled into kernels elsewhere."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].glob("*/*.py")))
    return zlib.crc32(b"".join(text for text in sources if re.search(b"@inline|@operation", text)))


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first load its whole compiler and SciPy, which is a third of a short run.
        # Kernels call into neither.
        with suppress(OSError):
            loaded = self._load_overload(signature, context)
            # Two processes that compile at once can leave one's index pointing at the other's code.
            if loaded and loaded.signature.args == tuple(signature):
                return loaded
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk only costs compiling again.
            super().save_overload(signature, compiled)


class _CompileAnnouncer(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        listener().compiling()

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _CompileAnnouncer())
