"""Which pixels a user means by ids, names, points and colours."""

from __future__ import annotations

import re
from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from segment.arrays import Array, Mask
from segment.data.grid import Grid
from segment.data.ranges import BYTES
from segment.errors import InputError, OptionError
from segment.features.lab import to_lab
from segment.labels.patches import largest_patch, with_holes_filled
from segment.notices import notify
from segment.view.color_names import COLOR_WORDS
from segment.view.colors import parse_color

if TYPE_CHECKING:
    from segment.result.segmentation import Segmentation

Selector: TypeAlias = int | str | tuple[float, ...] | Array


class Selection(NamedTuple):
    ids: list[int]
    mask: Mask


class Legend(NamedTuple):
    """What each id from 1 is like."""

    names: Array
    colors: Array
    counts: Array


def select_pixels(
    result: Segmentation, items: Sequence[Selector], invert: bool, largest: bool, fill_holes: bool
) -> Selection:
    grid, labels = result.image.whole("select").grid, result.labels
    if not items:
        raise OptionError("select", "needs an id, a name, a colour or a point")
    is_chosen = np.full(result.n_clusters + 1, invert)
    for item in items:
        is_chosen[_ids_of(item, labels, grid, result.legend)] = not invert
    is_chosen[0] = False
    mask: Mask = is_chosen[labels]
    if largest:
        mask = grid.at_each_time(largest_patch, mask)
    if fill_holes:
        mask = grid.at_each_time(with_holes_filled, mask) & (labels > 0)
    return Selection(np.flatnonzero(is_chosen).tolist(), mask)


def selection_name(selection: Selection, legend: Legend) -> str:
    """The name of its clusters, if they all have the same."""
    names = {str(legend.names[number - 1]) for number in selection.ids}
    return names.pop() if len(names) == 1 else "selection"


def _ids_of(item: Any, labels: Array, grid: Grid, legend: Legend) -> list[int]:
    if isinstance(item, Integral) or (isinstance(item, str) and re.fullmatch(r"-?\d{1,5}", item)):
        if not 1 <= int(item) <= len(legend.names):
            raise InputError(f"cannot select id {item}: the ids run from 1 to {len(legend.names)}")
        return [int(item)]
    if isinstance(item, str) and item.startswith("@"):
        if not re.fullmatch(r"@\s*-?\d+(\s*,\s*-?\d+){1,3}\s*", item):
            raise OptionError("select", f"takes a point as @x,y in whole pixels, not {item!r}")
        return [_id_at([int(number) for number in item[1:].split(",")], labels, grid)]
    if _is_point(item, grid):
        return [_id_at([int(number) for number in item], labels, grid)]
    if isinstance(item, str) and (word := _as_word(item)) in COLOR_WORDS:
        return _ids_named(word, legend)
    lab = to_lab(np.vstack([parse_color(item, "select"), legend.colors]).astype(np.uint8), BYTES)
    distances = ((lab[1:] - lab[0]) ** 2).sum(axis=1)
    return [int(np.where(legend.counts > 0, distances, np.inf).argmin()) + 1]


def _as_word(text: str) -> str:
    word = text.strip().lower()
    return "grey" if word == "gray" else word


def _ids_named(name: str, legend: Legend) -> list[int]:
    is_filled = legend.counts > 0
    ids: list[int] = (np.flatnonzero((legend.names == name) & is_filled) + 1).tolist()
    if not ids:
        present = ", ".join(dict.fromkeys(legend.names[is_filled]))
        notify(f"no cluster is {name}, so that selects nothing; the clusters are {present}")
    return ids


def _is_point(item: Any, grid: Grid) -> bool:
    """Three whole numbers are a point in a volume, and otherwise a colour."""
    kind = np.asarray(item).dtype.kind
    if np.shape(item) == (2,):
        return kind in "uif"
    return np.shape(item) == (3,) and "z" in grid.axes and kind in "ui"


def _id_at(point: list[int], labels: Array, grid: Grid) -> int:
    """In a time series, a point with no t is at the first time."""
    text, index = ",".join(map(str, point)), point[::-1]
    if not len(grid.coordinates) <= len(point) <= len(grid.axes):
        raise InputError(f"cannot select the point {text}: give {','.join(grid.coordinates)}")
    index = [0] * (len(grid.axes) - len(index)) + index
    if not all(0 <= place < length for place, length in zip(index, grid.shape, strict=True)):
        raise InputError(f"cannot select the point {text}: the image is {grid} pixels")
    if not (label := int(labels[tuple(index)])):
        raise InputError(f"cannot select the point {text}: that pixel is excluded")
    return label
