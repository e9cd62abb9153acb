"""From a layout of pixels to a model: starting colours, standardizing, and the order of ids."""

from dataclasses import replace

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.assignment import nearest_labels
from segment.cluster.fit import Run, fit
from segment.errors import InputError, OptionError
from segment.image.colors import LUMA, Window, as_rgb, label_colors, parse_colors
from segment.image.features import FeatureSpace
from segment.image.layouts import Layout, column_order, consecutive_ids
from segment.image.model import History, Model
from segment.image.pixels import Pixels
from segment.options import ImageOptions


def fit_layout(
    layout: Layout,
    space: FeatureSpace,
    window: Window,
    options: ImageOptions,
    pixels: Pixels | None = None,
) -> tuple[Model, History, Array]:
    """The model, how it came about, and the samples' labels, which index `History.ids`."""
    if options.standardize:
        space = space.standardized(layout.samples.spreads(), layout.samples.moments.variance)
        layout.samples = layout.samples.rescaled(np.array(space.spreads))
    colors = None if options.colors is None else parse_colors(options.colors)
    if colors is not None:
        start = _centers_for(colors, layout, space, window)
        options = replace(options, colors=None, init=start, empty=options.empty or "keep")
    run, labels = fit(layout.samples, options, column_order(pixels, space) if pixels else None)
    is_fixed = colors is not None and options.max_iter == 0
    palette = label_colors(len(run.centers), options.rng)

    def model_of(run: Run, labels: Array | None) -> tuple[Model, Array]:
        means = _means(run, labels, layout, space)
        order = run.kept
        if isinstance(options.init, str):
            keys = *run.centers[order].T[::-1], as_rgb(means[order]) @ LUMA
            order = order[np.lexsort(keys)]
        ids = consecutive_ids(len(run.centers))
        ids[np.append(order, np.setdiff1d(np.arange(len(ids)), order, assume_unique=True))] = (
            ids.copy()
        )
        shown = window.show(means[order])
        if colors is not None:
            is_unmoved = (run.weights == 0) | is_fixed
            shown = np.where(is_unmoved[:, None], colors, shown)
        return Model(
            space, run.centers[order], np.argsort(order), shown, palette[: len(order)], is_fixed
        ), ids

    candidates = {
        k: (score, model_of(other, None)[0]) for k, (score, other) in run.candidates.items()
    }
    labels = nearest_labels(layout.samples, run.centers) if labels is None else labels
    model, ids = model_of(run, labels)
    return model, History(run, ids, palette, candidates), labels


def _centers_for(colors: Array, layout: Layout, space: FeatureSpace, window: Window) -> Floats:
    """Centres of these colours, all at the middle of the image so that colour alone starts them."""
    if not space.channels:
        raise OptionError("colors", "need a colour channel among the features")
    if not space.is_lab and max(space.channels) > 2:
        raise InputError("colours have no value for bands past the third; pick the features rgb")
    values = window.values_of(colors, space.n_channels)
    centers = space.points(values, np.zeros((len(colors), 2)), 1)
    centers[:, len(space.channels) :] = layout.samples.moments.mean[len(space.channels) :]
    return centers


def _means(run: Run, labels: Array | None, layout: Layout, space: FeatureSpace) -> Floats:
    """Each cluster's mean in the image's own channels; for an empty one, its centre's colour."""
    if space.has_own_channels:
        return space.values_at(run.means, np.zeros(space.n_channels))
    labels = nearest_labels(layout.samples, run.centers) if labels is None else labels
    means, filled = layout.means(labels, len(run.centers)), run.weights > 0
    if not filled.all():
        overall = np.average(means[filled], axis=0, weights=run.weights[filled])
        means[~filled] = space.values_at(run.centers[~filled], overall)
    return means
