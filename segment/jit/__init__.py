"""A thin just-in-time compiler over numba, with SIMD vectors and deterministic threading."""
