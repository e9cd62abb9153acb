"""From napari's layers to the library's arguments, and from its labels to a layer."""

from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
from napari.layers import Image, Labels, Shapes
from napari.utils.colormaps import DirectLabelColormap
from numpy.typing import NDArray

from segment import InputError
from segment.napari_plugin.axes import Axes

MOST_BYTES_READ = 1 << 30
_PLACEMENT = "scale", "translate", "rotate", "shear", "affine", "units", "axis_labels"


class Source:
    """An image layer as it is now. Another thread may use this, and must not touch the layer."""

    def __init__(self, layer: Image, letters: str) -> None:
        self.axes = Axes(letters, layer.rgb)
        self.levels = list(layer.data) if layer.multiscale else [layer.data]
        self.placement = {name: getattr(layer, name) for name in _PLACEMENT}
        self.placement["affine"] = layer.affine.affine_matrix

    def shape(self, level: int = 0) -> tuple[int, ...]:
        return tuple(self.levels[level].shape[: len(self.axes.letters)])

    def arguments(self, level: int = 0) -> dict[str, Any]:
        """The image, and the keywords that say what it is."""
        image = self.axes.image(_opened(self.levels[level]))
        scale = self.placement["scale"] * np.divide(self.shape(), self.shape(level))
        return {
            "image": image,
            "channel_axis": -1,
            "alpha": self.axes.is_rgb and image.shape[-1] == 4,
            "spacing": self.axes.spacing(scale),
        }

    def over_layer(self, labels: Any, level: int = 0) -> Any:
        return self.axes.over_layer(labels, self.shape(level))

    def labels_layer(self, data: Any, name: str, colors: Sequence[Any]) -> Labels:
        """A layer that lies over this one. `colors` are those of the ids from 1, on 0..1."""
        # Ids that the user paints later are white.
        colormap: dict[int | None, Any] = {None: "white", 0: "transparent"}
        colormap.update(enumerate(colors, 1))
        layer = Labels(
            data, name=name, colormap=DirectLabelColormap(color_dict=colormap), **self.placement
        )
        layer.editable = can_paint(data)
        return layer


def _opened(data: Any) -> Any:
    """Zarr, Dask and the like are read whole if they are small, since all options then work."""
    if isinstance(data, np.ndarray):
        return data
    if data.size * np.dtype(data.dtype).itemsize <= MOST_BYTES_READ:
        return np.asarray(data)
    return da.asarray(data)


def can_paint(labels: Any) -> bool:
    return isinstance(labels, np.ndarray) and labels.flags.writeable


def strokes_of(painted: Labels, image: Image) -> NDArray[Any]:
    """A copy of what is painted, which has to lie on the image pixel for pixel."""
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
    """Left, top, right and bottom of the last rectangle, as far as it is on the image."""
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
