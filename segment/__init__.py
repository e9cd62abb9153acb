"""Exact, fast k-means segmentation of images by colour and position, and of tables."""

import lazy_loader

# The names are listed in __init__.pyi and load on first use, which keeps start-up short.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
