"""Turning a file's colours into the sRGB colours that they look like."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import imagecodecs
import numpy as np

from segment.arrays import Array
from segment.io.raster import full_scale
from segment.notices import notify

_SIGNATURES = {"gray": b"GRAY", "rgb": b"RGB ", "cmyk": b"CMYK", "lab": b"Lab "}
_PIXELS_PER_THREAD = 1 << 21


def to_srgb(values: Array, space: str, profile: bytes | None, threads: int) -> Array:
    """Convert H×W×C `values` in "gray", "rgb", "cmyk" or "lab". They may be overwritten."""
    if space == "lab":
        profile = imagecodecs.cms_profile("lab4")
    # A profile for another space is a leftover from an earlier conversion; viewers ignore it too.
    fits = profile and profile[16:20] == _SIGNATURES[space]
    if profile and fits and values.dtype in (np.uint8, np.uint16, np.float32):
        try:
            return _apply(values, space, profile, threads)
        except RuntimeError:
            notify("the colour profile is damaged, so it is ignored")
    if space == "cmyk":
        full = full_scale(values.dtype)
        light = (full - values[..., :3].astype(np.float32)) * (
            1 - values[..., 3:] / np.float32(full)
        )
        return np.asarray(light + 0.5 * (full > 1)).astype(values.dtype)
    return values


def _apply(values: Array, space: str, profile: bytes, threads: int) -> Array:
    if space in ("gray", "rgb") and _is_srgb(space, profile):
        return values
    depth = 1 if space == "gray" else 3
    in_place = values.shape[2] == depth and values.flags.writeable
    converted = values if in_place else np.empty((*values.shape[:2], depth), values.dtype)
    rows = max(1, _PIXELS_PER_THREAD // values.shape[1])

    def convert(top: int) -> None:
        converted[top : top + rows] = _transform(values[top : top + rows], space, profile)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(convert, range(0, len(values), rows)))
    return converted


def _transform(values: Array, space: str, profile: bytes) -> Array:
    source = np.ascontiguousarray(values[..., 0] if space == "gray" else values)
    srgb = imagecodecs.cms_profile("srgb")
    # The library's shortcut for Lab is a coarse grid, which tints even black and white.
    flags = imagecodecs.CMS.FLAGS.NOOPTIMIZE if space == "lab" else None
    rgb = imagecodecs.cms_transform(
        source, profile, srgb, colorspace=space, outcolorspace="rgb", flags=flags
    )
    return rgb[..., 1:2] if space == "gray" else rgb


@lru_cache(maxsize=8)
def _is_srgb(space: str, profile: bytes) -> bool:
    """Whether the profile is one of the many spellings of sRGB, which differ only in rounding."""
    levels = np.arange(0, 256, 17, dtype=np.uint8)
    probe = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(64, 64, 3)
    probe = probe[..., :1] if space == "gray" else probe
    return bool(np.abs(_transform(probe, space, profile) - probe.astype(int)).max() <= 1)
