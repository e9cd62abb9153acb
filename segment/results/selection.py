"""Selecting clusters by id, name, point or colour, as a binary mask."""

import re
from collections.abc import Callable, Mapping, Sequence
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
from segment.measure.components import ConnectedComponents, holes_filled, largest_component
from segment.model.classes import Classes, listed_ids
from segment.notices import notify
from segment.plot.content import Legend
from segment.results.labelled import LabelledImage, looked_up

Selector: TypeAlias = int | str | tuple[float, ...] | Array

_UNNAMED = "other"  # The class of the unnamed ids in a selection of several classes


class SelectedClass(NamedTuple):
    """The part of a selection that has one name."""

    name: str
    ids: list[int]
    mask: Mask


class Selection(NamedTuple):
    """The ids that were chosen, and their mask after any refinement."""

    ids: list[int]
    mask: Mask
    classes: list[SelectedClass]  # Empty unless ids with several given names were chosen


def select_pixels(
    labelled: LabelledImage,
    items: Sequence[Selector],
    invert: bool,
    largest: bool = False,
    fill_holes: bool = False,
    fill_slices: bool = False,
) -> Selection:
    """Return the clusters that `items` name, or with `invert` all the others.

    `largest` then keeps the largest object, and `fill_holes` fills what the mask encloses, each at
    every time point. `fill_slices` fills what it encloses within each plane. Excluded pixels are
    never selected. The masks are Dask arrays if the labels are.
    """
    grid, labels = labelled.image.grid, labelled.labels
    if largest or fill_holes or fill_slices:
        labelled.image.whole("largest" if largest else "filling holes")
    if not items:
        raise OptionError("select", "needs an id, a name, a colour or a point")
    is_chosen = np.zeros(labelled.n_ids + 1, bool)
    is_chosen[labelled.classes.used] = invert
    for item in items:
        own = _ids_of_class(item, labelled.classes)
        own = own or _ids_of(item, labels, grid, labelled.legend, labelled.classes)
        is_chosen[own] = not invert
    ids = np.flatnonzero(is_chosen).tolist()
    mask: Mask = labels == ids[0] if len(ids) == 1 else looked_up(labels, is_chosen)
    if largest:
        mask = grid.at_each_time(largest_component, mask)
    classes = [
        SelectedClass(name, own, mask & np.isin(labels, own))
        for name, own in _ids_by_class(ids, labelled.classes.names).items()
    ]
    if fill_holes or fill_slices:
        n_axes = 2 if fill_slices or grid.depth == 1 else 3
        filled = _in_each_part(holes_filled, mask, n_axes)
        if labelled.image.whole("select").included is not None:
            filled &= labels > 0
        if classes:
            _share_out_holes(filled & ~mask, [part.mask for part in classes], n_axes)
        mask = filled
    return Selection(ids, mask, classes)


def _ids_by_class(ids: list[int], names: Mapping[int, str]) -> dict[str, list[int]]:
    """Return the ids under their given names, or nothing unless there are several such names."""
    classes: dict[str, list[int]] = {}
    if len({names[number] for number in ids if number in names}) > 1:
        for number in ids:
            classes.setdefault(names.get(number, _UNNAMED), []).append(number)
    return classes


def _in_each_part(function: Callable[[Mask], Array], mask: Mask, n_axes: int) -> Array:
    """Return `function` of the mask, applied apart to each plane or volume of the last `n_axes`."""
    if mask.ndim == n_axes:
        return function(mask)
    parts = mask.reshape(-1, *mask.shape[-n_axes:])
    return np.stack([function(part) for part in parts]).reshape(mask.shape)


def _share_out_holes(holes: Mask, masks: list[Mask], n_axes: int) -> None:
    """Add each pixel of `holes` to the mask that encloses it, or the innermost of several."""
    sizes = np.array([_in_each_part(_hole_sizes, mask, n_axes)[holes] for mask in masks])
    owners = np.where(np.isfinite(sizes).any(axis=0), sizes.argmin(axis=0), -1)
    for number, mask in enumerate(masks):
        mask[holes] = owners == number


def _hole_sizes(mask: Mask) -> Array:
    """Return an image in which the mask's holes hold their sizes, and all else is infinite."""
    holes = ConnectedComponents(holes_filled(mask) & ~mask)
    return holes.paint(np.where(holes.labels, holes.sizes, np.inf).astype(np.float32))


def selection_name(ids: list[int], legend: Legend) -> str:
    """Return the name that all the selected clusters share, or else "selection"."""
    names = {str(legend.names[number - 1]) for number in ids}
    return names.pop() if len(names) == 1 else "selection"


def _ids_of_class(item: Any, classes: Classes) -> list[int]:
    """Return the ids that were given a word as their name, if no id is named after its colour.

    That spares the legend, whose mean colours take a pass over the image.
    """
    if not (isinstance(item, str) and item.isalpha() and set(classes.used) <= set(classes.names)):
        return []
    return [number for number, name in classes.names.items() if name == item]


def _ids_of(item: Any, labels: Array, grid: Grid, legend: Legend, classes: Classes) -> list[int]:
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
        return _ids_named(item, legend, classes)
    if isinstance(item, str) and (is_shade := legend.shades == _normalized(item)).any():
        return [int(index) + 1 for index in np.flatnonzero(is_shade)]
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


def _ids_named(text: str, legend: Legend, classes: Classes) -> list[int]:
    """Return the ids with this name. Case is ignored unless there is an exact match.

    An empty cluster has no colour to be named after, but an empty class keeps its name.
    """
    has_pixels, name, is_named = legend.counts > 0, _normalized(text), legend.names == text
    if not is_named.any():
        is_named = np.array([_normalized(other) == name for other in legend.names])
    ids: list[int] = (np.flatnonzero(is_named) + 1).tolist()
    ids = [number for number in ids if has_pixels[number - 1] or number in classes.names]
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
