"""All that needs numba. It is imported only when a kernel has to be compiled."""
