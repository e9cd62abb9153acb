"""The result of k-means on an image, whether it was fitted there or a model was applied."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.fit import Run
from segment.cluster.lloyd import nearest_labels, summed_residuals
from segment.features.space import FeatureSpace
from segment.image.chunks import Image
from segment.image.grid import View
from segment.image.pixels import Pixels
from segment.image.rgb import Display
from segment.model.classes import Merge
from segment.model.labelling import label_view, probabilities_of
from segment.model.layouts import Tiles, lay_out
from segment.plot import render
from segment.plot.content import Curve, FeaturePlot
from segment.results.history import Candidate, History
from segment.results.segmentation import Segmentation

if TYPE_CHECKING:
    from segment.model.model import Model


@dataclass(frozen=True, eq=False)
class Iterations(History):
    """The winning run of a fit. Only its centres are kept; a frame is assigned when asked for."""

    space: FeatureSpace
    run: Run
    ids: Array  # Of the run's clusters; dropped ones come after the rest
    label_colors: Array  # Of all those ids
    others: list[Model]  # For each k that "auto" tried, or else for each strategy of "all"

    @property
    def curve(self) -> Curve:
        return Curve("iteration", "inertia", self.run.inertias)

    @property
    def sizes(self) -> Floats:
        """How many pixels each cluster had, in the order of their ids."""
        return self.run.weights[self.ids.argsort()][: len(self.run.kept)]

    def frame_maker(self, pixels: Pixels, view: View, threads: int) -> Callable[[int], Array]:
        pixels = self.space.prepared(pixels, threads)
        part = pixels.sliced(view)
        if not part.count:
            return lambda _: np.zeros(part.grid.shape, self.ids.dtype)
        layout = (lay_out if part is pixels else Tiles)(part, self.space, threads)
        return lambda number: layout.label(self.run.path[number], self.ids)

    @property
    def candidates(self) -> list[Candidate]:
        run, pictures = self.run, [partial(_in_means, model) for model in self.others]
        if run.scores:
            return [
                Candidate(f"k = {k}    score {score:.3f}", picture, k == len(run.kept))
                for (k, score), picture in zip(run.scores.items(), pictures, strict=True)
            ]
        return [
            Candidate(
                f"{rival.start}    inertia {rival.inertia:,.6g}",
                picture,
                rival.start == run.start,
                rival.inertias,
            )
            for rival, picture in zip(run.rivals, pictures, strict=False)
        ]


@dataclass(frozen=True, eq=False)
class Refits(Iterations):
    """The rounds in which neighbours voted and the centres followed, from k-means' centres on."""

    models: list[Model]

    def frame_maker(self, pixels: Pixels, view: View, threads: int) -> Callable[[int], Array]:
        return lambda number: label_view(self.models[number], pixels, view, threads)


class Clustering(Segmentation):
    """The result of `segment_image` or `Model.apply`: a `Segmentation` that has centres.

    Attributes
    ----------
    model : Model
        Applies these clusters to other images.
    n_iter, converged : int, bool
        The number of centre updates, and whether the last one met `tol`. For an applied model they
        are 0 and True.
    scores : dict
        The score of each k that "auto" tried.
    """

    def __init__(
        self,
        image: Image,
        labels: Array,
        model: Model,
        threads: int,
        min_size: int = 0,
        history: Iterations | None = None,
    ) -> None:
        colors = history.label_colors if history else model.label_colors
        super().__init__(
            image, labels, model.classes.highest, colors.copy, threads, history, min_size
        )
        self.classes, self.model = model.classes, model
        self._prior = model.smoothing and model.smoothing.prior
        if model.smoothing and self._prior:  # The marks have no say in other images.
            self.model = replace(model, smoothing=replace(model.smoothing, prior=None))
        self._center_ids = history.ids if history else model.classes.ids
        self._run = run = history.run if history else None
        self.n_iter = run.n_iter if run else 0
        self.converged = run.converged if run else True
        self.scores = run.scores if run else {}

    @property
    def centers(self) -> Floats:
        """(k, d), in feature units; row i has the id `classes.ids[i]`, by default i + 1."""
        return self.model.centers

    @cached_property
    def inertia(self) -> float:
        """The summed squared distance from pixels to their nearest centres, in feature units."""
        if self._run:
            return self._run.inertia
        space = self.model.space.adapted_to(self.image)
        image = self.image.with_halo(space.preparation.reach)
        return float(sum(image.collect(partial(_inertia, space, self.centers), self.threads)))

    def probabilities(self) -> Array:
        """How likely each id is at each pixel: float32, with a last axis of ids that sums to 1.

        Clusters are taken as Gaussians, and with `smooth` the neighbours' votes count too. Excluded
        pixels have 0 throughout. The last axis follows `ids`. It is a Dask array if the image
        is one.
        """
        from segment.mrf.mixtures import GaussianMixture
        from segment.mrf.smoothing import Smoothing

        model = self.model
        if model.smoothing is None:
            variance = self.inertia / max(self.legend.counts.sum(), 1) / self.centers.shape[1]
            mixture = GaussianMixture(self.centers, max(variance, 1e-20))
            model = replace(model, smoothing=Smoothing(0.0, mixture))
        elif self._prior:
            model = replace(model, smoothing=replace(model.smoothing, prior=self._prior))
        return probabilities_of(model, self.image, self.threads)

    def summary(self) -> dict[str, Any]:
        return {"n_iter": self.n_iter, "converged": self.converged, "inertia": self.inertia}

    @cached_property
    def display(self) -> Display:
        return space_display(self.model.space.adapted_to(self.image), self.centers)

    def _feature_plot(self) -> FeaturePlot:
        from segment.model.plotting import feature_plot

        path, start = (self._run.path, self._run.start) if self._run else (self.centers[None], None)
        pixels = self.image.whole("a figure")
        return feature_plot(self.model.space, path, self._center_ids, start, pixels, self.threads)

    def _merged(self, merge: Merge) -> Self:
        from segment.model.model import merged_model
        from segment.results.merging import Relabelled

        merged = super()._merged(merge)
        merged.model = merged_model(self.model, merge, self.legend.counts)
        lookup = merged.history.lookup if isinstance(merged.history, Relabelled) else merge.lookup
        merged._center_ids = lookup[self._center_ids]
        return merged

    def _mean_colors(self) -> Array:
        if self.model.has_fixed_colors:
            return self.model.colors
        return np.where(self._sums.counts[:, None] > 0, super()._mean_colors(), self.model.colors)


def space_display(space: FeatureSpace, centers: Floats) -> Display:
    """A model shows every image in the same way: on its range, with its clusters told apart."""
    color = space.color
    unpicked = np.full(color.n_channels, color.range.low)
    if color.n_channels <= 3:
        return Display(color.range)
    return Display.of(color.range, space.values_at(centers, unpicked))


def _in_means(model: Model, pixels: Pixels, view: View) -> Array:
    return render.fill(label_view(model, pixels, view, 1), render.with_background(model.colors))


def _inertia(space: FeatureSpace, centers: Floats, pixels: Pixels, threads: int) -> float:
    if not pixels.without_halo().count:
        return 0.0
    prepared = space.prepared(pixels, threads).without_halo()
    if space.preparation.texture:
        return _inertia_of_cells(space, centers, prepared) * pixels.without_halo().count
    samples = lay_out(prepared, space, threads).samples
    return summed_residuals(samples, centers, nearest_labels(samples, centers))


def _inertia_of_cells(space: FeatureSpace, centers: Floats, cells: Pixels) -> float:
    """The mean for one cell."""
    from segment.cluster.rows import nearest_rows

    if not cells.count:
        return 0.0
    rows = np.moveaxis(space.planes(cells), 0, -1)
    rows = rows.reshape(-1, rows.shape[-1]) if cells.included is None else rows[cells.included]
    return float(((rows - centers[nearest_rows(rows, centers, 1)]) ** 2).sum() / len(rows))
