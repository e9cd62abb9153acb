"""Which ids a user means by a number, a point or a colour."""

import re
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from segment.arrays import Array
from segment.data.ranges import BYTES
from segment.errors import InputError, OptionError
from segment.features.lab import to_lab
from segment.view.colors import parse_color

Selector: TypeAlias = int | str | tuple[float, ...] | Array


def parse_item(item: Any) -> int | tuple[int, ...]:
    """An id, (x, y) or (red, green, blue). As text, they are '2', '@120,45' and 'green'."""
    if isinstance(item, Integral) or (isinstance(item, str) and re.fullmatch(r"-?\d{1,5}", item)):
        return int(item)
    if isinstance(item, str) and item.startswith("@"):
        if not (point := re.fullmatch(r"@\s*(-?\d+)\s*,\s*(-?\d+)\s*", item)):
            raise OptionError("select", f"takes a point as @x,y in whole pixels, not {item!r}")
        return int(point[1]), int(point[2])
    if np.shape(item) == (2,) and np.asarray(item).dtype.kind in "uif":
        return int(item[0]), int(item[1])
    return parse_color(item, "select")


def chosen_id(item: Any, labels: Array, colors: Array, counts: Array) -> int:
    """The id that `item` names, given each id's mean colour and pixel count."""
    parsed = parse_item(item)
    if isinstance(parsed, int):
        if not 1 <= parsed <= len(colors):
            raise InputError(f"cannot select id {parsed}: the ids run from 1 to {len(colors)}")
        return parsed
    if len(parsed) == 3:
        lab = to_lab(np.vstack([parsed, colors]).astype(np.uint8), BYTES)
        distances = ((lab[1:] - lab[0]) ** 2).sum(axis=1)
        return int(np.where(counts > 0, distances, np.inf).argmin()) + 1
    (x, y), (height, width) = parsed, labels.shape
    if not (0 <= x < width and 0 <= y < height):
        raise InputError(f"cannot select the point {x},{y}: the image is {width}×{height} pixels")
    if not labels[y, x]:
        raise InputError(f"cannot select the point {x},{y}: that pixel is excluded")
    return int(labels[y, x])
