"""What the axes of a TIFF are, and how long a step along each is."""

import re
from typing import Any
from xml.etree import ElementTree

from segment.errors import InputError
from segment.io.units import Measure
from segment.options import ChannelAxis

_CHANNELS = "CES"  # tifffile's letters for channels, wavelengths and the samples of a pixel
_UNNAMED = "QI"
_MOST_COLUMNS_AS_BANDS = 32


def roles_of(series: Any, channel_axis: ChannelAxis) -> str:
    """For each axis of a tifffile series: t, z, y or x, c for channels, or - if it is dropped."""
    names, shape = series.axes.upper(), series.shape
    if channel_axis == "auto":
        is_narrow = shape[-1] <= _MOST_COLUMNS_AS_BANDS and shape[-1] < min(shape[-3:-1], default=0)
        if names.endswith("QYX") and is_narrow:
            names = names[:-3] + "YXS"  # An H×W×C array, which tifffile writes row by row
        roles = ["c" if name in _CHANNELS else "" for name in names]
    elif channel_axis is None or -len(shape) <= int(channel_axis) < len(shape):
        roles = [""] * len(shape)
        if channel_axis is not None:
            roles[int(channel_axis)] = "c"
    else:
        raise InputError(f"channel_axis is {channel_axis}, but shape {shape} has no such axis")

    rest = [axis for axis, role in enumerate(roles) if not role]
    left = "".join(names[axis] for axis in rest)
    if len(rest) < 2:
        raise InputError(f"without its channels, shape {shape} is not an image's")
    if not ({"X", "Y"} <= set(left) and (channel_axis == "auto" or left[-1] in "TZYX")):
        plane = {rest[-2]: "Y", rest[-1]: "X"}
        names = "".join(plane.get(axis, "Q") for axis in range(len(shape)))
    for axis in rest:
        if names[axis] in "TZ" and shape[axis] == 1:
            roles[axis] = "-"
        elif names[axis] in "TZYX" and names[axis].lower() not in roles:
            roles[axis] = names[axis].lower()

    unclear = [axis for axis in reversed(rest) if not roles[axis] and shape[axis] > 1]
    free = [role for role in "zt" if role not in roles]
    are_slices = len(unclear) == 1 and names[unclear[0]] in _UNNAMED and "z" in free
    if len(unclear) > len(free) or (unclear and channel_axis == "auto" and not are_slices):
        raise InputError(
            f"the file does not say which axes of {shape} are time, depth and channels; "
            "give --channel-axis (channel_axis), which is none if it is grey"
        )
    for axis, role in zip(unclear, free, strict=False):
        roles[axis] = role
    return "".join(role or "-" for role in roles)


def ome_images(file: Any) -> list[dict[str, str]]:
    """The attributes of each image that an OME-TIFF declares."""
    try:
        root = ElementTree.fromstring(file.ome_metadata or "<none/>")
    except ElementTree.ParseError as error:
        raise ValueError("its OME-XML cannot be read") from error
    return [pixels.attrib for pixels in root.iterfind(".//{*}Pixels")]


def steps_of(file: Any, page: Any) -> dict[str, Measure]:
    """As OME or ImageJ states them. Any other resolution is one for printing."""
    steps: dict[str, Measure] = {}
    for ome in ome_images(file)[:1]:
        keys = {"t": "TimeIncrement", **{axis: f"PhysicalSize{axis.upper()}" for axis in "zyx"}}
        for axis, key in keys.items():
            unit = ome.get(f"{key}Unit", "s" if axis == "t" else "µm")
            steps[axis] = _number(ome.get(key)), unit
    if (imagej := file.imagej_metadata) and not steps.get("x", (0,))[0]:
        steps["t"] = _number(imagej.get("finterval")), _unescaped(imagej.get("tunit", "s"))
        is_dpi = "unit" not in imagej and page.tags.valueof("ResolutionUnit", 1) != 1
        sizes = {
            "z": abs(_number(imagej.get("spacing", 1))),  # ImageJ leaves out a spacing of 1.
            "y": _pixel_size(page.tags.valueof("YResolution", (1, 1))),
            "x": 0 if is_dpi else _pixel_size(page.tags.valueof("XResolution", (1, 1))),
        }
        for axis, size in sizes.items():
            steps[axis] = size, _unescaped(imagej.get(f"{axis}unit", imagej.get("unit", "")))
    return steps


def _pixel_size(resolution: tuple[int, int]) -> float:
    """To the digits that ImageJ's fractions are good for."""
    pixels, length = resolution
    return float(f"{length / pixels:.7g}") if pixels else 0.0


def _number(text: Any) -> float:
    try:
        return float(text)
    except (TypeError, ValueError):
        return 0.0


def _unescaped(unit: object) -> str:
    text = re.sub(r"\\u([0-9A-Fa-f]{4})", lambda match: chr(int(match[1], 16)), str(unit))
    return "".join(filter(str.isprintable, text))
