"""Recognising image files by name. A file's format is decided from its content instead."""

from pathlib import PurePath

_SUFFIXES = tuple(
    ".avif .bmp .btf .gif .heic .heif .hif .j2k .jfif .jp2 .jpe .jpeg .jpg .mpo "
    ".lsm .nii .nii.gz .pbm .pgm .png .pnm .ppm .stk .svs .tif .tiff .webp".split()
)


def is_image_name(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def stem_of(name: str) -> str:
    """Return the name without its suffix, which has two parts in brain.nii.gz."""
    return PurePath(name[:-3] if name.lower().endswith(".nii.gz") else name).stem
