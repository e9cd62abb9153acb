"""Which pixels a user means by ids, names, points and colours."""

import re
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from segment.arrays import Array, Mask
from segment.data.ranges import BYTES
from segment.errors import InputError, OptionError
from segment.features.lab import to_lab
from segment.labels.patches import largest_patch, with_holes_filled
from segment.notices import notify
from segment.view.color_names import COLOR_WORDS
from segment.view.colors import parse_color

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
    labels: Array,
    legend: Legend,
    items: Sequence[Selector],
    invert: bool,
    largest: bool,
    fill_holes: bool,
) -> Selection:
    if not items:
        raise OptionError("select", "needs an id, a name, a colour or a point")
    is_chosen = np.full(len(legend.names) + 1, invert)
    for item in items:
        is_chosen[_ids_of(item, labels, legend)] = not invert
    is_chosen[0] = False
    mask: Mask = is_chosen[labels]
    mask = largest_patch(mask) if largest else mask
    mask = with_holes_filled(mask) & (labels > 0) if fill_holes else mask
    return Selection(np.flatnonzero(is_chosen).tolist(), mask)


def _ids_of(item: Any, labels: Array, legend: Legend) -> list[int]:
    if isinstance(item, Integral) or (isinstance(item, str) and re.fullmatch(r"-?\d{1,5}", item)):
        if not 1 <= int(item) <= len(legend.names):
            raise InputError(f"cannot select id {item}: the ids run from 1 to {len(legend.names)}")
        return [int(item)]
    if isinstance(item, str) and item.startswith("@"):
        if not re.fullmatch(r"@\s*-?\d+(\s*,\s*-?\d+){1,2}\s*", item):
            raise OptionError("select", f"takes a point as @x,y in whole pixels, not {item!r}")
        return [_id_at([int(number) for number in item[1:].split(",")], labels)]
    if np.shape(item) == (2,) and np.asarray(item).dtype.kind in "uif":
        return [_id_at([int(number) for number in item], labels)]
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


def _id_at(point: list[int], labels: Array) -> int:
    sizes, text = labels.shape[::-1], ",".join(map(str, point))
    if len(point) != len(sizes) or not all(
        0 <= n < size for n, size in zip(point, sizes, strict=True)
    ):
        shape = "×".join(map(str, sizes))
        raise InputError(f"cannot select the point {text}: the image is {shape} pixels")
    if not (label := int(labels[tuple(point[::-1])])):
        raise InputError(f"cannot select the point {text}: that pixel is excluded")
    return label
