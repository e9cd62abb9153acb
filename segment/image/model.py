"""A model: clusters that can be applied to any image, and the result of applying them."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, overload

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.assignment import nearest_labels
from segment.cluster.fit import Run
from segment.cluster.misfits import summed_misfit
from segment.image import render
from segment.image.clusters import Clusters
from segment.image.layouts import Tiles, consecutive_ids, lay_out
from segment.image.lazy import Chunks, DaskArray, LazyClustering, is_dask_array
from segment.image.loading import ImageLike, load_named
from segment.image.model_file import read_model, write_model
from segment.image.pixels import Pixels
from segment.image.result import Segmentation
from segment.options import PixelOptions, thread_count
from segment.plots.story import Curve


@dataclass(frozen=True, eq=False)
class Model(Clusters):
    """Fitted clusters. The same colour gets the same id in every image that they are applied to.

    Attributes
    ----------
    centers : (k, d) float64
        In feature units; row i is id i + 1.
    colors : (k, 3) uint8
        Each cluster's mean colour in the images that it was fitted on.
    """

    @overload
    def apply(self, image: DaskArray, **options: Any) -> LazyClustering: ...
    @overload
    def apply(self, image: ImageLike | Pixels, **options: Any) -> "Clustering": ...
    def apply(self, image: Any, **options: Any) -> "Clustering | LazyClustering":
        """Give each pixel the id of its nearest centre.

        `options` are mask, alpha, min_size, max_pixels and threads.
        """
        threads = thread_count(options.pop("threads", None))
        settings = PixelOptions(**options)
        if is_dask_array(image):
            return LazyClustering(Chunks(image, settings), self)
        pixels = load_named(image, settings, threads)
        if pixels.depth != "uint8":
            self.space.adapted_to(pixels).note_doubtful_scale(pixels, self.space.scale)
        return Clustering(pixels, self.label(pixels, threads), self, threads, settings.min_size)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON. An existing file is replaced only if it is a model too."""
        write_model(Path(path), self)


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` or `segment fit` wrote."""
    return Model(**read_model(Path(path)))


@dataclass(frozen=True, eq=False)
class History:
    """How a fit went."""

    run: Run
    ids: Array  # Of the run's clusters; dropped ones come after the rest
    label_colors: Array  # Of all those ids
    candidates: dict[int, tuple[float, Model]] = field(default_factory=dict)


class Clustering(Segmentation):
    """The result of `segment_image` or `Model.apply`.

    Attributes
    ----------
    model : Model
        Applies these clusters to other images.
    n_iter, converged : int, bool
        The number of centre updates, and whether the last one met `tol`.
    scores : dict
        The score of each k that "auto" tried.
    """

    def __init__(
        self,
        pixels: Pixels,
        labels: Array,
        model: Model,
        threads: int,
        min_size: int,
        history: History | None = None,
    ) -> None:
        colors = history.label_colors if history else model.label_colors
        super().__init__(pixels, labels, len(model.centers), colors, threads)
        self.model, self._history = model, history
        self.n_iter = history.run.n_iter if history else 0
        self.converged = history.run.converged if history else True
        self._candidates = history.candidates if history else {}
        self.scores = {k: score for k, (score, _) in self._candidates.items()}
        self._merge_patches_under(min_size)

    @property
    def centers(self) -> Floats:
        """(k, d), in feature units; row i is id i + 1."""
        return self.model.centers

    @cached_property
    def inertia(self) -> float:
        """The summed squared distance from pixels to their centres, in feature units."""
        if self._history:
            return self._history.run.inertia
        samples = lay_out(
            self.pixels, self.model.space.adapted_to(self.pixels), self._threads
        ).samples
        return summed_misfit(samples, self.centers, nearest_labels(samples, self.centers))

    @property
    def n_frames(self) -> int:
        return self.n_iter + 1

    def frame_maker(self, step: int) -> Callable[[int], Array]:
        path: Sequence[Floats] | Floats
        if self._history:
            path, ids = self._history.run.path, self._history.ids
        else:
            order = self.model.tie_order
            path, ids = [self.centers[order]], consecutive_ids(len(order))[order]
        space = self.model.space.adapted_to(self.pixels)
        if step == 1:
            layout = lay_out(self.pixels, space, self._threads)
        elif (thinned := self.pixels.every(step)).count:
            layout = Tiles(thinned, space, self._threads, max(self.pixels.shape) / step)
        else:
            return lambda _: np.zeros(thinned.shape, ids.dtype)
        return lambda number: layout.label(path[number], ids)

    def candidate_pictures(self, longest_side: int) -> dict[int, Array]:
        """For each k that "auto" tried, the image in its clusters' mean colours."""
        step = self.step_for(longest_side)
        thinned, side = self.pixels.every(step), max(self.pixels.shape) / step
        return {
            k: render.fill(model.label(thinned, 1, side), render.with_background(model.colors))
            for k, (_, model) in self._candidates.items()
        }

    def summary(self) -> dict[str, Any]:
        return {"n_iter": self.n_iter, "converged": self.converged, "inertia": self.inertia}

    def _curve(self) -> Curve:
        inertias = self._history.run.inertias if self._history else np.array([self.inertia])
        return Curve("iteration", "inertia", inertias)

    def _mean_colors(self) -> Array:
        if self.model.has_fixed_colors:
            return self.model.colors
        return np.where(self._sums.counts[:, None] > 0, super()._mean_colors(), self.model.colors)
