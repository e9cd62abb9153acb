"""Compiling, vectorising and threading the hot loops."""
