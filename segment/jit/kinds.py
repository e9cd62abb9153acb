"""What a kernel is compiled for: all that it may assume about its arguments."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

CONTIGUOUS, ALIGNED, WRITABLE = 0x1, 0x100, 0x400  # NumPy's array flags
ARRAY_FLAGS = CONTIGUOUS | ALIGNED | WRITABLE

_DTYPES = frozenset(map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8".split()))
_PYTHON_NUMBERS = {bool: "b1", int: "i8", float: "f8"}


class Kind(NamedTuple):
    """The type of one value. A signature is the kind of the tuple of all arguments."""

    cls: type
    dtype: str = ""  # Of a number or an array, as in "u1"
    ndim: int = 0
    flags: int = 0
    items: tuple["Kind", ...] = ()

    def walk(self) -> Iterator["Kind"]:
        yield self
        for item in self.items:
            yield from item.walk()

    def classes(self) -> list[type]:
        """Each class that occurs, in an order that is the same in every process."""
        return list(dict.fromkeys(kind.cls for kind in self.walk()))


def kind_of(value: Any) -> Kind:
    cls = type(value)
    if value is None:
        return Kind(cls)
    if cls in _PYTHON_NUMBERS:
        return Kind(cls, _PYTHON_NUMBERS[cls])
    if isinstance(value, tuple):
        return Kind(cls, items=tuple(map(kind_of, value)))
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"a kernel cannot take a {cls.__name__}")
    if value.dtype not in _DTYPES:
        raise TypeError(f"a kernel cannot take numbers of type {value.dtype}")
    dtype = value.dtype.str[1:]
    if isinstance(value, np.generic):
        return Kind(cls, dtype)
    return Kind(cls, dtype, value.ndim, value.flags.num & ARRAY_FLAGS)
