"""What every segmentation offers, however its labels were made and wherever its image is held."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from segment.arrays import Array, Mask
from segment.errors import OptionError
from segment.fields import gather, require_choice
from segment.image.chunks import Image
from segment.image.pixels import Pixels
from segment.image.rgb import Display
from segment.io.folder import ResultFolder
from segment.io.pictures import png
from segment.measure.properties import Sums
from segment.model.classes import Classes, Groups, Merge
from segment.options import OutputOptions
from segment.plot import render
from segment.plot.content import FeaturePlot, FigureContent, Legend
from segment.results.files import save_result
from segment.results.history import History
from segment.results.pictures import figure_content, overlay_of
from segment.results.selection import Selector, select_pixels
from segment.results.statistics import columns_of, sum_by_time

if TYPE_CHECKING:
    from segment.results.objects import Objects


class Segmentation:
    """A label image, with its statistics and pictures.

    Attributes
    ----------
    labels : unsigned integers, of the image's shape without its channels
        Ids from 1 to `n_clusters`; 0 marks excluded pixels. A Dask array if the image is one.
    n_clusters : int
        The highest id. It is the number of ids too, unless the values of marks left gaps.
    classes : (ids, names)
        The id of each cluster or region, and the names that ids were given.
    """

    def __init__(
        self,
        image: Image,
        labels: Array,
        n_clusters: int,
        colors: Callable[[], Array],
        threads: int,
        history: History | None = None,
        min_size: int = 0,
    ) -> None:
        self.image, self.labels, self.n_clusters = image, labels, n_clusters
        self._colors, self.history = colors, history
        self.threads, self.classes = threads, Classes.plain(n_clusters)
        self._only_frame = [] if history else [labels]
        if min_size > 1:
            from segment.measure.small_components import merge_small

            means, values = self._sums.means, image.whole("min_size").values
            self.labels = image.grid.at_each_time(
                lambda labels, values: merge_small(labels, min_size, values, means), labels, values
            )
            del self._sums, self._sums_by_time

    @property
    def ids(self) -> Array:
        """All the ids in order, as in the rows of `stats`."""
        return self.classes.used

    @property
    def n_frames(self) -> int:
        """How many label images `frames` gives."""
        return len(self.history.curve.values) if self.history else 1

    @cached_property
    def palette(self) -> Array:
        """(ids + 1, 3) uint8: the random colour of every id, in every frame; row 0 is black."""
        return render.with_background(self._colors())

    @cached_property
    def mean_palette(self) -> Array:
        """Like `palette`, with each cluster's mean colour."""
        return render.with_background(self._mean_colors())

    def frames(self, longest_side: int | None = None) -> Iterator[Array]:
        """The label image of every step, made on demand.

        Parameters
        ----------
        longest_side : int, optional
            Leave out rows and columns until a frame fits within this many pixels.
        """
        return map(self.frame_maker(self.image.grid.step_for(longest_side)), range(self.n_frames))

    def stats(self) -> dict[str, Array]:
        """The columns of clusters.csv, with a row for each id, and for each time point if any.

        They are id, color, pixels, percent, the centroid in pixels, t, the channels' means, area or
        volume with its unit if the spacing is known, and name.
        """
        return columns_of(self._sums_by_time, self.image, self.legend)

    def render(self, kind: str = "random") -> Array:
        """A uint8 picture of the labels, with a last axis of red, green and blue.

        Parameters
        ----------
        kind : {"random", "mean", "overlay"}
            Each id in its random colour, in its mean colour, or outlined and numbered on the image.
        """
        require_choice("kind", kind, ("random", "mean", "overlay"))
        if kind == "overlay":
            return overlay_of(self)
        palette = self.palette if kind == "random" else self.mean_palette
        return render.fill(self.labels, palette, self.threads)

    def photo(self, step: int = 1, plane: Sequence[int] = ()) -> Array:
        """The image as it is shown: 8-bit RGB, and white where it is transparent.

        Parameters
        ----------
        step : int
            Take every `step`-th pixel of every `step`-th row.
        plane : (z,), (t,) or (t, z), optional
            Take just this plane of a stack.
        """
        pixels = self.image.whole("a picture of the image")
        photo = self.display.photo(pixels, pixels.grid.view(step, plane))
        return photo.reshape(photo.shape[len(plane) :])

    def probabilities(self) -> Array:
        """How likely each id is at each pixel, for the methods that can tell."""
        raise OptionError("probabilities", "come from clusters, and regions have none")

    def merge(self, groups: Groups) -> Self:
        """A new result in which some ids are joined and named, in its frames and any model too.

        A group takes the place of its lowest id, and the ids then close up, unless they had gaps.

        Parameters
        ----------
        groups : dict
            The id or ids for each name, such as {"crop": [2, 3], "soil": 1}.
        """
        return self._merged(Merge.of(self.classes, groups))

    def select(
        self,
        *items: Selector,
        invert: bool = False,
        largest: bool = False,
        fill_holes: bool = False,
    ) -> Mask:
        """The boolean mask of some clusters. Excluded pixels are never in it.

        Parameters
        ----------
        *items : int, (x, y), (x, y, z), str or (red, green, blue)
            An id; the cluster at a point; every cluster with a name from `stats`, such as "green";
            or the one cluster nearest to any other colour, such as "#966e46".
        invert : bool
            Take the other clusters.
        largest : bool
            Then keep only the largest connected patch.
        fill_holes : bool
            Then add what the selection encloses.
        """
        return select_pixels(self, items, invert, largest, fill_holes).mask

    def objects(
        self,
        *items: Selector,
        split: bool = False,
        invert: bool = False,
        largest: bool = False,
        fill_holes: bool = False,
    ) -> "Objects":
        """The connected patches of some clusters, to count, measure and outline.

        Parameters
        ----------
        *items : int, (x, y), (x, y, z), str or (red, green, blue)
            The clusters, as in `select`.
        split : bool
            Part the objects that touch, at the necks and the fainter lines between them.
        invert, largest, fill_holes : bool
            Refine the selection first, as in `select`.
        """
        from segment.results.objects import Objects

        return Objects(self, select_pixels(self, items, invert, largest, fill_holes), split)

    def to_geojson(self) -> str:
        """The text of outlines.geojson: a polygon for each patch, on the map if the image is."""
        from segment.results.drawing import draw_clusters

        return draw_clusters(self).to_geojson()

    def to_svg(self) -> str:
        """The text of outlines.svg: a group of smooth shapes for each id, in its mean colour."""
        from segment.results.drawing import draw_clusters

        return draw_clusters(self).to_svg()

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        frames: bool = False,
        gif: bool = False,
        figure: bool = False,
        overlay: bool = False,
        masks: bool = False,
        ids: bool = False,
        probabilities: bool = False,
        select: Selector | list[Selector] = (),
        invert: bool = False,
        largest: bool = False,
        fill_holes: bool = False,
        objects: bool = False,
        split: bool = False,
        geojson: bool = False,
        svg: bool = False,
    ) -> Path:
        """Write what the command writes: labels.png, mean.png, clusters.csv, and what is asked for.

        Parameters
        ----------
        folder : path
            Made if it is missing. An earlier result in it is replaced, and no other file ever is.
        frames : bool
            Write every step as frames/000.png, ...
        gif : bool
            Write the steps as iterations.gif.
        figure : bool
            Write what `show` shows as figure.png.
        overlay : bool
            Write overlay.png: tints and outlines over the image.
        masks : bool
            Write one mask for each id as masks/1.png, ...
        ids : bool
            Write ids.png, whose grey levels are the ids.
        probabilities : bool
            Write probabilities.tif, with a channel for each id.
        select : an item for `select`, or a list of them
            Write those clusters as selection.png and cutout.png.
        invert, largest, fill_holes : bool
            Refine the selection, as in `select`.
        objects : bool
            Write the selection's patches as objects.csv and objects.tif.
        split : bool
            Part the objects that touch.
        geojson, svg : bool
            Write outlines.geojson or outlines.svg: of the objects, or the selection, or all ids.

        Returns
        -------
        pathlib.Path
            The folder.
        """
        if not isinstance(select, list):
            select = [select] if np.size(select) else []
        outputs = gather(OutputOptions, locals())
        settings = asdict(outputs) | {"select": list(map(str, outputs.select))}
        save_result(self, ResultFolder(Path(folder)), outputs, settings)
        return Path(folder)

    def show(self, title: str = "") -> None:
        """Open a window that steps through the frames.

        Parameters
        ----------
        title : str
            The name to put over the image.
        """
        from segment.plot.viewer import show

        show(self.figure_content(title))

    def summary(self) -> dict[str, Any]:
        """How the labels came about. Every method has these keys, so one program can read all."""
        return {"n_iter": None, "converged": None, "inertia": None}

    def frame_maker(self, step: int = 1, plane: Sequence[int] = ()) -> Callable[[int], Array]:
        """A function from a frame's number to its labels.

        Parameters
        ----------
        step : int
            Take every `step`-th pixel of every `step`-th row.
        plane : (z,), (t,) or (t, z), optional
            Take just this plane of a stack.
        """
        pixels, index = self.image.whole("a frame"), (0,) * len(plane)
        view = pixels.grid.view(step, plane)
        if self.history is None:
            return lambda number: self._only_frame[number][view][index]
        frame = self.history.frame_maker(pixels, view, self.threads)
        return lambda number: frame(number)[index]

    def figure_content(self, title: str = "") -> FigureContent:
        """What the window and the figure show.

        Parameters
        ----------
        title : str
            The name to put over the image.
        """
        return figure_content(self, title, self._feature_plot())

    @cached_property
    def legend(self) -> Legend:
        """The name, mean colour and pixel count of each id from 1."""
        return Legend.of(self.classes, self.mean_palette[1:], self._sums.counts)

    @cached_property
    def display(self) -> Display:
        """How the image's values are shown as colours."""
        return Display.of(self.image.range, self._sums.means)

    def _feature_plot(self) -> FeaturePlot | None:
        """For the methods that have centres."""
        return None

    def _merged(self, merge: Merge) -> Self:
        from segment.results.merging import merged_result

        return merged_result(self, merge)

    def _mean_colors(self) -> Array:
        return self.display.show(self._sums.means)

    @cached_property
    def _sums_by_time(self) -> list[Sums]:
        return sum_by_time(self.image, self.labels, self.n_clusters, self.threads)

    @cached_property
    def _sums(self) -> Sums:
        return Sums.total(self._sums_by_time)

    def _repr_png_(self) -> bytes | None:
        from segment.results.preview import preview

        return png(preview(self, self.image)) if isinstance(self.image, Pixels) else None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.image.grid} pixels in {len(self.ids)} ids>"
