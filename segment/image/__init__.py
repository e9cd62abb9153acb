"""An image as the package holds it: values, grid, range, excluded pixels and chunks.

`Pixels` is an image in memory, and `Chunks` is one in a Dask array. `open_image` returns either.
"""
