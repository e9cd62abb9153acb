"""Conversions from napari's layers to the library's arguments, and from labels to a layer."""

import math
from collections.abc import Sequence
from itertools import permutations
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from napari.layers import Image, Labels, Shapes
from napari.utils.colormaps import DirectLabelColormap
from numpy.typing import NDArray

from segment import InputError

MAX_BYTES_READ = 1 << 30
_PLACEMENT = "scale", "translate", "rotate", "shear", "affine", "units", "axis_labels"
_LETTERS = {
    name: letter
    for letter, names in {
        "t": "t time frame frames",
        "z": "z depth plane slice",
        "y": "y row",
        "x": "x col column",
        "c": "c ch channel channels band bands",
    }.items()
    for name in names.split()
}


def possible_axes(names: Sequence[str], is_rgb: bool) -> list[str]:
    """Return the axis orders, such as "zyx", that a layer with these axis names could have.

    A name such as "time" fixes its axis. Orders without channels or time come first.
    """
    if len(names) < 2:
        return []
    stated = [_LETTERS.get(name.lower()) for name in names]
    leading = ["".join(order) for order in permutations("tz" if is_rgb else "tzc", len(names) - 2)]
    leading.sort(key=lambda order: ("c" in order, "t" in order))
    usual = [order + "yx" for order in leading]
    usual += [order[:-1] + "yxc" for order in leading if order.endswith("c")]
    others = ["".join(order) for axes in usual for order in permutations(axes)]

    def agrees(axes: str) -> bool:
        return all(letter in (own, None) for own, letter in zip(axes, stated, strict=True))

    return list(dict.fromkeys(filter(agrees, usual))) or list(dict.fromkeys(filter(agrees, others)))


class LayerAxes(NamedTuple):
    """The meaning of a layer's axes. Its methods take NumPy or Dask arrays, and copy no image."""

    letters: str  # One for each of the layer's dimensions; napari does not count RGB as one
    is_rgb: bool

    @property
    def _label_axes(self) -> str:
        """The axes of the library's labels. It recognises time only as an axis before z."""
        return "tzyx" if "t" in self.letters else "zyx" if "z" in self.letters else "yx"

    def image(self, data: Any) -> Any:
        """Return a layer's data in the library's order, with a last axis of channels."""
        return _reordered(data, self.letters + "c" * self.is_rgb, self._label_axes + "c")

    def marks(self, painted: Any) -> Any:
        """Return painted labels in the library's order, merging those of all channels."""
        marks = _reordered(painted, self.letters, self._label_axes + "c")
        return marks.max(axis=-1) if "c" in self.letters else marks[..., 0]

    def spacing(self, scale: Sequence[float]) -> list[float]:
        """Return a layer's scale as the library's spacing, for (y, x) or (z, y, x)."""
        lengths = dict(zip(self.letters, np.abs(scale).tolist(), strict=True))
        return [lengths.get(letter, lengths["x"]) for letter in self._label_axes.removeprefix("t")]

    def over_layer(self, labels: Any, shape: Sequence[int]) -> Any:
        """Return the library's labels in the layer's order and shape, repeated on each channel."""
        labels = _reordered(labels, self._label_axes, self.letters)
        return np.broadcast_to(labels, tuple(shape)) if "c" in self.letters else labels


def _reordered(array: Any, own: str, wanted: str) -> Any:
    """Return a view with its axes reordered. An axis in only one of the orders has length 1."""
    array = array[tuple(slice(None) if letter in wanted else 0 for letter in own)]
    kept = [letter for letter in own if letter in wanted]
    array = array.transpose([kept.index(letter) for letter in wanted if letter in kept])
    return array[tuple(slice(None) if letter in kept else None for letter in wanted)]


class LayerSnapshot:
    """The data and placement of an image layer, for a worker thread that must not touch it."""

    def __init__(self, layer: Image, letters: str) -> None:
        self.axes = LayerAxes(letters, layer.rgb)
        self.levels = list(layer.data) if layer.multiscale else [layer.data]
        self.placement = {name: getattr(layer, name) for name in _PLACEMENT}
        self.placement["affine"] = layer.affine.affine_matrix
        self.scale = _in_one_unit(layer.scale, layer.units, layer.units[letters.index("x")])
        self.dtype = np.dtype(layer.dtype)

    def shape(self, level: int = 0) -> tuple[int, ...]:
        return tuple(self.levels[level].shape[: len(self.axes.letters)])

    def arguments(self, level: int = 0) -> dict[str, Any]:
        """Return the library's keywords for one pyramid level: the image and what its axes are."""
        image = self.axes.image(_as_array(self.levels[level], self.dtype))
        scale = self.scale * np.divide(self.shape(), self.shape(level))
        return {
            "image": image,
            "channel_axis": -1,
            "alpha": self.axes.is_rgb and image.shape[-1] == 4,
            "spacing": self.axes.spacing(scale),
        }

    def over_layer(self, labels: Any, level: int = 0) -> Any:
        return self.axes.over_layer(labels, self.shape(level))

    def labels_layer(self, data: Any, name: str, colors: Sequence[Any]) -> Labels:
        """Return a labels layer aligned with the image. `colors` are 0..1, for the ids from 1."""
        layer = Labels(data, name=name, colormap=label_colormap(colors), **self.placement)
        layer.editable = can_paint(data)
        return layer


def _in_one_unit(scale: Sequence[float], units: Sequence[Any], wanted: Any) -> NDArray[Any]:
    """Return a layer's scale in the `wanted` pint unit, along each axis that can be converted."""
    return np.array(
        [
            (size * unit).m_as(wanted) if unit.is_compatible_with(wanted) else size
            for size, unit in zip(scale, units, strict=True)
        ]
    )


def label_colormap(colors: Sequence[Any]) -> DirectLabelColormap:
    """Return the colormap that gives the ids from 1 these colours, which run from 0 to 1."""
    # Ids that the user paints later are white.
    by_id: dict[int | None, Any] = {None: "white", 0: "transparent"}
    by_id.update(enumerate(colors, 1))
    return DirectLabelColormap(color_dict=by_id)


def _as_array(data: Any, dtype: np.dtype[Any]) -> Any:
    """Return a NumPy array if the data is small, since all options then work, or a Dask array."""
    if isinstance(data, np.ndarray):
        return data
    if math.prod(data.shape) * dtype.itemsize <= MAX_BYTES_READ:
        return np.asarray(data)
    if isinstance(data.dtype, np.dtype):
        return da.asarray(data)
    return da.from_array(_NumpyView(data, dtype), name=False, fancy=False)


class _NumpyView:
    """An array with types of its own, such as tensorstore's, as Dask can read it."""

    def __init__(self, data: Any, dtype: np.dtype[Any]) -> None:
        self._data, self.dtype = data, dtype
        self.shape, self.ndim = tuple(data.shape), len(data.shape)

    def __getitem__(self, key: Any) -> NDArray[Any]:
        return np.asarray(self._data[key])


def can_paint(labels: Any) -> bool:
    return isinstance(labels, np.ndarray) and labels.flags.writeable


def strokes_of(painted: Labels, image: Image) -> NDArray[Any]:
    """Return a copy of the painted labels, which must be aligned with the image's pixels."""
    shape = tuple(image.level_shapes[0])
    corners = [np.zeros(len(shape)), *np.diag(shape)]
    if tuple(painted.level_shapes[0]) != shape or not all(
        np.allclose(image.world_to_data(painted.data_to_world(corner)), corner, rtol=0, atol=0.5)
        for corner in corners
    ):
        raise InputError(
            f"'{painted.name}' does not lie on the pixels of '{image.name}'; "
            "select that image alone, and add a new labels layer to paint in"
        )
    strokes = np.array(painted.data[0] if painted.multiscale else painted.data)
    if not strokes.any():
        raise InputError(f"nothing is painted in '{painted.name}'; paint in it, or choose none")
    return strokes


def last_rectangle(shapes: Shapes) -> int:
    rectangles = [index for index, kind in enumerate(shapes.shape_type) if kind == "rectangle"]
    if not rectangles:
        raise InputError(f"'{shapes.name}' has no rectangle; draw one around the object")
    return rectangles[-1]


def box_of(shapes: Shapes, image: Image, letters: str) -> list[int]:
    """Return the last rectangle as (left, top, right, bottom) in pixels, clipped to the image."""
    rectangle = shapes.data[last_rectangle(shapes)]
    # Of two layers, the one with fewer axes has the last ones.
    in_world = [np.pad(shapes.data_to_world(at), (image.ndim, 0)) for at in rectangle]
    corners = np.array([image.world_to_data(at[-image.ndim :]) for at in in_world])
    xy = [letters.index("x"), letters.index("y")]
    # napari counts from the middle of the first pixel, and a box from its corner.
    edges = np.rint(corners[:, xy] + 0.5).clip(0, image.level_shapes[0][xy]).astype(int)
    if not np.ptp(edges, axis=0).all():
        raise InputError(f"the rectangle holds no pixel of '{image.name}'; draw it on the image")
    return [*edges.min(axis=0).tolist(), *edges.max(axis=0).tolist()]
