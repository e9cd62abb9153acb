"""Selecting clusters by id, name, point or colour, as a binary mask."""

import re
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from segment.arrays import Array, Mask
from segment.colors.names import COLOR_WORDS
from segment.colors.notation import parse_color
from segment.errors import InputError, OptionError
from segment.filters.lab import to_lab
from segment.image.grid import Grid
from segment.image.ranges import BYTES
from segment.measure.components import holes_filled, largest_component
from segment.model.classes import listed_ids
from segment.notices import notify
from segment.plot.content import Legend
from segment.results.labelled import LabelledImage

Selector: TypeAlias = int | str | tuple[float, ...] | Array


class Selection(NamedTuple):
    """The ids that were chosen, and their mask after any refinement."""

    ids: list[int]
    mask: Mask


def select_pixels(
    labelled: LabelledImage,
    items: Sequence[Selector],
    invert: bool,
    largest: bool,
    fill_holes: bool,
) -> Selection:
    """Return the clusters that `items` name, or with `invert` all the others.

    `largest` then keeps the largest connected component, and `fill_holes` fills what the mask
    encloses, each at every time point. Excluded pixels are never selected.
    """
    grid, labels = labelled.image.whole("select").grid, labelled.labels
    if not items:
        raise OptionError("select", "needs an id, a name, a colour or a point")
    is_chosen = np.zeros(labelled.n_ids + 1, bool)
    is_chosen[labelled.classes.used] = invert
    for item in items:
        is_chosen[_ids_of(item, labels, grid, labelled.legend)] = not invert
    mask: Mask = is_chosen[labels]
    if largest:
        mask = grid.at_each_time(largest_component, mask)
    if fill_holes:
        mask = grid.at_each_time(holes_filled, mask) & (labels > 0)
    return Selection(np.flatnonzero(is_chosen).tolist(), mask)


def selection_name(selection: Selection, legend: Legend) -> str:
    """Return the name that all the selected clusters share, or else "selection"."""
    names = {str(legend.names[number - 1]) for number in selection.ids}
    return names.pop() if len(names) == 1 else "selection"


def _ids_of(item: Any, labels: Array, grid: Grid, legend: Legend) -> list[int]:
    """Return the ids that one item means. A colour means the nearest mean colour in CIELAB."""
    if isinstance(item, Integral) or (isinstance(item, str) and re.fullmatch(r"-?\d{1,5}", item)):
        if int(item) not in legend.ids:
            raise InputError(f"cannot select id {item}: the ids {listed_ids(legend.ids)}")
        return [int(item)]
    if isinstance(item, str) and item.startswith("@"):
        if not re.fullmatch(r"@\s*-?\d+(\s*,\s*-?\d+){1,3}\s*", item):
            raise OptionError("select", f"takes a point as @x,y in whole pixels, not {item!r}")
        return [_id_at([int(number) for number in item[1:].split(",")], labels, grid)]
    if _is_point(item, grid):
        return [_id_at([int(number) for number in item], labels, grid)]
    if isinstance(item, str) and _is_name(item, legend):
        return _ids_named(item, legend)
    lab = to_lab(np.vstack([_color_of(item, legend), legend.colors]).astype(np.uint8), BYTES)
    distances = ((lab[1:] - lab[0]) ** 2).sum(axis=1)
    return [int(np.where(legend.counts > 0, distances, np.inf).argmin()) + 1]


def _normalized(text: str) -> str:
    word = text.strip().lower()
    return "grey" if word == "gray" else word


def _is_name(text: str, legend: Legend) -> bool:
    return _normalized(text) in {*COLOR_WORDS, *map(_normalized, legend.names)}


def _color_of(item: Any, legend: Legend) -> Array:
    """Return the item as (3,) RGB. The error lists the clusters' names, if any were given."""
    try:
        return np.asarray(parse_color(item, "select"))
    except OptionError:
        names = dict.fromkeys(legend.names[legend.ids - 1].tolist())
        if not isinstance(item, str) or set(names) <= set(COLOR_WORDS):
            raise
        problem = f"knows no name or colour {item!r}; the names are {', '.join(names)}"
        raise OptionError("select", problem) from None


def _ids_named(text: str, legend: Legend) -> list[int]:
    """Return the non-empty ids with this name. Case is ignored unless there is an exact match."""
    has_pixels, name, is_named = legend.counts > 0, _normalized(text), legend.names == text
    if not is_named.any():
        is_named = np.array([_normalized(other) == name for other in legend.names])
    ids: list[int] = (np.flatnonzero(is_named & has_pixels) + 1).tolist()
    if not ids:
        present = ", ".join(dict.fromkeys(legend.names[has_pixels]))
        notify(f"no cluster is {name}, so that selects nothing; the clusters are {present}")
    return ids


def _is_point(item: Any, grid: Grid) -> bool:
    """Return whether the item is a point. Three integers are one in a volume, else a colour."""
    kind = np.asarray(item).dtype.kind
    if np.shape(item) == (2,):
        return kind in "uif"
    return np.shape(item) == (3,) and "z" in grid.axes and kind in "ui"


def _id_at(point: list[int], labels: Array, grid: Grid) -> int:
    """Return the id at a point (x, y[, z][, t]). Without t, it is at the first time point."""
    text, index = ",".join(map(str, point)), point[::-1]
    if not len(grid.coordinates) <= len(point) <= len(grid.axes):
        raise InputError(f"cannot select the point {text}: give {','.join(grid.coordinates)}")
    index = [0] * (len(grid.axes) - len(index)) + index
    if not all(0 <= place < length for place, length in zip(index, grid.shape, strict=True)):
        raise InputError(f"cannot select the point {text}: the image is {grid} pixels")
    if not (label := int(labels[tuple(index)])):
        raise InputError(f"cannot select the point {text}: that pixel is excluded")
    return label
