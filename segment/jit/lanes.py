"""`Lanes`: 64 numbers that kernels treat as one value, held in vector registers.

They take `+ - * /` and `< <= > ==` like NumPy arrays do, except that every operand adopts the type
of the first lanes. LLVM splits them to fit whatever vector unit the processor has. A mask is lanes
of booleans, or the same 64 bits in an integer.

These are declarations, which only kernels can call. Their instructions are in `backend`.
"""

from typing import Any, SupportsIndex, TypeAlias

from numpy.typing import DTypeLike

from segment.arrays import Array
from segment.jit.helpers import inline

WIDTH = 64

Lanes: TypeAlias = Any
# Missing indices are 0, and negative ones do not count from the end.
Index: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...]


def has_many_registers() -> bool:
    """Whether several lanes of float32 fit in registers at once. It is a constant in the code."""
    raise NotImplementedError


def minimum(a: Lanes, b: Lanes) -> Lanes:
    """The smaller in each lane, and `b` if either is NaN."""
    raise NotImplementedError


def maximum(a: Lanes, b: Lanes) -> Lanes:
    """The larger in each lane, and `b` if either is NaN."""
    raise NotImplementedError


def multiply_add(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """a × b + c for floats, fused where the processor can."""
    raise NotImplementedError


def absolute(lanes: Lanes) -> Lanes:
    """The magnitudes of floats."""
    raise NotImplementedError


def square_root(lanes: Lanes) -> Lanes:
    """The square roots of floats."""
    raise NotImplementedError


def as_lanes(value: Any, dtype: DTypeLike) -> Lanes:
    """Convert lanes to `dtype`, or repeat a scalar in every lane."""
    raise NotImplementedError


def as_real(lanes: Lanes) -> Lanes:
    """Integers as float32, and floats as they are."""
    raise NotImplementedError


def where(mask: Lanes | int, chosen: Lanes, otherwise: Lanes) -> Lanes:
    """`chosen` in the lanes of `mask`, and `otherwise` in the rest. One may be a scalar."""
    raise NotImplementedError


def total(lanes: Lanes) -> Any:
    """The sum, in the type of the lanes, and in the same order on every processor."""
    raise NotImplementedError


def smallest(lanes: Lanes) -> Any:
    """The lowest of the numbers."""
    raise NotImplementedError


def largest(lanes: Lanes) -> Any:
    """The highest of the numbers."""
    raise NotImplementedError


def bits(mask: Lanes) -> int:
    """A mask as an integer, with lane 0 in the lowest bit."""
    raise NotImplementedError


def first_lane(mask: int) -> int:
    """The lowest lane of a mask, which must not be empty."""
    raise NotImplementedError


@inline
def first_lanes(count: int) -> int:
    """The mask of the first `count` lanes."""
    return -1 if count == WIDTH else (1 << count) - 1


def count_lanes(mask: int) -> int:
    """How many lanes a mask has."""
    raise NotImplementedError


def load(array: Array, index: Index) -> Lanes:
    """The 64 numbers that start at `array[index]`."""
    raise NotImplementedError


def load_third(array: Array, index: Index, place: int) -> Lanes:
    """One number of each of the 64 triples from `array[index]` on. `place` is a constant."""
    raise NotImplementedError


def store(array: Array, index: Index, value: Any) -> None:
    """Write lanes, or a scalar 64 times, from `array[index]` on."""
    raise NotImplementedError


def prefetch(array: Array, index: Index) -> None:
    """Start fetching the cache line of `array[index]`, which may lie outside the array."""
    raise NotImplementedError


def gather(array: Array, index: Index, offsets: Lanes) -> Lanes:
    """For each lane, the number that lies `offsets` places after `array[index]`."""
    raise NotImplementedError
