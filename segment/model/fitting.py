"""From a layout of pixels to a model: starting colours, standardizing, and the order of ids."""

from dataclasses import replace

import numpy as np

from segment.arrays import Array, Floats, consecutive_ids
from segment.cluster.fit import Chooser, Run, fit
from segment.cluster.lloyd import nearest_labels
from segment.colors.notation import LUMA, parse_colors
from segment.colors.palettes import label_colors
from segment.errors import InputError, OptionError
from segment.features.space import SHARES, FeatureSpace
from segment.image.pixels import Pixels
from segment.image.rgb import Display, as_rgb
from segment.image.sampling import FLAT_WINDOW, Sample, windows_of
from segment.model.classes import Classes
from segment.model.layouts import PixelLayout, column_order
from segment.model.model import Fitted, FittedModel, Trace, space_display
from segment.options import ImageOptions


def fit_layout(
    layout: PixelLayout,
    space: FeatureSpace,
    options: ImageOptions,
    pixels: Pixels | None = None,
    windows: Sample | None = None,
) -> tuple[Fitted, Array]:
    """Return the k-means fit of a layout, and its samples' labels, which index `trace.ids`.

    `pixels` are those of the layout if it is one whole image; some starts need their order.
    `windows` are the pixels as they were, if the layout holds them denoised.
    """
    if options.standardize:
        space = space.standardized(layout.samples)
        layout.samples = layout.samples.rescaled(np.array(space.deviations))
    colors = None if options.colors is None else parse_colors(options.colors)
    if colors is not None:
        start = _centers_for(colors, layout, space)
        options = replace(options, colors=None, init=start, empty=options.empty or "keep")
    if classes := space.groups.classes:
        # The group has placed its boundary at one half, so the centres stay where they are.
        centers = np.eye(len(classes), len(classes) - 1)
        options = replace(options, find=None, init=centers, max_iter=0, empty="keep")
    choose = _chooser(layout, space, pixels, windows) if options.n_clusters == "auto" else None
    order = column_order(pixels, space) if pixels else None
    run, labels = fit(layout.samples, options, order, choose=choose)
    is_fixed = colors is not None and options.max_iter == 0
    palette = label_colors(len(run.centers), options.rng)

    def model_of(run: Run, means: Floats) -> tuple[FittedModel, Array]:
        """Return the model of a run, and the run's cluster behind each of its ids."""
        clusters = run.kept
        if isinstance(options.init, str):
            clusters = clusters[dark_to_light(run.centers[clusters], means[clusters])]
        shown = space_display(space, run.centers[clusters]).show(means[clusters])
        if colors is not None:
            is_unmoved = (run.weights == 0) | is_fixed
            shown = np.where(is_unmoved[:, None], colors, shown)
        starting_order = np.argsort(clusters)
        own_palette = palette[: len(clusters)]
        model = FittedModel(
            space, run.centers[clusters], starting_order, shown, own_palette, is_fixed
        )
        return model, clusters

    tried = [other for _, other in run.candidates.values()] or run.rivals
    others = [model_of(other, _means(other, None, layout, space))[0] for other in tried]
    labels = nearest_labels(layout.samples, run.centers) if labels is None else labels
    means = _means(run, labels, layout, space)
    model, clusters = model_of(run, means)
    ids = _ids_of_clusters(clusters, len(run.centers))
    if classes:
        model = replace(model, given_classes=Classes.of(ids, dict(enumerate(classes, 1))))
        run = replace(run, start="find", converged=True)
    trace = Trace(run, ids, palette, others)
    return Fitted(model, trace, means[clusters], run.weights[clusters]), labels


def _chooser(
    layout: PixelLayout,
    space: FeatureSpace,
    pixels: Pixels | None,
    windows: Sample | None,
) -> Chooser:
    """Return the rule for "auto". It also looks at pixels' neighbours, where they are known."""
    from segment.model.count import NaturalCount

    if windows is not None:
        return NaturalCount(None, windows, space)
    if pixels and not space.position:
        windows = windows_of(pixels, "", FLAT_WINDOW, np.random.default_rng(0))
    return NaturalCount(layout.samples, windows, space)


def dark_to_light(centers: Floats, means: Floats) -> Array:
    """Return the (k,) order of clusters by the luma of their means, and then by their centres."""
    order: Array = np.lexsort((*centers.T[::-1], as_rgb(means) @ LUMA))
    return order


def _ids_of_clusters(clusters_of_ids: Array, n_clusters: int) -> Array:
    """Return the (k,) id of each cluster. Those that are not listed get the last ids."""
    rank = np.full(n_clusters, n_clusters)
    rank[clusters_of_ids] = np.arange(len(clusters_of_ids))
    in_turn = consecutive_ids(n_clusters)
    ids = np.empty_like(in_turn)
    ids[np.argsort(rank, kind="stable")] = in_turn
    return ids


def _centers_for(colors: Array, layout: PixelLayout, space: FeatureSpace) -> Floats:
    """Return (k, d) centres with these (k, 3) colours, and the mean of every other feature."""
    color = space.color
    if not color:
        raise OptionError("colors", "need a colour channel among the features")
    if not color.is_lab and max(color.channels) > 2:
        raise InputError("colours have no value for bands past the third; pick the features rgb")
    values = Display(color.range).values_of(colors, color.n_channels)
    values = np.pad(values, ((0, 0), (0, space.groups.n_channels)))
    centers = space.points(values, np.zeros((len(colors), len(space.position))), SHARES)
    centers[:, len(color) :] = layout.samples.moments.mean[len(color) :]
    return centers


def _means(run: Run, labels: Array | None, layout: PixelLayout, space: FeatureSpace) -> Floats:
    """Return the clusters' (k, C) means in the image's values. An empty one has its centre's."""
    if space.color.is_plain:
        return space.values_at(run.means, np.zeros(space.color.n_channels))
    labels = nearest_labels(layout.samples, run.centers) if labels is None else labels
    means = layout.means(labels, len(run.centers))[:, : space.color.n_channels]
    filled = run.weights > 0
    if not filled.all():
        overall = np.average(means[filled], axis=0, weights=run.weights[filled])
        means[~filled] = space.values_at(run.centers[~filled], overall)
    return means
