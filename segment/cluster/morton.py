"""Morton codes interleave the bits of three bytes, so that near codes are near colours."""

from typing import Any

import numpy as np

from segment.jit.compiler import inline

CODE_BITS = 24


@inline
def encode(first: Any, second: Any, third: Any) -> np.uint32:
    return np.uint32(_spaced(first) | _spaced(second) << 1 | _spaced(third) << 2)


@inline
def decode(code: int, place: int) -> int:
    """The byte that was given to `encode` at `place`: 0, 1 or 2."""
    byte = code >> place & 0x249249
    byte = (byte | byte >> 2) & 0x0C30C3
    byte = (byte | byte >> 4) & 0x00F00F
    return (byte | byte >> 8) & 0xFF


@inline
def _spaced(byte: int) -> int:
    """The byte with two zeros after each bit. It is arithmetic, not a table, so loops vectorise."""
    bits = (byte | byte << 8) & 0x00F00F
    bits = (bits | bits << 4) & 0x0C30C3
    return (bits | bits << 2) & 0x249249
