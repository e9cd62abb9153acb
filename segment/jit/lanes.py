"""SIMD vectors for kernels: `Lanes` is 64 numbers of one type, held in vector registers.

Lanes take `+ - * /` and `< <= > ==` as NumPy arrays do, except that every operand is cast to the
type of the first lanes. LLVM splits them to fit the processor's vector unit. A mask is lanes of
booleans, or the same 64 bits in an integer.

These are declarations of intrinsics, which only kernels can call. `backend` generates their code.
"""

from typing import Any, SupportsIndex, TypeAlias

from numpy.typing import DTypeLike

from segment.arrays import Array

WIDTH = 64

Lanes: TypeAlias = Any
# Missing indices are 0, and negative ones do not count from the end.
Index: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...]


def has_many_registers() -> bool:
    """Return whether the processor has AVX-512's 32 wide registers, as a compile-time constant."""
    raise NotImplementedError


def minimum(a: Lanes, b: Lanes) -> Lanes:
    """Return the smaller in each lane, and `b` if either is NaN."""
    raise NotImplementedError


def maximum(a: Lanes, b: Lanes) -> Lanes:
    """Return the larger in each lane, and `b` if either is NaN."""
    raise NotImplementedError


def multiply_add(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """Return a × b + c for floats, fused where the processor can."""
    raise NotImplementedError


def absolute(lanes: Lanes) -> Lanes:
    """Return the absolute values of floats."""
    raise NotImplementedError


def square_root(lanes: Lanes) -> Lanes:
    """Return the square roots of floats."""
    raise NotImplementedError


def as_lanes(value: Any, dtype: DTypeLike) -> Lanes:
    """Return lanes cast to `dtype`, or a scalar broadcast to every lane."""
    raise NotImplementedError


def as_real(lanes: Lanes) -> Lanes:
    """Return integers cast to float32, and floats as they are."""
    raise NotImplementedError


def where(mask: Lanes | int, chosen: Lanes, otherwise: Lanes) -> Lanes:
    """Return `chosen` in the lanes of `mask` and `otherwise` in the rest. One may be a scalar."""
    raise NotImplementedError


def total(lanes: Lanes) -> Any:
    """Return the sum, in the type of the lanes, added in the same order on every processor."""
    raise NotImplementedError


def smallest(lanes: Lanes) -> Any:
    """Return the minimum over the lanes."""
    raise NotImplementedError


def largest(lanes: Lanes) -> Any:
    """Return the maximum over the lanes."""
    raise NotImplementedError


def bits(mask: Lanes) -> int:
    """Return a mask as an integer, with lane 0 in the lowest bit."""
    raise NotImplementedError


def first_lane(mask: int) -> int:
    """Return the index of the lowest set bit of a mask, which must not be empty."""
    raise NotImplementedError


def first_lanes(count: int) -> int:
    """Return the mask of the first `count` lanes. Python can call this one too."""
    return -1 if count == WIDTH else (1 << count) - 1


def count_lanes(mask: int) -> int:
    """Return the number of set bits of a mask."""
    raise NotImplementedError


def load(array: Array, index: Index) -> Lanes:
    """Return the 64 consecutive numbers that start at `array[index]`."""
    raise NotImplementedError


def load_third(array: Array, index: Index, place: int) -> Lanes:
    """Return item `place`, a constant, of each of the 64 triples that start at `array[index]`."""
    raise NotImplementedError


def store(array: Array, index: Index, value: Any) -> None:
    """Write lanes, or a scalar 64 times, from `array[index]` on."""
    raise NotImplementedError


def prefetch(array: Array, index: Index) -> None:
    """Start fetching the cache line of `array[index]`, which may lie outside the array."""
    raise NotImplementedError


def gather(array: Array, index: Index, offsets: Lanes) -> Lanes:
    """Return, in each lane, the number that lies `offsets` elements after `array[index]`."""
    raise NotImplementedError
