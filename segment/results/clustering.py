"""The public classes of k-means on images: a `Model`, and the `Clustering` of one image by it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.fit import Run
from segment.image.chunks import Image, open_image
from segment.image.grid import View
from segment.image.loading import ImageLike
from segment.image.pixels import Pixels
from segment.image.rgb import Display
from segment.io.writing import Files
from segment.keywords import gather, public_api
from segment.model.classes import Classes, Groups, Merge
from segment.model.file import read_model, write_model
from segment.model.labelling import inertia_of, label_image, probabilities_of, probability_blocks
from segment.model.model import FittedModel, Trace, merged_model, space_display
from segment.notices import counted
from segment.options import DEFAULT_MAX_PIXELS, ChannelAxis, PixelOptions, thread_count
from segment.plot.content import FeaturePlot, FigureContent
from segment.plot.refitting import Refitter
from segment.results.iterations import Iterations, feature_plot
from segment.results.labelled import (
    LabelledImage,
    SingleFrame,
    frame_lookup,
    with_merged_ids,
    with_min_size,
)
from segment.results.pictures import figure_content
from segment.results.segmentation import Saver, Segmentation

RefitterMaker = Callable[["Clustering", str, Saver | None], Refitter | None]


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

    _make_refitter: RefitterMaker | None = None

    def __init__(
        self, labelled: LabelledImage, model: FittedModel, run: Run | None, center_ids: Array
    ) -> None:
        super().__init__(labelled)
        self._fitted, self._run, self._center_ids = model, run, center_ids
        self.model = Model(**vars(model))
        # The spatial prior of marks holds only for the image that they were drawn on.
        if model.smoothing and model.smoothing.prior:
            self.model = replace(self.model, smoothing=replace(model.smoothing, prior=None))
        self.n_iter = run.n_iter if run else 0
        self.converged = run.converged if run else True
        self.scores = run.scores if run else {}

    @classmethod
    def of(
        cls,
        image: Image,
        labels: Array,
        model: FittedModel,
        threads: int,
        min_size: int = 0,
        trace: Trace | None = None,
    ) -> Self:
        # There is a trace if the model was fitted on this image, and none if it was applied.
        labelled = LabelledImage(
            image,
            labels,
            model.classes,
            Iterations(model.space, trace) if trace else SingleFrame(labels),
            threads,
            make_colors=(trace.label_colors if trace else model.label_colors).copy,
            make_display=partial(_display, model, image),
            default_colors=model.colors,
            has_fixed_colors=model.has_fixed_colors,
        )
        run, center_ids = (trace.run, trace.ids) if trace else (None, model.classes.ids)
        return cls(with_min_size(labelled, min_size), model, run, center_ids)

    @property
    def centers(self) -> Floats:
        """(k, d), in feature units; row i has the id `classes.ids[i]`, by default i + 1."""
        return self.model.centers

    @cached_property
    def inertia(self) -> float:
        """The summed squared distance from pixels to their nearest centres, in feature units."""
        return (
            self._run.inertia
            if self._run
            else inertia_of(self.model, self.image, self._labelled.threads)
        )

    def probabilities(self) -> Array:
        """Return the probability of each id at each pixel: float32, with a last axis of ids.

        Clusters are taken as Gaussians, and with `smooth` these are the Potts model's mean-field
        marginals. The last axis follows `ids` and sums to 1, or to 0 at excluded pixels. It is a
        Dask array if the image is one.
        """
        return probabilities_of(self._soft_model(), self.image, self._labelled.threads)

    def _probability_blocks(self) -> Iterable[tuple[View, Array]]:
        pixels = self.image.whole("saving")
        return probability_blocks(self._soft_model(), pixels, self._labelled.threads)

    def _soft_model(self) -> FittedModel:
        """Return the model, with Gaussians about its centres if it has no mixture."""
        from segment.mrf.mixtures import GaussianMixture
        from segment.mrf.smoothing import Smoothing

        model = self._fitted
        if model.smoothing is None:
            variance = self.inertia / max(self.legend.counts.sum(), 1) / self.centers.shape[1]
            mixture = GaussianMixture(self.centers, max(variance, 1e-20))
            model = replace(model, smoothing=Smoothing(0.0, mixture))
        return model

    def summary(self) -> dict[str, Any]:
        return {"n_iter": self.n_iter, "converged": self.converged, "inertia": self.inertia}

    def _own_files(self) -> Files:
        if any(group.option == "flatten" for group in self._fitted.space.groups):
            from segment.results.flat import flat_file

            yield flat_file(self._labelled, self._fitted.space)

    def _feature_plot(self) -> FeaturePlot:
        return self._feature_plot_of(self.image.whole("a figure"))

    def _feature_plot_of(self, pixels: Pixels) -> FeaturePlot:
        return feature_plot(self.model, self._run, self._center_ids, pixels, self._labelled.threads)

    def _refitter(self, title: str, saver: Saver | None) -> Refitter | None:
        return self._make_refitter(self, title, saver) if self._make_refitter else None

    def _merged(self, merge: Merge) -> Self:
        model = merged_model(self._fitted, merge, self.legend.counts)
        labelled = replace(
            with_merged_ids(self._labelled, merge),
            default_colors=model.colors,
            has_fixed_colors=model.has_fixed_colors,
        )
        center_ids = frame_lookup(self._labelled, merge)[self._center_ids]
        return type(self)(labelled, model, self._run, center_ids)


@dataclass(frozen=True, eq=False, repr=False)
class Model(FittedModel):
    """Fitted clusters. The same colour gets the same id in every image that they are applied to.

    Attributes
    ----------
    centers : (k, d) float64
        In feature units; row i is id i + 1, or after marks or a merge, id `classes.ids[i]`.
    colors : (ids, 3) uint8
        Each id's mean colour in the images that it was fitted on.
    """

    @property
    def classes(self) -> Classes:
        """The id of each centre, and the names that ids were given."""
        return super().classes

    def merge(self, groups: Groups) -> Model:
        """Return the model with some ids joined and named, as `Segmentation.merge` does it.

        Parameters
        ----------
        groups : dict
            The id or ids for each name, such as {"crop": [2, 3], "soil": 1}.

        Returns
        -------
        Model
        """
        return merged_model(self, Merge.of(self.classes, groups), np.ones(len(self.colors)))

    @public_api
    def apply(
        self,
        image: ImageLike,
        *,
        min_size: int = 0,
        mask: ImageLike | None = None,
        channel_axis: ChannelAxis = "auto",
        stack_axis: str | None = None,
        bands: str | Sequence[int] | None = None,
        value_range: str | Sequence[float] | None = None,
        nodata: float | None = None,
        spacing: float | Sequence[float] | None = None,
        unit: str | None = None,
        alpha: bool | None = None,
        max_pixels: int = DEFAULT_MAX_PIXELS,
        threads: int | None = None,
    ) -> Clustering:
        """Give each pixel the id of its nearest centre, with the fit's flattening and smoothing.

        Returns
        -------
        Clustering
        """
        options, threads = gather(PixelOptions, locals()), thread_count(threads)
        return apply_model(
            self, open_image(image, reading_for(self, options), threads), options.min_size, threads
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON.

        Parameters
        ----------
        path : path
            An existing file is replaced only if it is a model that has not been edited.
        """
        write_model(Path(path), self)

    def __repr__(self) -> str:
        ids, features = len(self.classes.used), self.centers.shape[1]
        return f"<Model of {counted(ids, 'id')} on {counted(features, 'feature')}>"


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` or `segment fit` wrote.

    Parameters
    ----------
    path : path
        The JSON file, from this release or any earlier one.

    Returns
    -------
    Model
    """
    return Model(**vars(read_model(Path(path))))


def reading_for(model: Model, options: PixelOptions) -> PixelOptions:
    """Return the options with the model's bands, unless they already ask for others."""
    bands = model.space.color.bands
    return replace(options, bands=bands) if bands and options.bands is None else options


def apply_model(model: Model, image: Image, min_size: int, threads: int) -> Clustering:
    """Return the clustering of an opened image. A colour model takes a grey image as RGB."""
    if (image.n_channels, model.space.color.n_channels) == (1, 3):
        image = image.in_color()
    fitted = model.space.color.range
    is_float_picture = image.storage == fitted.storage == "float" and fitted.is_nominal
    if is_float_picture and isinstance(image, Pixels) and not image.stated_range:
        image.range_statistics.note_misfit(fitted)  # For a Dask array, this would take a pass.
    return Clustering.of(image, label_image(model, image, threads), model, threads, min_size)


def with_refitter(result: Clustering, make_refitter: RefitterMaker) -> Clustering:
    """Return the result, whose window can now fit its image again."""
    result._make_refitter = make_refitter
    return result


def content_over(result: Clustering, pixels: Pixels, title: str) -> FigureContent:
    """Return the figure of a fit to `pixels`, or to a reduced copy that stands for them.

    It has a curve even if there is one frame, so that all fits of an image share a layout.
    """
    labelled, small = result._labelled, result.image.whole("a figure")
    content = figure_content(labelled, title, result._feature_plot_of(pixels), pixels)
    factor, legend, curve = pixels.count / small.count, content.legend, result.history.curve
    return content._replace(
        legend=legend._replace(counts=np.rint(legend.counts * factor).astype(int)),
        curve=curve.scaled(factor),
    )


def _display(model: FittedModel, image: Image) -> Display:
    space = replace(model.space, color=model.space.color.adapted_to(image))
    return space_display(space, model.centers)
