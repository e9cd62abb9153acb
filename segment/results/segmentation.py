"""`Segmentation`, the public face of a labelled image, whichever method made it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from segment.arrays import Array, Mask
from segment.errors import OptionError
from segment.image.grid import View
from segment.image.pixels import Pixels
from segment.image.rgb import Display
from segment.io.folder import ResultFolder
from segment.io.pictures import png
from segment.io.writing import Files
from segment.keywords import gather, require_choice
from segment.model.classes import Groups, Merge
from segment.options import DEFAULT_FPS, ImageOptions, ObjectOptions, OutputOptions
from segment.plot import render
from segment.plot.content import FeaturePlot, FigureContent, Legend
from segment.plot.refitting import Refitter
from segment.results.files import MethodDetails, write_result
from segment.results.labelled import LabelledImage, with_merged_ids
from segment.results.pictures import figure_content, numbered_overlay, preview
from segment.results.selection import Selector, select_pixels
from segment.results.statistics import cluster_columns

if TYPE_CHECKING:
    from segment.results.objects import Objects

Saver = Callable[["Segmentation", ImageOptions, str], None]
"""Saves a result that a window made. It gets the result, its options and the window's view."""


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

    def __init__(self, labelled: LabelledImage) -> None:
        self._labelled = labelled
        self.image, self.labels, self.history = labelled.image, labelled.labels, labelled.history
        self.n_clusters, self.classes = labelled.n_ids, labelled.classes

    @property
    def ids(self) -> Array:
        """The ids in use, in order, as in the rows of `stats`."""
        return self.classes.used

    @property
    def n_frames(self) -> int:
        """The number of label images that `frames` yields."""
        return self._labelled.n_frames

    @property
    def palette(self) -> Array:
        """(ids + 1, 3) uint8: the random colour of every id, in every frame; row 0 is black."""
        return self._labelled.palette

    @property
    def mean_palette(self) -> Array:
        """Like `palette`, with each cluster's mean colour."""
        return self._labelled.mean_palette

    def frames(self, longest_side: int | None = None) -> Iterator[Array]:
        """Yield the label image of every step, each made on demand.

        Parameters
        ----------
        longest_side : int, optional
            Subsample each frame until it fits within this many pixels.
        """
        return map(self.frame_maker(self.image.grid.step_for(longest_side)), range(self.n_frames))

    def stats(self) -> dict[str, Array]:
        """Return the columns of clusters.csv, with a row for each id at each time point.

        They are id, color, pixels, percent, the centroid in pixels, t, the channels' means, area or
        volume with its unit if the spacing is known, and name.
        """
        return cluster_columns(self._labelled)

    def render(self, kind: str = "random") -> Array:
        """Return a uint8 picture of the labels, with a last axis of red, green and blue.

        Parameters
        ----------
        kind : {"random", "mean", "overlay"}
            Each id in its random colour, in its mean colour, or outlined and numbered on the image.
        """
        require_choice("kind", kind, ("random", "mean", "overlay"))
        if kind == "overlay":
            return numbered_overlay(self._labelled, self.labels, self.palette)
        palette = self.palette if kind == "random" else self.mean_palette
        return render.fill(self.labels, palette, self._labelled.threads)

    def photo(self, step: int = 1, plane: Sequence[int] = ()) -> Array:
        """Return the image as it is shown: 8-bit RGB, and white where it is transparent.

        Parameters
        ----------
        step : int
            Take every `step`-th pixel of every `step`-th row.
        plane : (z,), (t,) or (t, z), optional
            Take just this plane of a stack.
        """
        return self._labelled.photo(step, plane)

    def probabilities(self) -> Array:
        """Return the probability of each id at each pixel, for a `Clustering` only."""
        raise OptionError("probabilities", "come from clusters, and regions and palettes have none")

    def merge(self, groups: Groups) -> Self:
        """Return a new result with some ids joined and named, in its frames and any model too.

        A group takes its lowest id, and the ids are then renumbered from 1, unless they had gaps.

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
        fill_slices: bool = False,
    ) -> Mask:
        """Return the boolean mask of some clusters. Excluded pixels are never in it.

        Parameters
        ----------
        *items : int, (x, y), (x, y, z), str or (red, green, blue)
            An id; the cluster at a point; every cluster with a name from `stats`, such as "green";
            or the one cluster nearest to any other colour, such as "#966e46".
        invert : bool
            Take the other clusters.
        largest : bool
            Then keep only the largest connected component.
        fill_holes : bool
            Then fill the holes in the selection.
        fill_slices : bool
            Or fill the holes of each slice of a volume, even those that are open above or below.
        """
        return select_pixels(self._labelled, items, invert, largest, fill_holes, fill_slices).mask

    def objects(
        self,
        *items: Selector,
        split: bool = False,
        diameter: str | Sequence[float] | None = None,
        edge: bool = True,
        invert: bool = False,
        largest: bool = False,
        fill_holes: bool = False,
        fill_slices: bool = False,
    ) -> "Objects":
        """Return the connected components of some clusters, to count, measure and outline.

        Parameters
        ----------
        *items : int, (x, y), (x, y, z), str or (red, green, blue)
            The clusters, as in `select`. Classes with different given names make separate objects.
        split : bool
            Separate touching objects by a watershed, at the necks and fainter lines between them.
        diameter : (min, max), optional
            Keep only the objects of this diameter, in the spacing's unit or else in pixels.
        edge : bool
            If False, drop the objects that touch the image's border or an excluded area.
        invert, largest, fill_holes, fill_slices : bool
            Refine the selection first, as in `select`.
        """
        from segment.results.objects import Objects

        options = ObjectOptions.of(split, diameter, edge)
        selection = select_pixels(self._labelled, items, invert, largest, fill_holes, fill_slices)
        return Objects(self._labelled, selection, options)

    def to_geojson(self) -> str:
        """Return the text of outlines.geojson: a polygon for each connected component.

        The polygons are georeferenced if the image is.
        """
        from segment.results.outlines import draw_clusters

        return draw_clusters(self._labelled).to_geojson()

    def to_svg(self) -> str:
        """Return the text of outlines.svg: smooth shapes for each id, in its mean colour."""
        from segment.results.outlines import draw_clusters

        return draw_clusters(self._labelled).to_svg()

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        frames: bool = False,
        gif: bool = False,
        figure: bool = False,
        fps: float = DEFAULT_FPS,
        view: str = "random",
        overlay: bool = False,
        masks: bool = False,
        ids: bool = False,
        probabilities: bool = False,
        select: Selector | list[Selector] = (),
        invert: bool = False,
        largest: bool = False,
        fill_holes: bool = False,
        fill_slices: bool = False,
        objects: bool = False,
        split: bool = False,
        diameter: str | Sequence[float] | None = None,
        edge: bool = True,
        geojson: bool = False,
        svg: bool = False,
    ) -> Path:
        """Write what the command writes: labels.png, mean.png, clusters.csv, and what is asked for.

        Parameters
        ----------
        folder : path
            Made if it is missing. An earlier result in it is replaced, but never an input, a file
            that was changed since, or any other file.
        frames : bool
            Write every step as frames/000.png, ...
        gif : bool
            Write the steps as iterations.gif.
        figure : bool
            Write what `show` shows as figure.png. With `gif` also figure.gif, and with `frames`
            figures/000.png, ...
        fps : float
            The steps a second of the GIFs.
        view : {"random", "mean"}
            The colours of frames, GIFs and figures.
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
        invert, largest, fill_holes, fill_slices : bool
            Refine the selection, as in `select`.
        objects : bool
            Write the selection's connected components as objects.csv and objects.tif.
        split : bool
            Separate touching objects.
        diameter : (min, max), optional
            Keep only the objects of this diameter, as in `objects`.
        edge : bool
            If False, drop the objects that touch the image's border or an excluded area.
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
        settings["diameter"] = None if diameter is None else str(outputs.object_options.diameters)
        save_result(self, ResultFolder(Path(folder)), outputs, settings)
        return Path(folder)

    def show(self, title: str = "", *, fps: float = DEFAULT_FPS, view: str = "random") -> None:
        """Open a window that steps through the frames. For k-means, its controls fit again.

        Parameters
        ----------
        title : str
            The name to put over the image.
        fps : float
            The steps a second of Play.
        view : {"random", "mean"}
            The colours that it opens in.
        """
        show_result(self, title, OutputOptions(fps=fps, view=view), None)

    def summary(self) -> dict[str, Any]:
        """Return n_iter, converged and inertia, which are None for a method that has none."""
        return {"n_iter": None, "converged": None, "inertia": None}

    def frame_maker(self, step: int = 1, plane: Sequence[int] = ()) -> Callable[[int], Array]:
        """Return a function from a frame's number to its labels.

        Parameters
        ----------
        step : int
            Take every `step`-th pixel of every `step`-th row.
        plane : (z,), (t,) or (t, z), optional
            Take just this plane of a stack.
        """
        return self._labelled.frame_maker(step, plane)

    def figure_content(self, title: str = "") -> FigureContent:
        """Return what the window and the figure show, as plain data.

        Parameters
        ----------
        title : str
            The name to put over the image.
        """
        return figure_content(self._labelled, title, self._feature_plot())

    @property
    def legend(self) -> Legend:
        """The name, mean colour and pixel count of each id from 1."""
        return self._labelled.legend

    @property
    def display(self) -> Display:
        """How the image's values are shown as colours."""
        return self._labelled.display

    def _probability_blocks(self) -> Iterable[tuple[View, Array]]:
        """Return views that cover the image, each with its part of `probabilities`."""
        return [(self.image.grid.view(), self.probabilities())]

    def _own_files(self) -> Files:
        """Return the names and writers of the files that only this kind of result has."""
        return iter(())

    def _feature_plot(self) -> FeaturePlot | None:
        """Return the figure's scatter plot, for the methods that have centres."""
        return None

    def _refitter(self, title: str, saver: Saver | None) -> Refitter | None:
        """Return what lets a window fit the image again, for the methods that can."""
        return None

    def _merged(self, merge: Merge) -> Self:
        """Return a new result of the same class. Subclasses with more state override this."""
        return type(self)(with_merged_ids(self._labelled, merge))

    def _repr_png_(self) -> bytes | None:
        return png(preview(self._labelled)) if isinstance(self.image, Pixels) else None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.image.grid} pixels in {len(self.ids)} ids>"


def save_result(
    result: Segmentation, folder: ResultFolder, outputs: OutputOptions, settings: Mapping[str, Any]
) -> dict[str, Any]:
    """Fill `folder` with a result's files, and return its report."""
    details = MethodDetails(
        result.summary, result._probability_blocks, result.figure_content, result._own_files
    )
    if not isinstance(result.image, Pixels):
        from segment.results.chunk_files import write_chunked_result

        return write_chunked_result(result._labelled, details, folder, outputs, settings)
    return write_result(result._labelled, details, folder, outputs, settings)


def show_result(
    result: Segmentation, title: str, outputs: OutputOptions, saver: Saver | None
) -> None:
    """Open a window on a result. With a `saver`, it can save the other fits that it makes."""
    from segment.plot.viewer import show

    refitter = result._refitter(title, saver)
    content = refitter.refit(refitter.settings) if refitter else result.figure_content(title)
    show(content, outputs.view, outputs.fps, refitter)
