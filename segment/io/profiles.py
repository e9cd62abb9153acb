"""Colour management: converting a file's colours to sRGB by its ICC profile.

A profile is built for files that instead give CICP codes (ITU-T H.273) or PNG's gamma.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import imagecodecs
import numpy as np

from segment.arrays import Array
from segment.io.raster import full_scale
from segment.notices import notify
from segment.threads import for_each

_SIGNATURES = {"gray": b"GRAY", "rgb": b"RGB ", "cmyk": b"CMYK", "lab": b"Lab "}
_PIXELS_PER_THREAD = 1 << 21

# The x and y of white, red, green and blue
_SRGB = 0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06
_PRIMARIES = {
    5: (0.3127, 0.329, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),  # PAL
    6: (0.3127, 0.329, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07),  # NTSC
    9: (0.3127, 0.329, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),  # BT.2020
    11: (0.314, 0.351, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),  # DCI P3
    12: (0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),  # Display P3
}
# Viewers take the other transfer codes, and a gamma near 2.2, for sRGB's curve.
_CURVES: dict[int, float | str] = {5: 2.8, 8: 1.0, 16: "pq", 17: 2.6, 18: "hlg"}
_PQ_WHITE, _HLG_WHITE = 203 / 10_000, 0.265  # Paper white in HDR, by ITU-R BT.2408
_KNEE = 0.85  # Above this share of white, HDR highlights are squeezed in so that they still differ.


def to_srgb(
    values: Array, space: str, profile: bytes | None, threads: int, top: int | None = None
) -> tuple[Array, float | None]:
    """Return (..., C) `values` in sRGB, and their white if they are colours of over 8 bits.

    `space` is "gray", "rgb", "cmyk" or "lab". `top` is the full scale, if that is less than the
    type holds. `values` may be overwritten.
    """
    if top and top < 255:
        if space == "gray" and top > 1:  # A few classes or levels, which bytes would show as black
            return values.astype(np.uint16), None
        values, top = rescale_levels(values, top, np.uint8), None
    if space == "lab":
        profile = imagecodecs.cms_profile("lab4")
    # A profile for another space is a leftover from an earlier conversion; viewers ignore it too.
    profile = profile if profile and profile[16:20] == _SIGNATURES[space] else None
    if top and top < 65535 and values.dtype == np.uint16 and (profile or space == "cmyk"):
        values, top = rescale_levels(values, top, np.uint16), None
    values = _convert(values, space, profile, threads)
    is_deep_color = space != "gray" and values.itemsize > 1 and values.dtype.kind in "uf"
    return values, float(top or full_scale(values.dtype)) if is_deep_color else None


def rescale_levels(values: Array, top: int, dtype: type[np.uint8 | np.uint16]) -> Array:
    """Return levels from 0 to `top`, stretched to the full range of `dtype`."""
    levels = np.rint(np.linspace(0, np.iinfo(dtype).max, top + 1)).astype(dtype)
    return np.asarray(levels[np.minimum(values, top)])


def _convert(values: Array, space: str, profile: bytes | None, threads: int) -> Array:
    """Return the values in sRGB by their profile. Without a usable one, only CMYK is converted."""
    if profile and values.dtype.char in "BHefd":
        try:
            return _apply_profile(values, space, profile, threads)
        except RuntimeError:
            notify("the colour profile is damaged, so it is ignored")
    if space == "cmyk":
        full = full_scale(values.dtype)
        unblackened = 1 - values[..., 3:] / np.float32(full)
        light = (full - values[..., :3].astype(np.float32)) * unblackened
        return np.asarray(light + 0.5 * (full > 1)).astype(values.dtype)
    return values


def _apply_profile(values: Array, space: str, profile: bytes, threads: int) -> Array:
    """Return the values converted by a profile, in parallel strips and in place if possible."""
    if space in ("gray", "rgb") and _is_srgb(space, profile):
        return values
    lines = values.reshape(-1, *values.shape[-2:])
    lines = lines.astype(np.float32, copy=False) if lines.dtype.kind == "f" else lines
    depth = 1 if space == "gray" else 3
    in_place = lines.shape[2] == depth and lines.flags.writeable
    converted = lines if in_place else np.empty((*lines.shape[:2], depth), lines.dtype)
    rows = max(1, _PIXELS_PER_THREAD // lines.shape[1])
    table = None
    if space == "gray" and lines.dtype.kind == "u":
        levels = np.arange(int(full_scale(lines.dtype)) + 1, dtype=lines.dtype)
        table = _transform(levels.reshape(16, -1, 1), space, profile).ravel()

    def convert(top: int) -> None:
        part = lines[top : top + rows]
        converted[top : top + rows] = (
            _transform(part, space, profile) if table is None else table[part]
        )

    for_each(convert, range(0, len(lines), rows), threads)
    return converted.reshape(*values.shape[:-1], depth)


def _transform(values: Array, space: str, profile: bytes) -> Array:
    """Return (H, W, C) values converted to sRGB by Little CMS. Grey stays one channel."""
    source = np.ascontiguousarray(values[..., 0] if space == "gray" else values)
    srgb = imagecodecs.cms_profile("srgb")
    # For these the library's shortcut is a coarse grid, which misses shadows and tints greys.
    is_exact = space in ("lab", "gray") or (space == "rgb" and values.itemsize > 1)
    flags = imagecodecs.CMS.FLAGS.NOOPTIMIZE if is_exact else None
    rgb = imagecodecs.cms_transform(
        source, profile, srgb, colorspace=space, outcolorspace="rgb", flags=flags
    )
    return rgb[..., 1:2] if space == "gray" else rgb


@lru_cache(maxsize=8)
def _is_srgb(space: str, profile: bytes) -> bool:
    """Return whether the profile differs from sRGB by no more than rounding."""
    levels = np.arange(0, 256, 17, dtype=np.uint8)
    probe = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(64, 64, 3)
    probe = probe[..., :1] if space == "gray" else probe
    return bool(np.abs(_transform(probe, space, profile) - probe.astype(int)).max() <= 1)


def profile_of(info: Mapping[Any, Any], space: str) -> bytes | None:
    """Return the ICC profile that a file holds or implies, or None if it is to be read as sRGB.

    `info` is like Pillow's `Image.info`. It may also have "cicp", the codes of the primaries and of
    the transfer function.
    """
    if icc := info.get("icc_profile"):
        return icc if isinstance(icc, bytes) else None
    codes = info.get("cicp")
    if nclx := info.get("nclx_profile"):
        codes = nclx["color_primaries"], nclx["transfer_characteristics"]
    if codes:
        primaries, curve = _PRIMARIES.get(codes[0], _SRGB), _CURVES.get(codes[1], "srgb")
    elif "srgb" in info or not 0.01 < info.get("gamma", 0) < 100:
        return None
    else:
        gamma, primaries = 1 / info["gamma"], info.get("chromaticity", _SRGB)
        curve = "srgb" if abs(gamma - 2.2) < 0.05 else gamma
        if len(primaries) != 8 or min(primaries) <= 0 or np.allclose(primaries, _SRGB, atol=0.002):
            primaries = _SRGB
    if space == "cmyk" or (curve == "srgb" and (primaries == _SRGB or space == "gray")):
        return None
    return _build_profile(space, primaries, curve)


@lru_cache(maxsize=8)
def _build_profile(space: str, primaries: tuple[float, ...], curve: float | str) -> bytes:
    """Return an ICC profile with these chromaticities, and a gamma or a named transfer function."""
    white, *colors = ([*primaries[start : start + 2], 1.0] for start in range(0, 8, 2))
    tone: dict[str, Any] = {"gamma": curve}
    if isinstance(curve, str):
        light = _linear_light(np.linspace(0, 1, 4096), curve)
        tone = {"transferfunction": np.rint(light * 65535).astype(np.uint16)}
    corners = None if space == "gray" else np.ravel(colors).tolist()
    return bytes(imagecodecs.cms_profile(space, whitepoint=white, primaries=corners, **tone))


def _linear_light(signal: Array, curve: str) -> Array:
    """Return linear light from 0 to 1 for an "srgb", "pq" or "hlg" signal, with HDR tone-mapped."""
    if curve == "srgb":
        return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    if curve == "pq":
        root = signal ** (32 / 2523)
        ratio = np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)
        light = ratio ** (8192 / 1305) / _PQ_WHITE
    else:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = (np.where(signal <= 0.5, signal**2 / 3, bright) / _HLG_WHITE) ** 1.2
    excess = np.maximum(light - _KNEE, 0)
    return np.asarray(np.minimum(light, _KNEE) + (1 - _KNEE) * excess / (1 - _KNEE + excess))
