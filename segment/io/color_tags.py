"""ICC profiles for files that describe their colours by CICP codes (ITU-T H.273) or PNG's gamma."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import imagecodecs
import numpy as np

from segment.arrays import Array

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


def profile_of(info: Mapping[Any, Any], space: str) -> bytes | None:
    """`info` is as Pillow's, and may have "cicp": the codes for primaries and transfer."""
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
    return _profile(space, primaries, curve)


@lru_cache(maxsize=8)
def _profile(space: str, primaries: tuple[float, ...], curve: float | str) -> bytes:
    white, *colors = ([*primaries[start : start + 2], 1.0] for start in range(0, 8, 2))
    tone: dict[str, Any] = {"gamma": curve}
    if isinstance(curve, str):
        light = _light(np.linspace(0, 1, 4096), curve)
        tone = {"transferfunction": np.rint(light * 65535).astype(np.uint16)}
    corners = None if space == "gray" else np.ravel(colors).tolist()
    return bytes(imagecodecs.cms_profile(space, whitepoint=white, primaries=corners, **tone))


def _light(signal: Array, curve: str) -> Array:
    """Linear light from 0 to 1."""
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
