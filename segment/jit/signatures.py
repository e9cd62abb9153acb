"""Type signatures of kernels, worked out without importing numba."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

CONTIGUOUS, ALIGNED, WRITABLE = 0x1, 0x100, 0x400  # NumPy's array flags
ARRAY_FLAGS = CONTIGUOUS | ALIGNED | WRITABLE

_DTYPES = frozenset(map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8".split()))
_PYTHON_NUMBERS = {bool: "b1", int: "i8", float: "f8"}


class ArgumentType(NamedTuple):
    """The type of one argument. A signature is the type of the tuple of all arguments."""

    cls: type
    dtype: str = ""  # Of a number or an array, as in "u1"
    ndim: int = 0
    flags: int = 0  # Those of an array that are in ARRAY_FLAGS
    items: tuple["ArgumentType", ...] = ()  # Of a tuple

    def walk(self) -> Iterator["ArgumentType"]:
        """Yield this type and then, depth first, the types of its items."""
        yield self
        for item in self.items:
            yield from item.walk()

    def classes(self) -> list[type]:
        """Return each class that occurs, in an order that is the same in every process."""
        return list(dict.fromkeys(item.cls for item in self.walk()))


def type_of(value: Any) -> ArgumentType:
    """Return the type that a kernel is specialised on for `value`, as `numba.typeof` would."""
    cls = type(value)
    if value is None:
        return ArgumentType(cls)
    if cls in _PYTHON_NUMBERS:
        return ArgumentType(cls, _PYTHON_NUMBERS[cls])
    if isinstance(value, tuple):
        return ArgumentType(cls, items=tuple(map(type_of, value)))
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"a kernel cannot take a {cls.__name__}")
    if value.dtype not in _DTYPES:
        raise TypeError(f"a kernel cannot take numbers of type {value.dtype}")
    dtype = value.dtype.str[1:]
    if isinstance(value, np.generic):
        return ArgumentType(cls, dtype)
    return ArgumentType(cls, dtype, value.ndim, value.flags.num & ARRAY_FLAGS)
