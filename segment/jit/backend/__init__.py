"""The code generator: all that needs numba. It is imported only to compile a kernel."""
